"""Inverse probability of censoring weights: patients whose outcome is known stand in for those whose outcome is not.

G is the Kaplan-Meier curve of censoring, and a patient's weight is 1 / G at the time when their outcome became known
(Graf and others, Statistics in Medicine, 1999). A competing event is a known outcome, and never a censoring. An event
is seen unless its patient was censored strictly earlier, so its weight is 1 / G(T-), as in R's riskRegression.
`FollowUp` assumes that, among the patients given, censoring says nothing about a patient's risk.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hct.arrays import Bools, Floats, Ints, Rows
from hct.cohort import Outcomes
from hct.evaluation.intervals import Statistic
from hct.metrics.kaplan_meier import censoring_curve

MIN_INFORMING = 5  # an interval needs this many patients with the event, and as many to compare them with
MAX_BANDS = 10
MIN_BAND = 200


@dataclass(frozen=True)
class Status:
    """What is known of each patient at one time."""

    cases: Bools  # had the event by then
    controls: Bools  # known not to have had it: still event-free, or had a competing event
    weights: Floats  # 0 for those who are neither
    steps: Ints  # how many of G's steps lie before the moment at which each patient's weight is taken

    def has(self, patients: int) -> bool:
        """Whether there are this many cases, and as many controls."""
        return bool(min(np.count_nonzero(self.cases), np.count_nonzero(self.controls)) >= patients)

    @property
    def informed(self) -> bool:
        return self.has(MIN_INFORMING)


class FollowUp:
    """Outcomes with their censoring curve G, and each patient's influence on it.

    With a `cause`, the event is that cause and the others compete with it. Without one, it is an event of any cause.
    """

    def __init__(self, outcomes: Outcomes, cause: int | None = None) -> None:
        self.outcomes = outcomes
        self.cause = cause
        self.has_event: Bools = outcomes.event if cause is None else outcomes.cause == cause
        self.competing: Bools = outcomes.event & ~self.has_event
        self._curve = censoring_curve(outcomes)
        self.uncensored = np.append(1.0, self._curve.values)  # G after each number of steps
        self.time_ranks = self._curve.places  # G's steps before each patient's time
        self.event_weights = self.weights(outcomes.event, self.time_ranks)

    def status(self, time: float) -> Status | None:
        """None when follow-up has run out by `time`, so that nobody can stand in for the censored."""
        ended = self.outcomes.time
        event = self.outcomes.event
        event_free = ended > time
        censored_then = (ended == time) & ~event
        # Where a study was cut off at this very time, the patients censored at it are the ones known to be event-free.
        cut_off = np.count_nonzero(censored_then) > np.count_nonzero(event_free)
        if cut_off:
            event_free |= censored_then
        last_step = self._curve.times.searchsorted(time, side="left" if cut_off else "right")
        if self.uncensored[last_step] == 0:
            return None
        cases = self.has_event & ~event_free
        weights = np.where(event_free, 1 / self.uncensored[last_step], self.event_weights)
        return Status(cases, (event_free | event) & ~cases, weights, np.minimum(self.time_ranks, last_step))

    def through_weights(self, amounts: Floats, steps: Ints) -> Floats:
        """Each patient's influence on a statistic by way of G.

        `amounts[i]` is the statistic's derivative by the logarithm of patient i's weight, 1 / (G after `steps[i]`).
        """
        curve = self._curve
        by_step = np.cumsum(np.bincount(steps, amounts, len(curve.times) + 1)[::-1], dtype=np.float64)[::-1][1:]
        # The derivatives of -log(1 - censored / at risk) at each step, for a patient censored there or followed on.
        if_censored = by_step / np.maximum(curve.at_risk, 1)
        if_followed = -if_censored * curve.ended / np.maximum(curve.at_risk - curve.ended, 1)
        before = np.append(0.0, np.cumsum(if_followed))
        influence: Floats = before[self.time_ranks] + ~self.outcomes.event * if_censored[self.time_ranks]
        return influence

    def observed_risk(self, time: float) -> Statistic | None:
        """The weighted share of cases, which is the Aalen-Johansen estimate; None when follow-up has run out."""
        if (status := self.status(time)) is None:
            return None
        shares = status.weights * status.cases / len(self.outcomes)
        value = min(float(shares.sum()), 1.0)
        if not status.informed:
            return Statistic(value, None)
        return Statistic(value, shares - value / len(shares) + self.through_weights(shares, status.steps))

    def weights(self, known: Bools, steps: Ints) -> Floats:
        """1 / (G after each patient's `steps`) for the patients who are `known`, and 0 for the others."""
        uncensored = self.uncensored[steps]  # 0 only after the last time
        weights: Floats = np.divide(known, uncensored, out=np.zeros(len(known)), where=uncensored > 0)
        return weights


@dataclass(frozen=True)
class BandedStatus:
    """A status with G estimated within bands of predicted risk, so that censoring may depend on the prediction."""

    status: Status
    bands: Sequence[tuple[Rows, FollowUp]]

    def through_weights(self, amounts: Floats) -> Floats:
        influence = np.zeros(len(amounts))
        for rows, follow_up in self.bands:
            influence[rows] = follow_up.through_weights(amounts[rows], self.status.steps[rows])
        return influence


def banded_status(follow_up: FollowUp, event_free: Floats, time: float) -> BandedStatus | None:
    """Use as many quantile bands as size and follow-up allow; None when follow-up has run out even for a single one."""
    if (unbanded := follow_up.status(time)) is None:
        return None
    for count in range(min(len(event_free) // MIN_BAND, MAX_BANDS), 1, -1):
        edges = np.quantile(event_free, np.arange(1, count) / count)
        whole = Status(*map(np.empty_like, vars(unbanded).values()))
        bands = []
        for low, high in pairwise([-np.inf, *edges, np.inf]):
            if len(rows := np.flatnonzero((low < event_free) & (event_free <= high))):
                band = FollowUp(follow_up.outcomes.take(rows), follow_up.cause)
                if (status := band.status(time)) is None:
                    break
                bands.append((rows, band))
                for field, values in vars(status).items():
                    getattr(whole, field)[rows] = values
        else:
            return BandedStatus(whole, bands)
    return BandedStatus(unbanded, [(slice(None), follow_up)])
