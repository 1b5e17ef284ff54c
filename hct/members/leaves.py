"""LightGBM's trees as tables, in which many rows find their leaves far sooner than by a walk down each tree.

A column's value rules out some leaves of a tree, whatever the other columns hold. A table has those leaves as the bits
of one integer, for each range of the column's values and each tree. A row ends in the one leaf that no column rules out
(after QuickScorer: Lucchese and others, SIGIR, 2015).
"""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hct.arrays import Bools, Floats, Floats32, Ints

MOST_LEAVES = 64  # the bits of an integer
MOST_THRESHOLDS = 2_000  # in all columns. With more, the tables take much memory and save little time
MOST_COMBINATIONS = 400  # of ranges, for which several columns share one table
BLOCK_ROWS = 512  # looked up at a time, so that their leaves stay in the processor's cache

# The flags of a split's `decision_type`. A split that saw no blank in training takes one for 0.
BLANKS_GO_LEFT = 2
SAW_BLANKS = 8

LeafSets = NDArray[np.unsignedinteger]  # a bit for each leaf of a tree


@dataclass(frozen=True)
class _Splits:
    """Each field has a value for each split."""

    tree: Ints
    column: Ints
    threshold: Floats  # values up to it go left
    blanks_go_left: Bools
    left_leaves: LeafSets
    right_leaves: LeafSets


@dataclass(frozen=True)
class _Column:
    place: int
    thresholds: Floats
    ruled_out: LeafSets  # [ranges, trees]: up to each threshold, above the last one, and blank

    @property
    def size(self) -> int:
        return len(self.ruled_out)

    def ranges(self, x: Floats32) -> Ints:
        values = x[:, self.place]
        return np.where(np.isnan(values), self.size - 1, self.thresholds.searchsorted(values))


@dataclass(frozen=True)
class LeafTables:
    values: Floats  # [trees, leaves]
    groups: list[list[_Column]]  # the columns of a group share one table

    @staticmethod
    def of(model: str) -> "LeafTables | None":
        """From LightGBM's text of a model without categorical splits. None where tables would save no time."""
        leaves = _field(model, "num_leaves", np.int64)
        if not 1 < leaves.max() <= MOST_LEAVES:
            return None
        splits = _splits(model, leaves)
        places = np.unique(splits.column)
        if sum(len(np.unique(splits.threshold[splits.column == place])) for place in places) > MOST_THRESHOLDS:
            return None
        is_leaf = np.arange(leaves.max()) < leaves[:, None]
        values = np.zeros(is_leaf.shape)
        values[is_leaf] = _field(model, "leaf_value", np.float64)
        columns = [_column(splits, place, len(leaves)) for place in places]
        return LeafTables(values, _grouped(columns))

    def sums(self, x: Floats32, block_trees: int, threads: int) -> list[Floats]:
        """For each block of trees, each row's sum of their values."""
        places = np.zeros((len(self.groups), len(x)), np.int64)
        first = 0
        for of_group, group in zip(places, self.groups, strict=True):
            sizes = [column.size for column in group]
            of_group[:] = first + np.ravel_multi_index([column.ranges(x) for column in group], sizes)
            first += math.prod(sizes)
        blocks = [slice(start, start + block_trees) for start in range(0, len(self.values), block_trees)]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda trees: self._sum(places, trees), blocks))

    def _sum(self, places: Ints, trees: slice) -> Floats:
        """`places` [groups, rows] point into the groups' stacked tables. The trees add up in order, as in LightGBM."""
        values = self.values[trees]
        table = np.vstack([_shared_table(group, trees) for group in self.groups])
        first_leaves = np.arange(0, values.size, values.shape[1], dtype=np.uint32)[:, None]
        sums = np.empty(places.shape[1])
        for start in range(0, len(sums), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            ruled_out = np.bitwise_or.reduce(table.take(places[:, rows], axis=0))  # [rows, trees]
            leaves = np.bitwise_count(ruled_out & ~(ruled_out + 1))  # the place of the lowest bit that is not set
            sums[rows] = values.take(np.ascontiguousarray(leaves.T) + first_leaves).sum(axis=0)
        return sums


def _field(model: str, name: str, dtype: type) -> NDArray[Any]:
    """Its numbers in all trees, one tree after the other."""
    return np.fromstring(" ".join(re.findall(f"\n{name}=(.+)", model)), dtype, sep=" ")


def _splits(model: str, leaves: Ints) -> _Splits:
    most = int(leaves.max())
    tree = np.repeat(np.arange(len(leaves)), leaves - 1)
    place_in_tree = np.arange(len(tree)) - tree.searchsorted(tree)
    # A child is a later split of its tree, or a leaf. Leaves are numbered -1, -2 and so on: they index from the end.
    left = _field(model, "left_child", np.int64)
    right = _field(model, "right_child", np.int64)
    leaves_below = np.zeros((len(leaves), 2 * most), np.min_scalar_type(2**most - 1))
    for leaf in range(most):
        leaves_below[:, -1 - leaf] = 1 << leaf
    for place in reversed(range(most - 1)):
        at = np.flatnonzero(place_in_tree == place)
        leaves_below[tree[at], place] = leaves_below[tree[at], left[at]] | leaves_below[tree[at], right[at]]
    threshold = _field(model, "threshold", np.float64)
    flags = _field(model, "decision_type", np.int64)
    return _Splits(
        tree=tree,
        column=_field(model, "split_feature", np.int64),
        threshold=threshold,
        blanks_go_left=np.where(flags & SAW_BLANKS, flags & BLANKS_GO_LEFT > 0, threshold >= 0),
        left_leaves=leaves_below[tree, left],
        right_leaves=leaves_below[tree, right],
    )


def _column(splits: _Splits, place: int, trees: int) -> _Column:
    """A value that goes left at a split rules out the leaves on its right, and the other way round."""
    at = np.flatnonzero(splits.column == place)
    tree = splits.tree[at]
    left, right = splits.left_leaves[at], splits.right_leaves[at]
    thresholds, rank = np.unique(splits.threshold[at], return_inverse=True)
    up_to_here, from_here = np.zeros((2, len(thresholds) + 1, trees), left.dtype)
    np.bitwise_or.at(up_to_here, (rank, tree), right)
    np.bitwise_or.at(from_here, (rank + 1, tree), left)
    by_range = np.bitwise_or.accumulate(up_to_here[::-1])[::-1] | np.bitwise_or.accumulate(from_here)
    by_blank = np.zeros(trees, left.dtype)
    np.bitwise_or.at(by_blank, tree, np.where(splits.blanks_go_left[at], right, left))
    return _Column(place, thresholds, np.vstack([by_range, by_blank]))


def _grouped(columns: Sequence[_Column]) -> list[list[_Column]]:
    """Most columns have only a few ranges, and one look-up can serve several of them."""
    groups: list[list[_Column]] = []
    for column in sorted(columns, key=lambda column: -column.size):
        for group in groups:
            if column.size * math.prod(other.size for other in group) <= MOST_COMBINATIONS:
                group.append(column)
                break
        else:
            groups.append([column])
    return groups


def _shared_table(group: Sequence[_Column], trees: slice) -> LeafSets:
    """[combinations of ranges, trees]."""
    table, *others = (column.ruled_out[:, trees] for column in group)
    for other in others:
        table = (table[:, None] | other).reshape(-1, table.shape[1])
    return table
