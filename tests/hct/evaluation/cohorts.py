"""Small cohorts on which other libraries' values were frozen."""

import numpy as np

from hct.cohort import Outcomes


def competing_cohort(patients=300):
    """Two causes, in whole months and with rounded risks: ties of every kind, and events at time 0.

    For R, write `time`, `cause` and `risk` to a CSV file and read it as `d`.
    """
    rng = np.random.RandomState(0)  # its stream never changes
    risk = rng.normal(size=patients).round(1)
    first, second = rng.exponential(20 * np.exp(-risk)), rng.exponential(35 * np.exp(0.3 * risk))
    times = np.stack([rng.uniform(0, 50, patients), first, second])
    cause = times.argmin(axis=0)
    return Outcomes(times.min(axis=0).round(), cause > 0, cause), risk
