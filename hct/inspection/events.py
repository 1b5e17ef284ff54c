"""What each event does to the prognosis: for those who have had it by a day, the prediction with it and without it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hct.cohort import Cohort
from hct.cohort.history import Event, History
from hct.course.states import EventFacts
from hct.disclosure import FEWEST_SHOWN
from hct.models import Model

SAMPLE = 300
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
    effects = []
    usual = USUAL_DAY * study.clock.day or min(study.horizon_times, default=0) / 2
    day = min((one.time for one in study.landmarks), key=lambda time: abs(time - usual), default=usual)
    if not study.start <= day < (horizon := max(study.horizon_times, default=0)):
        return ()
    survival = next((one.name for one in study.outcomes if one.events == study.endings), "")
    is_alive = cohort.goes_on_after(day)
    for event in (one for one in events if one.is_learned and one.is_state):
        rows = np.flatnonzero(is_alive & (cohort.patients.history.events[event.name].status(day, study.clock) == 1))
        if len(rows) < FEWEST_SHOWN:
            continue
        patients = cohort.patients.take(rows[:: math.ceil(len(rows) / SAMPLE)]).on(day)
        removed = (one.name for one in events if event.name in (one.name, *one.implies))
        history = History(
            {**patients.history.events, **dict.fromkeys(removed, Event.at(np.full(len(patients), np.inf)))}
        )
        forecasts = (model.forecast(one, np.array([horizon])) for one in (patients, replace(patients, history=history)))
        means = (float(one.outcomes.get(survival, one).probabilities[:, 0].mean()) for one in forecasts)
        effects.append(EventEffect(event.name, day, horizon, len(rows), *means))
    return tuple(effects)
