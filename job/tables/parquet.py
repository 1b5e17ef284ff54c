"""Parquet files."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from hct.cohort.parsing import Table
from job.tables.source import Source

PIECE_ROWS = 8_192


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
            data = pa.table(batch)
            rows = np.arange(done, done + len(batch))
            for index in ranges:
                if index["name"] not in data.column_names:
                    data = data.append_column(str(index["name"]), pa.array(index["start"] + index["step"] * rows))
            yield Table(source.name, data, rows + 1)
            done += len(batch)
