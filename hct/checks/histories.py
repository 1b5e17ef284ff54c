"""Refusing a history that contradicts itself, or whose cells could mean more than one thing."""

import numpy as np

from hct.arrays import Bools
from hct.checks.clocks import End, check_event_clocks
from hct.checks.evidence import LEAST_PATIENTS, ends_later
from hct.checks.origin import Origin
from hct.cohort import conventions
from hct.cohort.history import DEATH, History
from hct.cohort.spelling import name_key, quoted
from hct.cohort.study import EventColumns, FollowUp
from hct.errors import setting

STRAYS = 0.01  # of an event's patients, whose event may be lost
FEW_STRAYS = 2  # so many are tolerated in any table
# Ordinary studies lack the date of 1 to 3% of their relapses, and CIBMTR's of up to 6% of an event. Up to 3% come after
# the last contact.
MOST_UNDATED = 0.03
MOST_IN_REGISTRY = 0.1
MOST_AFTER_CONTACT = 0.1
NEGATIVE_IN_REGISTRY = 0.03  # it computes its intervals from reported dates, and keeps those that cannot be right
INVERTED = 0.65  # in ordinary studies, the chance that an event ends later than a censoring is under a half


def is_too_many(lost: float, events: int, share: float = STRAYS) -> bool:
    return lost > max(FEW_STRAYS, share * events)


def tolerated(event: EventColumns, share: float) -> float:
    """CIBMTR's intervals are known to be blank where no date was reported, and to end at a second transplant."""
    return MOST_IN_REGISTRY if conventions.is_interval(name_key(event.time_column)) else share


def are_strays(negative: Bools, column: str) -> bool:
    """Whether so few of a column's times are negative that they are read as unknown."""
    share = NEGATIVE_IN_REGISTRY if conventions.is_interval(name_key(column)) else STRAYS
    return not is_too_many(negative.sum(), len(negative), share) and bool(negative.sum() <= len(negative) / 10)


def check_history(origin: Origin, follow_up: FollowUp, history: History, only: str | None = None) -> None:
    """Every event that the patients have been read for, or `only` one."""
    events = [one for one in follow_up.history if one.name in history.events and only in (None, one.name)]
    end = _end_of(follow_up, history)
    for event in events:
        _check_direction(origin, follow_up, history, event, end)
        _check_dates(origin, follow_up, history, event)
    earlier = [one for one in events if one.name != DEATH]
    check_event_clocks(origin, follow_up, history, earlier, end)
    for event in earlier:
        _check_order(origin, follow_up, history, event, end)


def _end_of(follow_up: FollowUp, history: History) -> End:
    if (columns := follow_up.event(DEATH)) and (death := history.events.get(DEATH)):
        column = columns.time_column if columns.flag_column else follow_up.time_column
        return End(column, death.until, death.is_dated, latest=death.until)
    # Patients may outlive the outcome, but not the longest follow-up.
    time, cause = history.first_of(follow_up.cause_events, follow_up.clock)
    latest = np.where(cause > 0, np.nanmax(time, initial=0), time)
    return End(follow_up.time_column, time, np.zeros(len(time), dtype=bool), latest)


def _check_direction(origin: Origin, follow_up: FollowUp, history: History, event: EventColumns, end: End) -> None:
    """An event cuts follow-up short. So those who have it end early, unless its flag points the other way."""
    if event.codes or not event.flag_column or follow_up.late_events:
        return
    own = history.events[event.name]
    is_free = np.isinf(own.onset) & np.isfinite(own.until) & ~end.is_death
    if event in follow_up.outcome_events:
        is_free &= ~np.any([history.events[one.name].is_dated for one in follow_up.outcome_events], axis=0)
    elif DEATH not in history.events or event.no_later_onset:
        return
    # If most of those with an event go on to die, the sign is that the others have it on the day of the last contact.
    at_end = follow_up.clock.is_same(own.onset, end.time)[own.is_dated & ~end.is_death]
    before_end = follow_up.clock.is_after(end.time, own.until)[np.isinf(own.onset)]
    is_swapped = min(len(at_end), len(before_end)) >= LEAST_PATIENTS and min(at_end.mean(), before_end.mean()) > 0.8
    if is_swapped or ends_later(own.until, own.is_dated, is_free) > INVERTED:
        swapped = setting("history", f"{event.name}={event.time_column}:{event.flag_column}=0/1")
        if "event_column" in follow_up.sources and event.name in follow_up.outcome:
            swapped = f"{setting('events', '0')} {setting('censored', '1')}"
        raise origin.refusal(
            event.flag_column,
            'the "censored" end early, and the "events" do not, as when the flag points the other way',
            options=f"If 0 is the event, give {swapped}. If the events really come later than censoring, state that "
            f"with {setting('late_events')}.",
        )


def _check_dates(origin: Origin, follow_up: FollowUp, history: History, event: EventColumns) -> None:
    """Patients whose event has no time cannot be counted, and without them there would seem to be fewer events."""
    own = history.events[event.name]
    events = int((own.is_dated | own.is_undated).sum())
    # If the same small share of the others is left out for lack of a time, that does no harm.
    others_untimed = np.isinf(own.until).sum() / max(np.isinf(own.onset).sum(), 1)
    excess = own.is_undated.sum() - (events * others_untimed if others_untimed < MOST_IN_REGISTRY else 0)
    share = STRAYS if event.name == DEATH or own.written is None else tolerated(event, MOST_UNDATED)
    if event.name in follow_up.competing and event.name != DEATH:
        share *= 1 + history.events[follow_up.outcome[0]].is_dated.sum() / max(events, 1)
    if not is_too_many(excess, events, share) or (not origin.is_training and excess < LEAST_PATIENTS):
        return
    counted = f"{own.is_undated.sum():,} of {events:,} patients"
    if event.flag_column or own.written is not None:
        raise origin.refusal(
            event.time_column,
            f"{counted} with {event.words} have no time for it, in {origin.listed(own.is_undated)}. Without them, the "
            "risk would be too low",
            repair="Fill in their times, if only roughly, or choose an outcome and a history that do not need them.",
        )
    raise origin.refusal(
        event.time_column,
        f"{counted} have a word or a 0 in place of a time, in {origin.listed(own.is_undated)}. That could mean never, "
        f"or {event.words} at an unknown time",
        options=f"If it means never, state that with {setting('never', f'{event.time_column}=CODE')}.",
        repair="Fill in the times, if only roughly, and leave the cell blank where it never happened.",
    )


def _check_order(origin: Origin, follow_up: FollowUp, history: History, event: EventColumns, end: End) -> None:
    own = history.events[event.name]
    is_late = own.is_dated & follow_up.clock.is_after(own.onset, end.latest)
    for rows, share, what in ((end.is_death, STRAYS, "death"), (~end.is_death, MOST_AFTER_CONTACT, "the last contact")):
        if is_too_many((is_late & rows).sum(), own.is_dated.sum(), share):
            raise origin.refusal(
                event.time_column,
                f"{event.words} comes after {what} in {origin.listed(is_late & rows)}",
                repair=f"Correct its times or those of {quoted(end.column)}. Both must be in one unit, and "
                "counted from the transplant.",
            )
