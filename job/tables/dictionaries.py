"""A data dictionary's file: CIBMTR's JSON, or a table in any format."""

import json

import pandas as pd

from hct.cohort.dictionary import Dictionary
from hct.cohort.parsing import Table
from hct.cohort.parsing.dictionaries import DICTIONARY_COLUMNS, parse_dictionary
from hct.errors import InputError
from job.tables.reading import decode_table


def decode_dictionary(data: bytes, name: str, encoding: str = "utf-8") -> Dictionary:
    """`name` is the file's, for messages."""
    if data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{")):
        return parse_dictionary(_json_table(data, name))
    return parse_dictionary(decode_table(data, name, DICTIONARY_COLUMNS, encoding))


def _json_table(data: bytes, name: str) -> Table:
    try:
        rows = json.loads(data)
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({error}). Copy or export it again.") from error
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise InputError(f'{name} should be a list of rows such as {{"Variable": "sex", "Value": 1, "Label": "Male"}}.')
    return Table.from_frame(pd.DataFrame(rows, dtype=object), name)
