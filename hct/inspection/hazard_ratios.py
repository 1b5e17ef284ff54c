"""Hazard ratios from a multivariable, unpenalized Cox model, with Wald intervals and tests.

The model is fitted on the training patients, to describe them. It takes no part in any prediction. An event of the
history is a time-dependent term: a patient's follow-up is split at its onset, as R's `tmerge` splits it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import ndtr, ndtri

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Feature, Outcomes
from hct.evaluation.intervals import LEVEL, few_clusters_factor
from hct.inspection.terms import Categories, Coding, Quantity, coding_of, in_bands
from hct.metrics.cox import Cox, ProportionalityTest, RiskSets, chi_squared_p, fit_cox

LEAST_EVENTS = 5  # in a category, and in its reference
EVENTS_PER_TERM = 2  # with fewer, nearly any term can separate the events
MOST_TERMS = 300
MOST_CELLS = 10_000_000  # patients times terms, which bounds the time and the memory; beyond it, patients are sampled
LARGEST_ERROR = 20.0  # of a log hazard ratio, for a category or a standard deviation; beyond it the estimate diverges

TOO_FEW = f"Too few events: it takes {LEAST_EVENTS} here, and as many to compare them with."
CONSTANT = "It does not vary among the patients at risk."
SEPARATED = "No finite estimate: alone or with other terms, it separates the early events from the other patients."


@dataclass(frozen=True)
class HazardRatio:
    """One category against the feature's reference category, or one step of a quantity."""

    level: str  # in words: "Myeloablative", "Missing" or "per 1 year"
    patients: int  # in the category; for a quantity, with a value
    events: int  # of this cause, among them
    reference: bool = False
    hazard_ratio: float | None = None  # 1 for the reference, and None where it cannot be estimated
    low: float | None = None  # of the 95% interval
    high: float | None = None
    p: float | None = None
    note: str = ""  # why it cannot be estimated, or what else its estimate includes


@dataclass(frozen=True)
class FeatureRatios:
    """One feature's rows of the table. The reference category comes first."""

    feature: str  # the column's name, or the event's
    title: str
    ratios: tuple[HazardRatio, ...]
    p: float | None = None  # that all its hazard ratios are 1
    proportional_p: float | None = None  # that they are constant over time; a small value says that they are not


@dataclass(frozen=True)
class HazardRatios:
    """One cause's table. The other causes count as censoring, so these are cause-specific hazard ratios."""

    patients: int
    events: int
    features: tuple[FeatureRatios, ...]  # in the study's order
    proportional_p: float | None  # the test of proportional hazards for the whole model
    left_out: tuple[str, ...] = ()  # the least important features, where the events or MOST_TERMS do not allow all
    clusters: int | None = None  # how many, where the intervals allow for clustering
    unknown_history: int = 0  # patients who are left out, because a time-dependent term is unknown for them
    terms: int = 0  # the coefficients that were fitted; with under 10 events for each, the estimates are unsteady
    is_sample: bool = False  # whether the model and all its counts are of a random sample of the cohort


@dataclass(frozen=True)
class _Term:
    """A column of the model's design."""

    feature: str
    row: HazardRatio  # its level, counts and note
    scale: float  # from its coefficient to the log of its hazard ratio


