"""Reading a patient's history: the events that were stated, and those that CIBMTR's files bring along."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from hct.arrays import Floats
from hct.cohort import conventions
from hct.cohort.history import DEATH, Event, History
from hct.cohort.parsing.events import describe_codes, read_flag, unknown_flags
from hct.cohort.parsing.named_outcomes import ALL, events_of
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import read_times, stated_unit
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.spelling import keys, name_key, quoted
from hct.cohort.study import EventColumns, FollowUp, Study
from hct.errors import InputError, setting
from hct.options import OutcomeOptions

_COLUMNS = re.compile(r"(?P<time>[^:]+)(:(?P<flag>[^:=]+)(=(?P<codes>.+))?)?")

log = logging.getLogger(__name__)


def describe_history(table: Table, options: OutcomeOptions) -> dict[str, EventColumns]:
    """The events by name. A conventional one that cannot be read is left out, unless the outcome needs it."""
    stated = {name_key(name): text for name, text in options.history.items()}
    needed = {name for text in options.outcome for name in events_of("dfs" if name_key(text) == ALL else text)}
    events = {}
    for name, text in (_registry_events(table, needed) | stated).items():
        try:
            event = _describe_event(table, name, text, options)
            events[name] = event if name in stated else event.model_copy(update={"source": "convention"})
        except InputError as error:
            if name in stated or name in needed:
                raise
            leave_out(name, error)
    if others := keys(options.no_later_onset) - (events.keys() - {DEATH}):
        raise InputError(f"{setting('no_later_onset', min(others))} names no event of the history before death.")
    return events


def leave_out(name: str, error: InputError) -> None:
    log.warning("The event %s is left out of the history. %s", quoted(name), error)


def read_history(
    table: Table, follow_up: FollowUp, wanted: Iterable[EventColumns], presumed_free: Collection[str] = ()
) -> History:
    """Where a table says nothing of an event, it is unknown; but those of `presumed_free` have then not come."""
    last_contact = read_times(table, follow_up, follow_up.time_column)
    end = last_contact  # until death has been read, which comes first
    events = {}
    for columns in sorted(wanted, key=lambda event: event.name != DEATH):
        _check_unit(table, follow_up, columns)
        followed_to = last_contact if columns.time_column == follow_up.time_column else end
        events[columns.name] = _read_event(table, follow_up, columns, followed_to, columns.name in presumed_free)
        if columns.name == DEATH:
            end = np.where(np.isfinite(events[DEATH].until), events[DEATH].until, end)
    return History(events | _rivals_settled(follow_up, events))


def _rivals_settled(follow_up: FollowUp, events: Mapping[str, Event]) -> dict[str, Event]:
    """Flags that share a time say which event came first, so one that is set rules out the others."""
    time_column = follow_up.outcome_events[0].time_column
    sharing = [event.name for event in follow_up.outcome_events if event.time_column == time_column]
    rivals = [name for name in sharing if name != DEATH]
    if not follow_up.competing or len(rivals) < 2 or not events.keys() >= set(rivals):
        return {}
    first = np.fmin.reduce([events[name].onset for name in rivals])
    settled = {}
    for name in rivals:
        is_ruled_out = np.isfinite(first) & np.isnan(events[name].onset)
        onset = np.where(is_ruled_out, np.inf, events[name].onset)
        until = np.where(is_ruled_out, first, events[name].until)
        settled[name] = replace(events[name], onset=onset, until=until)
    return settled


def _read_event(table: Table, follow_up: FollowUp, columns: EventColumns, end: Floats, is_presumed_free: bool) -> Event:
    """`end` is that of each patient's follow-up, or NaN."""
    time = read_times(table, follow_up, columns.time_column, columns.never)
    written = None
    if not table.has(columns.status_column):
        happened = np.full(len(table), 0.0 if is_presumed_free else np.nan)
    elif columns.flag_column:
        flags = table.cells(columns.flag_column)
        happened = read_flag(flags, follow_up.missing, columns.codes)
        happened[flags.is_blank() & is_presumed_free] = 0
        holds_only_onsets = np.isnan(time[happened == 0]).sum() > (happened == 0).sum() / 2
        written = np.nan_to_num(time, nan=np.inf if holds_only_onsets else np.nan)
        if columns.name != DEATH and len(follow_up.outcome_events) > 1:  # a code may say that the event does not apply
            written[np.isnan(happened) & ~flags.is_blank()] = np.nan
    else:
        # Any other word, or a 0, may stand for an event without a date. Only a declared code is plainly unknown.
        cells = table.cells(columns.time_column)
        is_never = cells.is_blank(columns.never)
        is_unknown = cells.is_blank(codes_for(follow_up.missing, cells.name))
        happened = np.select([is_never, is_unknown], [0.0, np.nan], 1.0)
        time = time if follow_up.dates else np.where(time == 0, np.nan, time)
    looked_for = np.where(np.isnan(time) | columns.no_later_onset, end, time)
    return Event.recorded(happened, time, looked_for, written)


def _check_unit(table: Table, follow_up: FollowUp, event: EventColumns) -> None:
    """Refuse a time whose label or name says that it is in another unit than the study."""
    unit, source = stated_unit(table, event.time_column)
    is_told = follow_up.sources.get("time_unit") == "option"
    is_settled = isinstance(follow_up, Study) or (is_told and event.source == "option")
    is_overruled = source == "convention" and is_settled
    is_like_follow_up = unit == stated_unit(table, follow_up.time_column)[0] and (is_told or not follow_up.time_unit)
    if not (follow_up.dates or unit in (None, follow_up.time_unit) or is_overruled or is_like_follow_up):
        raise table.cells(event.time_column).error(
            f"it is in {unit}, and follow-up in {follow_up.time_unit or 'an unknown unit'}. Convert it."
        )


def _registry_events(table: Table, needed: Iterable[str]) -> dict[str, str]:
    """As the option would state them."""
    found = {}
    for name, pairs in conventions.event_columns(needed).items():
        if columns := next((pair for pair in pairs if all(map(table.has, pair))), None):
            found[name] = ":".join(table.cells(column).name for column in columns)
    return found


def _describe_event(table: Table, name: str, text: str, options: OutcomeOptions) -> EventColumns:
    if not (parts := _COLUMNS.fullmatch(text)) or not re.fullmatch(r"[^\W\d]\w*", name):
        raise InputError(
            f"{setting('history', f'{name}={text}')} is not an event. Give a name of letters and digits, the time "
            "column and any flag, as in death=srv:srvstat or relapse=rltime."
        )
    time = parts["time"].strip()
    flag = (parts["flag"] or "").strip() or None
    table.require([time, *filter(None, [flag])], f"Correct the columns given to {setting('history')}.")
    codes = {}
    if flag:
        cells = table.cells(flag)
        stated = parts["codes"] or ""
        is_one_code = name_key(stated) in keys((*cells.values.to_pylist(), *table.entry(flag).labels.values()))
        sides = [stated] if is_one_code else stated.split("/", 1)
        listed = [(code, 1 - side) for side, part in enumerate(sides) for code in part.split(",") if code.strip()]
        example = setting("history", f"{name}={time}:{flag}=YES/NO")
        advice = f"State the codes for the event and for none, as in {example}, with commas between several."
        codes = describe_codes(cells, unknown_flags(cells, time, options.missing), listed, advice)
    known = conventions.endpoint(name)
    return EventColumns(
        name=name,
        time_column=time,
        flag_column=flag,
        codes=codes,
        never=codes_for(options.never, time),
        no_later_onset=name in keys(options.no_later_onset),
        words=known.event if known else name.replace("_", " "),
    )
