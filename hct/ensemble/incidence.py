"""From the causes' hazards to cumulative incidences that, with the event-free probability, sum to 1.

In each interval of time the hazards are constant. The event-free probability S falls by its share
1 - exp(-total hazard), and each cause gets that fall in proportion to its own hazard:

    F_k(t) = sum over intervals up to t of (fall in S) * (hazard of cause k) / (total hazard)

This is the product integral of Aalen and Johansen (Scandinavian Journal of Statistics, 1978), and is exact for hazards
that are constant in each interval. So the answer at one time does not depend on which other times are asked for.
"""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.ensemble.calibration import Hazards, Polyline, hazard_steps, knot_times
from hct.metrics.kaplan_meier import kaplan_meier
from hct.record import Record

BLOCK_CELLS = 500_000  # patients times intervals times causes at a time, which stay in the processor's cache


class Baseline(Record):
    """The cohort's own hazards. Patients whose relative hazards are 1 get the Aalen-Johansen curves, ties included."""

    times: tuple[float, ...]  # from 0
    cumulative_hazards: tuple[tuple[float, ...], ...]  # [causes, times]; linear between the times

    def probabilities(self, hazards: Sequence[Hazards | None], patients: int, times: Floats) -> Floats:
        """[patients, 1 + causes, times]. A cause without `hazards` has the cohort's for every patient."""
        knots = np.array(self.times)
        causes = len(hazards)
        knots = knots[: knots.searchsorted(times.max(initial=0)) + 1]
        cumulative = np.array(self.cumulative_hazards)[:, : len(knots)]
        steps = np.diff(cumulative, prepend=0).clip(0)  # [causes, intervals], each of which ends at its knot
        periods = [None if of_cause is None else of_cause.period_of(knots) for of_cause in hazards]
        interval = knots.searchsorted(times).clip(max=len(knots) - 1)
        start = np.append(-1.0, knots)[interval]
        part = ((times - start) / (knots[interval] - start)).clip(max=1)  # of its interval, by each time
        interval, part = (np.broadcast_to(array, (patients, times.shape[-1])) for array in (interval, part))

        found = np.empty((patients, 1 + causes, times.shape[-1]))
        block = max(1, BLOCK_CELLS // (len(knots) * causes))
        for first in range(0, patients, block):
            rows = slice(first, min(first + block, patients))
            by_cause = np.empty((causes, len(knots), rows.stop - first))
            for cause, (of_cause, period, step) in enumerate(zip(hazards, periods, steps, strict=True)):
                by_cause[cause] = step[:, None] * (1.0 if of_cause is None else of_cause.relative[period, rows])
            found[rows] = _integrate(by_cause, interval[rows].T, part[rows].T).transpose(2, 0, 1)
        return found

    def proportional(self, log_hazards: Sequence[Floats] | Floats, times: Floats) -> Floats:
        """The same under proportional hazards, which is one period of constant relative hazard for each cause."""
        hazards = [Hazards(np.exp(logs)[None], Polyline(x=(0,), y=(0,)), np.array([0, np.inf])) for logs in log_hazards]
        return self.probabilities(hazards, len(log_hazards[0]), times)


def fit_baseline(outcomes: Outcomes, causes: int) -> Baseline:
    """Between two knots, the all-cause hazard is shared out as the Aalen-Johansen incidences rise."""
    curve = kaplan_meier(outcomes)
    knots = knot_times(outcomes)
    steps = hazard_steps(curve)
    falls = np.exp(steps - np.cumsum(steps)) * -np.expm1(-steps)
    fall_of_patient = (falls / np.maximum(curve.ended, 1))[np.searchsorted(curve.times, outcomes.time)]
    interval = np.searchsorted(knots, outcomes.time)  # patients censored after the last knot are in none
    rises = np.array(
        [
            np.bincount(interval, fall_of_patient * (outcomes.cause == cause), len(knots) + 1)[:-1]
            for cause in range(1, causes + 1)
        ],
        dtype=np.float64,
    )
    total = np.bincount(np.searchsorted(knots, curve.times), steps, len(knots) + 1)[:-1]
    cumulative = np.cumsum(total * _shares(rises), axis=1)
    return Baseline(times=tuple(knots), cumulative_hazards=tuple(map(tuple, cumulative)))


def _integrate(hazards: Floats, interval: Ints, part: Floats) -> Floats:
    """From the hazards [causes, intervals, patients] to [1 + causes, times, patients], some way into an interval."""
    total = hazards.sum(axis=0)
    shares = _shares(hazards)
    before = np.cumsum(np.vstack([np.zeros_like(total[:1]), total]), axis=0)
    free = np.exp(-before)
    rises = -np.diff(free, axis=0) * shares
    so_far = np.cumsum(np.concatenate([np.zeros_like(rises[:, :1]), rises], axis=1), axis=1)
    then = (interval, np.arange(total.shape[1]))
    event_free = np.exp(-(before[then] + total[then] * part))
    incidences = so_far[:, *then] + (free[then] - event_free) * shares[:, *then]
    return np.concatenate([event_free[None], incidences.clip(max=1)])


def _shares(by_cause: Floats) -> Floats:
    total = by_cause.sum(axis=0)
    return by_cause / np.where(total > 0, total, 1)
