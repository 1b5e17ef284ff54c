"""Cross-validation folds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Bools, Ints
from hct.cohort import Cohort
from hct.errors import InputError, setting

LEAST_ROWS = 10  # in the training part of any fold
LEAST_EVENTS = 2


def stratified_folds(cohort: Cohort, count: int, seed: int) -> Ints:
    """Shuffled folds, each with its share of every group's events and censored rows, to within one row.

    Twins stay in one fold. So does each cluster, and there are no more folds than clusters.
    """
    if cohort.twins is not None and cohort.study.cluster_column is None:
        first = np.unique(cohort.twins, return_index=True)[1]
        return stratified_folds(replace(cohort.take(first), twins=None, clusters=None), count, seed)[cohort.twins]
    if cohort.clusters is not None:
        return _clustered_folds(cohort.clusters, cohort.outcomes.cause == 1, count, seed)
    if not 2 <= count <= len(cohort):
        raise InputError(f"{len(cohort)} patients cannot be split into {count} folds. Lower {setting('folds')}.")
    shuffled = np.random.default_rng(seed).permutation(len(cohort))
    groups = pd.factorize(cohort.patients.groups)[0]
    order = shuffled[np.lexsort((groups[shuffled], cohort.outcomes.cause[shuffled]))]
    folds = np.empty(len(cohort), dtype=np.int64)
    folds[order] = np.arange(len(cohort)) % count
    return folds


def _clustered_folds(clusters: Ints, event: Bools, count: int, seed: int) -> Ints:
    """Each cluster, from the largest down, joins the smallest fold. Clusters of one size are dealt by their events."""
    numbers = pd.factorize(clusters)[0]
    sizes = np.bincount(numbers)
    events = np.bincount(numbers, event)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    fold_sizes = np.zeros(min(count, len(sizes)))
    folds = np.empty(len(sizes), dtype=np.int64)
    for cluster in shuffled[np.lexsort((events[shuffled], -sizes[shuffled]))]:
        folds[cluster] = fold_sizes.argmin()
        fold_sizes[folds[cluster]] += sizes[cluster]
    return folds[numbers]


def check_folds(cohort: Cohort, folds: Ints) -> None:
    """Refuse folds that leave too little to train on."""
    for fold in np.unique(folds):
        rows = (folds != fold).sum()
        events = (cohort.outcomes.cause[folds != fold] == 1).sum()
        if rows < LEAST_ROWS or events < LEAST_EVENTS:
            raise InputError(
                f"too few rows for the folds: fold {fold} leaves {rows} patients with {events} events "
                f"(column {cohort.study.event_column!r}) to train on, and a model needs at least {LEAST_ROWS} "
                f"patients and {LEAST_EVENTS} events"
            )
