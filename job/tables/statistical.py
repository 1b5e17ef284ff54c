"""SPSS, Stata and SAS files, read by ReadStat. Coded columns stay codes, and their labels become a dictionary."""

import codecs
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hct.cohort.dictionary import Dictionary, Entry
from hct.cohort.parsing import Table
from hct.cohort.spelling import name_key
from hct.errors import InputError
from job.tables.labels import entry_from_labels
from job.tables.source import Source
from job.tables.stored_dates import DAY, as_dates

PIECE_CELLS = 2**24  # ReadStat starts from the top of the file for each piece, so pieces are large
_XPORT_RECORD = 80  # bytes


@dataclass(frozen=True)
class Format:
    name: str  # for messages
    reader: str  # pyreadstat's function
    first_day: date  # from which dates are counted
    dates: Mapping[str, float]  # a pattern for display formats that mark a date -> the stored number's steps in a day
    durations: str  # a pattern for display formats that mark a number of seconds


_SAS_DATES = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM.*|(E|B|IS)8601D[TNZX]": DAY,
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|YEAR|JULIAN|(WEEK|WORD)DAT[EX]|NLDATE.*"
    r"|EURDF(DD|DE|MY|WDX|WKX)|(E|B|IS)8601DA": 1,
}
_SPSS_DATES = {"[AEJS]?DATE|DATETIME|YMDHMS|(MO|WK|Q)YR": DAY}
_STATA_DATES = {"%-?T?D.*": 1, "%-?TC.*": 1000 * DAY, "%-?TW.*": 52 / 365.25, "%-?TM.*": 12 / 365.25}

SAS = Format("SAS data set", "read_sas7bdat", date(1960, 1, 1), _SAS_DATES, "TIME|HHMM|MMSS|TOD|TIMEAMPM")
XPORT = Format("SAS transport file", "read_xport", SAS.first_day, SAS.dates, SAS.durations)
SPSS = Format("SPSS file", "read_sav", date(1582, 10, 14), _SPSS_DATES, "[DM]?TIME")
STATA = Format("Stata file", "read_dta", date(1960, 1, 1), _STATA_DATES, "")


def statistical_pieces(file: IO[bytes], source: Source, kind: Format) -> Iterator[Table]:
    """`file` must be local: pyreadstat reads it many times, and hides the errors of reading."""
    import pyreadstat

    options: dict[str, Any] = {"disable_datetime_conversion": True}  # it would fail the file for one odd date
    if kind is XPORT:
        _check_transport(file, source)
    file.seek(0)
    if kind is XPORT or (kind is STATA and not re.match(rb"<stata_dta>.{17}1(1[89]|2)", file.read(32))):
        # These do not state their encoding; Stata does from version 14.
        encoding = codecs.lookup(source.encoding).name
        options["encoding"] = None if encoding.startswith("utf") else encoding

    def read(**part: Any) -> tuple[pd.DataFrame, Any]:
        file.seek(0)
        with source.damage_reported(kind.name), warnings.catch_warnings(action="ignore"):
            try:
                frame, about = getattr(pyreadstat, kind.reader)(file, **options, **part)
            except UnicodeDecodeError as error:
                raise source.undecodable() from error
        return frame, about

    # Only `about` is asked for the user-missing codes. In the pieces, such cells are blank.
    _, about = read(metadataonly=True, **({"user_missing": True} if kind is SPSS else {}))
    source.check_columns(about.number_columns)
    source.check_rows(about.number_rows or 0)
    rows = PIECE_CELLS // max(about.number_columns, 1)
    done = 0
    while len(frame := read(row_offset=done, row_limit=rows)[0]):
        data = pa.table({name: _column(frame[name], about, kind) for name in about.column_names})
        dictionary = Dictionary({name_key(name): _entry(name, data[name], about) for name in about.column_names})
        yield Table(source.name, data, np.arange(done + 1, done + 1 + len(frame)), dictionary=dictionary)
        done += len(frame)
        if len(frame) < rows:
            break
    if done < (about.number_rows or 0):
        raise InputError(f"{source.name} ends after {done:,} of its {about.number_rows:,} rows. Copy it again.")


def _column(values: pd.Series, about: Any, kind: Format) -> pa.Array:
    stored = about.readstat_variable_types[values.name]
    if stored == "string":
        return pa.array(values, pa.string(), from_pandas=True)
    numbers = values.to_numpy(np.float64)
    shown = (about.original_variable_types[values.name] or "").upper().rstrip("0123456789.")
    for pattern, steps in kind.dates.items():
        if re.fullmatch(pattern, shown):
            middle = 0.5 if steps < 1 else 0  # a week or a month stands for its middle
            return as_dates((numbers + middle) / steps, kind.first_day)
    if shown and re.fullmatch(kind.durations, shown):
        return pa.array(numbers, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.duration("s"))
    # Stata's usual type has single precision. Kept so, its 37.7 reads as 37.7 and not as 37.70000076.
    return pa.array(numbers.astype(np.float32) if stored == "float" else numbers)


def _entry(name: str, column: pa.ChunkedArray, about: Any) -> Entry:
    labels = about.variable_value_labels.get(name, {})
    if not pa.types.is_string(column.type):  # Stata labels its missing values .a to .z too
        labels = {code: label for code, label in labels.items() if not isinstance(code, str)}
    missing = [
        code
        for span in about.missing_ranges.get(name, ())
        for code in (span["lo"], span["hi"], *labels)
        if span["lo"] <= code <= span["hi"]
    ]
    return entry_from_labels(column, about.column_names_to_labels[name] or "", labels, missing)


def _check_transport(file: IO[bytes], source: Source) -> None:
    """A transport file does not count its rows, so ReadStat would take whatever follows them for more patients."""
    file.seek(0)
    data_sets = size = 0
    for block in iter(partial(file.read, _XPORT_RECORD * 2**14), b""):
        data_sets += block.count(b"HEADER RECORD*******MEMB")
        size += len(block)
    if data_sets > 1:
        raise InputError(f"{source.name} holds {data_sets} data sets. Export the patients' data set by itself.")
    if size % _XPORT_RECORD:
        raise InputError(f"{source.name} is an incomplete SAS transport file. Copy or export it again.")
