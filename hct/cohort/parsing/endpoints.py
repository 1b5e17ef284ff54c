"""The outcome of a study: where it comes from, its causes and its name."""

import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hct.arrays import Bools, Floats
from hct.cohort import Outcomes, conventions
from hct.cohort.conventions import EVENT_COLUMN, TIME_COLUMN
from hct.cohort.history import DEATH
from hct.cohort.parsing import events
from hct.cohort.parsing.columns import require_named
from hct.cohort.parsing.history import check_clock, describe_history, leave_out, outcome_events, read_history
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.parsing.times import Clock, describe_unit, usual_follow_up, warn_of_negative_times
from hct.cohort.parsing.unknowns import unknown_codes
from hct.cohort.parsing.values import row_numbers
from hct.cohort.study import Dates, EventColumns, FollowUp, Source
from hct.errors import InputError, setting
from hct.options import OutcomeOptions, StudyOptions

LOST_UNEVENLY = 0.1  # how much more of the events may lack a time than of the others, or the other way round

Facts = dict[str, Any]  # some fields of `FollowUp`

log = logging.getLogger(__name__)


def describe_follow_up(table: Table, options: OutcomeOptions) -> FollowUp:
    """How a training table gives the outcome and the history."""
    require_named(table, start_column=options.start_column, end_column=options.end_column)
    if (options.end_column and not options.start_column) or (options.start_column and options.time_column):
        raise _one_clock()
    history, missing = describe_history(table, options)
    outcome = _derived(table, history, options) if options.outcome else _from_columns(table, options)
    time, start = outcome["time_column"], options.start_column
    times = {name: unknown_codes(table.cells(name), options.missing, is_time=True) for name in (time, start) if name}
    missing = {**missing, **times, **outcome.pop("missing", {})}
    clock = _describe_clock(table, time, missing, options)
    sources = outcome.pop("sources") | clock.pop("sources")
    follow_up = FollowUp(**outcome, **clock, history=history, missing=missing, sources=sources)
    readable = tuple(one for one in history if _is_readable(table, follow_up, one))
    return follow_up if readable == history else follow_up.model_copy(update={"history": readable})


def read_ends(table: Table, follow_up: FollowUp) -> tuple[Floats, Floats]:
    """Each row's time and cause, which is 0 for censoring. Either is NaN where unknown."""
    if not follow_up.outcome:
        return Clock.of(follow_up).read(table, follow_up.time_column), events.read_causes(table, follow_up)
    history = read_history(table, follow_up, follow_up.outcome)
    causes = [follow_up.outcome, *([[DEATH]] if DEATH in history.events else [])]
    time, cause = history.first_of(causes, follow_up.day)
    cause = cause * (cause <= max(1, len(follow_up.causes)))  # death censors where it was said not to compete
    # The flags of a row without a time tell whether leaving it out is harmless.
    flags = [
        events.read_flag(table.cells(one.flag_column), follow_up.missing, one.codes)
        for one in follow_up.history
        if one.name in follow_up.outcome and one.flag_column
    ]
    return time, np.where(np.isnan(cause), np.max(flags, axis=0), cause) if flags else cause


def read_outcomes(table: Table, follow_up: FollowUp) -> tuple[Outcomes, Bools]:
    """The known outcomes, and which rows have one."""
    time, cause = read_ends(table, follow_up)
    kept = ~np.isnan(time) & ~np.isnan(cause)
    if kept.any() and not kept.all():
        warn_of_negative_times(table, follow_up)
        _refuse_uneven_loss(table, follow_up, kept, cause)
    return Outcomes(time[kept], cause[kept] > 0, cause[kept]), kept


def require_events(table: Table, follow_up: FollowUp, outcomes: Outcomes) -> None:
    if not len(outcomes):
        raise InputError(
            f"{table.name} has no patient with both a time ({quoted(follow_up.time_column)}) and an event "
            f"({quoted(follow_up.event_column)})."
        )
    if not (outcomes.cause == 1).any():
        raise table.cells(follow_up.event_column).error(
            f"no events{f' of {quoted(follow_up.causes[0])}' if follow_up.causes else ''} among {len(outcomes):,} "
            f"patients. Check {setting('event_column')} and {setting('events')}."
        )


def known_endpoint(table: Table, column: str) -> conventions.Endpoint | None:
    return conventions.endpoint(name_key(column)) or conventions.endpoint(name_key(table.entry(column).description))


