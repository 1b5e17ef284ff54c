"""Selecting rows by conditions such as `yeartx>=2012`. They are parsed, and never evaluated as code."""

import logging
import operator
import re
from dataclasses import dataclass, replace

import numpy as np

from hct.arrays import Bools
from hct.cohort.parsing.dates import day_number, read_dates
from hct.cohort.parsing.numbers import read_numbers, unknown
from hct.cohort.parsing.spelling import label_key, quoted
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.parsing.values import value_keys
from hct.errors import InputError
from hct.options import DateOrder

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([^<>=!]+?)\s*(<=|>=|!=|<>|==?|<|>)\s*(\S.*)")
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
        return cls(text, _unquoted(found[1]), _SPELLINGS.get(found[2], found[2]), found[3])

    def met(self, table: Table, missing: tuple[str, ...], order: DateOrder | None = None) -> Bools:
        """Which rows meet the condition. An unknown value meets none, unless its very code is asked for with `=`."""
        cells = table.cells(self.column)
        if self.comparison in _ORDERINGS:
            return self._ordered(cells, missing, order)
        listed = self._listed(cells)
        met: Bools = (listed if self.comparison == "=" else ~listed & ~unknown(cells, missing))[cells.codes]
        return met

    def _listed(self, cells: Cells) -> Bools:
        """Which distinct values are named, by their code or by their label."""
        keys, labels = np.array(value_keys(cells), dtype=object), cells.table.entry(cells.name).labels
        words = np.array([label_key(labels.get(key, key)) for key in keys], dtype=object)
        whole = _unquoted(self.value)
        is_one_label = not re.fullmatch(r"[\d, ]+", whole) and label_key(whole) in (*keys, *words)
        listed = np.zeros(len(keys), dtype=bool)
        for value in [whole] if is_one_label else map(_unquoted, self.value.split(",")):
            named = keys == label_key(value) if label_key(value) in (*keys, *labels) else words == label_key(value)
            if not named.any():
                log.warning("%s: no row has %s in %s.", cells.table.name, quoted(value), quoted(cells.name))
            listed |= named
        return listed

    def _ordered(self, cells: Cells, missing: tuple[str, ...], order: DateOrder | None) -> Bools:
        compare, value = _ORDERINGS[self.comparison], _unquoted(self.value)
        met: Bools
        if re.fullmatch(r"\d{4}-\d\d?-\d\d?", value) and not np.isnan(day := day_number(value, "ymd")):
            dates = read_dates([(cells, missing)], order, insist=False)
            if dates.are_serial:
                raise cells.error(f"{quoted(self.text)} needs dates, and these are serial numbers. Give a number.")
            met = compare(dates.days[0], day)
        elif re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)", value):
            reading = read_numbers(cells, missing)
            advice = (
                f"{quoted(self.text)} needs numbers. Compare dates with a date such as 2016-01-01, and labels with =."
            )
            cells.refuse(reading.is_word, "not a number", advice)
            met = compare(reading.numbers(), float(value))
        else:
            raise InputError(
                f"In {quoted(self.text)}, {self.comparison} needs one number with a decimal point, or one date such as "
                "2016-01-01. Give each condition by itself."
            )
        return met


def select(table: Table, chosen: Bools) -> Table:
    """The chosen rows, which keep their numbers for messages."""
    return table if chosen.all() else replace(table, data=table.data.filter(chosen), rows=table.rows[chosen])


def _unquoted(text: str) -> str:
    return text.strip().strip("'\"`\u2018\u2019\u201c\u201d")
