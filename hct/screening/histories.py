"""For whom a prognosis on a later day exists, and where its history is in doubt."""

from collections.abc import Iterator

import numpy as np

from hct.cohort import Patients, Study
from hct.cohort.history import DEATH
from hct.cohort.landmarks import Course
from hct.screening.cautions import Finding


def history_findings(study: Study, course: Course, patients: Patients) -> Iterator[Finding]:
    day, events, clock = np.asarray(patients.day), patients.history.events, study.clock
    yield Finding(np.isnan(day), "The day of the prediction is blank.", refuses=True)
    yield Finding(clock.is_after(day, course.days[-1]), "The day is after the last landmark.", refuses=True)
    yield Finding(clock.is_after(study.start, day), "The day is before the cohort's entry.", refuses=True)
    ending = [events[name] for name in (DEATH, *study.outcome, *study.competing) if name in events]
    statuses = np.array([event.status(day, clock) for event in ending])
    has_ended = (statuses == 1).any(axis=0)
    yield Finding(has_ended, "The patient had had the outcome, or had died, by that day.", refuses=True)
    is_lost = np.isnan(statuses).any(axis=0) & ~has_ended & ~np.isnan(day)
    yield Finding(is_lost, "The patient is not known to have been followed to that day.", refuses=True)
    followed = np.fmax.reduce([np.where(np.isfinite(event.until), event.until, np.nan) for event in ending])
    for own, columns in zip(course.events, study.intermediate_events, strict=True):
        status, words = events[own.name].status(day, clock), columns.words
        onset = events[own.name].onset
        is_ahead = np.isfinite(onset) & clock.is_after(onset, day) & ~clock.is_by(onset, followed)
        unit = study.time_unit or "the unit of training"
        yield Finding(
            is_ahead, f"The time of {words} lies after that day, so it is ignored. Check that it is in {unit}."
        )
        if not own.is_learned:
            reason = f"Hardly any training patient who was still at risk had had {words}."
            yield Finding((status == 1) & ~has_ended, reason, refuses=True)
            continue
        applies = own.applies_to(patients.features)
        unknown = f"It is not known whether the patient had had {words} by that day."
        yield Finding(np.isnan(status) & applies, f"{unknown} The prediction is the average over both.")
        yield Finding(np.isnan(status) & ~applies, f"{unknown} Nor was it for such patients in training.")
