"""Predictions for patients whom the model did not learn from, and how good they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints, Texts
from hct.bundle import Bundle, outcome_probabilities
from hct.cohort import Cohort, Horizon, Patients, Study
from hct.cohort.horizons import follow_up_limit
from hct.ensemble import Predictions
from hct.evaluation import Comparison, Evaluation, GroupPerformance, evaluate, evaluation_times
from hct.evaluation.centres import CentreComparison, compare_centres
from hct.evaluation.comparing import compare
from hct.inspection.values import ValueImportance, value_importances
from hct.members.encoding import FEW_PATIENTS
from hct.models import Forecast, Model
from hct.models.wrappers import GivenReached
from hct.results.baselines import ScoreForecast, cox_risks, established_forecast
from hct.results.later_days import Judged
from hct.results.scores import LandmarkScores, OutcomeScores

GRID_POINTS = 25  # of the mean curves


@dataclass(frozen=True)
class Validation:
    """One outcome on one day, among the patients who were at risk of it. It holds their rows, and is never stored."""

    cohort: Cohort  # the patients who were evaluated, with their groups named as in the evaluations
    horizons: tuple[float, ...]  # those of the model's after the day that this cohort's follow-up supports
    risks: Floats  # [patients, causes]
    probabilities: Floats  # [patients, 1 + causes, horizons]: event-free, then each cause's cumulative incidence
    evaluations: tuple[Evaluation, ...]  # by cause
    established: Mapping[str, Floats] = field(default_factory=dict)  # each established score's `probabilities`
    unanswered: int = 0  # patients who were left out, because the model cannot speak for them
    centres: tuple[CentreComparison, ...] = ()  # by horizon, if the cohort has centres
    scores: tuple[LandmarkScores, ...] = ()  # by cause, on a later day

    @property
    def landmark(self) -> Horizon:
        return self.scores[0].landmark


@dataclass(frozen=True)
class OnDay:
    """A model's predictions on one day, for all who had come to no ending by then, and how good they were."""

    day: Horizon | None  # None is the day of the transplant
    rows: Ints  # their places in the whole cohort
    forecast: Forecast  # at the study's horizons
    main: Validation | None  # None if nobody was at risk of the main outcome, or nobody had it later
    outcomes: Mapping[str, Validation]  # with several, by name
    grid: Floats
    mean_curves: Mapping[str, Floats]  # with several outcomes: each one's mean probability on the grid


@dataclass(frozen=True)
class Rivals:
    """What a model is compared with."""

    landmark_cox: Mapping[float, Model] = field(default_factory=dict)  # by day
    # For the main outcome at the transplant: the risks of the Cox members, from the members' predictions.
    cox: Callable[[Predictions], Floats | None] = lambda members: None
    established: Callable[[Cohort, tuple[float, ...]], Mapping[str, ScoreForecast]] = lambda cohort, horizons: {}


def validate(
    cohort: Cohort, model: Model, rivals: Rivals, learned_from: Ints | int, day: Horizon | None = None, seed: int = 0
) -> OnDay:
    """Judge a model on patients whom it did not learn from, for every outcome, at the transplant or on a later day.

    `learned_from` is how many patients each prediction's model was trained on.
    """
    study = cohort.study
    time = day.time if day else 0.0
    rows = np.flatnonzero(cohort.goes_on_after(time)) if day else np.arange(len(cohort))
    learned_from = np.broadcast_to(learned_from, len(cohort))[rows]
    cohort = with_public_names(cohort.take(rows) if day else cohort)
    patients = cohort.patients.on(time) if day else cohort.patients
    main = study.outcomes[0].name if study.outcomes else ""
    at_risk = {name: _at_risk(cohort, name, day) for name in [one.name for one in study.outcomes] or [main]}
    horizons = {name: _horizons(eligible, time) for name, (eligible, _) in at_risk.items()}
    points = GRID_POINTS if study.outcomes and not day else 0
    grid = np.linspace(study.start, max(study.horizon_times, default=0), points)
    needed = (
        evaluation_times(eligible.outcomes, horizons[name]) for name, (eligible, _) in at_risk.items() if len(eligible)
    )
    times = np.unique(np.concatenate([study.horizon_times, grid, *needed]))

    forecast = model.forecast(patients, times)
    same_day = (rival for at, rival in rivals.landmark_cox.items() if study.clock.is_same(at, time))
    cox = rival.forecast(patients, times) if (rival := next(same_day, None)) else None
    day_0 = GivenReached(model, time).forecast(patients, times) if day else None
    unmeasured = _without_measurements(model, patients, times) if day else None
    found = {}
    for name, (eligible, chosen) in at_risk.items():
        if not len(eligible) or (day and not (eligible.outcomes.cause == 1).any()):
            continue
        places = times.searchsorted(evaluation_times(eligible.outcomes, horizons[name]))
        mine, with_cox, from_day_0, without = (
            None if one is None else one.outcomes.get(name, one).take(chosen).at(places)
            for one in (forecast, cox, day_0, unmeasured)
        )
        assert mine is not None
        judge = _Judge(eligible, horizons[name], mine, eligible.study.cause_count if name == main else 1, seed)
        if day and from_day_0:
            values = value_importances(model, eligible, day.time) if name == main else ()
            found[name] = judge.on_later_day(day, from_day_0, with_cox, without, values)
        else:
            cox_risks = rivals.cox(forecast.take(chosen).members) if name == main and not study.measuring else None
            cox_risks = with_cox.risks if cox_risks is None and with_cox else cox_risks
            established = rivals.established(eligible, horizons[name]) if name == main else {}
            found[name] = judge.at_transplant(cox_risks, established, learned_from[chosen])
    curves = outcome_probabilities(study, forecast.at(times.searchsorted(grid)))
    means = {name: values.mean(axis=0) for name, values in curves.items()}
    at_horizons = forecast.at(times.searchsorted(study.horizon_times))
    return OnDay(day, rows, at_horizons, found.get(main), found if study.outcomes else {}, grid, means)


