"""Kaplan-Meier estimates of staying event-free, and of staying under follow-up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hct.arrays import Floats
from hct.cohort import Outcomes


@dataclass(frozen=True)
class StepFunction:
    """A right-continuous curve: 1 before `times[0]`, `values[i]` from `times[i]`, and level after the last time."""

    times: Floats  # every distinct follow-up time, ascending
    values: Floats
    at_risk: Floats  # the patients who could have ended at each time
    ended: Floats  # those who did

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
    times, at_risk, events, _ = _life_table(outcomes)
    return _product_limit(times, at_risk, events)


def censoring_curve(outcomes: Outcomes) -> StepFunction:
    """P(not censored up to and including t). At a shared time the events come first, so they cannot be censored."""
    times, at_risk, events, censored = _life_table(outcomes)
    return _product_limit(times, at_risk - events, censored)


def _life_table(outcomes: Outcomes) -> tuple[Floats, Floats, Floats, Floats]:
    times, index, leaving = np.unique(outcomes.time, return_inverse=True, return_counts=True)
    events = np.bincount(index, weights=outcomes.event).astype(np.float64)
    return times, np.cumsum(leaving[::-1], dtype=np.float64)[::-1], events, leaving - events


def _product_limit(times: Floats, at_risk: Floats, ended: Floats) -> StepFunction:
    return StepFunction(times, np.cumprod(1 - ended / np.maximum(at_risk, 1), dtype=np.float64), at_risk, ended)
