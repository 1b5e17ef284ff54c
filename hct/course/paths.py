"""The training patients' follow-up, cut at each knot and each onset, so that a piece has one step and one state."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Outcomes
from hct.cohort.clock import Clock
from hct.cohort.history import Event
from hct.course.states import States, Transition
from hct.errors import InputError, setting

NEIGHBOURS = 5  # on each side in the order of follow-up, among whom a donor is chosen
MOST_AT_ONCE = 1 / 3  # of the endings, in the first unit of rounding
LEAST_TIMES = 10  # to show that they were rounded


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
        first, moment = states.knots[1], states.knots[1] / 20
        ends, clock, rng = cohort.ends, cohort.study.clock, np.random.default_rng(0)

        def placed(times: Floats, resolution: float, latest: Floats) -> Floats:
            """Somewhere in the interval that each recorded time closes, or in the first step. So none are tied."""
            floor = np.where(times > cohort.study.start, cohort.study.start, 0)
            high = np.minimum(np.maximum(times, first), latest)
            low = np.where(times > first, np.maximum(times - max(resolution, moment), floor), 0)
            low = np.minimum(low, high * (1 - 1e-6))
            return np.asarray(high - (high - low) * rng.uniform(0.01, 0.99, len(times)))

        recorded = np.maximum(ends.time, first)
        end = np.where(ends.event, placed(ends.time, resolution_of(ends.time[ends.event]), recorded), recorded)
        applies = {one.name: one.applies_to(cohort.patients.features) for one in states.followed}
        onsets = {}
        for event in states.followed:
            onset = _completed(cohort.patients.history.events[event.name], ends, applies[event.name], clock)
            within = placed(np.minimum(onset, ends.time), resolution_of(onset), end)
            onsets[event.name] = np.where(clock.is_by(onset, ends.time), within, np.inf)
        for event in states.followed:
            for name in event.implies:
                is_together = clock.is_by(onsets[event.name], onsets[name])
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
        length = stop - self.start[rows]
        return Exposure(patient, step, place[self.state[rows]], length, stop, is_event=stop == onset[patient])


def check_resolution(cohort: Cohort) -> None:
    """Where much happens within one unit of rounding, the order of events is lost, and the curves would be wrong."""
    times = cohort.ends.time[cohort.ends.event]
    resolution = resolution_of(times)
    if resolution > 1.5 * cohort.study.clock.day and (share := (times <= resolution).mean()) > MOST_AT_ONCE:
        raise InputError(
            f"The times are rounded to {resolution:g} ({cohort.study.time_unit or 'in their unit'}), and {share:.0%} "
            "of the events fall in the first such step, so the course cannot tell what came before what. Give finer "
            f"times, or model one outcome without {setting('landmarks')}."
        )


def resolution_of(times: Floats) -> float:
    """The unit that these times were rounded to, such as a whole month, or 0."""
    dated = times[np.isfinite(times)]
    gaps = np.diff(np.unique(dated.round(6)))
    if len(dated) < LEAST_TIMES or not len(gaps):
        return 0.0
    units = dated / gaps.min()
    return float(gaps.min()) if np.allclose(units, units.round(), rtol=0, atol=0.01) else 0.0


def _completed(event: Event, ends: Outcomes, applies: Bools, clock: Clock) -> Floats:
    """Each patient's onset. Where it is not known, that of a donor: a patient whose follow-up ended alike.

    Leaving such patients out would lose their deaths. Taking them for free of the event would count the deaths after
    it among those without it.
    """
    is_told = ~np.isnan(event.onset)
    onset = np.where(is_told, event.onset, np.inf)
    free_until = np.nan_to_num(event.until, nan=0.0, posinf=np.inf)
    is_open = event.is_unknown | (np.isinf(event.onset) & clock.is_after(ends.time, free_until))
    for cause in np.unique(ends.cause):
        alike = applies & (ends.cause == cause)
        for takers, givers in ((event.is_undated, event.is_dated), (is_open, is_told)):
            rows, donors = np.flatnonzero(alike & takers), np.flatnonzero(alike & givers)
            if len(rows) and len(donors):
                offered = event.onset[_neighbours(rows, donors, ends.time)]
                # The first who was still free of the event when the patient was last known to be.
                is_possible = offered >= free_until[rows, None]
                given = np.take_along_axis(offered, is_possible.argmax(axis=1)[:, None], axis=1)[:, 0]
                has_come = is_possible.any(axis=1) & np.isfinite(given)
                onset[rows] = np.where(has_come, np.minimum(given, ends.time[rows]), np.inf)
    return onset


def _neighbours(rows: Ints, donors: Ints, time: Floats) -> Ints:
    """[rows, 2 * NEIGHBOURS]: the donors who are nearest in time. Each row starts with another one."""
    donors = donors[np.argsort(time[donors], kind="stable")]
    turns = (np.arange(len(rows))[:, None] + np.arange(2 * NEIGHBOURS)) % (2 * NEIGHBOURS) - NEIGHBOURS
    # Where many have the same time, as in whole months, the rows spread over all of them.
    first, last = time[donors].searchsorted(time[rows]), time[donors].searchsorted(time[rows], "right")
    middle = first + np.arange(len(rows)) % np.maximum(last - first, 1)
    return np.asarray(donors[(middle[:, None] + turns).clip(0, len(donors) - 1)])
