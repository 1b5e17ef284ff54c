"""CSV and its relatives, in UTF-8. Rows are numbered as a spreadsheet would show them."""

import codecs
import csv
import gzip
import io
import itertools
import zlib
from collections.abc import Collection, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from hct.arrays import Ints
from hct.cohort.parsing import Table
from hct.cohort.parsing.spelling import quoted
from hct.cohort.parsing.table import matches
from hct.errors import InputError
from job.tables.layout import HEADER_WITHIN, Header, check_width, find_header, without_blank_rows

SEPARATORS = ",;\t|"
BLOCK_BYTES = 2**21
HEAD_BYTES = 2**17  # the csv module refuses a longer cell


def text_pieces(file: IO[bytes], name: str, expect: Collection[str], max_rows: int) -> Iterator[Table]:
    try:
        head = codecs.getincrementaldecoder("utf-8-sig")().decode(file.read(HEAD_BYTES))
        separator, header, offset = _layout(head, name, expect)
        file.seek(0)
        mark = len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8)
        file.seek(mark + offset)
        yield from _body(file, name, separator, header, max_rows)
    except UnicodeDecodeError as error:
        raise _not_text(name, error.object[: error.start].count(b"\n") + 1) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip file ({error}). Copy or export it again.") from error


def _layout(head: str, name: str, expect: Collection[str]) -> tuple[str, Header, int]:
    """The separator that gives the best header, that header, and the byte at which it starts."""
    if "\0" in head[:8]:  # UTF-16, or not text at all
        raise _not_text(name, 1)
    lines = list(itertools.islice(io.StringIO(head, newline=""), 20 * HEADER_WITHIN))
    readings = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in itertools.islice(reader, HEADER_WITHIN)]
        if header := find_header([row for row, _ in rows], expect):
            above = rows[header.row - 1][1] if header.row else 0
            readings.append((separator, header, len("".join(lines[:above]).encode())))
    if not readings:
        raise InputError(f"{name} is empty: it has no header in its first {HEADER_WITHIN} rows.")
    best = max(readings, key=lambda reading: reading[1].fit)
    check_width(name, len(best[1].names))
    return best


def _body(file: IO[bytes], name: str, separator: str, header: Header, max_rows: int) -> Iterator[Table]:
    """`file` is at the header. Arrow reads that as a row too, so that it counts rows as the header does."""
    skipped: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(separator, "").replace('"', "").strip() or len(skipped) > max_rows:
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    positions = [str(index) for index in range(len(header.names))]
    done = 0  # rows that Arrow has passed, the header and skipped ones included
    try:
        batches = arrow_csv.open_csv(
            file,
            arrow_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=positions),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.binary())),
        )
        for batch in batches:
            ahead = np.arange(done + 1, done + 1 + len(batch) + len(skipped))
            numbers = np.setdiff1d(ahead, skipped, assume_unique=True)[: len(batch)]
            done = int(numbers.max(initial=done))
            if done > 2 * max_rows:
                raise InputError(f"{name} has more than {max_rows:,} rows, which is the limit. Split it.")
            below = int(1 in numbers[:1])
            rows = numbers[below:] + header.row
            columns = [_text(column[below:], name, rows) for column in batch.columns]
            table = Table(name, pa.table(columns, names=header.names), rows, separator)
            _refuse_swallowed_rows(table, separator)
            yield without_blank_rows(table)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{name} cannot be read past row {header.row + done}. Is a quote left open?") from error
        row = ragged[0]
        raise InputError(
            f"{name}, row {header.row + row.number}: {row.actual_columns} cells where the header, in row "
            f"{header.row + 1}, has {row.expected_columns}: {quoted(row.text)}. Put quotes around any cell that holds "
            f"{separator!r}, remove notes and totals, and check that the file is complete."
        ) from error


def _text(column: pa.Array, name: str, rows: Ints) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        garbled = ["\ufffd" in cell.decode(errors="replace") for cell in column.to_pylist()]
        raise _not_text(name, rows[garbled.index(True)]) from error


def _refuse_swallowed_rows(table: Table, separator: str) -> None:
    """A quote that is left open makes the following lines part of one cell, and the file can still look regular."""
    whole_row = rf"\n([^\n{separator}]*[{separator}]){{{min(max(table.data.num_columns - 1, 1), 50)}}}"
    for column in table.data.columns:
        cells = column.chunk(0)
        if b"\n" not in cells.buffers()[2].to_pybytes():
            continue
        is_list = matches(cells, r"(?s)^\[.*\]$")  # as in the competition's data dictionary
        if (swallowed := matches(cells, whole_row) & ~is_list).any():
            raise InputError(
                f"{table.name}, row {table.rows[swallowed.argmax()]}: a quote is left open, and the rows after it "
                "have become part of one cell. Close or remove the quote."
            )


def _not_text(name: str, row: int) -> InputError:
    return InputError(
        f'{name}, row {row}: this is not UTF-8 text. Save the table as "CSV UTF-8", xlsx, Parquet or sas7bdat.'
    )
