"""Refusing a flag that goes with another time than the one that it was given."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Floats
from hct.checks.evidence import LEAST_PATIENTS, Evidence, Flag, OtherTime, ends_later, far_fewer
from hct.checks.histories import is_too_many
from hct.checks.origin import advice_on_death
from hct.cohort import Outcomes, conventions
from hct.cohort.history import DEATH
from hct.cohort.spelling import keys, name_key, quoted
from hct.cohort.study import EventColumns
from hct.errors import setting

NEARLY_ALL = 0.95
FEW = 5  # patients


def check_pairs(evidence: Evidence) -> None:
    """Each time column of the outcome, with the events that share it. Death is judged by itself."""
    follow_up = evidence.follow_up
    sharing = defaultdict(list)
    for columns in follow_up.outcome_events:
        if columns.flag_column:
            sharing[columns.time_column, columns.name == DEATH].append(columns)
    for events in sharing.values():
        first = events[0]
        names = tuple(columns.name for columns in events)
        time, cause = evidence.history.first_of([names], evidence.clock)
        as_outcome = replace(
            evidence,
            follow_up=follow_up.model_copy(update={"outcome": names, "competing": ()}),
            outcomes=Outcomes(np.where(np.isnan(time), evidence.outcomes.time, time), cause == 1),
        )
        if found := _conventional_time(as_outcome, first) or _time_by_values(as_outcome, first):
            right, reason = found
            raise evidence.refusal(
                first.status_column,
                f"{quoted(first.time_column)} is the time of another event: {reason}",
                options=_advice_on_time(as_outcome, first, right) if right else "Give the flag's own time.",
            )


def _advice_on_time(evidence: Evidence, event: EventColumns, right: str) -> str:
    """A time that is blank without the event cannot end follow-up, so it goes into the history."""
    follow_up = evidence.follow_up
    option = "end_column" if follow_up.dates else "time_column"
    moved = event.model_copy(update={"time_column": right})
    if any(other.name == right and _is_later_death(evidence, event, other) for other in evidence.times):
        history = f"{setting('history', f'{DEATH}={moved.as_option}')} {setting(option, event.time_column)}"
        if follow_up.has_event_column:
            history += f" {setting('outcome', 'os')} in place of {setting('event_column')}"
        return f"If the flag and that time are those of death alone, give {history}. Otherwise remove that column."
    if not follow_up.has_event_column:
        return f"Give {setting('history', f'{event.name}={moved.as_option}')}."
    if _is_blank_without_event(evidence, evidence.column(right).numbers):
        return advice_on_death(moved)
    return f"Give {setting(option, right)}."


def check_onsets_only(evidence: Evidence, event: EventColumns, has_course: bool) -> None:
    """A date that a mild grade has too is an onset, and not the day up to which the event was looked for."""
    death = evidence.history.events.get(DEATH)
    if not (death and event.flag_column and keys(event.columns) <= evidence.columns.keys()) or event.no_later_onset:
        return
    is_free = evidence.event(event).is_free
    if not has_course:  # what comes after the outcome does not matter then
        until = evidence.event(event).until
        is_free &= ~(evidence.outcomes.event & evidence.clock.is_by(evidence.outcomes.time, until))
    kinds = 2 * evidence.column(event.flag_column).levels + np.isnan(evidence.column(event.time_column).numbers)
    is_short = pd.Series(evidence.clock.is_clearly_after(death.until, evidence.event(event).until)[is_free])
    by_kind = is_short.groupby(kinds[is_free]).agg(["mean", "size"])
    shares = by_kind["mean"][by_kind["size"] >= max(LEAST_PATIENTS, 0.02 * is_free.sum())]
    if shares.max() > 0.8 and shares.min() < 0.2 and event.name not in evidence.follow_up.competing:
        raise evidence.refusal(
            event.time_column,
            f"some patients without {event.words} have an early time, unlike the others. That could be the onset of "
            "something else, such as a milder grade, or the day from which nothing is known",
            options="If those patients really never had it, and the column holds only onsets, state that with "
            f"{setting('no_later_onset', event.name)}.",
            repair="Correct their flag, or give everyone without the event the time up to which it was looked for.",
        )


def check_looked_for_as_long(evidence: Evidence, columns: EventColumns) -> None:
    """Once everyone without an event is censored, only those who will have it are at risk, and the risk nears 1."""
    event = evidence.event(columns)
    is_censored = event.is_free & np.isfinite(event.until) & ~evidence.history.has_any(evidence.follow_up.events)
    if evidence.follow_up.late_events or is_censored.sum() < LEAST_PATIENTS:
        return
    *starts, last = np.quantile(event.until[is_censored], [0.5, 0.8, 0.99], method="higher")
    is_counted = is_censored | event.is_dated
    is_later = is_counted & evidence.clock.is_after(event.until, last)
    # Of those who end in the last stretch before that. The longer one is surer, and may hold a peak of censoring.
    censored_share = min(is_censored[is_counted & (event.until >= start) & ~is_later].mean() for start in starts)
    later_events = (is_later & event.is_dated).sum()
    lacks_censoring = far_fewer((is_later & is_censored).sum(), censored_share * is_later.sum())
    if lacks_censoring and later_events > (1 - NEARLY_ALL) * event.is_dated.sum():
        has_other_end = columns.name != DEATH and DEATH in evidence.history.events and not columns.no_later_onset
        to_the_end = f"If they were free of it to the end, state that with {setting('no_later_onset', columns.name)}."
        raise evidence.refusal(
            columns.time_column,
            f"it ends by {last:.4g} for those without {columns.words}, and {later_events:,} patients have that later. "
            "After that time, everyone would seem to get it",
            options=to_the_end if has_other_end else "",
            repair="Give those without it the time up to which it would have been recorded, or censor every patient at "
            f"{last:.4g}. Only if nobody who was free of it then stayed free of it, train with "
            f"{setting('late_events')}.",
        )


def unlisted_events(evidence: Evidence) -> tuple[str, ...]:
    """Each pair of a time and a flag that looks like an event, and that the history lacks, as TIME:FLAG."""
    pairs = []
    for time in evidence.times:
        key = name_key(time.name)
        by_name = [flag for flag in evidence.flags if key == f"intx{name_key(flag.column.name)}"]
        flags = by_name or list(filter(time.goes_with, evidence.flags))
        if flags and key not in evidence.follow_up.history_columns and not _includes_death(evidence, time, flags[0]):
            pairs.append(f"{time.name}:{flags[0].column.name}")
    return tuple(pairs)


def _includes_death(evidence: Evidence, time: OtherTime, flag: Flag) -> bool:
    """A composite such as GRFS is an outcome, and no event of the history."""
    dead = evidence.deaths.event
    return bool((time.same & flag.has & dead).sum() >= LEAST_PATIENTS and flag.lacks[dead].mean() <= 1 - NEARLY_ALL)


def marks_deaths(flag: Flag, longer: OtherTime, outcomes: Outcomes) -> bool:
    """Whether a flag is that of a longer time: it marks the events that nobody outlives, and some of the others."""
    is_fatal = longer.same & outcomes.event
    return bool(
        is_fatal.sum() >= 3
        and flag.has[is_fatal].mean() >= 0.9
        and flag.has[longer.same & ~outcomes.event].sum() <= 0.02 * longer.same.sum()
        and 0 < flag.has[longer.later].mean() < 1 - 2 / longer.later.sum()
    )


def _conventional_time(evidence: Evidence, event: EventColumns) -> tuple[str, str] | None:
    """The time column that the flag goes with, if the table has it, and how that is known."""
    flag = name_key(event.status_column)
    time = name_key(event.time_column)
    usual = conventions.time_columns(flag)
    known = conventions.endpoint(flag)
    if not (known and conventions.is_interval(time)) or time.startswith(usual):
        return None
    reason = f"in CIBMTR's files this flag goes with {known.time_column or usual[0]}"
    if right := next((evidence.columns[name] for name in usual if name in evidence.columns), None):
        is_same = evidence.clock.is_like(right.numbers, evidence.outcomes.time)[evidence.outcomes.event]
        return (right.name, reason) if is_same.mean() < NEARLY_ALL and not conventions.unit_in_name(time) else None
    is_taken = any(time in names["times"] for names in conventions.REGISTRY_HISTORY.values())
    return ("", reason) if is_taken else None


def _time_by_values(evidence: Evidence, columns: EventColumns) -> tuple[str, str] | None:
    death = evidence.follow_up.event(DEATH)
    is_death = columns.words == DEATH
    for other in sorted((time for time in evidence.times if time.is_time), key=lambda time: -time.later.sum()):
        if (is_death or not death) and _goes_with_longer(evidence, other, is_death):
            return other.name, f"{other.later.sum():,} patients go on in {quoted(other.name)}, which has no other flag"
        if _is_later_death(evidence, columns, other):
            reason = f"{quoted(other.name)} is given only with the flag, and is later for {other.later.sum():,}"
            return other.name, reason
        if not is_death and _goes_with_shorter(evidence, other):
            return other.name, f"the flag is set wherever {quoted(other.name)} ends earlier ({other.earlier.sum():,})"
    if len(evidence.follow_up.outcome) > 1 and (flag := _flag_of_the_end(evidence, columns)):
        return "", f"where {quoted(flag.column.name)} marks no death, those with the event end as late as the censored"
    return None


def _is_later_death(evidence: Evidence, columns: EventColumns, other: OtherTime) -> bool:
    """Whether a column has the time of death, and follow-up ends with the last visit before it."""
    events = evidence.outcomes.event
    blanks = np.isnan(other.values[events]).sum()
    if columns.words == DEATH:
        is_of_the_event = not is_too_many(blanks, events.sum(), share=0.2)
    else:  # an outcome without a name may be relapse or death, and then some have had it and are alive
        titled = conventions.endpoint(evidence.follow_up.outcome_name or "")
        is_another = evidence.follow_up.states_causes or (titled and titled.event != DEATH)
        is_of_the_event = columns.name == evidence.likely_death and not (
            is_another or is_too_many(blanks, events.sum())
        )
    is_often_later = other.later.sum() >= max(LEAST_PATIENTS, events.sum() / 4)
    return bool(is_of_the_event and is_often_later and _is_blank_without_event(evidence, other.values))


def _is_blank_without_event(evidence: Evidence, times: Floats) -> bool:
    is_blank = np.isnan(times[~evidence.outcomes.event])
    return bool(len(is_blank) >= FEW and is_blank.mean() >= NEARLY_ALL)


def _flag_of_the_end(evidence: Evidence, columns: EventColumns) -> Flag | None:
    """A flag that marks the competing deaths and the events that end early. The time goes with that flag."""
    time = evidence.outcomes.time
    has_event = evidence.event(columns).is_dated
    competing = evidence.outcomes.event & ~has_event
    censored = ~evidence.outcomes.event
    if min(competing.sum(), censored.sum()) < LEAST_PATIENTS:
        return None
    for flag in evidence.flags:
        died = has_event & flag.has
        lived = has_event & flag.lacks
        is_death = flag.has[competing].mean() >= NEARLY_ALL and flag.lacks[censored].mean() > 0.5
        if is_death and ends_later(time, lived, died) > 0.65 and ends_later(time, lived, censored) > 0.45:
            return flag
    return None


def _goes_with_longer(evidence: Evidence, longer: OtherTime, is_death: bool) -> bool:
    """The time ends at another event, such as relapse: whether or not the flag's event follows."""
    event = evidence.outcomes.event
    fewest = max(FEW, (1 - NEARLY_ALL) * event.sum())
    if not longer.is_often_same or longer.earlier.sum() > longer.later.sum() / 10:
        return False
    if min((longer.later & event).sum(), (longer.same & event).sum()) < fewest:
        return False
    # The last assessment of a censored patient may be a little before the last contact, but not long before it.
    ends_early = ~event & (longer.values > 1.5 * evidence.outcomes.time) & longer.later
    has_other_flag = any(marks_deaths(flag, longer, evidence.outcomes) for flag in evidence.flags)
    return bool((is_death or ends_early.sum() >= max(FEW, 0.02 * (~event).sum())) and not has_other_flag)


