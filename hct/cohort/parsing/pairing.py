"""Refusing an outcome whose flag goes with another time, or that death can prevent unnoticed."""

import logging
import re

import numpy as np

from hct.arrays import Bools
from hct.cohort import conventions
from hct.cohort.history import DEATH
from hct.cohort.parsing import events
from hct.cohort.parsing.endpoints import known_endpoint
from hct.cohort.parsing.evidence import LEAST_PATIENTS, Evidence, OtherTime
from hct.cohort.parsing.giveaways import auc
from hct.cohort.parsing.history import read_history
from hct.cohort.parsing.spelling import label_key, name_key, quoted
from hct.cohort.parsing.values import row_numbers
from hct.errors import InputError, setting
from hct.options import OutcomeOptions

NEARLY_ALL = 0.95

# These only raise a question.
_NOT_FATAL = re.compile(r"relapse|progression|recurrence|gvhd|graft.(versus|vs|failure)|engraftment|recovery|infection")
_ANY_DEATH = re.compile(r"death|dead|died|deceased|mortality|\b[tn]rm\b")
_DENIED = re.compile(r"\b(no|not|neither|without) \w+( n?or \w+|/\w+)?")  # "no relapse or death"

log = logging.getLogger(__name__)


def check_outcome(evidence: Evidence, options: OutcomeOptions) -> None:
    table, follow_up = evidence.table, evidence.follow_up
    if follow_up.outcome:
        _check_deaths_are_seen(evidence)
        return
    cells = table.cells(follow_up.event_column)
    is_asked = not (follow_up.causes or options.no_competing_event)
    if found := _conventional_time(evidence) or _time_by_values(evidence, is_asked):
        option = setting("end_column" if follow_up.dates else "time_column", found[0])
        way_out = f"Use {option}, or state" if found[0] else "Use the flag's own time, or state"
        raise cells.error(
            f"{quoted(follow_up.time_column)} is the time of another event: {found[1]}. {way_out} each event with its "
            f"own time, as in {setting('history', 'death=TIME:FLAG')}, and choose with {setting('outcome')}."
        )
    if is_asked and (sign := _competition_in_words(evidence) or _competition_by_values(evidence)):
        raise cells.error(
            f"{sign}. Counting a competing event as censoring would overstate the risk. If death has a time of its "
            f"own, state both events with {setting('history')} (death=TIME:FLAG), and name this one with "
            f"{setting('outcome')}. Otherwise name the competing event's flag with {setting('competing_column')}, or "
            f"its code as in {setting('events', '1=relapse,2=nrm')}. Only if nothing competes with the event, state "
            f"that with {setting('no_competing_event')}."
        )
    several = len(events.meanings(cells, follow_up.event_codes, happened=False)) > 1
    if options.censored and several and not options.no_competing_event:
        log.warning(
            "Several codes of %s count as censoring. If one of them is an event that rules out the others, such as "
            "death from another cause, the risk is overstated: give it a cause, as in %s.",
            quoted(cells.name),
            setting("events", "1=relapse,2=nrm"),
        )


def _check_deaths_are_seen(evidence: Evidence) -> None:
    """If an event's time is its last assessment, deaths come after it, and nearly all of them would be censored."""
    follow_up, outcomes = evidence.follow_up, evidence.outcomes
    if not follow_up.event(DEATH) or follow_up.outcome == (DEATH,):
        return
    history = read_history(evidence.table, follow_up, follow_up.outcome)
    others = [history.events[name].onset for name in follow_up.outcome if name != DEATH]
    death = history.events[DEATH].onset
    died_without = np.isinf(others).all(axis=0) & (death < np.quantile(outcomes.time, 0.9))
    unseen = died_without & (death > outcomes.time + follow_up.day + 1e-6)
    if unseen.sum() >= max(LEAST_PATIENTS, died_without.sum() / 4):
        raise InputError(
            f"{evidence.table.name}: for {unseen.sum():,} of {died_without.sum():,} patients who died without the "
            "event, its time ends before their death, so they would count as censored. Without the event, the time "
            "must be that of death or last contact, or blank."
        )


