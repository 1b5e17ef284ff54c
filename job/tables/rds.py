"""A data frame saved by R, with saveRDS or save. rdata parses the file, and runs none of it.

The parsed columns are converted here, because rdata's own conversion drops their labels and classes, and with them the
difference between a date and a number.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hct.cohort.dictionary import Dictionary, Entry
from hct.cohort.parsing import Table, limits
from hct.cohort.spelling import label_key, name_key
from hct.errors import InputError
from job.tables.labels import entry_from_labels
from job.tables.source import Source
from job.tables.stored_dates import DAY, as_dates

_IN_A_DAY = {"secs": DAY, "mins": 24 * 60, "hours": 24}  # the short units of a difftime


@dataclass(frozen=True)
class _Object:
    """One of R's objects. `node` is rdata's RObject."""

    node: Any
    encoding: str  # of the strings that do not state their own

    def pairs(self) -> dict[str, "_Object"]:
        """The items of a pairlist, by name."""
        found = {}
        node = self.node
        while node is not None and node.info.type.name == "LIST":
            symbol = node.tag.referenced_object or node.tag
            found[self._text(symbol.value) or ""] = replace(self, node=node.value[0])
            node = node.value[1]
        return found

    def attribute(self, name: str) -> "_Object | None":
        return replace(self, node=self.node.attributes).pairs().get(name)

    def listed(self, attribute: str) -> list[Any]:
        found = self.attribute(attribute)
        values = None if found is None else found.vector()
        return [] if values is None else [value if value is not None else "" for value in values.to_pylist()]

    def vector(self) -> pa.Array | None:
        """None if this is not a plain vector."""
        kind = self.node.info.type.name
        values = self.node.value
        if kind == "STR":
            return pa.array(map(self._text, values), pa.string())
        if kind in ("LGL", "INT", "REAL"):
            plain = np.ma.getdata(values)
            return pa.array(plain.astype(plain.dtype.newbyteorder("=")), mask=np.ma.getmaskarray(values))
        return None

    def _text(self, string: Any) -> str | None:
        from rdata.conversion import convert_char

        text = convert_char(string, default_encoding=self.encoding)
        return text.decode(self.encoding) if isinstance(text, bytes) else text


def r_pieces(file: IO[bytes], source: Source) -> Iterator[Table]:
    from rdata.parser import parse_data

    data = file.read(limits.MAX_R_BYTES + 1)
    source.check_format_size(len(data), limits.MAX_R_BYTES, "a file of R")
    with source.damage_reported("file of R"), warnings.catch_warnings(action="ignore"):
        parsed = parse_data(data)
        stated = parsed.extra.encoding
        saved = _Object(parsed.object, source.encoding if stated in (None, "ANSI_X3.4-1968", "ASCII") else stated)
        frames = [value for value in saved.pairs().values() or [saved] if "data.frame" in value.listed("class")]
        if len(frames) != 1:
            raise InputError(f"{source.name} holds {len(frames)} data frames. Save the patients' with saveRDS.")
        try:
            yield _table(frames[0], source)
        except UnicodeDecodeError as error:
            raise source.undecodable() from error


def _table(frame: _Object, source: Source) -> Table:
    names = frame.listed("names")
    row_names = frame.listed("row.names")
    source.check_columns(len(names))
    is_count = len(row_names) == 2 and row_names[0] == ""  # R stores the names 1 to n as NA and -n
    rows = abs(row_names[1]) if is_count else len(row_names)
    source.check_rows(rows)
    columns = []
    entries = {}
    for name, node in zip(names, frame.node.value, strict=True):
        column, entries[name_key(name)] = _column(replace(frame, node=node), rows)
        columns.append(column)
    return Table(source.name, pa.table(columns, names=names), np.arange(1, rows + 1), dictionary=Dictionary(entries))


def _column(column: _Object, rows: int) -> tuple[pa.Array, Entry]:
    values = column.vector()
    classes = column.listed("class")
    if values is None or len(values) != rows:  # a list or a matrix, which is refused only if it is used
        return pa.array([[]] * rows, pa.list_(pa.null())), Entry()
    description = " ".join(map(str, column.listed("label")))
    entry = entry_from_labels(values, description)
    if "factor" in classes:
        levels = pa.array(column.listed("levels"), pa.string())
        return levels.take(pc.subtract(values, 1)), replace(
            entry, kind="label", order=tuple(map(label_key, column.listed("levels")))
        )
    if pa.types.is_boolean(values.type):
        return values, entry
    if "integer64" in classes:  # the bits of a 64-bit integer, kept in a double
        whole = values.to_numpy(zero_copy_only=False).view(np.int64)
        return pa.array(whole, mask=whole == np.iinfo(np.int64).min), entry
    if "Date" in classes or "POSIXct" in classes:
        dates = as_dates(values.cast(pa.float64()).to_numpy(zero_copy_only=False) / (1 if "Date" in classes else DAY))
        zone, *_ = column.listed("tzone") or [""]
        with suppress(pa.ArrowInvalid):
            if zone or "Date" in classes:
                return pc.local_timestamp(dates.cast(pa.timestamp("s", zone or "UTC"))), entry
        return _local_days(dates), entry
    if "difftime" in classes:
        [unit] = column.listed("units")
        if unit in _IN_A_DAY:
            values = pc.divide(values.cast(pa.float64()), float(_IN_A_DAY[unit]))
            unit = "days"
        return values, replace(entry, kind="number", unit=unit)
    return _labelled(column, values, description)


def _local_days(times: pa.Array) -> pa.Array:
    """The days that R showed, for times whose zone the file does not give.

    If they share a time of day, daylight saving aside, that was midnight. Otherwise the day cannot be told, and the
    column is refused if it is used.
    """
    if len(pc.unique(pc.add(pc.multiply(pc.hour(times), 60), pc.minute(times))).drop_null()) <= 2:
        return pc.round_temporal(times, unit="day")
    return pa.array([None if time is None else "a time without its zone" for time in times.to_pylist()], pa.string())


def _labelled(column: _Object, values: pa.Array, description: str) -> tuple[pa.Array, Entry]:
    """The package haven keeps the value labels and user-missing codes of SPSS and Stata in attributes."""
    codes = column.attribute("labels")
    missing = column.listed("na_values")
    labels = dict(zip(column.listed("labels"), codes.listed("names"), strict=False)) if codes else {}
    if span := column.listed("na_range"):
        missing += [code for code in values.unique().drop_null().to_pylist() if span[0] <= code <= span[1]]
    if missing:
        values = pc.if_else(pc.is_in(values, pa.array(missing).cast(values.type)), None, values)
    return values, entry_from_labels(values, description, labels, missing)
