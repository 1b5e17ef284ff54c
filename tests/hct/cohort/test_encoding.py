import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from hct.cohort.encoding import MOST_LEVELS, fit_encoder

NAN = np.nan


def frame(**columns):
    return pd.DataFrame(
        {name: pd.Categorical(v) if name == "label" else np.array(v, float) for name, v in columns.items()}
    )


def test_an_unseen_level_counts_as_missing():
    encoder = fit_encoder(frame(label=["b", "b", "a", None], code=[1, 1, 2, NAN]))
    encoded = encoder.encode(frame(label=["a", "new", None, "b"], code=[2, 7, NAN, 1]))
    assert encoded.codes.tolist() == [[2, 2], [0, 0], [0, 0], [1, 1]]
    assert_array_equal(encoded.alphabetical()[:, 0], [0, NAN, NAN, 1])
    assert encoded.one_hot().sum(axis=1).tolist() == [2, 2, 2, 2]


def test_where_training_saw_no_blank_the_commonest_level_stands_in():
    encoder = fit_encoder(frame(label=["b", "b", "a"], code=[1, 2, 2]))
    blank, commonest = (encoder.encode(frame(label=[label], code=[code])) for label, code in (("new", NAN), ("b", 2)))
    assert_array_equal(blank.codes, commonest.codes)
    assert_array_equal(blank.numbers, commonest.numbers)


def test_scale_and_range_come_from_training_alone():
    age = np.arange(30) + 0.5
    numbers = fit_encoder(frame(age=age)).encode(frame(age=[15, 29.5, 1000])).numbers[:, 0]
    assert np.allclose(numbers, [0, 14.5 / age.std(), 14.5 / age.std()])


def test_a_later_year_counts_as_the_last():
    encoded = fit_encoder(frame(year=[2018, 2018, 2019, NAN])).encode(frame(year=[2019, 2026]))
    assert encoded.codes.tolist() == [[2], [2]]


def test_an_unseen_point_of_a_scale_counts_as_the_nearest():
    encoder = fit_encoder(frame(score=[50, 70, 90, 90, 100] * 3, age=range(15)))
    unseen = encoder.encode(frame(score=[30, 75, 999], age=[19, 5.2, 99]))
    like = encoder.encode(frame(score=[50, 70, NAN], age=[14, 5, NAN]))
    assert_array_equal(unseen.codes, like.codes)
    assert_array_equal(unseen.numbers, like.numbers)


def test_levels_past_the_limit_count_as_missing():
    labels = [f"{k:03}" for k in range(MOST_LEVELS + 50)]
    codes = fit_encoder(frame(label=labels + labels[50:])).encode(frame(label=labels)).codes[:, 0]
    assert codes.tolist() == [0] * 50 + list(range(1, MOST_LEVELS + 1))
