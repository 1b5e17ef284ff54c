from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hct.cohort import Outcomes
from hct.evaluation import (
    Evaluation,
    accuracy,
    calibration_bins,
    comparing,
    decision_curve,
    discrimination,
    evaluate,
    evaluation_times,
    integrated_brier,
    paired_difference,
)
from hct.evaluation.censoring import FollowUp
from hct.evaluation.intervals import Part, Statistic, standard_error
from hct.metrics import concordance, kaplan_meier, strata, stratified_score

pytestmark = pytest.mark.filterwarnings("error")

HORIZONS = (6.0, 12.0, 24.0)
MONTHS = np.arange(3.0, 25)


def tied_cohort(patients=300):
    """Whole months and rounded risks: ties of every kind, and events at time 0."""
    rng = np.random.RandomState(0)  # its stream never changes
    risk = rng.normal(size=patients).round(1)
    onset, end = rng.exponential(15 * np.exp(-risk)).round(), rng.uniform(0, 50, patients).round()
    return Outcomes(np.minimum(onset, end), onset <= end), risk


def curves(risk, times):
    return np.exp(-np.outer(np.exp(0.8 * risk), np.asarray(times) / 14))


def true_cohort(patients, seed):
    """Outcomes whose true curves are `curves(risk, ...)`."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=patients)
    onset, end = rng.exponential(14 * np.exp(-0.8 * risk)), rng.uniform(0, 50, patients)
    return Outcomes(np.minimum(onset, end), onset <= end), risk


def judge(outcomes, risk, groups=None, horizons=HORIZONS, cox_risk=None):
    groups = np.array(["all"] * len(risk) if groups is None else groups, dtype=object)
    times = evaluation_times(outcomes, horizons)
    return evaluate(outcomes, groups, risk, times, curves(risk, times), horizons, cox_risk, seed=0)


# From R, on tied_cohort() ("overall") and on its even rows ("even") as `d`. The recipes are those of test_competing.py,
# with F <- function(t) 1 - exp(-outer(exp(0.8 * d$risk), t / 14)), except for Uno's concordance. That is survival
# 3.8.12's concordance(Surv(time, event) ~ risk, d, reverse = TRUE, timewt = "n/G2", ymax = 23.9), which weights a pair
# by G(T-) twice where we take G(T-) G(T).
FROZEN = {
    "overall": SimpleNamespace(
        harrell=0.75551278,
        uno=0.75339404,
        integrated=0.15064433,
        auc=[0.79160600, 0.83430481, 0.89653840],
        brier=[0.18950252, 0.16547211, 0.12165124],
        observed=[0.4353695, 0.59231819, 0.73860295],
        slope=[1.16101881, 1.27901096, 1.69492929],
    ),
    "even": SimpleNamespace(
        harrell=0.77296739,
        uno=0.77366389,
        integrated=0.14178283,
        auc=[0.80127120, 0.86624069, 0.90999363],
        brier=[0.18552197, 0.15506240, 0.11873629],
        observed=[0.41386003, 0.58493288, 0.74223189],
        slope=[1.17288131, 1.52820068, 2.33853078],
    ),
}


def test_on_times_in_whole_years_the_brier_score_is_that_without_censoring():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=200_000)
    onset, end = np.ceil(rng.exponential(3 * np.exp(-0.8 * risk))), rng.integers(1, 7, len(risk))
    free, follow_up = np.exp(-np.exp(0.8 * risk)), FollowUp(Outcomes(np.minimum(onset, end), onset <= end))
    truth = np.mean(((onset > 3) - free) ** 2)
    assert accuracy.brier(follow_up, follow_up.status(3), free).value == pytest.approx(truth, abs=0.002)


@pytest.mark.parametrize("name", FROZEN)
def test_metrics_equal_rs(name):
    outcomes, risk = tied_cohort()
    evaluation = judge(outcomes, risk, ["even", "odd"] * 150)
    found, rows = (evaluation.overall, slice(None)) if name == "overall" else (evaluation.groups[0], slice(0, None, 2))
    frozen, expected = FROZEN[name], 1 - curves(risk[rows], HORIZONS).mean(axis=0)
    assert found.concordance.value == pytest.approx(frozen.harrell, abs=1e-6)
    assert found.uno_concordance.value == pytest.approx(frozen.uno, abs=1e-4)
    assert found.integrated_brier.value == pytest.approx(frozen.integrated, abs=1e-6)
    assert integrated_brier(outcomes.take(rows), MONTHS, curves(risk[rows], MONTHS)) == pytest.approx(frozen.integrated)
    for field, values in [
        ("auc", frozen.auc),
        ("brier", frozen.brier),
        ("observed", frozen.observed),
        ("expected", expected),
        ("observed_over_expected", frozen.observed / expected),
        ("calibration_slope", frozen.slope),
    ]:
        assert [getattr(at, field).value for at in found.horizons] == pytest.approx(values, abs=1e-6), field


def statistics(outcomes, risk):
    follow_up, event_free = FollowUp(outcomes), curves(risk, [24])[:, 0]
    status, observed = follow_up.status(24), follow_up.observed_risk(24)
    return [
        discrimination.harrell(outcomes, risk),
        discrimination.uno(follow_up, risk, 24),
        discrimination.auc(follow_up, status, risk),
        accuracy.brier(follow_up, status, event_free),
        accuracy.mean_brier(follow_up, MONTHS[::7], curves(risk, MONTHS[::7])),
        accuracy.calibration_slope(follow_up, event_free, 24),
        observed,
        accuracy.ratio(observed, accuracy.expected_risk(event_free)),
    ]


def values(outcomes, risk, rows):
    return np.array([statistic.value for statistic in statistics(outcomes.take(rows), risk[rows])])


def test_influence_is_the_effect_of_a_patients_weight(monkeypatch):
    monkeypatch.setattr("hct.evaluation.censoring.MAX_BANDS", 1)  # or the copies would be banded, and the original not
    outcomes, risk = tied_cohort(100)
    influences = np.array([statistic.influence for statistic in statistics(outcomes, risk)])
    copies = np.tile(np.arange(100), 20)
    for patient in range(0, 100, 4):
        more, fewer = (
            values(outcomes, risk, rows) for rows in (np.append(copies, patient), np.delete(copies, patient))
        )
        assert influences[:, patient] == pytest.approx((more - fewer) * 20 / 2, rel=0.01, abs=1e-5)


def test_the_standard_errors_are_those_of_the_bootstrap():
    (outcomes, risk), rng = tied_cohort(), np.random.default_rng(0)
    plain = np.std([values(outcomes, risk, rng.integers(300, size=300)) for _ in range(400)], axis=0)
    fast = [standard_error(statistic.influence, None) for statistic in statistics(outcomes, risk)]
    assert fast == pytest.approx(plain, rel=0.12)  # three standard errors of a deviation from 400 resamples


def test_equal_groups_rarely_show_a_gap_and_the_scores_interval_covers_their_concordance():
    truth = concordance(*true_cohort(100_000, 999))
    stratum, alarms, covered = np.repeat(np.arange(5), [50, 50, 100, 100, 200]), [], []
    for seed in range(300):
        found = comparing.Concordances.of(*true_cohort(len(stratum), seed), stratum)
        gaps = comparing.gaps(dict(zip("abcde", found.strata, strict=True)), None, 0)
        alarms.append(any(gap and gap.beyond_noise for gap in gaps))
        score = comparing.score_estimate(found, None, 0)
        covered.append(score.low <= truth <= score.high)
    assert 0.015 < np.mean(alarms) < 0.085  # 5%, give or take three standard errors
    assert 0.915 < np.mean(covered) < 0.985


def test_a_real_gap_is_found_and_small_groups_are_reported_but_not_ranked():
    outcomes, risk = true_cohort(905, 0)
    groups = np.repeat(["good", "poor", "tiny"], [500, 400, 5]).astype(object)
    risk[500:900] = np.random.default_rng(1).normal(size=400)
    risk[900:] = outcomes.time[900:]
    evaluation = judge(outcomes, risk, groups)
    good, poor, tiny = evaluation.groups
    assert (evaluation.gap.worst, evaluation.gap.best, evaluation.gap.beyond_noise) == ("poor", "good", True)
    assert evaluation.gap.difference.value == good.concordance.value - poor.concordance.value
    assert [(group.pooled, group.stratum) for group in evaluation.groups] == [(False, 0), (False, 1), (True, 1)]
    assert (tiny.patients, tiny.events) == (5, outcomes.event[900:].sum())
    assert (tiny.concordance.value, tiny.concordance.low) == (0, None)
    assert evaluation.score.value == stratified_score(outcomes, risk, strata(outcomes, groups))


def test_pairing_detects_a_gain_that_separate_intervals_hide():
    outcomes, risk = true_cohort(1000, 0)
    noisy = risk + np.random.default_rng(1).normal(0, 0.4, 1000)
    evaluation = judge(outcomes, risk, ["a", "b"] * 500, cox_risk=noisy)
    gain = evaluation.gain_over_cox
    assert gain.concordance.value == pytest.approx(concordance(outcomes, risk) - concordance(outcomes, noisy))
    assert gain.score.value == pytest.approx(
        evaluation.score.value - stratified_score(outcomes, noisy, np.arange(1000) % 2)
    )
    assert gain.concordance.low > 0
    assert evaluation.overall.concordance.low < gain.baseline_concordance
    same = paired_difference(outcomes, risk, 2 * risk, np.zeros(1000, int), seed=0).concordance
    assert (same.low, same.value, same.high) == (0, 0, 0)


def test_default_horizons_integrate_over_months_3_to_24():
    assert evaluation_times(tied_cohort()[0], HORIZONS).tolist() == MONTHS.tolist()


def test_horizons_past_a_cohorts_follow_up_are_undefined():
    outcomes, risk = true_cohort(300, 0)
    evaluation = judge(Outcomes(np.minimum(outcomes.time, 18), outcomes.event & (outcomes.time < 18)), risk)
    _, year, late = evaluation.overall.horizons
    assert (evaluation.brier_span, evaluation.uno_until) == ((3, 12), 12)
    assert year.brier is not None
    assert late.auc is late.brier is late.observed is late.observed_over_expected is late.calibration_slope is None


def test_without_horizons_the_order_is_still_judged():
    evaluation = judge(*true_cohort(300, 0), horizons=())
    assert evaluation.overall.horizons == ()
    assert evaluation.overall.integrated_brier is evaluation.brier_span is evaluation.gap is None
    assert evaluation.overall.uno_concordance.low > 0.5


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 30), st.booleans(), st.integers(-2, 9), st.sampled_from("aab")), min_size=1))
def test_any_cohort_gives_finite_values_or_none(rows):
    time, event, risk, groups = (np.array(column) for column in zip(*rows, strict=True))
    evaluation = judge(Outcomes(time.astype(float), event), risk.astype(float), groups.tolist(), cox_risk=-1.0 * risk)
    assert Evaluation.model_validate_json(evaluation.model_dump_json()) == evaluation
    assert sum(group.patients for group in evaluation.groups) == len(rows)


def test_true_curves_lie_on_the_calibration_diagonal():
    outcomes, risk = true_cohort(20_000, 0)
    bins = calibration_bins(outcomes, curves(risk, [12])[:, 0], 12)
    assert [each.patients for each in bins] == [2000] * 10
    assert [each.observed.value for each in bins] == pytest.approx([each.expected for each in bins], abs=0.035)


def test_slope_and_net_benefit_hold_when_patients_at_high_risk_are_censored_sooner():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=40_000)
    onset, end = rng.exponential(14 * np.exp(-0.8 * risk)), rng.exponential(20 * np.exp(-0.7 * risk))
    outcomes, event_free = Outcomes(np.minimum(onset, end), onset <= end), curves(risk, [6])[:, 0]
    assert accuracy.calibration_slope(FollowUp(outcomes), event_free, 6).value == pytest.approx(1, abs=0.04)
    (point,) = decision_curve(outcomes, event_free, 6, np.array([0.5]))
    assert point.model == pytest.approx(np.maximum(1 - 2 * event_free, 0).mean(), abs=0.005)


def test_bins_keep_ties_together_and_are_never_tiny():
    outcomes, _ = true_cohort(100, 0)
    bins = calibration_bins(outcomes, np.repeat([0.9, 0.5, 0.1], [45, 50, 5]), 12)
    assert [each.patients for each in bins] == [45, 55]


def test_net_benefit_by_hand():
    # The patient censored at 2 passes their weight on: the three after them count 4/3 each.
    outcomes = Outcomes(np.array([1.0, 2, 3, 20, 20]), np.array([True, False, True, False, False]))
    event_free = np.array([0.1, 0.1, 0.1, 0.5, 0.9])
    (point,) = decision_curve(outcomes, event_free, 12, np.array([0.2]))
    assert point.treated == 4
    assert point.model == pytest.approx((1 + 4 / 3 - 4 / 3 / 4) / 5)
    assert point.treat_all == pytest.approx((1 + 4 / 3 - 8 / 3 / 4) / 5)
    assert decision_curve(outcomes, event_free, 21, np.array([0.2]))[0].model is None


def test_a_study_cut_off_at_a_horizon_is_evaluated_there():
    outcomes, risk = true_cohort(2000, 0)
    time = np.ceil(outcomes.time)  # so that there are events at exactly 24 too
    cut = Outcomes(np.minimum(time, 24), outcomes.event & (time <= 24))
    found, whole = (judge(each, risk).overall.horizons[-1] for each in (cut, Outcomes(time, outcomes.event)))
    assert found.observed.value == pytest.approx(1 - kaplan_meier(cut)(24))
    assert found.observed.value == pytest.approx(whole.observed.value)
    for field in ("auc", "brier", "calibration_slope"):
        assert getattr(found, field).value == pytest.approx(getattr(whole, field).value, rel=0.03)


def test_a_gaps_interval_belongs_to_the_pair_that_it_names():
    groups = {"noisy": (0.60, 0.08), "poor": (0.62, 0.005), "good": (0.70, 0.005)}
    parts = {
        name: Part(np.array([row]), Statistic(value, np.array([error])))
        for row, (name, (value, error)) in enumerate(groups.items())
    }
    gap, clearest = comparing.gaps(parts, None, 0)
    assert (gap.worst, gap.best, gap.beyond_noise) == ("noisy", "good", False)
    assert (gap.difference.low + gap.difference.high) / 2 == pytest.approx(0.10)
    assert (clearest.worst, clearest.best, clearest.beyond_noise) == ("poor", "good", True)
    assert (clearest.difference.low + clearest.difference.high) / 2 == pytest.approx(0.08)


def test_the_unknown_group_is_measured_but_never_named_worst():
    outcomes, risk = true_cohort(600, 0)
    groups, times = np.repeat(["a", "b", "Unknown"], 200).astype(object), evaluation_times(outcomes, HORIZONS)
    risk[400:] *= -1
    found = evaluate(outcomes, groups, risk, times, curves(risk, times), HORIZONS, None, 0, unknown={"Unknown"})
    assert {found.gap.worst, found.gap.best} == {"a", "b"}
    assert [(group.name, group.concordance.value < 0.5) for group in found.groups if group.unknown] == [
        ("Unknown", True)
    ]


def test_a_handful_of_events_gives_no_slope():
    outcomes, risk = true_cohort(300, 0)
    tenth, eleventh = np.sort(outcomes.time[outcomes.event])[9:11]
    few, enough = judge(outcomes, risk, horizons=(tenth, eleventh)).overall.horizons
    assert few.calibration_slope is None
    assert enough.calibration_slope is not None


def test_no_stored_time_is_a_patients_own():
    outcomes, risk = true_cohort(300, 0)
    until = judge(outcomes, risk, horizons=()).uno_until
    assert until == np.floor(np.sort(outcomes.time)[-10])
