"""Dates, in the spellings that people and their programs use."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import get_args

import numpy as np

from hct.arrays import Floats
from hct.cohort.parsing.table import Cells
from hct.cohort.spelling import label_key, means_unknown
from hct.errors import setting
from hct.options import DateOrder

SERIALS = (3_000, 80_000)  # days since 1900 (Excel), 1960 (SAS, Stata) or 1970 (R)
TIME_OF_DAY = re.compile(r"[ t:,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d(:?\d\d)?)?$")
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
)  # fmt: skip
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_EPOCH = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class DateColumns:
    """Columns of dates that were read together."""

    days: Floats  # [columns, rows]: days since 1970, or serial numbers; NaN where unknown
    order: DateOrder | None  # None if every date spells out its order
    are_serial: bool  # so that only their differences have a meaning


def read_dates(
    columns: Sequence[tuple[Cells, Collection[str]]], order: DateOrder | None, insist: bool = True
) -> DateColumns:
    """Read columns, each with its codes for unknown, that share one order of day, month and year.

    Without `insist`, the order gives way to dates that only another order can explain.
    """
    texts = [(cells, _known_texts(cells, missing)) for cells, missing in columns]

    def by_row(parse: Callable[[str], float]) -> Floats:
        return np.array([np.array(list(map(parse, distinct)))[cells.codes] for cells, distinct in texts])

    if not any(np.isnan(_serial(text)) for _, distinct in texts for text in distinct if text):
        return DateColumns(by_row(_serial), order=None, are_serial=True)
    for cells, distinct in texts:
        _refuse_half_converted(cells, distinct)

    orders: tuple[DateOrder, ...] = (order,) if order and insist else get_args(DateOrder)
    readings = {tried: by_row(partial(day_number, order=tried)) for tried in orders}
    is_written = by_row(len) > 0
    faults = {tried: np.isnan(days) & is_written for tried, days in readings.items()}

    def faulty_dates(tried: DateOrder) -> int:
        return sum(len(set(cells.codes[bad])) for (cells, _), bad in zip(texts, faults[tried], strict=True))

    likeliest = min(orders, key=faulty_dates)
    like = f"in the order {order}" if len(orders) == 1 else "like the others"
    for (cells, _), bad in zip(texts, faults[likeliest], strict=True):
        cells.refuse_rows(bad, f"not a date {like}", "Write whole dates in one way, such as 2020-01-31.")

    possible = {tried: days for tried, days in readings.items() if not faults[tried].any()}
    all_agree = all(np.array_equal(days, possible[likeliest], equal_nan=True) for days in possible.values())
    if len(possible) > 1 and all_agree:
        return DateColumns(possible[likeliest], order, are_serial=False)
    # With two digits for the year, 31/01/12 could be in 2031, unless that puts ends before their starts.
    if len(possible) > 1 and "ymd" in possible and (possible["ymd"][-1] < possible["ymd"][0]).any():
        del possible["ymd"]
    if order not in possible and len(possible) > 1:
        raise columns[0][0].error(
            "the dates do not show whether the day or the month comes first. Write them as in 2020-01-31, or train "
            f"with {setting('date_order', 'dmy')} for 31/01/2020 or {setting('date_order', 'mdy')} for 01/31/2020 "
            f"(or {setting('date_order', 'ymd')} for 20/01/31)."
        )
    chosen = order if order in possible else next(iter(possible))
    return DateColumns(possible[chosen], chosen, are_serial=False)


def day_number(text: str, order: DateOrder) -> float:
    """Days since 1970, or NaN. A year of four digits in front, or a month in words, overrules the order."""
    text = _WEEKDAY.sub("", TIME_OF_DAY.sub("", label_key(text)))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    parts = re.findall(r"\d+|[a-z]+", text)
    if len(parts) != 3:
        return np.nan
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0].isalpha():
        order = "mdy"
    elif parts[1].isalpha():
        order = "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    named = [number for number, name in enumerate(_MONTHS, 1) if len(month) >= 3 and name.startswith(month)]
    try:
        full_year = int(year)
        if len(year) == 2:
            full_year += 1900 if full_year >= 69 else 2000  # as POSIX reads %y
        found = date(full_year, named[0] if named else int(month), int(day))
    except (ValueError, OverflowError):
        return np.nan
    # 1900-01-01 and 9999-12-31 are how databases write an unknown date.
    return float(found.toordinal() - _EPOCH) if 1900 < found.year < 2200 else np.nan


def is_date(text: str) -> bool:
    return not all(np.isnan(day_number(text, order)) for order in get_args(DateOrder))


def calendar_years(days: Floats) -> Floats:
    years = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[Y]").astype(np.float64) + 1970
    return np.where(np.isnan(days), np.nan, years)


def _refuse_half_converted(cells: Cells, texts: list[str]) -> None:
    """A spreadsheet that expects the other order swaps day and month where it can, and leaves the rest as text."""
    days = [int(found[1]) for text in texts if (found := re.match(r"\d{4}-\d\d-(\d\d)", text))]
    if days and max(days) <= 12 and any(re.match(r"\d\d?[-/.]\d\d?[-/.]\d", text) for text in texts):
        raise cells.error(
            "a spreadsheet seems to have converted only some of the dates, and may have swapped their days and months. "
            "Export them again from their source, as in 2020-01-31."
        )


def _known_texts(cells: Cells, missing: Collection[str]) -> list[str]:
    blank = cells.unknown((*missing, "n/a"))
    texts = cells.values.to_pylist()
    return ["" if gone or means_unknown(text) else text for text, gone in zip(texts, blank, strict=True)]


def _serial(text: str) -> float:
    found = re.fullmatch(r"(\d{4,5})([.,]\d+)?", text)
    return float(found[1]) if found and SERIALS[0] <= int(found[1]) <= SERIALS[1] else np.nan
