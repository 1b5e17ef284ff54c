"""Comparable pairs of patients, counted in O(n log n).

A pair is comparable when one patient had an event and the other is known to have outlasted it: by a later time, or by
censoring at the same time. Two events at one time are not comparable. The pair is concordant when the patient with the
event has the higher risk, and counts a half when the risks are exactly equal.
"""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes


@dataclass(frozen=True)
class PairSums:
    """For each patient, the weight of the comparable pairs they are in, and of the concordant ones among them."""

    concordant: Floats
    comparable: Floats

    def __add__(self, other: "PairSums") -> "PairSums":
        return PairSums(self.concordant + other.concordant, self.comparable + other.comparable)

    def times(self, weights: Floats | float) -> "PairSums":
        return PairSums(self.concordant * weights, self.comparable * weights)


def concordance(outcomes: Outcomes, risk: Floats) -> float | None:
    """Compute Harrell's concordance: the share of comparable pairs in which the earlier event has the higher risk.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up. For one of several competing causes, pass `outcomes.subdistribution(cause)`.
    risk : array of float
        Each patient's risk. Higher means an earlier event, and exactly equal risks count a half.

    Returns
    -------
    float or None
        0.5 is chance and 1 is perfect. None when no pair is comparable.

    References
    ----------
    Harrell, Califf, Pryor, Lee and Rosati, "Evaluating the yield of medical tests", JAMA, 1982.
    """
    sums = as_earlier(outcomes, risk)
    comparable = sums.comparable.sum()
    return float(sums.concordant.sum() / comparable) if comparable else None


def as_earlier(outcomes: Outcomes, risk: Floats) -> PairSums:
    """Count the pairs in which each patient is the one with the event."""
    ranks = _risk_ranks(outcomes, risk)
    exits = _exit_keys(outcomes)
    order = np.argsort(exits)
    events = order[outcomes.event[order]]
    outlasting = len(order) - np.searchsorted(exits[order], exits[events], side="right")
    sums = PairSums(np.zeros(len(order)), np.zeros(len(order)))
    sums.concordant[events] = _weight_below(ranks[order[::-1]], None, outlasting, ranks[events])
    sums.comparable[events] = outlasting
    return sums


def as_later(outcomes: Outcomes, risk: Floats, weights: Floats) -> PairSums:
    """Sum the pairs in which each patient outlasts the other; a pair has the weight of the patient with the event."""
    ranks = _risk_ranks(outcomes, risk)
    exits = _exit_keys(outcomes)
    order = np.argsort(exits)
    events = order[outcomes.event[order]]
    outlasted = np.searchsorted(exits[events], exits[order], side="left")
    sums = PairSums(np.zeros(len(order)), np.zeros(len(order)))
    sums.comparable[order] = np.append(0.0, np.cumsum(weights[events]))[outlasted]
    discordant = _weight_below(ranks[events], weights[events], outlasted, ranks[order])
    sums.concordant[order] = sums.comparable[order] - discordant
    return sums


def _risk_ranks(outcomes: Outcomes, risk: Floats) -> Ints:
    if np.shape(risk) != (len(outcomes),):
        raise ValueError(f"expected one risk for each of {len(outcomes)} patients, got shape {np.shape(risk)}")
    if np.isnan(risk).any():
        raise ValueError(f"the risk at position {np.isnan(risk).argmax()} is NaN")
    return np.unique(risk, return_inverse=True)[1]


def _exit_keys(outcomes: Outcomes) -> Ints:
    """Integers that order patients by time, with the events at a time before its censorings."""
    return 2 * np.unique(outcomes.time, return_inverse=True)[1] + ~outcomes.event


def _weight_below(ranks: Ints, weights: Floats | None, lengths: Ints, bounds: Ints) -> Floats:
    """For each query q, the weight of those of ranks[:lengths[q]] below bounds[q], plus half that of the equal ones.

    All queries descend a wavelet matrix together. Each step splits the ranks stably on one bit, highest first, and
    narrows each query's range [low, high) to the ranks that share its bound's bits so far. No weights means all 1.
    """
    low, high = np.zeros_like(lengths), lengths
    below = np.zeros(len(lengths))
    zeros_before = np.zeros(len(ranks) + 1, dtype=np.int64)
    for bit in reversed(range(int(max(ranks.max(initial=0), bounds.max(initial=0))).bit_length())):
        zero = (ranks & (1 << bit)) == 0
        np.cumsum(zero, out=zeros_before[1:])
        zeros_low, zeros_high = zeros_before[low], zeros_before[high]
        order = np.concatenate([np.flatnonzero(zero), np.flatnonzero(~zero)])
        ranks = ranks[order]
        weights = None if weights is None else weights[order]
        bound_bit = (bounds >> bit) & 1
        below += bound_bit * _range_weight(weights, zeros_low, zeros_high)
        # Arithmetic on the bit is several times faster than np.where, whose branches are unpredictable here.
        low = zeros_low + bound_bit * (zeros_before[-1] + low - 2 * zeros_low)
        high = zeros_high + bound_bit * (zeros_before[-1] + high - 2 * zeros_high)
    return below + _range_weight(weights, low, high) / 2


def _range_weight(weights: Floats | None, low: Ints, high: Ints) -> Floats | Ints:
    if weights is None:
        return high - low
    running: Floats = np.append(0.0, np.cumsum(weights))
    return running[high] - running[low]
