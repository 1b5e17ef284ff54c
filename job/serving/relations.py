"""What one field's value tells of another's, as far as the bundle knows.

It has each column's distribution, and the pairs of values that training hardly ever had. The two-way table that has
those margins and those empty cells, and no other association, is that of quasi-independence (Goodman, 1968).
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats
from hct.screening.drift import Profile
from hct.screening.varying import Gaps

ROUNDS = 100  # of iterative proportional fitting
TINY = 1e-12  # in place of 0, so that every row and column can be scaled

# By a column, and another with which it has gaps: [the other's cells, its cells], the chances given the other's cell.
Relations = dict[str, dict[str, Floats]]


def relations_of(profile: Profile, gaps: Sequence[Gaps]) -> Relations:
    shares = {marginal.name: np.array(marginal.shares) for marginal in profile.marginals}
    missed: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for listed in gaps:
        for other, pairs in listed.missed.items():
            missed[listed.name, other] += pairs
            missed[other, listed.name] += [(other_cell, cell) for cell, other_cell in pairs]
    relations: Relations = defaultdict(dict)
    for (given, name), cells in missed.items():
        relations[name][given] = _chances(shares[given], shares[name], cells)
    return dict(relations)


def _chances(rows: Floats, columns: Floats, empty: Sequence[tuple[int, int]]) -> Floats:
    """Each column's chance in each row. A row without patients tells nothing."""
    is_possible = np.ones((len(rows), len(columns)))
    is_possible[tuple(np.transpose(empty))] = 0
    weights = columns
    for _ in range(ROUNDS):
        row_weights = rows / (is_possible @ weights + TINY)
        weights = columns / (row_weights @ is_possible + TINY)
    table = is_possible * weights
    totals = table.sum(axis=1, keepdims=True)
    return np.where((rows[:, None] > 0) & (totals > 0), table / np.where(totals > 0, totals, 1), columns)
