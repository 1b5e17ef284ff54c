from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from hct.report.privacy import Count, balance, count, cross_table, far_apart, rounded_down, safe_cuts


def small(number):
    return 1 <= number <= 10


def test_counts_as_shown():
    assert [str(count(n)) for n in (0, 1, 10, 11, 28800)] == ["0", "<11", "<11", "11", "28,800"]
    assert [str(Count(*ends)) for ends in ((145, 154), (2, 19))] == ["145 to 154", "<20"]
    assert [rounded_down(n) for n in (0, 10, 11, 19, 27)] == ["0", "<11", "11+", "11+", "20+"]


@given(st.lists(st.integers(0, 25) | st.integers(0, 500), min_size=2, max_size=6).filter(lambda sizes: sum(sizes) > 10))
def test_a_total_never_settles_a_hidden_cell(sizes):
    cells, total = balance([count(size) for size in sizes], count(sum(sizes)))
    assert total.low <= sum(sizes) <= total.high
    for at, (size, cell) in enumerate(zip(sizes, cells, strict=True)):
        assert cell.low <= size <= cell.high
        if small(size):
            others = cells[:at] + cells[at + 1 :]
            least = max(1, total.low - sum(other.high for other in others))
            most = min(10, total.high - sum(other.low for other in others))
            assert least < most
        elif not any(map(small, sizes)):
            assert cell.exact and total.exact


def reach(shown, sizes, total, level, group):
    """The least and the most that one cell can be, given everything that is shown."""
    levels, groups = len(shown), len(sizes)
    sums = np.vstack(
        [np.kron(np.eye(levels), np.ones(groups)), np.kron(np.ones(levels), np.eye(groups)), np.ones(levels * groups)]
    )
    ends = [*(row[0] for row in shown), *sizes, total]
    limits = [*(end.high for end in ends), *(-end.low for end in ends)]
    bounds = [(cell.low, cell.high) for row in shown for cell in row[1:]]
    aim = np.eye(levels * groups)[level * groups + group]
    return [sign * linprog(sign * aim, np.vstack([sums, -sums]), limits, bounds=bounds).fun for sign in (1, -1)]


@pytest.mark.parametrize("seed", range(40))
def test_no_sum_of_rows_or_columns_settles_a_small_count(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 5, 2)
    counts = rng.choice([0, 1, 3, 10, 11, 14, 40, 200], shape) + 30 * np.eye(*shape, dtype=int)
    sizes, total = balance([count(int(size)) for size in counts.sum(axis=0)], count(int(counts.sum())))
    shown = cross_table(counts, sizes, total)
    for level, row in enumerate(shown):
        for cell, truth in zip(row, [counts[level].sum(), *counts[level]], strict=True):
            assert cell.low <= truth <= cell.high
    for level, group in zip(*np.nonzero((counts > 0) & (counts < 11)), strict=True):
        least, most = reach(shown, sizes, total, level, group)
        assert most - least > 0.5


def test_a_table_without_small_counts_is_exact():
    shown = cross_table(np.array([[20, 0], [30, 40]]), [count(50), count(40)], count(90))
    assert [list(map(str, row)) for row in shown] == [["20", "20", "0"], ["70", "30", "40"]]


def test_a_small_count_blurs_only_its_row_and_column_and_the_largest_group():
    shown = cross_table(np.array([[100, 4], [300, 40], [50, 20]]), [count(450), count(64)], count(514))
    assert [list(map(str, row)) for row in shown] == [
        ["104", "94 to 103", "<11"],
        ["340", "297 to 306", "34 to 43"],
        ["70", "50", "20"],
    ]


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 40)), min_size=1, max_size=20))
def test_joined_bins_hold_no_small_count(bins):
    series = np.array(bins).T
    cuts = safe_cuts(*series)
    if any(small(row.sum()) for row in series):
        assert cuts == []
    else:
        assert (cuts[0], cuts[-1]) == (0, len(bins))
        assert not any(small(row[start:stop].sum()) for row in series for start, stop in pairwise(cuts))


def test_running_counts_keep_their_distance_from_those_shown():
    assert far_apart(np.array([[0], [4], [12], [12], [25], [30], [45]]), [[0, 30]]) == [0, 2, 3, 5, 6]
