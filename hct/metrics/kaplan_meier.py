"""Kaplan-Meier estimates of staying event-free, and of staying under follow-up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Outcomes


@dataclass(frozen=True)
class StepFunction:
    """A right-continuous curve: 1 before `times[0]`, `values[i]` from `times[i]`, and level after the last time."""

    times: Floats  # every distinct follow-up time, ascending
    values: Floats
    at_risk: Floats  # the patients who could have ended at each time
    ended: Floats  # those who did
    places: Ints  # each patient's own time among `times`

    @property
    def at_patients_times(self) -> Floats:
        return self.values[self.places]

    def __call__(self, times: ArrayLike) -> Floats:
        return np.append(1.0, self.values)[np.searchsorted(self.times, np.asarray(times), side="right")]


def kaplan_meier(outcomes: Outcomes) -> StepFunction:
    """Estimate the probability of no event up to and including each time (Kaplan and Meier, JASA, 1958).

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up. An event of any cause counts. Censoring must say nothing about a patient's risk.

    Returns
    -------
    StepFunction
        Call it with times.
    """
    times, places = np.unique(outcomes.time, return_inverse=True)
    at_risk, events, _ = _life_table(places, outcomes.event)
    return _product_limit(times, places, at_risk, events)


def censoring_curve(outcomes: Outcomes) -> StepFunction:
    """P(not censored up to and including t). At a shared time the events come first, so they cannot be censored."""
    times, places = np.unique(outcomes.time, return_inverse=True)
    at_risk, events, censored = _life_table(places, outcomes.event)
    return _product_limit(times, places, at_risk - events, censored)


def _life_table(places: Ints, event: Bools) -> tuple[Floats, Floats, Floats]:
    """The patients at risk, the events and the censorings at each time."""
    leaving = np.bincount(places)
    events = np.bincount(places, weights=event).astype(np.float64)
    return np.cumsum(leaving[::-1], dtype=np.float64)[::-1], events, leaving - events


def _product_limit(times: Floats, places: Ints, at_risk: Floats, ended: Floats) -> StepFunction:
    values = np.cumprod(1 - ended / np.maximum(at_risk, 1), dtype=np.float64)
    return StepFunction(times, values, at_risk, ended, places)
