"""Which measured values matter: what a prognosis on a later day loses without each, given all the others."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from hct.cohort import Cohort
from hct.inspection.importance import Importance, importances
from hct.models import Model

PREDICTIONS = 12_000  # at most, for all values together


class ValueImportance(Importance):
    direction: float  # the rank correlation of the last result with what the value adds to the risk; 0 for labels


def value_importances(model: Model, cohort: Cohort, day: float) -> tuple[ValueImportance, ...]:
    """For the main outcome, among patients who are at risk of it on that day."""
    if (measuring := cohort.study.measuring) is None:
        return ()
    names = measuring.names
    sample = cohort.take(slice(None, None, math.ceil(len(cohort) * (1 + len(names)) / PREDICTIONS)))
    copies = sample.patients.take(np.repeat(np.arange(len(sample)), 1 + len(names))).on(day)
    assert sample.patients.measurements is not None
    assert copies.measurements is not None
    is_withheld = np.tile(np.eye(1 + len(names), dtype=bool)[:, 1:], (len(sample), 1))  # the first copy has them all
    forecast = model.forecast(replace(copies, measurements=copies.measurements.without(is_withheld)), np.empty(0))
    risks = forecast.risks[:, 0].reshape(len(sample), 1 + len(names))
    last_results, _ = sample.patients.measurements.as_of(day, cohort.study.clock).last()
    directions = {}
    for place, value in enumerate(measuring.values):
        pairs = pd.DataFrame(
            {"result": last_results[:, measuring.first_series[place]], "added": risks[:, 0] - risks[:, 1 + place]}
        )
        correlation = pairs.corr("spearman").fillna(0).to_numpy()[0, 1]
        directions[value.name] = 0.0 if value.labels else float(correlation)
    found = importances(names, sample.outcomes.subdistribution(1), risks[:, 0], risks[:, 1:])
    return tuple(ValueImportance(**dict(importance), direction=directions[importance.feature]) for importance in found)
