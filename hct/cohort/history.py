"""A patient's history: named events, each with its time and the time up to which it was looked for.

Outcomes, competing causes, what is known on a given day and time-dependent terms are all derived here. All times are
counted from the transplant, in the study's unit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hct.arrays import Bools, Floats, Rows
from hct.cohort.clock import Clock
from hct.cohort.outcomes import Outcomes

DEATH = "death"  # the event that ends a history


@dataclass(frozen=True)
class Event:
    """One kind of event. For each patient it has come at a time, has come undated, has not come, or is unknown."""

    onset: Floats  # inf where it has not come; NaN where it is undated or unknown
    until: Floats  # how long it was looked for: the onset where it has come, and inf where no end is stated
    is_undated: Bools
    # The time as it is written, which shows what an unknown flag hides. Inf is a blank among onsets only.
    # None for a table's column of times without a flag, whose cells could mean never.
    written: Floats | None = None

    @staticmethod
    def at(onset: Floats) -> "Event":
        """An event that was looked for without end."""
        return Event(onset, onset, np.zeros(len(onset), dtype=bool))

    @staticmethod
    def recorded(happened: Floats, time: Floats, looked_for: Floats, written: Floats | None = None) -> "Event":
        """`happened` is 1, 0 or NaN. It came at `time` where it is 1, and was `looked_for` that long where it is 0."""
        onset = np.select([happened == 1, happened == 0], [time, np.inf], np.nan)
        until = np.where(happened == 0, np.where(np.isnan(looked_for), np.inf, looked_for), onset)
        return Event(onset, until, (happened == 1) & np.isnan(time), written)

    @property
    def is_dated(self) -> Bools:
        return np.isfinite(self.onset)

    @property
    def is_free(self) -> Bools:
        """Who had not had it when it was last looked for."""
        return np.isinf(self.onset)

    @property
    def dated_onsets(self) -> Floats:
        return self.onset[self.is_dated]

    @property
    def is_unknown(self) -> Bools:
        """Whether it has come at all."""
        return np.isnan(self.onset) & ~self.is_undated

    def take(self, rows: Rows) -> "Event":
        written = None if self.written is None else self.written[rows]
        return Event(self.onset[rows], self.until[rows], self.is_undated[rows], written)

    def among(self, rows: Bools) -> "Event":
        """These patients as the `rows` of more patients, for the rest of whom it is unknown."""

        def spread(values: Floats | Bools) -> Floats:
            everyone = np.full(len(rows), np.nan)
            everyone[rows] = values
            return everyone

        written = None if self.written is None else spread(self.written)
        return Event(spread(self.onset), spread(self.until), spread(self.is_undated) == 1, written)

    def status(self, day: Floats | float, clock: Clock) -> Floats:
        """1 if it has happened by this day, that day included; 0 if it is known not to have; otherwise NaN."""
        return np.select([clock.is_by(self.onset, day), clock.is_by(day, self.until)], [1.0, 0.0], np.nan)


@dataclass(frozen=True)
class History:
    """Some patients' events by name."""

    events: Mapping[str, Event] = field(default_factory=dict)

    def take(self, rows: Rows) -> "History":
        return History({name: event.take(rows) for name, event in self.events.items()})

    def has_any(self, names: Sequence[str]) -> Bools:
        """Who had one of these events at a known time."""
        return np.asarray(np.any([self.events[name].is_dated for name in names], axis=0))

    def has_had(self, names: Sequence[str]) -> Bools:
        """Who had one of these events, dated or not."""
        is_undated = np.any([self.events[name].is_undated for name in names], axis=0)
        return np.asarray(self.has_any(names) | is_undated)

    def outcomes(self, causes: Sequence[Sequence[str]], clock: Clock) -> tuple[Outcomes, Bools]:
        """The first of these causes, and for whom it is known. The others are censored at once, and so say nothing."""
        time, cause = self.first_of(causes, clock)
        return Outcomes(np.nan_to_num(time), cause > 0, np.nan_to_num(cause)), ~np.isnan(cause)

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
        is_seen = np.isfinite(first) & ~clock.is_clearly_after(first, until)
        time = np.where(is_seen, first, until)
        order = np.argsort([tuple(names) == (DEATH,) for names in causes], kind="stable")
        is_first = clock.is_by(onsets, first)
        if DEATH in ends:  # nothing comes after death, so what seems to has only been rounded
            is_first |= (self.events[DEATH].onset == first) & clock.is_like(onsets, first)
        cause = np.where(is_seen, 1.0 + order[is_first[order].argmax(axis=0)], 0.0)
        is_known = ~np.isnan(first) & np.isfinite(time)
        return np.where(is_known, time, np.nan), np.where(is_known, cause, np.nan)
