"""Where a patient's measurements are missing, old, or far from those of training."""

from collections.abc import Iterator

import numpy as np

from hct.arrays import Bools, Floats
from hct.cohort import Patients, Study
from hct.cohort.measurements import MeasuredValue
from hct.course.summaries import Summaries
from hct.screening.cautions import Concern, Finding

FAR = 0.5  # training ranges. Results have long tails, and a new patient's often lie a little beyond the old ones
FAR_BELOW = 3  # times less than the lowest, which a range from near 0 would not show


def measurement_findings(study: Study, summaries: Summaries, patients: Patients) -> Iterator[Finding]:
    measuring = study.measuring
    if measuring is None or patients.measurements is None:
        return
    day = np.broadcast_to(study.day_of(patients.day), len(patients))
    known = patients.measurements.as_of(day, study.clock)
    has_none = known.counts == 0
    reason = "The patient has no measurement by that day, so the prognosis is that without measurements."
    yield Finding(has_none & ((day > 0) | (0 in summaries.usual_from)), reason, concern=Concern.BLANK)
    ages = day[:, None] - known.last()[1]
    is_lacking = summaries.is_lacking(ages, day)
    is_stale = summaries.is_stale(ages)
    patient, row = known.rows()
    for place, value in enumerate(measuring.values):
        name = value.title
        reason = f"{name} has no result by that day, as nearly all training patients had. The prognosis does without."
        yield Finding(is_lacking[:, place] & ~has_none, reason, concern=Concern.BLANK)
        yield Finding(is_stale[:, place], f"The last result of {name} is older than in training, and may not hold now.")
        results = known.results[measuring.first_series[place]][row]
        yield Finding(
            np.bincount(patient, _is_far(value, results.astype(np.float64)), len(patients)) > 0,
            f"{name} has a result far outside the training patients' range, which counts as the nearest seen. Check "
            "the number and its unit.",
        )


def _is_far(value: MeasuredValue, results: Floats) -> Bools:
    if not value.quantiles:
        return np.zeros(len(results), dtype=bool)
    low, *_, high = value.quantiles
    margin = FAR * (high - low)
    lowest = max(low - margin, low / FAR_BELOW) if low >= 0 else low - margin
    return (results < lowest) | (results > high + margin)
