"""Each patient's survival curve as a function of time, as scikit-survival's scorers expect it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hct.arrays import Floats
from hct.bundle import Answers, Bundle
from hct.cohort import Patients
from hct.cohort.horizons import check_times


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """One patient's probability of being free of every event. A call asks the model nothing more."""

    knots: Floats
    survival: Floats  # at the knots
    is_log_linear: bool  # between them; otherwise it is linear
    entry: float
    limit: float

    def __call__(self, times: ArrayLike) -> Floats:
        at = np.asarray(times, dtype=np.float64)
        check_times(at, self.entry, self.limit)
        if self.is_log_linear:
            log_survival = np.log(self.survival.clip(min=1e-300))
            return np.asarray(np.exp(np.interp(at, self.knots, log_survival)))
        return np.asarray(np.interp(at, self.knots, self.survival))


def survival_curves(bundle: Bundle, patients: Patients) -> tuple[list[SurvivalCurve], Answers]:
    """The curves, and the answers at their knots. The curve of a patient without an answer is NaN."""
    entry = bundle.study.start
    knots = bundle.model.knots(None if patients.day is None else np.nan_to_num(patients.day))
    times = knots.times.clip(np.nextafter(entry, np.inf), np.nextafter(bundle.limit, 0))
    answers = bundle.answer(patients, times)
    survival = answers.shown_probabilities[:, 0]
    by_patient = zip(np.broadcast_to(times, survival.shape), survival, strict=True)
    curves = [SurvivalCurve(at, values, knots.is_log_linear, entry, bundle.limit) for at, values in by_patient]
    return curves, answers
