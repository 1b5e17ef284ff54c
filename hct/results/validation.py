"""Predictions for patients whom the model did not learn from, and how good they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.bundle import Bundle
from hct.cohort import Cohort, Study
from hct.cohort.encoding import FEW_PATIENTS
from hct.cohort.horizons import follow_up_limit
from hct.ensemble import CrossFitted
from hct.evaluation import Comparison, Evaluation, GroupPerformance, evaluate, evaluation_times
from hct.evaluation.centres import CentreComparison, compare_centres
from hct.evaluation.comparing import compare
from hct.members import Member
from hct.results.baselines import Forecast, cox_risks, cross_fitted_forecast, established_forecast


@dataclass(frozen=True)
class Validation:
    """A cross-validation, or an external validation. It holds patients' rows, and is never stored."""

    cohort: Cohort  # the patients who were evaluated, with their groups named as in the evaluations
    horizons: tuple[float, ...]  # those of the model's that this cohort's follow-up supports
    risks: Floats  # [patients, causes]
    probabilities: Floats  # [patients, 1 + causes, horizons]: event-free, then each cause's cumulative incidence
    evaluations: tuple[Evaluation, ...]  # by cause
    established: Mapping[str, Floats] = field(default_factory=dict)  # each established score's `probabilities`
    unanswered: int = 0  # patients who were left out, because the model cannot speak for them
    centres: tuple[CentreComparison, ...] = ()  # by horizon, if the cohort has centres


@dataclass(frozen=True)
class _Predictions:
    horizons: tuple[float, ...]
    risks: Floats  # [patients, causes]
    curves: Floats  # [patients, 1 + causes, `evaluation_times`]
    cox: Floats | None  # [patients, causes]
    established: Mapping[str, Forecast]
    learned_from: Ints | int  # how many patients each prediction's model was trained on


def validate_internally(cross_fitted: CrossFitted, members: Sequence[Member]) -> Validation:
    """Evaluate the cross-fitted predictions for the training patients."""
    oof = cross_fitted.oof
    cohort, study, horizons = oof.cohort, oof.cohort.study, oof.cohort.study.horizon_times
    predictions = _Predictions(
        horizons=horizons,
        risks=np.column_stack([cross_fitted.risk(cause) for cause in range(1, study.cause_count + 1)]),
        curves=cross_fitted.probabilities(evaluation_times(cohort.outcomes, horizons)),
        cox=cox_risks(cross_fitted.final, members, oof.predictions, horizons),
        established={score.name: cross_fitted_forecast(cohort, score, oof.held()) for score in study.established},
        learned_from=len(cohort) - np.bincount(oof.folds)[oof.folds],
    )
    return _validate(cohort, predictions, oof.seed)


def validate_externally(bundle: Bundle, cohort: Cohort, training: Cohort | None = None) -> Validation | None:
    """Evaluate a trained model on patients whom it never saw.

    Parameters
    ----------
    bundle : Bundle
        The model.
    cohort : Cohort
        The patients. Those for whom the model cannot speak are left out and counted.
    training : Cohort, optional
        The model's training patients. Given them, it is also compared with the established scores that both have.

    Returns
    -------
    Validation or None
        At the horizons that these patients' follow-up supports. None if the model can speak for none of them.
    """
    answered, study = bundle.screen(cohort.patients).answered, bundle.study
    if not answered.any():
        return None
    cohort = cohort.take(answered)
    horizons = tuple(time for time in study.horizon_times if time < follow_up_limit(cohort.outcomes))
    answers = bundle.answer(cohort.patients, evaluation_times(cohort.outcomes, horizons))
    predictions = _Predictions(
        horizons=horizons,
        risks=answers.risks,
        curves=answers.probabilities,
        cox=cox_risks(bundle.ensemble, bundle.recipe.members, answers.members, study.horizon_times),
        established={
            score.name: established_forecast(training, score, cohort.established[score.name], horizons)
            for score in study.established
            if training is not None and score.name in cohort.established
        },
        learned_from=bundle.profile.patients,
    )
    return replace(_validate(cohort, predictions, 0), unanswered=int((~answered).sum()))


def _validate(cohort: Cohort, predictions: _Predictions, seed: int) -> Validation:
    groups = without_rare_names(cohort.patients.groups, cohort.study)
    subgroups = {name: without_rare_names(labels, cohort.study) for name, labels in cohort.subgroups.items()}
    cohort = replace(cohort, patients=replace(cohort.patients, groups=groups), subgroups=subgroups)
    at_horizons = np.searchsorted(evaluation_times(cohort.outcomes, predictions.horizons), predictions.horizons)
    return Validation(
        cohort=cohort,
        horizons=predictions.horizons,
        risks=predictions.risks,
        probabilities=predictions.curves[:, :, at_horizons],
        evaluations=tuple(_evaluate(cohort, predictions, one + 1, seed) for one in range(cohort.study.cause_count)),
        established={name: forecast.probabilities for name, forecast in predictions.established.items()},
        centres=compare_centres(
            cohort, predictions.horizons, predictions.curves[:, 1, at_horizons], predictions.learned_from
        ),
    )


def _evaluate(cohort: Cohort, predictions: _Predictions, cause: int, seed: int) -> Evaluation:
    study, groups = cohort.study, cohort.patients.groups
    risk, incidence = predictions.risks[:, cause - 1], predictions.curves[:, cause]
    if cause > 1 and not risk.any() and predictions.horizons:
        risk = incidence[:, -1]  # a cause too rare for a risk score of its own still has a cumulative incidence
    evaluation = evaluate(
        cohort.outcomes,
        groups,
        risk,
        evaluation_times(cohort.outcomes, predictions.horizons),
        1 - incidence,
        predictions.horizons,
        None if predictions.cox is None else predictions.cox[:, cause - 1],
        seed,
        cause=cause if study.causes else None,
        clusters=cohort.clusters,
        subgroups=cohort.subgroups,
        unknown=set(filter(study.is_unknown_group, set(groups).union(*cohort.subgroups.values()))),
    )
    return evaluation.model_copy(
        update={
            "groups": _counts_only_if_few(evaluation.groups),
            "subgroups": {name: _counts_only_if_few(found) for name, found in evaluation.subgroups.items()},
            "comparisons": _comparisons(cohort, predictions.established, cause, risk),
        }
    )


def _comparisons(
    cohort: Cohort, established: Mapping[str, Forecast], cause: int, risk: Floats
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
