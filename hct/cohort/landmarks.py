"""A patient on a later day: the baseline features, the day, and for each event whether it has come and how recently.

An event can mean more in the first weeks than later, so each also has a term that fades with the day.

One model is learned for all days, from a row for each patient on each of several (van Houwelingen's landmark
supermodel, Scandinavian Journal of Statistics, 2007). Nothing here reads what happened after the day.

No model sees that an event's status is unknown, since that is recorded later and can tell the future. Such a patient
stands in both states, weighted by how common each is on that day.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Feature, Outcomes, Patients
from hct.cohort.averaging import StandIns
from hct.cohort.clock import Clock
from hct.cohort.encoding import FEW_PATIENTS, FEW_VALUES
from hct.cohort.history import Event
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError
from hct.record import Record

DAY = "(day)"
DAYS_PER_PATIENT = 6
MOST_ROWS = 60_000  # a larger cohort gives each patient fewer days, and at least one
GRID_DAYS = 25
MEMORY = 1 / 3  # of the time to the last landmark, in which an event's recency falls to 1/e
LEAST_WEIGHT = 0.01  # a less likely state of an unknown history is not predicted
UNRECORDED = 0.95  # of a level's patients, for an event that does not apply to them


class EventCourse(Record):
    """How one event came among the training patients, on each day of the grid."""

    name: str
    prevalence: tuple[float, ...]  # among those at risk whose status is known
    recency: tuple[float, ...]  # the mean, of those who have had it
    onsets: tuple[float, ...]  # the share of all onsets up to the last day that has come
    is_learned: bool  # whether enough patients at risk had it
    # A feature and its levels for which the event is never recorded, as relapse is not for a non-malignant disease.
    unrecorded: dict[str, tuple[str | float, ...]] = {}

    def applies_to(self, features: pd.DataFrame) -> Bools:
        applies = np.ones(len(features), dtype=bool)
        for name, levels in self.unrecorded.items():
            applies &= ~features[name].isin(levels).to_numpy()
        return applies


class Course(Record):
    """What turns a history into features."""

    days: tuple[float, ...]  # from the entry to the last landmark
    clock: Clock
    events: tuple[EventCourse, ...]

    @property
    def context(self) -> tuple[str, ...]:
        """The columns that change the shape of a patient's curve, and not just its level."""
        return (DAY, *(f"({own.name})" for own in self.events if own.is_learned))

    def states(self, patients: Patients) -> StandIns:
        """The patients' rows on their days. One whose history is known has a single row, of weight 1."""
        assert patients.day is not None
        patient, weight = np.arange(len(patients)), np.ones(len(patients))
        columns: dict[str, Floats] = {DAY: np.asarray(patients.day)}
        for own in filter(lambda own: own.is_learned, self.events):
            chance, recency = (part[patient] for part in self._chance(own, patients))
            # A state stays if it is likely enough, or is the likelier of the two.
            chances = np.column_stack([1 - chance, chance])
            is_kept = (weight[:, None] * chances >= LEAST_WEIGHT) | (chances >= 0.5)
            row, happened = np.nonzero(is_kept)
            patient, weight = (
                patient[row],
                (weight[:, None] * chances / (chances * is_kept).sum(axis=1)[:, None])[is_kept],
            )
            columns = {name: values[row] for name, values in columns.items()}
            columns[f"({own.name})"] = happened.astype(np.float64)
            columns[f"({own.name}, recency)"] = recency[row] * happened
            columns[f"({own.name}, early days)"] = np.exp(-columns[DAY] / (MEMORY * self.days[-1])) * happened
        if taken := sorted(columns.keys() & set(patients.features.columns)):
            raise InputError(f"A later prognosis has a column {taken[0]!r} of its own. Rename that feature.")
        features = patients.features if len(patient) == len(patients) else patients.features.iloc[patient]
        return StandIns(features.reset_index(drop=True).assign(**columns), patient, weight)

    def recency(self, event: Event, day: Floats | float) -> Floats:
        """From 1 on the day of the onset towards 0."""
        return np.exp(np.minimum(event.onset - day, 0) / (MEMORY * self.days[-1]))

    def _chance(self, own: EventCourse, patients: Patients) -> tuple[Floats, Floats]:
        """That each patient has had the event by their day; and its recency if so."""
        event, day = patients.history.events[own.name], np.asarray(patients.day)
        status = event.status(day, self.clock)
        usual, recency, by_day = (np.interp(day, self.days, one) for one in (own.prevalence, own.recency, own.onsets))
        # Only the onsets after the patient was last looked at could have been missed.
        seen = np.interp(np.where(np.isnan(event.until), -1, event.until), self.days, own.onsets, left=0)
        missed = usual * (1 - seen / np.maximum(by_day, 1e-9)).clip(0, 1)
        chance = missed / np.maximum(missed + 1 - usual, 1e-9) * own.applies_to(patients.features)
        return np.where(np.isnan(status), chance, status), np.where(status == 1, self.recency(event, day), recency)