def validate_externally(
    bundle: Bundle, cohort: Cohort, training: Cohort | None = None, day: Horizon | None = None
) -> OnDay | None:
    """Evaluate a trained model on patients whom it never saw.

    Parameters
    ----------
    bundle : Bundle
        The model.
    cohort : Cohort
        The patients. Those for whom the model cannot speak are left out and counted.
    training : Cohort, optional
        The model's training patients. Given them, it is also compared with the established scores that both have.
    day : Horizon, optional
        A later day on which to predict.

    Returns
    -------
    OnDay or None
        At the horizons that these patients' follow-up supports. None if there is nobody to judge the main outcome by.
    """
    study = bundle.study
    answered = bundle.screen(cohort.patients.on(day.time) if day else cohort.patients).answered
    if not (answered & (cohort.goes_on_after(day.time) if day else True)).any():
        return None

    def established(eligible: Cohort, horizons: tuple[float, ...]) -> dict[str, ScoreForecast]:
        scores = (one for one in study.established if one.name in eligible.established)
        return {
            one.name: established_forecast(training, one, eligible.established[one.name], horizons)
            for one in scores
            if training
        }

    cox = partial(cox_risks, bundle.ensemble, bundle.recipe.members, horizons=study.horizon_times)
    found = validate(
        cohort.take(answered), bundle, Rivals(bundle.rivals, cox, established), bundle.profile.patients, day
    )
    return replace(found, main=replace(found.main, unanswered=int((~answered).sum()))) if found.main else None


def validate_days(
    bundle: Bundle, cohort: Cohort, days: Sequence[Horizon | None], training: Cohort | None = None
) -> tuple[OnDay, ...]:
    """External validations, on those of the days on which there is someone to judge by. The first day must be one."""
    found = [validate_externally(bundle, cohort, training, day) for day in days]
    return tuple(filter(None, found)) if found[0] else ()


def outcome_scores(days: Sequence[OnDay]) -> dict[str, OutcomeScores]:
    """With several outcomes. The first day is that of the transplant."""
    return {
        outcome.name: OutcomeScores(
            definition=outcome.definition,
            evaluation=first.evaluations[0],
            landmarks=tuple(day.outcomes[name].scores[0] for day in days[1:] if name in day.outcomes),
            centres=first.centres,
        )
        for name, first in (days[0].outcomes.items() if days else ())
        for outcome in first.cohort.study.outcomes
        if outcome.name == name
    }


def main_validation(days: Sequence[OnDay]) -> Validation:
    """Of the main outcome, at the transplant."""
    assert days[0].main is not None
    return days[0].main


def later_validations(days: Sequence[OnDay]) -> tuple[Validation, ...]:
    """Those of the main outcome."""
    return tuple(one.main for one in days if one.day and one.main)


def _without_measurements(model: Model, patients: Patients, times: Floats) -> Forecast | None:
    return None if patients.measurements is None else model.forecast(replace(patients, measurements=None), times)


def _at_risk(cohort: Cohort, name: str, day: Horizon | None) -> tuple[Cohort, Bools]:
    """The patients whose outcome of this name is known, and has not come by the day; and which they are."""
    chosen = np.ones(len(cohort), dtype=bool)
    if outcome := next((one for one in cohort.study.outcomes if one.name == name), None):
        cohort, chosen = cohort.for_outcome(outcome)
    if day:
        chosen &= cohort.is_at_risk(day.time)
    return cohort if chosen.all() else cohort.take(chosen), chosen


def _horizons(cohort: Cohort, day: float) -> tuple[float, ...]:
    limit = follow_up_limit(cohort.outcomes)
    clock = cohort.study.clock
    return tuple(time for time in cohort.study.horizon_times if time < limit and (not day or clock.is_after(time, day)))


