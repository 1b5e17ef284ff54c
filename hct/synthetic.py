"""Made-up patients with the competition's columns and known survival curves.

A patient is susceptible with probability p, and then has an event at a log-normal time; the others are cured:

    S(t) = 1 - p * Phi((log t - mu) / sigma)

p and mu depend on different features, so hazards are not proportional. Both are functions of the row as it is
written, blanks included, so a perfect model would recover S exactly. Censoring is independent of everything.

With competing events, each cause has its own p and mu, and its cumulative incidence is p * Phi((log t - mu) / sigma).
This is the mixture model of Larson and Dinse (Applied Statistics, 1985).

With a history, acute GVHD and platelet recovery come at rates that depend on the cause that a patient is headed for.
Bayes' rule then gives p on any later day, from what has happened by then and when.

Measurements depend on that cause too. Their logarithms are normal around a patient's own level and a drift, so that
Bayes' rule gives p from them as well.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax

from hct.arrays import Floats, Ints
from hct.cohort.conventions import EVENT_COLUMN, ID_COLUMN, KNOWN_FEATURES, TIME_COLUMN

# The outcome depends on these alone. No other column is correlated with them.
TRUE_FEATURES = (
    "dri_score", "comorbidity_score", "karnofsky_score", "age_at_hct", "conditioning_intensity", "donor_age",
)  # fmt: skip

# The events of `history_table`, as the option `history` takes them.
HISTORY = {
    "death": "intxsurv:dead",
    "relapse": "intxrel:rel",
    "agvhd24": "intxagvhd24:agvhd24",
    "platelet": "intxplatelet:platelet",
}

_SIGMA = 0.7
_AFTER_RELAPSE = 8.0  # mean months to death
# Each early event's months in which its hazard falls to 1/e, and its whole hazard for those who are headed for relapse,
# for death without relapse, and for neither.
_EARLY_EVENTS = {"agvhd24": (2.0, (0.6, 1.8, 0.25)), "platelet": (1.5, (1.8, 0.8, 3.5))}

# Each measured value's usual result, and how far its logarithm drifts for those who are headed for relapse, for death
# without relapse, and for neither. Sodium says nothing.
MEASURED = {"ldh": (220.0, (1.2, 0.4, 0.0)), "albumin": (38.0, (-0.1, -1.2, 0.0)), "sodium": (139.0, (0.0, 0.0, 0.0))}
_SPREADS = {"ldh": 0.25, "albumin": 0.08, "sodium": 0.02}  # of the logarithm from day to day: the unit of the drift
_OWN_LEVEL = 0.7  # the spread between patients, in the same unit
_DRIFT_MONTHS = 2.0
_VISITS = (-0.3, 0.5, 1, 2, 3, 4.5, 6, 9, 12, 18, 24, 36)  # months; each comes a little early or late, or is missed

# Each label's weight in the draw. None is a blank.
_COMMON = {"No": 79, "Yes": 13, "Not done": 1, None: 7}
_RARE = {"No": 88, "Yes": 4, "Not done": 1, None: 7}
_LABELS: Mapping[str, Mapping[str | None, float]] = {
    **dict.fromkeys(("psych_disturb", "diabetes", "prior_tumor", "pulm_moderate"), _COMMON),
    **dict.fromkeys(("arrhythmia", "renal_issue", "pulm_severe", "obesity", "hepatic_severe"), _RARE),
    **dict.fromkeys(("peptic_ulcer", "rheum_issue", "hepatic_mild", "cardiac"), _RARE),
    "dri_score": {
        "Intermediate": 38, "High": 20, "N/A - pediatric": 12, "Low": 10, "N/A - non-malignant indication": 9,
        "TBD cytogenetics": 6, "Very high": 4, None: 1,
    },
    "cyto_score": {"Poor": 31, "Intermediate": 22, "Favorable": 10, "TBD": 5, "Normal": 2, "Other": 2, None: 28},
    "cyto_score_detail": {"Intermediate": 39, "Poor": 12, "Favorable": 4, "TBD": 4, None: 41},
    "tbi_status": {"No TBI": 66, "TBI + Cy +- Other": 22, "TBI +- Other, <=cGy": 6, "TBI +- Other, >cGy": 6},
    "vent_hist": {"No": 96, "Yes": 3, None: 1},
    "prim_disease_hct": {
        "ALL": 28, "AML": 26, "MDS": 11, "IPA": 6, "MPN": 6, "IEA": 5, "NHL": 5, "IIS": 4, "PCD": 3, "SAA": 2, "AI": 2,
        "HIS": 2,
    },
    "cmv_status": {"+/+": 47, "-/+": 25, "+/-": 14, "-/-": 12, None: 2},
    "tce_imm_match": {"P/P": 45, "G/G": 9, "H/H": 4, "G/B": 2, "H/B": 1, None: 39},
    "tce_match": {"Permissive": 22, "GvH non-permissive": 6, "Fully matched": 4, "HvG non-permissive": 3, None: 65},
    "tce_div_match": {
        "Permissive mismatched": 45, "GvH non-permissive": 9, "HvG non-permissive": 5,
        "Bi-directional non-permissive": 2, None: 39,
    },
    "rituximab": {"No": 91, "Yes": 2, None: 7},
    "conditioning_intensity": {"MAC": 44, "RIC": 28, "NMA": 12, "TBD": 1, None: 15},
    "ethnicity": {"Not Hispanic or Latino": 85, "Hispanic or Latino": 12, "Non-resident of the U.S.": 1, None: 2},
    "mrd_hct": {"Negative": 28, "Positive": 14, None: 58},
    "in_vivo_tcd": {"No": 61, "Yes": 38, None: 1},
    "gvhd_proph": {
        "FK+ MMF +- others": 38, "Cyclophosphamide alone": 19, "FK+ MTX +- others(not MMF)": 16,
        "Cyclophosphamide +- others": 9, "CSA + MMF +- others(not FK)": 8, "FKalone": 4, "Other GVHD Prophylaxis": 3,
        "TDEPLETION alone": 2, None: 1,
    },
    "sex_match": {"M-M": 28, "F-M": 27, "M-F": 23, "F-F": 21, None: 1},
    "race_group": {
        "White": 25, "Black or African-American": 19, "Asian": 17, "More than one race": 15,
        "American Indian or Alaska Native": 12, "Native Hawaiian or other Pacific Islander": 12,
    },
    "donor_related": {"Related": 56, "Unrelated": 42, "Multiple donor (non-UCB)": 1, None: 1},
    "melphalan_dose": {"N/A, Mel not given": 70, "MEL": 25, None: 5},
    "graft_type": {"Peripheral blood": 71, "Bone marrow": 29},
}  # fmt: skip

# Each sum of matched alleles, and the loci it counts.
_HLA_SUMS = {
    "hla_high_res_6": ("a_high", "b_high", "drb1_high"),
    "hla_high_res_8": ("a_high", "b_high", "c_high", "drb1_high"),
    "hla_high_res_10": ("a_high", "b_high", "c_high", "drb1_high", "dqb1_high"),
    "hla_low_res_6": ("a_low", "b_low", "drb1_low"),
    "hla_low_res_8": ("a_low", "b_low", "c_low", "drb1_low"),
    "hla_low_res_10": ("a_low", "b_low", "c_low", "drb1_low", "dqb1_low"),
    "hla_nmdp_6": ("a_low", "b_low", "drb1_high"),
}

_DISEASE_RISK = {"low": -0.7, "n/a - non-malignant indication": -1.1, "high": 0.8, "very high": 1.5}
_CONDITIONING_DELAY = {"mac": -0.35, "ric": 0.25, "nma": 0.55}


def synthetic_table(rows: int, seed: int, first_id: int = 0, *, early_events: bool = False) -> pd.DataFrame:
    """A table laid out like the competition's: ID, 57 features, `efs`, and `efs_time` in months.

    `early_events` adds the columns of acute GVHD and platelet recovery, as `history_table` has them.
    """
    rng = np.random.default_rng(seed)
    frame = _draw_patients(rng, rows, first_id)
    headed_for, onset, follow_up = _draw_course(rng, *_single_cause(frame))
    cause, time = _observed(headed_for, onset, follow_up)
    early = _draw_early_events(rng, headed_for + 1, time) if early_events else {}  # the event counts as a death
    return frame.assign(**{EVENT_COLUMN: cause, TIME_COLUMN: time}, **early)


def competing_table(rows: int, seed: int, first_id: int = 0) -> pd.DataFrame:
    """The same features, with two competing events as a registry records them.

    `rel` flags relapse, `trm` flags death without relapse, and `intxrel` holds the months to either or to censoring.
    """
    rng = np.random.default_rng(seed)
    frame = _draw_patients(rng, rows, first_id)
    cause, time = _observed(*_draw_course(rng, *_two_causes(frame)))
    return frame.assign(rel=(cause == 1).astype(np.int64), trm=(cause == 2).astype(np.int64), intxrel=time)


def history_table(rows: int, seed: int, first_id: int = 0) -> pd.DataFrame:
    """`competing_table`, with the flags and times of every event in `HISTORY`. A relapse is followed by death."""
    return _history(rows, seed, first_id)[0]


def _history(rows: int, seed: int, first_id: int) -> tuple[pd.DataFrame, Ints]:
    """The table, and the cause that each patient is headed for."""
    rng = np.random.default_rng(seed)
    frame = _draw_patients(rng, rows, first_id)
    headed_for, onset, follow_up = _draw_course(rng, *_two_causes(frame))
    cause, time = _observed(headed_for, onset, follow_up)
    death = onset + (headed_for == 0) * rng.exponential(_AFTER_RELAPSE, rows)
    dead, survival = _observed(np.zeros_like(headed_for), death, follow_up)
    flags = {"rel": (cause == 1).astype(np.int64), "trm": (cause == 2).astype(np.int64)}
    early = _draw_early_events(rng, headed_for, survival)
    return frame.assign(**flags, intxrel=time, dead=dead, intxsurv=survival, **early), headed_for


def measurement_table(rows: int, seed: int, first_id: int = 0) -> pd.DataFrame:
    """ID, `time` and the values of `MEASURED`, for the patients of `history_table` with the same arguments."""
    frame, headed_for = _history(rows, seed, first_id)
    rng = np.random.default_rng([seed, 1])
    time = np.sort(np.array(_VISITS) * rng.uniform(0.8, 1.2, (rows, len(_VISITS)))).round(3)
    is_kept = (rng.random(time.shape) < 0.9) | (time < 0)
    is_seen = is_kept & (time < frame["intxsurv"].to_numpy()[:, None])
    columns = {ID_COLUMN: frame[ID_COLUMN].to_numpy()[np.nonzero(is_seen)[0]], "time": time[is_seen]}
    for name, (usual, drifts) in MEASURED.items():
        own = np.take(drifts, headed_for)[:, None] * _drifted(time) + _OWN_LEVEL * rng.normal(size=(rows, 1))
        columns[name] = (usual * np.exp(_SPREADS[name] * (own + rng.normal(size=time.shape))))[is_seen].round(1)
    return pd.DataFrame(columns)


def true_event_free(frame: pd.DataFrame, times: Sequence[float] | Floats) -> Floats:
    """S(t) as [patients, times], for rows of `synthetic_table` or the features parsed from them."""
    return _true_curves(*_single_cause(frame), times)[:, 0]


def true_incidence(
    frame: pd.DataFrame, times: Sequence[float] | Floats, at: float = 0.0, measurements: pd.DataFrame | None = None
) -> Floats:
    """[patients, 3, times] for rows of `competing_table`: event-free, relapsed, and dead without relapse.

    With `at`, for rows of `history_table` who are alive without relapse then, given their history and any
    `measurements` up to then.
    """
    chances, log_medians = _two_causes(frame)
    if not at:
        return _true_curves(chances, log_medians, times)
    curves = _true_curves(_updated(frame, chances, at, measurements), log_medians, np.maximum([at, *times], at))
    incidences = (curves[:, 1:, 1:] - curves[:, 1:, :1]) / curves[:, :1, :1]
    return np.concatenate([1 - incidences.sum(axis=1, keepdims=True), incidences], axis=1)


def true_survival(frame: pd.DataFrame, times: Sequence[float] | Floats, at: float = 0.0) -> Floats:
    """[patients, times] for rows of `history_table` who are alive at `at`, given their history up to then."""
    has_relapsed = ((frame["rel"] == 1) & (frame["intxrel"] <= at)).to_numpy()
    curves = []
    for time in np.maximum(times, at):
        grid = np.linspace(at, time, 200)
        states = true_incidence(frame, grid, at)
        outliving = np.exp(((grid[1:] + grid[:-1]) / 2 - time) / _AFTER_RELAPSE)  # a relapse in each step
        alive = states[:, 0, -1] + np.diff(states[:, 1]) @ outliving
        curves.append(np.where(has_relapsed, np.exp((at - time) / _AFTER_RELAPSE), alive))
    return np.column_stack(curves)


def _drifted(time: Floats) -> Floats:
    """How much of a drift has come."""
    return np.asarray(-np.expm1(-time.clip(min=0) / _DRIFT_MONTHS))


def _likelihoods(ids: pd.Series, measurements: pd.DataFrame) -> Floats:
    """[patients, 3]: of the measurements under each cause and under neither, up to a factor."""
    patient = pd.Index(ids).get_indexer(pd.Index(measurements[ID_COLUMN]))
    measurements = measurements[patient >= 0]
    patient = patient[patient >= 0]
    counts = np.bincount(patient, minlength=len(ids))
    logs = np.zeros((len(ids), 3))
    for name, (usual, drifts) in MEASURED.items():
        for cause, drift in enumerate(drifts):
            expected = drift * _drifted(measurements["time"].to_numpy())
            residuals = np.log(measurements[name].to_numpy() / usual) / _SPREADS[name] - expected
            of_own_level = np.bincount(patient, residuals, len(ids)) ** 2 / (counts + _OWN_LEVEL**-2)
            logs[:, cause] -= (np.bincount(patient, residuals**2, len(ids)) - of_own_level) / 2
    return np.asarray(softmax(logs, axis=1))


def _updated(frame: pd.DataFrame, chances: Floats, at: float, measurements: pd.DataFrame | None) -> Floats:
    """The chances of the two causes, given the early events and the measurements up to `at`."""
    weights = np.column_stack([chances, 1 - chances.sum(axis=1)])
    if measurements is not None:
        weights *= _likelihoods(frame[ID_COLUMN], measurements[measurements["time"] <= at])
    for name, (months, hazards) in _EARLY_EVENTS.items():
        onset = np.where(frame[name] == 1, frame[f"intx{name}"], np.inf)[:, None]
        spent = -np.expm1(-np.minimum(onset, at) / months)
        weights *= np.where(onset <= at, hazards, 1) * np.exp(-spent * hazards)
    return np.asarray(weights[:, :2] / weights.sum(axis=1, keepdims=True))


def _true_curves(chances: Floats, log_medians: Floats, times: Sequence[float] | Floats) -> Floats:
    with np.errstate(divide="ignore"):
        log_times = np.log(np.asarray(times, dtype=np.float64))
    incidences = chances[:, :, None] * ndtr((log_times - log_medians[:, :, None]) / _SIGMA)
    return np.concatenate([1 - incidences.sum(axis=1, keepdims=True), incidences], axis=1)


def _single_cause(frame: pd.DataFrame) -> tuple[Floats, Floats]:
    """p and mu, as [patients, 1]."""
    x = _Risks(frame)
    log_odds = 0.05 + x.disease + 0.45 * x.comorbidity + 0.35 * x.age + 0.15 * x.age**2 + 0.35 * x.donor_age
    log_median = 1.95 + x.conditioning - 0.35 * x.frailty - 0.15 * x.disease
    return expit(log_odds)[:, None], log_median[:, None]


def _two_causes(frame: pd.DataFrame) -> tuple[Floats, Floats]:
    """p and mu, as [patients, 2]. Gentler conditioning trades deaths for relapses."""
    x = _Risks(frame)
    relapse = -0.3 + x.disease + x.conditioning
    death = -0.9 + 0.6 * x.comorbidity + 0.45 * x.age + 0.35 * x.donor_age - x.conditioning
    chances = softmax(np.column_stack([relapse, death, np.zeros(len(frame))]), axis=1)[:, :2]
    return chances, np.column_stack([2.1 - 0.25 * x.disease, 1.6 - 0.35 * x.frailty])


class _Risks:
    """The true features, each on a scale where 0 is typical. A blank counts as 0."""

    def __init__(self, frame: pd.DataFrame) -> None:
        def scaled(name: str, typical: float, unit: float) -> Floats:
            return np.nan_to_num((frame[name].to_numpy(np.float64) - typical) / unit)

        def effect(name: str, effects: Mapping[str, float]) -> Floats:
            codes, labels = pd.factorize(frame[name])
            return np.array([*(effects.get(label.casefold(), 0.0) for label in labels), 0.0])[codes]

        self.disease = effect("dri_score", _DISEASE_RISK)
        self.conditioning = effect("conditioning_intensity", _CONDITIONING_DELAY)
        self.comorbidity = scaled("comorbidity_score", 2, 2)
        self.frailty = -scaled("karnofsky_score", 85, 12)
        self.age = scaled("age_at_hct", 40, 20)
        self.donor_age = scaled("donor_age", 42, 15)


def _draw_patients(rng: np.random.Generator, rows: int, first_id: int) -> pd.DataFrame:
    labels = {name: _draw_labels(rng, rows, weights) for name, weights in _LABELS.items()}
    labels["prod_type"] = labels["graft_type"].rename_categories({"Peripheral blood": "PB", "Bone marrow": "BM"})
    columns = {**labels, **_draw_numbers(rng, rows), **_draw_hla(rng, rows)}
    ids = np.arange(first_id, first_id + rows)
    return pd.DataFrame({ID_COLUMN: ids, **{name: columns[name] for name in KNOWN_FEATURES}})


def _draw_course(rng: np.random.Generator, chances: Floats, log_medians: Floats) -> tuple[Ints, Floats, Floats]:
    """The cause that each patient is headed for, counted from 0; when it comes; and how long they are followed."""
    rows, causes = chances.shape
    destined = (rng.random((rows, 1)) >= np.cumsum(chances, axis=1)).sum(axis=1)  # `causes` stands for cured
    log_median = log_medians[np.arange(rows), np.minimum(destined, causes - 1)]
    onset = np.where(destined < causes, np.exp(rng.normal(log_median, _SIGMA)), np.inf)
    return destined, onset, 2 + rng.gamma(2.5, 16, (rows,))


def _observed(headed_for: Ints, onset: Floats, follow_up: Floats) -> tuple[Ints, Floats]:
    """Each patient's cause, which is 0 for censoring, and time."""
    return np.where(onset <= follow_up, headed_for + 1, 0), np.minimum(onset, follow_up).round(3)


