"""Selecting rows by conditions such as `yeartx>=2012`. They are parsed, and never evaluated as code."""

import logging
import operator
import re
from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.parsing.dates import day_number, read_dates
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.spelling import label_key, means_unknown, name_key, quoted
from hct.errors import InputError
from hct.options import DateOrder

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least", "=": "is", "!=": "is not"}
_CONDITION = re.compile(r"([^<>=!]+?)\s*(<=|>=|!=|<>|==?|<|>)\s*(\S.*|(?<==))")
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)"
_SPELLINGS = {"==": "=", "<>": "!="}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    comparison: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        found = _CONDITION.fullmatch(text.strip().replace("≥", ">=").replace("≤", "<=").replace("≠", "!="))
        if not found:
            raise InputError(
                f"{quoted(text)} is not a condition. Write a column, one of = != < <= > >=, and a value, as in "
                "'yeartx>=2012' or 'disease=10,20'. In a shell, put it in quotes."
            )
        if re.search(r"(?i)(\sor\s|\|)\s*[\w.]+\s*[<>=!]", found[3]):
            raise InputError(
                f"{quoted(text)}: a row must meet every condition. List alternatives as in 'disease=10,20'."
            )
        return cls(text, _unquoted(found[1]), _SPELLINGS.get(found[2], found[2]), found[3])

    @property
    def is_on_dates(self) -> bool:
        return bool(re.fullmatch(r"\d{4}-\d\d?-\d\d?", _unquoted(self.value)))

    def met(self, table: Table, missing: tuple[str, ...], order: DateOrder | None = None) -> Bools:
        """Which rows meet the condition. An unknown value meets none, unless `=` asks for its code or a blank."""
        cells = table.cells(self.column)
        if self.comparison in _ORDERINGS:
            return self._ordered(cells, missing, order)
        values = self._values(cells)
        listed = np.isin(cells.keys, values) | (cells.unknown() & ("" in values))
        met: Bools = (listed if self.comparison == "=" else ~listed & ~cells.unknown(missing))[cells.codes]
        return met

    def in_words(self, table: Table) -> str:
        """For example "year of transplant at least 2016"."""
        entry = table.entry(self.column)
        column = "year of transplant" if name_key(self.column) in YEAR_COLUMNS else entry.description or self.column
        if self.comparison in _ORDERINGS:
            return f"{column} {_WORDS[self.comparison]} {_unquoted(self.value)} {entry.unit}".strip()
        values = [entry.labels.get(value, value) or "blank" for value in self._values(table.cells(self.column))]
        return f"{column} {_WORDS[self.comparison]} {' or '.join(values)}"

    def check_values(self, table: Table) -> None:
        """A misspelled label would silently select other patients. A code may just be absent from this table."""
        if self.comparison in _ORDERINGS:
            return
        cells = table.cells(self.column)
        has_numbers = np.isfinite(read_numbers(cells).distinct).any()
        for value in self._values(cells):
            if not value or value in cells.keys or means_unknown(value):
                continue
            if value not in cells.entry.labels and not (has_numbers and re.fullmatch(_NUMBER, value)):
                raise cells.error(
                    f"no row has {quoted(value)}, which is in {quoted(self.text)}. Check its spelling. A blank is "
                    "written as ''."
                )
            log.warning("%s: no row has %s in %s.", table.name, quoted(value), quoted(cells.name))

    def _values(self, cells: Cells) -> list[str]:
        """The listed values as the column holds them. The user may give a code by its label."""
        by_words = {label_key(words): code for code, words in cells.entry.labels.items()}
        whole = label_key(_unquoted(self.value))
        is_one_label = not re.fullmatch(r"[-\d, ]+", self.value) and (whole in cells.keys or whole in by_words)
        values = [whole] if is_one_label else [label_key(_unquoted(part)) for part in self.value.split(",")]
        codes = {*cells.keys, *cells.entry.labels}
        return [value if value in codes else by_words.get(value, value) for value in values]

    def _ordered(self, cells: Cells, missing: tuple[str, ...], order: DateOrder | None) -> Bools:
        compare = _ORDERINGS[self.comparison]
        value = _unquoted(self.value)
        if self.is_on_dates and not np.isnan(day := day_number(value, "ymd")):
            dates = read_dates([(cells, missing)], order, insist=False)
            if dates.are_serial:
                raise cells.error(f"{quoted(self.text)} needs dates, and these are serial numbers. Give a number.")
            return np.asarray(compare(dates.days[0], day))
        if not re.fullmatch(_NUMBER, value):
            raise InputError(
                f"In {quoted(self.text)}, {self.comparison} needs one number with a decimal point, or one date such as "
                "2016-01-01. Give each condition by itself."
            )
        reading = read_numbers(cells, missing)
        advice = f"{quoted(self.text)} needs numbers. Compare dates with a date such as 2016-01-01, and labels with =."
        cells.refuse(reading.is_word, "not a number", advice)
        return np.asarray(compare(reading.numbers(), float(value)))


def _unquoted(text: str) -> str:
    return text.strip().strip("'\"`\u2018\u2019\u201c\u201d")
