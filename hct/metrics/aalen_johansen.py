"""The Aalen-Johansen estimate of a cause's cumulative incidence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hct.arrays import Floats
from hct.cohort import Outcomes
from hct.metrics.kaplan_meier import kaplan_meier


@dataclass(frozen=True)
class CumulativeIncidence:
    """A right-continuous curve: 0 before `times[0]`, `values[i]` from `times[i]`, and level after the last time."""

    times: Floats  # every distinct follow-up time, ascending
    values: Floats

    def __call__(self, times: ArrayLike) -> Floats:
        return np.append(0.0, self.values)[np.searchsorted(self.times, np.asarray(times), side="right")]


def aalen_johansen(outcomes: Outcomes, cause: int = 1) -> CumulativeIncidence:
    """Estimate the probability of having had one cause by each time, when other causes can come first.

    At each time, the Kaplan-Meier probability of having been free of every cause until then is multiplied by the
    share of the patients at risk who have this cause. The curve is the running sum (Aalen and Johansen, Scandinavian
    Journal of Statistics, 1978). It assumes that censoring says nothing about a patient's risk.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up. At a shared time, events come before censorings.
    cause : int, default 1
        A value of `outcomes.cause`.

    Returns
    -------
    CumulativeIncidence
        Call it with times. All causes' curves and the Kaplan-Meier curve sum to 1.
    """
    curve = kaplan_meier(outcomes)
    events = np.bincount(curve.places, weights=outcomes.cause == cause)
    free_before = np.append(1.0, curve.values[:-1])
    return CumulativeIncidence(curve.times, np.cumsum(free_before * events / curve.at_risk).clip(max=1))
