"""Finding the table on a sheet or in a text file: its header, below any title, and its rows that are not blank."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from hct.cohort.parsing import Table, limits
from hct.cohort.parsing.spelling import name_key
from hct.errors import InputError

HEADER_WITHIN = 50  # rows from the top


@dataclass(frozen=True)
class Header:
    row: int  # from 0
    names: tuple[str, ...]
    fit: tuple[int, int]  # expected names, then names: the better of two readings of a file has more


def find_header(rows: Sequence[Sequence[str]], expect: Collection[str]) -> Header | None:
    """The first row with the most expected names or, if none has any, the first that is not short like a title."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return None
    wanted = set(map(name_key, expect))
    hits = [len(wanted.intersection(map(name_key, row[: limits.MAX_COLUMNS]))) for row in rows]
    wide = next(index for index, count in enumerate(filled) if count > max(filled) / 2)
    best = hits.index(max(hits)) if any(hits) else wide
    return Header(best, tuple(rows[best]), (hits[best], filled[best]))


def check_width(name: str, columns: int) -> None:
    if columns > limits.MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, and the limit is {limits.MAX_COLUMNS:,}. Drop unused ones.")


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