@dataclass(frozen=True)
class _Judge:
    """One outcome's patients, and their forecast at the `evaluation_times`."""

    cohort: Cohort
    horizons: tuple[float, ...]
    forecast: Forecast
    causes: int  # how many are judged
    seed: int

    def at_transplant(
        self, cox: Floats | None, established: Mapping[str, ScoreForecast], learned_from: Ints
    ) -> Validation:
        evaluations = []
        for cause in range(1, self.causes + 1):
            comparisons = _comparisons(self.cohort, established, cause, ranking(self.forecast, cause))
            evaluation = evaluate_cause(self.cohort, self.horizons, self.forecast, cause, cox, self.seed)
            evaluations.append(evaluation.model_copy(update={"comparisons": comparisons}))
        validation = self._validation(evaluations)
        centres = compare_centres(self.cohort, self.horizons, validation.probabilities, learned_from)
        probabilities = {name: forecast.probabilities for name, forecast in established.items()}
        return replace(validation, established=probabilities, centres=centres)

    def on_later_day(
        self,
        day: Horizon,
        day_0: Forecast,
        cox: Forecast | None,
        unmeasured: Forecast | None,
        values: tuple[ValueImportance, ...],
    ) -> Validation:
        times = evaluation_times(self.cohort.outcomes, self.horizons)
        scores = []
        for cause in range(1, self.causes + 1):

            def evaluated(cohort: Cohort, forecast: Forecast, cause: int = cause) -> Evaluation:
                return evaluate_cause(cohort, self.horizons, forecast, cause)

            judged = Judged(self.cohort, cause, times, evaluated, partial(ranking, cause=cause))
            scores.append(judged.scores(day, self.forecast, day_0, cox, unmeasured))
        scores[0] = scores[0].model_copy(update={"values": values})
        return replace(self._validation([one.updated for one in scores]), scores=tuple(scores))

    def _validation(self, evaluations: Sequence[Evaluation]) -> Validation:
        places = evaluation_times(self.cohort.outcomes, self.horizons).searchsorted(self.horizons)
        probabilities = self.forecast.probabilities[:, :, places]
        return Validation(self.cohort, self.horizons, self.forecast.risks, probabilities, tuple(evaluations))


def with_public_names(cohort: Cohort) -> Cohort:
    groups = without_rare_names(cohort.patients.groups, cohort.study)
    subgroups = {name: without_rare_names(labels, cohort.study) for name, labels in cohort.subgroups.items()}
    return replace(cohort, patients=replace(cohort.patients, groups=groups), subgroups=subgroups)


def evaluate_cause(
    cohort: Cohort,
    horizons: tuple[float, ...],
    forecast: Forecast,
    cause: int,
    cox: Floats | None = None,
    seed: int = 0,
) -> Evaluation:
    """The forecast is at the `evaluation_times`, and `cox` is [patients, causes]."""
    study = cohort.study
    groups = cohort.patients.groups
    evaluation = evaluate(
        cohort.outcomes,
        groups,
        ranking(forecast, cause),
        evaluation_times(cohort.outcomes, horizons),
        1 - forecast.probabilities[:, cause],
        horizons,
        None if cox is None else cox[:, cause - 1],
        seed,
        cause=cause if study.causes else None,
        clusters=cohort.clusters,
        subgroups=cohort.subgroups,
        unknown=set(filter(study.is_unknown_group, set(groups).union(*cohort.subgroups.values()))),
    )
    subgroups = {name: _counts_only_if_few(found) for name, found in evaluation.subgroups.items()}
    return evaluation.model_copy(update={"groups": _counts_only_if_few(evaluation.groups), "subgroups": subgroups})


def ranking(forecast: Forecast, cause: int) -> Floats:
    """A cause too rare for a risk score of its own still has a cumulative incidence."""
    risks = forecast.risks[:, cause - 1]
    curves = forecast.probabilities[:, cause]
    return curves[:, -1] if cause > 1 and not risks.any() and curves.shape[1] else risks


def _comparisons(
    cohort: Cohort, established: Mapping[str, ScoreForecast], cause: int, risk: Floats
) -> dict[str, Comparison]:
    if not established:
        return {}
    outcomes = cohort.outcomes.subdistribution(cause)
    known = {name: np.flatnonzero(cohort.established[name].notna()) for name in established}
    return {
        name: compare(outcomes, risk, forecast.risks[:, cause - 1], known[name], cohort.clusters)
        for name, forecast in established.items()
    }


def without_rare_names(groups: Texts, study: Study) -> Texts:
    """A label that only a few patients have could identify them, unless the study's description has it anyway."""
    public = {*study.groups, *study.group_labels.values()}.union(*(one.labels.values() for one in study.subgroups))
    codes, names = pd.factorize(groups)
    rare = [
        size < FEW_PATIENTS and name not in public and not study.is_unknown_group(name)
        for name, size in zip(names, np.bincount(codes), strict=True)
    ]
    names[rare] = [f"Small group {number}" for number in range(1, sum(rare) + 1)]
    renamed: Texts = names[codes]
    return renamed


def _counts_only_if_few(groups: Sequence[GroupPerformance]) -> tuple[GroupPerformance, ...]:
    """The metrics of a few patients would give away their own predictions and outcomes."""
    nothing = {"concordance": None, "uno_concordance": None, "integrated_brier": None, "horizons": ()}
    return tuple(group.model_copy(update=nothing) if group.patients < FEW_PATIENTS else group for group in groups)
