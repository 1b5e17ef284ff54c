"""Follow-up: its length, from a column or from two dates, and its unit."""

import logging
import time
from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study, conventions
from hct.cohort.parsing.dates import DateColumns, is_date, read_dates
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import Cells, Table, rows_in_words
from hct.cohort.parsing.unknowns import Missing, codes_for, is_no_measurement
from hct.cohort.parsing.values import row_numbers
from hct.cohort.study import DAYS, Dates, FollowUp, Source
from hct.errors import InputError, setting
from hct.options import StudyOptions, TimeUnit

EARLIEST_SERIAL = 7_000  # 1979 in SAS, and 19 years as a duration in days
LIFETIME = 120  # years
MOST_MONTHS = 720  # nobody has been followed for 60 years after a transplant
LONG_MONTHS = 300  # nor a tenth of a cohort for 25 years
UNUSUAL_MONTHS = 180  # possible, but then somebody must say that the unit is months
CUT_OFFS_IN_DAYS = (100, 180, 365)
# CIBMTR computes its intervals from reported dates, and its published files keep the odd one that cannot be right.
STRAYS = 0.01  # of the rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Clock:
    """How columns give the time since the transplant."""

    missing: Missing
    dates: Dates | None
    unit: TimeUnit | None  # into which dates are turned
    insists: bool  # whether no other order of the dates is tried

    @staticmethod
    def of(follow_up: FollowUp) -> "Clock":
        # A history is read a column at a time, and its columns must not be read in different orders.
        insists = follow_up.sources.get("dates") == "option" or bool(follow_up.history)
        return Clock(follow_up.missing, follow_up.dates, follow_up.time_unit, insists)

    def read(self, table: Table, name: str) -> Floats:
        """A time for each row; NaN where unknown."""
        cells = table.cells(name)
        if not self.dates:
            return _durations(cells, codes_for(self.missing, name))
        dates = self.read_dates(table, name)
        start, end = dates.days
        cells.refuse_rows(
            end < start, f"a date before that in {quoted(self.dates.start_column)}", "Correct one of the two."
        )
        if not dates.are_serial:
            advice = "If it stands for an unknown date or an open end, give the real date or leave it blank."
            cells.refuse_rows(end > time.time() / 86_400 + 1, "a date in the future", advice)
        return (end - start) / DAYS[self.unit or "days"]

    def read_dates(self, table: Table, name: str) -> DateColumns:
        """The date of the transplant, and that of this column."""
        assert self.dates is not None
        table.require([self.dates.start_column], "Times are counted from it.")
        columns = [(table.cells(one), codes_for(self.missing, one)) for one in (self.dates.start_column, name)]
        return read_dates(columns, self.dates.order, self.insists)


def _durations(cells: Cells, missing: tuple[str, ...]) -> Floats:
    reading = read_numbers(cells, missing)
    if cells.from_dates or any(map(is_date, reading.text.filter(reading.is_word)[:20].to_pylist())):
        raise _dates_as_time(cells)
    times = reading.numbers(" Patients whose time is unknown are left out.")
    if len(known := times[~np.isnan(times)]) and _are_dates(known):
        raise _dates_as_time(cells)
    negative = times < 0
    if conventions.is_interval(name_key(cells.name)) and negative.sum() <= STRAYS * len(times):
        times = np.where(negative, np.nan, times)
    elif negative.any():
        where = setting("where", f"{cells.name}>=0")
        advice = f"Correct it or, if the time is unknown, train with {where} to leave those patients out"
        cells.refuse_rows(negative, "a negative time", f"{advice} ({negative.sum():,}).")
    for code in (999, 9999, 99999):
        is_last = (times == code).sum() > 1 and code > 1.5 * known[known != code].max(initial=0)
        if is_last and is_no_measurement(cells, str(code), missing):
            cells.refuse_rows(times == code, "a time far beyond all others", _leave_out(cells, times, code))
    return times


def warn_of_negative_times(table: Table, follow_up: FollowUp) -> None:
    """Name the rows that are left out, though they have a time."""
    cells = table.cells(follow_up.time_column)
    if len(rows := table.rows[row_numbers(cells, codes_for(follow_up.missing, cells.name)) < 0]):
        log.warning(
            "%s, column %s: the time is negative in %s. Such patients are left out, as having an unknown time.",
            table.name,
            quoted(cells.name),
            rows_in_words(rows),
        )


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
        if times.max() * DAYS[unit] > LIFETIME * DAYS["years"]:
            raise cells.error(
                f"follow-up cannot be in {unit}: that would be more than {LIFETIME} years for some patients. State its "
                f"unit with {setting('time_unit')}."
            )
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


def usual_follow_up(times: Floats) -> float:
    return float(f"{np.quantile(times, 0.9):.1g}")


def check_unit(table: Table, study: Study, times: Floats) -> None:
    """Refuse a later table whose follow-up is evidently in another unit than the training table's."""
    if study.dates:
        return
    own, source = stated_unit(table, study.time_column)
    may_be_months = study.time_unit == "months" or (
        not study.time_unit and study.sources.get("horizons") == "convention"
    )
    doubt = None
    if source == "dictionary" and study.time_unit not in (None, own) and study.sources.get("time_unit") != "option":
        doubt = f"its label says {own}"
    elif may_be_months and usual_follow_up(times) > 3 * study.usual_follow_up:
        doubt = _too_long_for_months(times)
    if doubt:
        raise table.cells(study.time_column).error(
            f"follow-up is not in the unit of the training table ({study.time_unit or 'which could be months'}): "
            f"{doubt}. Convert it."
        )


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


def _dates_as_time(cells: Cells) -> InputError:
    return cells.error(
        "these are dates, and follow-up is the time since the transplant, not a date. Name the date of the transplant "
        f"with {setting('start_column')} and this one with {setting('end_column')}, in place of "
        f"{setting('time_column')}."
    )


def _leave_out(cells: Cells, times: Floats, code: int) -> str:
    option = setting("missing", f"{cells.name}={code}")
    return f"If it means unknown, training with {option} leaves those patients out ({(times == code).sum():,})."
