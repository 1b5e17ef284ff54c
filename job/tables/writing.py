"""Tables as CSV or Parquet."""

import io
from collections.abc import Iterable, Iterator
from typing import IO

import pandas as pd
import pyarrow as pa

from hct.cohort.spelling import FORMULA_START
from hct.errors import InputError

SUFFIXES = (".csv", ".parquet")

_FORMULA = rf"^(?={FORMULA_START})(?!-\d+(\.\d+)?$)"  # a negative number is harmless


def table_bytes(frame: pd.DataFrame, suffix: str) -> bytes:
    buffer = io.BytesIO()
    write_frames([frame], buffer, suffix)
    return buffer.getvalue()


def write_frames(frames: Iterable[pd.DataFrame], file: IO[bytes], suffix: str) -> None:
    """Write one or more frames that have the same columns as one table, holding one at a time."""
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot write a table as {suffix!r}. Use a name that ends in {' or '.join(SUFFIXES)}.")
    if suffix == ".parquet":
        _write_parquet(iter(frames), file)
        return
    for index, frame in enumerate(frames):
        file.write(_spreadsheet_safe(frame).to_csv(index=False, header=index == 0, lineterminator="\n").encode())


def _write_parquet(frames: Iterator[pd.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    first = pa.Table.from_pandas(next(frames), preserve_index=False)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(pa.Table.from_pandas(frame, schema=first.schema, preserve_index=False))


def _spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""

    def guarded(texts: pd.Series) -> pd.Series:
        return texts.astype("string[python]").str.replace(_FORMULA, "'", regex=True)

    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]).columns:
        safe[name] = guarded(frame[name])
    return safe.set_axis(guarded(pd.Series(frame.columns)).tolist(), axis="columns")
