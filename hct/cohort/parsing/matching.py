"""Tables that give one value for each ID of another: folds and submissions."""

import logging

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.checks.accounting import require_events
from hct.cohort import Cohort, Outcomes
from hct.cohort.conventions import ID_COLUMN
from hct.cohort.parsing.cohorts import at_risk
from hct.cohort.parsing.columns import id_and_group
from hct.cohort.parsing.follow_up import describe_follow_up
from hct.cohort.parsing.groupings import group_names
from hct.cohort.parsing.history import read_history
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.selection import Selection
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.parsing.unknowns import unknown_codes
from hct.cohort.parsing.values import read_ids, read_labels
from hct.cohort.spelling import ROWS_SHOWN, id_key, name_key, quoted
from hct.errors import InputError, setting
from hct.options import OutcomeOptions

FOLD_COLUMN = "fold"
PREDICTION_COLUMN = "prediction"

log = logging.getLogger(__name__)


def parse_folds(table: Table, cohort: Cohort) -> Ints:
    """Each patient's fold, numbered from 0 in the order of the file's labels. Rows for other IDs are ignored."""
    id_cells, cells = _id_and_value(table, cohort.study.id_column, FOLD_COLUMN)
    rows = _rows_of(cohort.patients.ids, id_cells, "fold")
    labels = read_labels(cells)
    cells.refuse_rows((labels.codes < 0) & np.isin(np.arange(len(table)), rows), "no fold", "Give every patient one.")
    labels = labels.take(rows).remove_unused_categories()
    if len(labels.categories) < 2:
        raise cells.error("every patient is in the same fold, and cross-validation needs at least two.")
    in_order = sorted(labels.categories, key=lambda label: (len(label), label))  # 2 before 10
    folds: Ints = labels.reorder_categories(in_order).codes.astype(np.int64)
    if cohort.twins is not None and cohort.copies and cohort.study.cluster_column is None:
        together = folds[np.unique(cohort.twins, return_index=True)[1]][cohort.twins]
        if moved := np.count_nonzero(together != folds):
            log.warning(
                "%s: %d rows join the fold of an equal row, which could be the same patient.", table.name, moved
            )
        return pd.factorize(together, sort=True)[0].astype(np.int64)
    if cohort.clusters is not None and pd.Series(folds).groupby(cohort.clusters).nunique().max() > 1:
        raise cells.error(
            f"patients with the same {quoted(cohort.study.cluster_column or '')} are in different folds, which "
            f"{setting('fold_by')} forbids. Give only one of the two."
        )
    return folds


def parse_scored(solution: Table, submission: Table, columns: OutcomeOptions) -> tuple[Outcomes, Texts, Floats]:
    """Outcomes, groups and predictions of the solution's patients whose outcomes are known."""
    id_column, group = id_and_group(solution, columns)
    follow_up = describe_follow_up(solution, columns)
    ids = read_ids(solution, id_column)
    history = read_history(solution, follow_up, follow_up.outcome_events)
    known, outcomes = at_risk(Selection(solution, history=history, is_training=True), follow_up, None)
    require_events(known.dataset(follow_up), follow_up, outcomes)
    kept = np.isin(solution.rows, known.table.rows)
    missing = {group: unknown_codes(solution.cells(group), columns.missing)} if group else {}
    groups = group_names(solution, group, missing, solution.entry(group or "").labels)

    id_cells, cells = _id_and_value(submission, id_column, PREDICTION_COLUMN)
    rows = _rows_of(ids[kept], id_cells, "prediction")
    foreign = ~_index(read_ids(submission, id_cells.name)).isin(_index(ids))
    id_cells.refuse_rows(foreign, f"an ID that is not in {solution.name}", "The two files must hold the same patients.")
    reading = read_numbers(cells)
    cells.refuse(~reading.is_number, "not a number", "Give every patient a finite prediction.")
    return outcomes, groups[kept], reading.numbers()[rows]


def _id_and_value(table: Table, id_column: str, value_column: str) -> tuple[Cells, Cells]:
    if not table.has(id_column) and table.has(ID_COLUMN):
        id_column = ID_COLUMN
    others = [name for name in table.names if name and name_key(name) != name_key(id_column)]
    if table.has(id_column) and len(others) == 1:
        value_column = others[0]
    table.require([id_column, value_column], f"It needs the columns {id_column} and {value_column}.")
    return table.cells(id_column), table.cells(value_column)


def _index(ids: Texts) -> pd.Index:
    return pd.Index([id_key(text) for text in ids], dtype=object)


def _rows_of(wanted: Texts, id_cells: Cells, what: str) -> Ints:
    present = _index(read_ids(id_cells.table, id_cells.name))
    id_cells.refuse_rows(present.duplicated(keep=False), "a repeated ID", "Each patient must have one row.")
    rows = present.get_indexer(_index(wanted))
    if len(absent := wanted[rows < 0]):
        raise InputError(
            f"{id_cells.table.name}, column {quoted(id_cells.name)}: no {what} for {len(absent):,} of {len(wanted):,} "
            f"patients, first the IDs {', '.join(map(quoted, absent[:ROWS_SHOWN]))}. Add a row for each."
        )
    return rows.astype(np.int64)
