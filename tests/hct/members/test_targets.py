"""Each target on five patients, worked by hand. Kaplan-Meier is 4/5 from time 1, 8/15 from 3, and 4/15 from 4."""

from statistics import NormalDist

import numpy as np
import pytest
from pytest import approx

from hct.cohort import Outcomes
from hct.members.targets import TARGETS, earliness

FIVE = Outcomes(np.array([1.0, 2, 3, 4, 5]), np.array([True, False, True, True, False]))


def test_log_rank():
    # Censored times move by 4 - 2, to 4 and 7. Ranks 1, 3.5, 2, 3.5, 5; the censored get 10 more.
    logged = np.log(np.array([1, 13.5, 2, 3.5, 15]) / 15)
    assert TARGETS["log_rank"].labels(FIVE).y == approx(logged.mean() - logged)


def test_kaplan_meier():
    assert TARGETS["kaplan_meier"].labels(FIVE).y == approx([4 / 5, 4 / 5, 8 / 15, 4 / 15, 4 / 15])


def test_cox_keeps_the_order_and_the_flag_at_time_zero():
    outcomes = Outcomes(np.array([0.0, 0, 9]), np.array([True, False, True]))
    assert TARGETS["cox"].labels(outcomes).y == approx([1.5, -1.5, 3])


def test_a_censored_row_counts_by_the_incidence_that_it_outlived():
    # Incidence 1/6 at the first event, 3/8 at the second, 11/16 at the last: (3/8 - 1/6) / (11/16 - 1/6) = 0.4.
    outcomes = Outcomes(np.arange(1.0, 7), np.array([True, False, True, False, True, False]))
    labels = TARGETS["event"].labels(outcomes)
    assert labels.used.tolist() == [True, False, True, True, True, True]
    assert labels.y == approx([1, 1, 0, 1, 0])
    assert labels.weight == approx([1, 1, 0.4, 1, 1])


def test_timing_is_the_normal_quantile_among_events():
    target = TARGETS["timing"]
    labels = target.labels(FIVE)
    assert labels.used.tolist() == FIVE.event.tolist()
    assert labels.y == approx([NormalDist().inv_cdf(u) for u in (5 / 6, 3 / 6, 1 / 6)])
    assert target.finish(labels.y) == approx([5 / 6, 3 / 6, 1 / 6])


def test_joint_timing_ranks_events_and_censored_rows_apart():
    labels = TARGETS["joint_timing"].labels(FIVE)
    assert labels.y == approx([5 / 6, 3 / 4, 3 / 6, 1 / 6, 1 / 4])
    assert labels.weight == approx([0.6, 0.4, 0.6, 0.6, 0.4])
    assert labels.scored.tolist() == FIVE.event.tolist()


def test_tied_times_share_their_rank():
    assert earliness(np.array([2.0, 1, 2, 3])) == approx([0.5, 0.875, 0.5, 0.125])


@pytest.mark.parametrize("name", TARGETS)
def test_a_cohort_without_censoring_or_spread_has_finite_labels(name):
    labels = TARGETS[name].labels(Outcomes(np.full(4, 2.0), np.ones(4, dtype=bool)))
    assert labels.used.all() and np.isfinite([labels.y, labels.weight]).all()
