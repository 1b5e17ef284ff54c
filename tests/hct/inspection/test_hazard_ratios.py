from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hct.cohort import Cohort, Feature, Outcomes, Patients
from hct.cohort.history import Event, History
from hct.cohort.parsing import Table, parse_cohort
from hct.cohort.study import EventColumns
from hct.inspection.hazard_ratios import CONSTANT, SEPARATED, TOO_FEW, hazard_ratios
from hct.inspection.terms import Categories, Quantity, coding_of
from hct.options import StudyOptions
from tests.hct.evaluation.cohorts import competing_cohort
from tests.messages import mentions
from tests.studies import parse, registry, study_of

pytestmark = pytest.mark.filterwarnings("error")


def cohort_of(outcomes, described=(), **columns):
    frame = pd.DataFrame(columns)
    labels = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    features = {
        name: Feature(name=name, kind="label" if name in labels else "number", declared=frame[name].nunique() > 20)
        for name in frame
    }
    features |= {feature.name: feature for feature in described}
    study = study_of(features.values())
    frame = frame.astype({name: "category" if name in labels else float for name in frame})
    nameless = np.full(len(frame), "", dtype=object)
    return Cohort(study, Patients(nameless, frame, nameless), outcomes)


def draw(rng, log_hazard):
    times = np.stack([rng.uniform(0, 4, len(log_hazard)), rng.exponential(np.exp(-log_hazard))])
    return Outcomes(times.min(axis=0), times.argmin(axis=0))


def rows(table):
    return {(one.feature, row.level): row for one in table.features for row in one.ratios}


def test_intervals_cover_the_truth_for_one_of_two_causes():
    rng, covered = np.random.default_rng(0), []
    truth = {("age", "per 1 unit"): 0.03, ("donor", "unrelated"): 0.5, ("donor", "cord"): -0.4}
    for _ in range(150):
        age, donor = rng.normal(0, 15, 300), rng.choice(["sibling", "unrelated", "cord"], 300, p=[0.55, 0.25, 0.2])
        own = draw(rng, 0.03 * age + 0.5 * (donor == "unrelated") - 0.4 * (donor == "cord"))
        rival = rng.exponential(3 * np.exp(0.02 * age))
        cause = np.where(rival < own.time, 1, 2 * own.event)
        table = hazard_ratios(
            cohort_of(Outcomes(np.minimum(rival, own.time), cause > 0, cause), age=age, donor=donor), 2
        )
        covered += [rows(table)[term].low < np.exp(log) < rows(table)[term].high for term, log in truth.items()]
    assert 0.92 < np.mean(covered) < 0.98


def test_intervals_cover_the_truth_for_a_feature_of_the_centre():
    rng, centre, covered = np.random.default_rng(0), np.arange(400) % 20, []
    for _ in range(100):
        cohort = cohort_of(draw(rng, rng.normal(0, 0.6, 20)[centre]), large=centre % 2)
        found = [hazard_ratios(each).features[0].ratios[1] for each in (cohort, replace(cohort, clusters=centre))]
        covered.append([row.low < 1 < row.high for row in found])
    ignoring, allowing = np.mean(covered, axis=0)
    assert ignoring < 0.8
    assert allowing > 0.89


def test_later_events_are_time_dependent_terms_as_in_r():
    # R's survival 3.5.3: m <- tmerge(d, d, id, y = event(time, cause == 1), a = tdc(a), b = tdc(b));
    # f <- coxph(Surv(tstart, tstop, y) ~ risk + a + b, m); summary(f); cox.zph(f)
    (outcomes, risk), row = competing_cohort(), np.arange(300)
    onsets = {"a": np.where(row % 3, row % 17 + 1.0, np.inf), "b": np.where(row % 2, row % 11 + 1.0, np.inf)}
    cohort = cohort_of(Outcomes(outcomes.time + 1, outcomes.event, outcomes.cause), risk=risk)
    history = tuple(EventColumns(name=name, time_column=name, words=name) for name in onsets)
    study = cohort.study.model_copy(
        update={"history": (*history, *cohort.study.history), "time_dependent": tuple(onsets)}
    )
    patients = replace(cohort.patients, history=History({name: Event.at(one) for name, one in onsets.items()}))
    table = hazard_ratios(replace(cohort, study=study, patients=patients))
    found = [(one.ratios[-1].hazard_ratio, one.ratios[-1].low, one.proportional_p) for one in table.features]
    expected = [(2.9356983, 2.4214605, 0.8464355), (1.0657926, 0.6899760, 0.2156139), (1.2604830, 0.8358308, 0.5919023)]
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-6)
    assert (table.patients, table.proportional_p) == (300, pytest.approx(0.6061552, abs=1e-6))


def test_a_reference_and_bands_are_taken_as_stated():
    cohort = parse(registry(), as_label="disease", reference="disease=50", cut="age=40,60")
    age, _, _, disease = hazard_ratios(cohort).features
    assert {row.level for row in age.ratios} == {"Under 40", "40 to under 60", "60 or more"}
    assert [(row.level, row.reference) for row in disease.ratios] == [("50", True), ("10", False), ("20", False)]
    assert cohort.patients.features["age"].nunique() > 100


