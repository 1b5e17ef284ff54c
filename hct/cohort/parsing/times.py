"""Follow-up: its length, from a column or from two dates, and its unit."""

import logging
import time

import numpy as np

from hct.arrays import Floats
from hct.checks.histories import are_strays
from hct.cohort import conventions
from hct.cohort.clock import DAYS
from hct.cohort.parsing.dates import DateColumns, is_date, read_dates
from hct.cohort.parsing.numbers import Reading, read_numbers
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.parsing.unknowns import codes_for, is_no_measurement
from hct.cohort.spelling import name_key, quoted, rows_in_words
from hct.cohort.study import FollowUp, Source
from hct.disclosure import FEWEST_SHOWN
from hct.errors import setting
from hct.options import StudyOptions, TimeUnit

EARLIEST_SERIAL = 7_000  # 1979 in SAS, and 19 years as a duration in days
MOST_MONTHS = 720  # nobody has been followed for 60 years after a transplant
LONG_MONTHS = 300  # nor a tenth of a cohort for 25 years
UNUSUAL_MONTHS = 180  # possible, but then somebody must say that the unit is months
CUT_OFFS_IN_DAYS = (100, 180, 365)

log = logging.getLogger(__name__)


def read_times(table: Table, follow_up: FollowUp, name: str, never: tuple[str, ...] = ()) -> Floats:
    """A time for each row; NaN where it is unknown or one of the codes `never`, and where the column is absent."""
    if not table.has(name):
        return np.full(len(table), np.nan)
    cells = table.cells(name)
    if not follow_up.dates:
        is_unflagged = any(event.columns == (name,) for event in follow_up.history)
        holds_onsets = is_unflagged and name != follow_up.time_column
        return _durations(cells, (*codes_for(follow_up.missing, name), *never), holds_onsets)
    dates = read_with_start(table, follow_up, name, never)
    start, end = dates.days
    cells.refuse_rows(
        end < start, f"a date before that in {quoted(follow_up.dates.start_column)}", "Correct one of the two."
    )
    if not dates.are_serial:
        advice = "If it stands for an unknown date or an open end, give the real date or leave it blank."
        cells.refuse_rows(end > time.time() / 86_400 + 1, "a date in the future", advice)
    return np.asarray((end - start) / DAYS[follow_up.time_unit or "days"])


def read_with_start(table: Table, follow_up: FollowUp, name: str, never: tuple[str, ...] = ()) -> DateColumns:
    """The date of the transplant, and that of this column."""
    assert follow_up.dates is not None
    start = follow_up.dates.start_column
    table.require([start], "Times are counted from it.")
    columns = [(table.cells(column), (*codes_for(follow_up.missing, column), *never)) for column in (start, name)]
    # Several columns are read one at a time, and must not be read in different orders.
    has_several = len({follow_up.time_column, *(event.time_column for event in follow_up.history)}) > 1
    return read_dates(columns, follow_up.dates.order, has_several or follow_up.sources.get("dates") == "option")


def holds_written_dates(reading: Reading) -> bool:
    return reading.cells.from_dates or any(map(is_date, reading.text.filter(reading.is_word)[:20].to_pylist()))


def durations_unless_dates(reading: Reading, advice: str = "") -> Floats | None:
    """A column's numbers, or None if it holds dates, written out or as their serial numbers."""
    if holds_written_dates(reading):
        return None
    times = reading.numbers(advice)
    known = times[~np.isnan(times)]
    return None if len(known) and _are_dates(known) else times


