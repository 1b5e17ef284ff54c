"""The later days of a bundle of format 3: a second ensemble, with the day and the events so far as more features.

A patient whose history is unknown stands in both states of an event, weighted by how common each was on that day.
"""

from dataclasses import dataclass, replace

import numpy as np

from hct.arrays import Floats
from hct.cohort import Patients
from hct.cohort.clock import Clock
from hct.course.states import EventFacts
from hct.ensemble import Ensemble, Predictions
from hct.members.averaging import StandIns, Unknown
from hct.models import Forecast
from hct.models.direct import Direct
from hct.models.members import MemberFits, Members
from hct.models.protocol import times_of, weighted_mean
from hct.record import Record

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
        return EventFacts(
            name=self.name, is_learned=self.is_learned, prevalence=self.prevalence[-1], unrecorded=self.unrecorded
        )


class Days(Record):
    """What turns a history into features."""

    days: tuple[float, ...]  # from the entry to the last landmark
    clock: Clock
    events: tuple[EventCourse, ...]

    def states(self, patients: Patients) -> StandIns:
        """The patients' rows on their days. One whose history is known has a single row, of weight 1."""
        patient, weight = np.arange(len(patients)), np.ones(len(patients))
        columns: dict[str, Floats] = {DAY: np.asarray(patients.day)}
        for event in (one for one in self.events if one.is_learned):
            chance, recency = (part[patient] for part in self._chance(event, patients))
            # A state stays if it is likely enough, or is the likelier of the two.
            chances = np.column_stack([1 - chance, chance])
            is_kept = (weight[:, None] * chances >= LEAST_WEIGHT) | (chances >= 0.5)
            row, happened = np.nonzero(is_kept)
            patient = patient[row]
            weight = (weight[:, None] * chances / (chances * is_kept).sum(axis=1)[:, None])[is_kept]
            columns = {name: values[row] for name, values in columns.items()}
            columns[f"({event.name})"] = happened.astype(np.float64)
            columns[f"({event.name}, recency)"] = recency[row] * happened
            columns[f"({event.name}, early days)"] = np.exp(-columns[DAY] / (MEMORY * self.days[-1])) * happened
        return StandIns(patients.features.iloc[patient].reset_index(drop=True).assign(**columns), patient, weight)

    def _chance(self, course: EventCourse, patients: Patients) -> tuple[Floats, Floats]:
        """That each patient has had the event by their day; and its recency if so."""
        event, day = patients.history.events[course.name], np.asarray(patients.day)
        status, curves = event.status(day, self.clock), (course.prevalence, course.recency, course.onsets)
        usual, usual_recency, by_day = (np.interp(day, self.days, curve) for curve in curves)
        # Only the onsets after the patient was last looked at could have been missed.
        seen = np.interp(np.where(np.isnan(event.until), -1, event.until), self.days, course.onsets, left=0)
        missed = usual * (1 - seen / np.maximum(by_day, 1e-9)).clip(0, 1)
        chance = missed / np.maximum(missed + 1 - usual, 1e-9) * course.facts.applies_to(patients.features)
        recency = np.exp(np.minimum(event.onset - day, 0) / (MEMORY * self.days[-1]))
        return np.where(np.isnan(status), chance, status), np.where(status == 1, recency, usual_recency)


class LaterStage(MemberFits):
    """The first is that of all later days. Each of the others is the Cox model of one landmark."""

    ensemble: Ensemble
    course: Days

    def forecast(self, members: Members, patients: Patients, times: Floats, unknown: tuple[Unknown, ...]) -> Forecast:
        states = self.course.states(patients)
        rows = replace(patients.take(states.patient), features=states.features)
        since = (times_of(times, states.patient) - np.asarray(rows.day)[:, None]).clip(min=0)
        unknown = tuple(replace(one, rows=one.rows[states.patient]) for one in unknown)
        forecast = members.forecast(_WithContext(self.ensemble), rows, since, unknown)
        return weighted_mean([(forecast, states.patient, states.weight)], len(patients))


@dataclass(frozen=True)
class _WithContext:
    """The calibration takes the day and the events' flags beside the members."""

    ensemble: Ensemble

    def forecast(self, members: Predictions, patients: Patients, times: Floats) -> Forecast:
        names = (name for cause in self.ensemble.causes if cause for name in cause.context)
        context = {name: patients.columns.numbers[name] for name in names}
        return Direct(self.ensemble).forecast({**members, **context}, patients, times)
