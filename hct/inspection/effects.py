"""Each feature's effect on the predicted probability, as accumulated local effects (Apley and Zhu, 2020).

Only patients who have a value are asked what a step away from it would change: a neighbouring value of a number, or
the commonest category. The steps are added up, and centred on the cohort's mean. So no value is put on patients who
never had it. The effects describe the model. They are associations, and not what a treatment would do.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Feature, Patients
from hct.cohort.horizons import main_horizon
from hct.disclosure import FEWEST_SHOWN, Disclosure
from hct.evaluation import Estimate
from hct.evaluation.observed import observed_risks
from hct.members.averaging import BATCH_CELLS, replaced
from hct.record import Record

FEATURES = 100  # a wider table's are chosen by their importance
FIRST_ASKED = 30  # patients for each step
MOST_ASKED = 640
# More are asked until a risk at the main horizon has this sampling error, which keeps it within a point of what
# asking everybody would give.
STANDARD_ERROR = 0.0035
TOO_FEW = 1.5  # times as many patients as were asked. Where another horizon needs more, its risks are withheld
MOST_LEVELS = 12
UNCHANGED = -1  # in place of a column or a value: the patient stays as recorded
QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)

Reaches = tuple[tuple[float | None, ...], ...]


class EffectPoint(Record):
    label: str  # the level or the value, in words
    value: float | None  # of a number
    patients: int  # in training, who have this level or are nearest to this value
    risks: tuple[tuple[float | None, ...], ...]  # [causes, horizons]; always known at the main horizon
    # [causes, horizons]: half the width of the interval of these patients' observed risk; None if they have none.
    # The model cannot know their risk better than that without borrowing from others.
    reaches: Reaches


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
    place: NDArray[np.int8]  # each patient's among the values; -1 for none
    is_range: bool  # whether a place is only the value that is nearest to the patient's

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.place + 1, minlength=len(self.values) + 1)[1:]

    def steps(self, by_risk: Ints) -> Iterator[tuple[int, int, Ints]]:
        """From which value to which, and who could be asked, in the order of `by_risk`.

        Each step starts where an earlier one ended.
        """
        place = self.place[by_risk]
        if self.feature.is_quantity:
            for end in range(1, len(self.values)):
                yield end - 1, end, by_risk[(place == end) | (place == end - 1)]
            return
        usual = int(self.counts.argmax())
        for end in range(len(self.values)):
            if end != usual:
                yield usual, end, by_risk[place == end]


@dataclass(frozen=True)
class _Step:
    """A move from one of a feature's values to another."""

    grid: _Grid
    start: int
    end: int
    candidates: Ints  # who could be asked, by their risk


@dataclass(frozen=True)
class _Question:
    step: _Step
    patients: Ints


class FeatureValues:
    """The part of the effects that needs no model: each feature's values, and the `reaches` of each value.

    Each is worked out once, when it is first asked for.
    """

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._features = {feature.name: feature for feature in cohort.study.features}
        self._grids: dict[str, _Grid] = {}
        self._reaches: dict[str, list[Reaches]] = {}

    def grid(self, name: str) -> _Grid:
        if name not in self._grids:
            self._grids[name] = _grid(self._features[name], self.cohort.patients.features[name])
        return self._grids[name]

    def reaches(self, name: str) -> list[Reaches]:
        """By value."""
        if name not in self._reaches:
            grid = self.grid(name)
            place = grid.place[self._by_time]
            holders = (self._by_time[place == value] for value in range(len(grid.values)))
            self._reaches[name] = [_reaches(self.cohort, rows) for rows in holders]
        return self._reaches[name]

    @cached_property
    def _by_time(self) -> Ints:
        """Patients who come in this order are quick to estimate a risk from."""
        return np.argsort(self.cohort.outcomes.time, kind="stable")


