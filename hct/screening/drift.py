"""What the training cohort looked like, a column at a time, and whether new patients look different."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints
from hct.cohort import Patients
from hct.cohort.features import FEW_VALUES, Columns, is_measured, without_extremes
from hct.members.encoding import FEW_PATIENTS
from hct.record import Record
from hct.rounding import significant

MAX_LEVELS = 20
BINS = 10
FAR = 0.25  # the distance from which a column counts as drifted
FALSE_ALARM = 1e-4  # per column


class Marginal(Record):
    """One column's distribution. `shares` has an entry for each label or number, then "any other", then "missing".

    A binned column's numbers are rounded quantiles, and each stands for the values nearest to it. Labels and numbers
    that only a few patients have are counted under "any other".
    """

    name: str
    labels: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    binned: bool = False
    shares: tuple[float, ...] = ()

    span: tuple[float, float] | None = None  # of a number, without its extreme patients; None if it is nearly all blank
    negatives: bool = False  # whether any value was below 0
    seen: tuple[float, ...] = ()  # every value within the span, if they are few and could be codes
    measured: bool = False  # whether the values themselves show a quantity, and cannot be codes

    def count(self, column: pd.Series) -> Ints:
        """How many of the column's values fall under each entry of `shares`."""
        cells = self.cells(Columns.of(column.to_frame(self.name)))
        return np.bincount(cells, minlength=len(self.labels or self.numbers) + 2)

    def cells(self, columns: Columns) -> Ints:
        """The entry of `shares` under which each of the column's values falls."""
        other = len(self.labels or self.numbers)
        if labels := columns.labels.get(self.name):
            places = {label: place for place, label in enumerate(self.labels)}
            return labels.lookup([places.get(label, other) for label in labels.categories], other + 1)
        values = columns.numbers[self.name]
        centres = np.array(self.numbers)
        cells = ((centres[1:] + centres[:-1]) / 2).searchsorted(values)
        if other and not self.binned:
            cells = np.where(centres[cells] == values, cells, other)
        return np.where(np.isnan(values), other + 1, cells)


class Profile(Record):
    """The features' marginal distributions. Nothing links one column to another, so it holds no patient's row."""

    patients: int
    marginals: tuple[Marginal, ...]


@dataclass(frozen=True)
class Drift:
    """`distance` is the total variation: the share of patients whose value would have to change to match training."""

    column: str
    distance: float


def profile(patients: Patients) -> Profile:
    marginals = []
    for name, column in patients.features.items():
        levels = _levels(str(name), column)
        marginals.append(levels.model_copy(update={"shares": tuple((levels.count(column) / len(column)).tolist())}))
    return Profile(patients=len(patients), marginals=tuple(marginals))


class DriftCounter:
    """Compares patients with a profile. They can arrive in any number of chunks."""

    def __init__(self, training: Profile) -> None:
        self._training = training
        self._counts = [np.zeros(len(marginal.shares), np.int64) for marginal in training.marginals]

    def add(self, patients: Patients) -> None:
        for marginal, counts in zip(self._training.marginals, self._counts, strict=True):
            counts += np.bincount(marginal.cells(patients.columns), minlength=len(counts))

    def drifted(self) -> tuple[Drift, ...]:
        """The columns that are far from training, and further than sampling could explain; the furthest first."""
        found = []
        for marginal, counts in zip(self._training.marginals, self._counts, strict=True):
            if patients := int(counts.sum()):
                shares = np.array(marginal.shares)
                distance = float(np.abs(counts / patients - shares).sum() / 2)
                if distance >= FAR and distance >= _noise(shares, patients, self._training.patients):
                    found.append(Drift(marginal.name, distance))
        return tuple(sorted(found, key=lambda drift: -drift.distance))


def _levels(name: str, column: pd.Series) -> Marginal:
    counts = column.value_counts()
    common = counts[counts >= FEW_PATIENTS].index
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Marginal(name=name, labels=tuple(sorted(common[:MAX_LEVELS])))
    known = without_extremes(column.to_numpy())
    if not len(known):
        return Marginal(name=name)
    counts = counts.sort_index()
    few = len(counts) <= FEW_VALUES
    measured = is_measured(column.to_numpy())
    binned = not few or (measured and counts[common].sum() < 0.9 * len(known))
    quantiles = np.quantile(known, (np.arange(BINS) + 0.5) / BINS, method="inverted_cdf")
    return Marginal(
        name=name,
        # Four digits keep years and integer codes whole, and drop the digits that would give away a date of birth.
        numbers=tuple(sorted({significant(value, 4) for value in quantiles} if binned else common)),
        binned=binned,
        span=(known[0], known[-1]),
        negatives=bool(counts.index[0] < 0),
        seen=tuple(np.unique(known)) if few and (not measured or (counts.index % 1 == 0).all()) else (),
        measured=measured,
    )


def _noise(shares: Floats, patients: int, trained_on: int) -> float:
    """A distance that two samples of one population exceed with probability FALSE_ALARM at most.

    The first term bounds its mean (Jensen's inequality), and the second its deviation (McDiarmid's).
    """
    variance = 1 / patients + 1 / trained_on
    return float(np.sqrt(shares * (1 - shares) * variance).sum() / 2 + np.sqrt(-np.log(FALSE_ALARM) * variance / 2))