def _conventional_time(evidence: Evidence) -> tuple[str, str] | None:
    """The flag's own time column, if the table has it, and how that is known."""
    table, follow_up, outcomes = evidence.table, evidence.follow_up, evidence.outcomes
    flag, time = name_key(follow_up.event_column), name_key(follow_up.time_column)
    own = conventions.time_columns(flag)
    if not (conventions.endpoint(flag) and conventions.is_interval(time)) or time.startswith(own):
        return None
    reason = f"in CIBMTR's files this flag goes with {own[0] if len(own) == 1 else own[-1]}"
    if right := next(filter(table.has, own), None):
        differs = np.abs(row_numbers(table.cells(right)) - outcomes.time)[outcomes.event] > 0.1
        return (right, reason) if differs.mean() > 1 - NEARLY_ALL and not conventions.unit_in_name(time) else None
    is_taken = any(time in one["times"] for one in conventions.REGISTRY_HISTORY.values())
    return ("", reason) if is_taken else None


def _time_by_values(evidence: Evidence, may_compete: bool) -> tuple[str, str] | None:
    event = evidence.outcomes.event
    is_death = evidence.follow_up.event_name == DEATH
    for other in sorted(evidence.times, key=lambda one: -one.later.sum()):
        if other.is_often_same and may_compete and (flag := _flag_of_early_ends(evidence, other)):
            early = other.later & ~event
            if (other.later & event).any():
                return other.name, (
                    f"{early.sum():,} patients without this event are followed for longer in {quoted(other.name)}, "
                    f"and their time ends with {quoted(flag)}"
                )
        if is_death or other.earlier.sum() < LEAST_PATIENTS or event[other.earlier].mean() < NEARLY_ALL:
            continue
        is_own = (other.earlier & event).sum() >= 0.9 * event.sum() and not other.earlier[~event].mean() > 0.05
        if is_own or _has_narrower_flag(evidence, other):
            return other.name, f"the flag is set wherever {quoted(other.name)} ends earlier ({other.earlier.sum():,})"
    return None


def _flag_of_early_ends(evidence: Evidence, longer: OtherTime) -> str | None:
    """The flag that explains why follow-up ended before a longer time, for patients without the event."""
    early = longer.later & ~evidence.outcomes.event
    if early.sum() < max(5, longer.later.sum() * (1 - NEARLY_ALL)):
        return None
    for name, has, _ in evidence.flags:
        elsewhere = has[longer.same & ~evidence.outcomes.event]
        if (
            has[longer.later].mean() >= NEARLY_ALL
            and has[early].mean() >= 0.9
            and elsewhere.sum() <= len(elsewhere) / 10
        ):
            return name
    return None


def _has_narrower_flag(evidence: Evidence, shorter: OtherTime) -> bool:
    """Whether the event is a composite, such as relapse or death, and another flag is its part that ends follow-up."""
    event = evidence.outcomes.event
    return (
        shorter.is_often_same
        and event[shorter.earlier].mean() >= 0.99
        and any(
            (has == event)[shorter.same].mean() >= 0.99
            and lacks[shorter.earlier].sum() >= 3
            and has[shorter.earlier].any()
            for _, has, lacks in evidence.flags
        )
    )


def _competition_in_words(evidence: Evidence) -> str | None:
    table, follow_up = evidence.table, evidence.follow_up
    cells = table.cells(follow_up.event_column)
    if any(_ANY_DEATH.search(_DENIED.sub("", one)) for one in events.meanings(cells, follow_up.event_codes, False)):
        return "a code for death counts as censoring"
    said = (follow_up.event_name or "", cells.name, table.entry(cells.name).description)
    words = label_key(" ".join((*said, *events.meanings(cells, follow_up.event_codes, True))))
    if known := conventions.endpoint(name_key(said[0])) or known_endpoint(table, cells.name):
        competes = known.competes and not re.search(r"(^|\s)(dead|died|death)\b(?! without)", words)
    else:
        competes = bool(_NOT_FATAL.search(words)) and not re.search(rf"survival|free|{_ANY_DEATH.pattern}", words)
    return "follow-up can end in another way before this event, and no competing event is named" if competes else None


