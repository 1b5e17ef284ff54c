"""A patient's history: named events, each with its time and the time up to which it was looked for.

Outcomes, competing causes, what is known on a given day and time-dependent terms are all derived here. All times are
counted from the transplant, in the study's unit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hct.arrays import Floats, Rows

DEATH = "death"  # the event that ends a history


@dataclass(frozen=True)
class Event:
    """One kind of event, with an entry for each patient."""

    onset: Floats  # inf where it was not seen; NaN where it is unknown whether or when it happened
    until: Floats  # how long it was looked for: the onset where it was seen, and inf where no end is stated

    @staticmethod
    def at(onset: Floats) -> "Event":
        """An event that was looked for without end."""
        return Event(onset, onset)

    def take(self, rows: Rows) -> "Event":
        return Event(self.onset[rows], self.until[rows])

    def status(self, day: Floats | float, slack: float = 0.0) -> Floats:
        """1 if it has happened by this day, that day included; 0 if it is known not to have; otherwise NaN."""
        return np.select([self.onset <= day, (self.onset > day) & (self.until + slack >= day)], [1.0, 0.0], np.nan)


@dataclass(frozen=True)
class History:
    """Some patients' events by name. It is empty for a study that has none."""

    events: Mapping[str, Event] = field(default_factory=dict)

    def take(self, rows: Rows) -> "History":
        return History({name: event.take(rows) for name, event in self.events.items()})

    def first_of(self, causes: Sequence[Sequence[str]], slack: float = 0.0) -> tuple[Floats, Floats]:
        """Each patient's time and cause, which is 0 for censoring. Both are NaN where any of the events is unknown.

        A cause is a set of events. Where two come together, as with a relapse that is found at death, the cause that
        is listed first counts. Follow-up ends when any of the events is no longer looked for. Times that differ by at
        most `slack` are the same time, rounded in two ways.
        """
        onsets = np.array([np.min([self.events[name].onset for name in names], axis=0) for names in causes])
        until = np.min([self.events[name].until for names in causes for name in names], axis=0)
        first = onsets.min(axis=0)
        is_seen = np.isfinite(first) & (first <= until + slack)
        time = np.where(is_seen, first, until)
        cause = np.where(is_seen, 1.0 + (onsets <= first + slack).argmax(axis=0), 0.0)
        is_known = ~np.isnan(first) & np.isfinite(time)
        return np.where(is_known, time, np.nan), np.where(is_known, cause, np.nan)