@dataclass(frozen=True)
class _Episodes:
    """The spans of follow-up in which no term changes. Without time-dependent terms, each patient has one."""

    features: dict[str, Feature]
    values: pd.DataFrame
    outcomes: Outcomes
    entry: Floats | None
    is_last: Bools  # of its patient's
    clusters: Ints | None

    @staticmethod
    def of(cohort: Cohort, cause: int) -> "_Episodes":
        study = cohort.study
        outcomes = cohort.outcomes.cause_specific(cause)
        shown = {one.name: in_bands(one, cohort.patients.features[one.name]) for one in study.features}
        features = {name: feature for name, (feature, _) in shown.items()}
        values = pd.DataFrame({name: column for name, (_, column) in shown.items()})
        if not study.later_terms:
            return _Episodes(features, values, outcomes, None, np.ones(len(cohort), dtype=bool), cohort.clusters)
        onsets = np.column_stack([cohort.patients.history.events[name].onset for name in study.later_terms])
        ends = np.sort(np.column_stack([onsets, outcomes.time]), axis=1).clip(max=outcomes.time[:, None])
        starts = np.column_stack([np.full(len(ends), -1.0), ends[:, :-1]])
        patient, span = np.nonzero((starts < ends) & ~np.isnan(onsets).any(axis=1, keepdims=True))
        start = starts[patient, span]
        end = ends[patient, span]
        values = values.iloc[patient].reset_index(drop=True)
        for event, onset in zip(filter(None, map(study.event, study.later_terms)), onsets.T, strict=True):
            labels = {"0": "Not yet", "1": "After its onset"}
            title = f"{event.words[0].upper()}{event.words[1:]} (time-dependent)"
            features[event.name] = Feature(
                name=event.name, kind="label", description=title, labels=labels, reference="0"
            )
            values[event.name] = pd.Categorical(np.where(onset[patient] <= start, "1", "0"))
        is_last = end == outcomes.time[patient]
        clusters = None if cohort.clusters is None else cohort.clusters[patient]
        return _Episodes(features, values, Outcomes(end, outcomes.event[patient] & is_last), start, is_last, clusters)

    def take(self, rows: Bools) -> "_Episodes":
        entry = None if self.entry is None else self.entry[rows]
        clusters = None if self.clusters is None else self.clusters[rows]
        return _Episodes(
            self.features, self.values[rows], self.outcomes.take(rows), entry, self.is_last[rows], clusters
        )


def hazard_ratios(cohort: Cohort, cause: int = 1, ranked: Sequence[str] | None = None) -> HazardRatios:
    """Estimate each feature's hazard ratios, adjusted for all the others.

    Parameters
    ----------
    cohort : Cohort
        The patients. If they have `clusters`, the intervals and p-values allow for them.
    cause : int, default 1
        With competing events, the one whose hazard is modelled.
    ranked : sequence of str, optional
        The features, the most important first. It decides which are left out if there are too many for the events, or
        more than MOST_TERMS terms. By default it is the study's order.

    Returns
    -------
    HazardRatios
        Above 1, the event comes at a higher rate. A term that cannot be estimated has a `note` and no numbers. A
        very large cohort is sampled, and then the counts and the intervals are the sample's.
    """
    study = cohort.study
    ranked = [*study.later_terms, *([feature.name for feature in study.features] if ranked is None else ranked)]
    episodes = _Episodes.of(cohort, cause)
    return _of_all_or_a_sample(cohort, cause, episodes, _affordable(episodes, ranked), ranked)


