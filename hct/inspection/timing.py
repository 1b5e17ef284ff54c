"""Telling which columns of a table come from after the transplant."""

import re
from collections.abc import Iterable

import numpy as np

from hct.arrays import Bools, Floats
from hct.cohort import Study, conventions
from hct.cohort.parsing.columns import keys, outcome_columns
from hct.cohort.parsing.conditions import select
from hct.cohort.parsing.dates import read_dates
from hct.cohort.parsing.numbers import FEW_NUMBERS
from hct.cohort.parsing.spelling import label_key, name_key, quoted
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import read_times
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.parsing.values import read_labels, row_numbers
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.errors import InputError

SAMPLE = 2_000
LEAST_PATIENTS = 10

_TRANSPLANT = r"(the )?(allo.?)?(hs?ct|sct|bmt|tx|transplant\w*|infusion)\b"
_LATER = re.compile(
    rf"survival|\bdeath\b|\bdied\b|mortality|follow.?up|(acute|chronic)[\w -]{{0,12}} (gvhd|graft)|\b[ac]gvhd"
    rf"|graft (failure|rejection)|engraftment|(neutrophil|platelet|anc) recovery|^(disease )?(relapse|progression)"
    rf"|(post.?|after |following |since ){_TRANSPLANT}|(from {_TRANSPLANT} to|between {_TRANSPLANT} and)"
    rf"|\bday \+?(28|30|100|180)\b"
)
_BASELINE = re.compile(
    rf"prophyla|prevent|planned|prior|previous|history|cyclophosphamide|\bcy\b|predicted|expected|\b(score|index)\b"
    rf"|(from|at|since|and) diagnosis|diagnosis (to|and)|(before |pre.?|\bat (time of )?|\bto ){_TRANSPLANT}|\brisk$"
)
# These outweigh the words of `_BASELINE`, as in "Time from diagnosis to death" and "Karnofsky score at day 100".
_SURELY_LATER = re.compile(
    r"^(?!.*(planned|prophyla|predicted|risk))(death\b|.*(to death|at last (follow|contact)|at day \+?\d\d))"
)
_TIME_WORDS = r"(time|t|days?|weeks?|months?|mos?|years?|yrs?|date|dt|onset)"


def after_transplant(table: Table, study: Study, names: Iterable[str]) -> dict[str, str]:
    """Those of the columns that come from after the transplant, each with how that is known."""
    table = select(table, np.random.default_rng(0).permutation(len(table)) < SAMPLE)
    event_times = _event_times(table, study)
    columns = [name_key(name) for name in table.names]
    return {name: reason for name in names if (reason := _reason(table, study, name, columns, event_times))}


def _reason(
    table: Table, study: Study, name: str, columns: list[str], event_times: dict[str, tuple[Bools, Bools]]
) -> str | None:
    key, description = name_key(name), table.entry(name).description
    if conventions.is_after_transplant(key):
        return "comes from after the transplant, by its name"
    words = label_key(description)
    if _SURELY_LATER.search(words) or (_LATER.search(words) and not _BASELINE.search(words)):
        return f"comes from after the transplant, by its description ({quoted(description)})"
    if _BASELINE.search(words) or conventions.sounds_baseline(key):
        return None
    for other in columns:
        if conventions.without_unit(other) in (f"intx{key}", f"intx_{key}"):
            return f"has an event time of its own, {quoted(other)}"
        if other in (f"dwo{key}", f"dwo_{key}"):
            return f"has a competing event of its own, {quoted(other)}"
    if flags := _flags(table, study, name):
        own = (other for other in columns if _is_time_of(other, key) and _is_later(table, study, other))
        matching = (other for other, times in event_times.items() if _goes_with(flags, *times))
        if time := next(own, None) or next(matching, None):
            return f"has an event time of its own, {quoted(time)}"
    for event in columns:
        if _is_time_of(key, event) and _flags(table, study, event) and _is_later(table, study, name):
            return f"is the time of the event {quoted(event)}"
    return None


def _flags(table: Table, study: Study, name: str) -> list[Bools]:
    """The rows of each value of a column that has just two."""
    if len((cells := table.cells(name)).values) > FEW_NUMBERS:
        return []
    labels = read_labels(cells, (*codes_for(study.missing, name), *USUAL_UNKNOWN_CODES, "unknown"))
    return [labels.codes == code for code in (0, 1)] if len(labels.categories) == 2 else []


def _is_time_of(time: str, event: str) -> bool:
    """Whether one name is that of the other's time, as `cmv_days` and `time_to_cmv` are of `cmv` and `cmv_event`."""
    stem = event.removesuffix("_event").removesuffix("_status").removesuffix("_flag")
    if len(stem) < 2 or stem not in time or conventions.sounds_baseline(time):
        return False
    stem = re.escape(stem)
    return bool(re.fullmatch(rf"{_TIME_WORDS}[_.]?((to|of)_?)?{stem}|{stem}([_.]?{_TIME_WORDS})+", time))


def _is_later(table: Table, study: Study, name: str) -> bool:
    """Whether a column holds durations that can follow the transplant, or dates that do."""
    cells = table.cells(name)
    numbers = row_numbers(cells)
    if len(known := numbers[~np.isnan(numbers)]) and "date" not in name_key(name) and np.median(known) < 1900:
        return bool((known >= 0).mean() >= 0.9)
    named = (other for other in table.names if re.fullmatch(conventions.TRANSPLANT_DATE_COLUMNS, name_key(other)))
    transplanted, order = (study.dates.start_column, study.dates.order) if study.dates else (next(named, None), None)
    if transplanted is None:
        return False
    try:
        start, own = read_dates([(table.cells(transplanted), ()), (cells, ())], order, insist=False).days
    except InputError:  # the column is not in use, so it need not be readable
        return False
    return bool((own > start).sum() > (own <= start).sum())


def _event_times(table: Table, study: Study) -> dict[str, tuple[Bools, Bools]]:
    """Columns that equal follow-up for many patients and are shorter for others: the rows of each kind.

    The time of an event is such a column, whatever its name, since it runs to the end for those without the event.
    """
    time, found = read_times(table, study), {}
    others = keys(table.names) - keys((study.id_column, *outcome_columns(study)))
    for name in table.names:
        if name and name_key(name) in others and (values := _numbers(table, name)) is not None:
            same, shorter = values == time, values < time
            if len(np.unique(time[same])) >= LEAST_PATIENTS and shorter.sum() >= LEAST_PATIENTS:
                found[name] = (same, shorter)
    return found


def _numbers(table: Table, name: str) -> Floats | None:
    try:
        return row_numbers(table.cells(name))
    except InputError:  # the column is not in use, so it need not be readable
        return None


def _goes_with(flags: list[Bools], same: Bools, shorter: Bools) -> bool:
    return any(
        min(had.sum(), had_not.sum()) >= LEAST_PATIENTS and shorter[had].mean() >= 0.8 and same[had_not].mean() >= 0.9
        for had, had_not in (flags, flags[::-1])
    )
