"""REDCap's checkboxes. An export has a column `field___code` for each choice, and one for each missing data code."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hct.arrays import Bools
from hct.cohort.parsing import Table
from hct.cohort.parsing.table import matches
from hct.cohort.spelling import name_key, quoted
from job.tables.redcap import MISSING_CODES
from job.tables.source import Source

_BOX = re.compile(r"(.+?)___(\w+)")
_ANSWERS = ("na", "np", "oth")  # not applicable, not present, other: each says that the other boxes do not hold
_NEVER_CHOICES = ("unk", "nask", "asku", "navu")  # the other codes may be a project's own, as msk for musculoskeletal

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Box:
    place: int  # among the table's columns
    name: str
    field: str
    code: str  # with _ for a minus sign

    @property
    def is_numbered(self) -> bool:
        return self.code.lstrip("_").isdigit()

    @property
    def may_mean_unknown(self) -> bool:
        is_negative = self.code.startswith("_")
        return is_negative or (self.code in MISSING_CODES and self.code not in _ANSWERS)


def with_checkboxes_read(pieces: Iterable[Table], source: Source) -> Iterator[Table]:
    """The pieces with 1 and 0 for Checked and Unchecked, and with blank choices where a missing data code is ticked."""
    blanked: Counter[_Box] = Counter()  # rows, by the box that is ticked in them
    doubtful: Counter[_Box] = Counter()
    for piece in pieces:
        data = piece.data
        for boxes in _fields(piece.names):
            if any(pa.types.is_nested(data.field(box.place).type) for box in boxes):  # refused where it is used
                continue
            for box in boxes:
                data = data.set_column(box.place, data.field(box.place).name, _as_flags(data.column(box.place)))
            ticked = {box: _is_ticked(data.column(box.place)) for box in boxes}
            missing = _missing_codes(boxes)
            choices = [box for box in boxes if box not in missing]
            is_unanswered = ~np.any([ticked[box] for box in choices], axis=0)
            for box in missing:
                rows = ticked[box] & is_unanswered
                data = _blanked(data, choices, rows)
                blanked[box] += int(rows.sum())
            doubtful.update({box: int(ticked[box].sum()) for box in choices if box.may_mean_unknown})
        yield replace(piece, data=data)
    _report(+blanked, +doubtful, source)


def _fields(names: Iterable[str]) -> Iterable[list[_Box]]:
    fields = defaultdict(list)
    for place, name in enumerate(names):
        if found := _BOX.fullmatch(name_key(name)):
            fields[found[1]].append(_Box(place, name, found[1], found[2]))
    return fields.values()


def _missing_codes(boxes: Collection[_Box]) -> list[_Box]:
    """Among numbered choices, a box with one of REDCap's codes is no choice. Among named ones, it may be."""
    choices = [box for box in boxes if box.code not in MISSING_CODES]
    if choices and all(box.is_numbered for box in choices):
        return [box for box in boxes if box.may_mean_unknown and box not in choices]
    return [box for box in boxes if box.code in _NEVER_CHOICES]


def _as_flags(column: pa.ChunkedArray) -> pa.ChunkedArray:
    stored = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if stored not in (pa.string(), pa.large_string()):
        return column
    column = pc.replace_substring_regex(column.cast(pa.string()), r"(?i)^\s*checked\s*$", "1")
    return pc.replace_substring_regex(column, r"(?i)^\s*unchecked\s*$", "0")


def _is_ticked(column: pa.ChunkedArray) -> Bools:
    return matches(column.cast(pa.string()).fill_null(""), r"(?i)^\s*(1([.,]0+)?|true|yes)\s*$")


def _blanked(data: pa.Table, boxes: Iterable[_Box], rows: Bools) -> pa.Table:
    for box in boxes:
        column = pc.if_else(rows, None, data.column(box.place))
        data = data.set_column(box.place, data.field(box.place).name, column)
    return data


def _report(blanked: Counter[_Box], doubtful: Counter[_Box], source: Source) -> None:
    """Only of the fields that are in use."""
    used = {boxes[0].field for boxes in _fields(source.expect)}
    for box, rows in blanked.items():
        if box.field in used:
            log.warning(
                "%s: %s is REDCap's box for a missing data code, so the choices of %s are unknown in %s rows. If it "
                "is a choice like the others, rename that column.",
                source.name, quoted(box.name), quoted(box.field), f"{rows:,}",
            )  # fmt: skip
    for box, rows in doubtful.items():
        if box.field in used:
            log.warning(
                "%s: %s is read as a choice, and is ticked in %s rows. If it means that the other choices are "
                "unknown, rename that column to %s.",
                source.name, quoted(box.name), f"{rows:,}", quoted(f"{box.field}___unk"),
            )  # fmt: skip
