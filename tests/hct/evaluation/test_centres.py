from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from hct.cohort import Outcomes
from hct.cohort.splits import stratified_folds
from hct.evaluation.centres import FALSE_ALARMS, compare_centres, funnel_limits
from hct.members import Member
from hct.metrics import aalen_johansen, kaplan_meier
from hct.training import train
from tests.registries import registry_cohort, registry_table, true_risk
from tests.training import MEMBERS, spec_of, train_on

COX = Member(name="cox", learner="cox", target="cox")


def compared(table, cohort=None, time=12.0, learned_from=10**9):
    cohort = cohort or registry_cohort(table)
    risk = true_risk(table, time)
    return compare_centres(cohort, [time], np.column_stack([1 - risk, risk])[:, :, None], learned_from)[0]


def judged(found):
    return sum(centre.verdict is not None for centre in found.centres)


def flagged(found):
    return sum(centre.is_flagged for centre in found.centres)


def test_one_centre_in_twenty_is_flagged_when_none_differs_in_spite_of_case_mix_and_follow_up():
    found = compared(registry_table(np.random.default_rng(0).integers(15, 90, 2_000), 0, unequal=True))
    verdicts = [centre.verdict for centre in found.centres]
    assert judged(found) > 1_500
    assert flagged(found) == pytest.approx(FALSE_ALARMS * judged(found), rel=0.25)
    assert 0.5 < verdicts.count("higher risk") / verdicts.count("lower risk") < 2


def test_a_doubled_and_a_halved_hazard_are_found():
    found = compared(registry_table([200, 200, 600], 1, hazard_ratio=[[2], [0.5], [1]]))
    assert [centre.verdict for centre in found.centres] == ["higher risk", "lower risk", "as expected"]


def test_the_effective_size_gives_the_variance_under_heavy_censoring():
    table = registry_table([80] * 1_000, 2)
    cohort, cut = registry_cohort(table), np.random.default_rng(0).uniform(0, 18, len(table))
    outcomes = Outcomes(np.minimum(cohort.outcomes.time, cut), cohort.outcomes.event & (cohort.outcomes.time <= cut))
    centres = [one for one in compared(table, replace(cohort, outcomes=outcomes)).centres if one.observed is not None]
    errors = [(one.observed - one.expected) ** 2 / (one.expected * (1 - one.expected)) for one in centres]
    assert np.mean([one.effective_patients for one in centres]) < 65
    assert np.mean(np.multiply(errors, [one.effective_patients for one in centres])) == pytest.approx(1, abs=0.12)


def test_a_model_that_learned_from_few_patients_gets_wider_limits():
    table = registry_table([100] * 100, 3)
    sure, unsure = compared(table).centres[0], compared(table, learned_from=100).centres[0]
    assert (unsure.high - unsure.low) / (sure.high - sure.low) == pytest.approx(2**0.5, rel=0.02)


def test_one_large_centre_of_high_risk_does_not_make_the_others_look_good():
    found = compared(registry_table([1_200, *[200] * 12], 0, hazard_ratio=[[2.5], *[[1]] * 12]))
    assert found.centres[0].verdict == "higher risk"
    assert flagged(found) <= 2


@pytest.mark.parametrize("sizes", [[2_000, *[20] * 40], [200, 200]])
def test_the_limits_allow_for_the_error_of_the_typical_level(sizes):
    table = registry_table(sizes, 0)
    cohort, rng, risk = registry_cohort(table), np.random.default_rng(0), true_risk(table, 12)
    squares = []
    for _ in range(100):
        event = rng.random(len(table)) < risk
        first = compared(table, replace(cohort, outcomes=Outcomes(np.where(event, 6.0, 20.0), event))).centres[0]
        variance = first.expected * (1 - first.expected) / first.effective_patients
        squares.append((first.observed - first.expected) ** 2 / variance)
    assert 0.7 < np.mean(squares) < 1.4


@pytest.mark.parametrize(("patients", "risk"), [(12, 0.5), (20, 0.02), (40, 0.97), (200, 0.3)])
def test_the_limits_are_those_of_the_mid_p_test(patients, risk):
    low, high = funnel_limits(risk, np.array(float(patients)))
    events = np.arange(patients + 1)
    mid_p = binom.sf(events, patients, risk) + binom.pmf(events, patients, risk) / 2
    assert np.array_equal(events / patients > high, mid_p < 0.025)
    assert np.array_equal(events / patients < low, mid_p > 0.975)


