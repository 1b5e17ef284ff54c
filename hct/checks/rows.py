"""Refusing rows that are not one patient each: a row for each visit, interval or endpoint."""

import logging
from math import comb

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints
from hct.checks.evidence import LEAST_PATIENTS, Column, Evidence, far_fewer, rank_correlation
from hct.cohort.spelling import name_key, quoted
from hct.cohort.twins import endings_of, profiles
from hct.errors import setting

MOST_ROWS = 20  # of a patient, on average
NEARLY_ALL = 0.95

log = logging.getLogger(__name__)


def check_one_row_each(evidence: Evidence, features: pd.DataFrame, explained: set[str]) -> None:
    """Look for the patients' IDs among the unexplained columns."""
    endings = endings_of(evidence.outcomes)
    for column in _unexplained(evidence, explained):
        may_be_id = column.levels.max() + 1 > len(endings) / MOST_ROWS and _pairs(column.levels) >= LEAST_PATIENTS
        if may_be_id and (sign := _sign(evidence, column, features, endings)):
            raise evidence.refusal(
                column.name,
                f"a patient has several rows: those with the same value here {sign}",
                options=_selection(evidence, column),
                repair="Each patient needs one row, with the features at the transplant and the last time. Only for "
                f"several transplants of one patient, train with {setting('fold_by', column.name)}.",
            )


def warn_of_counts(evidence: Evidence, features: pd.DataFrame, explained: set[str]) -> None:
    """In a table of counts no two rows are equal, though chance would make many so."""
    endings = endings_of(evidence.outcomes)
    profile = profiles(features)
    equal_by_chance = _pairs(profile) * _pairs(endings) / max(comb(len(profile), 2), 1)
    if not far_fewer(_pairs(profile, endings), equal_by_chance):
        return
    whole_numbers = (column for column in _unexplained(evidence, explained) if column.numbers.min() >= 0)
    if names := [quoted(column.name) for column in whole_numbers if column.levels.max() > 1]:
        log.warning(
            "%s: no two rows are equal, as in a table of counts. If %s counts patients, repeat each row that often: "
            "every row is taken as one patient.",
            evidence.name,
            " or ".join(names),
        )


def _unexplained(evidence: Evidence, explained: set[str]) -> list[Column]:
    """Without those that have blanks or fractions, which are neither IDs nor counts."""
    columns = (column for column in evidence.others if name_key(column.name) not in explained)
    return [column for column in columns if column.levels.min() >= 0 and not (column.numbers % 1 > 0).any()]


def keeps_every_patient(evidence: Evidence, kept: Bools) -> bool:
    """Whether a selection of rows only takes one of each patient's, by some column that can be their IDs."""
    return any(
        not _pairs(column.levels[kept] + 1) and np.isin(column.levels, column.levels[kept]).mean() >= NEARLY_ALL
        for column in evidence.others
        if not column.words
    )


def _sign(evidence: Evidence, patient: Column, features: pd.DataFrame, endings: Ints) -> str | None:
    """What shows that rows with the same value in this column are one patient's visits, intervals or endpoints."""
    ids = patient.levels
    outcomes = evidence.outcomes

    def is_steady(values: Ints) -> bool:
        return _pairs(ids, values) >= NEARLY_ALL * _pairs(ids)

    def follows_from_column(values: Floats) -> bool:
        """As an age group does from the age."""
        return rank_correlation(patient.numbers, values) > 0.8

    if is_steady(endings):
        has_events = _pairs(ids[outcomes.event]) >= LEAST_PATIENTS
        are_visits = has_events and not is_steady(profiles(features)) and not follows_from_column(outcomes.time)
        return "have the same outcome, and other features" if are_visits else None
    ends = pd.MultiIndex.from_arrays([ids, outcomes.time])
    for start in (time for time in evidence.times if time.earlier.mean() >= NEARLY_ALL):
        starts = pd.MultiIndex.from_arrays([ids, start.values])[start.earlier & (start.values > 0)]
        if len(starts) >= LEAST_PATIENTS and starts.isin(ends).mean() >= 0.9:
            return f"start in {quoted(start.name)} where another ended"
    steady = [name for name in features if is_steady(profiles(features[[name]]))]
    steady = [name for name in steady if not follows_from_column(evidence.column(str(name)).numbers)]
    if len(steady) < features.shape[1] / 2 or _pairs(profiles(features[steady])) >= comb(len(ids), 2) / 4:
        return None  # too few features, or ones that any two patients often share
    return "have the same features, and other outcomes"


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
    sizes = np.unique(
        np.ravel_multi_index(values, [column.max(initial=0) + 1 for column in values]), return_counts=True
    )[1]
    return int((sizes * (sizes - 1) // 2).sum())
