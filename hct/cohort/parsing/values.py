"""Reading one column as IDs, labels, groups, times or events."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hct.arrays import Floats, Texts
from hct.cohort.parsing.numbers import missing_option, read_numbers, unknown
from hct.cohort.parsing.spelling import label_key, tidy
from hct.cohort.parsing.table import Cells, Table, matches
from hct.cohort.study import NOT_RECORDED

_EVENTS = {
    **dict.fromkeys(("1", "event", "yes", "y", "true"), 1.0),
    **dict.fromkeys(("0", "censoring", "censored", "no", "n", "false"), 0.0),
    "n/a": np.nan,
}


def read_ids(table: Table, name: str) -> Texts:
    """Distinct and as written. Without the column, patients are numbered from 1."""
    if not table.has(name):
        return np.arange(table.start + 1, table.start + len(table) + 1).astype(str).astype(object)
    cells = table.cells(name)
    cells.refuse(
        matches(cells.values, "^(NA)?$"), "no ID", "Give every patient one, and remove rows of notes or totals."
    )
    cells.refuse(
        matches(cells.values, "(?i)^((grand|sub) ?)?totals?:?$"), "a total, not a patient,", "Remove that row."
    )
    values = cells.values
    if matches(values, r"^\d+[.,]0$").all():  # whole numbers that passed through a decimal column
        values = pc.utf8_slice_codeunits(values, 0, -2)
    distinct = pc.dictionary_encode(values).indices.to_numpy()[cells.codes]
    cells.refuse_rows(np.bincount(distinct)[distinct] > 1, "a repeated ID", "Each patient must have one row.")
    ids: Texts = values.to_numpy(zero_copy_only=False)[cells.codes]
    return ids


def read_labels(cells: Cells, missing: Collection[str] = ()) -> pd.Categorical:
    blank = unknown(cells, missing)
    keys = [None if gone else label_key(value) for value, gone in zip(cells.values.to_pylist(), blank, strict=True)]
    return pd.Categorical(pd.array(keys, dtype="str")).take(cells.codes)


def read_groups(cells: Cells, missing: Collection[str], known: Collection[str] = ()) -> Texts:
    """Each group under one name: its spelling in `known`, or else its commonest in this column."""
    blank = unknown(cells, missing)
    names = [NOT_RECORDED if gone else tidy(value) for value, gone in zip(cells.values.to_pylist(), blank, strict=True)]
    uses: Counter[str] = Counter()
    for name, count in zip(names, cells.counts, strict=True):
        uses[name] += int(count)
    preferred: dict[str, str] = {}
    for name in (*known, *sorted(uses, key=lambda name: (-uses[name], name))):
        preferred.setdefault(label_key(name), name)
    return np.array([preferred[label_key(name)] for name in names], dtype=object)[cells.codes]


def read_times(cells: Cells, missing: Collection[str]) -> Floats:
    """NaN where unknown."""
    times = read_numbers(cells, missing).numbers(" Follow-up is the time since the transplant, not a date.")
    if (negative := times < 0).any():
        way_out = missing_option(cells, np.isin(np.arange(len(cells.values)), cells.codes[negative]))
        cells.refuse_rows(negative, "a negative time", f"Correct it or, if it means unknown, {way_out}.")
    return times


def read_events(cells: Cells, missing: Collection[str]) -> Floats:
    """1 for an event, 0 for censoring, NaN where unknown."""
    keys = [label_key(value) for value in cells.values.to_pylist()]
    blank = unknown(cells, missing)
    if (other := ~blank & np.array([key not in _EVENTS for key in keys], dtype=bool)).any():
        cells.refuse(
            other,
            "neither an event (1, yes, true, Event) nor censoring (0, no, false, Censoring)",
            f"Recode it or, to leave these patients out, {missing_option(cells, other)}.",
        )
    return np.where(blank, np.nan, [_EVENTS.get(key, np.nan) for key in keys])[cells.codes]
