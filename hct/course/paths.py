"""The training patients' follow-up, cut at each knot and each onset, so that a piece has one step and one state."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Outcomes
from hct.cohort.history import Event
from hct.course.states import States, Transition

NEIGHBOURS = 5  # on each side in the order of follow-up, among whom a donor is chosen


@dataclass(frozen=True)
class Exposure:
    """The pieces that are at risk of one transition, in the order of their patients."""

    patient: Ints
    step: Ints
    source: Ints  # the state's place among the transition's sources
    length: Floats
    is_event: Bools  # whether the piece ends with the transition


@dataclass(frozen=True)
class Paths:
    states: States
    entry: float
    patient: Ints
    start: Floats
    stop: Floats
    state: Ints
    onsets: dict[str, Floats]  # for each patient, of the followed events and the endings; inf where it did not come
    applies: dict[str, Bools]

    @staticmethod
    def of(cohort: Cohort, states: States) -> "Paths":
        moment = states.knots[1] / 20  # so that an event at time 0, or on the day of death, has some time at risk
        ends = cohort.ends
        end = np.maximum(ends.time, 2 * moment)
        applies = {one.name: one.applies_to(cohort.patients.features) for one in states.followed}
        onsets = {}
        for event in states.followed:
            onset = _completed(cohort.patients.history.events[event.name], ends, applies[event.name])
            has_come = cohort.study.clock.is_by(onset, ends.time)
            onsets[event.name] = np.where(has_come, onset.clip(moment, end - moment), np.inf)
        for event in states.followed:
            for name in event.implies:
                is_together = cohort.study.clock.is_by(onsets[event.name], onsets[name])
                onsets[name] = np.where(is_together, onsets[event.name], onsets[name])
        by_event = np.array(list(onsets.values())).reshape(len(onsets), len(end))

        cuts = np.column_stack([np.broadcast_to(states.knots, (len(end), len(states.knots))), by_event.T])
        cuts = np.minimum(np.sort(cuts, axis=1), np.minimum(end, states.knots[-1])[:, None])
        patient, place = np.nonzero(np.diff(cuts, axis=1) > 0)
        start, stop = cuts[patient, place], cuts[patient, place + 1]
        grave_steps = states.step_of(onsets[states.grave] if states.grave else end)
        state = states.find(by_event[:, patient] <= start, grave_steps[patient])
        onsets |= {name: np.where(ends.cause == cause, end, np.inf) for cause, name in enumerate(states.endings, 1)}
        return Paths(states, cohort.study.start, patient, start, stop, state, onsets, applies)

    def at_risk(self, transition: Transition) -> Exposure:
        place = np.full(len(self.states.all), -1)
        place[transition.sources] = np.arange(len(transition.sources))
        rows = place[self.state] >= 0
        onset = self.onsets[transition.event]
        if transition.targets is None:
            rows &= self.start >= self.entry
        else:
            rows &= self.applies[transition.event][self.patient]
        # An event that comes with one that implies it is part of that one's transition.
        for graver in (one for one in self.states.followed if transition.event in one.implies):
            onset = np.where(onset == self.onsets[graver.name], np.inf, onset)
        patient, stop = self.patient[rows], self.stop[rows]
        step = self.states.step_of(stop)
        return Exposure(patient, step, place[self.state[rows]], stop - self.start[rows], stop == onset[patient])


def _completed(event: Event, ends: Outcomes, applies: Bools) -> Floats:
    """Each patient's onset. Where it is not known, that of a donor: a patient whose follow-up ended alike.

    Leaving such patients out would lose their deaths. Taking them for free of the event would count the deaths after
    it among those without it.
    """
    onset = np.where(np.isnan(event.onset), np.inf, event.onset)
    known_until = np.nan_to_num(event.until, nan=0.0, posinf=np.inf)
    is_known = event.is_dated | (known_until >= ends.time)
    for cause in np.unique(ends.cause):
        alike = applies & (ends.cause == cause)
        for takers, givers in ((event.is_undated, event.is_dated), (~is_known & ~event.is_undated, is_known)):
            rows, donors = np.flatnonzero(alike & takers), np.flatnonzero(alike & givers)
            if len(rows) and len(donors):
                donors = donors[np.argsort(ends.time[donors], kind="stable")]
                turn = np.arange(len(rows)) % (2 * NEIGHBOURS) - NEIGHBOURS
                donor = donors[(ends.time[donors].searchsorted(ends.time[rows]) + turn).clip(0, len(donors) - 1)]
                given = np.where(event.is_dated[donor], np.minimum(event.onset[donor], ends.time[rows]), np.inf)
                onset[rows] = np.where(given >= known_until[rows], given, np.inf)
    return onset
