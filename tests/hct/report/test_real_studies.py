"""Every risk of three real studies' reports, computed again from the rows of the table and of the predictions."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit

from hct.cohort.history import Event, History
from hct.cohort.parsing import Table, parse_cohort
from hct.cohort.splits import stratified_folds
from hct.options import StudyOptions
from hct.report import report_files
from hct.report.views import QUARTERS
from hct.report.words import outcome_title
from hct.results import Results
from hct.results.later_days import NO_EVENT, NOT_KNOWN
from hct.training import train
from tests.hct.report.test_report_curves import Drawing
from tests.reports import COX, PROVENANCE, csv_rows, first_screen, section, text
from tests.training import spec_of

POINT = 0.01
DAY_100 = 100 / 30.4375
STUDIES = {
    "RT1802": {"outcome": "relapse", "id_column": "pseudoid", "group_column": "racegp", "centre_column": "pseudoccn"},
    "DS1302": {"outcome": "death", "id_column": "pseudoid", "group_column": "racegp", "centre_column": "pseudoccn"}
    | {"entry": "12m", "horizons": "24,60"},
    "CK1803": {"outcome": "os,dfs,relapse,nrm", "id_column": "dcrid", "group_column": "sex", "centre_column": "dccn"}
    | {"landmarks": "100d", "horizons": "12,24"},
}
# By an outcome's name in the tables: its time, and the flags of the event and of what competes with it.
COLUMNS = {
    ("dead", "os"): ("intxsurv", "dead", None),
    ("dfs",): ("intxrel", "dfs", None),
    ("rel", "relapse"): ("intxrel", "rel", "trm"),
    ("death", "trm", "nrm"): ("intxrel", "trm", "rel"),
}
EVENTS = {
    "Relapse": ("rel", "intxrel"),
    "Acute GVHD of grade 2 to 4": ("agvhd24", "intxagvhd"),
    "Acute GVHD of grade 3 or 4": ("agvhd34", "intxagvhd34"),
    "Chronic GVHD": ("cgvhd", "intxcgvhd"),
}


def observed(rows, outcome, horizon):
    """The Aalen-Johansen estimate, the events by then, and the patients."""
    time, own, rival = next(columns for names, columns in COLUMNS.items() if outcome in names)
    rows = rows[rows[own].isin([0, 1]) & rows[time].notna()]
    times, is_own = rows[time].to_numpy(), rows[own].to_numpy() == 1
    is_any = is_own | (rows[rival].to_numpy() == 1 if rival else False)
    steps = np.unique(times[is_any & (times <= horizon)])
    at_risk = len(times) - np.sort(times).searchsorted(steps)
    own_then, any_then = ((times[flag, None] == steps).sum(axis=0) for flag in (is_own, is_any))
    free_before = np.append(1, np.cumprod(1 - any_then / at_risk))[:-1]
    return (free_before * own_then / at_risk).sum(), own_then.sum(), len(rows)


def reconciled(rows):
    """A few rows have a relapse or a follow-up outside the time that the patient was seen."""
    rows = rows.assign(intxrel=rows["intxrel"].mask(rows["intxrel"] < 0))
    is_too_late = (rows["intxrel"] > rows["intxsurv"] + 0.05) & ((rows["dead"] == 1) | (rows["rel"] == 0))
    rows = rows.assign(
        rel=rows["rel"].mask(is_too_late, 0), intxrel=rows["intxrel"].mask(is_too_late, rows["intxsurv"])
    )
    died_first = (rows["dead"] == 1) & (rows["rel"] == 0) & (rows["intxsurv"] <= rows["intxrel"] + 0.05)
    trm = died_first.astype(int).where(rows["rel"].isin([0, 1]))
    return rows.assign(trm=trm, dfs=rows["rel"] + trm)


@dataclass
class Report:
    results: Results
    files: dict
    rows: pd.DataFrame  # the table's, with the cross-validated predictions

    @property
    def study(self):
        return self.results.bundle.study

    @property
    def page(self):
        return self.files["report.html"].decode()

    def table(self, name):
        return csv_rows(self.files, name) if f"tables/{name}.csv" in self.files else []

    def time(self, name):
        return next(one.time for one in self.study.horizons if one.name == name)

    def group(self, name):
        """None for one that is too small to be named."""
        column = self.rows[self.study.group_column]
        if code := re.match(rf"{column.name} (\d+)", name):
            return self.rows[column == int(code[1])]
        return {"All patients": self.rows, "Not recorded": self.rows[column.isna() | (column == 99)]}.get(name)

    def predicted(self, rows, cause, horizon):
        return rows[f"incidence_{cause}_{horizon}"] if self.study.causes else 1 - rows[f"event_free_{horizon}"]


@pytest.fixture(scope="module", params=STUDIES)
def report(request, reference_data):
    frame = pd.read_csv(reference_data / f"registry/{request.param}.csv")
    options = StudyOptions(features="agegp,donorgp,karnofcat", as_label="agegp,donorgp", **STUDIES[request.param])
    cohort = parse_cohort(Table.from_frame(frame), options)
    results = train(cohort, spec_of([COX], folds=2).for_cohort(cohort), stratified_folds(cohort, 2, 0))
    rows = reconciled(frame).astype({options.id_column: str}).merge(results.oof, on=options.id_column)
    assert len(rows) == len(cohort)
    return Report(results, report_files(results, PROVENANCE), rows)


def check(field, rows, outcome, horizon, as_survival=False):
    """A risk is shown just where the rule allows, and is the true one."""
    risk, events, patients = observed(rows, outcome, horizon)
    assert bool(field) == (min(events, patients - events) >= 11), (field, events, patients)
    assert not field or float(field) == pytest.approx(1 - risk if as_survival else risk, abs=POINT)
    return bool(field)


def test_the_groups_risks(report):
    shown = 0
    for row in report.table("outcomes"):
        for horizon in report.study.horizons:
            field = row[f"{'incidence' if report.study.causes else 'event_free'}_{horizon.name}"]
            shown += check(field, report.group(row["group"]), row["cause"], horizon.time, not report.study.causes)
    for row in report.table("calibration"):
        if (rows := report.group(row["group"])) is None:
            assert not row["observed"]
        elif check(row["observed"], rows, row["cause"], report.time(row["horizon"])):
            expected = report.predicted(rows, row["cause"], row["horizon"]).mean()
            ratio = observed(rows, row["cause"], report.time(row["horizon"]))[0] / expected
            assert float(row["expected"]) == pytest.approx(expected, abs=POINT)
            assert float(row["observed_over_expected"]) == pytest.approx(ratio, abs=0.01)
            assert float(row["observed_low"]) <= float(row["observed"]) <= float(row["observed_high"])
    assert shown >= 6


def test_the_risk_groups(report):
    main = "12" if report.study.entry is None else "24"
    assert len(report.table("risk_groups")) >= 8
    for row in report.table("risk_groups"):
        risk = report.predicted(report.rows, row["cause"], main)
        rows = report.rows[np.quantile(risk, [0.25, 0.5, 0.75]).searchsorted(risk) == QUARTERS.index(row["risk_group"])]
        check(row["observed"], rows, row["cause"], report.time(row["horizon"]))
        expected = report.predicted(rows, row["cause"], row["horizon"]).mean()
        assert float(row["predicted"]) == pytest.approx(expected, abs=POINT)


def test_the_centres_risks_agree_with_their_verdicts(report):
    sides = {"higher risk": 1, "higher survival": 1, "lower risk": -1, "lower survival": -1, "as expected": 0}
    files = {"centres": report.table("outcomes")[0]["cause"]}
    files |= {f"{one.name}_centres": one.name for one in report.study.outcomes[1:]}
    by_centre = {str(name): rows for name, rows in report.rows.groupby(report.study.centre_column)}
    verdicts = []
    for file, outcome in files.items():
        for row in (row for row in report.table(file) if row["centre"] in by_centre):
            rows, horizon = by_centre[row["centre"]], report.time(row["horizon"])
            assert len(rows) >= 11
            for prefix, name in {"": outcome, "survival_": "dfs"}.items():
                if row.get(f"{prefix}verdict") or row.get(f"{prefix}observed"):
                    assert check(row[f"{prefix}observed"], rows, name, horizon, as_survival=bool(prefix))
                if verdict := row.get(f"{prefix}verdict"):
                    risk, low, high = (float(row[prefix + key]) for key in ("observed", "low", "high"))
                    assert {-1: risk <= low, 0: low <= risk <= high, 1: risk >= high}[sides[verdict]], row
                    verdicts.append(verdict)
    assert len(verdicts) > 20
    main = "12" if report.study.entry is None else "24"
    judged = sum(row["horizon"] == main and bool(row["verdict"]) for row in report.table("centres"))
    funnel = re.search(r'(?s)<svg class="chart".*?</svg>', section(report.page, "centres"))[0]
    assert funnel.count("<use") == judged
    counts = [len(by_centre), judged, len(by_centre) - judged]
    assert re.search(r"\b{}\D+{}\D+{}\b".format(*counts), text(section(report.page, "centres")))


def is_followed(rows, outcome, horizon):
    """Whether a risk is known: the last patient reached the horizon, or had an event."""
    time, *flags = next(columns for names, columns in COLUMNS.items() if outcome in names)
    last = rows.loc[rows[time].idxmax()]
    return last[time] >= horizon or any(last[flag] == 1 for flag in flags if flag)


def imbalance(shift, log_odds, centres, risks):
    """The sum of the centres' standardized distances from their expected risks, none counting for more than 2."""
    predicted = expit(log_odds + shift)
    variances = predicted.mean() * (1 - predicted.mean()) / centres.value_counts()
    return ((risks - predicted.groupby(centres).mean()) / np.sqrt(variances)).clip(-2, 2).sum()


