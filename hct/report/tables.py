"""The report's tables. The page and the CSV files are written from the same objects, so they cannot disagree."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase

import numpy as np

from hct.cohort.spelling import FORMULA_START
from hct.disclosure import Disclosure
from hct.evaluation import Estimate
from hct.report.charts import Axis, Strip
from hct.report.words import PERCENT, WHOLE_PERCENT, number, percent_decimals

UNDEFINED = "n/a"
WITHHELD = "withheld"
COLUMNS_ON_A_SHEET = 8  # a wider table is shown in pieces, so that each fits a printed page

_FORMULA = re.compile(rf"^(?={FORMULA_START})(?!-\d+(\.\d+)?$)")  # a negative number is harmless


@dataclass(frozen=True)
class Cell:
    text: str = ""
    aside: str = ""  # in small type after the text, such as an interval
    fields: tuple[str, ...] = ()  # in the CSV file; missing ones are empty
    reason: str = ""  # why there is no figure; the CSV file gives it in its `note` column
    strip: Strip | None = None  # a drawing in place of text


@dataclass(frozen=True)
class Column:
    heading: str
    fields: tuple[str, ...] = ()  # its columns in the CSV file
    axis: Axis | None = None  # of the strips below it
    on_page: bool = True


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[Cell]
    keys: tuple[str, ...] = ()  # what names the row in the CSV file, if not `name`
    under: str = ""  # a heading that neighbouring rows share, such as a feature above its levels
    tag: str = ""
    remark: str = ""  # a footnote on the page; the CSV file gives it in its `note` column
    total: bool = False


@dataclass(frozen=True)
class Table:
    """Tables with the same `file` go into one CSV file, where their `context` tells them apart.

    One without a `file` is on the page only.
    """

    file: str
    corner: Column  # above the rows' names
    columns: Sequence[Column]
    rows: Sequence[Row]
    caption: str = ""
    context: tuple[tuple[str, str], ...] = ()  # the first columns of the CSV file, each with its one value
    has_notes: bool = True  # whether the CSV file ends with a `note` column
    rows_on_page: int | None = None  # where only the CSV file has all

    def pieces(self) -> list["Table"]:
        """The table as the page shows it."""
        places = [at for at, column in enumerate(self.columns) if column.on_page]
        return [
            replace(
                self,
                columns=[self.columns[at] for at in some],
                rows=[replace(row, cells=[row.cells[at] for at in some]) for row in self.rows[: self.rows_on_page]],
            )
            for some in np.array_split(places, math.ceil(len(places) / COLUMNS_ON_A_SHEET) or 1)
        ]

    @property
    def footnotes(self) -> dict[str, str]:
        """Each distinct remark, with its mark. The marks are letters, so that none reads as a figure."""
        remarks = dict.fromkeys(row.remark for row in self.rows if row.remark)
        return {remark: ascii_lowercase[at % 26] * (1 + at // 26) for at, remark in enumerate(remarks)}

    def header(self) -> list[str]:
        fields = [field for column in (self.corner, *self.columns) for field in column.fields]
        if self.has_notes:
            fields.append("note")
        return [*(name for name, _ in self.context), *fields]

    def line(self, row: Row) -> list[str]:
        line = [*(value for _, value in self.context), *(row.keys or (row.name,))]
        for column, cell in zip(self.columns, row.cells, strict=True):
            line += [*cell.fields, *[""] * (len(column.fields) - len(cell.fields))]
        if self.has_notes:
            reasons = filter(None, (row.remark, *(cell.reason for cell in row.cells)))
            line.append("; ".join(dict.fromkeys(reasons)))
        return line


def text_cell(text: object) -> Cell:
    """Words, or a count. The CSV file has a count without separators of thousands."""
    return Cell(str(text), fields=(re.sub(r"(?<=\d),(?=\d{3})", "", str(text)),))


def count_cell(rule: Disclosure, count: int) -> Cell:
    return text_cell(rule.in_words(count))


def p_cell(p: float | None) -> Cell:
    return absent() if p is None else Cell("<0.001" if p < 0.001 else f"{p:.3f}", fields=(f"{p:.6g}",))


def absent(reason: str = UNDEFINED) -> Cell:
    return Cell(aside=reason, reason=reason)


def number_cell(value: float | None, spec: str = ".3f", reason: str = UNDEFINED) -> Cell:
    return absent(reason) if value is None else Cell(number(value, spec), fields=(_field(value, spec),))


def estimate_cell(estimate: Estimate | None, spec: str = ".3f", reason: str = UNDEFINED) -> Cell:
    if estimate is None or estimate.low is None or estimate.high is None:
        return number_cell(None if estimate is None else estimate.value, spec, reason)
    value = estimate.value
    low = estimate.low
    high = estimate.high
    fields = tuple(_field(figure, spec) for figure in (value, low, high))
    return Cell(number(value, spec), f"({number(low, spec)} to {number(high, spec)})", fields)


def estimate_column(heading: str, field: str) -> Column:
    return Column(heading, (field, f"{field}_low", f"{field}_high"))


def csv_files(tables: Iterable[Table], mark: str = "") -> dict[str, bytes]:
    """By path. An apostrophe comes before any text that a spreadsheet would run as a formula.

    A `mark` goes on every row, in a last column.
    """
    lines: dict[str, list[Sequence[str]]] = {}
    last_column = {"disclosure": mark} if mark else {}
    for table in filter(lambda table: table.file, tables):
        if table.file not in lines:
            lines[table.file] = [[*table.header(), *last_column]]
        lines[table.file] += [[*table.line(row), *last_column.values()] for row in table.rows]
    files = {}
    for name, rows in lines.items():
        text = io.StringIO()
        csv.writer(text).writerows([_FORMULA.sub("'", field) for field in row] for row in rows)
        files[f"tables/{name}.csv"] = text.getvalue().encode()
    return files


def _field(value: float, spec: str) -> str:
    """With the digits that the page shows, since more could reveal a count. A percentage becomes a proportion."""
    if spec == WHOLE_PERCENT:
        return f"{round(100 * value) / 100:.2f}"
    if spec.endswith("%"):
        decimals = percent_decimals(value) if spec == PERCENT else int(spec[1:-1])
        return f"{float(number(value, spec)[:-1]) / 100:.{decimals + 2}f}"
    return number(value, spec).lstrip("+").replace(",", "")