def _of_all_or_a_sample(
    cohort: Cohort, cause: int, episodes: _Episodes, codings: dict[str, Coding], ranked: Sequence[str]
) -> HazardRatios:
    cells = len(episodes.outcomes) * sum(len(coding.terms) for coding in codings.values())
    if cells <= MOST_CELLS:
        return _table(cohort, episodes, codings, ranked)
    drawn = np.random.default_rng(0).permutation(len(cohort))[: len(cohort) * MOST_CELLS // cells]
    sample = cohort.take(np.sort(drawn))
    episodes = _Episodes.of(sample, cause)
    return replace(_table(sample, episodes, _affordable(episodes, ranked), ranked), is_sample=True)


def ratios_of_every_feature(cohort: Cohort, cause: int) -> HazardRatios | None:
    """The table if it has room for every feature, and so needs no ranking of them. Otherwise None."""
    episodes = _Episodes.of(cohort, cause)
    names = list(episodes.features)
    codings = _affordable(episodes, names)
    if len(codings) < len(names):
        return None
    table = _of_all_or_a_sample(cohort, cause, episodes, codings, names)
    return None if table.left_out else table


def _table(cohort: Cohort, episodes: _Episodes, codings: dict[str, Coding], ranked: Sequence[str]) -> HazardRatios:
    outcomes = episodes.outcomes
    is_last = episodes.is_last
    rows: dict[str, list[HazardRatio]] = {}
    terms: list[_Term] = []
    # A category without events has the hazard ratio 0, which takes its patients out of every risk set. Leaving them
    # out gives the other estimates at once, where Newton's method would creep towards them.
    at_risk = np.ones(len(outcomes), dtype=bool)
    for name, coding in codings.items():
        holders = coding.holders(episodes.values[name])
        has_no_event = ~holders[outcomes.event].any(axis=0)
        at_risk &= ~holders[:, has_no_event].any(axis=1)
        counted = _counted(coding, holders[is_last], outcomes.event[is_last])
        rows[name] = [row for row in counted if row.reference]
        scales = [coding.step / coding.spread, 1.0] if isinstance(coding, Quantity) else [1.0] * len(counted)
        estimated = [row for row in counted if not row.reference]
        terms += [_Term(name, row, scale) for row, scale in zip(estimated, scales, strict=False)]

    fit = None
    if terms:
        fitted = episodes.take(at_risk)
        x = np.column_stack([coding.design(fitted.values[name]) for name, coding in codings.items()])
        fit = _Fit(fitted, x, terms)
        for term, row in zip(terms, fit.rows, strict=True):
            rows[term.feature].append(row)
    return HazardRatios(
        patients=int(is_last.sum()),
        unknown_history=len(cohort) - int(is_last.sum()),
        events=int(outcomes.event.sum()),
        features=tuple(
            FeatureRatios(name, episodes.features[name].title, tuple(ratios), *(fit.tests(name) if fit else ()))
            for name, ratios in rows.items()
        ),
        proportional_p=fit.proportionality.p(fit.finite) if fit else None,
        left_out=tuple(name for name in ranked if name not in codings),
        clusters=None if cohort.clusters is None else len(np.unique(cohort.clusters)),
        terms=len(fit.kept) if fit else 0,
    )


def _affordable(episodes: _Episodes, ranked: Sequence[str]) -> dict[str, Coding]:
    """The features that the events and MOST_TERMS allow, in the study's order."""
    event = episodes.outcomes.event
    room = min(MOST_TERMS, int(event.sum()) // EVENTS_PER_TERM)
    features = episodes.features
    chosen = {}
    for name in ranked:
        if room > 0:
            coding = coding_of(features[name], episodes.values[name], event)
            if len(coding.terms) <= room:
                chosen[name] = coding
                room -= len(coding.terms)
    return {name: chosen[name] for name in features if name in chosen}


def _counted(coding: Coding, holders: Bools, event: Bools) -> list[HazardRatio]:
    """A feature's rows with their counts, and a note on those whose events are too few."""
    names = coding.names if isinstance(coding, Categories) else coding.terms
    patients = holders.sum(axis=0).tolist()
    events = holders[event].sum(axis=0).tolist()
    rows = [
        HazardRatio(name, size, count, note=TOO_FEW if min(count, events[0]) < LEAST_EVENTS else "")
        for name, size, count in zip(names, patients, events, strict=True)
    ]
    if isinstance(coding, Categories):
        rows[0] = replace(rows[0], reference=True, hazard_ratio=1.0, note=CONSTANT if len(rows) == 1 else "")
    return rows


class _Fit:
    """The fitted model. Its arrays have an entry for each term that was kept."""

    def __init__(self, episodes: _Episodes, x: Floats, terms: Sequence[_Term]) -> None:
        outcomes = episodes.outcomes
        entry = episodes.entry
        x = np.ascontiguousarray(x - x.mean(axis=0))  # by row, or each sum over the risk sets would copy it
        self.kept, redundant = _independent(Cox(RiskSets(outcomes, entry), x, np.zeros(len(terms))).information())
        model, covariance = fit_cox(outcomes, x.take(self.kept, axis=1), entry=entry)
        finite = np.diag(covariance) < LARGEST_ERROR**2
        covariance = covariance if finite.any() else np.zeros_like(covariance)
        self._coefficients = model.coefficients
        self._covariances = [covariance]
        if episodes.clusters is not None:
            self._covariances.append(_clustered(model, covariance, episodes.clusters))
        self.proportionality = ProportionalityTest.of(model, covariance)
        self._features = np.array([terms[index].feature for index in self.kept], dtype=object)
        self.finite: Ints = np.flatnonzero(finite)
        self.shown: Ints = np.flatnonzero(finite & np.array([not terms[index].row.note for index in self.kept], bool))

        self.rows = [replace(term.row, note=term.row.note or SEPARATED) for term in terms]
        errors = np.sqrt(np.max([np.diag(each) for each in self._covariances], axis=0))
        for place in self.shown:
            self.rows[self.kept[place]] = _estimated(terms[self.kept[place]], model.coefficients[place], errors[place])
        titles = {name: feature.title for name, feature in episodes.features.items()}
        for index, sources in redundant.items():
            self._mark_collinear(terms, index, sources, titles)

    def _mark_collinear(self, terms: Sequence[_Term], index: int, sources: list[int], titles: dict[str, str]) -> None:
        """One term follows from its `sources`, so their estimates have taken in its effect.

        Where they are of one earlier feature, that feature's estimates still have a meaning, and get a note. Any
        other source's estimate depends on which term happened to be dropped, and is withheld.
        """
        involved = list(dict.fromkeys(terms[term].feature for term in (index, *sources)))
        for term in (index, *sources):
            row = terms[term].row
            feature = terms[term].feature
            others = ", ".join(titles[name] for name in involved if name != feature)
            if involved[1:] == [feature]:
                note = f"It includes the effect of {others}, which cannot be told from it."
                self.rows[term] = replace(self.rows[term], note=self.rows[term].note or note)
            else:
                note = f"It follows from {others}, so its own effect cannot be told." if others else CONSTANT
                self.rows[term] = replace(row, note=row.note or note)

    def tests(self, feature: str) -> tuple[float | None, float | None]:
        """The p-values of no effect, over the terms that are shown; and of proportional hazards, as `cox.zph`."""
        shown = self.shown[self._features[self.shown] == feature]
        found = [chi_squared_p(self._coefficients[shown], each[np.ix_(shown, shown)]) for each in self._covariances]
        proportional = self.proportionality.p(self.finite[self._features[self.finite] == feature])
        return None if None in found else max(p or 0.0 for p in found), proportional


def _independent(information: Floats) -> tuple[Ints, dict[int, list[int]]]:
    """The terms that earlier ones do not determine, and for each other term those that determine it.

    This is a Cholesky decomposition that skips such terms, as R's `coxph` does.
    """
    kept: list[int] = []
    redundant = {}
    factor = np.zeros_like(information)
    sizes = np.sqrt(np.diag(information).clip(min=0))
    for term, size in enumerate(sizes):
        lower = factor[: len(kept), : len(kept)]
        explained = solve_triangular(lower, information[kept, term], lower=True)
        left = size**2 - explained @ explained
        if left > 1e-8 * max(size**2, 1):
            factor[len(kept), : len(kept) + 1] = [*explained, np.sqrt(left)]
            kept.append(term)
        else:
            shares = solve_triangular(lower.T, explained) * sizes[kept]
            redundant[term] = [kept[place] for place in np.flatnonzero(np.abs(shares) > 1e-4 * max(size, 1))]
    return np.array(kept, dtype=np.int64), redundant


def _clustered(model: Cox, covariance: Floats, clusters: Ints) -> Floats:
    """The sandwich covariance over clusters (Lin and Wei, JASA, 1989), widened where they are few."""
    codes = np.unique(clusters, return_inverse=True)[1]
    sums = np.zeros((codes.max() + 1, len(covariance)))
    np.add.at(sums, codes, model.score_residuals())
    moves = sums @ covariance * few_clusters_factor(codes)
    return moves.T @ moves


def _estimated(term: _Term, coefficient: float, error: float) -> HazardRatio:
    reach = ndtri((1 + LEVEL) / 2) * error
    logs = term.scale * (coefficient + np.array([0, -reach, reach]))
    value, low, high = np.exp(logs.clip(-700, 700)).tolist()
    return replace(term.row, hazard_ratio=value, low=low, high=high, p=float(2 * ndtr(-abs(coefficient) / error)))
