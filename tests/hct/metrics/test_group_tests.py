"""Against R, on competing_cohort() as `d`: survival 3.5.3's survdiff, and cmprsk 2.2.11's cuminc."""

import numpy as np
import pytest

from hct.metrics import gray, log_rank
from tests.hct.evaluation.cohorts import competing_cohort

OUTCOMES, RISK = competing_cohort()
ARM = np.arange(300) % 7 % 3


@pytest.mark.parametrize(("groups", "chi_squared", "degrees"), [(ARM, 1.629834532, 2), (RISK > 0, 47.93854558, 1)])
def test_the_log_rank_test_equals_rs(groups, chi_squared, degrees):
    test = log_rank(OUTCOMES, groups)
    assert (test.chi_squared, test.degrees_of_freedom) == (pytest.approx(chi_squared, abs=1e-6), degrees)


@pytest.mark.parametrize(
    ("groups", "cause", "chi_squared", "p"),
    [
        (ARM, 1, 0.2019486312, 0.9039562502),
        (ARM, 2, 2.1725119093, 0.3374776630),
        (RISK > 0, 1, 94.27002034, 0),
        (RISK > 0, 2, 25.19607764, 5.178741536e-07),
    ],
)
def test_grays_test_equals_rs(groups, cause, chi_squared, p):
    test = gray(OUTCOMES, groups, cause)
    assert (test.chi_squared, test.p) == pytest.approx((chi_squared, p), abs=1e-6)


def test_a_lone_group_has_no_test():
    assert log_rank(OUTCOMES, 0 * ARM) is gray(OUTCOMES, 0 * ARM) is None
