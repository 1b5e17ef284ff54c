"""A table before any meaning is given to it. Every format ends up as text, so that one set of rules reads them all."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hct.arrays import Bools, Floats, Ints
from hct.cohort.dictionary import Dictionary, Entry
from hct.cohort.spelling import ROWS_SHOWN, is_value, label_key, name_key, quoted
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError

NAMES_SHOWN = 80
LARGEST = 1e30  # the models compute in single precision
# A message quotes a cell if many patients share its value, or if it is one of a few short slips.
FEW_SLIPS = 5  # distinct values
SHORT_SLIP = 24  # characters
MARKS_WITHIN = 1_000  # rows from the top, in which the decimal mark is looked for
# How R, SAS, pandas, databases and spreadsheets write a missing value. "None" and "N/A" can be labels.
BLANKS = ("", "na", "nan", "nat", ".", "<na>", "#n/a", "null", "#null!")
_TEXT = (pa.string(), pa.large_string())


@dataclass(frozen=True, eq=False)
class Table:
    """`name` and `rows` are for messages: the file, and each row's number as its owner would count it."""

    name: str
    data: pa.Table
    rows: Ints
    separator: str | None = None  # of a text file
    start: int = 0  # how many patients come before these, if this is one chunk of a file
    dictionary: Dictionary = field(default_factory=Dictionary)  # the file's own labels, and see `described_by`
    measurements: "Table | None" = None  # of these patients and perhaps others; see `with_measurements`

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str = "the table") -> "Table":
        if frame.index.name is not None and frame.index.name not in frame.columns:
            frame = frame.reset_index()
        arrays = []
        for _, column in frame.infer_objects().items():
            may_be_mixed = column.dtype == object or (column.dtype == "category" and column.cat.categories.dtype == "O")
            arrays.append(pa.array(column.astype("string") if may_be_mixed else column, from_pandas=True))
        return cls(name, pa.table(arrays, names=list(map(str, frame.columns))), np.arange(1, len(frame) + 1))

    def __len__(self) -> int:
        return len(self.rows)

    def chunks(self, rows: int) -> Iterator["Table"]:
        for start in range(0, max(len(self), 1), rows):
            part = slice(start, start + rows)
            yield replace(self, data=self.data[part], rows=self.rows[part], start=self.start + start)

    def take(self, chosen: Bools) -> "Table":
        """The chosen rows, which keep their numbers for messages."""
        return self if chosen.all() else replace(self, data=self.data.filter(chosen), rows=self.rows[chosen])

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name.strip() for name in self.data.column_names)

    @cached_property
    def _keys(self) -> tuple[str, ...]:
        return tuple(map(name_key, self.names))

    def has(self, name: str) -> bool:
        return name_key(name) in self._keys

    def described_by(self, dictionary: Dictionary) -> "Table":
        """This table with a data dictionary, which overrules the file's own labels."""
        measurements = None if self.measurements is None else self.measurements.described_by(dictionary)
        return replace(self, dictionary=dictionary.over(self.dictionary), measurements=measurements)

    def entry(self, name: str) -> Entry:
        """What the dictionary and the file's own labels say about a column. It is empty if they say nothing."""
        return self.dictionary.entries.get(name_key(name), Entry())

    def require(self, names: Sequence[str], advice: str) -> None:
        absent = [name for name in names if not self.has(name)]
        if not absent:
            return
        if not any(map(self.has, names)) and sum(map(is_value, self.names)) > len(self.names) / 10:
            raise InputError(
                f"{self.name} has no column {', '.join(map(quoted, absent))}. The header seems to be missing: some of "
                "its columns are named by numbers or dates. Give every column its name."
            )
        if len(self.names) <= 2 and len(self.names[0].split()) > 2:  # the second may be the IDs that were added
            raise InputError(
                f"{self.name} has one column, named {quoted(self.names[0])}. If spaces separate its columns, save it "
                "with commas, semicolons or tabs between them."
            )
        close = difflib.get_close_matches(name_key(absent[0]), self._keys, n=1, cutoff=0.8)
        guess = f" (is it {quoted(self.names[self._keys.index(close[0])])}?)" if close and len(absent) == 1 else ""
        present = [name for name in self.names if name]
        raise InputError(
            f"{self.name} has no column {', '.join(map(quoted, absent))}{guess}. {advice} "
            f"Its columns are: {', '.join(present[:NAMES_SHOWN])}{', ...' if len(present) > NAMES_SHOWN else ''}"
        )

    @cached_property
    def _cells(self) -> dict[str, "Cells"]:
        return {}

    def cells(self, name: str) -> "Cells":
        """The column of that name, whatever its letter case and spacing."""
        if (key := name_key(name)) not in self._cells:
            self._cells[key] = self.read_cells(name)
        return self._cells[key]

    def column(self, name: str) -> pa.ChunkedArray:
        """As it is stored."""
        places = [place for place, key in enumerate(self._keys) if key == name_key(name)]
        if len(places) > 1:
            positions = " and ".join(str(place + 1) for place in places)
            raise InputError(f"{self.name}: columns {positions} are both named {quoted(name)}. Rename or remove one.")
        return self.data.column(places[0])

    def stored_numbers(self, name: str) -> Floats | None:
        """A column that is stored as whole numbers or in double precision, and holds nothing absurd."""
        column = self.column(name)
        if not (pa.types.is_integer(column.type) or column.type == pa.float64()):
            return None
        numbers: Floats = column.to_numpy().astype(np.float64)
        return None if (np.abs(numbers) > LARGEST).any() else numbers

    def readable(self) -> Iterator["Cells"]:
        """Every column that can be read. One that is not in use need not be."""
        for name in filter(None, self.names):
            with suppress(InputError):
                yield self.cells(name)

    def read_cells(self, name: str) -> "Cells":
        """As `cells`, without keeping them."""
        column = self.column(name)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        try:
            encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
            values = _as_text(encoded.dictionary)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"{self.name}, column {quoted(name)}: values of type {column.type} are neither numbers nor text. "
                "Save the column as plain numbers, dates or text."
            ) from error
        codes = encoded.indices.to_numpy().astype(np.int64)
        is_date = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
        return Cells(self, self.names[self._keys.index(name_key(name))], values, codes, column.type in _TEXT, is_date)

    @cached_property
    def decimal_marks(self) -> frozenset[str]:
        """The marks that some column clearly uses as its decimal mark in most rows. Odd cells have no say."""
        columns = [column[:MARKS_WITHIN].combine_chunks() for column in self.data.columns if column.type in _TEXT]
        return frozenset(mark for mark in ".," if any(_mostly_decimals(column, mark) for column in columns))


