"""Intervals from resampling each patient's influence on a statistic.

A resample that holds patient i w[i] times moves a statistic by about sum((w[i] - 1) * influence[i]), so a replicate
costs a dot product instead of a recomputation. This is the linear approximation to the bootstrap (Efron and
Tibshirani, An Introduction to the Bootstrap, 1993, chapter 21).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from hct.arrays import Floats, Floats32, Ints, Rows
from hct.evaluation.records import Estimate

LEVEL = 0.95
REPLICATES = 2000
MAX_BLOCKS = 2000

# Where a statistic lies: within 0 to 1, above 0, or anywhere. Its interval is symmetric on the matching scale.
Scale = Literal["logit", "log", "linear"]


@dataclass(frozen=True)
class Statistic:
    """A value, and its derivative by each patient's weight; None when too few patients inform it for an interval."""

    value: float
    influence: Floats | None


@dataclass(frozen=True)
class _Scheme:
    """One way of resampling: blocks of patients are drawn whole."""

    blocks: Ints  # each patient's block
    extra: Floats32  # [blocks, replicates]: how often a resample holds the block, less 1
    clustered: bool

    @staticmethod
    def draw(units: Ints, rng: np.random.Generator, *, clustered: bool) -> "_Scheme":
        """Beyond MAX_BLOCKS units, random blocks of them are resampled: the same variance at a fixed cost."""
        count = min(int(units.max()) + 1, MAX_BLOCKS)
        held = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(REPLICATES)]
        blocks = (rng.permutation(int(units.max()) + 1) % count)[units]
        return _Scheme(blocks, np.stack(held, axis=1, dtype=np.float32) - 1, clustered)

    def take(self, rows: Rows) -> "_Scheme":
        used, blocks = np.unique(self.blocks[rows], return_inverse=True)
        return _Scheme(blocks, self.extra[used], self.clustered)

    def deviations(self, influence: Floats) -> Floats:
        moves = (np.bincount(self.blocks, weights=influence).astype(np.float32) @ self.extra).astype(np.float64)
        return moves * few_clusters_factor(self.blocks) if self.clustered else moves


@dataclass(frozen=True)
class Bootstrap:
    """One set of resamples, shared by all statistics of a cohort so that their differences are paired.

    With clusters there are two schemes, one of patients and one of whole clusters, and an interval is the wider of
    the two. A few clusters can agree by chance, and that must not make an interval narrower.
    """

    schemes: tuple[_Scheme, ...]

    @staticmethod
    def draw(patients: int, seed: int, clusters: Ints | None = None) -> "Bootstrap":
        rng = np.random.default_rng(seed)
        of_patients = _Scheme.draw(np.arange(patients), rng, clustered=False)
        if clusters is None:
            return Bootstrap((of_patients,))
        return Bootstrap((of_patients, _Scheme.draw(np.unique(clusters, return_inverse=True)[1], rng, clustered=True)))

    def take(self, rows: Rows) -> "Bootstrap":
        return Bootstrap(tuple(scheme.take(rows) for scheme in self.schemes))

    def deviations(self, influence: Floats) -> Floats:
        """[schemes, replicates]: each replicate of a statistic, minus its value."""
        return np.stack([scheme.deviations(influence) for scheme in self.schemes])

    def estimate(self, statistic: Statistic | None, scale: Scale) -> Estimate | None:
        if statistic is None:
            return None
        deviations = None if statistic.influence is None else self.deviations(statistic.influence)
        return interval(statistic.value, deviations, scale)


def few_clusters_factor(clusters: Ints) -> float:
    """How much to widen a normal interval whose variance was estimated from these patients' clusters.

    With k clusters the variance is too small by (k - 1) / k, and Student's t with k - 1 degrees of freedom replaces
    the normal (Cameron and Miller, Journal of Human Resources, 2015). Clusters of unequal size count as fewer.
    """
    sizes = np.bincount(clusters).astype(np.float64)
    effective, tail = max(sizes.sum() ** 2 / (sizes @ sizes), 2.0), (1 + LEVEL) / 2
    return float(np.sqrt(effective / (effective - 1)) * stdtrit(effective - 1, tail) / ndtri(tail))


def upper_quantile(replicates: Floats) -> float:
    """The value that 95% of the [schemes, replicates] stay below, in the scheme where it is highest."""
    return float(np.quantile(replicates, LEVEL, axis=-1).max())


def interval(value: float, deviations: Floats | None, scale: Scale) -> Estimate:
    """The symmetric bootstrap interval. At the end of its range a statistic cannot vary, and gets no interval."""
    at_end = (scale != "linear" and value < 1e-12) or (scale == "logit" and value > 1 - 1e-12)
    if deviations is None or at_end:
        return Estimate(value=value, low=None, high=None)
    reach = np.array([-1, 1]) * upper_quantile(np.abs(deviations))
    if scale == "logit":
        ends = expit(logit(value) + reach / (value * (1 - value)))
    elif scale == "log":
        ends = value * np.exp(reach / value)
    else:
        ends = value + reach
    return Estimate(value=value, low=min(ends[0], value), high=max(ends[1], value))
