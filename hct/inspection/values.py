"""Which measured values matter: what a prognosis on a later day loses without each, given all the others."""

import math
from dataclasses import replace

import numpy as np

from hct.cohort import Cohort
from hct.inspection.importance import Importance, importances
from hct.models import Model

PREDICTIONS = 12_000  # at most, for all values together


def value_importances(model: Model, cohort: Cohort, day: float) -> tuple[Importance, ...]:
    """For the main outcome, among patients who are at risk of it on that day."""
    if cohort.study.measuring is None:
        return ()
    names = cohort.study.measuring.names
    sample = cohort.take(slice(None, None, math.ceil(len(cohort) * (1 + len(names)) / PREDICTIONS)))
    copies = sample.patients.take(np.repeat(np.arange(len(sample)), 1 + len(names))).on(day)
    assert copies.measurements is not None
    is_withheld = np.tile(np.eye(1 + len(names), dtype=bool)[:, 1:], (len(sample), 1))  # the first copy has them all
    forecast = model.forecast(replace(copies, measurements=copies.measurements.without(is_withheld)), np.empty(0))
    risks = forecast.risks[:, 0].reshape(len(sample), 1 + len(names))
    return importances(names, sample.outcomes.subdistribution(1), risks[:, 0], risks[:, 1:])
