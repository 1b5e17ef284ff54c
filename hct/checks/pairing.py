"""Refusing a flag that goes with another time than the one that it was given."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from hct.checks.evidence import LEAST_PATIENTS, Evidence, Flag, OtherTime, ends_later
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
    for event in (one for one in follow_up.outcome_events if one.flag_column):
        sharing[event.time_column, event.name == DEATH].append(event)
    for (time_column, _), events in sharing.items():
        names = tuple(one.name for one in events)
        time, cause = evidence.history.first_of([names], follow_up.clock)
        own = replace(
            evidence,
            follow_up=follow_up.model_copy(update={"outcome": names, "competing": ()}),
            outcomes=Outcomes(np.where(np.isnan(time), evidence.outcomes.time, time), cause == 1),
        )
        if found := _conventional_time(own, events[0]) or _time_by_values(own, events[0]):
            right, reason = found
            option = setting("end_column" if follow_up.dates else "time_column", right)
            if "event_column" not in follow_up.sources:
                option = setting("history", f"{events[0].name}={right}:{events[0].flag_column}")
            raise evidence.origin.refusal(
                events[0].columns[-1],
                f"{quoted(time_column)} is the time of another event: {reason}",
                options=f"Give {option}." if right else "Give the flag's own time.",
            )


def check_onsets_only(evidence: Evidence, event: EventColumns) -> None:
    """A date that a mild grade has too is an onset, and not the day up to which the event was looked for."""
    own, death = evidence.history.events[event.name], evidence.history.events.get(DEATH)
    if not (death and event.flag_column and keys(event.columns) <= evidence.columns.keys()) or event.no_later_onset:
        return
    is_free = np.isinf(own.onset)
    kinds = 2 * evidence.column(event.flag_column).levels + np.isnan(evidence.column(event.time_column).numbers)
    is_short = pd.Series(evidence.follow_up.clock.is_after(death.until, own.until)[is_free])
    by_kind = is_short.groupby(kinds[is_free]).agg(["mean", "size"])
    shares = by_kind["mean"][by_kind["size"] >= max(LEAST_PATIENTS, 0.02 * is_free.sum())]
    if shares.max() > 0.8 and shares.min() < 0.2 and event.name not in evidence.follow_up.competing:
        raise evidence.origin.refusal(
            event.time_column,
            f"some patients without {event.words} have an early time, unlike the others. That could be the onset of "
            "something else, such as a milder grade, or the day from which nothing is known",
            options="If those patients really never had it, and the column holds only onsets, state that with "
            f"{setting('no_later_onset', event.name)}.",
            repair="Correct their flag, or give everyone without the event the time up to which it was looked for.",
        )


def unlisted_events(evidence: Evidence) -> tuple[str, ...]:
    """Each pair of a time and a flag that looks like an event, and that the history lacks, as TIME:FLAG."""
    listed = keys(name for one in evidence.follow_up.history for name in one.columns)
    pairs = {}
    for time in evidence.times:
        flags = [flag.column.name for flag in evidence.flags if time.goes_with(flag)]
        named = [
            flag.column.name for flag in evidence.flags if name_key(time.name) == f"intx{name_key(flag.column.name)}"
        ]
        if (named or flags) and name_key(time.name) not in listed:
            pairs[time.name] = (named or flags)[0]
    return tuple(f"{time}:{flag}" for time, flag in pairs.items())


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
    """The flag's own time column, if the table has it, and how that is known."""
    flag, time = name_key(event.columns[-1]), name_key(event.time_column)
    own = conventions.time_columns(flag)
    if not (conventions.endpoint(flag) and conventions.is_interval(time)) or time.startswith(own):
        return None
    reason = f"in CIBMTR's files this flag goes with {own[-1]}"
    if right := next((evidence.columns[name] for name in own if name in evidence.columns), None):
        is_same = evidence.follow_up.clock.is_same(right.numbers, evidence.outcomes.time)[evidence.outcomes.event]
        return (right.name, reason) if is_same.mean() < NEARLY_ALL and not conventions.unit_in_name(time) else None
    is_taken = any(time in one["times"] for one in conventions.REGISTRY_HISTORY.values())
    return ("", reason) if is_taken else None


def _time_by_values(evidence: Evidence, columns: EventColumns) -> tuple[str, str] | None:
    death = evidence.follow_up.event(DEATH)
    is_death = columns.words == DEATH
    for other in sorted((one for one in evidence.times if one.is_time), key=lambda one: -one.later.sum()):
        if (is_death or not death) and _is_longer_own(evidence, other, is_death):
            return other.name, f"{other.later.sum():,} patients go on in {quoted(other.name)}, which has no other flag"
        if not is_death and _is_shorter_own(evidence, other):
            return other.name, f"the flag is set wherever {quoted(other.name)} ends earlier ({other.earlier.sum():,})"
    if len(evidence.follow_up.outcome) > 1 and (flag := _flag_of_the_end(evidence, columns)):
        return "", f"where {quoted(flag.column.name)} marks no death, those with the event end as late as the censored"
    return None


def _flag_of_the_end(evidence: Evidence, columns: EventColumns) -> Flag | None:
    """A flag that marks the competing deaths and the events that end early. The time is that flag's own."""
    time, has_event = evidence.outcomes.time, evidence.history.events[columns.name].is_dated
    competing, censored = evidence.outcomes.event & ~has_event, ~evidence.outcomes.event
    for flag in evidence.flags if min(competing.sum(), censored.sum()) >= LEAST_PATIENTS else ():
        died, lived = has_event & flag.has, has_event & flag.lacks
        is_death = flag.has[competing].mean() >= NEARLY_ALL and flag.lacks[censored].mean() > 0.5
        if is_death and ends_later(time, lived, died) > 0.65 and ends_later(time, lived, censored) > 0.45:
            return flag
    return None


def _is_longer_own(evidence: Evidence, longer: OtherTime, is_death: bool) -> bool:
    """The time ends at another event, such as relapse: whether or not the flag's event follows."""
    outcomes, event = evidence.outcomes, evidence.outcomes.event
    fewest = max(FEW, (1 - NEARLY_ALL) * event.sum())
    if not longer.is_often_same or longer.earlier.sum() > longer.later.sum() / 10:
        return False
    if min((longer.later & event).sum(), (longer.same & event).sum()) < fewest:
        return False
    # The last assessment of a censored patient may be a little before the last contact, but not long before it.
    ends_early = ~event & (longer.values > 1.5 * outcomes.time) & longer.later
    has_own_flag = any(marks_deaths(flag, longer, outcomes) for flag in evidence.flags)
    return bool((is_death or ends_early.sum() >= max(FEW, 0.02 * (~event).sum())) and not has_own_flag)


def _is_shorter_own(evidence: Evidence, shorter: OtherTime) -> bool:
    event = evidence.outcomes.event
    if shorter.earlier.sum() < max(LEAST_PATIENTS, 0.05 * event.sum()) or event[shorter.earlier].mean() < NEARLY_ALL:
        return False
    if shorter.earlier[event].mean() >= 0.9 and shorter.earlier[~event].sum() <= 0.05 * (~event).sum():
        return True
    # The event is a composite, such as relapse or death, and another flag is its part that ends follow-up.
    is_composite = shorter.is_often_same and event[shorter.earlier].mean() >= 0.99
    return bool(is_composite) and any(
        (flag.has == event)[shorter.same].mean() >= 0.99
        and flag.lacks[shorter.earlier].sum() >= 3
        and flag.has[shorter.earlier].any()
        for flag in evidence.flags
    )
