"""A patient's history: named events, each with its time and the time up to which it was looked for.

Outcomes, competing causes, what is known on a given day and time-dependent terms are all derived here. All times are
counted from the transplant, in the study's unit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hct.arrays import Bools, Floats, Rows
from hct.cohort.clock import Clock

DEATH = "death"  # the event that ends a history


@dataclass(frozen=True)
class Event:
    """One kind of event. For each patient it has come at a time, has come undated, has not come, or is unknown."""

    onset: Floats  # inf where it has not come; NaN where it is undated or unknown
    until: Floats  # how long it was looked for: the onset where it has come, and inf where no end is stated
    is_undated: Bools
    # A flag's time as it is written, which shows what an unknown flag hides. Inf is a blank among onsets only.
    written: Floats | None = None

    @staticmethod
    def at(onset: Floats) -> "Event":
        """An event that was looked for without end."""
        return Event(onset, onset, np.zeros(len(onset), dtype=bool))

    @property
    def is_dated(self) -> Bools:
        return np.isfinite(self.onset)

    @property
    def is_unknown(self) -> Bools:
        """Whether it has come at all."""
        return np.isnan(self.onset) & ~self.is_undated

    def take(self, rows: Rows) -> "Event":
        written = None if self.written is None else self.written[rows]
        return Event(self.onset[rows], self.until[rows], self.is_undated[rows], written)

    def status(self, day: Floats | float, clock: Clock) -> Floats:
        """1 if it has happened by this day, that day included; 0 if it is known not to have; otherwise NaN."""
        return np.select([clock.is_by(self.onset, day), clock.is_by(day, self.until)], [1.0, 0.0], np.nan)


@dataclass(frozen=True)
class History:
    """Some patients' events by name."""

    events: Mapping[str, Event] = field(default_factory=dict)

    def take(self, rows: Rows) -> "History":
        return History({name: event.take(rows) for name, event in self.events.items()})

    def first_of(self, causes: Sequence[Sequence[str]], clock: Clock) -> tuple[Floats, Floats]:
        """Each patient's time and cause, which is 0 for censoring. Both are NaN where any of the events is unknown.

        A cause is a set of events. Where two come on one day, as with a relapse that is found at death, the cause that
        is listed first counts, and death last. Follow-up ends when any of the events is no longer looked for. An event
        after the last contact counts, since it proves that the patient was alive until then.
        """
        onsets = np.array([np.min([self.events[name].onset for name in names], axis=0) for names in causes])
        first = onsets.min(axis=0)
        ends = {name: self.events[name].until for names in causes for name in names}
        if DEATH in ends:
            ends[DEATH] = np.where(np.isfinite(first), np.maximum(ends[DEATH], first), ends[DEATH])
        until = np.min(list(ends.values()), axis=0)
        is_seen = np.isfinite(first) & clock.is_by(first, until)
        time = np.where(is_seen, first, until)
        order = np.argsort([tuple(names) == (DEATH,) for names in causes], kind="stable")
        cause = np.where(is_seen, 1.0 + order[clock.is_by(onsets[order], first).argmax(axis=0)], 0.0)
        is_known = ~np.isnan(first) & np.isfinite(time)
        return np.where(is_known, time, np.nan), np.where(is_known, cause, np.nan)
