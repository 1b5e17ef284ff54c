"""The states of a living patient, and the transitions between them.

A state is the set of events that have come. One event may be grave, as relapse is: the prognosis after it depends on
when it came, and hardly on the other events. So a state after it holds the step of its onset, and forgets every other
event that no outcome needs.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from hct.arrays import Bools, Ints
from hct.record import Record

BEFORE = -1  # the onset of a grave event that has not come


class EventFacts(Record):
    """What the training patients showed of an event that can come before the end."""

    name: str
    is_learned: bool  # whether enough patients had it and lived on
    is_state: bool = True  # False for one of very many events, which says too little to be followed
    implies: tuple[str, ...] = ()  # as GVHD of grade 3 or 4 implies grade 2 to 4
    resolution: float = 0.0  # the unit that its times were rounded to
    # A feature and its levels for which the event is never recorded, as relapse is not for a non-malignant disease.
    unrecorded: dict[str, tuple[str | float, ...]] = {}

    def applies_to(self, features: pd.DataFrame) -> Bools:
        applies = np.ones(len(features), dtype=bool)
        for name, levels in self.unrecorded.items():
            applies &= ~features[name].isin(levels).to_numpy()
        return applies


class State(NamedTuple):
    events: frozenset[str]
    onset: int = BEFORE  # the step in which the grave event came


@dataclass(frozen=True)
class Transition:
    event: str
    sources: Ints  # the states that are at risk of it
    targets: Ints | None  # [steps, sources]; None if it ends the course
    is_after_grave: bool = False  # an ending has one hazard before the grave event, and another after it

    @property
    def is_ending(self) -> bool:
        return self.targets is None

    @cached_property
    def is_merging(self) -> bool:
        """Whether it leads from several states to one."""
        return self.targets is not None and len(np.unique(self.targets[0])) < len(self.sources)


class States(Record):
    knots: tuple[float, ...]  # from 0. Every hazard is constant in each step between two
    events: tuple[EventFacts, ...]
    endings: tuple[str, ...]  # death; or the events of a lone outcome, after which nothing more is asked
    grave: str | None = None
    remembered: tuple[str, ...] = ()  # the events that are still followed after the grave one

    @property
    def steps(self) -> int:
        return len(self.knots) - 1

    @cached_property
    def followed(self) -> tuple[EventFacts, ...]:
        return tuple(event for event in self.events if event.is_state)

    @cached_property
    def all(self) -> tuple[State, ...]:
        """The first is the state at the transplant."""
        mild = [event.name for event in self.followed if event.name != self.grave]
        states = [State(events) for events in self._possible_sets(mild)]
        if self.grave:
            for step in range(self.steps):
                states += [State(events | {self.grave}, step) for events in self._possible_sets(self.remembered)]
        return tuple(states)

    @cached_property
    def transitions(self) -> tuple[Transition, ...]:
        is_after_grave = np.array([state.onset != BEFORE for state in self.all])
        found = [Transition(name, np.flatnonzero(~is_after_grave), targets=None) for name in self.endings]
        if self.grave:
            for name in self.endings:
                found.append(Transition(name, np.flatnonzero(is_after_grave), targets=None, is_after_grave=True))
        for event in self.followed:
            sources = np.flatnonzero(~self.has(event.name) & self.remembers(event.name))
            targets = [[self._after(self.all[source], event, step) for source in sources] for step in range(self.steps)]
            found.append(Transition(event.name, sources, np.array(targets)))
        return tuple(found)

    def has(self, name: str) -> Bools:
        return np.array([name in state.events for state in self.all])

    def remembers(self, name: str) -> Bools:
        """The states that tell whether this event has come."""
        return np.array([state.onset == BEFORE or name in (self.grave, *self.remembered) for state in self.all])

    def step_of(self, times: np.typing.ArrayLike) -> Ints:
        """A step includes its last moment."""
        return np.searchsorted(self.knots, np.asarray(times)).clip(1, self.steps).astype(np.int64) - 1

    def find(self, had: Bools, grave_steps: Ints) -> Ints:
        """Each row's state, from which of the followed events it `had` [events, rows], with all that they imply."""
        names = [event.name for event in self.followed]
        # Each distinct history is looked up once. Its code has a bit for each event, and the grave step above them.
        codes = (1 << np.arange(len(names))) @ had
        if self.grave:
            codes = codes + np.where(had[names.index(self.grave)], grave_steps << len(names), 0)
        distinct, code_of_row = np.unique(codes, return_inverse=True)
        states = []
        for code in distinct.tolist():
            events = frozenset(name for bit, name in enumerate(names) if code >> bit & 1)
            states.append(self._place(events, onset=code >> len(names)))
        return np.array(states, dtype=np.int64)[code_of_row]

    def _after(self, state: State, event: EventFacts, step: int) -> int:
        """The state to which this event leads, if it comes in this step."""
        onset = step if state.onset == BEFORE else state.onset
        return self._place(state.events | {event.name, *event.implies}, onset)

    def _place(self, events: frozenset[str], onset: int) -> int:
        if self.grave not in events:
            return self._places[State(events)]
        return self._places[State(events & {self.grave, *self.remembered}, onset)]

    @cached_property
    def _places(self) -> dict[State, int]:
        return {state: place for place, state in enumerate(self.all)}

    def _possible_sets(self, names: tuple[str, ...] | list[str]) -> list[frozenset[str]]:
        implies = {event.name: set(event.implies) for event in self.events}
        sets = (frozenset(some) for size in range(len(names) + 1) for some in combinations(names, size))
        return [events for events in sets if all(implies[name] <= events for name in events)]
