"""Opening a table in any supported format, whole or in chunks, within the stated limits."""

import bz2
import gzip
import io
import lzma
import re
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from hct.cohort.parsing import Table, limits
from hct.cohort.spelling import quoted
from hct.errors import InputError
from job.store import storage
from job.tables.checkboxes import with_checkboxes_read
from job.tables.delimited import text_pieces
from job.tables.parquet import parquet_pieces
from job.tables.rds import r_pieces
from job.tables.source import Source
from job.tables.statistical import SAS, SPSS, STATA, XPORT, statistical_pieces
from job.tables.workbooks import workbook_pieces

# Each format by its first bytes, since a URL need not end in an extension. Anything else is text.
_SIGNATURES = {
    "parquet": rb"PAR1",
    "zip": rb"PK(\x03\x04|\x05\x06)",  # a workbook is one too
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ\0",
    "sas": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "spss": rb"\$FL[23]",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "r": rb"(RD[XAB][23]\n)?(X\n\0\0\0[\x02\x03]|B\n[\x02\x03]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n)",
    "xls": rb"\xd0\xcf\x11\xe0",
    "cport": rb"\*\*COMPRESSED\*\*",
}
_STATISTICAL = {"sas": SAS, "xport": XPORT, "spss": SPSS, "stata": STATA}
_DECOMPRESSORS = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_UNREAD = {
    "xls": "an old Excel workbook (xls), or one with a password. Save it as xlsx, without a password, or as CSV",
    "cport": "a file of SAS's PROC CPORT, which only SAS can read. Save it as sas7bdat, or with the XPORT engine",
}
_TABLE_NAME = re.compile(r"(?i).*\.(csv|tsv|parquet|xlsx|sas7bdat|xpt|z?sav|dta|rds|rda|rdata)(\.gz)?")
_MOST_WRAPPINGS = 2  # such as a compressed .rds in a zip file
_IN_MEMORY = 2**26  # bytes of a local copy; a larger one goes to a temporary file


def read_table(url: str, expect: Collection[str] = (), encoding: str = "utf-8") -> Table:
    """The whole table. `expect` holds column names, which tell the header from a title above it."""
    return decode_table(fetch(url), storage.redact(url), expect, encoding)


def fetch(url: str) -> bytes:
    """The bytes of a table that is small enough to hold in memory."""
    source = Source(storage.redact(url), max_bytes=limits.MAX_BYTES)
    with storage.open_url(url, "rb") as file:
        source.check_size(getattr(file, "size", None) or 0)  # where it is known
        return file.read() if "://" not in url else storage.read_bytes(url)


def decode_table(data: bytes, name: str, expect: Collection[str] = (), encoding: str = "utf-8") -> Table:
    """The table in a file's bytes. `name` is the file's, for messages."""
    return _joined(list(_pieces(io.BytesIO(data), Source(name, expect, encoding, limits.MAX_ROWS, limits.MAX_BYTES))))


def decode_measurements(data: bytes, name: str, expect: Collection[str], encoding: str) -> Table | None:
    """As `decode_table`, for a table of measurements. None if it has a header and nothing else."""
    source = Source(name, expect, encoding, limits.MAX_MEASUREMENT_ROWS, limits.MAX_BYTES)
    pieces = list(_pieces(io.BytesIO(data), source, may_be_empty=True))
    return _joined(pieces) if pieces else None


def read_chunks(url: str, expect: Collection[str], rows: int, encoding: str = "utf-8") -> Iterator[Table]:
    """The table in order, in chunks of about that many rows."""
    source = Source(storage.redact(url), expect, encoding, limits.MAX_STREAMED_ROWS, limits.MAX_STREAMED_BYTES)
    from_web = url.startswith(("http://", "https://"))  # many web servers cannot send a file in parts
    with io.BytesIO(fetch(url)) if from_web else storage.open_url(url, "rb") as file:
        waiting: list[Table] = []
        for piece in _pieces(file, source):
            for part in piece.chunks(rows):
                waiting.append(part)
                if sum(map(len, waiting)) >= rows:
                    yield _joined(waiting)
                    waiting = []
        if waiting:
            yield _joined(waiting)


