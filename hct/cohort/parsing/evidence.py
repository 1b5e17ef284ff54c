"""Every column of a table as typed values, for the checks. None of them need be described, or even readable."""

from contextlib import suppress

import numpy as np

from hct.arrays import Bools
from hct.checks.evidence import Column, Evidence
from hct.cohort import Outcomes
from hct.cohort.clock import DAYS
from hct.cohort.features import FEW_VALUES
from hct.cohort.parsing.dates import is_date
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.selection import Selection
from hct.cohort.parsing.table import Cells
from hct.cohort.parsing.times import read_with_start
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.parsing.values import read_labels
from hct.cohort.spelling import code_key, name_key
from hct.cohort.study import FollowUp
from hct.errors import InputError

SAMPLE = 20_000  # rows
BLOCK = 100  # neighbouring rows are drawn together, since a patient's rows usually are neighbours


def drawn_rows(rows: int) -> Bools:
    blocks = np.random.default_rng(0).permutation(rows // BLOCK + 1)
    return blocks[np.arange(rows) // BLOCK] <= SAMPLE // BLOCK


def read_evidence(rows: Selection, follow_up: FollowUp, outcomes: Outcomes) -> Evidence:
    columns = {name_key(cells.name): _column(cells, follow_up) for cells in rows.table.readable()}
    return Evidence(rows.table.name, rows.table.rows, rows.is_training, follow_up, rows.history, columns, outcomes)


def _column(cells: Cells, follow_up: FollowUp) -> Column:
    missing = codes_for(follow_up.missing, cells.name)
    numbers = read_numbers(cells, missing).by_row
    if follow_up.dates and (any(map(is_date, cells.values[:3].to_pylist())) or not np.isnan(numbers).all()):
        with suppress(InputError):
            start, days = read_with_start(cells.table, follow_up, cells.name).days
            numbers = (days - start) / DAYS[follow_up.time_unit or "days"]
    if len(cells.values) > FEW_VALUES:
        return Column(cells.name, cells.entry.description, np.where(cells.is_blank(), -1, cells.codes), numbers, {})
    labels = read_labels(cells, (*missing, "unknown"))
    words = {code: code_key(cells.entry.labels.get(code, code)) for code in labels.categories}
    return Column(cells.name, cells.entry.description, labels.codes.astype(np.int64), numbers, words)
