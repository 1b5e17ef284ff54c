"""Columns that must be known at the transplant, and are not yet features: conditions, and those to offer."""

from contextlib import suppress

import numpy as np
import pandas as pd

from hct.checks.leaks import column_leaks, later_column, refuse_leaks
from hct.checks.rows import keeps_every_patient
from hct.cohort import Outcomes
from hct.cohort.features import FEW_VALUES
from hct.cohort.horizons import entry_of
from hct.cohort.parsing.conditions import Condition
from hct.cohort.parsing.evidence import drawn_rows, read_evidence
from hct.cohort.parsing.features import describe_feature, read_feature
from hct.cohort.parsing.history import read_history
from hct.cohort.parsing.selection import Criteria, Selection
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.unknowns import codes_for, unknown_codes
from hct.cohort.spelling import keys, name_key
from hct.cohort.study import USUAL_UNKNOWN_CODES, FollowUp
from hct.errors import InputError, setting
from hct.options import StudyOptions

NEGLIGIBLE = 0.01  # of the rows; a condition that removes no more selects nobody by their outcome


def check_conditions(table: Table, follow_up: FollowUp, criteria: Criteria, options: StudyOptions) -> None:
    """Refuse a condition that selects on a later event."""
    conditions = [condition for condition in criteria.conditions if not _is_settled(condition, follow_up, options)]
    if not conditions:
        return
    # The evidence is in the rows that a condition removes. Where those cannot be read, the others must do.
    try:
        history = read_history(table, follow_up, follow_up.history)
    except InputError:
        table = criteria.split(table)[0].table
        history = read_history(table, follow_up, follow_up.history)
    outcomes, is_known = history.outcomes(follow_up.cause_events, follow_up.clock)
    if not (chosen := is_known & drawn_rows(len(table))).any():
        return
    rows = Selection(table, history=history).take(chosen)
    evidence = read_evidence(rows, follow_up, outcomes.take(chosen))
    leaks = {}
    for condition in conditions:
        cells = rows.table.cells(condition.column)
        met = criteria.met(rows.table, condition.text)
        is_known = ~cells.is_blank((*codes_for(criteria.missing, cells.name), *USUAL_UNKNOWN_CODES))
        if keeps_every_patient(evidence, met):
            continue
        if found := later_column(evidence, condition.column, met.astype(np.int64)):
            # Blanks say that an event never happened where it has only a time.
            removed = ~met & (is_known | (found.columns == cells.name))
            if removed.mean() > NEGLIGIBLE:
                leaks[condition.column] = found
    refuse_leaks(table.name, leaks)


def no_features(
    rows: Selection, follow_up: FollowUp, outcomes: Outcomes, reserved: set[str], options: StudyOptions
) -> InputError:
    """It offers the columns that would be accepted."""
    source = rows.table.name
    if options.features is not None:
        return InputError(f"{source}: no feature is left to learn from. List some with {setting('features')}.")
    chosen = drawn_rows(len(outcomes))
    rows = rows.take(chosen)
    values = {}
    for cells in rows.table.readable():
        with suppress(InputError):
            missing = unknown_codes(cells, options.missing)
            column = pd.Series(read_feature(cells, describe_feature(cells.name, cells, missing, options), missing))
            is_identifier = len(column) > FEW_VALUES and column.is_unique and "." not in "".join(cells.texts())
            if name_key(cells.name) not in reserved and column.nunique() > 1 and not is_identifier:
                values[cells.name] = column
    leaks = column_leaks(read_evidence(rows, follow_up, outcomes.take(chosen)), values, pd.DataFrame(values))
    return InputError(
        f"{source} has none of the competition's features, so list yours. From the list below, delete the centre "
        "and anything else that was not known of the patient on the day of the transplant.\n"
        f"{setting('features', ','.join(name for name in values if name not in leaks))}"
    )


def _is_settled(condition: Condition, follow_up: FollowUp, options: StudyOptions) -> bool:
    """A least follow-up is left to the check of the entry, and a time before the entry is known by then."""
    if name_key(condition.column) in keys(options.allow_leaky):
        return True
    if condition.comparison in ("=", "!="):
        return False
    if name_key(condition.column) == name_key(follow_up.time_column):
        return condition.comparison.startswith(">")
    entry = entry_of(options.entry, follow_up.time_unit)
    return entry is not None and (condition.is_on_dates or float(condition.value.strip("'\" ")) <= entry.time * 1.01)
