"""The one method for intervals: each patient's influence on a statistic gives its standard error.

This is the infinitesimal jackknife, which is the linear approximation to the bootstrap (Efron and Tibshirani, An
Introduction to the Bootstrap, 1993, chapter 21). With clusters there are two errors, one from single patients and one
from whole clusters, and the larger counts: a few clusters can agree by chance, and that must not narrow an interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit, logit, ndtri, stdtrit

from hct.arrays import Floats, Ints
from hct.evaluation.records import Estimate

LEVEL = 0.95
REACH = float(ndtri((1 + LEVEL) / 2))  # of an interval on either side, in standard errors
REPLICATES = 2000

# Where a statistic lies: within 0 to 1, above 0, or anywhere. Its interval is symmetric on the matching scale.
Scale = Literal["logit", "log", "linear"]


@dataclass(frozen=True)
class Statistic:
    """A value, and its derivative by each patient's weight; None when too few patients inform it for an interval."""

    value: float
    influence: Floats | None


@dataclass(frozen=True)
class Part:
    """A statistic of some of a cohort's patients."""

    rows: Ints
    statistic: Statistic


@overload
def estimate(statistic: Statistic, scale: Scale, clusters: Ints | None) -> Estimate: ...
@overload
def estimate(statistic: Statistic | None, scale: Scale, clusters: Ints | None) -> Estimate | None: ...
def estimate(statistic: Statistic | None, scale: Scale, clusters: Ints | None) -> Estimate | None:
    """The statistic with its interval. `clusters` are those of the patients who have an influence on it."""
    if statistic is None:
        return None
    reach = None if statistic.influence is None else REACH * standard_error(statistic.influence, clusters)
    return interval(statistic.value, reach, scale)


def standard_error(influence: Floats, clusters: Ints | None) -> float:
    error = float(np.sqrt(influence @ influence))
    if clusters is None:
        return error
    codes = pd.factorize(clusters)[0]
    return max(error, float(np.linalg.norm(np.bincount(codes, influence))) * few_clusters_factor(codes))


def few_clusters_factor(clusters: Ints) -> float:
    """How much to widen a normal interval whose variance was estimated from these patients' clusters.

    With k clusters the variance is too small by (k - 1) / k, and Student's t with k - 1 degrees of freedom replaces
    the normal (Cameron and Miller, Journal of Human Resources, 2015). Clusters of unequal size count as fewer.
    """
    sizes = np.bincount(clusters).astype(np.float64)
    effective = max(sizes.sum() ** 2 / (sizes @ sizes), 2.0)
    return float(np.sqrt(effective / (effective - 1)) * stdtrit(effective - 1, (1 + LEVEL) / 2) / REACH)


def interval(value: float, reach: float | None, scale: Scale) -> Estimate:
    """`reach` is half the width on the value's own scale. At the end of its range a statistic gets no interval."""
    at_end = (scale != "linear" and value < 1e-12) or (scale == "logit" and value > 1 - 1e-12)
    if reach is None or at_end:
        return Estimate(value=value, low=None, high=None)
    if scale == "logit":
        low, high = (expit(logit(value) + move / (value * (1 - value))) for move in (-reach, reach))
    elif scale == "log":
        low, high = (value * np.exp(move / value) for move in (-reach, reach))
    else:
        low = value - reach
        high = value + reach
    return Estimate(value=value, low=min(low, value), high=max(high, value))


def joint_deviations(parts: Sequence[Part], clusters: Ints | None, seed: int) -> Floats | None:
    """[schemes, parts, replicates]: how far these statistics would move together in other cohorts.

    A figure that is no sum of them, such as their spread or their largest difference, gets its interval from these
    draws. The first scheme is of single patients, and a second of whole `clusters`, which are the cohort's.
    """
    influences = [part.statistic.influence for part in parts if part.statistic.influence is not None]
    if len(influences) < len(parts):
        return None
    rows = np.concatenate([part.rows for part in parts])
    owners = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
    normal = np.random.default_rng(seed).standard_normal((len(parts), REPLICATES))

    def draws(units: Ints) -> Floats:
        sums = csr_array((np.concatenate(influences), (owners, units)))
        variances, directions = np.linalg.eigh((sums @ sums.T).toarray())
        drawn: Floats = (directions * np.sqrt(variances.clip(min=0))) @ directions.T @ normal
        return drawn

    if clusters is None:
        return draws(rows)[None]
    codes = pd.factorize(clusters)[0]
    factors = np.array([[few_clusters_factor(codes[part.rows])] for part in parts])
    return np.stack([draws(rows), draws(codes[rows]) * factors])


def upper_quantile(replicates: Floats) -> float:
    """The value that 95% of the [schemes, replicates] stay below, in the scheme where it is highest."""
    return float(np.quantile(replicates, LEVEL, axis=-1).max())
