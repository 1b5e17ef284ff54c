"""Refusing a history that contradicts itself, or whose cells could mean more than one thing."""

import numpy as np
from scipy.special import pdtrc

from hct.arrays import Bools
from hct.checks.clocks import End, check_event_clocks
from hct.checks.evidence import LEAST_PATIENTS, SIGNIFICANCE, ends_later
from hct.checks.origin import Dataset
from hct.cohort import conventions
from hct.cohort.clock import Clock
from hct.cohort.history import DEATH, Event
from hct.cohort.spelling import name_key, quoted
from hct.cohort.study import EventColumns
from hct.errors import InputError, setting

STRAYS = 0.01  # of an event's patients, whose event may be lost
FEW_STRAYS = 2  # so many are tolerated in any table
# Ordinary studies lack the date of 1 to 3% of their relapses. CIBMTR's lack that of up to 4%, and of 6% of another
# event. Up to 3% of relapses come after the last contact.
MOST_UNDATED = 0.03
MOST_IN_REGISTRY = 0.1
MOST_AFTER_CONTACT = 0.1
NEGATIVE_IN_REGISTRY = 0.03  # it computes its intervals from reported dates, and keeps those that cannot be right
LOST_UNEVENLY = 0.1  # by which the share of unknowns may differ between patients with two kinds of ending
FEW = 5  # patients
MOSTLY = 0.9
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


def check_history(data: Dataset, only: str | None = None) -> None:
    """Every event that the patients have been read for, or `only` one."""
    read = [columns for columns in data.follow_up.history if columns.name in data.history.events]
    events = [columns for columns in read if only in (None, columns.name)]
    end = _end_of(data)
    for columns in events:
        _check_zeros(data, columns)
        _check_direction(data, columns, end)
        _check_dates(data, columns)
        _check_dead_are_flagged(data, columns)
    earlier = [columns for columns in events if columns.name != DEATH]
    check_event_clocks(data, earlier, end)
    for columns in earlier:
        _check_order(data, columns, end)
        _check_apart_from_death(data, columns)
        _check_outlived(data, columns)
        _check_known_of_the_dead(data, columns)


def _end_of(data: Dataset) -> End:
    if (columns := data.follow_up.event(DEATH)) and (death := data.history.events.get(DEATH)):
        column = columns.time_column if columns.flag_column else data.follow_up.time_column
        return End(column, death.until, death.is_dated, latest=death.until)
    # Patients may outlive the outcome, but not the longest follow-up.
    time, cause = data.time_and_cause
    latest = np.where(cause > 0, np.nanmax(time, initial=0), time)
    return End(data.follow_up.time_column, time, np.zeros(len(time), dtype=bool), latest)


def _check_zeros(data: Dataset, columns: EventColumns) -> None:
    """A 0 that fills the time of those without the event would end their follow-up on the day of the transplant."""
    event = data.event(columns)
    has_event_at_once = np.any([other.onset == 0 for other in data.history.events.values()], axis=0)
    is_zero = event.is_free & (event.until == 0) & ~has_event_at_once
    if is_zero.sum() > max(LEAST_PATIENTS, LOST_UNEVENLY * event.is_free.sum()):
        has_other_end = columns.time_column != data.follow_up.time_column
        never = setting("never", f"{columns.time_column}=0")
        raise data.refusal(
            columns.time_column,
            f"it is 0 for {is_zero.sum():,} patients without {columns.words}, as if they had not been followed",
            options=f"If 0 means never, state that with {never}." if has_other_end else "",
            repair="Give them the time of their death or last contact.",
        )


def _check_direction(data: Dataset, columns: EventColumns, end: End) -> None:
    """An event cuts follow-up short. So those who have it end early, unless its flag points the other way."""
    has_several_causes = sum(other.flag_column == columns.flag_column for other in data.follow_up.history) > 1
    if not columns.flag_column or data.follow_up.late_events or (columns.codes and has_several_causes):
        return
    event = data.event(columns)
    is_free = event.is_free & np.isfinite(event.until) & ~end.is_death
    if columns in data.follow_up.outcome_events:
        is_free &= ~data.history.has_any(data.follow_up.events)
    elif DEATH not in data.history.events or columns.no_later_onset:
        return
    # If most of those with an event go on to die, the sign is that the others have it on the day of the last contact.
    at_end = data.clock.is_like(event.onset, end.time)[event.is_dated & ~end.is_death]
    before_end = data.clock.is_clearly_after(end.time, event.until)[event.is_free]
    is_swapped = min(len(at_end), len(before_end)) >= LEAST_PATIENTS and min(at_end.mean(), before_end.mean()) > 0.8
    relapses = [other for name, other in data.history.events.items() if conventions.is_relapse(name)]
    is_death = columns.name == data.likely_death
    follows_relapse = is_death and any(_brings_on_censoring(relapse, event, data.clock) for relapse in relapses)
    if is_swapped or follows_relapse or ends_later(event.until, event.is_dated, is_free) > INVERTED:
        swapped = setting("history", f"{columns.name}={columns.time_column}:{columns.flag_column}=0/1")
        if data.follow_up.has_event_column and columns.name in data.follow_up.outcome:
            swapped = f"{setting('events', '0')} {setting('censored', '1')}"
        swap = (
            "If its codes are the other way round, swap them."
            if columns.codes
            else f"If 0 is the event, give {swapped}."
        )
        raise data.refusal(
            columns.flag_column,
            'the "censored" end early, and the "events" do not, as when the flag points the other way',
            options=f"{swap} If the events really come later than censoring, state that with {setting('late_events')}.",
        )