def _draw_early_events(rng: np.random.Generator, headed_for: Ints, end: Floats) -> dict[str, Ints | Floats]:
    """Each one's flag and time, as far as they are seen before `end`."""
    columns: dict[str, Ints | Floats] = {}
    for name, (months, hazards) in _EARLY_EVENTS.items():
        spent = rng.exponential(size=len(end)) / np.take(hazards, headed_for)
        with np.errstate(divide="ignore"):
            onset = -months * np.log1p(-np.minimum(spent, 1))
        columns[name], columns[f"intx{name}"] = _observed(np.zeros_like(headed_for), onset + 0.001, end)
    return columns


def _draw_labels(rng: np.random.Generator, rows: int, weights: Mapping[str | None, float]) -> pd.Categorical:
    shares = np.array(list(weights.values()), dtype=np.float64)
    return pd.Categorical(list(weights)).take(rng.choice(len(shares), rows, p=shares / shares.sum()))


def _draw_numbers(rng: np.random.Generator, rows: int) -> dict[str, Floats]:
    child = rng.random(rows) < 0.2
    age = np.where(child, 18 * rng.beta(1, 1.3, rows), 18 + 56 * rng.beta(1.7, 1.4, rows))
    karnofsky = rng.choice([50.0, 60, 70, 80, 90, 100], rows, p=[0.01, 0.05, 0.2, 0.14, 0.48, 0.12])
    return {
        "age_at_hct": age.round(3),
        "donor_age": _blank(rng, (18 + 62 * rng.beta(1.4, 2.2, rows)).round(3), 0.06),
        "year_hct": 2008.0 + rng.binomial(12, rng.beta(3, 1.8, rows)),
        "comorbidity_score": _blank(rng, np.minimum(rng.negative_binomial(1.5, 0.46, rows), 10.0), 0.02),
        "karnofsky_score": _blank(rng, karnofsky, 0.03),
    }


def _draw_hla(rng: np.random.Generator, rows: int) -> dict[str, Floats]:
    """Matched alleles, 1 or 2 at each locus, and their sums. A blank locus makes its sums blank."""
    mismatch = np.where(rng.random(rows) < 0.25, 0.85, 0.04)  # a quarter of donors are half matched
    untyped = rng.random(rows) < 0.07
    loci = {}
    for locus in ("a", "b", "c", "drb1", "dqb1"):
        high = np.where(untyped, np.nan, 2.0 - (rng.random(rows) < mismatch))
        loci[f"{locus}_low"] = np.minimum(high + (rng.random(rows) < 0.1), 2)
        loci[f"{locus}_high"] = _blank(rng, high, 0.04)
    sums = {name: np.sum([loci[part] for part in parts], axis=0) for name, parts in _HLA_SUMS.items()}
    return {f"hla_match_{name}": matches for name, matches in loci.items()} | sums


def _blank(rng: np.random.Generator, values: Floats, share: float) -> Floats:
    return np.where(rng.random(len(values)) < share, np.nan, values)
