"""Features as arrays. An encoder is learned from the training part of one fold and never changes afterwards.

Encoders are stored in the bundle, which people share. They therefore name no label that only a few patients have, and
draw a quantity's most extreme values in to a bound. The models see only encoded values, so they hold neither.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hct.arrays import Bools, Floats, Floats32, Rows
from hct.cohort.features import Columns, is_few_valued, without_extremes
from hct.record import Record

MOST_LEVELS = 100  # rarer levels than a column's commonest 100 count as missing
FEW_PATIENTS = 5  # a label that fewer patients have is not stored, and counts as missing
CACHED_ROWS = 512  # predicted at a time, so that their terms stay in the processor's cache

Codes = NDArray[np.int8]


@dataclass(frozen=True)
class Layout:
    """What the columns of an `Encoded` are."""

    sizes: tuple[int, ...]  # per code column: its levels, and one for missing
    is_label: tuple[bool, ...]  # per code column: False for a few-valued number
    is_continuous: tuple[bool, ...]  # per number column: False for a few-valued number
    places: tuple[tuple[int, ...], ...]  # per label column: each level's place in alphabetical order
    is_steady: tuple[bool, ...]  # per number column: False for one that moves from day to day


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

    def blocks(self, rows: int) -> Iterator["Encoded"]:
        return (self.take(slice(start, start + rows)) for start in range(0, len(self), rows))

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
    numbers = np.concatenate([part.numbers for part in parts])
    codes = np.concatenate([part.codes for part in parts])
    return Encoded(numbers, codes, parts[0].layout)


class LabelColumn(Record):
    name: str
    levels: tuple[str, ...]  # commonest first
    missing_code: int  # 0; or 1, the commonest level, where training saw no blank to learn from

    def codes(self, columns: Columns) -> Codes:
        known = {level: code for code, level in enumerate(self.levels, start=1)}
        labels = columns.labels[self.name]
        codes = [known.get(label, self.missing_code) for label in labels.categories]
        return labels.lookup(codes, self.missing_code).astype(np.int8)

    def unseen(self, columns: Columns) -> Bools:
        """Where the commonest level would stand in, because training saw no blank or rare label to learn from."""
        if not self.missing_code:
            return np.zeros(columns.rows, dtype=bool)
        labels = columns.labels[self.name]
        return labels.lookup([label not in self.levels for label in labels.categories], True)


class NumberColumn(Record):
    name: str
    levels: tuple[float, ...]  # commonest first; none if the column is continuous
    low: float
    high: float
    mean: float
    scale: float
    fill: float | None  # stands in for missing where training saw no blank to learn from
    is_moving: bool = False  # whether it moves with the day, and is kept from the trees. Only in format 3

    def clean(self, values: Floats) -> Floats:
        """Each value becomes the nearest that training saw."""
        values = nearest(values, self.levels) if self.levels else values.clip(self.low, self.high)
        return values if self.fill is None else np.where(np.isnan(values), self.fill, values)

    def codes(self, clean: Floats) -> Codes:
        by_place = np.append(np.argsort(self.levels) + 1, 0).astype(np.int8)
        return by_place.take(_nearest_places(clean, self.levels))

    def unseen(self, columns: Columns) -> Bools:
        """Where a few-valued number has a value, or a blank, that training did not."""
        values = columns.numbers[self.name]
        return np.where(np.isnan(values), self.fill is not None, nearest(values, self.levels) != values)


class Encoder(Record):
    labels: tuple[LabelColumn, ...]
    numbers: tuple[NumberColumn, ...]

    @cached_property
    def coded(self) -> tuple[LabelColumn | NumberColumn, ...]:
        """The columns of `Encoded.codes`."""
        return (*self.labels, *(column for column in self.numbers if column.levels))

    @cached_property
    def layout(self) -> Layout:
        return Layout(
            sizes=tuple(len(column.levels) + 1 for column in self.coded),
            is_label=tuple(isinstance(column, LabelColumn) for column in self.coded),
            is_continuous=tuple(not column.levels for column in self.numbers),
            places=tuple(tuple(map(sorted(column.levels).index, column.levels)) for column in self.labels),
            is_steady=tuple(not column.is_moving for column in self.numbers),
        )

    def encode(self, features: pd.DataFrame | Columns) -> Encoded:
        columns = features if isinstance(features, Columns) else Columns.of(features)
        numbers = np.empty((len(self.numbers), columns.rows), dtype=np.float32)
        codes = [column.codes(columns) for column in self.labels]
        for j, column in enumerate(self.numbers):
            clean = column.clean(columns.numbers[column.name])
            numbers[j] = (clean - column.mean) / column.scale
            if column.levels:
                codes.append(column.codes(clean))
        by_column = np.array(codes, dtype=np.int8).reshape(len(codes), columns.rows)
        return Encoded(np.ascontiguousarray(numbers.T), np.ascontiguousarray(by_column.T), self.layout)


def fit_encoder(features: pd.DataFrame) -> Encoder:
    """Learn levels, ranges and scales from these rows alone."""
    labels = []
    numbers = []
    for name, column in features.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            labels.append(_label_column(str(name), column))
        else:
            numbers.append(_number_column(str(name), column.to_numpy(dtype=np.float64)))
    return Encoder(labels=tuple(labels), numbers=tuple(numbers))


def nearest(values: Floats, levels: Sequence[float]) -> Floats:
    """The level that is nearest to each value. Blanks stay blank."""
    return np.append(np.sort(levels), np.nan).take(_nearest_places(values, levels))


def _nearest_places(values: Floats, levels: Sequence[float]) -> NDArray[np.int16]:
    """Among the ascending levels; a blank's is after the last. With so few, comparing is quicker than searching."""
    ordered = np.sort(levels)
    upper_bounds = np.append((ordered[1:] + ordered[:-1]) / 2, np.inf)
    places: NDArray[np.int16] = len(ordered) - (values <= upper_bounds[:, None]).sum(axis=0, dtype=np.int16)
    return places


def _label_column(name: str, column: pd.Series) -> LabelColumn:
    cells = pd.Categorical(column)
    with_blanks = np.bincount(cells.codes.astype(np.int64) + 1, minlength=len(cells.categories) + 1)
    counts = dict(zip(cells.categories.tolist(), with_blanks[1:].tolist(), strict=True))
    ranked = sorted(counts, key=lambda level: (-counts[level], level))
    levels = tuple(level for level in ranked[:MOST_LEVELS] if counts[level] >= FEW_PATIENTS)
    all_have_a_level = sum(counts[level] for level in levels) == len(column)
    return LabelColumn(name=name, levels=levels, missing_code=int(all_have_a_level))


def _number_column(name: str, values: Floats) -> NumberColumn:
    known = without_extremes(values)
    if not len(known):
        return NumberColumn(name=name, levels=(), low=0, high=0, mean=0, scale=1, fill=0)
    distinct, counts = np.unique(known, return_counts=True)
    levels = distinct[np.argsort(-counts, kind="stable")].tolist() if is_few_valued(values[~np.isnan(values)]) else []
    typical = levels[0] if levels else float(np.median(known))
    return NumberColumn(
        name=name,
        levels=tuple(levels),
        low=distinct[0],
        high=distinct[-1],
        mean=known.mean(),
        scale=known.std() if len(distinct) > 1 else 1.0,
        fill=typical if len(known) == len(values) else None,
    )
