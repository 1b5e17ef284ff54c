import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hct.cohort import Outcomes
from hct.evaluation import (
    Evaluation,
    accuracy,
    calibration_bins,
    decision_curve,
    discrimination,
    evaluate,
    evaluation_times,
    integrated_brier,
)
from hct.evaluation.censoring import FollowUp
from hct.evaluation.intervals import standard_error
from hct.metrics import aalen_johansen
from tests.hct.evaluation.cohorts import competing_cohort

pytestmark = pytest.mark.filterwarnings("error")

HORIZONS = (6.0, 12.0, 24.0)
MONTHS = np.arange(3.0, 25)


def incidence(risk, times):
    return 0.6 * (1 - np.exp(-np.outer(np.exp(0.8 * risk), np.asarray(times) / 14)))


def judge(outcomes, risk, cause):
    groups, times = np.full(len(risk), "all", dtype=object), evaluation_times(outcomes, HORIZONS)
    return evaluate(outcomes, groups, risk, times, 1 - incidence(risk, times), HORIZONS, None, 0, cause=cause)


# From R, on competing_cohort() as `d`, with r <- d$risk for cause k = 1 and -d$risk for k = 2, h <- c(6, 12, 24), and
# F <- function(t) 0.6 * (1 - exp(-outer(exp(0.8 * r), t / 14))):
#   observed    cmprsk 2.2.12: timepoints(cuminc(d$time, d$cause), h)
#   auc, brier  riskRegression 2026.3.11: Score(list(F(h)), Hist(time, cause) ~ 1, d, times = h, cause = k)
#   integrated  the trapezoid mean of that Brier score at times = 3:24
#   harrell     survival 3.8.12: concordance(Surv(ifelse(d$cause %in% c(0, k), d$time, 1000), d$cause == k) ~ r,
#               reverse = TRUE)
#   weighted    pec 2025.6.24: cindex(list(F(24)), Hist(time, cause) ~ 1, d, eval.times = 23.999999, cause = k,
#               cens.model = "marginal")
#   slope       glm(d$time <= 12 & d$cause == k ~ qlogis(F(12)), family = quasibinomial), with weights from
#               G <- prodlim(Hist(time, cause > 0) ~ 1, d, reverse = TRUE): 1 / G(12) beyond 12, 1 / G(time-) for events
FROZEN = {
    1: {
        "observed": [0.322227838, 0.440268656, 0.547297552],
        "auc": [0.824067927, 0.837619563, 0.857360606],
        "brier": [0.177206711, 0.193121342, 0.196275200],
        "summaries": [0.190463038, 0.769808453, 0.768984032, 2.37320168],  # integrated, harrell, weighted, slope
    },
    2: {
        "observed": [0.131713334, 0.224439259, 0.319621473],
        "auc": [0.638302147, 0.670923630, 0.749929863],
        "brier": [0.127314807, 0.180731807, 0.206766582],
        "summaries": [0.172478149, 0.701448131, 0.689299586, 1.03058954],
    },
}


@pytest.mark.parametrize("cause", FROZEN)
def test_metrics_equal_rs(cause):
    outcomes, risk = competing_cohort()
    risk, frozen = risk if cause == 1 else -risk, FROZEN[cause]
    found = judge(outcomes, risk, cause).overall
    for field in ("observed", "auc", "brier"):
        assert [getattr(at, field).value for at in found.horizons] == pytest.approx(frozen[field], abs=1e-6), field
    summaries = found.integrated_brier, found.concordance, found.uno_concordance, found.horizons[1].calibration_slope
    assert [one.value for one in summaries] == pytest.approx(frozen["summaries"], abs=1e-6)
    assert integrated_brier(outcomes, MONTHS, 1 - incidence(risk, MONTHS), cause=cause) == pytest.approx(
        frozen["summaries"][0]
    )
    assert found.events == (outcomes.cause == cause).sum()


def statistics(outcomes, risk):
    follow_up, free = FollowUp(outcomes, 1), 1 - incidence(risk, [12])[:, 0]
    status, observed = follow_up.status(12), follow_up.observed_risk(12)
    return [
        discrimination.harrell(outcomes.subdistribution(1), risk),
        discrimination.uno(follow_up, risk, 24),
        discrimination.auc(follow_up, status, risk),
        accuracy.brier(follow_up, status, free),
        accuracy.calibration_slope(follow_up, free, 12),
        observed,
        accuracy.ratio(observed, accuracy.expected_risk(free)),
    ]


def values(outcomes, risk, rows):
    return np.array([statistic.value for statistic in statistics(outcomes.take(rows), risk[rows])])


def test_influence_is_the_effect_of_a_patients_weight(monkeypatch):
    monkeypatch.setattr("hct.evaluation.censoring.MAX_BANDS", 1)  # or the copies would be banded, and the original not
    outcomes, risk = competing_cohort(100)
    influences = np.array([statistic.influence for statistic in statistics(outcomes, risk)])
    copies = np.tile(np.arange(100), 20)
    for patient in range(0, 100, 5):
        more, fewer = (values(outcomes, risk, at) for at in (np.append(copies, patient), np.delete(copies, patient)))
        assert influences[:, patient] == pytest.approx((more - fewer) * 20 / 2, rel=0.01, abs=1e-5)


def test_the_standard_errors_are_those_of_the_bootstrap():
    outcomes, risk = competing_cohort()
    rng = np.random.default_rng(0)
    plain = np.std([values(outcomes, risk, rng.integers(300, size=300)) for _ in range(200)], axis=0)
    fast = [standard_error(statistic.influence, None) for statistic in statistics(outcomes, risk)]
    assert fast == pytest.approx(plain, rel=0.15)  # three standard errors of a deviation from 200 resamples


def test_bins_and_the_decision_curve_observe_the_cumulative_incidence():
    outcomes, risk = competing_cohort()
    free, (observed,) = 1 - incidence(risk, [12])[:, 0], aalen_johansen(outcomes, 2)([12])
    (everyone,) = calibration_bins(outcomes, free, 12, bins=1, cause=2)
    assert everyone.observed.value == pytest.approx(observed)
    assert everyone.events == ((outcomes.cause == 2) & (outcomes.time <= 12)).sum()
    (point,) = decision_curve(outcomes, free, 12, np.array([0.2]), cause=2)
    assert point.treat_all == pytest.approx(observed - (1 - observed) * 0.2 / 0.8)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 3), st.integers(-2, 9)), min_size=1))
def test_any_cohort_gives_finite_values_or_none(rows):
    time, cause, risk = (np.array(column) for column in zip(*rows, strict=True))
    evaluation = judge(Outcomes(time, cause > 0, cause), risk.astype(float), 2)
    assert Evaluation.model_validate_json(evaluation.model_dump_json()) == evaluation