def describe_course(cohort: Cohort) -> Course:
    """No outcome enters it, apart from who is still at risk."""
    study = cohort.study
    days = np.linspace(study.start, study.landmarks[-1].time, GRID_DAYS)
    course, events = Course(days=tuple(days), clock=study.clock, events=()), []
    for name in (one.name for one in study.intermediate_events):
        event, had, known, recency = cohort.patients.history.events[name], [], [], []
        for day in days:
            status = np.where(cohort.is_at_risk(day), event.status(day, study.clock), np.nan)
            had.append(np.count_nonzero(status == 1))
            known.append(np.count_nonzero(~np.isnan(status)))
            recency.append(course.recency(event, day)[status == 1].mean() if had[-1] >= FEWEST_SHOWN else 0.5)
        onsets = np.sort(event.onset[event.onset <= days[-1]])
        own = EventCourse(
            name=name,
            prevalence=tuple(np.round(had / np.maximum(known, 1), 2)),
            recency=tuple(np.round(recency, 2)),
            onsets=tuple(np.round(onsets.searchsorted(days, side="right") / max(len(onsets), 1), 2)),
            is_learned=max(had) >= FEW_PATIENTS,
            unrecorded=_unrecorded(cohort.patients.features, np.isnan(event.onset)),
        )
        events.append(own)
    return Course(days=course.days, clock=course.clock, events=tuple(events))


def later_rows(cohort: Cohort, course: Course, rng: np.random.Generator) -> list[Cohort]:
    """The rows of each later stage: those of all days, and then those of each landmark's Cox model."""
    everyone, rows = np.arange(len(cohort)), [_rows(cohort, course, *_spread_days(cohort, course, rng), rng)]
    days = (np.full(len(cohort), landmark.time) for landmark in cohort.study.landmarks)
    return rows + [_with_flags_only(_rows(cohort, course, everyone, day, rng)) for day in days]


def _spread_days(cohort: Cohort, course: Course, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Patients and days to learn from. Each patient's days are evenly spaced, from a start of their own."""
    count = int(np.clip(MOST_ROWS // len(cohort), 1, DAYS_PER_PATIENT))
    # They reach a little past the last landmark, so that it does not lie at the edge of what was learned.
    shares = (np.arange(count) + rng.random((len(cohort), 1))) / count * 1.1
    days = course.days[0] + shares * (course.days[-1] - course.days[0])
    return np.repeat(np.arange(len(cohort)), count), days.ravel()


def _rows(cohort: Cohort, course: Course, patient: Ints, days: Floats, rng: np.random.Generator) -> Cohort:
    """A row for each of these patients who is still at risk on that day, with the time counted from it.

    An unknown history is drawn from its states.
    """
    at_risk = course.clock.is_after(cohort.outcomes.time[patient], days)
    patient, days = patient[at_risk], days[at_risk]
    rows = cohort.take(patient)
    states = course.states(rows.patients.on(days))
    drawn = np.cumsum(states.weight).searchsorted(np.arange(len(rows)) + rng.uniform(0.001, 0.999, len(rows)))
    features = states.features.iloc[drawn].reset_index(drop=True)
    names, flags = features.columns[len(rows.study.features) :], course.context[1:]
    added = (Feature(name=name, kind="number", declared=True, is_moving=name not in flags) for name in names)
    return Cohort(
        rows.study.model_copy(update={"features": (*rows.study.features, *added)}),
        Patients(rows.patients.ids, features, rows.patients.groups),
        Outcomes(rows.outcomes.time - days, rows.outcomes.event, rows.outcomes.cause),
        patient=patient,
    )


def _with_flags_only(rows: Cohort) -> Cohort:
    """The rows of one day as the usual landmark Cox model takes them: without the day, and without recency."""
    kept = tuple(one for one in rows.study.features if not one.is_moving)
    patients = replace(rows.patients, features=rows.patients.features[[one.name for one in kept]])
    return replace(rows, study=rows.study.model_copy(update={"features": kept}), patients=patients)


def _unrecorded(features: pd.DataFrame, is_unknown: Bools) -> dict[str, tuple[str | float, ...]]:
    best: dict[str, tuple[str | float, ...]] = {}
    most = FEWEST_SHOWN
    for name, column in features.items() if is_unknown.sum() > most else ():
        if isinstance(column.dtype, pd.CategoricalDtype) or column.nunique() <= FEW_VALUES:
            levels = pd.Series(is_unknown).groupby(column, observed=True).agg(["mean", "size"])
            levels = levels[(levels["mean"] >= UNRECORDED) & (levels["size"] >= FEWEST_SHOWN)]
            if levels["size"].sum() > most:
                best, most = {str(name): tuple(levels.index.tolist())}, levels["size"].sum()
    return best