def _brings_on_censoring(relapse: Event, death: Event, clock: Clock) -> bool:
    """Whether relapse is followed by far more censoring than usual, and by no more deaths.

    As in the log-rank test, each ending is expected to fall on any of the patients who are still followed. Another
    event would not do: a new treatment is followed by censoring too, since it is given to the latest patients.
    """
    is_outlived = relapse.is_dated & death.is_dated & clock.is_clearly_after(relapse.onset, death.onset)
    if is_too_many(is_outlived.sum(), relapse.is_dated.sum(), MOST_AFTER_CONTACT):
        return False  # the outcome is not death
    is_followed = np.isfinite(death.until) & ~np.isnan(relapse.onset)
    has_had = is_followed & clock.is_clearly_after(death.until, relapse.onset)
    ends = death.until[is_followed]
    at_risk = len(ends) - np.sort(ends).searchsorted(ends)
    at_risk_after = np.sort(relapse.onset[has_had]).searchsorted(ends) - np.sort(death.until[has_had]).searchsorted(
        ends
    )
    expected = at_risk_after / at_risk
    expected_deaths = expected[death.is_dated[is_followed]].sum()
    expected_censored = expected[death.is_free[is_followed]].sum()
    deaths = (has_had & death.is_dated).sum()
    censored = (has_had & death.is_free).sum()
    has_usual_deaths = expected_deaths >= LEAST_PATIENTS and deaths <= expected_deaths + 3 * np.sqrt(expected_deaths)
    is_beyond_chance = pdtrc(censored - 1, expected_censored) < SIGNIFICANCE
    return bool(has_usual_deaths and censored > 2 * expected_censored and is_beyond_chance)


def _check_dates(data: Dataset, columns: EventColumns) -> None:
    """Patients whose event has no time cannot be counted, and without them there would seem to be fewer events."""
    event = data.event(columns)
    events = int(data.history.has_had([columns.name]).sum())
    excess = excess_undated(data, columns)
    share = STRAYS if columns.name == DEATH or event.written is None else tolerated(columns, MOST_UNDATED)
    if columns.name in data.follow_up.competing and columns.name != DEATH:
        share *= 1 + data.history.events[data.follow_up.outcome[0]].is_dated.sum() / max(events, 1)
    if is_too_many(excess, events, share) and (data.is_training or excess >= LEAST_PATIENTS):
        raise undated_refusal(data, columns)


def excess_undated(data: Dataset, columns: EventColumns) -> float:
    """How many events have no time. If the same small share of the others has none either, that does no harm."""
    event = data.event(columns)
    others_untimed = np.isinf(event.until).sum() / max(event.is_free.sum(), 1)
    harmless = others_untimed * data.history.has_had([columns.name]).sum() if others_untimed < MOST_IN_REGISTRY else 0
    return float(event.is_undated.sum() - harmless)


def undated_refusal(data: Dataset, columns: EventColumns) -> InputError:
    event = data.event(columns)
    counted = f"{event.is_undated.sum():,} of {data.history.has_had([columns.name]).sum():,} patients"
    if columns.flag_column or event.written is not None:
        return data.refusal(
            columns.time_column,
            f"{counted} with {columns.words} have no time for it, in {data.listed(event.is_undated)}. Without them, "
            "the risk would be too low",
            repair="Fill in their times, if only roughly, or choose an outcome and a history that do not need them.",
        )
    return data.refusal(
        columns.time_column,
        f"{counted} have a word or a 0 in place of a time, in {data.listed(event.is_undated)}. That could mean never, "
        f"or {columns.words} at an unknown time",
        options=f"If it means never, state that with {setting('never', f'{columns.time_column}=CODE')}.",
        repair="Fill in the times, if only roughly, and leave the cell blank where it never happened.",
    )


def _check_dead_are_flagged(data: Dataset, columns: EventColumns) -> None:
    """Beside the last contact, the time of death is blank for the living."""
    event = data.event(columns)
    if columns.name != DEATH or event.written is None or columns.time_column == data.follow_up.time_column:
        return
    is_contradicted = event.is_free & np.isfinite(event.written)
    holds_only_deaths = is_contradicted.sum() < MOSTLY * event.is_free.sum()
    if holds_only_deaths and is_too_many(is_contradicted.sum(), event.is_dated.sum()):
        raise data.refusal(
            columns.status_column,
            f"it marks no death in {data.listed(is_contradicted)}, where {quoted(columns.time_column)} has a time",
            options=f"If those patients died, give {setting('history', f'{DEATH}={columns.time_column}')} without the "
            "flag.",
            repair="Leave that time blank for the living, and flag all the dead.",
        )