def _durations(cells: Cells, missing: tuple[str, ...], holds_onsets: bool) -> Floats:
    def advice_on_code(code: float) -> str:
        stated = f"{cells.name}={code:g}"
        never = f"If it means never, train with {setting('never', stated)}. " if holds_onsets else ""
        return f"{never}If it means unknown, training with {setting('missing', stated)}"

    times = durations_unless_dates(read_numbers(cells, missing), " Patients whose time is unknown are left out.")
    if times is None:
        raise cells.error(
            "these are dates, and follow-up is the time since the transplant, not a date. Name the date of the "
            f"transplant with {setting('start_column')} and this one with {setting('end_column')}, in place of "
            f"{setting('time_column')}."
        )
    known = times[~np.isnan(times)]
    if len(known) > FEWEST_SHOWN and known[-1] > 0 and np.isclose(known[-1], known[:-1].sum(), rtol=1e-3):
        cells.refuse_rows(times == known[-1], "a total, not a patient,", "Remove that row.")
    negative = times < 0
    if not are_strays(negative, cells.name):
        advice = "Correct each, or leave it blank if the time is unknown."
        if len(codes := np.unique(times[negative])) == 1:
            advice = f"{advice_on_code(codes[0])} makes the time unknown for those patients ({negative.sum():,})."
        cells.refuse_rows(negative, "a negative time", advice)
    times = np.where(negative, np.nan, times)
    for code in (999, 9999, 99999):
        is_code = times == code
        is_last = is_code.sum() > 1 and code > 1.5 * known[known != code].max(initial=0)
        if is_last and is_no_measurement(cells, str(code), missing):
            advice = f"{advice_on_code(code)} leaves those patients out ({is_code.sum():,})."
            cells.refuse_rows(is_code, "a time far beyond all others", advice)
    return times


def warn_of_negative_times(table: Table, follow_up: FollowUp) -> None:
    never = {event.time_column: event.never for event in follow_up.outcome_events}
    for name in filter(table.has, never):
        times = read_numbers(table.cells(name), (*codes_for(follow_up.missing, name), *never[name])).by_row
        if len(rows := table.rows[times < 0]):
            where = f"{table.name}, column {quoted(name)}"
            log.warning("%s: the time is negative in %s, and is read as unknown.", where, rows_in_words(rows))


def stated_unit(table: Table, name: str) -> tuple[TimeUnit | None, Source]:
    """A column's unit, by the dictionary or else by convention."""
    if unit := next((unit for unit in DAYS if unit == table.entry(name).unit), None):
        return unit, "dictionary"
    return conventions.time_unit(name_key(name)), "convention"


def describe_unit(cells: Cells, times: Floats, options: StudyOptions) -> tuple[TimeUnit | None, Source]:
    """The unit of a training column of known durations, and who gave it.

    The default horizons are months, so they are refused for follow-up that cannot be. Bare horizons need no unit.
    """
    unit, source = (options.time_unit, "option") if options.time_unit else stated_unit(cells.table, cells.name)
    if unit and (unit != "months" or source != "convention"):
        return unit, source
    doubt = _too_long_for_months(times) or (None if unit else _sign_of_another_unit(cells.name, times))
    if doubt and (options.horizons is None or any(isinstance(horizon, str) for horizon in options.horizons)):
        raise cells.error(
            f"follow-up does not look like months: {doubt}. State its unit with {setting('time_unit')} (days, weeks, "
            f"months or years), or give {setting('horizons')} as bare numbers in the column's own unit."
        )
    if unit is None and options.horizons is None:
        log.warning(
            "The unit of %s is not known, so the horizons are in that column's own unit. State it with %s.",
            quoted(cells.name),
            setting("time_unit"),
        )
    return (None, "values") if doubt else (unit, source)


def _too_long_for_months(times: Floats) -> str | None:
    if times.max() > MOST_MONTHS:
        return f"that would be more than {MOST_MONTHS // 12} years for some patients"
    if np.quantile(times, 0.9) > LONG_MONTHS:
        return f"that would be more than {LONG_MONTHS // 12} years for a tenth of the patients"
    return None


def _sign_of_another_unit(name: str, times: Floats) -> str | None:
    if (named := conventions.unit_in_name(name_key(name))) not in (None, "months"):
        return f"the column's name says {named}"
    if not named and np.quantile(times, 0.9) > UNUSUAL_MONTHS:
        return f"that would be more than {UNUSUAL_MONTHS // 12} years for a tenth of the patients"
    if not named and times.max() in CUT_OFFS_IN_DAYS and (times == times.max()).mean() >= 0.1:
        return f"it is cut off at {times.max():g}, as follow-up in days often is"
    return None


def _are_dates(times: Floats) -> bool:
    """Durations start near 0. Serial numbers, numbers such as 20200131 and calendar years all lie far from it."""
    low, high = np.quantile(times, [0.05, 0.95])
    return bool((low >= EARLIEST_SERIAL and low >= high / 4) or (len(times) >= 10 and 1960 <= low <= high <= 2100))