def test_the_centres_expected_risks_are_their_patients_at_one_level(report):
    cause = report.table("outcomes")[0]["cause"]
    centres = report.rows[report.study.centre_column].astype(str)
    checked = 0
    for horizon in report.study.horizons:
        log_odds = logit(report.predicted(report.rows, cause, horizon.name))
        followed = {name: rows for name, rows in report.rows.groupby(centres) if is_followed(rows, cause, horizon.time)}
        risks = pd.Series({name: observed(rows, cause, horizon.time)[0] for name, rows in followed.items()})
        shift = brentq(imbalance, -5, 5, args=(log_odds, centres, risks))
        expected = expit(log_odds + shift).groupby(centres).mean()
        for row in report.table("centres"):
            if row["horizon"] == horizon.name and row["expected"]:
                assert float(row["expected"]) == pytest.approx(expected[row["centre"]], abs=POINT)
                checked += 1
    assert checked > 20


def test_the_effects_are_the_mean_change_from_the_commonest_level(report):
    patients = report.results.cross_validation.cohort.patients
    causes = report.study.causes or [report.study.event_column]
    as_they_are = report.results.bundle.probabilities(patients, report.study.horizon_times)
    for feature in ("agegp", "donorgp"):
        levels = patients.features[feature]
        commonest = pd.Series(levels.mode()[0], levels.index, levels.dtype)
        changed = replace(patients, features=patients.features.assign(**{feature: commonest}))
        changes = as_they_are - report.results.bundle.probabilities(changed, report.study.horizon_times)
        rows = [row for row in report.table("effects") if row["feature"] == feature]
        assert len(rows) > 1
        for row in rows:
            for place, horizon in enumerate(report.study.horizons):
                if horizon.time != 12 and not row[f"risk_{horizon.name}"]:
                    continue
                change = changes[:, 1 + causes.index(row["cause"]), place]
                mean = report.predicted(report.rows, row["cause"], horizon.name).mean()
                expected = mean + change[levels == row["level"]].mean() - change.mean()
                assert float(row[f"risk_{horizon.name}"]) == pytest.approx(expected, abs=POINT)