def _refuse_uneven_loss(table: Table, follow_up: FollowUp, kept: Bools, cause: Floats) -> None:
    last_contact = setting("end_column" if follow_up.dates else "time_column")
    advice = (
        f"If deaths have their time in a column of their own, give {setting('history', 'death=COLUMN')} and "
        f"{setting('outcome', 'death')}, with the last contact as {last_contact}."
    )
    time, event = quoted(follow_up.time_column), quoted(follow_up.event_column)
    if cause[kept].all() and (~kept).sum() >= max(10, 0.1 * len(table)):
        raise InputError(
            f"{table.name}: nobody is censored, and {(~kept).sum():,} rows lack a time ({time}) or an event ({event}). "
            "Leaving them out would keep only the patients with an event. Give the others their last follow-up and a "
            f"code for no event, and state unusual codes with {setting('events')} and {setting('censored')}. {advice}"
        )
    lost = [(~kept[rows]).sum() for rows in (cause > 0, cause == 0)]
    sizes = [max(rows.sum(), 1) for rows in (cause > 0, cause == 0)]
    if max(lost) >= 10 and abs(lost[0] / sizes[0] - lost[1] / sizes[1]) > LOST_UNEVENLY:
        raise InputError(
            f"{table.name}: the time ({time}) is unknown for {lost[0]:,} of {sizes[0]:,} patients with an event, and "
            f"for {lost[1]:,} of {sizes[1]:,} without. Those left out would differ in outcome from those kept. Fill in "
            f"their times. {advice}"
        )


def _derived(table: Table, history: tuple[EventColumns, ...], options: OutcomeOptions) -> Facts:
    """An outcome that is made of events of the history."""
    names, known = outcome_events(options), {one.name: one for one in history}
    if not names or any(name not in known for name in names):
        raise InputError(
            f"{setting('outcome', options.outcome)} needs events of the history, which has "
            f"{', '.join(known) or 'none'}. State each as in {setting('history', 'relapse=TIME:FLAG')}."
        )
    first, death = known[names[0]], known.get(DEATH)
    last_contact = options.time_column or options.end_column
    require_named(table, time_column=options.time_column)
    has_flags = options.event_column or options.events or options.censored or options.competing_column
    if has_flags or (last_contact and (death or first).flag_column):
        raise InputError(f"{setting('outcome')} takes the place of the time and event columns. Give one or the other.")
    if not (death or options.no_competing_event):
        raise InputError(
            f"A patient who dies can no longer have {first.words}. Add {setting('history', 'death=TIME:FLAG')} or, "
            f"only if nothing competes with the event, state that with {setting('no_competing_event')}."
        )
    words = " or ".join(known[name].words for name in sorted(names, key=lambda name: name == DEATH))
    facts: Facts = {
        "outcome": names,
        "time_column": last_contact or (death or first).time_column,
        "event_column": first.flag_column or first.time_column,
        "sources": {"outcome_name": "option", "causes": "option"},
    }
    if DEATH in names or options.no_competing_event:
        others = words.removesuffix(DEATH).removesuffix(" or ")
        free = f"Survival free of {others.replace(' or ', ' and ')}" if others else "Overall survival"
        return facts | {"event_name": words, "outcome_name": free if DEATH in names else _capitalized(words)}
    causes = {"_or_".join(names): words, DEATH: f"death without {words}"}
    return facts | _competing(causes) | {"event_name": f"{words} or death"}


def _from_columns(table: Table, options: OutcomeOptions) -> Facts:
    """An outcome that has a time column and an event column."""
    event = options.event_column or EVENT_COLUMN
    if options.history and not (options.event_column or table.has(event)):
        raise InputError(f"Say which events of the history to predict, as in {setting('outcome', 'relapse+death')}.")
    if options.start_column and not options.end_column:
        raise _one_clock()
    usual = next(filter(table.has, (TIME_COLUMN, *conventions.time_columns(name_key(event)))), TIME_COLUMN)
    time = options.time_column or options.end_column or usual
    require_named(table, time_column=time, event_column=event)
    table.require(options.competing_column, f"Correct the name given to {setting('competing_column')}.")

    cells = table.cells(event)
    unknown = unknown_codes(cells, options.missing)
    is_registry_flag = conventions.is_interval(name_key(time)) and events.has_only_registry_codes(cells)
    if is_registry_flag and not (unknown or options.events or options.censored):
        unknown = (conventions.UNKNOWN_FLAG,)
    codes, stated, codes_source = events.describe_codes(cells, unknown, options)
    competing, causes_source = _competing_columns(table, event, options, len(stated))
    # A patient whose event is unknown has the same code in the competing column.
    missing = {
        name: (*dict.fromkeys(unknown_codes(table.cells(name), options.missing) + unknown),) for name in competing
    }

    flagged = (*([] if stated else [event]), *competing)
    words = {_cause_name(cause): _in_words(cause, "") for cause in stated}
    words |= {_cause_name(name): _flag_in_words(table, name) for name in flagged}
    if "" in words or len(set(map(str.casefold, words))) < len(stated) + len(flagged):
        raise InputError(f"Causes need different names, of letters and digits: not {', '.join((*stated, *flagged))}.")
    named, name_source = (_competing(words), causes_source) if len(words) > 1 else _named(cells, codes, stated)
    sources: dict[str, Source] = {
        "time_column": "option" if options.time_column or options.end_column else "convention",
        "event_column": "option" if options.event_column else "convention",
        "event_codes": codes_source,
        **({"causes": causes_source} if len(words) > 1 or options.no_competing_event else {}),
        **({"outcome_name": name_source} if named else {}),
    }
    return named | {
        "time_column": time,
        "event_column": event,
        "event_codes": codes,
        "competing_columns": competing,
        "flag_codes": {name: own for name in competing if (own := events.flag_codes(table.cells(name), missing[name]))},
        "missing": missing | {cells.name: unknown},
        "sources": sources,
    }


