"""Follow-up: its length, from a column or from two dates, and its unit."""

import logging

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study, conventions
from hct.cohort.parsing.dates import DateColumns, is_date, read_dates
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import ROWS_SHOWN, Cells, Table
from hct.cohort.parsing.unknowns import codes_for, is_no_measurement
from hct.cohort.parsing.values import row_numbers
from hct.cohort.study import DAYS, Source
from hct.errors import InputError, setting
from hct.options import StudyOptions, TimeUnit

EARLIEST_SERIAL = 7_000  # 1979 in SAS, and 19 years as a duration in days
LIFETIME = 120  # years
MOST_MONTHS = 720  # nobody has been followed for 60 years after a transplant
LONG_MONTHS = 300  # nor a tenth of a cohort for 25 years
UNUSUAL_MONTHS = 180  # possible, but then somebody must say that the unit is months
CUT_OFFS_IN_DAYS = (100, 180, 365)
# CIBMTR computes its intervals from reported dates, and its published files keep the odd one that comes out negative.
STRAY_NEGATIVES = 0.01  # of the rows

log = logging.getLogger(__name__)


def read_times(table: Table, study: Study) -> Floats:
    """Each row's follow-up in the study's unit; NaN where unknown."""
    cells = table.cells(study.time_column)
    if study.dates:
        start, end = follow_up_dates(table, study).days
        cells.refuse_rows(
            end < start, f"a date before that in {quoted(study.dates.start_column)}", "Correct one of the two."
        )
        return (end - start) / DAYS[study.time_unit or "days"]
    missing = codes_for(study.missing, cells.name)
    reading = read_numbers(cells, missing)
    if cells.from_dates or any(map(is_date, reading.text.filter(reading.is_word)[:20].to_pylist())):
        raise _dates_as_time(cells)
    times = reading.numbers(" Patients whose time is unknown are left out.")
    if len(known := times[~np.isnan(times)]) and _are_dates(known):
        raise _dates_as_time(cells)
    negative = times < 0
    if conventions.is_interval(name_key(cells.name)) and negative.sum() <= STRAY_NEGATIVES * len(times):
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


def warn_of_negative_times(table: Table, study: Study) -> None:
    """Name the rows that `read_times` leaves out, though they have a time."""
    cells = table.cells(study.time_column)
    if len(rows := table.rows[row_numbers(cells, codes_for(study.missing, cells.name)) < 0]):
        log.warning(
            "%s, column %s: the time is negative in row %s%s. Such patients are left out, as having an unknown time.",
            table.name,
            quoted(cells.name),
            ", ".join(map(str, rows[:ROWS_SHOWN])),
            f" and {len(rows) - ROWS_SHOWN:,} more" if len(rows) > ROWS_SHOWN else "",
        )


def follow_up_dates(table: Table, study: Study) -> DateColumns:
    assert study.dates is not None
    names = (study.dates.start_column, study.dates.end_column)
    columns = [(table.cells(name), codes_for(study.missing, name)) for name in names]
    return read_dates(columns, study.dates.order, insist=study.sources.get("dates") == "option")


def describe_unit(table: Table, study: Study, times: Floats, options: StudyOptions) -> tuple[TimeUnit | None, Source]:
    """The unit of the training table's follow-up, and who gave it.

    The default horizons are months, so they are refused for follow-up that cannot be. Bare horizons need no unit.
    """
    if study.dates:
        return options.time_unit or "days", "option" if options.time_unit else "values"
    claims: list[tuple[TimeUnit | None, Source]] = [
        (options.time_unit, "option"),
        (_dictionary_unit(table, study), "dictionary"),
        (conventions.time_unit(name_key(study.time_column)), "convention"),
    ]
    unit, source = next((claim for claim in claims if claim[0]), claims[-1])
    if unit and unit != "months":
        if times.max() * DAYS[unit] > LIFETIME * DAYS["years"]:
            raise table.cells(study.time_column).error(
                f"follow-up cannot be in {unit}: that would be more than {LIFETIME} years for some patients. State its "
                f"unit with {setting('time_unit')}."
            )
        return unit, source
    doubt = _too_long_for_months(times) or (None if unit else _sign_of_another_unit(study.time_column, times))
    needs_unit = options.horizons is None or any(isinstance(horizon, str) for horizon in options.horizons)
    if doubt and (needs_unit or source == "option"):
        raise table.cells(study.time_column).error(
            f"follow-up does not look like months: {doubt}. State its unit with {setting('time_unit')} (days, weeks, "
            f"months or years), or give {setting('horizons')} as bare numbers in the column's own unit."
        )
    if unit is None and options.horizons is None:
        log.warning(
            "The unit of %s is not known, so the horizons are in that column's own unit. State it with %s.",
            quoted(study.time_column),
            setting("time_unit"),
        )
    return (None, "values") if doubt else (unit, source)


def check_unit(table: Table, study: Study, times: Floats) -> None:
    """Refuse a later table whose follow-up is evidently in another unit than the training table's."""
    if study.dates:
        return
    own = _dictionary_unit(table, study)
    was_plausible = study.time_unit == "months" or (
        not study.time_unit and study.sources.get("horizons") == "convention"
    )
    if own and study.time_unit not in (None, own) and study.sources.get("time_unit") != "option":
        doubt: str | None = f"its label says {own}"
    else:
        doubt = _too_long_for_months(times) if was_plausible else None
    if doubt:
        raise table.cells(study.time_column).error(
            f"follow-up is not in the unit of the training table ({study.time_unit or 'which could be months'}): "
            f"{doubt}. Convert it."
        )


def _dictionary_unit(table: Table, study: Study) -> TimeUnit | None:
    return next((unit for unit in DAYS if unit == table.entry(study.time_column).unit), None)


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