@pytest.mark.parametrize("report", ["CK1803"], indirect=True)
def test_what_each_event_does(report):
    patients = report.results.cross_validation.cohort.patients
    rows = report.rows.set_index(report.study.id_column).loc[patients.ids]
    removed = {"rel": ["relapse"], "agvhd24": ["agvhd24", "agvhd34"], "agvhd34": ["agvhd34"], "cgvhd": ["cgvhd"]}
    shown = [row for row in report.table("events") if row["event"] in EVENTS]
    assert len(shown) >= 3
    for row in shown:
        flag, time = EVENTS[row["event"]]
        has_had = (rows[flag] == 1) & (rows[time] <= DAY_100 + 0.005) & (rows["intxsurv"] > DAY_100)
        with_it = patients.take(has_had.to_numpy()).on(DAY_100)
        never = dict.fromkeys(removed[flag], Event.at(np.full(len(with_it), np.inf)))
        without = replace(with_it, history=History({**with_it.history.events, **never}))
        for field, some in (("with", with_it), ("without", without)):
            alive = report.results.bundle.answer(some, [24.0]).outcomes()["os"]
            assert float(row[field]) == pytest.approx(np.nanmean(alive), abs=POINT)


@pytest.mark.parametrize("report", ["CK1803"], indirect=True)
def test_every_outcome_and_history(report):
    later = report.rows.drop(columns=report.results.oof.columns[1:]).merge(report.results.landmark_table)
    for row in report.table("all_outcomes"):
        name, horizon = row["outcome"], row["horizon"]
        rows = report.rows if row["landmark"] == "0" else later if name == "os" else later[later["intxrel"] > DAY_100]
        check(row["observed"], rows, name, report.time(horizon), as_survival=name in ("os", "dfs"))
        assert float(row["predicted"]) == pytest.approx(rows[f"{name}_{horizon}"].mean(), abs=POINT)
    had = {name: (later[flag] == 1) & (later[time] <= DAY_100 + 0.005) for name, (flag, time) in EVENTS.items()}
    histories = {row["history"]: row for row in report.table("histories")}
    for name, rows in had.items():
        check(histories[name]["observed"], later[rows], "os", 24)
        assert float(histories[name]["predicted"]) == pytest.approx(1 - later["os_24"][rows].mean(), abs=POINT)
    others = sum(int(histories[name]["patients"].replace("<11", "5")) for name in (NO_EVENT, NOT_KNOWN))
    assert others == pytest.approx((~np.any(list(had.values()), axis=0)).sum(), abs=7)


