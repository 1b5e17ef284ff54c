"""The kinds of trained model. A bundle holds one, and asks each kind the same questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hct.arrays import Floats
from hct.cohort import Patients, Study
from hct.course.measured import MeasuredEffects
from hct.course.states import EventFacts
from hct.ensemble import Ensemble
from hct.members.averaging import Unknown
from hct.models.course import Course, CourseHead
from hct.models.direct import Direct
from hct.models.landmark_cox import LandmarkCox, LandmarkCoxModel
from hct.models.members import Members
from hct.models.protocol import Forecast, Model


@dataclass(frozen=True)
class Scope:
    """What a model can be asked. By default that is the day of the transplant, from the features alone."""

    limit: float  # follow-up supports the times below this one
    last_day: float | None = None  # on which it gives a later prognosis
    events: tuple[EventFacts, ...] = ()  # those that a later prognosis takes
    measured: MeasuredEffects | None = None


@dataclass(frozen=True)
class Knots:
    """The times between which a survival curve is linear, or else its logarithm is."""

    times: Floats  # the same for all patients, or [patients, knots]
    is_log_linear: bool


class TrainedModel(Protocol):
    def scope(self) -> Scope: ...

    def forecast(self, patients: Patients, times: Floats, unknown: Sequence[Unknown] = ()) -> Forecast:
        """As a `Model` gives it, averaged over the `unknown` values. The patients' days are within the scope."""

    def knots(self, day: Floats | None) -> Knots:
        """Of the curves from each patient's day, or from the transplant."""

    def rivals(self) -> dict[float, Model]:
        """The landmark Cox models, by their days."""


@dataclass(frozen=True)
class DirectModel:
    members: Members
    ensemble: Ensemble

    def scope(self) -> Scope:
        return Scope(self.ensemble.limit)

    def forecast(self, patients: Patients, times: Floats, unknown: Sequence[Unknown] = ()) -> Forecast:
        return self.members.forecast(Direct(self.ensemble), patients, times, unknown)

    def knots(self, day: Floats | None) -> Knots:
        return Knots(hazard_knots(self.ensemble), is_log_linear=True)

    def rivals(self) -> dict[float, Model]:
        return {}


@dataclass(frozen=True)
class CourseModel:
    members: Members
    course: Course
    study: Study
    landmark_cox: tuple[LandmarkCox, ...]

    def scope(self) -> Scope:
        course = self.course
        last_day = float(np.nextafter(course.limit, 0))
        return Scope(course.limit, last_day, course.hazards.states.events, course.measured)

    def forecast(self, patients: Patients, times: Floats, unknown: Sequence[Unknown] = ()) -> Forecast:
        return self.members.forecast(CourseHead(self.course, self.study), patients, times, unknown)

    def knots(self, day: Floats | None) -> Knots:
        times = np.array(self.course.hazards.states.knots)
        if day is not None:
            times = np.maximum(times, day[:, None])
        return Knots(times, is_log_linear=False)

    def rivals(self) -> dict[float, Model]:
        return {cox.day: LandmarkCoxModel(cox, self.course, self.study) for cox in self.landmark_cox}


def hazard_knots(ensemble: Ensemble) -> Floats:
    """The times between which an ensemble's hazards are constant."""
    if ensemble.baseline:
        return np.append(ensemble.baseline.times, np.inf)
    [only_cause] = ensemble.causes
    assert only_cause is not None
    return np.append(only_cause.calibration.cumulative_hazard.x, np.inf)