def test_codes_blanks_and_quantities_enter_as_a_reader_expects():
    rng = np.random.default_rng(0)
    codes = rng.choice([10, 20, 40, np.nan], 500, p=[0.2, 0.5, 0.2, 0.1])
    described = [
        Feature(name="disease", kind="label", labels={"mds": "MDS", "all": "ALL", "aml": "AML"}),
        Feature(name="wait", kind="number", declared=True, unit="months"),
    ]
    cohort = cohort_of(
        draw(rng, np.zeros(500)),
        described,
        codes=codes,
        wait=rng.permutation(codes),
        disease=rng.choice(["aml", "all", "mds"], 500, p=[0.6, 0.2, 0.2]),
        cells=rng.normal(0, 3000, 500),
    )
    table = hazard_ratios(cohort)
    assert [[row.level for row in one.ratios] for one in table.features] == [
        ["20", "10", "40", "Missing"],
        ["per 1 month", "Missing"],
        ["AML", "MDS", "ALL"],
        ["per 1000 units"],
    ]
    references = {term: row.hazard_ratio for term, row in rows(table).items() if row.reference}
    assert references == {("codes", "20"): 1, ("disease", "AML"): 1}
    assert sum(row.events for row in table.features[0].ratios) == table.events


def test_terms_that_cannot_be_estimated_say_why_and_leave_the_others_right():
    rng = np.random.default_rng(0)
    age, flag = rng.normal(size=400), rng.integers(2, size=400)
    outcomes = draw(rng, 0.5 * age)
    first = outcomes.event & (outcomes.time <= np.sort(outcomes.time[outcomes.event])[11])
    spared = ~outcomes.event & (np.arange(400) % 2 == 0)
    awkward = {"copy": 1 - flag, "first": first, "spared": spared, "same": np.ones(400), "blank": np.full(400, np.nan)}
    found = rows(hazard_ratios(cohort_of(outcomes, age=age, flag=flag, **awkward)))
    notes = {feature: row.note for (feature, _), row in found.items() if row.note}
    assert "follows from flag" in notes.pop("copy")
    assert mentions(notes.pop("flag"), "includes", "copy")
    assert notes == {"first": SEPARATED, "spared": TOO_FEW, "same": CONSTANT, "blank": CONSTANT}
    assert {feature for (feature, _), row in found.items() if row.p is not None} == {"age", "flag"}
    assert found["age", "per 1 unit"].low < np.exp(0.5) < found["age", "per 1 unit"].high


def test_a_category_whose_meaning_collinearity_changes_gets_no_number():
    rng = np.random.default_rng(0)
    pair = rng.choice(["m-m", "f-m", "m-f", "f-f"], 400, p=[0.4, 0.2, 0.2, 0.2])  # the donor's sex, then the patient's
    found = rows(hazard_ratios(cohort_of(draw(rng, np.zeros(400)), sex=[both[-1] for both in pair], pair=pair)))
    assert {level for (_, level), row in found.items() if row.p is not None} == {"f", "f-m"}


def test_a_quantity_that_orders_the_events_perfectly_gets_no_number():
    time = np.arange(1.0, 101)
    (row,) = hazard_ratios(cohort_of(Outcomes(time, time < 80), wait=time + 0.5)).features[0].ratios
    assert (row.hazard_ratio, row.note) == (None, SEPARATED)


def test_a_hazard_ratio_that_reverses_fails_the_test_of_proportional_hazards():
    rng, arm = np.random.default_rng(0), np.arange(600) % 2
    outcomes = Outcomes(rng.weibull(np.where(arm, 0.6, 1.6)), np.ones(600))
    reversing, steady = hazard_ratios(cohort_of(outcomes, arm=arm, noise=rng.normal(size=600))).features
    assert reversing.proportional_p < 1e-6 < 0.01 < steady.proportional_p


@pytest.mark.parametrize(("events", "kept"), [(0, 0), (1, 0), (20, 10)])
def test_few_events_keep_the_most_important_features(events, kept):
    rng = np.random.default_rng(0)
    columns = {f"x{number}": rng.normal(size=200) for number in range(50)}
    ranked = list(reversed(columns))
    table = hazard_ratios(cohort_of(Outcomes(rng.random(200), np.arange(200) < events), **columns), 1, ranked)
    assert (table.terms, table.left_out) == (kept, tuple(ranked[kept:]))


def test_the_published_hazard_ratio_of_myeloablative_conditioning(reference_data):
    table = Table.from_frame(pd.read_csv(reference_data / "registry" / "CK1901.csv"))
    options = StudyOptions(time_column="intxsurv", event_column="dead", features=("condintmod", "ageres", "karnofcat"))
    row = hazard_ratios(parse_cohort(table, options)).features[0].ratios[1]
    assert [row.hazard_ratio, row.low, row.high] == pytest.approx([2.235, 1.550, 3.221], abs=0.001)  # lifelines'


@pytest.mark.parametrize(("declared", "kind"), [(False, Categories), (True, Quantity)])
def test_only_a_known_quantity_gets_a_ratio_per_unit(declared, kind):
    column = pd.Series([1, 2, 3, 4, 9.1, 9.2, 99] * 20)
    feature = Feature(name="sex_match", kind="number", declared=declared)
    assert isinstance(coding_of(feature, column, np.ones(len(column), dtype=bool)), kind)


def test_a_cohort_that_is_too_large_is_sampled_and_keeps_every_feature(monkeypatch):
    rng = np.random.default_rng(0)
    columns = {f"x{number}": rng.normal(size=3000) for number in range(4)}
    cohort = cohort_of(draw(rng, 0.5 * columns["x3"]), **columns)
    whole = hazard_ratios(cohort)
    monkeypatch.setattr("hct.inspection.hazard_ratios.MOST_CELLS", 4000)
    sampled = hazard_ratios(cohort)
    assert (whole.is_sample, sampled.is_sample, sampled.patients, sampled.left_out) == (False, True, 1000, ())
    (ratio,) = sampled.features[3].ratios
    assert ratio.low < whole.features[3].ratios[0].low < np.exp(0.5) < ratio.high
