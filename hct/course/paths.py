"""The training patients' follow-up, cut at each knot and each onset, so that a piece has one step and one state."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Outcomes
from hct.cohort.clock import Clock, resolution_of
from hct.cohort.history import DEATH, Event
from hct.course.states import States, Transition

NEIGHBOURS = 5  # on each side in the order of follow-up, of whom one lends an unknown onset


@dataclass(frozen=True)
class Exposure:
    """The pieces that are at risk of one transition, in the order of their patients."""

    patient: Ints
    step: Ints
    source: Ints  # the state's place among the transition's sources
    length: Floats
    stop: Floats
    is_event: Bools  # whether the piece ends with the transition


@dataclass(frozen=True)
class Paths:
    """All pieces of follow-up: `patient`, `start`, `stop` and `state` have a value for each."""

    states: States
    entry: float
    patient: Ints
    start: Floats
    stop: Floats
    state: Ints
    onsets: dict[str, Floats]  # for each patient, of the followed events and the endings; inf where it did not come
    applies: dict[str, Bools]  # for each patient, whether a followed event is recorded for such patients

    @staticmethod
    def of(cohort: Cohort, states: States) -> "Paths":
        applies = {event.name: event.applies_to(cohort.patients.features) for event in states.followed}
        end, onsets = _untied_times(cohort, states, applies)
        by_event = np.array(list(onsets.values())).reshape(len(onsets), len(end))

        knots = np.broadcast_to(states.knots, (len(end), len(states.knots)))
        cuts = np.sort(np.column_stack([knots, by_event.T]), axis=1)
        cuts = np.minimum(cuts, np.minimum(end, states.knots[-1])[:, None])
        patient, cut = np.nonzero(np.diff(cuts, axis=1) > 0)
        start, stop = cuts[patient, cut], cuts[patient, cut + 1]
        grave_steps = states.step_of(onsets[states.grave] if states.grave else end)
        state = states.find(by_event[:, patient] <= start, grave_steps[patient])
        for cause, name in enumerate(states.endings, 1):
            onsets[name] = np.where(cohort.ends.cause == cause, end, np.inf)
        return Paths(states, cohort.study.start, patient, start, stop, state, onsets, applies)

    def at_risk(self, transition: Transition) -> Exposure:
        source_of_state = np.full(len(self.states.all), -1)
        source_of_state[transition.sources] = np.arange(len(transition.sources))
        source = source_of_state[self.state]
        is_at_risk = source >= 0
        if transition.is_ending:
            is_at_risk &= self.start >= self.entry
        else:
            is_at_risk &= self.applies[transition.event][self.patient]
        # An event that comes with one that implies it is part of that one's transition.
        onset = self.onsets[transition.event]
        for event in self.states.followed:
            if transition.event in event.implies:
                onset = np.where(onset == self.onsets[event.name], np.inf, onset)
        patient = self.patient[is_at_risk]
        start, stop = self.start[is_at_risk], self.stop[is_at_risk]
        return Exposure(
            patient=patient,
            step=self.states.step_of(stop),
            source=source[is_at_risk],
            length=stop - start,
            stop=stop,
            is_event=stop == onset[patient],
        )


def _untied_times(cohort: Cohort, states: States, applies: dict[str, Bools]) -> tuple[Floats, dict[str, Floats]]:
    """Each patient's end of follow-up and onsets, drawn within what the records say of them, so that none are tied."""
    ends = _proven_ends(cohort, states)
    clock = cohort.study.clock
    entry = cohort.study.start
    first_knot = states.knots[1]
    rng = np.random.default_rng(0)

    def drawn(times: Floats, resolution: float, latest: Floats) -> Floats:
        """Somewhere in the interval that each recorded time closes, or in the first step."""
        width = max(resolution, first_knot / 20)
        earliest = np.where(times > entry, entry, 0)
        high = np.minimum(np.maximum(times, first_knot), latest)
        low = np.where(times > first_knot, np.maximum(times - width, earliest), 0)
        low = np.minimum(low, high * (1 - 1e-6))
        return np.asarray(high - (high - low) * rng.uniform(0.01, 0.99, len(times)))

    recorded_end = np.maximum(ends.time, first_knot)
    drawn_end = drawn(ends.time, resolution_of(ends.time[ends.event]), latest=recorded_end)
    end = np.where(ends.event, drawn_end, recorded_end)
    onsets = {}
    for event in states.followed:
        onset = _imputed(cohort.patients.history.events[event.name], ends, applies[event.name], clock)
        drawn_onset = drawn(np.minimum(onset, ends.time), resolution_of(onset), latest=end)
        has_come = clock.is_by(onset, ends.time) | (ends.event & clock.is_like(onset, ends.time))
        onsets[event.name] = np.where(has_come, drawn_onset, np.inf)
    for event in states.followed:
        for implied in event.implies:
            is_together = clock.is_by(onsets[event.name], onsets[implied])
            onsets[implied] = np.where(is_together, onsets[event.name], onsets[implied])
    for event in states.followed:  # one that several imply, within a day, comes with the first of them
        for implied in event.implies:
            onsets[implied] = np.minimum(onsets[implied], onsets[event.name])
    return end, onsets


