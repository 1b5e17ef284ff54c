"""The values of features as plain arrays, and whether numbers are a few codes or a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hct.arrays import Floats

FEW_VALUES = 20  # a number with no more distinct values than this is a category too
MOST_CODES = 10  # up to this many whole numbers are kept as they are, however rare
EXTREMES = 3  # this many patients at each end of a quantity are drawn in to its bound


@dataclass(frozen=True)
class Labels:
    """A column of labels as plain arrays."""

    categories: list[str]
    codes: NDArray[np.integer]  # each row's place among the categories; -1 is missing

    def lookup(self, entries: Sequence[object], missing: object) -> NDArray[Any]:
        """For each row, its category's entry."""
        return np.array([*entries, missing]).take(self.codes)


@dataclass(frozen=True)
class Columns:
    """A frame of features as plain arrays. For one patient, reading it through pandas costs more than the models."""

    rows: int
    labels: dict[str, Labels]
    numbers: dict[str, Floats]

    @staticmethod
    def of(features: pd.DataFrame) -> "Columns":
        labels = {}
        numbers = {}
        for name, column in features.items():
            if isinstance(cells := column.array, pd.Categorical):
                labels[str(name)] = Labels(cells.categories.array.tolist(), cells.codes)
            else:
                numbers[str(name)] = np.asarray(cells, dtype=np.float64)
        return Columns(len(features), labels, numbers)


def without_extremes(values: Floats) -> Floats:
    """The known values in ascending order, winsorized. Too few of them to hide one among the others give none."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 2 * EXTREMES:
        return known[:0]
    distinct = np.unique(known)
    if len(distinct) <= MOST_CODES and (distinct % 1 == 0).all() and len(known) >= 3 * len(distinct):
        return known
    if is_few_valued(known):
        return known.clip(known[EXTREMES - 1], known[-EXTREMES])
    # A bound halfway between two patients' values is the value of neither.
    return known.clip(known[EXTREMES - 1 : EXTREMES + 1].mean(), known[::-1][EXTREMES - 1 : EXTREMES + 1].mean())


def is_measured(values: Floats) -> bool:
    """Whether numbers cannot be codes: they are mostly fractions, or have many values, or hardly repeat."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    fractions = np.count_nonzero(distinct % 1)
    return bool(len(distinct) > min(FEW_VALUES, len(known) / 3) or fractions > len(distinct) / 2)


def is_few_valued(known: Floats) -> bool:
    """Twenty different ages among thirty patients are still ages: codes are whole numbers, or else repeat."""
    distinct = np.unique(known)
    return len(distinct) <= FEW_VALUES and bool((distinct % 1 == 0).all() or len(known) >= 5 * len(distinct))