def test_no_verdict_with_few_patients_poor_follow_up_or_an_unknown_centre():
    table = registry_table([10, 100, 100, 100, 100, 50, 1_500], 4).assign(months=30.0)
    for centre, lost in (("C001", 17), ("C002", 18), ("C003", 100)):
        table.loc[table.index[table["centre"] == centre][:lost], ["months", "failed"]] = 5.0, 0
    table["centre"] = table["centre"].replace({"C004": "99", "C005": "Not recorded"})
    cohort = registry_cohort(table, late_events=True)  # every event is at 30 months, and only censoring comes earlier
    centres = {centre.name: centre for centre in compared(table, cohort).centres}
    assert [name for name, centre in centres.items() if centre.verdict] == ["99", "C001", "C006"]
    assert "C000" not in centres
    assert all(bool(centre.note) != bool(centre.verdict) for centre in centres.values())
    assert (centres["C002"].complete, centres["C003"].observed) == (pytest.approx(1 - 0.18 * 7 / 12, abs=0.001), None)


def test_a_run_compares_the_first_cause_at_each_horizon():
    cohort = registry_cohort(registry_table([60] * 10, 5), competing=True)
    validation = train_on(cohort, [COX]).cross_validation
    assert tuple(one.horizon for one in validation.centres) == validation.horizons == (6, 12, 24)
    first = validation.centres[1].centres[0]
    assert first.expected == pytest.approx(validation.probabilities[:60, 1, 1].mean(), abs=0.01)
    assert first.any_event.observed == pytest.approx(1 - kaplan_meier(cohort.outcomes.take(slice(60)))(12))
    assert first.observed == pytest.approx(aalen_johansen(cohort.outcomes.take(slice(60)), 1)(12))


def test_progress_that_all_centres_share_flags_no_more_of_them():
    found = compared(registry_table([150] * 100, 6, hazard_ratio=0.6))
    assert judged(found) == 100 and flagged(found) < 12


@pytest.mark.parametrize("has_years", [True, False])
def test_recent_transplants_cost_no_verdict(has_years):
    table = registry_table([150] * 40, 7)
    cohort, since = registry_cohort(table), np.random.default_rng(0).uniform(0, 60, len(table))
    outcomes = Outcomes(
        np.minimum(cohort.outcomes.time, since), cohort.outcomes.event & (cohort.outcomes.time <= since)
    )
    cohort = replace(cohort, outcomes=outcomes, years=2020 - since // 12 if has_years else None)
    assert judged(compared(table, cohort, time=24.0)) == 40


def test_a_large_centre_of_high_risk_changes_neither_the_models_level_nor_its_concordance():
    table = registry_table([900, *[300] * 4], 8, hazard_ratio=[[3], *[[1]] * 4])
    members = [one for one in MEMBERS if one.name in ("pairwise_event", "lightgbm_timing", "cox")]
    found = []
    for options in ({}, {"centre_column": "centre"}):
        cohort = registry_cohort(table, **options)
        results = train(cohort, spec_of(members, refit=True).for_cohort(cohort), stratified_folds(cohort, 3, 0))
        found.append((results.bundle.probabilities(cohort.patients, [12])[:, 0].mean(), results.scores.concordance))
    assert found[1] == pytest.approx(found[0], abs=0.01)


@pytest.mark.parametrize("has_course", [False, True])
def test_like_patients_get_like_risks_whichever_fold_holds_a_large_centre_of_high_risk(has_course):
    table = registry_table([1_200, *[150] * 12], 9, hazard_ratio=[[2.5], *[[1]] * 12])
    options = {"landmarks": "3m", "history": ["death=months:failed", "gvhd=onset:gvhd"]} if has_course else {}
    onset = np.random.default_rng(0).exponential(10, len(table)).round(2) + 0.01
    table = table.assign(
        score=table["stage"], onset=np.minimum(onset, table["months"]), gvhd=1 * (onset < table["months"])
    )
    cohort = registry_cohort(table, centre_column="centre", compare_with="score", **options)
    folds = stratified_folds(cohort, 2, 0)
    results = train(cohort, spec_of([COX], folds=2).for_cohort(cohort), folds)
    validation = results.cross_validation
    assert cohort.study.has_course == has_course
    for probabilities in (validation.probabilities, validation.established["score"]):
        excess = probabilities[:, 1, 1] - true_risk(table, 12)
        assert excess[folds == 0].mean() == pytest.approx(excess[folds == 1].mean(), abs=0.02)
    assert validation.evaluations[0].overall.horizons[1].calibration_slope.value == pytest.approx(1, abs=0.25)
    assert flagged(validation.centres[1]) <= 2
    for later in results.landmarks:  # Cox's model is the true one, so to beat it would be to beat its folds' levels
        assert abs(later.scores[0].cox.brier_gain.value) < 0.003
