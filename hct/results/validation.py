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
from hct.results.baselines import ScoreForecast, cox_risks, cross_fitted_forecast, established_forecast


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
class Predicted:
    horizons: tuple[float, ...]
    risks: Floats  # [patients, causes]
    curves: Floats  # [patients, 1 + causes, `evaluation_times`]
    cox: Floats | None  # [patients, causes]
    established: Mapping[str, ScoreForecast]
    learned_from: Ints | int  # how many patients each prediction's model was trained on


def validate_internally(cross_fitted: CrossFitted, members: Sequence[Member]) -> Validation:
    """Evaluate the cross-fitted predictions for the training patients."""
    oof = cross_fitted.oof
    cohort, study, horizons = oof.cohort, oof.cohort.study, oof.cohort.study.horizon_times
    predictions = Predicted(
        horizons=horizons,
        risks=np.column_stack([cross_fitted.risk(cause) for cause in range(1, study.cause_count + 1)]),
        curves=cross_fitted.probabilities(evaluation_times(cohort.outcomes, horizons)),
        cox=cox_risks(cross_fitted.final, members, oof.predictions, horizons),
        established={score.name: cross_fitted_forecast(cohort, score, oof.held()) for score in study.established},
        learned_from=len(cohort) - np.bincount(oof.folds)[oof.folds],
    )
    return validate(cohort, predictions, oof.seed)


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
    predictions = Predicted(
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
    return replace(validate(cohort, predictions), unanswered=int((~answered).sum()))


def with_public_names(cohort: Cohort) -> Cohort:
    groups = without_rare_names(cohort.patients.groups, cohort.study)
    subgroups = {name: without_rare_names(labels, cohort.study) for name, labels in cohort.subgroups.items()}
    return replace(cohort, patients=replace(cohort.patients, groups=groups), subgroups=subgroups)


def evaluate_cause(
    cohort: Cohort,
    horizons: tuple[float, ...],
    risks: Floats,
    curves: Floats,
    cause: int,
    cox: Floats | None = None,
    seed: int = 0,
) -> Evaluation:
    """`risks` and `cox` are [patients, causes], and `curves` [patients, 1 + causes, `evaluation_times`]."""
    study, groups = cohort.study, cohort.patients.groups
    evaluation = evaluate(
        cohort.outcomes,
        groups,
        ranking(risks, curves, cause),
        evaluation_times(cohort.outcomes, horizons),
        1 - curves[:, cause],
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


def validate(cohort: Cohort, predictions: Predicted, seed: int = 0) -> Validation:
    cohort, horizons = with_public_names(cohort), predictions.horizons
    risks, curves = predictions.risks, predictions.curves
    at_horizons, evaluations = np.searchsorted(evaluation_times(cohort.outcomes, horizons), horizons), []
    for cause in range(1, cohort.study.cause_count + 1):
        evaluation = evaluate_cause(cohort, horizons, risks, curves, cause, predictions.cox, seed)
        comparisons = _comparisons(cohort, predictions.established, cause, ranking(risks, curves, cause))
        evaluations.append(evaluation.model_copy(update={"comparisons": comparisons}))
    return Validation(
        cohort=cohort,
        horizons=horizons,
        risks=risks,
        probabilities=curves[:, :, at_horizons],
        evaluations=tuple(evaluations),
        established={name: forecast.probabilities for name, forecast in predictions.established.items()},
        centres=compare_centres(cohort, horizons, curves[:, 1, at_horizons], predictions.learned_from),
    )


def ranking(risks: Floats, curves: Floats, cause: int) -> Floats:
    """A cause too rare for a risk score of its own still has a cumulative incidence."""
    is_rare = cause > 1 and not risks[:, cause - 1].any() and curves.shape[2]
    return curves[:, cause, -1] if is_rare else risks[:, cause - 1]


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
