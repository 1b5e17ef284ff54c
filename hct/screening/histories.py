"""For whom a prognosis on a later day exists, and where its history is in doubt."""

from collections.abc import Iterator

import numpy as np

from hct.cohort import Patients, Study
from hct.cohort.history import DEATH
from hct.course.states import EventFacts
from hct.screening.cautions import Concern, Finding


def unrecorded_findings(study: Study, facts: tuple[EventFacts, ...], patients: Patients) -> Iterator[Finding]:
    """On any day: the patients for whom training never recorded an event that one of several outcomes needs."""
    words = {event.name: event.words for event in study.history}
    for event in facts:
        if event.unrecorded and any(event.name in outcome.events for outcome in study.outcomes):
            reason = f"Training did not record {words[event.name]} for such patients, so it is taken not to happen."
            yield Finding(~event.applies_to(patients.features), reason)


def history_findings(
    study: Study, facts: tuple[EventFacts, ...], last_day: float, patients: Patients
) -> Iterator[Finding]:
    day = np.asarray(patients.day)
    events = patients.history.events
    clock = study.clock
    yield Finding(np.isnan(day), "The day of the prediction is blank.", refuses=True)
    yield Finding(clock.is_after(day, last_day), "The day is after the last that the model knows.", refuses=True)
    yield Finding(clock.is_after(study.start, day), "The day is before the cohort's entry.", refuses=True)
    is_later = day > 0  # on the day of the transplant there is no history yet
    endings = [events[name] for name in (DEATH, *study.endings) if name in events]
    statuses = np.array([event.status(day, clock) for event in endings])
    has_ended = (statuses == 1).any(axis=0) & is_later
    ended = "had died" if study.endings == (DEATH,) else "had had the outcome, or had died,"
    yield Finding(has_ended, f"The patient {ended} by that day.", refuses=True)
    is_lost = np.isnan(statuses).any(axis=0) & ~has_ended & is_later
    yield Finding(is_lost, "The patient is not known to have been followed to that day.", refuses=True)
    followed = np.fmax.reduce([np.where(np.isfinite(event.until), event.until, np.nan) for event in endings])
    words = {event.name: event.words for event in study.history}
    status = {event.name: np.where(is_later, events[event.name].status(day, clock), 0) for event in facts}
    for event in facts:
        name = words[event.name]
        onset = events[event.name].onset
        has_come = status[event.name] == 1
        is_ahead = np.isfinite(onset) & clock.is_after(onset, day) & ~clock.is_by(onset, followed) & is_later
        unit = study.time_unit or "the unit of training"
        yield Finding(
            is_ahead, f"The time of {name} lies after that day, so it is ignored. Check that it is in {unit}."
        )
        if not event.is_learned:
            reason = f"Hardly any training patient who was still at risk had had {name}."
            yield Finding(has_come & ~has_ended, reason, refuses=True)
        elif not event.is_state:
            yield Finding(has_come, f"The model follows only the events that matter most, and ignores {name}.")
        else:
            for implied in event.implies:
                reason = f"The history has {name} without {words[implied]}, which cannot be."
                yield Finding(has_come & (status[implied] == 0), reason, refuses=True)
            is_unknown = np.isnan(status[event.name])
            applies = event.applies_to(patients.features)
            unknown = f"It is not known whether the patient had had {name} by that day."
            undated = f"The patient has had {name}, but its time is missing, and may lie after that day."
            is_undated = events[event.name].is_undated
            average = "The prediction is the average over both."
            yield Finding(is_unknown & is_undated, f"{undated} {average} Give the time.")
            yield Finding(is_unknown & applies & ~is_undated, f"{unknown} {average}", concern=Concern.BLANK)
            unrecorded = f"{unknown} Nor was it for such patients in training."
            yield Finding(is_unknown & ~applies & ~is_undated, unrecorded, concern=Concern.BLANK)
