"""Refusing rows that are not one patient each: a row for each visit, interval or endpoint."""

import logging

import numpy as np
import pandas as pd

from hct.arrays import Bools, Ints
from hct.checks.evidence import LEAST_PATIENTS, Column, Evidence, far_fewer, rank_correlation
from hct.cohort.spelling import name_key, quoted
from hct.cohort.twins import profiles
from hct.errors import setting

MOST_ROWS = 20  # of a patient, on average
NEARLY_ALL = 0.95

log = logging.getLogger(__name__)


def check_one_row_each(evidence: Evidence, features: pd.DataFrame, explained: set[str]) -> None:
    """Look for the patients' IDs among the unexplained columns, and point out a column of counts."""
    outcomes = evidence.outcomes
    ending = pd.factorize(outcomes.time + 1j * outcomes.cause)[0]
    profile = profiles(features)
    is_tally = far_fewer(_pairs(profile, ending), _pairs(profile) * _pairs(ending) / max(_pairs(0 * ending), 1))
    for column in (one for one in evidence.others if name_key(one.name) not in explained):
        values = column.levels.max() + 1
        if is_tally and (column.numbers % 1 == 0).all() and column.numbers.min() >= 0 and values > 2:
            log.warning(
                "%s: no two rows are equal, as in a table of counts. If %s counts patients, repeat each row that "
                "often: every row is taken as one patient.",
                evidence.origin.name,
                quoted(column.name),
            )
        may_be_id = (
            values > len(outcomes) / MOST_ROWS and column.levels.min() >= 0 and not (column.numbers % 1 > 0).any()
        )
        if (
            may_be_id
            and _pairs(column.levels) >= LEAST_PATIENTS
            and (sign := _sign(evidence, column, features, ending))
        ):
            raise evidence.origin.refusal(
                column.name,
                f"a patient has several rows: those with the same value here {sign}",
                options=_selection(evidence, column),
                repair="Each patient needs one row, with the features at the transplant and the last time. Only for "
                f"several transplants of one patient, train with {setting('fold_by', column.name)}.",
            )


def keeps_every_patient(evidence: Evidence, kept: Bools) -> bool:
    """Whether a selection of rows only takes one of each patient's, by some column that can be their IDs."""
    return any(
        not _pairs(column.levels[kept] + 1) and np.isin(column.levels, column.levels[kept]).mean() >= NEARLY_ALL
        for column in evidence.others
        if not column.words
    )


def _sign(evidence: Evidence, patient: Column, features: pd.DataFrame, ending: Ints) -> str | None:
    ids, time = patient.levels, evidence.outcomes.time

    def agree(values: Ints) -> bool:
        return _pairs(ids, values) >= NEARLY_ALL * _pairs(ids)

    if agree(ending):
        has_events = _pairs(ids[evidence.outcomes.event]) >= LEAST_PATIENTS
        is_visits = has_events and not agree(profiles(features)) and not rank_correlation(patient.numbers, time) > 0.8
        return "have the same outcome, and other features" if is_visits else None
    for start in evidence.times:
        is_later = start.earlier & (start.values > 0)
        is_continued = np.isin((ids + 1j * start.values)[is_later], ids + 1j * time)
        if start.earlier.mean() >= NEARLY_ALL and is_later.sum() >= LEAST_PATIENTS and is_continued.mean() >= 0.9:
            return f"start in {quoted(start.name)} where another ended"
    # A feature that follows from the column, as an age group does from the age, says nothing.
    steady = [
        name
        for name, values in features.items()
        if agree(pd.factorize(values, use_na_sentinel=False)[0])
        and not rank_correlation(patient.numbers, evidence.column(str(name)).numbers) > 0.8
    ]
    is_rare = bool(steady) and _pairs(profiles(features[steady])) < _pairs(0 * ids) / 4
    return "have the same features, and other outcomes" if is_rare and len(steady) >= features.shape[1] / 2 else None


def _selection(evidence: Evidence, patient: Column) -> str:
    """The advice, if a column of labels names each patient's rows, as one of endpoints does."""
    for column in evidence.others:
        is_named = column.words and np.isnan(column.numbers).all() and column.levels.min() >= 0
        if is_named and not _pairs(patient.levels, column.levels):
            first = list(column.words)[column.levels[0]]
            return (
                f"If they are a patient's endpoints or visits, choose one of {', '.join(column.words)} and leave out "
                f"the other rows, as with {setting('where', f'{column.name}={first}')}."
            )
    return ""


def _pairs(*values: Ints) -> int:
    """How many pairs of rows agree in all of these."""
    sizes = np.unique(np.ravel_multi_index(values, [one.max(initial=0) + 1 for one in values]), return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())