@dataclass(frozen=True)
class RelativeEffects:
    """How the risk differs between each feature's values, before its level is known."""

    values: FeatureValues
    levels: dict[str, Floats]  # by feature, [values, causes, horizons]

    def centred_on(self, predicted: Floats) -> tuple[Effect, ...]:
        """`predicted` is the cohort's [patients, 1 + causes, horizons]."""
        if not self.levels:
            return ()
        mean = predicted[:, 1:].mean(axis=0)
        return tuple(
            _effect(self.values.grid(name), levels, mean, self.values.reaches(name))
            for name, levels in self.levels.items()
        )


def relative_effects(
    probabilities: Callable[[Patients], Floats], values: FeatureValues, risk: Floats, names: Sequence[str]
) -> RelativeEffects:
    """The effects of the first FEATURES of `names` that have two values to show.

    `probabilities` gives [patients, 1 + causes, horizons], and `risk` is a risk score of the cohort of `values`.
    """
    cohort = values.cohort
    study = cohort.study
    candidates = (grid for grid in map(values.grid, names) if len(grid.values) > 1)
    grids = list(islice(candidates, FEATURES))
    if not grids or not study.horizons:
        return RelativeEffects(values, {})
    by_risk = np.argsort(risk, kind="stable")
    steps = [_Step(grid, *step) for grid in grids for step in grid.steps(by_risk)]
    horizon = study.horizon_times.index(main_horizon(study.horizon_times, study.time_unit))
    changes = _mean_changes(probabilities, cohort.patients, steps, horizon)

    levels = {grid.feature.name: np.zeros((len(grid.values), *changes[0].shape)) for grid in grids}
    for step, change in zip(steps, changes, strict=True):
        level = levels[step.grid.feature.name]
        level[step.end] = level[step.start] + change
    return RelativeEffects(values, levels)


def _mean_changes(
    probabilities: Callable[[Patients], Floats], patients: Patients, steps: Sequence[_Step], horizon: int
) -> list[Floats]:
    """For each step, [causes, horizons]. A few patients are asked, and more where their answers differ.

    That goes by the main horizon. At another, a change for which too few were asked is NaN.
    """
    lots = np.random.default_rng(0).random(len(patients))
    questions = [_Question(step, _draw(step.candidates, FIRST_ASKED, lots)) for step in steps]
    first_answers = _changes(probabilities, patients, questions)
    further = []
    for question, answers in zip(questions, first_answers, strict=True):
        needed = _patients_needed(question.step, answers[:, :, horizon])
        drawn = _draw(question.step.candidates, needed, lots)
        further.append(_Question(question.step, np.setdiff1d(drawn, question.patients)))
    by_step = first_answers
    if any(len(question.patients) for question in further):
        further_answers = _changes(probabilities, patients, further)
        by_step = [np.concatenate(both) for both in zip(first_answers, further_answers, strict=True)]
    means = [answers.mean(axis=0) for answers in by_step]
    for step, first, answers, mean in zip(steps, first_answers, by_step, means, strict=True):
        for other in range(mean.shape[1]):
            needed = min(_patients_needed(step, first[:, :, other]), len(step.candidates))
            if other != horizon and needed > TOO_FEW * len(answers):
                mean[:, other] = np.nan
    return means


def _draw(by_risk: Ints, size: int, lots: Floats) -> Ints:
    """A sample that is stratified by risk: of each stratum, the patient with the lowest lot.

    All steps use the same lots, and so they ask many of the same patients.
    """
    if len(by_risk) <= size:
        return by_risk
    edges = np.arange(size + 1) * len(by_risk) // size
    their_lots = lots[by_risk]
    lowest = np.minimum.reduceat(their_lots, edges[:-1])
    is_drawn: Bools = their_lots == np.repeat(lowest, np.diff(edges))
    return by_risk[is_drawn]


def _patients_needed(step: _Step, changes: Floats) -> int:
    """`changes` are [patients, causes], in the order of risk. Neighbours show the variance within a stratum."""
    if len(changes) < FIRST_ASKED:
        return FIRST_ASKED
    variance = (np.diff(changes, axis=0) ** 2).mean(axis=0).max() / 2
    if step.grid.feature.is_quantity:  # its steps are added up, and a third of their variance reaches either end
        variance *= max(1, (len(step.grid.values) - 1) / 3)
    return int(np.clip(variance / STANDARD_ERROR**2, FIRST_ASKED, MOST_ASKED))


