"""Reading a patient's history: the events that were stated, and those that CIBMTR's files bring along."""

import logging
import re
from collections.abc import Collection

import numpy as np

from hct.arrays import Floats
from hct.cohort import conventions
from hct.cohort.history import DEATH, Event, History
from hct.cohort.parsing.events import describe_flag, has_only_registry_codes, read_causes, read_flag
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import STRAYS, Clock, stated_unit
from hct.cohort.parsing.unknowns import Missing, unknown_codes
from hct.cohort.study import EventColumns, FollowUp
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError, setting
from hct.options import OutcomeOptions

_COLUMNS = re.compile(r"(?P<time>[^:]+)(:(?P<flag>[^:=]+)(=(?P<codes>.+))?)?")

log = logging.getLogger(__name__)


def describe_history(table: Table, options: OutcomeOptions) -> tuple[tuple[EventColumns, ...], Missing]:
    """The events, and their columns' codes for unknown. A conventional one that cannot be read is left out."""
    events: dict[str, EventColumns] = {}
    missing: dict[str, tuple[str, ...]] = {}
    for name, text in (_registry_events(table) | {name_key(key): own for key, own in options.history.items()}).items():
        is_stated = name in map(name_key, options.history)
        try:
            events[name], codes = _describe_event(table, name, text, is_stated, options)
            missing |= codes
        except InputError as error:
            leave_out(name, error, is_stated or name in outcome_events(options))
    return tuple(events.values()), missing


def leave_out(name: str, error: InputError, is_needed: bool) -> None:
    if is_needed:
        raise error
    log.warning("The event %s is left out of the history. %s", quoted(name), error)


def outcome_events(options: OutcomeOptions) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name_key(name) for name in (options.outcome or "").split("+") if name.strip()))


def read_history(table: Table, follow_up: FollowUp, names: Collection[str] | None = None) -> History:
    """These events, or all. Where a table lacks an event's columns, the event is unknown."""
    death = follow_up.event(DEATH)
    end = _times(table, follow_up, follow_up.time_column)
    events = {DEATH: _read_event(table, follow_up, death, end)} if death else {}
    end = events[DEATH].until if death else end
    last = end if death or not follow_up.history else _last_contact(table, follow_up, end)
    for one in follow_up.history:
        if one is not death and (names is None or one.name in names):
            events[one.name] = _read_event(table, follow_up, one, end)
            _check_order(table, one, events[one.name].onset, last + follow_up.day)
    return History(events)


def check_clock(table: Table, follow_up: FollowUp, event: EventColumns) -> None:
    """Refuse an event of the training table whose time is in another unit than follow-up."""
    if follow_up.dates:
        return
    (unit, source), theirs = stated_unit(table, event.time_column), stated_unit(table, follow_up.time_column)[0]
    is_overruled = source == "convention" and event.source == follow_up.sources.get("time_unit") == "option"
    cells, advice = table.cells(event.time_column), f"Give it in the unit of {quoted(follow_up.time_column)}."
    if unit not in (None, theirs, follow_up.time_unit) and not is_overruled:
        raise cells.error(f"it is in {unit}, and follow-up in {follow_up.time_unit or 'an unknown unit'}. {advice}")
    # Most patients without an event were looked at to the end of their follow-up, and not to one fraction of it.
    own, end = (
        read_history(table, follow_up, [event.name]).events[event.name],
        _times(table, follow_up, follow_up.time_column),
    )
    rows = np.isinf(own.onset) & np.isfinite(own.until) & (end > 0)
    if len(np.unique(end[rows])) >= FEWEST_SHOWN:
        usual = np.median(ratios := own.until[rows] / end[rows])
        is_fixed = np.isclose(ratios, usual, rtol=0.05).mean() > 0.5
        if is_fixed and not 1 / 4 < usual < 4:  # the nearest units differ by 4.3
            raise cells.error(f"without the event it is mostly {usual:.3g} times follow-up. {advice}")


