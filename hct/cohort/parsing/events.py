"""How follow-up ended: the codes of the event column, and the flags of competing events."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study, conventions
from hct.cohort.parsing.numbers import unknown
from hct.cohort.parsing.spelling import label_key, means_unknown, name_key, quoted
from hct.cohort.parsing.table import ROWS_SHOWN, Cells, Table
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.study import USUAL_UNKNOWN_CODES, Source
from hct.errors import InputError, setting
from hct.options import OutcomeOptions

MOST_CODES = 40
DEATH_WORDS = ("dead", "died", "deceased", "death")
_FLAGS = {**dict.fromkeys(("1", "yes", "y", "true"), 1), **dict.fromkeys(("0", "no", "n", "false"), 0)}
_WORDS = {
    **dict.fromkeys(("event", *DEATH_WORDS), 1),
    **dict.fromkeys(("censoring", "censored", "no event", "alive", "living"), 0),
}
USUAL_CODES = _FLAGS | _WORDS
# In these columns, 1 may well mean no event.
_NO_EVENT = r"(alive|survived|cens|censor|censored|censoring|cnsr)"
_INVERTED_NAMES = rf"(is_)?{_NO_EVENT}(_.*)?|.*_{_NO_EVENT}|(event|relapse|disease|progression).free"
_INVERTED_DESCRIPTIONS = r"(patient |still )?(alive|censored)( at [a-z -]+)?\??"


def describe_codes(
    cells: Cells, missing: tuple[str, ...], options: OutcomeOptions
) -> tuple[dict[str, int], tuple[str, ...], Source]:
    """Each code's cause (none if the usual codes are read), the causes' names as typed, and who gave them."""
    present = {key for key in code_keys(cells, missing) if key}
    labels = {code: code_key(label) for code, label in cells.table.entry(cells.name).labels.items()}
    if options.events or options.censored:
        codes, causes = _stated_codes(
            options, {label: code for code, label in labels.items() if code in present}, present
        )
        if clash := sorted(set(map(code_key, codes_for(options.missing, cells.name))) & set(codes)):
            raise cells.error(f"the code {quoted(clash[0])} has a meaning, and is in {setting('missing')} too.")
        return _with_the_rest(codes, present), causes, "option"
    if worded := {code: _WORDS[label] for code, label in labels.items() if label in _WORDS}:
        # A label such as "Relapse" beside "Dead" is not known to be the same event, so it stays unexplained.
        flags = {code: _FLAGS[code] for code in present - set(worded) if code in _FLAGS}
        return {code: cause for code, cause in flags.items() if cause not in worded.values()} | worded, (), "dictionary"
    is_inverted = re.fullmatch(_INVERTED_NAMES, name_key(cells.name)) or re.fullmatch(
        _INVERTED_DESCRIPTIONS, label_key(cells.table.entry(cells.name).description)
    )
    if is_inverted and {labels.get(code, code) for code in present} & set(_FLAGS):
        raise cells.error(
            f"by its name or description, 1 or yes may mean that there was no event. State the codes with "
            f"{setting('events')} and {setting('censored')}."
        )
    if unusual := flag_codes(cells):
        return unusual, (), "dictionary"
    return {}, (), "convention"


def has_only_registry_codes(cells: Cells) -> bool:
    """Whether a column is coded as CIBMTR codes its flags: 0, 1 and 99."""
    return set(code_keys(cells, ())) <= {"", "0", "1", conventions.UNKNOWN_FLAG}


def flag_codes(cells: Cells) -> dict[str, int]:
    """A column's codes by their labels, such as 1 "No" and 2 "Yes". Empty if the usual codes say the same."""
    labels = {code: code_key(label) for code, label in cells.table.entry(cells.name).labels.items()}
    codes = {code: USUAL_CODES[label] for code, label in labels.items() if label in USUAL_CODES}
    return {} if codes.items() <= USUAL_CODES.items() else codes


def read_causes(table: Table, study: Study) -> Floats:
    """Each row's cause, 0 for censoring, or NaN where unknown."""
    causes = _read_codes(table.cells(study.event_column), study, study.event_codes)
    if not study.competing_columns:
        return causes
    flags = [_read_codes(table.cells(name), study, study.flag_codes.get(name, {})) for name in study.competing_columns]
    first = len(study.causes) - len(flags) + 1
    columns = np.column_stack([causes, *(flag * cause for cause, flag in enumerate(flags, first))])
    if (twice := (columns > 0).sum(axis=1) > 1).any():
        names = np.array([study.event_column, *study.competing_columns])[columns[twice.argmax()] > 0]
        rows = ", ".join(map(str, table.rows[twice][:ROWS_SHOWN]))
        more = f" and {twice.sum() - ROWS_SHOWN:,} more" if twice.sum() > ROWS_SHOWN else ""
        raise InputError(
            f"{table.name}: {' and '.join(quoted(str(name)) for name in names)} contradict each other, since both are "
            f"flagged in row {rows}{more}. Competing events exclude each other: flag only the one that came first. "
            "A death after a relapse, for example, counts as a relapse. If the order is not known, make both cells "
            "blank, which leaves the patient out."
        )
    # One flagged event rules out the others. Censoring needs every column to say no.
    joined: Floats = np.where((columns > 0).any(axis=1), np.nansum(columns, axis=1), columns.sum(axis=1))
    return joined