def _changes(
    probabilities: Callable[[Patients], Floats], patients: Patients, questions: Sequence[_Question]
) -> list[Floats]:
    """For each question, [patients, causes, horizons]. A patient with the same values twice is predicted once."""
    grids = {question.step.grid.feature.name: question.step.grid for question in questions}
    columns = {name: column for column, name in enumerate(grids)}
    trials = []  # each is a patient, a column, and the value that is put in it
    for question in questions:
        grid = question.step.grid
        for value in (question.step.start, question.step.end):
            is_actual = (grid.place[question.patients] == value) & (not grid.is_range)
            column = np.where(is_actual, UNCHANGED, columns[grid.feature.name])
            trials.append(np.column_stack([question.patients, column, np.where(is_actual, UNCHANGED, value)]))
    distinct, places = np.unique(np.concatenate(trials), axis=0, return_inverse=True)

    def predict(batch: Ints) -> Floats:
        rows, column, value = batch.T
        tried = patients.take(rows)
        features = dict(tried.features.items())
        for name, grid in grids.items():
            choice = np.where(column == columns[name], value, UNCHANGED)
            features[name] = pd.Series(replaced(features[name], grid.values, choice))
        return probabilities(replace(tried, features=pd.DataFrame(features)))[:, 1:]

    size = max(1, BATCH_CELLS // patients.features.shape[1])
    found = np.concatenate([predict(distinct[start : start + size]) for start in range(0, len(distinct), size)])
    by_trial = np.split(found[places], np.cumsum([len(trial) for trial in trials])[:-1])
    return [after - before for before, after in zip(by_trial[::2], by_trial[1::2], strict=True)]


def _grid(feature: Feature, column: pd.Series) -> _Grid:
    counts = column.value_counts()
    if feature.is_quantity and len(counts) > MOST_LEVELS:
        known = np.sort(column.dropna().to_numpy())
        if len(known) < 2 * FEWEST_SHOWN:
            return _Grid(feature, [], np.full(len(column), -1, np.int8), True)
        points = np.quantile(known, QUANTILES, method="inverted_cdf")
        points = points.clip(known[FEWEST_SHOWN - 1], known[-FEWEST_SHOWN])
        points = np.unique(points.round(2 - int(np.floor(np.log10(np.ptp(points) or 1)))))
        nearest = ((points[1:] + points[:-1]) / 2).searchsorted(column.to_numpy())
        return _Grid(feature, points.tolist(), np.where(column.isna(), -1, nearest).astype(np.int8), True)
    values = counts[counts >= FEWEST_SHOWN].index[:MOST_LEVELS].tolist()
    places = {label: place for place, label in enumerate(feature.labels)}  # in the dictionary's order, if there is one
    values.sort(key=None if feature.kind == "number" else lambda label: places.get(label, len(places)))
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    place = pd.Index(values).get_indexer(distinct.astype(object)).astype(np.int8)
    return _Grid(feature, values, place[codes], False)


def _effect(grid: _Grid, levels: Floats, mean: Floats, reaches: Sequence[Reaches]) -> Effect:
    risks = (mean + levels - np.average(levels, axis=0, weights=grid.counts)).clip(0, 1)
    values: Sequence[str | float] = grid.values
    points = tuple(
        EffectPoint(
            label=grid.feature.in_words(value),
            value=None if isinstance(value, str) else value,
            patients=int(grid.counts[place]),
            risks=tuple(tuple(None if np.isnan(risk) else risk for risk in row) for row in risks[place].tolist()),
            reaches=reaches[place],
        )
        for place, value in enumerate(values)
    )
    kind: Literal["levels", "range"] = "range" if grid.is_range else "levels"
    return Effect(feature=grid.feature.name, title=grid.feature.title, kind=kind, points=points)


def _reaches(cohort: Cohort, rows: Ints) -> Reaches:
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
