"""Reading a data dictionary: a table with a row for each column of the study, or for each code of each column."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from hct.cohort.dictionary import Dictionary, Entry, Kind
from hct.cohort.parsing.table import Table
from hct.cohort.spelling import label_key, means_unknown, name_key, tidy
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
_CHOICE = re.compile(r"(?s)([\w.-]+)\s*,\s*(.+)")  # one of "1, Male | 2, Female"
_LOOKS_UNKNOWN = r"-\d+|[89]+\d|[89]|[^\d]*"

Codes = Sequence[tuple[str, str]]  # each code with its label


@dataclass(frozen=True)
class _Row:
    variable: str
    description: str
    type: str
    value: str
    label: str
    unit: str


def parse_dictionary(table: Table) -> Dictionary:
    """CIBMTR's layout (Variable, Description, Type, Value, Label) or the competition's."""
    by_column: dict[str, list[_Row]] = defaultdict(list)
    key = ""
    for row in _rows(table):
        key = name_key(row.variable) or key  # in a spreadsheet, only a column's first row has its name
        if key:
            by_column[key].append(row)
    if not by_column:
        raise InputError(f"{table.name} describes no column: its column 'Variable' is blank.")
    return Dictionary({key: _entry(rows) for key, rows in by_column.items()})


def _rows(table: Table) -> list[_Row]:
    found = {field: next(filter(table.has, headings), None) for field, headings in _HEADINGS.items()}
    if found["variable"] is None or sum(heading is not None for heading in found.values()) < 2:
        raise InputError(
            f"{table.name} is not a data dictionary. It needs the column Variable, and one or more of Description, "
            "Type, Unit, and Value with Label."
        )
    if found["value"] is None and found["description"] is None:  # as SAS lists a data set: Label is the column's
        found |= {"description": found["label"], "label": None}
    columns = [table.cells(heading).texts() if heading else [""] * len(table) for heading in found.values()]
    return [_Row(*cells) for cells in zip(*columns, strict=True)]


def read_choices(cell: str) -> Codes | None:
    """The codes of "1, Male | 2, Female", or None if the cell is written otherwise."""
    choices = [_CHOICE.fullmatch(part.strip()) for part in cell.split("|")]
    return [(choice[1], choice[2]) for choice in choices if choice] if all(choices) else None


def _entry(rows: Sequence[_Row]) -> Entry:
    def first(field: str) -> str:
        return next((text for row in rows if (text := getattr(row, field))), "")

    listed = [_codes(row) for row in rows]
    codes = [pair for pairs in listed for pair in pairs or ()]
    entry = describe_entry("the dictionary", first("description"), first("type"), first("unit"), codes)
    return replace(entry, has_unread_codes=None in listed)


def _codes(row: _Row) -> Codes | None:
    """None if the cell seems to list codes, and they cannot be read."""
    if row.value and row.label:
        return [(row.value, row.label)]
    cell = row.value or row.label
    before, *parts = _CODE_IN_LIST.split(cell)
    if not before:
        return list(zip(parts[::2], parts[1::2], strict=True))
    if "|" in cell and (choices := read_choices(cell)):
        return choices
    is_list = not cell.startswith("[") and len(re.findall(r"(?:^|[,;|\n])\s*-?\d+\W+[^\W\d]", cell)) > 1
    return None if is_list else []


def describe_entry(
    source: str, description: str, type_: str, unit: str, codes: Codes, missing: Collection[str] = ()
) -> Entry:
    """Published dictionaries have cells filled down from the row above, so a code or a label may come twice."""
    meanings: dict[str, dict[str, str]] = defaultdict(dict)
    for code, label in codes:
        if words := _without_code(code, label):
            meanings[label_key(code)].setdefault(label_key(words), words)
    uses = Counter(key for spellings in meanings.values() for key in spellings)
    certain = tuple(dict.fromkeys(map(label_key, missing)))
    called_unknown = []
    doubtful = []
    labels = {}
    for code, spellings in meanings.items():
        if code in certain:
            continue
        is_shared = any(uses[key] > 1 for key in spellings)
        words = " or ".join(spellings.values())
        if not any(map(means_unknown, spellings)):
            labels[code] = f"{words} (code {code})" if is_shared else words
        elif re.fullmatch(_LOOKS_UNKNOWN, code) or (len(spellings) == 1 and not is_shared):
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
        unit=(time_unit_in(unit) or _one_line(unit)) if unit else time_unit_in(description),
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


def time_unit_in(text: str) -> str:
    """A column's unit by its description: "Follow-up (days)" or "Age in years", but not "Alive at 100 days"."""
    before = r"(^|[,;:(\[] ?|\bin )"
    after = r"\.?($|[,;)\]]| \(| (from|since|to|until|after|between)\b)"
    named = [unit for unit, words in _TIME_UNITS.items() if re.search(f"{before}({words}){after}", label_key(text))]
    return named[0] if len(named) == 1 else ""
