"""From the hazards to probabilities, by carrying each patient's chance of each state from step to step.

In a step, the endings act for half of it, then each event for all of it, then the endings again (Strang's splitting).
No chance is ever negative or lost, so the outcomes agree with each other, and each is monotone in time.

On a later day a patient starts in the state that the history gives. Where part of that is unknown, they start with the
chances that the same hazards give from the transplant, for someone who has lived to that day with what is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Patients, Study
from hct.cohort.clock import Clock
from hct.course.hazards import Hazards
from hct.course.measured import MeasuredEffects
from hct.course.states import States
from hct.threads import each

CHUNK_CELLS = 120_000  # states times patients at a time, which stay in the processor's cache
LEAST_HAZARD = 1e-12  # in a step, so that whatever is known to have happened can have


@dataclass(frozen=True)
class Known:
    """What is known on each patient's day, for each followed event: [events, patients]."""

    day: Floats
    onset: Floats  # inf unless it is known to have come by the day
    free_until: Floats  # it had not come before this time

    @staticmethod
    def of(patients: Patients, states: States, clock: Clock) -> "Known":
        day = np.zeros(len(patients)) if patients.day is None else patients.day
        names = [one.name for one in states.followed]
        onset, free_until = np.full((len(names), len(day)), np.inf), np.zeros((len(names), len(day)))
        for place, name in enumerate(names if patients.day is not None else ()):
            event = patients.history.events[name]
            status = np.where(day > 0, event.status(day, clock), 0)
            middle = (event.onset - states.followed[place].resolution / 2).clip(min=0)  # as the hazards learned it
            onset[place] = np.where(status == 1, np.minimum(middle, day), np.inf)
            free_until[place] = np.where(np.isnan(status), np.nan_to_num(event.until), np.minimum(onset[place], day))
        for place, facts in enumerate(states.followed):
            for implied in map(names.index, facts.implies):
                onset[implied] = np.minimum(onset[implied], onset[place])
                free_until[implied] = np.minimum(free_until[implied], onset[implied])
                never_had = np.isinf(onset[implied])
                free_until[place, never_had] = np.maximum(free_until[place], free_until[implied])[never_had]
        return Known(day, onset, free_until)

    @property
    def is_whole(self) -> Bools:
        return np.asarray((np.isfinite(self.onset) | (self.free_until >= self.day)).all(axis=0))

    def take(self, rows: Ints) -> "Known":
        return Known(self.day[rows], self.onset[:, rows], self.free_until[:, rows])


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

    For each set of events: the chance to be alive without any of them, and then to have come to each ending without.
    Before a patient's day that is a matter of record, and is NaN where the record is silent.
    """
    states, clock = hazards.states, study.clock
    known = Known.of(patients, states, clock)
    lacks = np.array([[not events & state.events for state in states.all] for events in event_sets], dtype=np.float64)
    design = hazards.design(patients.columns, scores)
    applies = {one.name: one.applies_to(patients.features) for one in states.followed if one.unrecorded}
    names = [one.name for one in states.followed]
    grave_steps = states.step_of(known.onset[names.index(states.grave)] if states.grave else known.day)
    first_state = states.find(np.isfinite(known.onset), grave_steps)
    found = np.empty((len(event_sets), 1 + len(states.endings), *times.shape))

    def fill(rows: Ints) -> None:
        course = _Walk(hazards, design[rows], {name: own[rows] for name, own in applies.items()})
        own = known.take(rows)
        if own.is_whole.all():
            course.begin(first_state[rows])
        else:
            course.arrive(own)
        if measured and patients.measurements:
            day = np.asarray(study.day_of(own.day))
            course.multiply(measured.ratios(patients.measurements.take(rows), design[rows], day, course.knots))
        found[:, :, rows] = course.curves(own.day, lacks, times[rows])

    # Patients who start alike can reach the same states, and the others cost nothing.
    size = max(1, CHUNK_CELLS // max(len(states.all), states.steps))
    order = np.lexsort((known.day, first_state))
    kinds = (order[known.is_whole[order]], order[~known.is_whole[order]])
    chunks = [rows[start : start + size] for rows in kinds for start in range(0, len(rows), size)]
    if len(chunks) > 2:
        each(fill, chunks)
    else:  # threads would cost one patient more than they save
        for rows in chunks:
            fill(rows)
    if (is_past := clock.is_after(known.day[:, None], times)).any():
        for place, events in enumerate(event_sets):
            found[place, 0][is_past] = _was_free(patients, events, applies, clock, times)[is_past]
    return found


def _was_free(
    patients: Patients, events: frozenset[str], applies: dict[str, Bools], clock: Clock, times: Floats
) -> Floats:
    """[patients, times], by the history alone: 1 if none of the events had come, 0 if one had, and otherwise NaN."""
    statuses = np.zeros((len(events), *times.shape))
    for place, name in enumerate(events):
        status = patients.history.events[name].status(times.T, clock)
        statuses[place] = np.where(np.isnan(status) & ~applies.get(name, np.True_), 0, status).T
    return np.where((statuses == 1).any(axis=0), 0.0, 1 - statuses.sum(axis=0))


class _Walk:
    """Some patients' chances of each state, as time goes on."""

    def __init__(self, hazards: Hazards, design: Floats, applies: dict[str, Bools]) -> None:
        self.states, self.knots = hazards.states, np.array(hazards.states.knots)
        self.baselines = [one.arrays[0] for one in hazards.by_transition]
        self.relative = [  # by transition: [steps, patients]
            np.exp(hazard.log_relative(design)) * applies.get(transition.event, 1.0)
            for transition, hazard in zip(self.states.transitions, hazards.by_transition, strict=True)
        ]
        self.chances = np.zeros((len(self.states.all), len(design)))
        self.is_reached = np.zeros(len(self.states.all), dtype=bool)

    def begin(self, state: Ints) -> None:
        self.chances[state, np.arange(len(state))] = 1
        self.is_reached[state] = True

    def multiply(self, ratios: Sequence[Floats | float]) -> None:
        """Each transition's hazard, from now on."""
        self.relative = [relative * ratio for relative, ratio in zip(self.relative, ratios, strict=True)]

    def arrive(self, known: Known) -> None:
        """From the transplant to the day, given that the patients have lived to it with what is known."""
        states = self.states
        self.begin(np.zeros(len(known.day), dtype=np.int64))
        has = [states.has(one.name)[:, None] for one in states.followed]
        remembers = [states.remembers(one.name) for one in states.followed]
        for step in range(states.step_of(known.day.max()) + 1):
            start, stop = np.minimum(self.knots[step : step + 2, None], known.day)
            self._advance(step, stop - start, np.empty((0, len(states.all))), LEAST_HAZARD)
            for place, rows in enumerate(remembers):
                has_come = known.onset[place] <= stop
                is_free = ~has_come & (known.free_until[place] > (start + stop) / 2)
                if has_come.any() or is_free.any():
                    # The states that have forgotten the event are neither more nor less likely for it.
                    before = self.chances[rows]
                    kept = before * np.where(has[place][rows], ~is_free, ~has_come)
                    left = kept.sum(axis=0)
                    self.chances[rows] = np.where(left > 0, kept * (before.sum(axis=0) / (left + 1e-300)), before)
            self.chances /= self.chances.sum(axis=0)
            self.is_reached[:] = self.chances.any(axis=1)

    def curves(self, day: Floats, lacks: Floats, times: Floats) -> Floats:
        """As `integrate` gives them, for the states that `lacks` [event sets, states] marks. Linear within a step."""
        first, last = self.states.step_of([day.min(), max(times.max(initial=0), day.max())])
        knots = np.maximum(self.knots[first : last + 2, None], day)  # [knots, patients]
        values = np.zeros((len(knots), len(lacks), 1 + len(self.states.endings), len(day)))
        values[0, :, 0] = lacks @ self.chances
        for place, length in enumerate(np.diff(knots, axis=0)):
            values[place + 1, :, 1:] = values[place, :, 1:] + self._advance(first + place, length, lacks)
            values[place + 1, :, 0] = lacks @ self.chances
        patient = np.arange(len(day))[:, None]
        step = (self.states.step_of(times) - first).clip(0, len(knots) - 2)
        start, stop = knots[step, patient], knots[step + 1, patient]
        part = ((times - start) / np.maximum(stop - start, 1e-300)).clip(0, 1)[:, :, None, None]
        before, after = values[step, :, :, patient], values[step + 1, :, :, patient]
        return np.asarray((before + part * (after - before)).transpose(2, 3, 0, 1).clip(0, 1))

    def _advance(self, step: int, length: Floats, lacks: Floats, least: float = 0.0) -> Floats:
        """Gives [event sets, endings, patients]: the chance of each ending in this step, from the marked states."""
        ended = self._end(step, length / 2, lacks)
        places = [place for place, one in enumerate(self.states.transitions) if one.targets is not None]
        # Two events that race each other go first in turn.
        for place in places[:: -1 if step % 2 else 1]:
            self._move(place, step, length, least)
        return ended + self._end(step, length / 2, lacks)

    def _move(self, place: int, step: int, length: Floats, least: float) -> None:
        transition, baseline = self.states.transitions[place], self.baselines[place][step]
        assert transition.targets is not None
        if not (least or baseline.any()) or not (active := self.is_reached[transition.sources]).any():
            return
        sources, targets = transition.sources[active], transition.targets[step, active]
        chances = self.chances[sources]
        staying = chances * np.exp(
            np.outer(baseline[active], -self.relative[place][step] * length) - least * (length > 0)
        )
        self.chances[sources] = staying
        moved = chances - staying
        if transition.is_merging:
            targets, which = np.unique(targets, return_inverse=True)
            moved = (which == np.arange(len(targets))[:, None]) @ moved
        self.chances[targets] += moved
        self.is_reached[targets] = True

    def _end(self, step: int, length: Floats, lacks: Floats) -> Floats:
        count = len(self.states.endings)
        ended = np.zeros((len(lacks), count, len(length)))
        for places in self.states.competing_endings:
            sources = self.states.transitions[places[0]].sources
            if not (active := self.is_reached[sources]).any():
                continue
            sources = sources[active]
            hazards = [np.outer(self.baselines[one][step, active], self.relative[one][step] * length) for one in places]
            total = sum(hazards[1:], hazards[0])
            chances = self.chances[sources]
            staying = chances * np.exp(-np.minimum(total, 30))
            self.chances[sources] = staying
            for ending, hazard in enumerate(hazards):
                share = hazard / np.maximum(total, 1e-300) if count > 1 else 1.0
                ended[:, ending] += lacks[:, sources] @ ((chances - staying) * share)
        return ended