def frame_chunks(frame: pd.DataFrame, expect: Collection[str], rows: int) -> Iterator[Table]:
    """A DataFrame in chunks, under the rules that hold for every file."""
    table = Table.from_frame(frame)
    return with_checkboxes_read(table.chunks(rows), Source(table.name, expect))


def _pieces(file: IO[bytes], source: Source, may_be_empty: bool = False) -> Iterator[Table]:
    source.check_size(file.seek(0, io.SEEK_END))
    rows = size = 0
    for piece in with_checkboxes_read(_decoded(file, source), source):
        if len(piece):
            yield replace(piece, start=rows)
        rows += len(piece)
        size += piece.data.nbytes
        source.check_rows(rows)
        source.check_size(size)
    if not (rows or may_be_empty):
        raise InputError(f"{source.name} has a header and no patients.")


def _decoded(file: IO[bytes], source: Source, wrappings: int = 0) -> Iterator[Table]:
    file.seek(0)
    start = file.read(32)
    file.seek(0)
    kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), "text")
    if wrappings > _MOST_WRAPPINGS:
        raise InputError(f"{source.name} is an archive within archives. Unpack it first.")
    if kind in _UNREAD:
        raise InputError(f"{source.name} is {_UNREAD[kind]}.")
    if kind == "text":
        yield from text_pieces(file, source)
    elif kind == "r":
        yield from r_pieces(file, source)
    elif kind in _DECOMPRESSORS:
        with source.damage_reported(f"{kind} file"), _DECOMPRESSORS[kind](file) as unpacked:  # type: ignore[operator]
            yield from _decoded(unpacked, source, wrappings + 1)
    elif kind in _STATISTICAL:
        with _local_copy(file, source) as copy:
            yield from statistical_pieces(copy, source, _STATISTICAL[kind])
    elif wrappings:  # the remaining formats are read out of order, which a compressed stream does slowly
        with _local_copy(file, source) as copy:
            yield from parquet_pieces(copy, source) if kind == "parquet" else _unzipped(copy, source, wrappings)
    else:
        yield from parquet_pieces(file, source) if kind == "parquet" else _unzipped(file, source, wrappings)


def _unzipped(file: IO[bytes], source: Source, wrappings: int) -> Iterator[Table]:
    with source.damage_reported("xlsx workbook or zip file"), zipfile.ZipFile(file) as archive:
        if "[Content_Types].xml" in archive.namelist():
            size = sum(member.file_size for member in archive.infolist())
            source.check_format_size(size, limits.MAX_WORKBOOK_BYTES, "a workbook")
            yield from workbook_pieces(file, source)
            return
        member = _only_table(archive, source.name)
        source.check_size(member.file_size)
        with archive.open(member) as unpacked:
            yield from _decoded(unpacked, source, wrappings + 1)


def _only_table(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """The one file, or else the one with a table's extension. Hidden files, such as macOS adds, do not count."""
    if "META-INF/manifest.xml" in archive.namelist():
        raise InputError(f"{name} is an OpenDocument file. Save the table as xlsx or CSV.")
    files = [file for file in archive.infolist() if not (file.is_dir() or PurePosixPath(file.filename).name[:1] == ".")]
    tables = [file for file in files if _TABLE_NAME.fullmatch(file.filename)] or files
    if len(tables) != 1:
        listed = f" ({', '.join(quoted(file.filename) for file in tables[:5])})" if tables else ""
        raise InputError(f"{name} holds {len(tables)} files that could be the table{listed}. Unzip it, and name one.")
    if tables[0].flag_bits & 1:
        raise InputError(f"{name} has a password. Unzip it first.")
    return tables[0]


@contextmanager
def _local_copy(file: IO[bytes], source: Source) -> Iterator[IO[bytes]]:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as copy:
        while block := file.read(2**22):
            copy.write(block)
            source.check_size(copy.tell())
        yield cast(IO[bytes], copy)


def _joined(pieces: list[Table]) -> Table:
    data = pa.concat_tables([piece.data for piece in pieces])
    return replace(pieces[0], data=data, rows=np.concatenate([piece.rows for piece in pieces]))
