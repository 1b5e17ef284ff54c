"""What the training cohort looked like, a column at a time, and whether new patients look different."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints
from hct.cohort import Patients
from hct.record import Record

MAX_LEVELS = 20
BINS = 10
FAR = 0.25  # the distance from which a column counts as drifted
FALSE_ALARM = 1e-4  # per column


class Marginal(Record):
    """One column's distribution. `shares` has an entry for each label or number, then "any other", then "missing".

    A binned column's numbers are rounded quantiles, and each stands for the values nearest to it.
    """

    name: str
    labels: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    binned: bool = False
    shares: tuple[float, ...] = ()

    def count(self, column: pd.Series) -> Ints:
        """How many of the column's values fall under each entry of `shares`."""
        levels = self.labels or self.numbers
        if self.binned:
            centres = np.array(self.numbers)
            cells = np.searchsorted((centres[1:] + centres[:-1]) / 2, column.to_numpy())
        else:
            cells = pd.Index(levels).get_indexer(pd.Index(column))
        cells = np.where(column.isna(), len(levels) + 1, np.where(cells < 0, len(levels), cells))
        return np.bincount(cells, minlength=len(levels) + 2)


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
            counts += marginal.count(patients.features[marginal.name])

    def drifted(self) -> tuple[Drift, ...]:
        """The columns that are far from training, and further than sampling could explain; the furthest first."""
        found = []
        for marginal, counts in zip(self._training.marginals, self._counts, strict=True):
            if patients := int(counts.sum()):
                shares = np.array(marginal.shares)
                distance = float(np.abs(counts / patients - shares).sum() / 2)
                if distance >= max(FAR, _noise(shares, patients, self._training.patients)):
                    found.append(Drift(marginal.name, distance))
        return tuple(sorted(found, key=lambda drift: -drift.distance))


def _levels(name: str, column: pd.Series) -> Marginal:
    counts = column.value_counts()
    commonest = counts[counts > 0].index
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Marginal(name=name, labels=tuple(sorted(commonest[:MAX_LEVELS])))
    if len(commonest) <= MAX_LEVELS:
        return Marginal(name=name, numbers=tuple(sorted(commonest)))
    quantiles = np.nanquantile(column.to_numpy(), (np.arange(BINS) + 0.5) / BINS, method="inverted_cdf")
    # Four digits keep years and integer codes whole, and drop the digits that would give away a date of birth.
    return Marginal(name=name, numbers=tuple(sorted({float(f"{value:.4g}") for value in quantiles})), binned=True)


def _noise(shares: Floats, patients: int, trained_on: int) -> float:
    """A distance that two samples of one population exceed with probability FALSE_ALARM at most.

    The first term bounds its mean (Jensen's inequality), and the second its deviation (McDiarmid's).
    """
    variance = 1 / patients + 1 / trained_on
    return float(np.sqrt(shares * (1 - shares) * variance).sum() / 2 + np.sqrt(-np.log(FALSE_ALARM) * variance / 2))
