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

TRAINED_ON = "In the training table too"
DEPENDENCE = 2  # features predict the outcome, so there are more twins than independence would give
RARE = 0.1  # twins by chance, below which an equal row in another table is taken for the same patient


def with_twins(cohort: Cohort) -> Cohort:
    """The cohort with its twins marked. If chance cannot explain how many there are, intervals go by them too."""
    equal, by_chance = _equal_rows(cohort.patients.features, cohort.outcomes)
    is_tied = by_chance < 1
    twins: Ints = pd.factorize(np.where(is_tied, equal, len(equal) + np.arange(len(equal))))[0]
    sizes = np.bincount(twins)
    if not (copies := len(twins) - len(sizes)):
        return cohort
    expected = DEPENDENCE * by_chance[is_tied].sum() / 2
    if (sizes * (sizes - 1) / 2).sum() <= expected + 4 * np.sqrt(expected) + 2:
        return replace(cohort, twins=twins)
    return replace(cohort, twins=twins, copies=copies, clusters=twins if cohort.clusters is None else cohort.clusters)


def without_training_patients(external: Cohort, training: Cohort, by_id: bool) -> Cohort:
    """An external cohort without the patients that the training cohort holds.

    IDs alone cannot tell, since two files may both count from 1, so the features must match as well. Under another ID,
    the features and the outcome must match where chance makes that rare.
    """
    both = (training, external)
    features = pd.concat([cohort.patients.features for cohort in both], ignore_index=True)
    cause = np.concatenate([cohort.outcomes.cause for cohort in both])
    time = np.concatenate([cohort.outcomes.time for cohort in both])
    equal, by_chance = _equal_rows(features, Outcomes(time, cause > 0, cause))
    old, new = slice(len(training)), slice(len(training), None)
    seen = np.isin(equal[new], equal[old]) & (by_chance[new] < RARE)
    if seen.sum() <= DEPENDENCE * by_chance[new][by_chance[new] < RARE].sum():
        seen[:] = False
    if by_id:
        same = _joined(pd.factorize(np.concatenate([cohort.patients.ids for cohort in both]))[0], _profiles(features))
        seen |= np.isin(same[new], same[old])
    return external.without(seen, TRAINED_ON)


def _equal_rows(features: pd.DataFrame, outcomes: Outcomes) -> tuple[Ints, Floats]:
    """Each row's set of equal rows, and the twins that it would have if outcomes were dealt at random."""
    profile, outcome = _profiles(features), _joined(pd.factorize(outcomes.time)[0], outcomes.cause)
    equal = _joined(profile, outcome)
    size = np.bincount(equal)[equal]
    others = [np.bincount(values)[values] - size for values in (profile, outcome)]
    # A value that no other row has could still have been shared, about as often as the table's other values are.
    with_profile, with_outcome = (count + np.mean(count > 0) for count in others)
    return equal, with_profile * with_outcome / len(equal)


def _profiles(features: pd.DataFrame) -> Ints:
    profiles: Ints = pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]
    return profiles


def _joined(one: Ints, other: Ints) -> Ints:
    """A number for each distinct pair, from 0 in the order of their first rows."""
    pairs: Ints = pd.factorize(one * (other.max() + 1) + other)[0]
    return pairs