def _check_known_of_the_dead(data: Dataset, columns: EventColumns) -> None:
    """If only those of the dead who had the event are known, it seems commoner or graver than it is."""
    if (death := data.history.events.get(DEATH)) is None:
        return
    is_unknown = data.event(columns).is_unknown
    of_dead = is_unknown[death.is_dated]
    of_living = is_unknown[death.is_free]
    # An event that is no part of the outcome costs no patient, and so may be more uneven.
    margin = LOST_UNEVENLY if columns.name in data.follow_up.events else 2 * LOST_UNEVENLY
    if of_dead.sum() >= LEAST_PATIENTS and len(of_living) and of_dead.mean() > of_living.mean() + margin:
        raise data.refusal(
            columns.status_column,
            f"{columns.words} is unknown for {of_dead.mean():.0%} of those who died, and {of_living.mean():.0%} of "
            "the others. Those for whom it is known would differ in outcome from the rest",
            repair="Mark those who died without it as free of it until their death.",
        )


def _check_apart_from_death(data: Dataset, columns: EventColumns) -> None:
    """An event must have a time and a flag of its own. Those of survival, or of a composite, are easily taken."""
    follow_up = data.follow_up
    if data.likely_death == columns.name or (death := data.history.events.get(data.likely_death)) is None:
        return
    event = data.event(columns)
    is_at_end = data.clock.is_like(event.onset, death.until)
    of_dead = is_at_end[event.is_dated & death.is_dated]
    of_living = is_at_end[event.is_dated & death.is_free]
    # Where follow-up ends with the event, hardly any of those who had it are known to have died.
    has_both = len(of_living) >= FEW and len(of_dead) >= max(FEW, len(of_living) / 10)
    if has_both and min(of_dead.mean(), of_living.mean()) > MOSTLY:
        with_other_time = setting("history", ":".join((f"{columns.name}=TIME", *columns.columns[1:])))
        raise data.refusal(
            columns.time_column,
            f"it is the day of death or of the last contact nearly wherever {quoted(columns.status_column)} is set, so "
            f"it is not the time of {columns.words}",
            options="" if follow_up.has_event_column else f"If another column has that, give {with_other_time}.",
            repair="Give the time at which it came.",
        )
    may_include_death = columns.name in follow_up.outcome and not (follow_up.competing or follow_up.outcomes)
    marks_deaths = of_dead.sum() >= LEAST_PATIENTS and (event.is_free & death.is_dated).sum() <= of_dead.sum() / 50
    if marks_deaths and len(of_living) and not may_include_death:
        composite = setting("outcome", f"{columns.name}+{DEATH}")
        raise data.refusal(
            columns.status_column,
            f"it is set for everyone who died, and for {of_dead.sum():,} on the day of death, so it seems to "
            "include death",
            options=f"To predict whichever comes first, give only {composite}." if event.is_free.any() else "",
            repair="Give a flag that is not set for death alone."
            if columns.flag_column
            else "Leave its time blank for those who never had it.",
        )


def _check_outlived(data: Dataset, columns: EventColumns) -> None:
    """Of an event such as relapse. An outcome that ends with it is the same whether or not anybody lives on."""
    is_ending = columns.name in data.follow_up.endings
    if not conventions.is_not_fatal(columns.name) or is_ending or DEATH not in data.history.events:
        return
    event = data.event(columns)
    at_death = data.clock.is_like(event.onset, data.history.events[DEATH].onset).sum()
    if at_death >= max(LEAST_PATIENTS, MOSTLY * event.is_dated.sum()):
        raise data.refusal(
            columns.status_column,
            f"{at_death:,} of {event.is_dated.sum():,} patients with {columns.words} die on that very day. So it is a "
            "cause of death, or the flag of death marks it too",
            repair="Give death and this event each its own time and flag. If it is a cause of death, give the event "
            "another name. If the table has only whichever came first, flag only that one, and give "
            f"{setting('outcome', columns.name)} alone.",
        )


def _check_order(data: Dataset, columns: EventColumns, end: End) -> None:
    event = data.event(columns)
    is_late = event.is_dated & data.clock.is_clearly_after(event.onset, end.latest)
    for rows, share, what in ((end.is_death, STRAYS, "death"), (~end.is_death, MOST_AFTER_CONTACT, "the last contact")):
        if is_too_many((is_late & rows).sum(), event.is_dated.sum(), share):
            raise data.refusal(
                columns.time_column,
                f"{columns.words} comes after {what} in {data.listed(is_late & rows)}",
                repair=f"Correct its times or those of {quoted(end.column)}. Both must be in one unit, and "
                "counted from the transplant.",
            )
