"""Each feature's effect on the predicted probability, as accumulated local effects (Apley and Zhu, 2020).

Only patients who have a value are asked what a step away from it would change: a neighbouring value of a number, or
the commonest category. The steps are added up, and centred on the cohort's mean. So no value is put on patients who
never had it. The effects describe the model. They are associations, and not what a treatment would do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints
from hct.cohort import Cohort, Feature, Patients
from hct.disclosure import FEWEST_SHOWN, Disclosure
from hct.evaluation import Estimate
from hct.evaluation.observed import observed_risks
from hct.members.averaging import replaced
from hct.record import Record
from hct.threads import each

FEATURES = 100  # a wider table's are chosen by their importance
AT_ONCE = 10  # features, which bounds the memory
SAMPLE = 40  # patients for each step
MOST_LEVELS = 12
QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)


class EffectPoint(Record):
    label: str  # the level or the value, in words
    value: float | None  # of a number
    patients: int  # in training, who have this level or are nearest to this value
    risks: tuple[tuple[float, ...], ...]  # [causes, horizons]: the probability of that event
    # [causes, horizons]: half the width of the interval of these patients' own observed risk; None if they have none.
    # The model cannot know their risk better than that without borrowing from others.
    reaches: tuple[tuple[float | None, ...], ...]


class Effect(Record):
    feature: str
    title: str
    kind: Literal["levels", "range"]
    points: tuple[EffectPoint, ...]  # two or more; a number's are ascending


@dataclass(frozen=True)
class _Grid:
    """The values at which one feature is tried, and the steps between them."""

    feature: Feature
    values: list[str] | list[float]
    place: Ints  # each patient's among the values; -1 for none
    is_range: bool

    @property
    def counts(self) -> Ints:
        return np.bincount(self.place + 1, minlength=len(self.values) + 1)[1:]

    def steps(self) -> list[tuple[int, int, Ints]]:
        """From which value to which, and the patients who are asked. Each step starts where an earlier one ended."""
        places = range(len(self.values))
        if self.feature.is_quantity:
            return [(to - 1, to, np.flatnonzero((self.place == to) | (self.place == to - 1))) for to in places[1:]]
        usual = int(self.counts.argmax())
        return [(usual, to, np.flatnonzero(self.place == to)) for to in places if to != usual]


def feature_effects(
    probabilities: Callable[[Patients], Floats], cohort: Cohort, predicted: Floats, names: Sequence[str]
) -> tuple[Effect, ...]:
    """The effects of the first FEATURES of `names` that have two values to show.

    `probabilities` gives [patients, 1 + causes, horizons], and `predicted` holds the same for the cohort.
    """
    features, by_name = cohort.patients.features, {feature.name: feature for feature in cohort.study.features}
    candidates = (_grid(by_name[name], features[name]) for name in names)
    grids = list(islice((grid for grid in candidates if len(grid.values) > 1), FEATURES))
    if not grids or not cohort.study.horizons:
        return ()
    batches = (grids[start : start + AT_ONCE] for start in range(0, len(grids), AT_ONCE))
    return tuple(effect for some in batches for effect in _effects(probabilities, cohort, predicted, some))


def _effects(
    probabilities: Callable[[Patients], Floats], cohort: Cohort, predicted: Floats, grids: Sequence[_Grid]
) -> list[Effect]:
    steps = [
        (grid, start, end, _spread(rows, predicted[:, 1, -1])) for grid in grids for start, end, rows in grid.steps()
    ]
    tried = cohort.patients.take(np.concatenate([np.tile(rows, 2) for *_, rows in steps]))
    changed = tried.features.copy()
    for grid in grids:
        choices = [np.repeat(ends if own is grid else [-1, -1], len(rows)) for own, *ends, rows in steps]
        changed[grid.feature.name] = replaced(changed[grid.feature.name], grid.values, np.concatenate(choices))
    found = probabilities(replace(tried, features=changed))[:, 1:]
    parts = np.split(found, np.cumsum([2 * len(rows) for *_, rows in steps])[:-1])
    levels = {grid.feature.name: np.zeros((len(grid.values), *found.shape[1:])) for grid in grids}
    for (grid, start, end, rows), part in zip(steps, parts, strict=True):
        own = levels[grid.feature.name]
        own[end] = own[start] + (part[len(rows) :] - part[: len(rows)]).mean(axis=0)
    mean = predicted[:, 1:].mean(axis=0)
    return each(lambda grid: _effect(cohort, grid, levels[grid.feature.name], mean), grids)


def _spread(rows: Ints, risk: Floats) -> Ints:
    """A sample that is spread evenly over these patients' risk."""
    size = min(SAMPLE, len(rows))
    return rows[np.argsort(risk[rows], kind="stable")[((np.arange(size) + 0.5) * len(rows) / size).astype(np.int64)]]


