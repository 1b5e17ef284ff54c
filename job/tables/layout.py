"""Finding the table on a sheet or in a text file: its header, below any title, and its rows that are not blank."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from hct.cohort.parsing import Table, limits
from hct.cohort.spelling import is_value, name_key
from hct.errors import InputError
from job.tables.source import Source

HEADER_WITHIN = 50  # rows from the top


@dataclass(frozen=True)
class Header:
    row: int  # from 0
    names: tuple[str, ...]
    fit: tuple[int, int]  # expected names, then names: the better of two readings of a file has more
    values: int  # cells that look like data: numbers, dates, and text that recurs in the same column


def find_header(rows: Sequence[Sequence[str]], expect: Collection[str]) -> Header | None:
    """The first row with the most expected names or, if none has any, the first that is not short like a title."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return None
    wanted = set(map(name_key, expect))
    hits = [len(wanted.intersection(map(name_key, row[: limits.MAX_COLUMNS]))) for row in rows]
    wide = next(index for index, count in enumerate(filled) if count > max(filled) / 2)
    best = hits.index(max(hits)) if any(hits) else wide
    below = [row for row in rows[best + 1 :] if row != rows[best]]
    values = sum(
        is_value(cell) or any(cell in row[index : index + 1] for row in below)
        for index, cell in enumerate(rows[best][: limits.MAX_COLUMNS])
        if cell.strip()
    )
    return Header(best, tuple(rows[best]), (hits[best], filled[best]), values)


def require_names(header: Header, source: Source) -> None:
    """Refuse a header that is a patient's row, before any message can list its cells as the names of columns."""
    expected = header.fit[0]
    if expected <= 1 and header.values > expected:  # a patient's status may be "dead", like a column's name
        raise InputError(
            f"{source.name}: the header seems to be missing, for row {header.row + 1} holds values and not the names "
            "of columns. Put a row of names above the first patient."
        )


def without_blank_rows(table: Table) -> Table:
    """For a table of text."""
    blank = np.arange(len(table))
    for column in table.data.columns:
        blank = blank[pc.equal(pc.utf8_trim_whitespace(column.take(blank)), "").to_numpy()]
        if not len(blank):
            return table
    keep = np.ones(len(table), dtype=bool)
    keep[blank] = False
    return replace(table, data=table.data.filter(keep), rows=table.rows[keep])
