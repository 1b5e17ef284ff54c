"""The flags of events: which of their codes mean that an event came, and which that it did not."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hct.arrays import Floats
from hct.cohort import conventions
from hct.cohort.parsing.table import Cells
from hct.cohort.parsing.unknowns import Missing, codes_for, unknown_codes
from hct.cohort.spelling import DEATH_WORDS, FLAG_CODES, USUAL_CODES, code_key, means_unknown, name_key, quoted
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.errors import InputError, setting

MOST_CODES = 40
# In these columns, 1 may well mean no event. Small tables have too few values to show it.
_NO_EVENT = r"(alive|survived|cens|censor|censored|censoring|cnsr)"
_INVERTED_NAMES = rf"(is_)?{_NO_EVENT}(_.*)?|.*_{_NO_EVENT}|(event|relapse|disease|progression).free"
_INVERTED_DESCRIPTIONS = r"(patient |still )?(alive|censored)( at [a-z -]+)?\??"


def unknown_flags(cells: Cells, time_column: str, missing: Missing) -> tuple[str, ...]:
    """A flag's codes for unknown. Beside an interval of CIBMTR's, a flag of 0 and 1 has 99 for that."""
    is_registry_flag = set(_code_keys(cells, ())) <= {"", "0", "1", conventions.UNKNOWN_FLAG}
    by_convention = is_registry_flag and conventions.is_interval(name_key(time_column))
    return unknown_codes(cells, missing) or ((conventions.UNKNOWN_FLAG,) if by_convention else ())


def describe_codes(
    cells: Cells, missing: tuple[str, ...], stated: Sequence[tuple[str, int]], advice: str
) -> dict[str, int]:
    """Each code's cause, or 0 for none; empty if the usual codes are read. A code may be `stated` by its label."""
    present = set(_code_keys(cells, missing, [code_key(code) for code, _ in stated])) - {""}
    codes = _stated_codes(cells, present, stated) if stated else _unstated_codes(cells, present, advice)
    if clash := sorted(set(map(code_key, missing)) & set(codes)):
        raise cells.error(f"the code {quoted(clash[0])} has a meaning, and is in {setting('missing')} too.")
    read_flag(cells, {cells.name: missing}, codes, advice)
    return codes


def read_flag(cells: Cells, missing: Missing, described: Mapping[str, int], advice: str = "") -> Floats:
    """Each row's cause, or 0, or NaN where unknown. Without `advice`, this is a later table."""
    codes = described or USUAL_CODES
    keys = _code_keys(cells, codes_for(missing, cells.name), described)
    if (other := np.array([bool(key) and key not in codes for key in keys], dtype=bool)).any():
        if len(set(keys)) > MOST_CODES:
            raise cells.error(
                f"{len(set(keys)):,} different values, too many to be codes of events. Is it the right column?"
            )
        way_out = _leaving_out(cells, keys, codes) + advice + _labels_in_words(cells, keys)
        later = "Use the codes of the training table, and leave the cell blank where it is unknown."
        cells.refuse(other, "a code that is not known to be an event or censoring", way_out if advice else later)
    return np.array([codes.get(key, np.nan) for key in keys], dtype=np.float64)[cells.codes]


def _code_keys(cells: Cells, missing: tuple[str, ...], stated: Collection[str] = ()) -> list[str]:
    """One for each distinct value; empty where unknown. A stated code, such as an unknown cause of death, counts."""
    keys = map(code_key, cells.values.to_pylist())
    blank = cells.unknown((*missing, "n/a"))
    return [
        key if key in stated or not (gone or means_unknown(key)) else "" for key, gone in zip(keys, blank, strict=True)
    ]


def _stated_codes(cells: Cells, present: set[str], stated: Sequence[tuple[str, int]]) -> dict[str, int]:
    by_label = {code_key(label): code for code, label in cells.entry.labels.items()}
    by_label = {str(FLAG_CODES[code]): code for code in sorted(present & FLAG_CODES.keys())} | by_label  # 0 for no
    codes: dict[str, int] = {}
    for code, cause in stated:
        key = code_key(code) if code_key(code) in present else by_label.get(code_key(code), code_key(code))
        if codes.setdefault(key, cause) != cause:
            raise InputError(f"The code {quoted(code)} of {quoted(cells.name)} is given two meanings.")
    if not present & set(codes):
        raise cells.error(f"no row has the code {quoted(stated[0][0])}. Check its spelling.")
    if 0 in codes.values() and any(codes.values()):
        return codes
    # Only one side was stated. A single other code is the other side, and so are the usual codes for it.
    other_side = int(not any(codes.values()))
    rest = present - {*codes, "9", *USUAL_UNKNOWN_CODES}
    usual = (code for code in (*rest, "0") if USUAL_CODES.get(code) == other_side)
    return dict.fromkeys(sorted({*usual, *(rest if len(rest) == 1 else ())}), other_side) | codes


def _unstated_codes(cells: Cells, present: set[str], advice: str) -> dict[str, int]:
    labels = {code: code_key(label) for code, label in cells.entry.labels.items() if code_key(label) != code}
    by_name = re.fullmatch(_INVERTED_NAMES, name_key(cells.name))
    by_description = re.fullmatch(_INVERTED_DESCRIPTIONS, code_key(cells.entry.description))
    if (by_name or by_description) and {labels.get(code, code) for code in present} & set(FLAG_CODES):
        raise cells.error(f"by its name or description, 1 or yes may mean that there was no event. {advice}")
    if all(FLAG_CODES.get(label, -1) == FLAG_CODES.get(code) for code, label in labels.items() if code in present):
        return {}
    understood = {code: meaning for code, label in labels.items() if (meaning := _meaning(label)) is not None}
    if not understood:
        raise cells.error(f"its labels are not understood. {advice}{_labels_in_words(cells, present)}")
    # Beside one that is understood, 0 and 1 are read as usual. "Relapse" beside "Dead" may be another event.
    usual = {code: FLAG_CODES[code] for code in present - set(understood) if code in FLAG_CODES}
    return {code: meaning for code, meaning in usual.items() if meaning not in understood.values()} | understood


def _meaning(label: str) -> int | None:
    if (known := conventions.endpoint(name_key(label))) and name_key(known.event) == name_key(label):
        return 1
    return USUAL_CODES.get(label)


def _labels_in_words(cells: Cells, present: Collection[str]) -> str:
    """A label that speaks of death raises a question. It settles nothing."""
    labels = {code: label for code, label in cells.entry.labels.items() if code in present}
    if not labels:
        return ""
    listed = f" The column's labels are: {', '.join(f'{code}={label}' for code, label in labels.items())}."
    deaths = [code for code, label in labels.items() if set(code_key(label).split()) & {*DEATH_WORDS, "expired"}]
    if len(deaths) != 1 or len(labels) != 2:
        return listed
    options = f"{setting('events', deaths[0])} {setting('censored', *labels.keys() - deaths)}"
    return f"{listed} If {quoted(labels[deaths[0]])} is the event, that is {options}."


def _leaving_out(cells: Cells, keys: list[str], known: Collection[str]) -> str:
    """That is advised only for a code that usually means unknown, and with the number of patients."""
    if code := next((code for code in ("9", *USUAL_UNKNOWN_CODES) if code in keys and code not in known), None):
        count = cells.counts[np.array(keys) == code].sum()
        option = setting("missing", f"{cells.name}={code}")
        return f"If {code} means unknown, {option} makes the event unknown for those patients ({count:,}). "
    return ""
