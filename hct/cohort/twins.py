"""Rows with the same features and outcome. No row is ever deleted for that.

Such twins may be one patient, as a bad join leaves them, so they stay in one fold. In a coarse table most rows have
twins by chance. Those are left alone: holding out all who share their features and outcome would bias validation.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints
from hct.cohort.outcomes import Outcomes
from hct.cohort.patients import Cohort

DEPENDENCE = 2  # features predict the outcome, so there are more twins than independence would give


def with_twins(cohort: Cohort) -> Cohort:
    """The cohort with its twins marked. If chance cannot explain how many there are, intervals go by them too."""
    equal, by_chance = equal_rows(cohort.patients.features, cohort.outcomes)
    is_tied = by_chance < 1
    twins: Ints = pd.factorize(np.where(is_tied, equal, len(equal) + np.arange(len(equal))))[0]
    sizes = np.bincount(twins)
    if not (copies := len(twins) - len(sizes)):
        return cohort
    expected = DEPENDENCE * by_chance[is_tied].sum() / 2
    if (sizes * (sizes - 1) / 2).sum() <= expected + 4 * np.sqrt(expected) + 2:
        return replace(cohort, twins=twins)
    return replace(cohort, twins=twins, copies=copies, clusters=twins if cohort.clusters is None else cohort.clusters)


def equal_rows(features: pd.DataFrame, outcomes: Outcomes) -> tuple[Ints, Floats]:
    """Each row's set of equal rows, and the twins that it would have if outcomes were dealt at random."""
    profile = profiles(features)
    outcome = endings_of(outcomes)
    equal = _joined(profile, outcome)
    size = np.bincount(equal)[equal]
    others = [np.bincount(values)[values] - size for values in (profile, outcome)]
    # A value that no other row has could still have been shared, about as often as the table's other values are.
    with_profile, with_outcome = (count + np.mean(count > 0) for count in others)
    return equal, with_profile * with_outcome / len(equal)


def profiles(features: pd.DataFrame) -> Ints:
    """A number for each distinct row."""
    numbers: Ints = pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]
    return numbers


def endings_of(outcomes: Outcomes) -> Ints:
    """A number for each distinct time and cause."""
    return _joined(pd.factorize(outcomes.time)[0], outcomes.cause)


def _joined(first: Ints, second: Ints) -> Ints:
    """A number for each distinct pair, from 0 in the order of their first rows."""
    pairs: Ints = pd.factorize(first * (second.max() + 1) + second)[0]
    return pairs
