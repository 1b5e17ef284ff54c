"""The patients and events of an outcome, counted in plain pandas and apart from the package. For `studies.py`.

- A patient whose status or time is unknown is left out. A time before the start of the clock is unknown.
- An event after the last contact of a living patient counts.
- A patient who was free of an event at a blank time was free of it until the last contact.
- An event that comes after another of the outcome's events was last looked for is censored away.
- An event on the day of death comes first.

A few rows have more than one right reading: those with two flags, with an event after death, with a dated event and an
undated death, or with two times that are one day apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from study_columns import Columns, Flag

DAY = 12 / 365.25  # in months
SLACKS = (0.5 * DAY, 1.5 * DAY)  # times that are one day apart are taken as different, or as the same


@dataclass(frozen=True)
class Counts:
    patients: int
    events: int
    competing: int = 0

    def __str__(self) -> str:
        return f"{self.patients} patients, {self.events} events, {self.competing} competing"


@dataclass(frozen=True)
class Tally:
    """Events are those of every cause, in patients whose status is known."""

    readings: tuple[Counts, ...]  # each of them is right, and the first is the most natural
    recorded: int = 0
    undated: int = 0
    censored_away: int = 0
    flagged_twice: int = 0


def status(table: pd.DataFrame, flag: Flag) -> pd.Series:
    """1, 0, or NaN for unknown."""
    return table[flag.column].map(dict.fromkeys(flag.yes, 1.0) | dict.fromkeys(flag.no, 0.0))


def count_columns(table: pd.DataFrame, columns: Columns) -> Tally:
    """From one time, its flag and the flag of any competing event."""
    time = table[columns.time]
    event = status(table, columns.event)
    competing = status(table, columns.competing) if columns.competing else pd.Series(0.0, table.index)
    has_event = event == 1
    has_competing = (competing == 1) & ~has_event
    is_censored = (event == 0) & (competing == 0)
    is_kept = (time >= 0) & (has_event | has_competing | is_censored)
    is_flagged_twice = is_kept & has_event & (competing == 1)
    is_recorded = (has_event | (has_competing & (event == 0))) & ~(time < 0)
    return Tally(
        readings=tuple(_counts(kept, has_event, has_competing) for kept in (is_kept, is_kept & ~is_flagged_twice)),
        recorded=int(is_recorded.sum()),
        undated=int((is_recorded & time.isna()).sum()),
        flagged_twice=int(is_flagged_twice.sum()),
    )


def count_history(table: pd.DataFrame, events: Sequence[Columns], death: Columns, *, is_composite: bool) -> Tally:
    """The first of these events. Death is one more of them in a composite, and competes with them otherwise."""
    tallies = [_count_history(table, events, death, is_composite, slack) for slack in SLACKS]
    readings = dict.fromkeys(reading for tally in tallies for reading in tally.readings)
    return replace(tallies[0], readings=tuple(readings))


def _count_history(
    table: pd.DataFrame, events: Sequence[Columns], death: Columns, is_composite: bool, slack: float
) -> Tally:
    last_contact = table[death.time]
    dead = status(table, death.event)
    is_status_known = dead.notna()
    has_dates = pd.Series(True, table.index)
    is_before_start = last_contact < 0
    has_event = pd.Series(False, table.index)
    onset = pd.Series(np.inf, table.index)
    looked_for = pd.Series(np.inf, table.index)
    for one in events:
        time = table[one.time]
        happened = status(table, one.event)
        is_status_known &= happened.notna()
        has_dates &= time.notna() | (happened == 0)
        is_before_start |= time < 0
        has_event |= happened == 1
        onset = np.fmin(onset, time.where(happened == 1))
        looked_for = np.fmin(looked_for, time.where(happened == 0))

    is_eligible = is_status_known & ~is_before_start
    is_dated = has_dates & last_contact.notna()
    kept_sets = (is_eligible & is_dated, is_eligible & (is_dated | (has_dates & has_event)))
    is_event_seen = has_event & (onset <= looked_for + slack)
    is_death_seen = (dead == 1) & (last_contact <= looked_for + slack)
    is_seen = is_event_seen | is_death_seen
    if is_composite:
        is_recorded = is_eligible & (has_event | (dead == 1))
        firsts = [is_seen]
    else:
        # A death after the event was last looked for, as after a second transplant, is not known to be without it.
        is_recorded = is_eligible & (has_event | is_death_seen)
        is_after_death = (dead == 1) & (onset > last_contact + slack)
        firsts = [is_event_seen & ~is_after_death, is_event_seen]
    return Tally(
        readings=tuple(_counts(kept, first, is_seen & ~first) for kept in kept_sets for first in firsts),
        recorded=int(is_recorded.sum()),
        undated=int((is_recorded & ~is_dated).sum()),
        censored_away=int((is_recorded & is_dated & ~is_seen).sum()),
    )


def _counts(is_kept: pd.Series, has_event: pd.Series, has_competing: pd.Series) -> Counts:
    return Counts(int(is_kept.sum()), int((is_kept & has_event).sum()), int((is_kept & has_competing).sum()))