@dataclass(frozen=True, eq=False)
class Cells:
    """One column as its distinct values, so that each is parsed once. Row i holds `values[codes[i]]`."""

    table: Table
    name: str
    values: pa.Array  # trimmed text; a blank is ""
    codes: Ints
    from_text: bool  # not stored as numbers, so a point need not be a decimal mark
    from_dates: bool = False  # stored as dates, which `values` gives as 2020-01-31, with any time of day after a space

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))

    def texts(self) -> list[str]:
        """One for each row."""
        return list(self.values.take(self.codes).to_pylist())

    @property
    def entry(self) -> Entry:
        return self.table.entry(self.name)

    @cached_property
    def keys(self) -> list[str]:
        """The distinct values, as labels are compared."""
        return list(map(label_key, self.values.to_pylist()))

    def unknown(self, missing: Collection[str] = ()) -> Bools:
        """Which of the distinct values are blank, or one of these codes for unknown."""
        found: Bools = pc.is_in(pc.utf8_lower(self.values), pa.array(BLANKS)).to_numpy(zero_copy_only=False)
        if codes := set(map(label_key, missing)):
            found = found | np.array([key in codes for key in self.keys], dtype=bool)
        return found

    def is_blank(self, missing: Collection[str] = ()) -> Bools:
        """The same for each row."""
        return self.unknown(missing)[self.codes]

    def quotable(self, bad: Bools) -> Bools:
        """Which distinct values a message about the `bad` ones may quote. Logs are shared, and must show no patient.

        Many different bad values are not slips but other data, such as names or dates of birth.
        """
        is_short = pc.utf8_length(self.values).to_numpy() <= SHORT_SLIP
        quotable: Bools = bad & ((self.counts >= FEWEST_SHOWN) | (is_short & (bad.sum() <= FEW_SLIPS)))
        return quotable

    def refuse(self, bad: Bools, problem: str, advice: str) -> None:
        """Raise if any of the distinct values is `bad`."""
        if bad.any():
            self.refuse_rows(bad[self.codes], problem, advice)

    def refuse_rows(self, bad: Bools, problem: str, advice: str) -> None:
        found = np.flatnonzero(bad)
        if not len(found):
            return
        quotable = self.quotable(np.bincount(self.codes[found], minlength=len(self.values)) > 0)
        places = ", ".join(
            f"row {row} ({quoted(self.values[code].as_py())})" if quotable[code] else f"row {row}"
            for row, code in zip(self.table.rows[found[:ROWS_SHOWN]], self.codes[found].tolist(), strict=False)
        )
        more = f" and {len(found) - ROWS_SHOWN:,} more" if len(found) > ROWS_SHOWN else ""
        raise self.error(f"{problem} in {places}{more}. {advice}")

    def error(self, message: str) -> InputError:
        return InputError(f"{self.table.name}, column {quoted(self.name)}: {message}")


def _mostly_decimals(column: pa.Array, mark: str) -> bool:
    """Whether most cells, and more than one, are numbers in which this mark cannot be a thousands separator."""
    decimal = rf"^\s*-?(\d+[{mark}](\d{{1,2}}|\d{{4,}})|(0|\d{{4,}})[{mark}]\d+)\s*$"
    return bool(matches(column.drop_null(), decimal).sum() > max(len(column) / 2, 1))


def matches(texts: pa.Array, pattern: str) -> Bools:
    found: Bools = pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
    return found


def _as_text(values: pa.Array) -> pa.Array:
    """A number becomes the shortest text that reads back as the same bits."""
    if pa.types.is_duration(values.type):
        raise pa.ArrowInvalid("a duration would lose its unit")
    text = values.cast(pa.string())
    if pa.types.is_floating(values.type):
        # Arrow would write a whole number of 11 digits, such as an ID, with an exponent.
        numbers = values.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
        text = pc.if_else(whole, numbers.cast(pa.int64(), safe=False).cast(pa.string()), text)
        text = pc.if_else(pc.is_nan(numbers), "", text)
    return pc.utf8_trim_whitespace(text.fill_null(""))
