"""Features as arrays. An encoder is learned from the training part of one fold and never changes afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hct.arrays import Bools, Floats, Floats32, Rows
from hct.record import Record

FEW_VALUES = 20  # a number with no more distinct values than this is a category too
MOST_LEVELS = 100  # rarer levels than a column's commonest 100 count as missing
MOST_CODES = 10  # whole numbers with more values than this are a count or a scale
YEARS = (1950, 2100)

Codes = NDArray[np.int8]


@dataclass(frozen=True)
class Layout:
    """What the columns of an `Encoded` are."""

    sizes: tuple[int, ...]  # per code column: its levels, and one for missing
    is_label: tuple[bool, ...]  # per code column: False for a few-valued number
    is_continuous: tuple[bool, ...]  # per number column: False for a few-valued number
    places: tuple[tuple[int, ...], ...]  # per label column: each level's place in alphabetical order


@dataclass(frozen=True)
class Encoded:
    """Rows as the learners take them. A few-valued number is in both arrays."""

    numbers: Floats32  # [rows, numbers], standardized; NaN is missing
    codes: Codes  # [rows, categories]; 0 is missing, 1 the commonest level
    layout: Layout

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Rows) -> "Encoded":
        return replace(self, numbers=self.numbers[rows], codes=self.codes[rows])

    def with_flag(self, flag: Bools) -> "Encoded":
        """The same rows with one more two-level label."""
        old = self.layout
        layout = replace(old, sizes=(*old.sizes, 3), is_label=(*old.is_label, True), places=(*old.places, (0, 1)))
        return Encoded(self.numbers, np.column_stack([self.codes, np.where(flag, 1, 2).astype(np.int8)]), layout)

    @property
    def continuous(self) -> Floats32:
        return self.numbers[:, np.array(self.layout.is_continuous, dtype=bool)]

    @property
    def few_valued(self) -> Floats32:
        return self.numbers[:, ~np.array(self.layout.is_continuous, dtype=bool)]

    def alphabetical(self) -> Floats32:
        """[rows, labels]: each level's place in alphabetical order; NaN is missing."""
        codes = self.codes[:, np.array(self.layout.is_label, dtype=bool)]
        ordered = np.empty(codes.shape, dtype=np.float32)
        for j, places in enumerate(self.layout.places):
            ordered[:, j] = np.array([np.nan, *places])[codes[:, j]]
        return ordered

    def one_hot(self, *, labels_only: bool = False) -> Bools:
        """[rows, levels], with missing as a level of its own."""
        columns = [j for j, label in enumerate(self.layout.is_label) if label or not labels_only]
        levels = [(j, code) for j in columns for code in range(self.layout.sizes[j])]
        hot: Bools = self.codes[:, [j for j, _ in levels]] == np.array([code for _, code in levels], dtype=np.int8)
        return hot


def stack(parts: Sequence[Encoded]) -> Encoded:
    numbers, codes = np.concatenate([p.numbers for p in parts]), np.concatenate([p.codes for p in parts])
    return Encoded(numbers, codes, parts[0].layout)


class LabelColumn(Record):
    name: str
    levels: tuple[str, ...]  # commonest first
    missing_code: int  # 0; or 1, the commonest level, where training saw no blank to learn from

    def codes(self, column: pd.Series) -> Codes:
        known = {level: code for code, level in enumerate(self.levels, start=1)}
        # The last entry serves pandas' code of -1 for missing.
        table = [known.get(level, self.missing_code) for level in column.cat.categories] + [self.missing_code]
        return np.array(table, dtype=np.int8)[column.cat.codes.to_numpy()]

    def unseen(self, column: pd.Series) -> Bools:
        return (column.notna() & ~column.isin(self.levels)).to_numpy()