def _competition_by_values(evidence: Evidence) -> str | None:
    outcomes = evidence.outcomes
    event = outcomes.event
    censored = ~event & (outcomes.time < outcomes.time.max())  # a death after a cut-off does not compete
    if evidence.follow_up.event_name in (DEATH, "death after GVHD") or censored.sum() < LEAST_PATIENTS:
        return None
    known = known_endpoint(evidence.table, evidence.follow_up.event_column)
    for other in evidence.times:
        if other.is_often_same and (other.later & event).sum() >= LEAST_PATIENTS:
            is_outlived = other.later[event].mean() > 0.8 and other.same[censored].mean() > 0.8
            if is_outlived and not known and not _includes_every_death(evidence, other):
                return f"patients outlive this event: {other.later[event].sum():,} go on in {quoted(other.name)}"
            censored &= ~other.later
    for name, has, lacks in evidence.flags:
        named = known_endpoint(evidence.table, name)
        is_death = (
            named
            and named.event in (DEATH, "death without relapse")
            and has[event | censored].mean() < 1
            and _is_set(evidence, name, has)
        )
        count = (has & censored).sum()
        # An outcome whose name includes every death may have some stray rows.
        if is_death and count >= max(3, (0.25 if known else 0.02) * censored.sum()):
            return f"{count:,} patients are flagged in {quoted(name)} at the time at which they are censored"
        if not known and _ends_follow_up(evidence, has, lacks, censored):
            return f"the censored patients with one value of {quoted(name)} leave early, as those who die do"
    return None


def _is_set(evidence: Evidence, name: str, rows: Bools) -> bool:
    """Whether these rows of a flag have its usual code for an event."""
    cells = evidence.table.cells(name)
    keys, labels = events.code_keys(cells, ()), evidence.table.entry(name).labels
    key = keys[cells.codes[rows.argmax()]]
    return events.USUAL_CODES.get(events.code_key(labels.get(key, key))) == 1 and (bool(labels) or "2" not in keys)


def _includes_every_death(evidence: Evidence, longer: OtherTime) -> bool:
    """Whether some flag marks the events that nobody outlives, some of the others, and no censored patient."""
    event = evidence.outcomes.event
    fatal = longer.same & event
    return fatal.sum() >= 3 and any(
        has[fatal].mean() >= NEARLY_ALL
        and has[longer.same & ~event].mean() <= 0.02
        and lacks[longer.later & event].any()
        for _, has, lacks in evidence.flags
    )


def _ends_follow_up(evidence: Evidence, has: Bools, lacks: Bools, censored: Bools) -> bool:
    """A recent era shortens follow-up too, but unlike death it has little to do with the early rate of the event."""
    time, event = evidence.outcomes.time, evidence.outcomes.event
    fewer = min((has & censored).sum(), (lacks & censored).sum())
    rows = censored & (has | lacks)
    if fewer < LEAST_PATIENTS or auc(lacks[rows], time[rows]) - 0.5 / np.sqrt(fewer) < 0.75:
        return False
    if (has & censored).mean() < 0.1:
        return False
    rows, fewer = event & (has | lacks), min((has & event).sum(), (lacks & event).sum())
    if fewer >= LEAST_PATIENTS and auc(lacks[rows], time[rows]) - 0.5 / np.sqrt(fewer) >= 0.75:
        return True
    end = np.median(time[has])
    counts = np.array([(event & own & (time <= end)).sum() + 0.5 for own in (has, lacks)])
    rates = counts / [np.minimum(time[own], end).sum() + 1e-9 for own in (has, lacks)]
    return bool(abs(np.log(rates[0] / rates[1])) - 2 * np.sqrt((1 / counts).sum()) > np.log(2))
