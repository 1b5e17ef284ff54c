"""When two spellings mean the same name, label or ID."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from hct.arrays import Ints

ROWS_SHOWN = 5
# A spreadsheet runs text that starts with one of these, unless an apostrophe comes first.
FORMULA_START = r"[=+\-@\t\r]"

DEATH_WORDS = ("dead", "died", "deceased", "death")
FLAG_CODES = dict.fromkeys(("1", "yes", "y", "true"), 1) | dict.fromkeys(("0", "no", "n", "false"), 0)
_EVENT_WORDS = dict.fromkeys(("event", *DEATH_WORDS), 1)
USUAL_CODES = FLAG_CODES | _EVENT_WORDS | dict.fromkeys(("censoring", "censored", "no event", "alive", "living"), 0)

_DECIMAL = re.compile(r"(-?[0-9]+)[.,]([0-9]+)")
_EXPONENT = re.compile(r"-?[0-9](\.[0-9]+)?[eE][+-][0-9]{2}")
# Invisible characters, and the dashes and quotes that word processors put in.
_PLAIN = str.maketrans("\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "---''\"\"", "\0\u200b\ufeff")
_ID_DECORATION = re.compile(rf"^'(?={FORMULA_START})|(?<=[0-9])\.0+$")
_VALUE = re.compile(r"[+-]?[.,]?\d[\d.,:/ -]*")
_UNKNOWN = (
    r"missing( data| value)?|unk(nown)?|not (known|reported|recorded|available|stated|specified|collected)|no data|\?+"
)
UNKNOWN_WORDS = rf"(?i)^[(<\[]?({_UNKNOWN})( ?([/,]|or) ?({_UNKNOWN}))*\.?[)>\]]?$"


def tidy(text: str) -> str:
    """In plain characters without stray spaces, and with a number in its shortest form: `2.0` is `2`."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN).split())
    if _EXPONENT.fullmatch(text):
        text = f"{float(text):.15g}"
    if number := _DECIMAL.fullmatch(text):
        return f"{number[1]}.{number[2]}".rstrip("0").rstrip(".")
    return text


def label_key(text: str) -> str:
    return tidy(text).casefold().removesuffix(".")


def code_key(text: str) -> str:
    """Commas separate the codes of an option, so they do not count within a code."""
    return " ".join(label_key(text).replace(",", " ").split())


def means_unknown(text: str) -> bool:
    """Whether a label says only that the value is not known: "Missing", or "Unknown / not reported"."""
    return bool(re.match(UNKNOWN_WORDS, tidy(text)))


def is_value(text: str) -> bool:
    """Whether a cell is a number or a date, and so unlikely to be the name of a column."""
    return bool(_VALUE.fullmatch(text.strip()))


@lru_cache(maxsize=8192)
def name_key(name: str) -> str:
    return label_key(name).replace(" ", "_")


def keys(names: Iterable[str]) -> set[str]:
    return set(map(name_key, names))


def capitalized(text: str) -> str:
    """Only the first letter changes, so that "aGVHD" and "ALL" stay as they are spelled."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


def id_key(text: str) -> str:
    """An ID without the `.0` of a decimal column, or the apostrophe that guards it in a CSV file."""
    return _ID_DECORATION.sub("", text)


def quoted(text: str) -> str:
    """For a message: short, and with control characters escaped."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def rows_in_words(rows: Ints) -> str:
    more = f" and {len(rows) - ROWS_SHOWN:,} more" if len(rows) > ROWS_SHOWN else ""
    return f"row {', '.join(map(str, rows[:ROWS_SHOWN]))}{more}"
