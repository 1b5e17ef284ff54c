"""From the hazards to the probabilities of outcomes.

On a later day a patient starts in the state that the history gives. Where part of that is unknown, they start with the
probabilities that the same hazards give from the transplant, for someone who has lived to that day with what is known.
"""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Patients, Study
from hct.cohort.clock import Clock
from hct.course.hazards import Hazards
from hct.course.known import Known
from hct.course.measured import MeasuredEffects
from hct.course.occupation import Occupation
from hct.course.states import States
from hct.threads import each

CHUNK_CELLS = 120_000  # states times patients at a time, which stay in the processor's cache


def integrate(
    hazards: Hazards,
    measured: MeasuredEffects | None,
    patients: Patients,
    scores: Floats,
    study: Study,
    event_sets: Sequence[frozenset[str]],
    times: Floats,
) -> Floats:
    """[event sets, 1 + endings, patients, times], for `times` as [patients, times].

    For each set of events: the probability of being alive without any of them, and then of each ending without them.
    Before a patient's day that is a matter of record, and is NaN where the record is silent.
    """
    states = hazards.states
    known = Known.of(patients, states, study.clock)
    today = known.day[:, None]
    times = np.where(study.clock.is_same(times, today), today, times)  # whose events are known already
    first_state = known.state(states)
    is_free = np.array([[not events & state.events for state in states.all] for events in event_sets], dtype=np.float64)
    design = hazards.design(patients.columns, scores)
    applies = {event.name: event.applies_to(patients.features) for event in states.followed if event.unrecorded}
    curves = np.empty((len(event_sets), 1 + len(states.endings), *times.shape))

    def fill(rows: Ints) -> None:
        occupation = Occupation(hazards, design[rows], {name: values[rows] for name, values in applies.items()})
        history = known.take(rows)
        if history.is_complete.all():
            occupation.start_in(first_state[rows])
        else:
            occupation.condition_on(history)
        if measured and patients.measurements:
            day = np.asarray(study.day_of(history.day))
            ratios = measured.ratios(patients.measurements.take(rows), design[rows], day, occupation.knots)
            occupation.multiply_hazards(ratios)
        curves[:, :, rows] = occupation.curves(history.day, is_free, times[rows])

    chunks = _chunks(states, known, first_state)
    if len(chunks) > 2:
        each(fill, chunks)
    else:  # threads would cost one patient more than they save
        for rows in chunks:
            fill(rows)
    is_past = study.clock.is_after(today, times)
    if is_past.any():
        for place, events in enumerate(event_sets):
            curves[place, 0][is_past] = _was_free(patients, events, applies, study.clock, times)[is_past]
    return curves


def _chunks(states: States, known: Known, first_state: Ints) -> list[Ints]:
    """Patients who start alike go together: they can reach the same states, and the others cost nothing."""
    size = max(1, CHUNK_CELLS // max(len(states.all), states.steps))
    order = np.lexsort((known.day, first_state))
    is_complete = known.is_complete[order]
    groups = (order[is_complete], order[~is_complete])
    return [rows[start : start + size] for rows in groups for start in range(0, len(rows), size)]


def _was_free(
    patients: Patients, events: frozenset[str], applies: dict[str, Bools], clock: Clock, times: Floats
) -> Floats:
    """[patients, times], by the history alone: 1 if none of the events had come, 0 if one had, and otherwise NaN."""
    days = np.minimum(times, clock.whole_days(times))  # a horizon lies late in its day, and must not reach the next
    statuses = np.zeros((len(events), *times.shape))
    for place, name in enumerate(events):
        status = patients.history.events[name].status(days.T, clock)
        statuses[place] = np.where(np.isnan(status) & ~applies.get(name, np.True_), 0, status).T
    return np.where((statuses == 1).any(axis=0), 0.0, 1 - statuses.sum(axis=0))
