"""Parquet, Excel workbooks and SAS data sets."""

import itertools
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hct.cohort.parsing import Table, limits
from hct.errors import InputError
from job.tables.layout import HEADER_WITHIN, check_width, find_header, without_blank_rows

PIECE_ROWS = 8_192
SHEET_ROWS = 2**20  # Excel's own limit


def parquet_pieces(file: IO[bytes], name: str, max_rows: int, max_bytes: int) -> Iterator[Table]:
    import pyarrow.parquet as pq

    with _damage_reported(name, "Parquet file"):
        source = pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False)
        about = source.metadata
        check_width(name, about.num_columns)
        size = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
        if about.num_rows > max_rows or size > max_bytes:
            raise InputError(
                f"{name} has {about.num_rows:,} rows and {size / 2**30:.1f} GiB unpacked, and the limits are "
                f"{max_rows:,} and {max_bytes / 2**30:g}. Split it, or use a sample."
            )
        # pandas stores an index of evenly spaced IDs as a description, not as a column.
        indexes = (source.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        ranges = [index for index in indexes if isinstance(index, dict) and index["name"]]
        done = 0
        for batch in source.iter_batches(PIECE_ROWS, use_threads=False):
            data, rows = pa.table(batch), np.arange(done, done + len(batch))
            for index in ranges:
                if index["name"] not in data.column_names:
                    data = data.append_column(str(index["name"]), pa.array(index["start"] + index["step"] * rows))
            yield Table(name, data, rows + 1)
            done += len(batch)


def sas_pieces(file: IO[bytes], name: str) -> Iterator[Table]:
    with (
        _damage_reported(name, "SAS data set"),
        pd.read_sas(file, format="sas7bdat", encoding="infer", chunksize=PIECE_ROWS) as reader,
    ):
        done = 0
        for frame in reader:
            check_width(name, frame.shape[1])
            # A text column that is blank throughout one piece must have the same type as in the others.
            texts = frame.select_dtypes(exclude=["number", "datetime"]).columns
            piece = Table.from_frame(frame.astype(dict.fromkeys(texts, "string")), name)
            yield replace(piece, rows=piece.rows + done)
            done += len(piece)


def workbook_pieces(file: IO[bytes], name: str, expect: Collection[str]) -> Iterator[Table]:
    """The visible sheet whose header fits best. A formula gives the value that was saved with it."""
    import openpyxl

    with _damage_reported(name, "xlsx workbook"):
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{name} unpacks to more than {limits.MAX_WORKBOOK_BYTES // 2**20} MiB, which is the limit for a "
                    "workbook. Save it as CSV or Parquet."
                )
        with warnings.catch_warnings(action="ignore"):  # about styles and other things that are not read
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            found = [
                (sheet, header)
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
                and (header := find_header(list(itertools.islice(_sheet_rows(sheet), HEADER_WITHIN)), expect))
            ]
            if not found:
                raise InputError(f"{name} is empty: no sheet has a header in its first {HEADER_WITHIN} rows.")
            sheet, header = max(found, key=lambda pair: pair[1].fit)
            if len(alike := [other.title for other, rival in found if rival.fit[0] == header.fit[0] > 0]) > 1:
                raise InputError(
                    f"{name}: the sheets {', '.join(map(repr, alike))} could each be the table. Hide or remove all "
                    "but one."
                )
            width = max(index for index, cell in enumerate(header.names) if cell.strip()) + 1
            check_width(name, width)
            done = header.row + 1
            body = itertools.islice(_sheet_rows(sheet, width), done, SHEET_ROWS)
            while rows := list(itertools.islice(body, PIECE_ROWS)):
                columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
                numbers = np.arange(done + 1, done + 1 + len(rows))
                yield without_blank_rows(Table(name, pa.table(columns, names=header.names[:width]), numbers))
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


@contextmanager
def _damage_reported(name: str, kind: str) -> Iterator[None]:
    """The libraries raise all sorts of errors on a damaged file. A failure of the storage is left as it is."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # Arrow reports corrupt pages as a bare OSError, which has no errno.
        if isinstance(error, OSError) and (error.errno is not None or type(error) is not OSError):
            raise
        raise InputError(f"{name} is not a readable {kind} ({error}). Copy or export it again.") from error
