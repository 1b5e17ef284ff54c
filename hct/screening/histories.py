"""For whom a prognosis on a later day exists, and where its history is in doubt."""

from collections.abc import Iterator

import numpy as np

from hct.cohort import Patients, Study
from hct.cohort.history import DEATH
from hct.cohort.landmarks import Course
from hct.screening.cautions import Finding


def history_findings(study: Study, course: Course, patients: Patients) -> Iterator[Finding]:
    day, events = np.asarray(patients.day), patients.history.events
    yield Finding(np.isnan(day), "The day of the prediction is blank.", refuses=True)
    yield Finding(day > course.days[-1] + study.day, "The day is after the last landmark.", refuses=True)
    yield Finding(day < study.start, "The day is before the cohort's entry.", refuses=True)
    has_ended = np.zeros(len(day), dtype=bool)
    for event in (patients.ending, *(events.get(name) for name in (DEATH, *study.outcome))):
        has_ended |= False if event is None else event.onset <= day
    yield Finding(has_ended, "The patient had had the outcome, or had died, by that day.", refuses=True)
    if patients.ending is not None:
        is_lost = np.isnan(patients.ending.status(day, study.day)) & ~has_ended & ~np.isnan(day)
        yield Finding(is_lost, "The patient is not known to have been followed to that day.", refuses=True)
    for own, columns in zip(course.events, study.intermediate_events, strict=True):
        status, words = events[own.name].status(day, study.day), columns.words
        if not own.is_learned:
            reason = f"Hardly any training patient who was still at risk had had {words}."
            yield Finding((status == 1) & ~has_ended, reason, refuses=True)
            continue
        applies = own.applies_to(patients.features)
        unknown = f"It is not known whether the patient had had {words} by that day."
        yield Finding(np.isnan(status) & applies, f"{unknown} The prediction is the average over both.")
        yield Finding(np.isnan(status) & ~applies, f"{unknown} Nor was it for such patients in training.")
