"""Reading a data dictionary: a table with a row for each column of the study, or for each code of each column."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hct.cohort.dictionary import Dictionary, Entry, Kind
from hct.cohort.parsing.table import Table
from hct.cohort.spelling import label_key, means_unknown, name_key, quoted, tidy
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
_REDCAP = (
    "Variable / Field Name",
    "Field Label",
    "Field Type",
    "Choices, Calculations, OR Slider Labels",
    "Field Note",
    "Text Validation Type OR Show Slider Number",
)
DICTIONARY_COLUMNS = (*(heading for headings in _HEADINGS.values() for heading in headings), *_REDCAP)

_QUANTITY = re.compile(r"continuous|quantit\w+|scale|discrete|count")
_CATEGORY = re.compile(r"categor\w+|nominal|binary|dichotomous|boolean|factor|char(acter)?|string|text")
_QUANTITY_UNLESS_LABELLED = re.compile(r"numeric(al)?|number|ordinal")
_TIME_UNITS = {"days": "days?", "weeks": "weeks?|wks?", "months": "months?|mos?", "years": "years?|yrs?"}
# CIBMTR's descriptions are the row headings of a paper's first table: "Age, median (range)", "Sex - no. (%)".
_TABLE_SHELL = re.compile(r"(?i) ?[,-]? ?\b((median|mean) ?\((range|min ?- ?max|iqr|sd)\)|(no\.?|n) ?\(%\))")
# A code and its label in one cell, as in "1=Male; 2=Female".
_CODE_IN_LIST = re.compile(r"(?:^|[,;|\n])\s*(-?\d+(?:\.\d+)?)\s*=\s*")
_CHOICE = re.compile(r"([\w.-]+)\s*,\s*(.+)")  # REDCap's "1, Male"
_LOOKS_UNKNOWN = r"-\d+|[89]+\d|[89]|[^\d]*"


@dataclass(frozen=True)
class _Row:
    variable: str
    description: str
    type: str
    value: str
    label: str
    unit: str


def parse_dictionary(table: Table) -> Dictionary:
    """CIBMTR's layout (Variable, Description, Type, Value, Label) or the competition's, or REDCap's."""
    by_column: dict[str, list[_Row]] = defaultdict(list)
    key = ""
    for row in _redcap_rows(table) if table.has(_REDCAP[0]) else _rows(table):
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


def _redcap_rows(table: Table) -> Iterator[_Row]:
    columns = [table.cells(heading).texts() if table.has(heading) else [""] * len(table) for heading in _REDCAP]
    for name, label, widget, choices, note, validation in zip(*columns, strict=True):
        label, widget = re.sub(r"</?[a-zA-Z][^>]*>", "", label), label_key(widget)
        if widget not in ("radio", "dropdown", "checkbox"):
            is_number = widget == "slider" or label_key(validation).startswith(("integer", "number"))
            yield _Row(name, label, "Continuous" if is_number else "", "", "", _time_unit(note))
            if found := re.search(r"(?i)(-?\d+) ?(?:if|for|=|when) ?(?:unknown|missing|not known)", note):
                yield _Row(name, "", "", found[1], "Unknown", "")
            continue
        for part in choices.split("|"):
            if not (choice := _CHOICE.fullmatch(part.strip())):
                raise InputError(f"{table.name}: write the choices of {quoted(name)} as in 0, Alive | 1, Dead.")
            if widget == "checkbox":  # each box is a column of its own
                column = f"{name}___{choice[1].replace('-', '_')}"
                yield _Row(column, f"{label}: {choice[2]}", "Categorical", "0=No; 1=Yes", "", "")
            else:
                yield _Row(name, label, "Categorical", choice[1], choice[2], "")


def _entry(rows: Sequence[_Row], file: str) -> Entry:
    def first(field: str) -> str:
        return next((text for row in rows if (text := getattr(row, field))), "")

    codes = [pair for row in rows for pair in _codes(row, file)]
    return _described("the dictionary", first("description"), first("type"), first("unit"), codes, ())


def _codes(row: _Row, file: str) -> list[tuple[str, str]]:
    if row.value and row.label:
        return [(row.value, row.label)]
    cell = row.value or row.label
    before, *parts = _CODE_IN_LIST.split(cell)
    if not before:
        return list(zip(parts[::2], parts[1::2], strict=True))
    if all(choices := [_CHOICE.fullmatch(part.strip()) for part in cell.split("|")]) and len(choices) > 1:
        return [(choice[1], choice[2]) for choice in choices if choice]
    if not cell.startswith("[") and len(re.findall(r"(?:^|[,;|\n])\s*-?\d+\W+[^\W\d]", cell)) > 1:
        raise InputError(
            f"{file}: the codes of {quoted(row.variable)} cannot be read from {quoted(cell)}. Write them as in "
            "0=Alive; 1=Dead, or give each code a row with its Value and Label."
        )
    return []


def _described(
    source: str, description: str, type_: str, unit: str, codes: Sequence[tuple[str, str]], missing: Collection[str]
) -> Entry:
    """Published dictionaries have cells filled down from the row above, so a code or a label may come twice."""
    meanings: dict[str, dict[str, str]] = defaultdict(dict)
    for code, label in codes:
        if words := _without_code(code, label):
            meanings[label_key(code)].setdefault(label_key(words), words)
    uses = Counter(key for own in meanings.values() for key in own)
    certain = tuple(dict.fromkeys(map(label_key, missing)))
    called_unknown, doubtful, labels = [], [], {}
    for code, own in meanings.items():
        if code in certain:
            continue
        is_shared, words = any(uses[key] > 1 for key in own), " or ".join(own.values())
        if not any(map(means_unknown, own)):
            labels[code] = f"{words} (code {code})" if is_shared else words
        elif re.fullmatch(_LOOKS_UNKNOWN, code) or (len(own) == 1 and not is_shared):
            called_unknown.append(code)
        else:
            doubtful.append(code)
    kind = _kind(label_key(type_), len(labels))
    return Entry(
        source=source,
        description=_TABLE_SHELL.sub("", _one_line(description)),
        kind=kind,
        labels=labels,
        unknown=(*certain, *called_unknown) if kind == "label" else certain,
        perhaps_unknown=() if kind == "label" else tuple(called_unknown),
        doubtful=tuple(doubtful),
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
