"""Reading a data dictionary: a table with a row for each column of the study, or for each code of each column."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hct.cohort.dictionary import Dictionary, Entry, Kind
from hct.cohort.parsing.spelling import label_key, means_unknown, name_key, quoted, tidy
from hct.cohort.parsing.table import Table
from hct.errors import InputError

# Each field of a row, and the headings that it goes by. The first is CIBMTR's.
_HEADINGS = {
    "variable": ("Variable", "Variable name", "Column", "Field", "Name"),
    "description": ("Description", "Variable description", "Variable label"),
    "type": ("Type", "Variable type", "Kind"),
    "value": ("Value", "Code", "Values", "Codes"),
    "label": ("Label", "Value label", "Labels", "Meaning"),
    "unit": ("Unit", "Units"),
}
DICTIONARY_COLUMNS = tuple(heading for headings in _HEADINGS.values() for heading in headings)

_QUANTITY = re.compile(r"continuous|quantit\w+|scale|discrete|count")
_CATEGORY = re.compile(r"categor\w+|nominal|binary|dichotomous|boolean|factor|char(acter)?|string|text")
_QUANTITY_UNLESS_LABELLED = re.compile(r"numeric(al)?|number|ordinal")
_TIME_UNITS = {"days": "days?", "weeks": "weeks?|wks?", "months": "months?|mos?", "years": "years?|yrs?"}
# CIBMTR's descriptions are the row headings of a paper's first table: "Age, median (range)", "Sex - no. (%)".
_TABLE_SHELL = re.compile(r"(?i) ?[,-]? ?\b((median|mean) ?\((range|min ?- ?max|iqr|sd)\)|(no\.?|n) ?\(%\))")
# A code and its label in one cell, as in "1=Male; 2=Female".
_CODE_IN_LIST = re.compile(r"(?:^|[,;|\n])\s*(-?\d+(?:\.\d+)?)\s*=\s*")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Row:
    variable: str
    description: str
    type: str
    value: str
    label: str
    unit: str


def parse_dictionary(table: Table) -> Dictionary:
    """CIBMTR's layout (Variable, Description, Type, Value, Label) or the competition's, with an optional Unit."""
    by_column: dict[str, list[_Row]] = defaultdict(list)
    key = ""
    for row in _rows(table):
        key = name_key(row.variable) or key  # in a spreadsheet, only a column's first row has its name
        if key:
            by_column[key].append(row)
    if not by_column:
        raise InputError(f"{table.name} describes no column: its column 'Variable' is blank.")
    return Dictionary({key: _entry(rows, table.name) for key, rows in by_column.items()})


def entry_from_labels(
    values: pa.Array, description: str, labels: Mapping[Any, str] | None = None, missing: Collection[Any] = ()
) -> Entry:
    """A column of an SPSS, Stata, SAS or R file, from its label, its value labels and its user-missing codes."""
    codes = [(str(code), label) for code, label in (labels or {}).items() if str(code) != "nan"]
    entry = _described("the file's labels", description, "", "", codes, [str(code) for code in missing])
    # These labels were written for this very column, so its codes for unknown are certain.
    entry = replace(entry, unknown=entry.unknown + entry.perhaps_unknown, perhaps_unknown=())
    # A quantity can have labels too, at its ends: an age of 90 for "90 or older".
    return replace(entry, kind=None) if codes and len(pc.unique(values).drop_null()) > 2 * len(codes) else entry


def _rows(table: Table) -> list[_Row]:
    found = {field: next(filter(table.has, headings), None) for field, headings in _HEADINGS.items()}
    if found["variable"] is None or sum(heading is not None for heading in found.values()) < 2:
        raise InputError(
            f"{table.name} is not a data dictionary. It needs the column Variable, and one or more of Description, "
            "Type, Unit, and Value with Label."
        )
    if found["value"] is None and found["description"] is None:  # as SAS lists a data set: Label is the column's
        found["description"], found["label"] = found["label"], None
    columns = [table.cells(heading).texts() if heading else [""] * len(table) for heading in found.values()]
    return [_Row(*cells) for cells in zip(*columns, strict=True)]


def _entry(rows: Sequence[_Row], file: str) -> Entry:
    def first(field: str) -> str:
        return next((text for row in rows if (text := getattr(row, field))), "")

    codes = [pair for row in rows for pair in _codes(row)]
    entry = _described("the dictionary", first("description"), first("type"), first("unit"), codes, ())
    if entry.kind != "number" and (unclear := _contradictory(codes)):
        log.info(
            "%s gives several meanings to the code %s of %s, so the code is shown as it is.",
            file,
            ", ".join(unclear),
            quoted(rows[0].variable),
        )
    return entry


def _codes(row: _Row) -> list[tuple[str, str]]:
    if row.value and row.label:
        return [(row.value, row.label)]
    before, *parts = _CODE_IN_LIST.split(row.value or row.label)
    return [] if before else list(zip(parts[::2], parts[1::2], strict=True))


def _contradictory(codes: Sequence[tuple[str, str]]) -> list[str]:
    meanings = Counter(code for code, _ in {(label_key(code), label_key(label)) for code, label in codes})
    return sorted(code for code, count in meanings.items() if count > 1)


def _described(
    source: str, description: str, type_: str, unit: str, codes: Sequence[tuple[str, str]], missing: Collection[str]
) -> Entry:
    """Published dictionaries have cells filled down from the row above, so a label must be unambiguous to count."""
    unclear = _contradictory(codes)
    words = {label_key(code): _without_code(code, label) for code, label in codes if label_key(code) not in unclear}
    certain = tuple(dict.fromkeys(map(label_key, missing)))
    called_unknown = tuple(code for code, label in words.items() if means_unknown(label) and code not in certain)
    known = {code: label for code, label in words.items() if label and code not in certain + called_unknown}
    kind = _kind(label_key(type_), len(known))
    uses = Counter(map(label_key, known.values()))
    labels = {code: label for code, label in known.items() if uses[label_key(label)] == 1}
    return Entry(
        source=source,
        description=_TABLE_SHELL.sub("", _one_line(description)),
        kind=kind,
        labels={} if kind == "number" else labels,
        unknown=certain + called_unknown if kind == "label" else certain,
        perhaps_unknown=() if kind == "label" else called_unknown,
        unit=(_time_unit(unit) or _one_line(unit)) if unit else _time_unit(description),
    )


def _kind(type_: str, labelled_codes: int) -> Kind | None:
    if _QUANTITY.match(type_):
        return "number"
    if _CATEGORY.match(type_) or labelled_codes > 1:
        return "label"
    return "number" if _QUANTITY_UNLESS_LABELLED.match(type_) else None


def _without_code(code: str, label: str) -> str:
    """Some labels are written as in a SAS format, with their code: `5 "50-59"`."""
    label = _one_line(label)
    repeated = re.fullmatch(rf'{re.escape(tidy(code))} ?=? ?["“](.*)["”]', label)
    return repeated[1] if repeated else label


def _one_line(text: str) -> str:
    """Without control characters and stray spaces. `tidy` would also turn 10⁶ into 106."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _time_unit(text: str) -> str:
    """The unit that a text names as its own: "Follow-up (days)" or "Age in years", but not "Alive at 100 days"."""
    before, after = r"(^|[,;:(\[] ?|\bin )", r"\.?($|[,;)\]]| \(| (from|since|to|until|after|between)\b)"
    named = [unit for unit, words in _TIME_UNITS.items() if re.search(f"{before}({words}){after}", label_key(text))]
    return named[0] if len(named) == 1 else ""
