"""Finding rows that are the same patient, as a bad join leaves them.

Two patients of a coarse table can share their features and outcome by chance, so equal rows are not enough. They count
as one patient only where chance explains neither that pair nor the table's number of such pairs.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from hct.arrays import Bools, Floats, Ints
from hct.cohort.outcomes import Outcomes
from hct.cohort.patients import Cohort, Patients, Step

RARE = 0.1  # a row with fewer twins than this to expect by chance is distinctive
DEPENDENCE = 2  # together, the features predict the outcome better than any one does
SIGNIFICANCE = 1e-3
MOST_COPIES = 1_000  # larger sets of equal rows are judged as if they had this size
LEAST_SETS = 20  # fewer sets of equal rows can have a common factor by chance


def find_patients(patients: Patients, outcomes: Outcomes) -> Ints:
    """Each row's patient, numbered from 0 in the order of their first rows."""
    return _find(patients.features, outcomes)


def without_training_patients(external: Cohort, training: Cohort, by_id: bool) -> Cohort:
    """An external cohort without the patients that the training cohort holds, under the same ID or another."""
    both = (training.outcomes, external.outcomes)
    cause = np.concatenate([outcomes.cause for outcomes in both])
    patient = _find(
        pd.concat([training.patients.features, external.patients.features]),
        Outcomes(np.concatenate([outcomes.time for outcomes in both]), cause > 0, cause),
    )
    seen: Bools = np.isin(patient[len(training) :], patient[: len(training)]) | training.holds(external, by_id=by_id)
    if not seen.any():
        return external
    step = Step("In the training table too", int(seen.sum()), int((~seen).sum()))
    return replace(external.take(~seen), flow=(*external.flow, step))


def _find(features: pd.DataFrame, outcomes: Outcomes) -> Ints:
    profile = pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]
    outcome = _joined(pd.factorize(outcomes.time)[0], outcomes.cause)
    equal = _joined(profile, outcome)  # each row's set of equal rows
    sizes, first = np.bincount(equal), np.unique(equal, return_index=True)[1]
    if sizes.max() == 1:
        return equal
    if len(sizes) >= LEAST_SETS and (copies := np.gcd.reduce(sizes)) > 1:
        people = sizes // copies
    else:
        # The chance that a patient with the same features has the same outcome too. One feature may nearly settle it,
        # as the year of transplant settles the time of censoring, so take the highest chance given any one feature.
        chance = _others(outcome, first, sizes) / len(equal)
        for _, column in features.items():
            values = pd.factorize(column, use_na_sentinel=False)[0]
            chance = np.maximum(chance, _others(_joined(values, outcome), first, sizes) / _others(values, first, sizes))
        people = _people(sizes, _others(profile, first, sizes) * chance)
    return _joined(equal, pd.Series(equal).groupby(equal).cumcount().to_numpy() % people[equal])


def _joined(one: Ints, other: Ints) -> Ints:
    """A number for each distinct pair, from 0 in the order of their first rows."""
    pairs: Ints = pd.factorize(one * (other.max() + 1) + other)[0]
    return pairs


def _others(values: Ints, first: Ints, sizes: Ints) -> Floats:
    """For each set of equal rows: how many other rows share its value.

    A value that no other row has could still have been shared, about as often as the table's other values are.
    """
    others = np.bincount(values)[values[first]] - sizes
    smoothed: Floats = others + (np.count_nonzero(others) + 1) / (len(others) + 1)
    return smoothed


def _people(sizes: Ints, twins: Floats) -> Ints:
    """How many patients each set of equal rows holds, given the twins that chance would give to each."""
    distinctive = twins < RARE
    repeated, by_chance = np.count_nonzero(sizes[distinctive] > 1), DEPENDENCE * twins[distinctive].sum() / 2
    # pdtrc(k - 1, mean) is the Poisson probability of k or more.
    if not repeated or pdtrc(repeated - 1, by_chance) > SIGNIFICANCE:
        is_one = distinctive & (sizes > 2) & (pdtrc(sizes - 2, DEPENDENCE * twins) < SIGNIFICANCE / len(sizes))
        return np.where(is_one, 1, sizes)
    # Common rows, such as those censored at a cut-off, were copied as often as the distinctive ones. Merging them all
    # would leave out real patients and bias every probability, so a common set is one patient only if that is likelier
    # than two.
    copies = sizes[distinctive].mean()
    one = np.bincount(np.minimum(sizes[distinctive], MOST_COPIES), minlength=MOST_COPIES + 1) / distinctive.sum()
    size = np.minimum(sizes, MOST_COPIES)
    is_one = distinctive | (one[size] > twins / copies * np.convolve(one, one)[size])
    return np.where(is_one, 1, np.clip(np.rint(sizes / copies), np.minimum(2, sizes), sizes)).astype(np.int64)
