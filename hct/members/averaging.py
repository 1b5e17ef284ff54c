"""Averaging over what a value could be, for patients whose own value the model cannot use.

Such a patient is replaced by imputations: copies that have each of the training cohort's values in its place,
weighted by how common those are. The weighted mean of the imputations' predictions is the patient's.
"""

import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hct.arrays import Bools, Floats, Ints
from hct.cohort.features import Columns
from hct.members.encoding import Encoded, Encoder, stack

MOST_IMPUTATIONS = 48  # for several unknown values at once; more combinations than this are sampled
BATCH_CELLS = 2_000_000  # imputations times features at a time


@dataclass(frozen=True)
class Unknown:
    """The patients whose value in one column is to be averaged over. A column may have several, for other rows each."""

    column: str
    rows: Bools
    values: tuple[str, ...] | tuple[float, ...]
    shares: Floats  # of the values; they sum to 1


@dataclass(frozen=True)
class Imputations:
    """Rows to predict in place of some patients. A patient without unknown values has one, of weight 1."""

    features: pd.DataFrame
    patient: Ints
    weight: Floats


@dataclass(frozen=True)
class HeldOutImputations:
    """For a fold's held-out patients with a label, or a blank, of which the fold's training part had none."""

    inputs: Encoded
    patient: Ints
    weight: Floats

    def corrected(self, held_out: Floats, predict: Callable[[Encoded], Floats]) -> Floats:
        """The held-out predictions, with those patients' replaced by the average over the categories."""
        averages = np.bincount(self.patient, self.weight * predict(self.inputs), len(held_out))
        return np.where(np.bincount(self.patient, minlength=len(held_out)) > 0, averages, held_out)


def held_out_imputations(encoder: Encoder, train: pd.DataFrame, held_out: pd.DataFrame) -> HeldOutImputations:
    columns = Columns.of(held_out)
    unseen = [(column, rows) for column in encoder.labels if (rows := column.unseen(columns)).any()]
    patients = np.flatnonzero(sum((rows for _, rows in unseen), np.zeros(len(held_out))))
    unknown = []
    for column, rows in unseen:
        shares = train[column.name].value_counts(normalize=True)[list(column.levels)]
        unknown.append(Unknown(column.name, rows[patients], column.levels, np.asarray(shares, dtype=np.float64)))
    batches = list(imputations(held_out.iloc[patients], unknown))
    return HeldOutImputations(
        stack([encoder.encode(batch.features) for batch in batches]),
        patients[np.concatenate([batch.patient for batch in batches])],
        np.concatenate([batch.weight for batch in batches]),
    )


def imputations(features: pd.DataFrame, unknown: Sequence[Unknown]) -> Iterator[Imputations]:
    """In batches of bounded size. A patient's imputations depend on that patient's row alone."""
    if not unknown:
        yield Imputations(features, np.arange(len(features)), np.ones(len(features)))
        return
    patterns, pattern_of = np.unique(np.column_stack([one.rows for one in unknown]), axis=0, return_inverse=True)
    plans = [_plan(unknown, pattern) for pattern in patterns]
    choices = np.concatenate([plan[0] for plan in plans])
    weights = np.concatenate([plan[1] for plan in plans])
    sizes = np.array([len(plan[1]) for plan in plans])
    counts = sizes[pattern_of]
    first_of_plan = (np.cumsum(sizes) - sizes)[pattern_of]
    patient = np.repeat(np.arange(len(features)), counts)
    planned = np.arange(len(patient)) + np.repeat(first_of_plan - (np.cumsum(counts) - counts), counts)

    batch = max(1, BATCH_CELLS // features.shape[1])
    for start in range(0, len(patient), batch):
        rows = patient[start : start + batch]
        chosen = planned[start : start + batch]
        copies: dict[Hashable, Any] = dict(features.iloc[rows].reset_index(drop=True).items())
        for j, one in enumerate(unknown):
            copies[one.column] = replaced(copies[one.column], one.values, choices[chosen, j])
        yield Imputations(pd.DataFrame(copies), rows, weights[chosen])


def replaced(
    column: pd.Series | pd.Categorical | Floats, values: Sequence[str] | Sequence[float], choice: Ints
) -> pd.Categorical | Floats:
    """A column with `values[choice]` in each row. A choice of -1 leaves the row as it is."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return np.where(choice < 0, np.asarray(column), np.array(values, dtype=np.float64)[choice])
    cells = pd.Categorical(column)
    places = {label: place for place, label in enumerate(dict.fromkeys([*cells.categories.tolist(), *values]))}
    codes = np.where(choice < 0, cells.codes, np.array([places[value] for value in values])[choice])
    has_new_labels = len(places) > len(cells.categories)
    return pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(list(places)) if has_new_labels else cells.dtype)


def _plan(unknown: Sequence[Unknown], pattern: Bools) -> tuple[NDArray[np.int8], Floats]:
    """The imputations of a patient with this pattern of unknown values: choices [imputations, columns], and weights."""
    columns = list(compress(unknown, pattern))
    sizes = [len(one.values) for one in columns]
    if len(columns) <= 1 or prod(sizes) <= MOST_IMPUTATIONS:
        by_column = list(np.array(list(product(*map(range, sizes))), dtype=np.int64).T)
        weights = prod((one.shares[chosen] for one, chosen in zip(columns, by_column, strict=True)), start=np.ones(1))
    else:
        by_column = [_sampled(one) for one in columns]
        weights = np.full(MOST_IMPUTATIONS, 1 / MOST_IMPUTATIONS)
    choices = np.full((len(weights), len(unknown)), -1, dtype=np.int8)
    for j, chosen in zip(np.flatnonzero(pattern), by_column, strict=True):
        choices[:, j] = chosen
    return choices, weights


def _sampled(one: Unknown) -> Ints:
    """One column of a Latin hypercube (McKay, Beckman and Conover, 1979), in an order that its name fixes."""
    evenly = np.searchsorted(np.cumsum(one.shares), (np.arange(MOST_IMPUTATIONS) + 0.5) / MOST_IMPUTATIONS)
    return np.random.default_rng(zlib.crc32(one.column.encode())).permutation(evenly)
