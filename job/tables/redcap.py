"""REDCap's data dictionary, as its website and its API export it."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hct.cohort.dictionary import Dictionary, Entry
from hct.cohort.parsing import Table
from hct.cohort.parsing.dictionaries import Codes, describe_entry, read_choices, time_unit_in
from hct.cohort.spelling import label_key, name_key

# The missing data codes that REDCap offers, which are HL7's null flavours. Its dictionary does not list them.
MISSING_CODES = (
    "ni", "inv", "unk", "nask", "asku", "nav", "msk", "na", "navu",
    "np", "qs", "qi", "trc", "unc", "der", "pinf", "ninf", "oth",
)  # fmt: skip

# Each part of a field, with its heading from the website and from the API.
_HEADINGS = {
    "name": ("Variable / Field Name", "field_name"),
    "label": ("Field Label",),
    "type": ("Field Type",),
    "choices": ("Choices, Calculations, OR Slider Labels", "select_choices_or_calculations"),
    "note": ("Field Note",),
    "validation": ("Text Validation Type OR Show Slider Number", "text_validation_type_or_show_slider_number"),
}
DICTIONARY_COLUMNS = tuple(heading for headings in _HEADINGS.values() for heading in headings)

_SOURCE = "the dictionary"
_NO_YES = (("0", "No"), ("1", "Yes"))
_FIXED_CHOICES = {"yesno": _NO_YES, "truefalse": (("0", "False"), ("1", "True"))}
_UNKNOWN_IN_NOTE = re.compile(r"(?i)(-?\d+) ?(?:if|for|=|when) ?(?:unknown|missing|not known)")
# Tags are known by their names, because a label such as "<CR or >PR" is no markup.
_INLINE_TAG = re.compile(r"(?i)</?(a|b|big|code|em|font|i|mark|s|small|span|strike|strong|sub|sup|u)(\s[^<>]*)?>")
_BREAKING_TAG = re.compile(r"(?i)</?(br|center|div|h\d|hr|img|label|li|ol|p|table|tbody|t[dhr]|ul)(\s[^<>]*)?/?>")


@dataclass(frozen=True)
class _Field:
    name: str
    label: str
    type: str
    choices: str
    note: str
    validation: str


def is_dictionary(table: Table) -> bool:
    """Any dictionary may have a column "Field name", so the API's is known by its choices too."""
    from_website, from_api = _HEADINGS["name"]
    return table.has(from_website) or (table.has(from_api) and any(map(table.has, _HEADINGS["choices"])))


def parse_dictionary(table: Table) -> Dictionary:
    found = [next(filter(table.has, headings), None) for headings in _HEADINGS.values()]
    columns = [table.cells(heading).texts() if heading else [""] * len(table) for heading in found]
    fields = [_Field(*map(_plain_text, cells)) for cells in zip(*columns, strict=True)]
    return Dictionary({name_key(name): entry for field in fields if field.name for name, entry in _columns(field)})


def _columns(field: _Field) -> Iterator[tuple[str, Entry]]:
    """The columns that a field has in an export."""
    widget = label_key(field.type)
    if widget in _FIXED_CHOICES:
        yield field.name, _category(field.label, _FIXED_CHOICES[widget])
    elif widget not in ("radio", "dropdown", "checkbox"):
        yield field.name, _typed(field)
    elif (choices := read_choices(field.choices)) is None:
        yield field.name, replace(describe_entry(_SOURCE, field.label, "Categorical", "", ()), has_unread_codes=True)
    elif widget == "checkbox":
        for code, words in choices:
            box = f"{field.name}___{re.sub(r'[-.]', '_', code)}"
            yield box, describe_entry(_SOURCE, f"{field.label}: {words}", "Categorical", "", _NO_YES)
    else:
        yield field.name, _category(field.label, choices)


def _category(description: str, choices: Codes) -> Entry:
    """What is unknown by its code in a raw export is unknown by its words in an export of labels."""
    entry = describe_entry(_SOURCE, description, "Categorical", "", choices)
    in_words = [label_key(words) for code, words in choices if label_key(code) in entry.unknown]
    offered = {label_key(text) for choice in choices for text in choice}
    missing = [code for code in MISSING_CODES if code not in offered]
    return replace(entry, unknown=(*entry.unknown, *in_words, *missing))


def _typed(field: _Field) -> Entry:
    """A field whose value is typed or calculated. In free text, NI may be a value."""
    validation = label_key(field.validation)
    is_number = label_key(field.type) == "slider" or validation.startswith(("integer", "number"))
    missing = MISSING_CODES if is_number or validation.startswith("date") else ()
    codes = [(code, "Unknown") for code in _UNKNOWN_IN_NOTE.findall(field.note)]
    kind = "Continuous" if is_number else ""
    return describe_entry(_SOURCE, field.label, kind, time_unit_in(field.note), codes, missing)


def _plain_text(text: str) -> str:
    text = re.sub(r"(?i)<sup>(?=-?\d)", "^", text)  # or 10<sup>6</sup> would be 106
    text = _INLINE_TAG.sub("", text)
    text = _BREAKING_TAG.sub(" ", text)
    return html.unescape(text).strip()
