import numpy as np
import pytest

from hct.cohort import Outcomes
from hct.metrics.kaplan_meier import censoring_curve, kaplan_meier

OUTCOMES = Outcomes(np.array([0.0, 2, 2, 3, 5]), np.array([True, True, False, True, False]))


def test_curve_is_right_continuous_and_level_after_the_last_time():
    assert kaplan_meier(OUTCOMES)([-1, 0, 1.9, 2, 3, 99]) == pytest.approx([1, 0.8, 0.8, 0.6, 0.3, 0.3])


def test_an_event_is_not_at_risk_of_censoring_at_its_own_time():
    assert censoring_curve(OUTCOMES)([1.9, 2, 4, 5]) == pytest.approx([1, 2 / 3, 2 / 3, 0])


def test_equals_lifelines():
    from lifelines import KaplanMeierFitter

    rng = np.random.default_rng(0)
    outcomes, times = Outcomes(rng.exponential(8, 300).round(), rng.random(300) < 0.6), np.arange(0, 60, 0.5)
    expected = KaplanMeierFitter().fit(outcomes.time, outcomes.event).predict(times).to_numpy()
    assert kaplan_meier(outcomes)(times) == pytest.approx(expected, abs=1e-12)
