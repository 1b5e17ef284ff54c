"""How follow-up ended: the codes of the event column, and the flags of competing events."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study, conventions
from hct.cohort.parsing.numbers import unknown
from hct.cohort.parsing.spelling import label_key, means_unknown, name_key, quoted
from hct.cohort.parsing.table import Cells, Table, rows_in_words
from hct.cohort.parsing.unknowns import Missing, codes_for
from hct.cohort.study import USUAL_UNKNOWN_CODES, FollowUp, Source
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
_FLAG_ADVICE = "A competing event is flagged with 1 and 0, or yes and no."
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
    return _unstated_codes(cells, present, f"State the codes with {setting('events')} and {setting('censored')}.")


def describe_flag(cells: Cells, missing: tuple[str, ...], stated: str | None, entry: str) -> dict[str, int]:
    """The codes of a flag of the history. `stated` has those for the event and, after a slash, those for none."""
    present = {key for key in code_keys(cells, missing) if key}
    advice = f"State the codes for the event and for none, as in {setting('history', f'{entry}=YES/NO')}."
    if stated:
        by_label = {code_key(label): code for code, label in cells.table.entry(cells.name).labels.items()}
        is_one_code = code_key(stated) in (*present, *by_label)
        yes, _, no = (stated, "", "") if is_one_code else stated.partition("/")
        codes = _stated_codes(OutcomeOptions(events=(yes,), censored=(no,)), by_label, present)[0]
        if not any(codes.get(code) for code in present):
            raise cells.error(f"no row has {quoted(yes)}, which is in {setting('history')}. Check its spelling.")
        rest = present - {*codes, "9", *USUAL_UNKNOWN_CODES}
        codes |= dict.fromkeys(rest if len(rest) == 1 and not no else (), 0)
        advice += f" Declare a code for unknown with {setting('missing', f'{cells.name}=CODE')}."
    else:
        codes = _unstated_codes(cells, present, advice)[0]
    read_flag(cells, {cells.name: missing}, codes, advice)
    return codes


def _unstated_codes(cells: Cells, present: set[str], advice: str) -> tuple[dict[str, int], tuple[str, ...], Source]:
    entry = cells.table.entry(cells.name)
    labels = {code: code_key(label) for code, label in entry.labels.items() if code_key(label) != code}
    is_inverted = re.fullmatch(_INVERTED_NAMES, name_key(cells.name)) or re.fullmatch(
        _INVERTED_DESCRIPTIONS, label_key(entry.description)
    )
    if is_inverted and {labels.get(code, code) for code in present} & set(_FLAGS):
        raise cells.error(f"by its name or description, 1 or yes may mean that there was no event. {advice}")
    if not labels.keys() & present:
        return {}, (), "convention"
    understood = {code: meaning for code, label in labels.items() if (meaning := _meaning(label)) is not None}
    # Beside one that is understood, 0 and 1 are read as usual. "Relapse" beside "Dead" may be another event.
    usual = {code: _FLAGS[code] for code in present - set(understood) if code in _FLAGS and understood}
    codes = {code: meaning for code, meaning in usual.items() if meaning not in understood.values()} | understood
    if not codes:
        raise cells.error(f"its labels are not understood. {advice}{_labels_in_words(cells, present)}")
    return codes, (), "dictionary"


def _meaning(label: str) -> int | None:
    if (known := conventions.endpoint(name_key(label))) and name_key(known.event) == name_key(label):
        return 1
    return USUAL_CODES.get(label)


def _labels_in_words(cells: Cells, present: Collection[str]) -> str:
    """A label that speaks of death raises a question. It settles nothing."""
    labels = {code: label for code, label in cells.table.entry(cells.name).labels.items() if code in present}
    if not labels:
        return ""
    listed = f" The column's labels are: {', '.join(f'{code}={label}' for code, label in labels.items())}."
    deaths = [code for code, label in labels.items() if set(code_key(label).split()) & {*DEATH_WORDS, "expired"}]
    if len(deaths) != 1 or len(labels) != 2:
        return listed
    options = f"{setting('events', deaths[0])} {setting('censored', *labels.keys() - deaths)}"
    return f"{listed} If {quoted(labels[deaths[0]])} is the event, that is {options}."


def has_only_registry_codes(cells: Cells) -> bool:
    """Whether a column is coded as CIBMTR codes its flags: 0, 1 and 99."""
    return set(code_keys(cells, ())) <= {"", "0", "1", conventions.UNKNOWN_FLAG}


def flag_codes(cells: Cells, missing: tuple[str, ...]) -> dict[str, int]:
    """The codes of a competing event's flag by their labels, such as 1 "No" and 2 "Yes"; none if they have none."""
    return _unstated_codes(cells, {key for key in code_keys(cells, missing) if key}, _FLAG_ADVICE)[0]


