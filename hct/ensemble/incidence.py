"""From the causes' hazards to cumulative incidences that, with the event-free probability, sum to 1.

In each interval of time the hazards are constant. The event-free probability S falls by its share
1 - exp(-total hazard), and each cause gets that fall in proportion to its own hazard:

    F_k(t) = sum over intervals up to t of (fall in S) * (hazard of cause k) / (total hazard)

This is the product integral of Aalen and Johansen (Scandinavian Journal of Statistics, 1978), and is exact for hazards
that are constant in each interval. So the answer at one time does not depend on which other times are asked for.
"""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats
from hct.cohort import Outcomes
from hct.ensemble.calibration import Hazards, hazard_steps, knot_times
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
        grid = np.union1d(knots[knots <= times.max(initial=0)], times)
        steps = [np.diff(np.interp(grid, knots, own), prepend=0).clip(0) for own in self.cumulative_hazards]
        next_knot = knots[np.searchsorted(knots, grid).clip(max=len(knots) - 1)]
        periods = [None if own is None else own.period_of(next_knot) for own in hazards]
        wanted = np.searchsorted(grid, times)

        found = np.empty((patients, 1 + len(hazards), len(times)))
        block = max(1, BLOCK_CELLS // (len(grid) * len(hazards)))
        for start in range(0, patients, block):
            rows = slice(start, min(start + block, patients))
            by_cause = np.empty((len(hazards), len(grid), rows.stop - start))
            for cause, (own, period, step) in enumerate(zip(hazards, periods, steps, strict=True)):
                by_cause[cause] = step[:, None] * (1.0 if own is None else own.relative[period, rows])
            found[rows] = _integrate(by_cause)[:, wanted].transpose(2, 0, 1)
        return found


def fit_baseline(outcomes: Outcomes, causes: int) -> Baseline:
    """Between two knots, the all-cause hazard is shared out as the Aalen-Johansen incidences rise."""
    curve, knots = kaplan_meier(outcomes), knot_times(outcomes)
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


def _integrate(hazards: Floats) -> Floats:
    """From each interval's hazards [causes, intervals, patients] to [1 + causes, intervals, patients] at their ends."""
    event_free = np.exp(-np.cumsum(hazards.sum(axis=0), axis=0))
    falls = -np.diff(event_free, axis=0, prepend=1)
    incidences = np.cumsum(falls * _shares(hazards), axis=1).clip(max=1)
    return np.concatenate([event_free[None], incidences])


def _shares(by_cause: Floats) -> Floats:
    total = by_cause.sum(axis=0)
    return by_cause / np.where(total > 0, total, 1)