def _grid(feature: Feature, column: pd.Series) -> _Grid:
    counts = column.value_counts()
    if feature.is_quantity and len(counts) > MOST_LEVELS:
        known = np.sort(column.dropna().to_numpy())
        if len(known) < 2 * FEWEST_SHOWN:
            return _Grid(feature, [], np.full(len(column), -1), True)
        points = np.quantile(known, QUANTILES, method="inverted_cdf")
        points = points.clip(known[FEWEST_SHOWN - 1], known[-FEWEST_SHOWN])
        points = np.unique(points.round(2 - int(np.floor(np.log10(np.ptp(points) or 1)))))
        nearest = ((points[1:] + points[:-1]) / 2).searchsorted(column.to_numpy())
        return _Grid(feature, points.tolist(), np.where(column.isna(), -1, nearest), True)
    values = counts[counts >= FEWEST_SHOWN].index[:MOST_LEVELS].tolist()
    places = {label: place for place, label in enumerate(feature.labels)}  # in the dictionary's order, if there is one
    values.sort(key=None if feature.kind == "number" else lambda label: places.get(label, len(places)))
    return _Grid(feature, values, pd.Index(values).get_indexer(pd.Index(column.astype(object))).astype(np.int64), False)


def _effect(cohort: Cohort, grid: _Grid, levels: Floats, mean: Floats) -> Effect:
    risks = (mean + levels - np.average(levels, axis=0, weights=grid.counts)).clip(0, 1)
    values: Sequence[str | float] = grid.values
    points = tuple(
        EffectPoint(
            label=grid.feature.in_words(value),
            value=None if isinstance(value, str) else value,
            patients=int(grid.counts[place]),
            risks=tuple(map(tuple, risks[place].tolist())),
            reaches=_reaches(cohort, np.flatnonzero(grid.place == place)),
        )
        for place, value in enumerate(values)
    )
    kind: Literal["levels", "range"] = "range" if grid.is_range else "levels"
    return Effect(feature=grid.feature.name, title=grid.feature.title, kind=kind, points=points)


def _reaches(cohort: Cohort, rows: Ints) -> tuple[tuple[float | None, ...], ...]:
    """A width tells of the observed risk, so it is withheld where that would be."""
    rule = Disclosure(cohort.study.exact_counts)
    outcomes = cohort.outcomes.take(rows)
    horizons = cohort.study.horizon_times

    def reach(cause: int, horizon: float, risk: Estimate | None) -> float | None:
        events = int(((outcomes.cause == cause) & (outcomes.time <= horizon)).sum())
        if risk is None or risk.low is None or risk.high is None or not rule.shows_risk(events, len(rows)):
            return None
        return (risk.high - risk.low) / 2

    return tuple(
        tuple(reach(cause, *pair) for pair in zip(horizons, observed_risks(cohort, horizons, cause, rows), strict=True))
        for cause in range(1, cohort.study.cause_count + 1)
    )