class NumberColumn(Record):
    name: str
    levels: tuple[float, ...]  # commonest first; none if the column is continuous
    low: float
    high: float
    mean: float
    scale: float
    fill: float | None  # stands in for missing where training saw no blank to learn from

    def clean(self, column: pd.Series) -> Floats:
        """Quantities are held to the training range, and unknown codes become missing."""
        values = column.to_numpy(dtype=np.float64)
        if self.levels:
            levels = np.sort(self.levels)
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
            values = np.where(np.abs(values - nearest) <= self._reach(), nearest, np.nan)
        else:
            values = np.clip(values, self.low, self.high)
        return values if self.fill is None else np.where(np.isnan(values), self.fill, values)

    def _reach(self) -> float:
        """How far from a level an unseen value may lie and still count as it.

        On a scale, such as a Karnofsky score or a child's age, the nearest value says more than a blank. Codes are
        few, and count from 0 or 1. New patients come from later years than any in training.
        """
        if YEARS[0] <= self.low <= self.high <= YEARS[1]:
            return YEARS[1] - YEARS[0]
        is_scale = self.low > 1 or len(self.levels) > MOST_CODES or any(level % 1 for level in self.levels)
        return self.high - self.low if is_scale else 0

    def codes(self, clean: Floats) -> Codes:
        codes = np.zeros(len(clean), dtype=np.int8)
        for code, level in enumerate(self.levels, start=1):
            codes[clean == level] = code
        return codes

    def unseen(self, column: pd.Series) -> Bools:
        return column.notna().to_numpy() & np.isnan(self.model_copy(update={"fill": None}).clean(column))


class Encoder(Record):
    labels: tuple[LabelColumn, ...]
    numbers: tuple[NumberColumn, ...]

    @cached_property
    def coded(self) -> tuple[LabelColumn | NumberColumn, ...]:
        """The columns of `Encoded.codes`."""
        return (*self.labels, *(column for column in self.numbers if column.levels))

    def encode(self, features: pd.DataFrame) -> Encoded:
        numbers = np.empty((len(self.numbers), len(features)), dtype=np.float32)
        codes = [column.codes(features[column.name]) for column in self.labels]
        for j, column in enumerate(self.numbers):
            clean = column.clean(features[column.name])
            numbers[j] = (clean - column.mean) / column.scale
            if column.levels:
                codes.append(column.codes(clean))
        layout = Layout(
            sizes=tuple(len(column.levels) + 1 for column in self.coded),
            is_label=tuple(isinstance(column, LabelColumn) for column in self.coded),
            is_continuous=tuple(not column.levels for column in self.numbers),
            places=tuple(tuple(map(sorted(column.levels).index, column.levels)) for column in self.labels),
        )
        by_column = np.array(codes, dtype=np.int8).reshape(len(codes), len(features))
        return Encoded(np.ascontiguousarray(numbers.T), np.ascontiguousarray(by_column.T), layout)

    def swap(self, feature: str, rows: Encoded, donors: Encoded) -> Encoded:
        """`rows`, with one original column taken from `donors`."""
        numbers = np.where([column.name == feature for column in self.numbers], donors.numbers, rows.numbers)
        codes = np.where([column.name == feature for column in self.coded], donors.codes, rows.codes)
        return replace(rows, numbers=numbers, codes=codes)


def fit_encoder(features: pd.DataFrame) -> Encoder:
    """Learn levels, ranges and scales from these rows alone."""
    labels, numbers = [], []
    for name, column in features.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            labels.append(_label_column(str(name), column))
        else:
            numbers.append(_number_column(str(name), column.to_numpy(dtype=np.float64)))
    return Encoder(labels=tuple(labels), numbers=tuple(numbers))


def _label_column(name: str, column: pd.Series) -> LabelColumn:
    codes = column.cat.codes.to_numpy()
    counts = np.bincount(codes[codes >= 0], minlength=len(column.cat.categories))
    ranked = sorted((-count, level) for level, count in zip(column.cat.categories, counts, strict=True) if count)
    complete = bool((codes >= 0).all()) and len(ranked) <= MOST_LEVELS
    return LabelColumn(name=name, levels=tuple(level for _, level in ranked[:MOST_LEVELS]), missing_code=int(complete))


def _number_column(name: str, values: Floats) -> NumberColumn:
    known = values[~np.isnan(values)]
    if not len(known):
        return NumberColumn(name=name, levels=(), low=0, high=0, mean=0, scale=1, fill=0)
    distinct, counts = np.unique(known, return_counts=True)
    # Twenty different ages among thirty patients are still ages: codes are whole numbers, or else repeat.
    is_code = len(distinct) <= FEW_VALUES and ((distinct % 1 == 0).all() or len(known) >= 5 * len(distinct))
    levels = distinct[np.argsort(-counts, kind="stable")].tolist() if is_code else []
    typical = levels[0] if levels else float(np.median(known))
    return NumberColumn(
        name=name,
        levels=tuple(levels),
        low=distinct[0],
        high=distinct[-1],
        mean=known.mean(),
        scale=known.std() or 1.0,
        fill=typical if len(known) == len(values) else None,
    )
