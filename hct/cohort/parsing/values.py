"""Reading one column as IDs or labels."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hct.arrays import Texts
from hct.cohort.parsing.limits import MAX_GROUPS
from hct.cohort.parsing.table import Cells, Table, matches
from hct.cohort.spelling import label_key, tidy


def read_ids(table: Table, name: str) -> Texts:
    """Distinct and as written. Without the column, patients are numbered from 1."""
    if not table.has(name):
        return np.arange(table.start + 1, table.start + len(table) + 1).astype(str).astype(object)
    cells = table.cells(name)
    values = cells.values
    cells.refuse(matches(values, "^(NA)?$"), "no ID", "Give every patient one, and remove rows of notes or totals.")
    cells.refuse(matches(values, "(?i)^((grand|sub) ?)?totals?:?$"), "a total, not a patient,", "Remove that row.")
    if matches(values, r"^\d+[.,]0$").all():  # whole numbers that passed through a decimal column
        values = pc.utf8_slice_codeunits(values, 0, -2)
    distinct = pc.dictionary_encode(values).indices.to_numpy()[cells.codes]
    cells.refuse_rows(np.bincount(distinct)[distinct] > 1, "a repeated ID", "Each patient must have one row.")
    ids: Texts = values.to_numpy(zero_copy_only=False)[cells.codes]
    return ids


def with_codes(cells: Cells, labels: Mapping[str, str]) -> Cells:
    """The cells, with each of the `labels` in words replaced by its code.

    Where some label is also a code, as when 1 stands for "2", a plain number is taken as a code.
    """
    by_words = {key: code for code, words in labels.items() if (key := label_key(words)) != code}
    if by_words.keys() & labels.keys():
        by_words = {words: code for words, code in by_words.items() if not re.fullmatch(r"-?[\d.]+", words)}
    if not by_words:
        return cells
    texts = [by_words.get(label_key(text), text) for text in cells.values.to_pylist()]
    return replace(cells, values=pa.array(texts, pa.string()))


def read_labels(cells: Cells, missing: Collection[str] = ()) -> pd.Categorical:
    known = [None if gone else key for key, gone in zip(cells.keys, cells.unknown(missing), strict=True)]
    places = {key: place for place, key in enumerate(sorted({key for key in known if key is not None}))}
    codes = np.array([-1 if key is None else places[key] for key in known], dtype=np.int32)[cells.codes]
    make_type = _label_type if len(places) <= MAX_GROUPS else _label_type.__wrapped__  # long lists are not kept
    return pd.Categorical.from_codes(codes, dtype=make_type(tuple(places)), validate=False)


@lru_cache(maxsize=4096)
def _label_type(categories: tuple[str, ...]) -> pd.CategoricalDtype:
    """Cached, because making one takes longer than predicting a patient."""
    return pd.CategoricalDtype(pd.Index(categories, dtype="str"))


def commonest_spellings(cells: Cells, missing: Collection[str], least: int = 1) -> dict[str, str]:
    """Each label that at least `least` rows have, and the way in which most of them spell it."""
    uses: Counter[str] = Counter()
    for value, count, gone in zip(cells.values.to_pylist(), cells.counts, cells.unknown(missing), strict=True):
        if not gone:
            uses[tidy(value)] += int(count)
    spellings: dict[str, str] = {}
    rows: Counter[str] = Counter()
    for text in sorted(uses, key=lambda text: (-uses[text], text)):
        spellings.setdefault(label_key(text), text)
        rows[label_key(text)] += uses[text]
    return {key: spellings[key] for key in sorted(spellings) if rows[key] >= least}
