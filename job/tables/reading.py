"""Opening a table in any supported format, whole or in chunks, within the stated limits."""

import gzip
import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import IO, cast

import numpy as np
import pyarrow as pa

from hct.cohort.parsing import Table, limits
from hct.errors import InputError
from job.store import storage
from job.tables.binary import parquet_pieces, sas_pieces, workbook_pieces
from job.tables.delimited import text_pieces

_SAS_MAGIC = bytes(12) + b"\xc2\xea\x81\x60"


def read_table(url: str, expect: Collection[str] = (), encoding: str = "utf-8") -> Table:
    """The whole table. `expect` holds column names, which tell the header from a title above it."""
    return decode_table(fetch(url), storage.redact(url), expect, encoding)


def fetch(url: str) -> bytes:
    """The bytes of a table that is small enough to hold in memory."""
    with storage.open_url(url, "rb") as file:
        _check_size(storage.redact(url), getattr(file, "size", None) or 0, limits.MAX_BYTES)  # where it is known
    return storage.read_bytes(url)


def decode_table(data: bytes, name: str, expect: Collection[str] = (), encoding: str = "utf-8") -> Table:
    return _joined(list(_pieces(io.BytesIO(data), name, expect, encoding, limits.MAX_ROWS, limits.MAX_BYTES)))


def read_chunks(url: str, expect: Collection[str], rows: int, encoding: str = "utf-8") -> Iterator[Table]:
    """The table in order, in chunks of about that many rows."""
    from_web = url.startswith(("http://", "https://"))  # many web servers cannot send a file in parts
    with io.BytesIO(fetch(url)) if from_web else storage.open_url(url, "rb") as file:
        waiting: list[Table] = []
        for piece in _pieces(
            file, storage.redact(url), expect, encoding, limits.MAX_STREAMED_ROWS, limits.MAX_STREAMED_BYTES
        ):
            waiting.append(piece)
            if sum(map(len, waiting)) >= rows:
                yield _joined(waiting)
                waiting = []
        if waiting:
            yield _joined(waiting)


def _pieces(
    file: IO[bytes], name: str, expect: Collection[str], encoding: str, max_rows: int, max_bytes: int
) -> Iterator[Table]:
    rows = size = 0
    for piece in _decoded(file, name, expect, encoding, max_rows, max_bytes):
        if len(piece):
            yield replace(piece, start=rows)
        rows += len(piece)
        size += piece.data.nbytes
        if rows > max_rows:
            raise InputError(f"{name} has more than {max_rows:,} rows, which is the limit. Split it, or use a sample.")
        _check_size(name, size, max_bytes)
    if not rows:
        raise InputError(f"{name} has a header and no patients.")


def _decoded(
    file: IO[bytes], name: str, expect: Collection[str], encoding: str, max_rows: int, max_bytes: int
) -> Iterable[Table]:
    """The format is told by the file's signature, since a URL need not end in an extension."""
    _check_size(name, file.seek(0, io.SEEK_END), max_bytes)
    file.seek(0)
    signature = file.read(len(_SAS_MAGIC))
    file.seek(0)
    if signature.startswith(b"PAR1"):
        return parquet_pieces(file, name, max_rows, max_bytes)
    if signature.startswith(b"PK\x03\x04"):
        return workbook_pieces(file, name, expect)
    if signature == _SAS_MAGIC:
        return sas_pieces(file, name)
    if signature.startswith(b"\x1f\x8b"):
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    if encoding != "utf-8":
        file = io.BytesIO(file.read().decode(encoding).encode())
    return text_pieces(file, name, expect, max_rows)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{name} is larger than {limit / 2**30:g} GiB unpacked, which is the limit. Split it, or drop columns."
        )


def _joined(pieces: list[Table]) -> Table:
    data = pa.concat_tables([piece.data for piece in pieces])
    return replace(pieces[0], data=data, rows=np.concatenate([piece.rows for piece in pieces]))
