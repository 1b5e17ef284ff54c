"""The later days of a bundle of format 3: a second ensemble, with the day and the events so far as more features.

A patient whose history is unknown stands in both states of an event, weighted by how common each was on that day.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hct.arrays import Floats
from hct.cohort import Patients, Study
from hct.cohort.clock import Clock
from hct.course.states import EventFacts
from hct.ensemble import Ensemble, Predictions
from hct.members.averaging import Imputations, Unknown
from hct.models import Forecast, Model
from hct.models.direct import Direct
from hct.models.members import MemberFits, Members
from hct.models.protocol import times_of, weighted_mean
from hct.models.trained import DirectModel, Knots, Scope, hazard_knots
from hct.record import Record
from hct.screening.cautions import Screen

DAY = "(day)"
MEMORY = 1 / 3  # of the time to the last landmark, in which an event's recency falls to 1/e
LEAST_WEIGHT = 0.01  # a less likely state of an unknown history is not predicted


class EventCourse(Record):
    """How one event came among the training patients, on each day of the grid."""

    name: str
    prevalence: tuple[float, ...]  # among those at risk whose status is known
    recency: tuple[float, ...]  # the mean, of those who have had it
    onsets: tuple[float, ...]  # the share of all onsets up to the last day that has come
    is_learned: bool
    unrecorded: dict[str, tuple[str | float, ...]] = {}

    @property
    def facts(self) -> EventFacts:
        return EventFacts(name=self.name, is_learned=self.is_learned, unrecorded=self.unrecorded)


class Days(Record):
    """What turns a history into features."""

    days: tuple[float, ...]  # from the entry to the last landmark
    clock: Clock
    events: tuple[EventCourse, ...]

    def states(self, patients: Patients) -> Imputations:
        """The patients' rows on their days. One whose history is known has a single row, of weight 1."""
        patient = np.arange(len(patients))
        weight = np.ones(len(patients))
        columns: dict[str, Floats] = {DAY: np.asarray(patients.day)}
        for event in self.events:
            if not event.is_learned:
                continue
            probability, recency = self._has_come(event, patients)
            recency = recency[patient]
            # Each row becomes two, without the event and with it. One stays if it is likely enough, or the likelier.
            of_state = np.column_stack([1 - probability, probability])[patient]
            weights = weight[:, None] * of_state
            is_kept = (weights >= LEAST_WEIGHT) | (of_state >= 0.5)
            row, happened = np.nonzero(is_kept)
            patient = patient[row]
            weight = (weights / (of_state * is_kept).sum(axis=1)[:, None])[is_kept]
            columns = {name: values[row] for name, values in columns.items()}
            columns[f"({event.name})"] = happened.astype(np.float64)
            columns[f"({event.name}, recency)"] = recency[row] * happened
            columns[f"({event.name}, early days)"] = np.exp(-columns[DAY] / (MEMORY * self.days[-1])) * happened
        return Imputations(patients.features.iloc[patient].reset_index(drop=True).assign(**columns), patient, weight)

    def _has_come(self, course: EventCourse, patients: Patients) -> tuple[Floats, Floats]:
        """The probability that each patient has had the event by their day; and its recency if so."""
        event = patients.history.events[course.name]
        day = np.asarray(patients.day)
        status = event.status(day, self.clock)
        prevalence = np.interp(day, self.days, course.prevalence)
        usual_recency = np.interp(day, self.days, course.recency)
        by_day = np.interp(day, self.days, course.onsets)
        # Only the onsets after the patient was last looked at could have been missed.
        seen = np.interp(np.where(np.isnan(event.until), -1, event.until), self.days, course.onsets, left=0)
        missed = prevalence * (1 - seen / np.maximum(by_day, 1e-9)).clip(0, 1)
        if_unknown = missed / np.maximum(missed + 1 - prevalence, 1e-9) * course.facts.applies_to(patients.features)
        recency = np.exp(np.minimum(event.onset - day, 0) / (MEMORY * self.days[-1]))
        return np.where(np.isnan(status), if_unknown, status), np.where(status == 1, recency, usual_recency)


class LaterStage(MemberFits):
    """As it is stored: the ensemble of all later days, or the Cox model of one landmark."""

    ensemble: Ensemble
    course: Days

    def forecast(self, members: Members, patients: Patients, times: Floats, unknown: Sequence[Unknown]) -> Forecast:
        """`members` are any of the same bundle, since they share its fitted models."""
        states = self.course.states(patients)
        rows = replace(patients.take(states.patient), features=states.features)
        since = (times_of(times, states.patient) - np.asarray(rows.day)[:, None]).clip(min=0)
        unknown = [replace(value, rows=value.rows[states.patient]) for value in unknown]
        forecast = replace(members, fitted=self).forecast(_WithContext(self.ensemble), rows, since, unknown)
        return weighted_mean([(forecast, states.patient, states.weight)], len(patients))


@dataclass(frozen=True)
class LaterDaysModel:
    """A `TrainedModel`: the direct model at the transplant, and the second ensemble on any later day."""

    direct: DirectModel
    later: LaterStage
    landmark_cox: dict[float, Model]

    @staticmethod
    def of(direct: DirectModel, stages: Sequence[LaterStage], study: Study, screen: Screen) -> "LaterDaysModel":
        later, *by_landmark = stages
        landmark_cox: dict[float, Model] = {
            landmark.time: _LandmarkCox(stage, direct.members, screen, later.course.days[-1])
            for landmark, stage in zip(study.landmarks, by_landmark, strict=False)
        }
        return LaterDaysModel(direct, later, landmark_cox)

    def scope(self) -> Scope:
        course = self.later.course
        events = tuple(event.facts for event in course.events)
        return Scope(self.direct.ensemble.limit, course.days[-1], events)

    def forecast(self, patients: Patients, times: Floats, unknown: Sequence[Unknown] = ()) -> Forecast:
        if patients.day is None:
            return self.direct.forecast(patients, times, unknown)
        return self.later.forecast(self.direct.members, patients, times, unknown)

    def knots(self, day: Floats | None) -> Knots:
        if day is None:
            return self.direct.knots(day)
        return Knots(hazard_knots(self.later.ensemble) + day[:, None], is_log_linear=True)

    def rivals(self) -> dict[float, Model]:
        return self.landmark_cox


@dataclass(frozen=True)
class _LandmarkCox:
    """In format 3 it is made of members, so it takes the features as they are after screening."""

    stage: LaterStage
    members: Members
    screen: Screen
    last_day: float

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        screening = self.screen(patients)
        day = np.minimum(np.asarray(patients.day), self.last_day)
        return self.stage.forecast(self.members, screening.applied_to(patients).on(day), times, screening.unknown)


@dataclass(frozen=True)
class _WithContext:
    """The calibration takes the day and the events' flags beside the members."""

    ensemble: Ensemble

    def forecast(self, members: Predictions, patients: Patients, times: Floats) -> Forecast:
        names = (name for cause in self.ensemble.causes if cause for name in cause.context)
        context = {name: patients.columns.numbers[name] for name in names}
        return Direct(self.ensemble).forecast({**members, **context}, patients, times)