def _describe_clock(table: Table, time: str, missing: Mapping[str, tuple[str, ...]], options: OutcomeOptions) -> Facts:
    unit = options.time_unit if isinstance(options, StudyOptions) else None
    if options.start_column:
        stated = Dates(start_column=options.start_column, end_column=time, order=options.date_order)
        # A later table may be too short to show the order.
        order = Clock(missing, stated, unit, insists=True).read_dates(table, time).order
        return {
            "dates": Dates(start_column=options.start_column, end_column=time, order=order),
            "time_unit": unit or "days",
            "sources": {"dates": "option" if stated.order else "values", "time_unit": "option" if unit else "values"},
        }
    times = Clock(missing, None, None, insists=False).read(table, time)
    if not len(times := times[~np.isnan(times)]) or not isinstance(options, StudyOptions):
        return {"sources": {}}
    unit, source = describe_unit(table.cells(time), times, options)
    return {
        "time_unit": unit,
        "usual_follow_up": usual_follow_up(times),
        "sources": {"time_unit": source} if unit else {},
    }


def _is_readable(table: Table, follow_up: FollowUp, event: EventColumns) -> bool:
    try:
        read_history(table, follow_up, [event.name])
        check_clock(table, follow_up, event)
    except InputError as error:
        leave_out(event.name, error, event.source == "option" or event.name in follow_up.outcome)
        return False
    return True


def _competing_columns(
    table: Table, event: str, options: OutcomeOptions, causes: int
) -> tuple[tuple[str, ...], Source]:
    if options.no_competing_event and (options.competing_column or causes > 1):
        raise InputError(f"{setting('no_competing_event')} contradicts the competing events that are named. Give one.")
    if options.competing_column or options.no_competing_event or causes > 1:
        return options.competing_column, "option"
    found = next(filter(table.has, conventions.competitors(name_key(event))), None)
    if found is None:
        return (), "convention"
    log.info("%s competes with %s, so both are modelled.", quoted(found), quoted(event))
    return (table.cells(found).name,), "convention"


def _cause_name(text: str) -> str:
    """A cause's name is part of the names of output columns."""
    return re.sub(r"\W+", "_", text).strip("_")


def _flag_in_words(table: Table, name: str) -> str:
    """A flag is not called a death if many of its patients never died."""
    words = _in_words(name, table.entry(name).description)
    [dead] = conventions.REGISTRY_HISTORY[DEATH]["flags"]
    if words.startswith("death without") and table.has(dead):
        flagged = row_numbers(table.cells(name)) == 1
        if (row_numbers(table.cells(dead))[flagged] == 0).sum() > max(2, 0.05 * flagged.sum()):
            return words.replace("death without", "another event before")
    return words


def _in_words(name: str, description: str) -> str:
    if known := conventions.endpoint(name_key(name)) or conventions.endpoint(name_key(description)):
        return known.event
    is_capitalized_word = description[:1].isupper() and description[1:2].islower()
    return (description[0].lower() + description[1:] if is_capitalized_word else description) or name.replace("_", " ")


def _competing(words: dict[str, str]) -> Facts:
    *others, last = words.values()
    return {
        "causes": tuple(words),
        "cause_descriptions": words,
        "outcome_name": _capitalized(f"{', '.join(others)} and {last}"),
        "event_name": f"{', '.join(others)} or {last}",
    }


def _named(cells: Cells, codes: Mapping[str, int], stated: tuple[str, ...]) -> tuple[Facts, Source]:
    """A single outcome and its event in words, as far as anything says what they are."""
    description = cells.table.entry(cells.name).description
    source: Source
    if stated:
        event, source = _in_words(stated[0], ""), "option"
        outcome = "Overall survival" if event == DEATH else event
    elif known := known_endpoint(cells.table, cells.name):
        outcome, event = description or known.outcome or known.event, known.event
        source = "dictionary" if description else "convention"
    elif (meanings := events.meanings(cells, codes, happened=True)) and meanings <= set(events.DEATH_WORDS):
        outcome, event, source = "Overall survival", DEATH, "values"
    elif description:
        outcome, event, source = description, "", "dictionary"
    else:
        return {}, "values"
    return {"outcome_name": _capitalized(outcome), "event_name": event or None}, source


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:] if text.split()[0].islower() else text


def _one_clock() -> InputError:
    return InputError(
        f"Give follow-up either as {setting('time_column')}, or as both {setting('start_column')} and "
        f"{setting('end_column')}."
    )
