"""CSV and its relatives. Rows are numbered as a spreadsheet would show them."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from hct.cohort.parsing import Table
from hct.cohort.parsing.table import matches
from hct.errors import InputError
from job.tables.layout import HEADER_WITHIN, Header, find_header, require_names, without_blank_rows
from job.tables.source import Source

SEPARATORS = ",;\t|"
BLOCK_BYTES = 2**21
HEAD_BYTES = 2**17  # the csv module refuses a longer cell


class _AsUtf8(io.RawIOBase):
    """A text file in any encoding, as the UTF-8 that Arrow reads. `ahead` is text that is decoded and not yet read."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._file = file
        self._source = source
        self._decoder = codecs.getincrementaldecoder(source.encoding)()
        self._lines = self._size = 0
        self.ahead = b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        while len(self.ahead) < size and (more := self.decode(size)):
            self.ahead += more.encode()
        block, self.ahead = self.ahead[:size], self.ahead[size:]
        return block

    def decode(self, size: int) -> str:
        """The text of the next bytes."""
        data = self._file.read(size)
        self._size += len(data)
        self._source.check_size(self._size)
        try:
            text = self._decoder.decode(data, final=len(data) < size)
        except UnicodeError as error:
            raise self._source.undecodable(self._lines + data[: getattr(error, "start", 0)].count(b"\n") + 1) from error
        self._lines += text.count("\n")
        return text


def text_pieces(file: IO[bytes], source: Source) -> Iterator[Table]:
    text = _AsUtf8(file, source)
    head = text.decode(HEAD_BYTES).removeprefix("\N{BYTE ORDER MARK}")
    separator, header, offset = _layout(head, source)
    text.ahead = head[offset:].encode()
    yield from _body(text, source, separator, header)


def _layout(head: str, source: Source) -> tuple[str, Header, int]:
    """The separator that gives the best header, that header, and the character at which it starts."""
    if "\0" in head[:8]:  # UTF-16 without a byte-order mark, or not text at all
        raise source.undecodable(1)
    lines = list(itertools.islice(io.StringIO(head, newline=""), 20 * HEADER_WITHIN))
    readings = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in itertools.islice(reader, HEADER_WITHIN)]
        if header := find_header([row for row, _ in rows], source.expect):
            above = rows[header.row - 1][1] if header.row else 0
            readings.append((separator, header, sum(map(len, lines[:above]))))
    if not readings:
        raise InputError(f"{source.name} is empty: it has no header in its first {HEADER_WITHIN} rows.")
    best = max(readings, key=lambda reading: reading[1].fit)
    source.check_columns(len(best[1].names))
    require_names(best[1], source)
    return best


def _body(file: _AsUtf8, source: Source, separator: str, header: Header) -> Iterator[Table]:
    """`file` is at the header. Arrow reads that as a row too, so that it counts rows as the header does."""
    name = source.name
    skipped: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(separator, "").replace('"', "").strip() or len(skipped) > source.max_rows:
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
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
        for batch in batches:
            ahead = np.arange(done + 1, done + 1 + len(batch) + len(skipped))
            numbers = np.setdiff1d(ahead, skipped, assume_unique=True)[: len(batch)]
            done = int(numbers.max(initial=done))
            source.check_rows(done // 2)  # every other row may be blank
            if 1 in numbers[:1]:  # the header
                batch, numbers = batch[1:], numbers[1:]
            table = Table(name, pa.table(batch.columns, names=header.names), numbers + header.row, separator)
            _refuse_swallowed_rows(table, separator)
            yield without_blank_rows(table)
    except pa.ArrowInvalid:
        if not ragged:
            raise InputError(f"{name} cannot be read past row {header.row + done}. Is a quote left open?") from None
        row = ragged[0]
        raise InputError(
            f"{name}, row {header.row + row.number}: the header, in row {header.row + 1}, has "
            f"{row.expected_columns} cells and this row has {row.actual_columns}. Put quotes around any cell that "
            f"holds {separator!r}, remove notes and totals, and check that the file is complete."
        ) from None  # Arrow's message holds the row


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
