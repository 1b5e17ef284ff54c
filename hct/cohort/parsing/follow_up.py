"""Describing follow-up: the history, the events that make up the outcome, and the clock.

A time column with an event column becomes events of the history here. Nothing after this knows the difference.
"""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np

from hct.cohort import conventions
from hct.cohort.conventions import EVENT_COLUMN, TIME_COLUMN
from hct.cohort.history import DEATH
from hct.cohort.parsing.columns import refuse_shared, require_named
from hct.cohort.parsing.events import describe_codes, unknown_flags
from hct.cohort.parsing.history import describe_history
from hct.cohort.parsing.named_outcomes import describe_outcomes
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import describe_unit, read_times, read_with_start
from hct.cohort.parsing.unknowns import unknown_codes
from hct.cohort.spelling import DEATH_WORDS, USUAL_CODES, capitalized, code_key, keys, name_key, quoted
from hct.cohort.study import Dates, Definition, EventColumns, FollowUp, Source
from hct.errors import InputError, setting
from hct.options import OutcomeOptions, StudyOptions

log = logging.getLogger(__name__)


def describe_follow_up(table: Table, options: OutcomeOptions) -> FollowUp:
    """How a training table gives the outcome and the history."""
    require_named(table, start_column=options.start_column, end_column=options.end_column)
    lacks_end = options.start_column and not (options.end_column or options.outcome)
    if lacks_end or (options.time_column if options.start_column else options.end_column):
        raise InputError(
            f"Give follow-up either as {setting('time_column')}, or as both {setting('start_column')} and "
            f"{setting('end_column')}."
        )
    history = describe_history(table, options)
    follow_up = _from_history(table, history, options) if options.outcome else _from_columns(table, history, options)
    if others := keys(options.never) - keys(event.time_column for event in follow_up.history if event.never):
        raise InputError(
            f"{setting('never')} names {quoted(min(others))}, which is no event's time in {setting('history')}."
        )
    missing = {}
    for event in follow_up.history:
        missing[event.time_column] = unknown_codes(table.cells(event.time_column), options.missing, is_time=True)
        if flag := event.flag_column:
            missing[flag] = unknown_flags(table.cells(flag), event.time_column, options.missing)
    for time in filter(None, (follow_up.time_column, options.start_column)):
        missing[time] = unknown_codes(table.cells(time), options.missing, is_time=True)
    missing |= follow_up.missing
    follow_up = follow_up.model_copy(update={"missing": missing, "late_events": options.late_events})
    return _with_clock(table, follow_up, options)


def _from_history(table: Table, history: Mapping[str, EventColumns], options: OutcomeOptions) -> FollowUp:
    outcomes = describe_outcomes(options.outcome, history.values(), death_competes=not options.no_competing_event)
    last = history.get(DEATH, history[outcomes[0].outcome[0]])
    last_contact = options.time_column or options.end_column
    require_named(table, time_column=options.time_column)
    has_flags = options.event_column or options.events or options.censored or options.competing_column
    # Beside a flag, the event's time is the last contact of the others, unless it is blank for them.
    lacks_times = last.source == "option" and table.cells(last.time_column).is_blank((*last.never, "n/a")).any()
    is_other_column = last_contact and name_key(last_contact) != name_key(last.time_column)
    if has_flags or (is_other_column and last.flag_column and not lacks_times):
        raise InputError(f"{setting('outcome')} takes the place of the time and event columns. Give one or the other.")
    follow_up = FollowUp(
        history=tuple(history.values()),
        outcome=outcomes[0].outcome,
        time_column=last_contact or last.time_column,
        sources={"outcome_name": "option", "causes": "option"},
    )
    return follow_up.with_outcomes(outcomes)


