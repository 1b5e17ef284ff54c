"""Predictions for patients whom the model did not learn from, and how good they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hct.arrays import Floats
from hct.bundle import Bundle
from hct.cohort import Cohort
from hct.cohort.horizons import follow_up_limit
from hct.ensemble import CrossFitted, Predictions
from hct.evaluation import Evaluation, evaluate, evaluation_times
from hct.members import Member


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
    seen_in_training: int = 0  # patients who were left out, because the model learned from them


def validate_internally(cross_fitted: CrossFitted, members: Sequence[Member]) -> Validation:
    """Evaluate the cross-fitted predictions for the training patients."""
    oof = cross_fitted.oof
    cohort, horizons = oof.cohort, oof.cohort.study.horizon_times
    risks = np.column_stack([cross_fitted.risk(cause) for cause in range(1, cohort.study.cause_count + 1)])
    curves = cross_fitted.probabilities(evaluation_times(cohort.outcomes, horizons))
    return _validate(cohort, horizons, risks, curves, _cox_risks(members, oof.predictions), oof.seed)


def validate_externally(bundle: Bundle, cohort: Cohort) -> Validation:
    """Evaluate on patients whom training never saw, at the horizons that their follow-up supports."""
    predictions, groups = bundle.member_predictions(cohort.patients.features), cohort.patients.groups
    horizons = tuple(time for time in bundle.study.horizon_times if time < follow_up_limit(cohort.outcomes))
    causes = range(1, bundle.study.cause_count + 1)
    risks = np.column_stack([bundle.ensemble.risk(predictions, groups, cause) for cause in causes])
    curves = bundle.ensemble.probabilities(predictions, groups, evaluation_times(cohort.outcomes, horizons))
    return _validate(cohort, horizons, risks, curves, _cox_risks(bundle.recipe.members, predictions), 0)


def _cox_risks(members: Sequence[Member], predictions: Predictions) -> dict[int, Floats]:
    return {one.cause: predictions[one.name] for one in reversed(members) if one.learner == "cox"}


def _validate(
    cohort: Cohort, horizons: tuple[float, ...], risks: Floats, curves: Floats, cox: dict[int, Floats], seed: int
) -> Validation:
    times = evaluation_times(cohort.outcomes, horizons)
    names = set(cohort.patients.groups).union(*cohort.subgroups.values())
    unknown = set(filter(cohort.study.is_unknown_group, names))
    evaluations = tuple(
        evaluate(
            cohort.outcomes,
            cohort.patients.groups,
            risk,
            times,
            1 - curves[:, cause],
            horizons,
            cox.get(cause),
            seed,
            cause=cause if cohort.study.causes else None,
            clusters=cohort.clusters,
            subgroups=cohort.subgroups,
            unknown=unknown,
        )
        for cause, risk in enumerate(risks.T, start=1)
    )
    return Validation(cohort, horizons, risks, curves[:, :, np.searchsorted(times, horizons)], evaluations)
