"""Columns whose values nearly give away the outcome."""

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints
from hct.checks.evidence import auc, lower_limit
from hct.cohort import Outcomes
from hct.cohort.features import FEW_VALUES
from hct.metrics import concordance

SAMPLE = 2_000
TOO_GOOD = 0.8  # a concordance or an AUC, less its sampling error, that no single baseline feature reaches
LEAST_CAUSE_EVENTS = 50


def giveaway(column: pd.Series, outcomes: Outcomes, is_one_cause: bool = False) -> str | None:
    """How a column gives away the outcome or one of its causes, if it does.

    `is_one_cause` says that the outcome leaves out other ways in which follow-up can end.
    """
    rows = np.random.default_rng(0).permutation(len(outcomes))[:SAMPLE]
    column = column.iloc[rows]
    outcomes = outcomes.take(rows)
    reason = _cause_leak(column, outcomes) if is_one_cause else _leak(column, outcomes)
    if outcomes.cause.max() > 1:
        for cause in range(1, outcomes.cause.max() + 1):
            if not reason and (outcomes.cause == cause).sum() >= LEAST_CAUSE_EVENTS:
                reason = _cause_leak(column, outcomes.cause_specific(cause))
    return reason


def _cause_leak(column: pd.Series, outcomes: Outcomes) -> str | None:
    """Among the levels that can have the cause, as only a malignant disease can relapse.

    If nearly all of those do have it, the levels are its consequence, and every row counts.
    """
    levels = pd.factorize(column, use_na_sentinel=False)[0]
    able = (np.bincount(levels, outcomes.event) > 0)[levels]
    is_class = levels.max() < FEW_VALUES and able.any() and outcomes.event[able].mean() < TOO_GOOD
    return _leak(column[able], outcomes.take(able)) if is_class else _leak(column, outcomes)


def _leak(column: pd.Series, outcomes: Outcomes) -> str | None:
    """The rows must be in random order."""
    levels = pd.factorize(column, use_na_sentinel=False)[0].astype(np.int64)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        known = column.notna().to_numpy()
        values = column.to_numpy(np.float64)
        score = concordance(outcomes.take(known), values[known])
        if score is not None and (reason := _concordance_leak(max(score, 1 - score), outcomes.event[known])):
            return reason
        if levels.max() >= FEW_VALUES:
            levels = np.where(known, 1 + np.searchsorted(np.quantile(values[known], [0.2, 0.4, 0.6, 0.8]), values), 0)
    return _level_leak(levels, outcomes)


def _concordance_leak(score: float, event: Bools) -> str | None:
    return f"alone has a concordance of {score:.2f}" if lower_limit(score, int(event.sum())) >= TOO_GOOD else None


def _level_leak(levels: Ints, outcomes: Outcomes) -> str | None:
    """Test a column of categories: labels, integer codes, or the fifths of a quantity. Blank is a category too."""
    event = outcomes.event
    rarer = min(int(event.sum()), int((~event).sum()))
    if rarer:
        area = auc(event, _held_out_means(levels, event.astype(np.float64)))
        if lower_limit(area, rarer) >= TOO_GOOD:
            return f"alone tells events from censoring with an AUC of {area:.2f}"
        if patients := _decisive_level(levels, event):
            return f"has one value that settles the outcome of {patients / len(event):.0%} of the patients"
    ranks = np.sort(outcomes.time).searchsorted(outcomes.time).astype(np.float64)
    score = concordance(outcomes, _held_out_means(levels, -ranks))
    return None if score is None else _concordance_leak(score, event)


def _held_out_means(levels: Ints, target: Floats) -> Floats:
    """Score each category on half of the rows, and give that score to its rows in the other half.

    Scored on the same rows, a column with many small categories would look perfect.
    """
    centred = target - target.mean()
    half = np.arange(len(levels)) % 2
    size = 2 * (int(levels.max()) + 1)
    sums = np.bincount(2 * levels + half, centred, size)
    counts = np.bincount(2 * levels + half, minlength=size)
    means: Floats = (sums / (counts + 1))[2 * levels + 1 - half]
    return means


def _decisive_level(levels: Ints, event: Bools) -> int:
    """The size of a level that holds a third of one outcome and none of the other, far beyond chance; else 0.

    Death in remission is such a column: it says nothing of most patients, and everything of the rest.
    """
    sizes = np.bincount(levels)
    for outcome in (event, ~event):
        agree = np.bincount(levels[outcome], minlength=len(sizes))
        by_chance = outcome.mean() ** sizes
        decisive = (agree >= 0.995 * sizes) & (agree >= outcome.sum() / 3) & (by_chance < 1e-12)
        # Where one outcome is the rule, a low-risk or high-risk class can be free of the other.
        if outcome.mean() <= 0.8 and decisive.any():
            return int(sizes[decisive].max())
    return 0