def _from_columns(table: Table, history: dict[str, EventColumns], options: OutcomeOptions) -> FollowUp:
    time, flag = _time_and_flag(table, options)
    stated, named_causes = _stated_causes(options)
    competing, causes_source = _competing_columns(table, flag, options, len(named_causes))
    # An event of the history that has no flag for the deaths without it competes with the history's death.
    event = _event_in(history, time, flag) if DEATH in history else None
    if event and event.name != DEATH and causes_source == "convention" and not (competing or stated):
        as_outcome = {"outcome": (event.name,), "time_column": None, "end_column": None, "event_column": None}
        return _from_history(table, history, options.model_copy(update=as_outcome))
    refuse_shared(time, flag, *competing)

    missing = {flag: unknown_flags(table.cells(flag), time, options.missing)}
    # A patient whose event is unknown has the same code in the competing column.
    for name in competing:
        missing[name] = tuple(dict.fromkeys(unknown_flags(table.cells(name), time, options.missing) + missing[flag]))
    advice = (
        f"State which codes are events and which are censoring, with {setting('events')} and {setting('censored')}. "
        "If events compete, name their causes, in the form 1=relapse,2=nrm."
    )
    codes = describe_codes(table.cells(flag), missing[flag], stated, advice)
    main = EventColumns(name=flag, time_column=time, flag_column=flag, codes=codes, words=_flag_in_words(table, flag))
    causes = [_one_cause(main, name, number) for number, name in enumerate(named_causes, 1)] or [main]
    causes += [_competing_cause(table, time, name, missing[name], causes_source) for name in competing]
    sources: dict[str, Source] = {
        "time_column": "option" if options.time_column or options.end_column else "convention",
        "event_column": "option" if options.event_column else "convention",
        "event_codes": "option" if stated else "dictionary" if codes else "convention",
    }
    if len(causes) > 1 or options.no_competing_event:
        sources["causes"] = causes_source

    if len(causes) > 1:
        known = history if len(named_causes) < 2 else {}  # a column of several causes is no one event
        events = [_as_event(cause, known, may_be_death=False) for cause in causes]
        definition = Definition(outcome=(events[0].name,), competing=tuple(event.name for event in events[1:]))
        definition = definition.with_causes(_cause_words(causes))
        sources["outcome_name"] = causes_source
    else:
        title, words, title_source = _outcome_in_words(table, flag, codes, named_causes)
        cause = causes[0].model_copy(update={"words": words or "the event"})
        events = [_as_event(cause, history, may_be_death=DEATH not in history)]
        outcome = (events[0].name,)
        definition = Definition(outcome=outcome, outcome_name=capitalized(title) or None, event_name=words or None)
        if title:
            sources["outcome_name"] = title_source
    all_events = tuple((history | {event.name: event for event in events}).values())
    return FollowUp(**dict(definition), history=all_events, time_column=time, missing=missing, sources=sources)


def _time_and_flag(table: Table, options: OutcomeOptions) -> tuple[str, str]:
    flag = options.event_column or EVENT_COLUMN
    if options.history and not (options.event_column or table.has(flag)):
        raise InputError(f"Say which events of the history to predict, as in {setting('outcome', 'relapse+death')}.")
    usual = next(filter(table.has, (TIME_COLUMN, *conventions.time_columns(name_key(flag)))), TIME_COLUMN)
    time = options.time_column or options.end_column or usual
    require_named(table, time_column=time, event_column=flag)
    table.require(options.competing_column, f"Correct the name given to {setting('competing_column')}.")
    return time, flag


def _event_in(history: Mapping[str, EventColumns], *columns: str) -> EventColumns | None:
    return next((event for event in history.values() if keys(event.columns) == keys(columns)), None)


def _one_cause(coded: EventColumns, name: str, number: int) -> EventColumns:
    """Of a column whose codes stand for several."""
    codes = {code: int(cause == number) for code, cause in coded.codes.items()}
    return coded.model_copy(update={"name": name, "codes": codes, "words": _in_words(name, "")})


def _competing_cause(table: Table, time: str, flag: str, missing: tuple[str, ...], source: Source) -> EventColumns:
    codes = describe_codes(table.cells(flag), missing, (), "Flag a competing event with 1 and 0, or yes and no.")
    words = _flag_in_words(table, flag)
    return EventColumns(name=flag, time_column=time, flag_column=flag, codes=codes, words=words, source=source)


def _as_event(cause: EventColumns, history: Mapping[str, EventColumns], may_be_death: bool) -> EventColumns:
    """A cause under its name in the history, which may have the same columns already."""
    if same := _event_in(history, *cause.columns):
        return cause.model_copy(update={"name": same.name, "words": same.words})
    name = DEATH if may_be_death and cause.words == DEATH else f"{cause.time_column}:{cause.name}"
    return cause.model_copy(update={"name": name})


def _cause_words(causes: Sequence[EventColumns]) -> dict[str, str]:
    """By the names that the causes have in output columns."""
    words = {re.sub(r"\W+", "_", cause.name).strip("_"): cause.words for cause in causes}
    if "" in words or len(keys(words)) < len(causes):
        names = ", ".join(cause.name for cause in causes)
        raise InputError(f"Causes need different names, of letters and digits: not {names}.")
    return words


