"""Excel workbooks: which sheet holds the table, and what its cells show."""

import itertools
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import IO, Any
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from hct.cohort.parsing import Table
from hct.cohort.spelling import quoted
from hct.errors import InputError
from job.tables.layout import HEADER_WITHIN, Header, find_header, require_names, without_blank_rows
from job.tables.source import Source

PIECE_ROWS = 8_192
SHEET_ROWS = 2**20  # Excel's own limit

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Merge:
    """A merged cell. Rows and columns count from 0."""

    rows: range
    columns: range


@dataclass(frozen=True)
class _Sheet:
    cells: Any  # openpyxl's worksheet
    header: Header
    merges: Sequence[_Merge]
    has_rows: bool  # below the header

    @property
    def title(self) -> str:
        return quoted(self.cells.title)

    @property
    def is_visible(self) -> bool:
        return bool(self.cells.sheet_state == "visible")

    @property
    def columns_in_use(self) -> int:
        return self.header.fit[0]


def workbook_pieces(file: IO[bytes], source: Source) -> Iterator[Table]:
    """The one visible sheet that holds the table. A formula gives the value that was saved with it."""
    import openpyxl

    with source.damage_reported("xlsx workbook"):
        with warnings.catch_warnings(action="ignore"):  # about styles and other things that are not read
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            sheets = [sheet for cells in workbook.worksheets if (sheet := _surveyed(cells, source))]
            sheet = _only_table(sheets, source.name)
            log.info("%s: reading the sheet %s.", source.name, sheet.title)
            if len(workbook.worksheets) > 1:
                source = replace(source, name=f"{source.name}, sheet {sheet.title}")
            yield from _body(sheet, source)


def _surveyed(cells: Any, source: Source) -> _Sheet | None:
    """None if the sheet has no header."""
    merges = _merges(cells)
    # In a header of two rows, a name may be merged down. A title that is merged across must stay short.
    downwards = [replace(merge, columns=merge.columns[:1]) for merge in merges if merge.rows.start < HEADER_WITHIN]
    top = list(itertools.islice(_rows(cells), HEADER_WITHIN))
    width = max(map(len, top), default=0)
    padded = [row + [""] * (width - len(row)) for row in top]
    header = find_header(list(_unmerged(padded, downwards)), source.expect)
    if header is None:
        return None
    below = itertools.islice(_rows(cells), header.row + 1, SHEET_ROWS)
    return _Sheet(cells, header, merges, has_rows=any(map(any, below)))


def _only_table(sheets: Sequence[_Sheet], name: str) -> _Sheet:
    """The visible sheet that fits best. Another with most of its columns in use may hold more of the patients."""
    visible = [sheet for sheet in sheets if sheet.is_visible]
    if not visible:
        raise InputError(f"{name} is empty: no visible sheet has a header in its first {HEADER_WITHIN} rows.")
    best = max(visible, key=lambda sheet: (sheet.columns_in_use, sheet.has_rows, sheet.header.fit))
    half = best.columns_in_use / 2
    alike = [sheet for sheet in sheets if sheet is best or (sheet.has_rows and sheet.columns_in_use > half)]
    shown = [sheet.title for sheet in alike if sheet.is_visible]
    if len(shown) > 1:
        raise InputError(
            f"{name}: the sheets {', '.join(shown)} each hold most of the columns in use, and only one can be read. "
            "Gather the rows of all of them on one sheet, leaving out any that repeats another's patient. Then "
            "remove or hide the other sheets."
        )
    for sheet in alike:
        if not sheet.is_visible:
            log.warning(
                "%s: the hidden sheet %s holds most of the columns in use, and is not read. If it has other "
                "patients, add their rows to %s.",
                name, sheet.title, best.title,
            )  # fmt: skip
    return best


def _body(sheet: _Sheet, source: Source) -> Iterator[Table]:
    header = sheet.header
    require_names(header, source)
    width = max(index for index, cell in enumerate(header.names) if cell.strip()) + 1
    source.check_columns(width)
    done = header.row + 1
    merges = [merge for merge in sheet.merges if merge.rows.start > header.row]
    body = itertools.islice(_unmerged(_rows(sheet.cells, width), merges), done, SHEET_ROWS)
    while rows := list(itertools.islice(body, PIECE_ROWS)):
        columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        numbers = np.arange(done + 1, done + 1 + len(rows))
        yield without_blank_rows(Table(source.name, pa.table(columns, names=header.names[:width]), numbers))
        done += len(rows)


def _merges(cells: Any) -> list[_Merge]:
    """A sheet lists its merged cells after its rows, and openpyxl gives them only if it holds every cell in memory."""
    from openpyxl.utils import range_boundaries

    merges = []

    def on_element(tag: str, attributes: Mapping[str, str]) -> None:
        if tag.endswith("mergeCell"):
            left, top, right, bottom = range_boundaries(attributes["ref"])
            merges.append(_Merge(range(top - 1, bottom), range(left - 1, right)))

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_element
    with cells._get_source() as xml:
        parser.ParseFile(xml)
    return merges


def _unmerged(rows: Iterable[list[str]], merges: Iterable[_Merge]) -> Iterator[list[str]]:
    """The rows of a sheet from its top, with the value of each merged cell wherever it is shown.

    A row that has no value of its own stays blank: it only makes the patient above it taller.
    """
    starting = defaultdict(list)
    for merge in merges:
        starting[merge.rows.start].append(merge)
    covering: dict[int, tuple[_Merge, str]] = {}  # by column, the latest merged cell and its value
    for number, row in enumerate(rows):
        for merge in starting.get(number, ()):
            for column in range(merge.columns.start, min(merge.columns.stop, len(row))):
                covering[column] = (merge, row[merge.columns.start])
        if any(row):
            for column, (merge, value) in covering.items():
                if number in merge.rows:
                    row[column] = value
        yield row


def _rows(cells: Any, width: int | None = None) -> Iterator[list[str]]:
    cells.reset_dimensions()  # the size that a sheet declares is often wrong
    for row in cells.iter_rows(min_row=1, min_col=1, max_col=width):
        yield [_cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and set(cell.number_format) == {"0"}:  # 7, shown as 007
        return f"{value:0{len(cell.number_format)}d}"
    return "" if value is None else str(value)