def code_key(text: str) -> str:
    """Commas separate the codes of an option, so they do not count within a code."""
    return " ".join(label_key(text).replace(",", " ").split())


def code_keys(cells: Cells, missing: tuple[str, ...], stated: Collection[str] = ()) -> list[str]:
    """One for each distinct value; empty where unknown. A stated code, such as an unknown cause of death, counts."""
    keys, blank = map(code_key, cells.values.to_pylist()), unknown(cells, (*missing, "n/a"))
    return [
        key if key in stated or not (gone or means_unknown(key)) else "" for key, gone in zip(keys, blank, strict=True)
    ]


def _stated_codes(
    options: OutcomeOptions, by_label: Mapping[str, str], present: set[str]
) -> tuple[dict[str, int], tuple[str, ...]]:
    """The user may give a code by its label."""
    entries = [entry.partition("=")[::2] for entry in options.events]
    causes: dict[str, str] = {}
    for _, cause in entries:
        causes.setdefault(name_key(cause), cause)
    if "" in causes and len(causes) > 1:
        raise InputError(f"In {setting('events')}, name the cause of every code or of none, as in 1=relapse,2=nrm.")
    if any("=" in code for code in options.censored):
        raise InputError(f"{setting('censored')} takes codes without causes, as in 0,9.")
    stated = [(code, list(causes).index(name_key(cause)) + 1) for code, cause in entries]
    codes: dict[str, int] = {}
    for code, number in (*stated, *((code, 0) for code in options.censored)):
        key = code_key(code) if code_key(code) in present else by_label.get(code_key(code), code_key(code))
        if codes.setdefault(key, number) != number:
            raise InputError(
                f"The code {quoted(code)} has two meanings in {setting('events')} and {setting('censored')}."
            )
    return codes, tuple(filter(None, causes.values()))


def _with_the_rest(codes: dict[str, int], present: set[str]) -> dict[str, int]:
    """If only the events or only the censoring were stated, a single other code is the other side."""
    if 0 in codes.values() and any(codes.values()):
        return codes
    other_side, rest = int(not any(codes.values())), present - set(codes)
    usual = {code: cause for code, cause in USUAL_CODES.items() if cause == other_side and code not in codes}
    if len(rest) == 1 and present & set(codes) and re.fullmatch(r"\d", code := next(iter(rest))) and code != "9":
        return codes | {code: other_side}
    return codes | {code: cause for code, cause in usual.items() if code in rest or code == "0"}


def _read_codes(cells: Cells, study: Study, own_codes: Mapping[str, int]) -> Floats:
    codes = own_codes or USUAL_CODES
    keys = code_keys(cells, codes_for(study.missing, cells.name), own_codes)
    if (other := np.array([bool(key) and key not in codes for key in keys], dtype=bool)).any():
        if len(set(keys)) > MOST_CODES:
            raise cells.error(
                f"{len(set(keys)):,} different values, too many to be codes of events. Is it the right column?"
            )
        advice = _advice(cells, study, keys, {key for key in keys if key and key not in codes})
        cells.refuse(other, "a code that is not known to be an event or censoring", advice)
    return np.array([codes.get(key, np.nan) for key in keys], dtype=np.float64)[cells.codes]


def _advice(cells: Cells, study: Study, keys: list[str], strange: set[str]) -> str:
    """Leaving patients out is advised only for a code that usually means unknown, and with their number."""
    if study.features:  # the study is described, so this is a later table
        return "Use the codes of the training table, and leave the cell blank where the outcome is unknown."
    if name_key(cells.name) != name_key(study.event_column):
        advice = "A competing event is flagged with 1 and 0, or yes and no."
    else:
        labels = [f"{code}={label}" for code, label in cells.table.entry(cells.name).labels.items() if code in keys]
        advice = (
            f"State which codes are events with {setting('events')}, and which are censoring with "
            f"{setting('censored')}. If events compete, name their causes, in the form 1=relapse,2=nrm."
        ) + (f" The column's labels are: {', '.join(labels)}." if labels else "")
    if code := next((code for code in ("9", *USUAL_UNKNOWN_CODES) if code in strange), None):
        count, option = cells.counts[np.array(keys) == code].sum(), setting("missing", f"{cells.name}={code}")
        return f"{advice} If {code} means unknown, {option} leaves those patients out ({count:,})."
    return advice
