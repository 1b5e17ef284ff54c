import numpy as np
import pytest

from hct.cohort import Outcomes
from hct.errors import InputError
from hct.metrics.kaplan_meier import kaplan_meier

TIME, CODES = np.array([1.0, 2, 3, 4]), np.array([1, 2, 0, 1])


@pytest.mark.parametrize("event", [CODES, [1, 0, np.nan, 1], [1, 0, -1, 1], ["1", "0", "0", "1"]])
def test_event_codes_other_than_0_and_1_are_refused(event):
    with pytest.raises(InputError, match="must be true or false"):
        Outcomes(TIME, event)


def test_flags_of_0_and_1_become_booleans():
    outcomes = Outcomes([1, 2, 3], [1, 0, 1])
    assert outcomes.event.dtype == bool
    assert kaplan_meier(outcomes)([1, 2]) == pytest.approx([2 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("time", "cause", "message"),
    [
        (TIME[:3], None, "an entry for each patient"),
        (-TIME, None, "0 or more"),
        (TIME * np.nan, None, "finite"),
        (TIME, [1, 2, 2, 1], "0 where `event` is false"),
        (TIME, [1, 1.5, 0, 1], "1, 2 and so on"),
    ],
)
def test_arrays_that_do_not_agree_are_refused(time, cause, message):
    with pytest.raises(InputError, match=message):
        Outcomes(time, CODES > 0, cause)


def test_a_competing_event_is_censoring_for_the_hazard_and_stays_at_risk_for_the_incidence():
    outcomes = Outcomes(TIME, CODES > 0, CODES)
    hazard, incidence = outcomes.cause_specific(1), outcomes.subdistribution(1)
    assert hazard.event.tolist() == incidence.event.tolist() == [True, False, False, True]
    assert (hazard.time.tolist(), incidence.time.tolist()) == ([1, 2, 3, 4], [1, 4, 3, 4])
