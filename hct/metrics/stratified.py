"""The headline score: concordance within groups, less its spread between them."""

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.cohort import Outcomes
from hct.metrics.pairs import concordance

# A concordance on d events has a standard error near 0.29 / sqrt(d): 0.065 here, and mostly noise below.
MIN_EVENTS = 20


def strata(outcomes: Outcomes, groups: Texts) -> Ints:
    """Assign the patients to the strata of the score.

    Each group with at least MIN_EVENTS events is a stratum, and the other groups share the last one. If even together
    they have too few events, they join the group that has the fewest. So every patient counts, and no stratum is
    mostly noise.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up.
    groups : array of str
        Each patient's group.

    Returns
    -------
    array of int
        Each patient's stratum, numbered from 0 in order of the groups' names.
    """
    codes, _ = pd.factorize(groups, sort=True)
    events = np.bincount(codes, weights=outcomes.event)
    large = events >= MIN_EVENTS
    stratum = np.cumsum(large, dtype=np.int64) - 1
    stands_alone = events[~large].sum() >= MIN_EVENTS or not large.any()
    stratum[~large] = large.sum() if stands_alone else events[large].argmin()
    return stratum[codes]


def stratified_score(outcomes: Outcomes, risk: Floats, strata: Ints) -> float | None:
    """Compute the score: the mean of the strata's concordances minus their population standard deviation.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up.
    risk : array of float
        Each patient's risk. Higher means an earlier event.
    strata : array of int
        Each patient's stratum, from `strata`.

    Returns
    -------
    float or None
        Higher is better. A stratum without comparable pairs is left out, and the score is None when all are.
    """
    by_stratum = (strata == stratum for stratum in np.unique(strata))
    concordances = [concordance(outcomes.take(rows), risk[rows]) for rows in by_stratum]
    values = [value for value in concordances if value is not None]
    return float(np.mean(values) - np.std(values)) if values else None
