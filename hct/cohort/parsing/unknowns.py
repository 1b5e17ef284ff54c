"""Which codes of a column mean unknown, and which look as if they did."""

from collections.abc import Iterator, Mapping
from itertools import compress

import numpy as np

from hct.cohort.features import FEW_VALUES
from hct.cohort.parsing.limits import MAX_LEVELS
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.table import Cells
from hct.cohort.patients import SuspectCode
from hct.cohort.spelling import label_key, name_key, quoted
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.errors import setting

Missing = Mapping[str, tuple[str, ...]]  # column -> the codes that mean unknown

EVERY_COLUMN = "*"
NEIGHBOURS = 5  # distinct values that show what is usual near a code
SPIKE = 5  # a code this many times as common as each of its neighbours is no measurement


def codes_for(missing: Missing, name: str) -> tuple[str, ...]:
    key = name_key(name)
    return tuple(code for column, codes in missing.items() if name_key(column) == key for code in codes)


def unknown_codes(cells: Cells, missing: Missing, is_time: bool = False) -> tuple[str, ...]:
    """The codes for unknown of a training column, from the user and the dictionary."""
    entry = cells.entry
    codes = list(codes_for(missing, cells.name))
    if entry.has_unread_codes and np.isfinite(read_numbers(cells).distinct).any():
        raise cells.error(
            f"its codes cannot be read from {entry.source}. Write them there as in 0, Alive | 1, Dead, or give each "
            "code a row with its Value and Label."
        )
    for code in (*codes, *missing.get(EVERY_COLUMN, ())):
        if "," in code and label_key(code) not in cells.keys:
            raise cells.error(f"no cell holds {quoted(code)}. Give {setting('missing')} one code at a time.")
    if EVERY_COLUMN in missing and not is_time and _has_few_values(cells):
        codes += missing[EVERY_COLUMN]
    if not codes and (asked := [code for code in entry.doubtful if code in cells.keys]):
        raise cells.error(
            f"{entry.source} contradicts itself on whether the code {', '.join(asked)} means unknown. Correct it, or "
            f"state each code that does with {setting('missing', f'{cells.name}=CODE')}."
        )
    codes += entry.unknown
    for code in entry.perhaps_unknown:
        # Follow-up grows, so a time that is out of range today may be a real one in a later table.
        may_apply = not is_time or code in cells.keys
        if may_apply and is_no_measurement(cells, code, (*codes, *entry.perhaps_unknown)):
            codes.append(code)
    return tuple(dict.fromkeys(codes))


def suspect_codes(cells: Cells, missing: tuple[str, ...], is_label: bool) -> Iterator[SuspectCode]:
    """The usual codes for unknown that a column holds, though nobody declared them or gave them another meaning."""
    numbers = read_numbers(cells, missing).distinct
    is_among_words = is_label and np.isfinite(numbers).sum() == 1
    for code in USUAL_UNKNOWN_CODES:
        patients = int(cells.counts[numbers == float(code)].sum())
        if not patients or code in cells.entry.labels:
            continue
        if is_among_words or is_no_measurement(cells, code, (*missing, *USUAL_UNKNOWN_CODES)):
            yield SuspectCode(cells.name, code, patients)


def is_no_measurement(cells: Cells, code: str, other_codes: tuple[str, ...]) -> bool:
    """Whether a code stands apart from the column's other values.

    An age of 99 lies far beyond the other ages, and a Karnofsky score of 99 is off the scale's steps. A haemoglobin of
    99 lies among its neighbours and is no more common than they are, so it is a measurement.
    """
    try:
        value = float(code)
    except ValueError:
        return True
    patients = (read_numbers(cells).by_row == value).sum()
    numbers = read_numbers(cells, (code, *other_codes)).by_row
    others, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(others) <= FEW_VALUES:  # a stray value beside the code does not make it a step of the scale
        others = others[counts > patients / 20]
        counts = counts[counts > patients / 20]
    if not len(others):
        return True
    distances = np.abs(others - value)
    nearest = np.argsort(distances)[:NEIGHBOURS]
    if len(others) <= FEW_VALUES and counts.sum() >= 5 * len(others):
        return value - 1 not in others
    if not others[0] < value < others[-1] and (distances.min() > np.ptp(others[nearest]) or value < 0 <= others[0]):
        return True
    return bool(patients >= SPIKE * counts[nearest].max())


def _has_few_values(cells: Cells) -> bool:
    if len(cells.values) > MAX_LEVELS:  # too many to be other spellings of a few
        return False
    return len(set(compress(cells.keys, ~cells.unknown()))) <= FEW_VALUES
