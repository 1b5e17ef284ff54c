"""Correcting for censoring: patients whose outcome is known stand in for those whose outcome is not.

`FollowUp` assumes that, among the patients given, censoring says nothing about a patient's risk.
"""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Outcomes
from hct.evaluation.bootstrap import Statistic
from hct.metrics.kaplan_meier import StepFunction, censoring_curve, kaplan_meier

MIN_INFORMING = 5  # an interval needs this many patients with the event, and as many to compare them with
MAX_BANDS = 10
MIN_BAND = 200


@dataclass(frozen=True)
class Status:
    """What is known of each patient at one time."""

    time: float
    cases: Bools  # had the event by then
    controls: Bools  # followed beyond it
    weights: Floats  # 1 / G(event time) for cases, 1 / G(time) for controls, 0 for the others

    @property
    def informed(self) -> bool:
        return bool(min(self.cases.sum(), self.controls.sum()) >= MIN_INFORMING)


class FollowUp:
    """Outcomes with their Kaplan-Meier curve and censoring curve G, and each patient's influence on the two."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
        self._event_free = kaplan_meier(outcomes)
        self._uncensored = censoring_curve(outcomes)
        self._step = np.searchsorted(self._uncensored.times, outcomes.time)
        uncensored = self._uncensored.values[self._step]
        # G is 0 only at the last time, and no metric weighs the events there.
        self.event_weights = np.divide(outcomes.event, uncensored, out=np.zeros(len(outcomes)), where=uncensored > 0)

    def status(self, time: float) -> Status | None:
        """None when follow-up has run out by `time`, so that nobody can stand in for the censored."""
        uncensored = float(self._uncensored(time))
        if uncensored == 0:
            return None
        controls = self.outcomes.time > time
        cases = self.outcomes.event & ~controls
        return Status(time, cases, controls, cases * self.event_weights + controls / uncensored)

    def through_weights(self, amounts: Floats, time: float) -> Floats:
        """Each patient's influence on a statistic by way of G.

        `amounts[i]` is the statistic's derivative by the logarithm of patient i's weight 1 / G(min(own time, `time`)).
        """
        steps = len(self._uncensored.times)
        reach = np.minimum(self._step + 1, np.searchsorted(self._uncensored.times, time, side="right"))
        by_step = np.cumsum(np.bincount(reach, weights=amounts, minlength=steps + 1)[::-1], dtype=np.float64)[::-1][1:]
        outlived, ended = _log_derivatives(self._uncensored, by_step)
        return outlived[self._step] + ~self.outcomes.event * ended[self._step]

    def observed_risk(self, time: float) -> Statistic | None:
        """1 - Kaplan-Meier; None when the curve stops short of `time` without having reached 0."""
        event, event_free = self.outcomes.event, float(self._event_free(time))
        if time > self._event_free.times[-1] and event_free > 0:
            return None
        cases = event & (self.outcomes.time <= time)
        if min(cases.sum(), (~cases & (self.outcomes.time >= time)).sum()) < MIN_INFORMING:
            return Statistic(1 - event_free, None)
        outlived, ended = _log_derivatives(self._event_free, np.where(self._event_free.times <= time, event_free, 0))
        return Statistic(1 - event_free, outlived[self._step + ~event] + event * ended[self._step])


@dataclass(frozen=True)
class BandedStatus:
    """A status with G estimated within bands of predicted risk, so that censoring may depend on the prediction."""

    status: Status
    bands: list[tuple[Ints, FollowUp]]

    def through_weights(self, amounts: Floats) -> Floats:
        influence = np.zeros(len(amounts))
        for rows, follow_up in self.bands:
            influence[rows] = follow_up.through_weights(amounts[rows], self.status.time)
        return influence


def banded_status(outcomes: Outcomes, event_free: Floats, time: float) -> BandedStatus | None:
    """Use as many quantile bands as size and follow-up allow; None when follow-up has run out even for a single one."""
    for count in range(int(np.clip(len(outcomes) // MIN_BAND, 1, MAX_BANDS)), 0, -1):
        band = np.searchsorted(np.quantile(event_free, np.arange(1, count) / count), event_free)
        members = (np.flatnonzero(band == number) for number in np.unique(band))
        bands, weights = [(rows, FollowUp(outcomes.take(rows))) for rows in members], np.zeros(len(outcomes))
        for rows, follow_up in bands:
            if (status := follow_up.status(time)) is None:
                break
            weights[rows] = status.weights
        else:
            controls = outcomes.time > time
            return BandedStatus(Status(time, outcomes.event & ~controls, controls, weights), bands)
    return None


def _log_derivatives(curve: StepFunction, amounts: Floats) -> tuple[Floats, Floats]:
    """Derivatives by a patient's weight of the sum, over the curve's steps, of amount * -log(1 - ended / at risk).

    The first, at [j], is the part from outliving the first j steps; the second is the part from ending at step j.
    """
    ended = amounts / np.maximum(curve.at_risk, 1)
    outlived = -ended * curve.ended / np.maximum(curve.at_risk - curve.ended, 1)
    return np.append(0.0, np.cumsum(outlived)), ended