def read_causes(table: Table, follow_up: FollowUp) -> Floats:
    """Each row's cause, 0 for censoring, or NaN where unknown."""
    is_later_table = isinstance(follow_up, Study)
    advice = (
        f"State which codes are events with {setting('events')}, and which are censoring with {setting('censored')}. "
        "If events compete, name their causes, in the form 1=relapse,2=nrm."
    )
    names = (follow_up.event_column, *follow_up.competing_columns)
    first = len(follow_up.causes) - len(names) + 2
    columns = np.column_stack(
        [
            read_flag(
                table.cells(names[0]), follow_up.missing, follow_up.event_codes, "" if is_later_table else advice
            ),
            *(
                cause
                * read_flag(table.cells(name), follow_up.missing, follow_up.flag_codes.get(name, {}), _FLAG_ADVICE)
                for cause, name in enumerate(names[1:], first)
            ),
        ]
    )
    if (twice := (columns > 0).sum(axis=1) > 1).any():
        both = " and ".join(quoted(name) for name, flag in zip(names, columns[twice.argmax()], strict=True) if flag > 0)
        raise InputError(
            f"{table.name}: {both} contradict each other, since both are flagged in "
            f"{rows_in_words(table.rows[twice])}. Competing events exclude each other. If each has a time of its own, "
            f"state them with {setting('history')} and {setting('outcome')}, and the one that came first counts."
        )
    # One flagged event rules out the others. Censoring needs every column to say no.
    joined: Floats = np.where((columns > 0).any(axis=1), np.nansum(columns, axis=1), columns.sum(axis=1))
    return joined


def meanings(cells: Cells, own_codes: Mapping[str, int], happened: bool) -> set[str]:
    """A column's codes for an event, or for censoring, in words where they have labels."""
    codes, labels = own_codes or USUAL_CODES, cells.table.entry(cells.name).labels
    present = [code for code in code_keys(cells, (), codes) if code in codes]
    return {code_key(labels.get(code, code)) for code in present if bool(codes[code]) == happened}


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


def read_flag(cells: Cells, missing: Missing, own_codes: Mapping[str, int], advice: str = "") -> Floats:
    """Each row's cause, or 0, or NaN where unknown. Without `advice`, this is a later table."""
    codes = own_codes or USUAL_CODES
    keys = code_keys(cells, codes_for(missing, cells.name), own_codes)
    if (other := np.array([bool(key) and key not in codes for key in keys], dtype=bool)).any():
        if len(set(keys)) > MOST_CODES:
            raise cells.error(
                f"{len(set(keys)):,} different values, too many to be codes of events. Is it the right column?"
            )
        way_out = advice + _labels_in_words(cells, keys) + _leaving_out(cells, keys, codes)
        later = "Use the codes of the training table, and leave the cell blank where it is unknown."
        cells.refuse(other, "a code that is not known to be an event or censoring", way_out if advice else later)
    return np.array([codes.get(key, np.nan) for key in keys], dtype=np.float64)[cells.codes]


def _leaving_out(cells: Cells, keys: list[str], known: Collection[str]) -> str:
    """That is advised only for a code that usually means unknown, and with the number of patients."""
    if code := next((code for code in ("9", *USUAL_UNKNOWN_CODES) if code in keys and code not in known), None):
        count, option = cells.counts[np.array(keys) == code].sum(), setting("missing", f"{cells.name}={code}")
        return f" If {code} means unknown, {option} leaves those patients out ({count:,})."
    return ""
