"""The small-count rules: no count from 1 to 10 is shown, nor anything that subtraction would turn into one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Ints

SMALLEST = 11  # the smallest count above 0 that is shown
WITHHELD = "withheld"


@dataclass(frozen=True)
class Count:
    """All that the reader learns of a count: it lies from `low` to `high`."""

    low: int
    high: int

    @property
    def exact(self) -> bool:
        return self.low == self.high

    def __add__(self, other: "Count") -> "Count":
        return Count(self.low + other.low, self.high + other.high)

    def __sub__(self, other: "Count") -> "Count":
        return Count(max(0, self.low - other.high), self.high - other.low)

    def __str__(self) -> str:
        if self.exact:
            return f"{self.low:,}"
        return f"<{max(SMALLEST, self.high + 1):,}" if self.low < SMALLEST else f"{self.low:,} to {self.high:,}"


def is_small(patients: float) -> bool:
    return 0 < patients < SMALLEST


def count(patients: int) -> Count:
    return Count(1, SMALLEST - 1) if is_small(patients) else Count(patients, patients)


def total_of(cells: Iterable[Count]) -> Count:
    return sum(cells, Count(0, 0))


def balance(cells: Sequence[Count], total: Count) -> tuple[list[Count], Count]:
    """Cells that stand beside their total, and that total.

    The largest cell is shown as a range, so that subtraction cannot reveal a hidden one. Where the total would still
    reveal the hidden cells, the total is shown as a range instead.
    """
    if not total.exact or all(cell.exact for cell in cells):
        return list(cells), total
    shown = list(cells)
    largest = max(range(len(cells)), key=lambda at: cells[at].low * cells[at].exact)
    if cells[largest].exact and cells[largest].low:
        left = total - total_of(shown[:largest] + shown[largest + 1 :])
        shown[largest] = Count(max(SMALLEST, left.low), left.high)
    reach = total_of(shown)
    if sum(not cell.exact for cell in shown) == 1 or total.low in (reach.low, reach.high):
        return list(cells), total_of(cells)
    return shown, total


def cross_table(counts: Ints, sizes: Sequence[Count], total: Count) -> list[list[Count]]:
    """A table of counts [levels, groups] as it may be shown. Each row starts with the count of all groups together.

    `sizes` and `total` are the sizes of the groups and of the cohort, as the reader knows them. Every column but the
    largest group's is balanced on its own. That group shows only what subtracting the others would tell anyway.
    """
    largest = int(counts.sum(axis=0).argmax())
    everyone = _column(counts.sum(axis=1), total)
    others = [_column(counts[:, at], size) for at, size in enumerate(sizes) if at != largest]

    def by_subtraction(level: int) -> Count:
        return everyone[level] - total_of(column[level] for column in others)

    levels = range(len(counts))
    settled = [level for level in levels if by_subtraction(level).exact]
    if revealing := {level for level in settled if any(map(is_small, counts[level]))}:
        if len(revealing) == 1:  # a lone withheld level would follow from the rest of its column
            revealing.add(min(set(levels) - revealing, key=lambda level: counts[level].sum(), default=0))
        for column in others:
            for level in revealing:
                column[level] = Count(0, max(everyone[level].high, SMALLEST - 1))
    columns = [everyone, *others[:largest], [by_subtraction(level) for level in levels], *others[largest:]]
    return [list(row) for row in zip(*columns, strict=True)]


def _column(counts: Ints, size: Count) -> list[Count]:
    """One group's counts. All are withheld if the group is small, or if its size would reveal a hidden count."""
    cells, total = balance([count(patients) for patients in counts.tolist()], size)
    return cells if total == size and counts.sum() >= SMALLEST else [Count(0, size.high)] * len(cells)


def rounded_down(patients: int) -> str:
    """To tens, so that neighbours in a falling series do not differ by a known small count: 27 becomes "20+"."""
    return str(count(patients)) if patients < SMALLEST else f"{max(SMALLEST, patients // 10 * 10):,}+"


def safe_cuts(*counts: Ints) -> list[int]:
    """Where to cut a row of bins so that no run of them holds a small count, in any of the series.

    The cuts include both ends. There are none when even the whole row is small.
    """
    totals = np.stack([np.append(0, np.cumsum(series)) for series in counts], axis=1)

    def safe(start: int, stop: int) -> bool:
        return not any(map(is_small, totals[stop] - totals[start]))

    cuts, last = [0], len(totals) - 1
    for cut in range(1, last + 1):
        if safe(cuts[-1], cut) and safe(cut, last):
            cuts.append(cut)
    return cuts if cuts[-1] == last else []


def far_apart(so_far: Ints, known: Sequence[Iterable[int]]) -> list[int]:
    """Which of some running counts [candidates, series] may be shown, if the earlier candidates are preferred.

    `known` has the counts of each series that are shown already. No two that are shown differ by a small count.
    """
    shown, chosen = [set(counts) for counts in known], []
    for candidate, counts in enumerate(so_far.tolist()):
        pairs = list(zip(counts, shown, strict=True))
        if not any(is_small(abs(own - other)) for own, others in pairs for other in others):
            chosen.append(candidate)
            for own, others in pairs:
                others.add(own)
    return chosen