def _with_clock(table: Table, follow_up: FollowUp, options: OutcomeOptions) -> FollowUp:
    time = follow_up.time_column
    unit = options.time_unit if isinstance(options, StudyOptions) else None
    if options.start_column:
        dates = Dates(start_column=options.start_column, end_column=time, order=options.date_order)
        sources = {"dates": "option" if dates.order else "values", "time_unit": "option" if unit else "values"}
        facts = {"dates": dates, "time_unit": unit or "days", "sources": follow_up.sources | sources}
        # The order is kept, since a later table may be too short to show it.
        order = read_with_start(table, follow_up.model_copy(update=facts), time).order
        return follow_up.model_copy(update=facts | {"dates": dates.model_copy(update={"order": order})})
    times = read_times(table, follow_up, time)
    if np.isnan(times).all() or not isinstance(options, StudyOptions):
        return follow_up
    unit, source = describe_unit(table.cells(time), times[~np.isnan(times)], options)
    if unit is None:
        return follow_up
    return follow_up.model_copy(update={"time_unit": unit, "sources": follow_up.sources | {"time_unit": source}})


def _stated_causes(options: OutcomeOptions) -> tuple[list[tuple[str, int]], tuple[str, ...]]:
    """Each code of the event column with its cause, or 0 for censoring; and the causes' names as typed."""
    entries = [entry.partition("=")[::2] for entry in options.events]
    causes: dict[str, str] = {}
    for _, cause in entries:
        causes.setdefault(name_key(cause), cause)
    if "" in causes and len(causes) > 1:
        raise InputError(f"In {setting('events')}, name the cause of every code or of none, as in 1=relapse,2=nrm.")
    if any("=" in code for code in options.censored):
        raise InputError(f"{setting('censored')} takes codes without causes, as in 0,9.")
    stated = [(code, list(causes).index(name_key(cause)) + 1) for code, cause in entries]
    return stated + [(code, 0) for code in options.censored], tuple(filter(None, causes.values()))


def _competing_columns(table: Table, flag: str, options: OutcomeOptions, causes: int) -> tuple[tuple[str, ...], Source]:
    if options.no_competing_event and (options.competing_column or causes > 1):
        raise InputError(f"{setting('no_competing_event')} contradicts the competing events that are named. Give one.")
    if options.competing_column or options.no_competing_event or causes > 1:
        return options.competing_column, "option"
    found = next(filter(table.has, conventions.competitors(name_key(flag))), None)
    if found is None:
        return (), "convention"
    log.info("%s competes with %s, so both are modelled.", quoted(found), quoted(flag))
    return (table.cells(found).name,), "convention"


def _flag_in_words(table: Table, name: str) -> str:
    """A flag is not called a death if many of its patients never died."""
    words = _in_words(name, table.entry(name).description)
    dead = next(filter(table.has, conventions.REGISTRY_HISTORY[DEATH]["flags"]), None)
    if dead and words.startswith("death without"):
        flagged = read_numbers(table.cells(name)).by_row == 1
        if (read_numbers(table.cells(dead)).by_row[flagged] == 0).sum() > max(2, 0.05 * flagged.sum()):
            return words.replace("death without", "another event before")
    return words


def _in_words(name: str, description: str) -> str:
    if known := conventions.endpoint(name, description):
        return known.event
    is_capitalized_word = description[:1].isupper() and description[1:2].islower()
    return (description[0].lower() + description[1:] if is_capitalized_word else description) or name.replace("_", " ")


def _outcome_in_words(
    table: Table, flag: str, codes: Mapping[str, int], causes: tuple[str, ...]
) -> tuple[str, str, Source]:
    """A single outcome's title and its event, as far as anything says what they are; and what says so."""
    entry = table.entry(flag)
    if causes:
        event = _in_words(causes[0], "")
        return "Overall survival" if event == DEATH else event, event, "option"
    if known := conventions.endpoint(flag, entry.description):
        title = entry.description or known.outcome or known.event
        return title, known.event, "dictionary" if entry.description else "convention"
    present = map(code_key, table.cells(flag).values.to_pylist())
    meanings = {code_key(entry.labels.get(code, code)) for code in present if (codes or USUAL_CODES).get(code)}
    if meanings and meanings <= set(DEATH_WORDS):
        return "Overall survival", DEATH, "values"
    return entry.description, "", "dictionary"
