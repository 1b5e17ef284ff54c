"""Refusing features that come from after the transplant, or whose values nearly give away the outcome."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Outcomes
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.parsing import Table
from hct.cohort.parsing.columns import keys
from hct.cohort.parsing.selection import split_rows
from hct.cohort.parsing.spelling import name_key, quoted
from hct.errors import InputError, setting
from hct.inspection.timing import after_transplant
from hct.metrics import concordance

SAMPLE = 2_000
TOO_GOOD = 0.8  # a concordance or an AUC, less its sampling error, that no single baseline feature reaches
MANY_VALUES = 20
MIN_COPIES = 10
LEAST_CAUSE_EVENTS = 50


def refuse_study_leaks(table: Table, cohort: Cohort, allowed: Collection[str]) -> None:
    """Check a training table's features, established scores and subgroups: by their names, and by their values."""
    study = cohort.study
    names = dict.fromkeys(one.name for one in (*study.features, *study.established, *study.subgroups))
    later = after_transplant(split_rows(table, study)[0].table, study, names)
    columns = cohort.patients.features.assign(**{str(name): column for name, column in cohort.established.items()})
    refuse_leaks(table.name, columns, cohort.outcomes, allowed, later)


def refuse_leaks(
    source: str,
    features: pd.DataFrame,
    outcomes: Outcomes,
    allowed: Collection[str],
    known: Mapping[str, str] | None = None,
) -> None:
    """Refuse the features that give away the outcome, and those `known` to: each of these comes with its reason."""
    rows = np.random.default_rng(0).permutation(len(outcomes))[:SAMPLE]
    sample, exempt = outcomes.take(rows), keys(allowed)
    # With competing events, a column may give away any one of them.
    causes = [sample.cause_specific(cause) for cause in range(1, sample.cause.max() + 1) if sample.cause.max() > 1]
    judged = [sample, *(cause for cause in causes if cause.event.sum() >= LEAST_CAUSE_EVENTS)]
    leaks = {name: reason for name, reason in (known or {}).items() if name_key(name) not in exempt}
    for name, column in features.iloc[rows].items():
        reasons = filter(None, map(partial(leak, column), judged))
        if name not in leaks and name_key(str(name)) not in exempt and (reason := next(reasons, None)):
            leaks[str(name)] = reason
    for name in leaks.keys() & set(features.columns):
        if name_key(name) in YEAR_COLUMNS:
            # Follow-up ends on one day for all who are censored, so the year gives their times away.
            raise InputError(
                f"{source}: the year of transplant {quoted(name)} {leaks[name]}, as it does when censoring is coded as "
                f"the event. Check what the event's codes mean ({setting('events')}, {setting('censored')}). If they "
                "are right, leave the year out of the features."
            )
    if leaks:
        listed = "; ".join(f"{quoted(name)} {reason}" for name, reason in leaks.items())
        raise InputError(
            f"{source}: a feature gives away the outcome: {listed}. A model that uses it would look excellent and "
            "fail on new patients. Leave it out or, if it really is known on the day of the transplant, pass "
            f"{setting('allow_leaky', ','.join(leaks))}."
        )


def leak(column: pd.Series, outcomes: Outcomes) -> str | None:
    """How a column gives away the outcome, if it does. The rows must be in random order."""
    levels = pd.factorize(column, use_na_sentinel=False)[0].astype(np.int64)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        known = column.notna().to_numpy()
        values = column.to_numpy(np.float64)
        if reason := _number_leak(values[known], outcomes.take(known)):
            return reason
        if levels.max() >= MANY_VALUES:
            levels = np.where(known, 1 + np.searchsorted(np.quantile(values[known], [0.2, 0.4, 0.6, 0.8]), values), 0)
    return _level_leak(levels, outcomes)


def _number_leak(values: Floats, outcomes: Outcomes) -> str | None:
    copies = values == outcomes.time
    if len(np.unique(values[copies])) >= MIN_COPIES and copies.mean() >= 0.25:
        return f"equals the time for {copies.mean():.0%} of the patients who have it"
    if (score := concordance(outcomes, values)) is not None:
        score = max(score, 1 - score)
        if _too_good(score, int(outcomes.event.sum())):
            return f"alone has a concordance of {score:.2f}"
    return None


def _level_leak(levels: Ints, outcomes: Outcomes) -> str | None:
    """Test a column of categories: labels, integer codes, or the fifths of a quantity. Blank is a category too."""
    event = outcomes.event
    rarer = min(int(event.sum()), int((~event).sum()))
    if rarer:
        auc = float(roc_auc_score(event, _held_out_means(levels, event.astype(np.float64))))
        if _too_good(auc, rarer):
            return f"alone tells events from censoring with an AUC of {auc:.2f}"
        if patients := _decisive_level(levels, event):
            return f"has one value that settles the outcome of {patients / len(event):.0%} of the patients"
    score = concordance(outcomes, _held_out_means(levels, -rankdata(outcomes.time)))
    if score is not None and _too_good(score, int(event.sum())):
        return f"alone has a concordance of {score:.2f}"
    return None


def _too_good(score: float, count: int) -> bool:
    """With `count` patients in the rarer class, the standard error near TOO_GOOD is about 0.25 / sqrt(count)."""
    return bool(score - 0.5 / np.sqrt(max(count, 1)) >= TOO_GOOD)


def _held_out_means(levels: Ints, target: Floats) -> Floats:
    """Score each category on half of the rows, and give that score to its rows in the other half.

    Scored on its own rows, a column with many small categories would look perfect.
    """
    centred = target - target.mean()
    half = np.arange(len(levels)) % 2
    size = 2 * (int(levels.max()) + 1)
    sums, counts = np.bincount(2 * levels + half, centred, size), np.bincount(2 * levels + half, minlength=size)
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
