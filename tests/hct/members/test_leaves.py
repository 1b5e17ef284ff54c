import lightgbm
import numpy as np
import pytest

from hct.members.leaves import LeafTables


def rows(count, seed, continuous=2):
    """Numbers, codes with blanks, and a flag. The first column has no blank."""
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [rng.normal(size=(count, continuous)), rng.integers(-1, 4, (count, 5)), rng.random(count) < 0.3]
    )
    x[:, 1:][rng.random(x[:, 1:].shape) < 0.2] = np.nan
    return x.astype(np.float32)


def trained(x, trees=25, **options):
    y = np.nan_to_num(x, nan=2).sum(axis=1) + np.random.default_rng(0).normal(size=len(x))
    options = {"min_data_in_leaf": 2, "num_threads": 1, "verbose": -1, **options}
    return lightgbm.train(options, lightgbm.Dataset(x, y), trees)


@pytest.mark.parametrize(
    "options",
    [
        *({"num_leaves": leaves} for leaves in (2, 8, 16, 17, 64)),
        {"extra_trees": True},
        {"min_gain_to_split": 300},  # trees of unlike sizes
    ],
)
def test_the_tables_give_lightgbms_own_numbers(options):
    booster = trained(rows(1_000, seed=0), **options)
    new = rows(2_500, seed=1)
    new[::7, 0] = np.nan
    new[::11, 1] = 0
    new[::13, 0] *= 1e6
    sums = LeafTables.of(booster.model_to_string()).sums(new, 10, threads=2)
    firsts = range(0, booster.current_iteration(), 10)
    np.testing.assert_array_equal(sums, [booster.predict(new, first, 10, num_threads=1) for first in firsts])


def test_a_model_without_a_split_or_with_too_many_has_no_tables():
    assert LeafTables.of(trained(rows(1_000, seed=0), min_data_in_leaf=5_000).model_to_string()) is None
    assert LeafTables.of(trained(rows(1_000, seed=0), num_leaves=65).model_to_string()) is None
    wide = trained(rows(1_000, seed=0, continuous=40), trees=80, num_leaves=64)
    assert LeafTables.of(wide.model_to_string()) is None
