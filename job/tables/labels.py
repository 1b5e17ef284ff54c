"""The labels that statistical programs store with a column."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hct.cohort.dictionary import Entry
from hct.cohort.parsing.dictionaries import describe_entry


def entry_from_labels(
    values: pa.Array, description: str, labels: Mapping[Any, str] | None = None, missing: Collection[Any] = ()
) -> Entry:
    """A column of an SPSS, Stata, SAS or R file, from its label, its value labels and its user-missing codes."""
    codes = [(str(code), label) for code, label in (labels or {}).items() if str(code) != "nan"]
    entry = describe_entry("the file's labels", description, "", "", codes, [str(code) for code in missing])
    # These labels were written for this very column, so its codes for unknown are certain.
    entry = replace(entry, unknown=entry.unknown + entry.perhaps_unknown, perhaps_unknown=())
    # A quantity can have labels too, at its ends: an age of 90 for "90 or older".
    return replace(entry, kind=None) if codes and len(pc.unique(values).drop_null()) > 2 * len(codes) else entry
