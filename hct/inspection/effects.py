"""Each important feature's effect on the predicted probability: partial dependence (Friedman, 2001).

A sample of training patients is predicted with the feature set to each of its levels, or to points along its range,
and everything else as it is. The means describe the model. They are associations, and not what a treatment would do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

from hct.arrays import Floats
from hct.cohort import Cohort, Feature, Patients
from hct.cohort.averaging import replaced
from hct.disclosure import FEWEST_SHOWN
from hct.record import Record

FEATURES = 8
SAMPLE = 80  # patients
MOST_LEVELS = 12
QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)


class EffectPoint(Record):
    label: str  # the level or the value, in words
    value: float | None  # of a number
    patients: int | None  # training patients who have this level; None along a range
    risks: tuple[tuple[float, ...], ...]  # [causes, horizons]: the mean predicted probability of that event


class Effect(Record):
    feature: str
    title: str
    kind: Literal["levels", "range"]
    points: tuple[EffectPoint, ...]  # two or more; a range's are ascending


@dataclass(frozen=True)
class _Grid:
    """The values at which one feature is tried."""

    feature: Feature
    values: list[str] | list[float]
    counts: list[int] | None  # None along a range


def feature_effects(
    probabilities: Callable[[Patients], Floats], cohort: Cohort, risk: Floats, names: Sequence[str]
) -> tuple[Effect, ...]:
    """The effects of the first FEATURES of `names` that have two values to show.

    `probabilities` gives [patients, 1 + causes, horizons]. The sample is spread evenly over the patients' `risk`, so
    that its mean prediction is close to the whole cohort's.
    """
    features, by_name = cohort.patients.features, {feature.name: feature for feature in cohort.study.features}
    candidates = (_grid(by_name[name], features[name]) for name in names)
    grids = list(islice((grid for grid in candidates if len(grid.values) > 1), FEATURES))
    if not grids or not cohort.study.horizons:
        return ()
    size = min(SAMPLE, len(cohort))
    sample = np.argsort(risk, kind="stable")[((np.arange(size) + 0.5) * len(cohort) / size).astype(np.int64)]
    starts = np.cumsum([0, *(len(grid.values) for grid in grids)])
    tried = cohort.patients.take(np.tile(sample, starts[-1]))
    point, changed = np.repeat(np.arange(starts[-1]), size), tried.features.copy()
    for grid, start in zip(grids, starts, strict=False):
        choice = np.where((point >= start) & (point < start + len(grid.values)), point - start, -1)
        changed[grid.feature.name] = replaced(changed[grid.feature.name], grid.values, choice)
    found = probabilities(replace(tried, features=changed))[:, 1:]
    means = found.reshape(starts[-1], size, *found.shape[1:]).mean(axis=1)
    return tuple(_effect(grid, means[start:]) for grid, start in zip(grids, starts, strict=False))


def _grid(feature: Feature, column: pd.Series) -> _Grid:
    counts = column.value_counts()
    if feature.kind == "number" and len(counts) > MOST_LEVELS:
        known = np.sort(column.dropna().to_numpy())
        if len(known) < 2 * FEWEST_SHOWN:
            return _Grid(feature, [], None)
        points = np.quantile(known, QUANTILES, method="inverted_cdf")
        points = points.clip(known[FEWEST_SHOWN - 1], known[-FEWEST_SHOWN])
        digits = 2 - int(np.floor(np.log10(np.ptp(points) or 1)))
        return _Grid(feature, np.unique(points.round(digits)).tolist(), None)
    counts = counts[counts >= FEWEST_SHOWN].iloc[:MOST_LEVELS]
    if feature.kind == "number":
        counts = counts.sort_index()
    else:  # in the dictionary's order, if there is one
        places = {label: place for place, label in enumerate(feature.labels)}
        counts = counts.loc[sorted(counts.index, key=lambda label: places.get(label, len(places)))]
    return _Grid(feature, counts.index.tolist(), counts.tolist())


def _effect(grid: _Grid, means: Floats) -> Effect:
    values: Sequence[str | float] = grid.values
    points = tuple(
        EffectPoint(
            label=grid.feature.in_words(value),
            value=None if isinstance(value, str) else value,
            patients=None if grid.counts is None else grid.counts[place],
            risks=tuple(map(tuple, means[place].tolist())),
        )
        for place, value in enumerate(values)
    )
    kind: Literal["levels", "range"] = "range" if grid.counts is None else "levels"
    return Effect(feature=grid.feature.name, title=grid.feature.title, kind=kind, points=points)