def _proven_ends(cohort: Cohort, states: States) -> Outcomes:
    """An event after the last contact proves that the patient was alive until then, as it does for an outcome."""
    ends = cohort.ends
    if cohort.study.endings != (DEATH,):
        return ends
    time = ends.time
    for followed in states.followed:
        event = cohort.patients.history.events[followed.name]
        time = np.where(event.is_dated & ~ends.event, np.fmax(time, event.onset), time)
    return Outcomes(time, ends.event, ends.cause)


def _imputed(event: Event, ends: Outcomes, applies: Bools, clock: Clock) -> Floats:
    """Each patient's onset. Where it is not known, that of a neighbour, whose follow-up ended alike (hot deck).

    Leaving such patients out would lose their deaths. Taking them for free of the event would count the deaths after
    it among those without it.
    """
    is_told = ~np.isnan(event.onset)
    onset = np.where(is_told, event.onset, np.inf)
    free_until = np.nan_to_num(event.until, nan=0.0, posinf=np.inf)
    is_open = event.is_unknown | (np.isinf(event.onset) & clock.is_clearly_after(ends.time, free_until))
    for cause in np.unique(ends.cause):
        is_alike = applies & (ends.cause == cause)
        for lacks, can_lend in ((event.is_undated, event.is_dated), (is_open, is_told)):
            rows = np.flatnonzero(is_alike & lacks)
            lenders = np.flatnonzero(is_alike & can_lend)
            if not len(rows) or not len(lenders):
                continue
            offered = event.onset[_neighbours(rows, lenders, ends.time)]
            # The first who was still free of the event when the patient was last known to be.
            is_possible = offered >= free_until[rows, None]
            lent = offered[np.arange(len(rows)), is_possible.argmax(axis=1)]
            has_come = is_possible.any(axis=1) & np.isfinite(lent)
            onset[rows] = np.where(has_come, np.minimum(lent, ends.time[rows]), np.inf)
    return onset


def _neighbours(rows: Ints, lenders: Ints, time: Floats) -> Ints:
    """[rows, 2 * NEIGHBOURS]: the lenders who are nearest in time. Each row starts with another one."""
    lenders = lenders[np.argsort(time[lenders], kind="stable")]
    turn = np.arange(len(rows))
    offsets = (turn[:, None] + np.arange(2 * NEIGHBOURS)) % (2 * NEIGHBOURS) - NEIGHBOURS
    # Where many have the same time, as in whole months, the rows spread over all of them.
    first = time[lenders].searchsorted(time[rows])
    tied = time[lenders].searchsorted(time[rows], "right") - first
    middle = first + turn % np.maximum(tied, 1)
    return np.asarray(lenders[(middle[:, None] + offsets).clip(0, len(lenders) - 1)])
