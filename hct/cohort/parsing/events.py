"""How follow-up ended: the codes of the event column, and the flags of competing events."""

import re
from collections.abc import Mapping

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study
from hct.cohort.parsing.numbers import FEW_NUMBERS, unknown
from hct.cohort.parsing.spelling import label_key, means_unknown, name_key, quoted
from hct.cohort.parsing.table import ROWS_SHOWN, Cells, Table
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.study import USUAL_UNKNOWN_CODES, Source
from hct.errors import InputError, setting
from hct.options import OutcomeOptions

DEATH_WORDS = ("dead", "died", "deceased", "death")
_FLAGS = {**dict.fromkeys(("1", "yes", "y", "true"), 1), **dict.fromkeys(("0", "no", "n", "false"), 0)}
_WORDS = {
    **dict.fromkeys(("event", *DEATH_WORDS), 1),
    **dict.fromkeys(("censoring", "censored", "no event", "alive", "living"), 0),
}
USUAL_CODES = _FLAGS | _WORDS
_INVERTED_NAMES = r"(is_)?(alive|survived|censor|censored|cnsr)"  # in these columns, 1 may well mean no event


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
    if re.fullmatch(_INVERTED_NAMES, name_key(cells.name)) and present & set(_FLAGS):
        raise cells.error(
            f"by its name, 1 or yes may mean that there was no event. State the codes with {setting('events')} and "
            f"{setting('censored')}."
        )
    if present - set(USUAL_CODES) and all(labels.get(code) in _FLAGS for code in present):
        return {code: _FLAGS[labels[code]] for code in present}, (), "dictionary"
    return {}, (), "convention"


def read_causes(table: Table, study: Study) -> Floats:
    """Each row's cause, 0 for censoring, or NaN where unknown."""
    cells = table.cells(study.event_column)
    causes = _read_codes(cells, codes_for(study.missing, cells.name), study.event_codes or USUAL_CODES, is_flag=False)
    if not study.competing_columns:
        return causes
    flags = [
        _read_codes(table.cells(name), codes_for(study.missing, name), _flag_codes(table, name), is_flag=True)
        for name in study.competing_columns
    ]
    first = len(study.causes) - len(flags) + 1
    columns = np.column_stack([causes, *(flag * cause for cause, flag in enumerate(flags, first))])
    if (twice := (columns > 0).sum(axis=1) > 1).any():
        names = np.array([study.event_column, *study.competing_columns])[columns[twice.argmax()] > 0]
        rows = ", ".join(map(str, table.rows[twice][:ROWS_SHOWN]))
        more = f" and {twice.sum() - ROWS_SHOWN:,} more" if twice.sum() > ROWS_SHOWN else ""
        raise InputError(
            f"{table.name}: {' and '.join(quoted(str(name)) for name in names)} contradict each other, since both are "
            f"flagged in row {rows}{more}. Competing events exclude each other: flag only the one that came first. "
            "A death after a relapse, for example, counts as a relapse."
        )
    # One flagged event rules out the others. Censoring needs every column to say no.
    joined: Floats = np.where((columns > 0).any(axis=1), np.nansum(columns, axis=1), columns.sum(axis=1))
    return joined


def code_key(text: str) -> str:
    """Commas separate the codes of an option, so they do not count within a code."""
    return " ".join(label_key(text).replace(",", " ").split())


def code_keys(cells: Cells, missing: tuple[str, ...]) -> list[str]:
    """One for each distinct value; empty where unknown."""
    texts, blank = cells.values.to_pylist(), unknown(cells, (*missing, "n/a"))
    return ["" if gone or means_unknown(text) else code_key(text) for text, gone in zip(texts, blank, strict=True)]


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


def _flag_codes(table: Table, name: str) -> Mapping[str, int]:
    """Flags are read by the usual codes, or by their own labels where those are such as "No" and "Yes"."""
    labels = {code: code_key(label) for code, label in table.entry(name).labels.items()}
    return USUAL_CODES | {code: USUAL_CODES[label] for code, label in labels.items() if label in USUAL_CODES}


def _read_codes(cells: Cells, missing: tuple[str, ...], codes: Mapping[str, int], is_flag: bool) -> Floats:
    keys = code_keys(cells, missing)
    if (other := np.array([bool(key) and key not in codes for key in keys], dtype=bool)).any():
        strange = sorted({key for key, is_other in zip(keys, other, strict=True) if is_other})
        if len(set(keys)) > 2 * FEW_NUMBERS:
            raise cells.error(
                f"{len(set(keys)):,} different values, too many to be codes of events. Check "
                f"{setting('competing_column' if is_flag else 'event_column')}."
            )
        labels = [f"{code}={label}" for code, label in cells.table.entry(cells.name).labels.items() if code in keys]
        labelled = f" The column's labels are: {', '.join(labels)}." if labels else ""
        advice = (
            "A competing event is flagged with 1 and 0, or yes and no."
            if is_flag
            else f"State which codes are events with {setting('events')}, and which are censoring with "
            f"{setting('censored')}. If events compete, name their causes, in the form 1=relapse,2=nrm.{labelled}"
        )
        if code := next((key for key in strange if key in ("9", *USUAL_UNKNOWN_CODES)), None):
            count = cells.counts[np.array(keys) == code].sum()
            option = setting("missing", f"{cells.name}={code}")
            leave_out = f"If {code} means unknown, training with {option} leaves those patients out ({count:,})."
            advice = f"{leave_out} {advice}" if len(strange) > 1 else leave_out
        cells.refuse(other, "a code that is not known to be an event or censoring", advice)
    return np.array([codes.get(key, np.nan) for key in keys], dtype=np.float64)[cells.codes]
