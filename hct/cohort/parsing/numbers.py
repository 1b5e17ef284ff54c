"""Which cells are numbers, and whether a column is one of numbers or of labels."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hct.arrays import Bools, Floats
from hct.cohort.features import FEW_VALUES
from hct.cohort.parsing.table import LARGEST, Cells, matches
from hct.cohort.spelling import UNKNOWN_WORDS
from hct.errors import setting

# These are missing among numbers only. SAS and Stata write their special missing values as .A to .Z.
_NO_NUMBER = r"(?i)^(n/a|n\.a\.|not (done|tested|measured|assessed|evaluated|applicable)|\.[a-z_])$"
_NUMBER = r"(?i)^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234 each have two readings
_GROUPED = r"^[+-]?\d{1,3}([.,' \x{a0}\x{202f}]\d{3})+([.,]\d+)?$"
_RANGE = r"^([<>≤≥]=? ?[\d.,]+|[\d.,]+ ?\+|[\d.,]+ ?(-|\x{2013}|to) ?[\d.,]+)$"  # <90, 3+, 1-2

STRAY_WORDS = 4  # this many cells can be slips of the hand


@dataclass(frozen=True)
class Reading:
    """A column's distinct values, sorted into numbers, words, and the rest, which are unknown."""

    cells: Cells
    text: pa.Array
    is_number: Bools
    is_word: Bools

    @cached_property
    def distinct(self) -> Floats:
        """Each distinct value as a number; NaN if it is none, or is absurd."""
        plain = pc.utf8_ltrim(pc.replace_substring(self.text.filter(self.is_number), ",", "."), "+")
        values = np.full(len(self.text), np.nan)
        values[self.is_number] = plain.cast(pa.float64()).to_numpy()
        return np.where(np.abs(values) > LARGEST, np.nan, values)

    @property
    def by_row(self) -> Floats:
        """For a look at a column that is not being read. Unlike `numbers`, it refuses nothing."""
        return self.distinct[self.cells.codes]

    def is_numeric(self) -> bool:
        """Whether the column is meant as numbers. If so, `numbers` refuses its words rather than guess at them."""
        numeric = self.is_number | (self.is_word & matches(self.text, _GROUPED))
        words = self.is_word & ~numeric
        if not numeric.any():
            return False
        if numeric.sum() > FEW_VALUES:
            return True
        word_cells = self.cells.counts[words].sum()
        is_scale = word_cells > STRAY_WORDS and matches(self.text, _RANGE)[words].all()
        return bool(word_cells <= self.cells.counts[numeric].sum() and not is_scale)

    def numbers(self, advice: str = "") -> Floats:
        """One for each row, finite, or NaN where unknown. `advice` is another way out for a column with words."""
        cells = self.cells
        if self.is_word.any():
            grouped = self.is_word & matches(self.text, _GROUPED)
            cells.refuse(grouped, "a thousands separator", "Save the numbers without it.")
            way_out = missing_option(cells, self.is_word)
            cells.refuse(self.is_word, "not a number", f"Correct it or, if it means unknown, {way_out}.{advice}")
        self._refuse_ambiguous()
        is_absurd = self.is_number & np.isnan(self.distinct)
        cells.refuse(is_absurd, "an infinite or absurdly large number", "Correct it, or leave it blank.")
        return self.by_row

    def _refuse_ambiguous(self) -> None:
        """1,234 and 1.234 are read as decimals only on good evidence, and no odd cell of another column is any."""
        table = self.cells.table
        if not (self.cells.from_text and (either := self.is_number & matches(self.text, _THOUSANDS)).any()):
            return
        comma = self.is_number & matches(self.text, ",")
        point = self.is_number & matches(self.text, r"\.")
        clear_commas = (comma & ~either).sum()
        clear_points = (point & ~either).sum()
        # A column with thousands separators has plain numbers just below 1,000. One with three decimals rarely does.
        hundreds = (self.is_number & matches(self.text, r"^[+-]?[1-9]\d\d$")).sum()
        problem = "a mark that could be a decimal mark or a thousands separator"
        advice = "Save the numbers with one kind of decimal mark and no thousands separator."
        file_uses_commas = table.separator == ";" or "," in table.decimal_marks
        commas_are_decimal = clear_commas or (file_uses_commas and "." not in table.decimal_marks)
        if clear_points or hundreds > clear_commas or not commas_are_decimal:
            self.cells.refuse(comma & either, problem, advice)
        points_are_decimal = table.decimal_marks == {"."} or not file_uses_commas
        if not clear_points and (hundreds > 1 or comma.any() or not points_are_decimal):
            self.cells.refuse(point, problem, advice)


def read_numbers(cells: Cells, missing: Collection[str] = ()) -> Reading:
    text = pc.replace_substring(cells.values, "\N{MINUS SIGN}", "-")
    known = ~cells.unknown(missing)
    is_number = known & matches(text, _NUMBER)
    if (is_word := known & ~is_number).any():
        is_word &= ~matches(text, _NO_NUMBER) & ~matches(text, UNKNOWN_WORDS)
    return Reading(cells, text, is_number, is_word)


def missing_option(cells: Cells, chosen: Bools) -> str:
    """Advice to declare the first of the chosen values a code for unknown."""
    first = int(cells.codes[chosen[cells.codes].argmax()])
    code = cells.keys[first][:60]
    if not cells.quotable(chosen)[first] or re.match(_NUMBER, code):  # that code would match real values too
        code = "CODE"
    return f"train with {setting('missing', f'{cells.name}={code}')}"
