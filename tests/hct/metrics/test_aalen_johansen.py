import numpy as np
import pytest

from hct.cohort import Outcomes
from hct.metrics import aalen_johansen, kaplan_meier
from tests.hct.evaluation.cohorts import competing_cohort


def test_it_equals_cmprsk_with_ties_and_events_at_time_0():
    # R's cmprsk 2.2.12: timepoints(cuminc(time, cause), c(0, 6, 12, 24))$est
    outcomes, _ = competing_cohort()
    first, second = (aalen_johansen(outcomes, cause)([0, 6, 12, 24]) for cause in (1, 2))
    assert first == pytest.approx([0.04, 0.322227838, 0.440268656, 0.547297552], abs=1e-6)
    assert second == pytest.approx([0.013333333, 0.131713334, 0.224439259, 0.319621473], abs=1e-6)


def test_the_causes_and_the_event_free_probability_sum_to_1():
    outcomes, times = competing_cohort()[0], np.arange(-1, 60, 0.5)
    total = sum(aalen_johansen(outcomes, cause)(times) for cause in (1, 2, 3)) + kaplan_meier(outcomes)(times)
    assert total == pytest.approx(1, abs=1e-12)


def test_a_competing_event_is_not_a_censoring():
    outcomes = Outcomes([1, 2, 3, 4], [1, 1, 1, 0], [2, 2, 1, 0])
    assert aalen_johansen(outcomes, 1)([3]) == pytest.approx([0.25])
    assert 1 - kaplan_meier(outcomes.cause_specific(1))([3]) == pytest.approx([0.5])
