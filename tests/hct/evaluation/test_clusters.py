import numpy as np
import pytest

from hct.evaluation.intervals import Statistic, estimate


def mean_of(values):
    return Statistic(values.mean(), (values - values.mean()) / len(values))


@pytest.mark.parametrize("sizes", [[50] * 6, [10] * 30, [150, 60, 30, 20, 10, 10, 10, 10]])
def test_intervals_cover_when_centres_differ(sizes):
    rng, centre = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    means = [mean_of(rng.normal(0, 0.7, len(sizes))[centre] + rng.normal(size=300)) for _ in range(400)]

    def coverage(clusters):
        return np.mean([one.low < 0 < one.high for one in (estimate(mean, "linear", clusters) for mean in means)])

    assert coverage(None) < 0.8
    assert 0.915 < coverage(centre) < 0.995


def test_a_group_within_one_centre_gets_the_interval_of_its_patients():
    mean = mean_of(np.random.default_rng(0).normal(size=100))
    assert estimate(mean, "linear", np.ones(100, dtype=int)) == estimate(mean, "linear", None)
