"""Files to tables and back."""

from job.tables.dictionaries import decode_dictionary
from job.tables.reading import decode_measurements, decode_table, fetch, frame_chunks, read_chunks, read_table
from job.tables.writing import table_bytes

__all__ = [
    "decode_dictionary",
    "decode_measurements",
    "decode_table",
    "fetch",
    "frame_chunks",
    "read_chunks",
    "read_table",
    "table_bytes",
]
