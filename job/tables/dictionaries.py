"""A data dictionary's file: JSON as CIBMTR and REDCap write it, or a table in any format."""

import json
import re

import pandas as pd

from hct.cohort.dictionary import Dictionary
from hct.cohort.parsing import Table
from hct.cohort.parsing.dictionaries import DICTIONARY_COLUMNS, parse_dictionary
from hct.errors import InputError
from job.tables import redcap
from job.tables.reading import decode_table
from job.tables.source import Source

_JSON_START = re.compile(r'(?m)^\ufeff?\s*(\[\s*[\[{\]]|\{\s*["}])')


def decode_dictionary(data: bytes, name: str, encoding: str = "utf-8") -> Dictionary:
    """The dictionary in a file's bytes. `name` is the file's, for messages."""
    source = Source(name, (*DICTIONARY_COLUMNS, *redcap.DICTIONARY_COLUMNS), encoding)
    if _JSON_START.search(data[:1024].decode(encoding, errors="ignore")):
        table = _json_table(data, source)
    else:
        table = decode_table(data, name, source.expect, encoding)
    return redcap.parse_dictionary(table) if redcap.is_dictionary(table) else parse_dictionary(table)


def _json_table(data: bytes, source: Source) -> Table:
    name = source.name
    try:
        rows = json.loads(data.decode(source.encoding).removeprefix("\N{BYTE ORDER MARK}"))
    except UnicodeError as error:
        raise source.undecodable() from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON ({error}). Correct it, or copy it again.") from error
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        raise InputError(f'{name} should be a list of rows such as {{"Variable": "sex", "Value": 1, "Label": "Male"}}.')
    return Table.from_frame(pd.DataFrame(rows, dtype=object), name)
