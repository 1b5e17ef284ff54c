"""What each event does to the prognosis: for those who have had it by a day, the prediction with it and without it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Cohort, Patients
from hct.cohort.history import Event, History
from hct.course.states import EventFacts
from hct.disclosure import FEWEST_SHOWN
from hct.models import Model

PATIENTS = 10_000  # of a larger cohort, who keep a mean within half a point
PAIRS = 600  # of these, who are predicted without the event too. The difference varies far less than the risk
USUAL_DAY = 100


@dataclass(frozen=True)
class EventEffect:
    name: str
    day: float
    horizon: float
    patients: int
    # The mean chance of having come to none of the endings, or of the main outcome if survival is not among several.
    with_event: float
    without_event: float


def event_effects(model: Model, cohort: Cohort, events: tuple[EventFacts, ...]) -> tuple[EventEffect, ...]:
    """On the landmark nearest to day 100, or on that day, and for the last horizon. They are associations."""
    study = cohort.study
    usual = USUAL_DAY * study.clock.day or min(study.horizon_times, default=0) / 2
    day = min((landmark.time for landmark in study.landmarks), key=lambda time: abs(time - usual), default=usual)
    horizon = max(study.horizon_times, default=0)
    followed = [event for event in events if event.is_learned and event.is_state]
    if not (followed and study.start <= day and study.clock.is_after(horizon, day)):
        return ()
    survival = next((outcome.name for outcome in study.outcomes if outcome.events == study.endings), "")

    def chances(patients: Patients) -> Floats:
        forecast = model.forecast(patients, np.array([horizon]))
        return forecast.outcomes.get(survival, forecast).probabilities[:, 0, 0]

    alive = cohort.patients.take(cohort.goes_on_after(day)).on(day)
    had = {
        event.name: np.flatnonzero(alive.history.events[event.name].status(day, study.clock) == 1) for event in followed
    }
    asked = {name: _evenly(rows, PATIENTS) for name, rows in had.items() if len(rows) >= FEWEST_SHOWN}
    if not asked:
        return ()
    as_they_are = np.full(len(alive), np.nan)
    everyone_asked = np.unique(np.concatenate(list(asked.values())))
    as_they_are[everyone_asked] = chances(alive.take(everyone_asked))
    effects = []
    for name, rows in asked.items():
        pairs = _evenly(rows[np.argsort(as_they_are[rows], kind="stable")], PAIRS)
        patients = alive.take(pairs)
        removed = (event.name for event in events if name in (event.name, *event.implies))
        history = History({**patients.history.events, **dict.fromkeys(removed, Event.at(np.full(len(pairs), np.inf)))})
        change = np.mean(chances(replace(patients, history=history)) - as_they_are[pairs])
        mean = as_they_are[rows].mean()
        effects.append(EventEffect(name, day, horizon, len(had[name]), float(mean), float(mean + change)))
    return tuple(effects)


def _evenly(rows: Ints, most: int) -> Ints:
    step = math.ceil(len(rows) / most)
    return rows[step // 2 :: step]
