"""Whether a table holds the patients that a model was trained on, told without storing anything about one of them.

Each patient's features and outcome are hashed to one of several sums, and to a sign. Two tables' sums then correlate
in proportion to the patients that they share (a count sketch: Charikar, Chen and Farach-Colton, 2002). Every sum mixes
about ten patients, so hundreds of shared patients stand out from the noise and a single one does not.
"""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hct.arrays import Ints
from hct.cohort import Cohort
from hct.record import Record

PATIENTS_PER_SUM = 10
MOST_SUMS = 4_096
EVIDENT = 4.5  # standard deviations; unrelated tables pass this about 3 times in a million


class Fingerprint(Record):
    digest: str  # of all patients together, in any order
    sums: tuple[int, ...]
    alike: float  # the share of patients who equal another by chance, as happens in a coarse table


def fingerprint(cohort: Cohort) -> Fingerprint:
    hashes = _hashes(cohort)
    distinct, counts = np.unique(hashes, return_counts=True)
    sums = _sums(distinct, int(np.clip(len(distinct) // PATIENTS_PER_SUM, 1, MOST_SUMS)))
    return Fingerprint(digest=_digest(hashes), sums=tuple(sums.tolist()), alike=counts[counts > 1].sum() / len(hashes))


def overlap(cohort: Cohort, training: Fingerprint, training_patients: int) -> int:
    """About how many of the cohort's patients are training patients; 0 if chance could explain what is seen."""
    hashes = _hashes(cohort)
    if _digest(hashes) == training.digest:
        return len(cohort)
    distinct = np.unique(hashes)
    theirs = np.array(training.sums)
    shared = int(_sums(distinct, len(theirs)) @ theirs)
    noise = np.sqrt(len(distinct) * np.mean(theirs**2.0))
    by_chance = 2 * training.alike * len(hashes)
    return min(shared, len(cohort), training_patients) if shared > by_chance + EVIDENT * noise else 0


def _hashes(cohort: Cohort) -> NDArray[np.uint64]:
    """Sorted. Numbers are taken in single precision, so that saving the table in another format changes nothing."""
    outcomes = pd.DataFrame({"time": cohort.outcomes.time, "cause": cohort.outcomes.cause})
    rows = pd.concat([cohort.patients.features, outcomes], axis="columns", ignore_index=True)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("float").columns, np.float32))
    return np.sort(pd.util.hash_pandas_object(rows, index=False).to_numpy())


def _digest(hashes: NDArray[np.uint64]) -> str:
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()


def _sums(hashes: NDArray[np.uint64], count: int) -> Ints:
    signs = np.where(hashes >> np.uint64(63), 1, -1)
    return np.bincount(((hashes >> np.uint64(16)) % np.uint64(count)).astype(np.int64), signs, count).astype(np.int64)