def test_table_one_has_the_true_shares(report):
    rows = [row for row in report.table("cohort") if row["feature"] and row["level"].isdigit()]
    shares = [(row, name, found) for row in rows for name in row if (found := re.search(r"\((\d+)%", row[name]))]
    assert len(shares) > 10
    for row, name, found in shares:
        share = (report.group(name)[row["feature"]] == int(row["level"])).mean()
        assert int(found[1]) / 100 == pytest.approx(share, abs=POINT)


def test_the_page_has_the_risks_of_the_tables(report):
    """The tables of the appendix are the files themselves."""
    short = report.page.partition('id="appendix"')[0]
    lines = [row for name in report.files if name.endswith(".csv") for row in report.table(name[7:-4])]
    keys = {outcome_title(report.study, one): one.name for one in report.study.outcomes}
    checked = 0
    for name, cells in re.findall(r"(?s)<tr[^>]*><th>([^<]*?) ?<(.*?)</tr>", short):
        own = (row for row in lines if {name, keys.get(name)} & set(row.values()))
        written = np.array([float(field) for row in own for field in row.values() if re.fullmatch(r"0\.\d+", field)])
        if report.study.causes and name in QUARTERS:  # the second cause, among the first cause's quarters
            risk = report.rows["incidence_relapse_12"]
            rows = report.rows[np.quantile(risk, [0.25, 0.5, 0.75]).searchsorted(risk) == QUARTERS.index(name)]
            *cells, predicted, second = cells.split("<td>")
            check(int(second.partition("%")[0]) / 100, rows, "trm", 12)
            assert int(predicted.partition("%")[0]) / 100 == pytest.approx(rows["incidence_death_12"].mean(), abs=POINT)
        for percent in re.findall(r"(?<![;\d])(\d+)%", "".join(cells)):
            assert np.abs(written - int(percent) / 100).min() <= 0.0051, (name, percent)
            checked += 1
    assert checked > 50


def test_the_first_screen_and_the_curves(report):
    cause, horizon = report.table("outcomes")[0]["cause"], 24 if report.study.entry else 12
    predicted, seen = re.search(r"(\d+)% predicted, (\d+)% observed", first_screen(report.page)).groups()
    check(int(seen) / 100, report.rows, cause, horizon)
    assert int(predicted) / 100 == pytest.approx(report.predicted(report.rows, cause, horizon).mean(), abs=POINT)
    assert f"{seen if report.study.causes else 100 - int(seen)}%" in report.files["summary.txt"].decode().split("\n")[1]
    risk = report.predicted(report.rows, cause, horizon)
    quarter = np.quantile(risk, [0.25, 0.5, 0.75]).searchsorted(risk)
    curves = list(Drawing(re.search(r"(?s)<figure>.*?</figure>", section(report.page, "risk-groups"))[0]).steps())
    assert len(curves) == 4
    for label, times, values in curves:
        rows = report.rows[quarter == QUARTERS.index(label)]
        for time, value in zip(times, values if report.study.causes else 1 - values, strict=True):
            before, after = (observed(rows, cause, time + slack)[0] for slack in (-0.05, 0.05))  # a drawing's precision
            assert before - POINT <= value <= after + POINT


@pytest.mark.parametrize("report", ["CK1803"], indirect=True)
def test_a_centres_withheld_cause_is_not_survival_less_the_other_cause(report):
    shown = [[bool(row["observed"]) for row in report.table(f"{name}_centres")] for name in ("relapse", "nrm", "dfs")]
    relapse, nrm, dfs = np.array(shown)
    assert (relapse & nrm).any() and not (dfs & (relapse != nrm)).any()