def _goes_with_shorter(evidence: Evidence, shorter: OtherTime) -> bool:
    event = evidence.outcomes.event
    earlier = shorter.earlier
    if earlier.sum() < max(LEAST_PATIENTS, 0.05 * event.sum()) or (~event).sum() < FEW:
        return False
    # One flag must be set there. Where most patients come to some event, several together would be by chance.
    causes = [evidence.event(columns).is_dated for columns in evidence.follow_up.outcome_events]
    has_it = max(causes, key=lambda has_cause: has_cause[earlier].mean())
    flagged = has_it[earlier].mean()
    # A cause of death may be relapse, which not quite everyone dies of.
    least_flagged = NEARLY_ALL if len(causes) == 1 else 0.99
    if flagged >= least_flagged and earlier[has_it].mean() >= 0.9 and earlier[~event].mean() <= 0.05:
        return True
    # The event is a composite, such as relapse or death, and another flag is its part that ends follow-up.
    is_composite = shorter.is_often_same and flagged >= 0.99 and shorter.later.sum() <= earlier.sum() / 10
    return bool(is_composite) and any(
        (flag.has == event)[shorter.same].mean() >= 0.99 and flag.lacks[earlier].sum() >= 3 and flag.has[earlier].any()
        for flag in evidence.flags
    )