def _last_contact(table: Table, follow_up: FollowUp, end: Floats) -> Floats:
    """Without death in the history, follow-up ends a history where it was censored, or where the outcome is death."""
    if follow_up.outcome or not all(map(table.has, (follow_up.event_column, *follow_up.competing_columns))):
        return np.full(len(table), np.nan)
    return np.where((read_causes(table, follow_up) == 0) | (follow_up.event_name == DEATH), end, np.nan)


def _registry_events(table: Table) -> dict[str, str]:
    """As the option would state them."""
    found = {}
    for name, usual in conventions.REGISTRY_HISTORY.items():
        flag, time = (next(filter(table.has, usual[part]), None) for part in ("flags", "times"))
        if flag and time:
            found[name] = f"{table.cells(time).name}:{table.cells(flag).name}"
    return found


def _describe_event(
    table: Table, name: str, text: str, is_stated: bool, options: OutcomeOptions
) -> tuple[EventColumns, dict[str, tuple[str, ...]]]:
    if not (parts := _COLUMNS.fullmatch(text)) or not re.fullmatch(r"[^\W\d]\w*", name):
        raise InputError(
            f"{setting('history', f'{name}={text}')} is not an event. Give a name of letters and digits, the time "
            "column and any flag, as in death=srv:srvstat or relapse=rltime."
        )
    time, flag = parts["time"].strip(), (parts["flag"] or "").strip() or None
    table.require([time, *filter(None, [flag])], f"Correct the columns given to {setting('history')}.")
    missing, codes = {time: unknown_codes(table.cells(time), options.missing, is_time=True)}, {}
    if flag:
        cells = table.cells(flag)
        missing[flag] = unknown_codes(cells, options.missing)
        if conventions.is_interval(name_key(time)) and has_only_registry_codes(cells):
            missing[flag] = missing[flag] or (conventions.UNKNOWN_FLAG,)
        codes = describe_flag(cells, missing[flag], parts["codes"], f"{name}={time}:{flag}")
    known = conventions.endpoint(name)
    words = known.event if known else name.replace("_", " ")
    source = "option" if is_stated else "convention"
    return EventColumns(name=name, time_column=time, flag_column=flag, codes=codes, words=words, source=source), missing


def _read_event(table: Table, follow_up: FollowUp, columns: EventColumns, end: Floats) -> Event:
    """`end` is that of each patient's follow-up, or NaN."""
    time = _times(table, follow_up, columns.time_column)
    if not table.has(columns.flag_column or columns.time_column):
        happened = np.full(len(table), np.nan)
    elif columns.flag_column:
        happened = read_flag(table.cells(columns.flag_column), follow_up.missing, columns.codes)
    else:  # a code or a word for unknown is not a blank
        happened = np.where(table.cells(columns.time_column).is_blank(), 0.0, time * 0 + 1)
    onset = np.select([happened == 1, happened == 0], [time, np.inf], np.nan)
    looked_for = np.where(np.isnan(time), np.where(np.isnan(end), np.inf, end), time)
    return Event(onset, np.where(happened == 0, looked_for, onset))


def _times(table: Table, follow_up: FollowUp, name: str) -> Floats:
    if not table.has(name):
        return np.full(len(table), np.nan)
    return Clock.of(follow_up).read(table, name)


def _check_order(table: Table, event: EventColumns, onset: Floats, end: Floats) -> None:
    """Nothing happens after death or last contact. CIBMTR's files keep the odd such date, and death then counts."""
    is_late = np.isfinite(onset) & (onset > end + 1e-6)
    is_registry = conventions.is_interval(name_key(event.time_column))
    if is_late.sum() > (max(1, STRAYS * len(table)) if is_registry else 0):
        table.cells(event.time_column).refuse_rows(
            is_late,
            f"{event.words} comes after death or last contact",
            "Correct the times, and check that all of them are in one unit and counted from the transplant.",
        )
