"""Parquet files and Excel workbooks."""

import itertools
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

import numpy as np
import pyarrow as pa

from hct.cohort.parsing import Table
from hct.errors import InputError
from job.tables.layout import HEADER_WITHIN, find_header, require_names, without_blank_rows
from job.tables.source import Source

PIECE_ROWS = 8_192
SHEET_ROWS = 2**20  # Excel's own limit


def parquet_pieces(file: IO[bytes], source: Source) -> Iterator[Table]:
    import pyarrow.parquet as pq

    with source.damage_reported("Parquet file"):
        parquet = pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False)
        about = parquet.metadata
        source.check_columns(about.num_columns)
        source.check_rows(about.num_rows)
        source.check_size(sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups)))
        # pandas stores an index of evenly spaced IDs as a description, not as a column.
        indexes = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        ranges = [index for index in indexes if isinstance(index, dict) and index["name"]]
        done = 0
        for batch in parquet.iter_batches(PIECE_ROWS, use_threads=False):
            data, rows = pa.table(batch), np.arange(done, done + len(batch))
            for index in ranges:
                if index["name"] not in data.column_names:
                    data = data.append_column(str(index["name"]), pa.array(index["start"] + index["step"] * rows))
            yield Table(source.name, data, rows + 1)
            done += len(batch)


def workbook_pieces(file: IO[bytes], source: Source) -> Iterator[Table]:
    """The visible sheet whose header fits best. A formula gives the value that was saved with it."""
    import openpyxl

    with source.damage_reported("xlsx workbook"):
        with warnings.catch_warnings(action="ignore"):  # about styles and other things that are not read
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            found = [
                (sheet, header)
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
                and (header := find_header(list(itertools.islice(_sheet_rows(sheet), HEADER_WITHIN)), source.expect))
            ]
            if not found:
                raise InputError(f"{source.name} is empty: no sheet has a header in its first {HEADER_WITHIN} rows.")
            sheet, header = max(found, key=lambda pair: pair[1].fit)
            if len(alike := [other.title for other, rival in found if rival.fit[0] == header.fit[0] > 0]) > 1:
                raise InputError(
                    f"{source.name}: the sheets {', '.join(map(repr, alike))} could each be the table. Hide or "
                    "remove all but one."
                )
            require_names(header, source)
            width = max(index for index, cell in enumerate(header.names) if cell.strip()) + 1
            source.check_columns(width)
            done = header.row + 1
            body = itertools.islice(_sheet_rows(sheet, width), done, SHEET_ROWS)
            while rows := list(itertools.islice(body, PIECE_ROWS)):
                columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
                numbers = np.arange(done + 1, done + 1 + len(rows))
                yield without_blank_rows(Table(source.name, pa.table(columns, names=header.names[:width]), numbers))
                done += len(rows)


def _sheet_rows(sheet: Any, width: int | None = None) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the size that a sheet declares is often wrong
    for row in sheet.iter_rows(min_row=1, min_col=1, max_col=width):
        yield [_cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and set(cell.number_format) == {"0"}:  # 7, shown as 007
        return f"{value:0{len(cell.number_format)}d}"
    return "" if value is None else str(value)
