"""Refusing an outcome that death can prevent, where no competing event is named."""

import logging
import re

import numpy as np

from hct.arrays import Bools
from hct.checks.evidence import LEAST_PATIENTS, Column, Evidence, Flag, ends_later
from hct.checks.origin import advice_on_death
from hct.checks.pairing import marks_deaths
from hct.cohort import Outcomes, conventions
from hct.cohort.history import DEATH
from hct.cohort.spelling import USUAL_CODES, label_key, name_key, quoted
from hct.errors import setting

CLEARLY_LATER = 0.75
MANY_GO_ON = 0.1  # of the patients. Fewer have a second transplant, at which some studies censor survival

# These only raise a question.
_NOT_FATAL = re.compile(r"relapse|progression|recurrence|gvhd|graft.(versus|vs|failure)|engraftment|recovery|infection")
_ANY_DEATH = re.compile(r"death|dead|died|deceased|mortality|\b[tn]rm\b")
_DENIED = re.compile(r"\b(no|not|neither|without) \w+( n?or \w+|/\w+)?")  # "no relapse or death"

log = logging.getLogger(__name__)


def check_nothing_competes(evidence: Evidence, features: set[str]) -> None:
    """For a study that has not said whether anything does. `features` are the keys of the baseline columns."""
    follow_up = evidence.follow_up
    if follow_up.states_causes or name_key(follow_up.event_column) not in evidence.columns:
        return
    column = evidence.column(follow_up.event_column)
    has_several_censorings = len(column.meanings(~evidence.outcomes.event)) > 1
    if sign := _in_words(evidence, column) or _by_values(evidence, column, features):
        advice = [
            advice_on_death(follow_up.outcome_events[0]),
            f"If the competing event has a flag, name it with {setting('competing_column')}.",
            f"Only if nothing competes with the event, state that with {setting('no_competing_event')}.",
        ]
        by_code = (
            f"If a code stands for the competing event, give {setting('events', 'CODE=event,CODE=death')}, and only "
            f"the other codes as {setting('censored')}."
        )
        advice.insert(0 if has_several_censorings else 2, by_code)
        problem = f"{sign}. Counting a competing event as censoring would overstate the risk"
        raise evidence.refusal(column.name, problem, options=" ".join(advice))
    if follow_up.sources.get("event_codes") == "option" and has_several_censorings:
        log.warning(
            "Several codes of %s count as censoring. If one of them is an event that rules out the others, such as "
            "death from another cause, the risk is overstated: give it a cause, as in %s.",
            quoted(column.name),
            setting("events", "1=relapse,2=nrm"),
        )


def check_deaths_are_followed(evidence: Evidence) -> None:
    """Survival is too high if its time ends at another event for many, and the deaths after that stand elsewhere."""
    follow_up = evidence.follow_up
    if follow_up.events != (DEATH,):
        return
    [death] = follow_up.outcome_events
    outcomes = evidence.outcomes
    censored = ~outcomes.event & (outcomes.time < outcomes.time.max())  # a cut-off ends all follow-up alike
    for longer in evidence.times:
        goes_on = longer.later & censored
        if not longer.is_often_same or goes_on.sum() < max(LEAST_PATIENTS, MANY_GO_ON * len(outcomes)):
            continue
        if flag := next((flag for flag in evidence.flags if marks_deaths(flag, longer, outcomes)), None):
            columns = f"{longer.name}:{flag.column.name}={flag.code}".removesuffix("=1")
            instead = f" {setting('outcome', 'os')} in place of the columns" if follow_up.has_event_column else ""
            raise evidence.refusal(
                death.time_column,
                f"{goes_on.sum():,} censored patients go on in {quoted(longer.name)}, and {quoted(flag.column.name)} "
                f"marks {(goes_on & flag.has).sum():,} deaths among them",
                options=f"Give {setting('history', f'{DEATH}={columns}')}{instead}. If those deaths are meant to be "
                f"censored, remove the column {quoted(longer.name)}.",
            )


def _in_words(evidence: Evidence, column: Column) -> str | None:
    event = evidence.outcomes.event
    if any(_ANY_DEATH.search(_DENIED.sub("", meaning)) for meaning in column.meanings(~event)):
        return "a code for death counts as censoring"
    event_name = evidence.follow_up.event_name or ""
    words = label_key(" ".join((event_name, column.name, column.description, *column.meanings(event))))
    if known := conventions.endpoint(event_name) or conventions.endpoint(column.name, column.description):
        competes = known.competes and not re.search(r"(^|\s)(dead|died|death)\b(?! without)", words)
    else:
        competes = bool(_NOT_FATAL.search(words)) and not re.search(rf"survival|free|{_ANY_DEATH.pattern}", words)
    return "follow-up can end in another way before this event, and no competing event is named" if competes else None


def _by_values(evidence: Evidence, column: Column, features: set[str]) -> str | None:
    outcomes = evidence.outcomes
    event = outcomes.event
    censored = ~event & (outcomes.time < outcomes.time.max())  # a death after a cut-off does not compete
    if evidence.follow_up.event_name in (DEATH, "death after GVHD") or censored.sum() < LEAST_PATIENTS:
        return None
    is_known = conventions.endpoint(column.name, column.description) is not None  # and so includes every death
    for other in evidence.times:
        if other.is_time and (other.later & event).sum() >= LEAST_PATIENTS:
            is_outlived = other.later[event].mean() > 0.8 and other.same[censored].mean() > 0.5
            if is_outlived and not is_known and not any(marks_deaths(flag, other, outcomes) for flag in evidence.flags):
                return f"patients outlive this event: {other.later[event].sum():,} go on in {quoted(other.name)}"
            censored &= ~(other.later & other.is_often_same)
    for flag in evidence.flags:
        if name_key(flag.column.name) in features:
            continue
        name = quoted(flag.column.name)
        count = (flag.has & censored).sum()
        is_many = count >= max(3, (0.25 if is_known else 0.02) * censored.sum())
        if is_many and _is_death(flag) and not flag.has[event | censored].all():
            return f"{count:,} patients are flagged in {name} at the time at which they are censored"
        if not is_known and _ends_follow_up(outcomes, flag, censored):
            return f"the censored patients with one value of {name} leave early, as those who die do"
    return None


def _is_death(flag: Flag) -> bool:
    """By its name, and by its usual code. Without a label, 1 beside 2 may mean either."""
    named = conventions.endpoint(flag.column.name, flag.column.description)
    is_set = USUAL_CODES.get(flag.column.words[flag.code]) == 1 and flag.column.words.get("2") != "2"
    return bool(named and named.event in (DEATH, "death without relapse") and is_set)


def _ends_follow_up(outcomes: Outcomes, flag: Flag, censored: Bools) -> bool:
    """A recent era shortens follow-up too, but unlike death it has little to do with the early rate of the event."""

    def flagged_end_early(among: Bools) -> bool:
        return ends_later(outcomes.time, flag.lacks & among, flag.has & among) >= CLEARLY_LATER

    if (flag.has & censored).mean() < 0.1 or not flagged_end_early(censored):
        return False
    if flagged_end_early(outcomes.event):
        return True
    end = np.median(outcomes.time[flag.has])
    counts = np.array([(outcomes.event & rows & (outcomes.time <= end)).sum() + 0.5 for rows in (flag.has, flag.lacks)])
    rates = counts / [np.minimum(outcomes.time[rows], end).sum() + 1e-9 for rows in (flag.has, flag.lacks)]
    standard_error = np.sqrt((1 / counts).sum())  # of the log of the rate ratio
    return bool(abs(np.log(rates[0] / rates[1])) - 2 * standard_error > np.log(2))
