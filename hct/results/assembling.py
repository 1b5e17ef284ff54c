"""From finished fits and their ensemble to a run's predictions and scores."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np
import pandas as pd

from hct.arrays import Floats, Texts
from hct.bundle import Bundle, prediction_table
from hct.cohort import Cohort
from hct.ensemble import CrossFitted, OutOfFold
from hct.evaluation import Estimate
from hct.inspection.effects import Effect, RelativeEffects, relative_effects
from hct.inspection.events import EventEffect, event_effects
from hct.inspection.hazard_ratios import FeatureRatios, HazardRatios
from hct.inspection.importance import Importance, importances, shuffled_risks
from hct.members import LearningCurve, Member
from hct.members.fits import Fits
from hct.members.fitting import FitResult
from hct.metrics import strata, stratified_score
from hct.models import Model
from hct.presets import Spec
from hct.results.baselines import ScoreForecast, cox_risks, cross_fitted_forecast
from hct.results.description import Description
from hct.results.scores import CauseScores, GroupScore, MemberScore, Scores
from hct.results.validation import (
    OnDay,
    Rivals,
    Validation,
    later_validations,
    main_validation,
    outcome_scores,
    validate,
    validate_days,
)
from hct.screening.cautions import Screening, held_out_cautions
from hct.threads import each


@dataclass(frozen=True)
class Results:
    """A trained ensemble, and every number that its report shows."""

    oof: pd.DataFrame  # the contents of `oof.parquet`
    scores: Scores
    bundle: Bundle
    cross_fitted: CrossFitted
    histories: dict[str, tuple[LearningCurve, ...]]  # by network member, one per fit
    days: tuple[OnDay, ...]  # cross-fitted: the day of the transplant, and then each landmark
    outside_days: tuple[OnDay, ...]  # the same in external validation, if there is one
    hazard_ratios: tuple[HazardRatios, ...]  # by cause
    effects: tuple[Effect, ...]  # of the features on the predicted probabilities
    outcome_ratios: Mapping[str, HazardRatios]  # of each of several outcomes that is no cause of the main one
    event_effects: tuple[EventEffect, ...] = ()
    landmark_table: pd.DataFrame | None = None  # the contents of `landmarks.parquet`

    @property
    def cross_validation(self) -> Validation:
        return main_validation(self.days)

    @property
    def external(self) -> Validation | None:
        return self.outside_days[0].main if self.outside_days else None

    @property
    def landmarks(self) -> tuple[Validation, ...]:
        return later_validations(self.days)

    @property
    def outside_landmarks(self) -> tuple[Validation, ...]:
        return later_validations(self.outside_days)


def gather_results(
    spec: Spec,
    description: Description,
    fits: Fits,
    cross_fitted: CrossFitted,
    model: Model,
    landmark_cox: Mapping[float, Model],
    bundle: Bundle,
    external: Cohort | None,
) -> Results:
    """`fits` and `cross_fitted` are of the main outcome's members. The models answer for the training patients."""
    oof = cross_fitted.oof
    cohort = oof.cohort
    study = bundle.study
    causes = range(1, study.cause_count + 1)
    weighed = [_importances(fits, cross_fitted, cause) for cause in causes]
    ranked = [[one.feature for one in of_cause] for of_cause in weighed]

    def established(known: Cohort, horizons: tuple[float, ...]) -> dict[str, ScoreForecast]:
        folds = oof.folds[description.is_known]
        held = [folds == fold for fold in np.unique(folds)]
        return {score.name: cross_fitted_forecast(known, score, held, horizons) for score in study.established}

    cox = partial(cox_risks, cross_fitted.final, spec.members, horizons=study.horizon_times)
    rivals = Rivals(landmark_cox, cox, established)
    learned_from = len(cohort) - np.bincount(oof.folds)[oof.folds]
    all_days = (None, *study.landmarks)

    def ratios_and_effects() -> tuple[tuple[HazardRatios, ...], RelativeEffects]:
        tables = zip(description.ratios_by_cause, ranked, strict=True)
        ratios = tuple(table.given(features or ranked[0]) for table, features in tables)
        effects = relative_effects(
            lambda patients: bundle.forecast(patients, np.array(study.horizon_times)).probabilities,
            description.values,
            cross_fitted.risk()[description.is_known],
            _in_turns(ranked, ratios),
        )
        return ratios, effects

    with ThreadPoolExecutor(2) as beside:
        describing = beside.submit(ratios_and_effects)
        member_scores = beside.submit(_member_scores, spec, fits, cross_fitted)
        formula_scores = beside.submit(_formula_scores, spec, oof)
        cautions = beside.submit(held_out_cautions, cohort, oof.folds, [fold.encoder for fold in fits.data])
        days = tuple(each(lambda day: validate(cohort, model, rivals, learned_from, day, oof.seed), all_days))
        ratios, effects = describing.result()
        outside = validate_days(bundle, external, all_days, description.known) if external else ()
    others = description.ratios_by_outcome
    outcome_ratios = dict(zip(others, each(lambda table: table.given(ranked[0]), others.values()), strict=True))

    cause_scores = [_cause_scores(cause, weighed[cause - 1], days, outside) for cause in causes]
    unanswered = len(external or ()) - (len(outside[0].rows) if outside else 0)
    scores = _scores(spec, cross_fitted, cause_scores, member_scores.result(), *formula_scores.result(), unanswered)
    scores = scores.model_copy(update={"outcomes": outcome_scores(days), "outside_outcomes": outcome_scores(outside)})
    histories = {
        one.name: tuple(fit.facts.history for fit in fits.of(one) if fit.facts.history) for one in spec.members
    }
    landmark_tables = [_landmark_table(oof, bundle, day) for day in days[1:]]
    return Results(
        oof=_oof_table(oof, days[0], cautions.result()),
        scores=scores,
        bundle=bundle,
        cross_fitted=cross_fitted,
        histories={name: found for name, found in histories.items() if found},
        days=days,
        outside_days=outside,
        hazard_ratios=ratios,
        effects=effects.centred_on(days[0].forecast.probabilities[description.is_known]),
        outcome_ratios=outcome_ratios,
        event_effects=event_effects(bundle, cohort, bundle.events),
        landmark_table=pd.concat(landmark_tables, ignore_index=True) if landmark_tables else None,
    )


def _in_turns(ranked: Sequence[Sequence[str]], ratios: Sequence[HazardRatios]) -> list[str]:
    """The features, taken in turns from each cause's order of importance and from its hazard ratios.

    A rare level with a large effect hardly moves the concordance, and shows in the hazard ratios.
    """
    rankings: list[Sequence[str]] = []
    for features, table in zip(ranked, ratios, strict=True):
        rankings += [features, _by_evidence(table, features)]
    return list(dict.fromkeys(name for names in zip_longest(*rankings) for name in names if name is not None))


def _by_evidence(table: HazardRatios, features: Sequence[str]) -> list[str]:
    """These features, by how far from 1 the interval of one of their hazard ratios stays."""

    def distance(feature: FeatureRatios) -> float:
        return max((max(row.low, 1 / row.high) for row in feature.ratios if row.low and row.high), default=0)

    return [one.feature for one in sorted(table.features, key=distance, reverse=True) if one.feature in features]


def _oof_table(oof: OutOfFold, found: OnDay, cautions: Texts) -> pd.DataFrame:
    table = prediction_table(oof.cohort.study, oof.cohort.patients.ids, found.forecast, oof.predictions)
    table.insert(1, "fold", oof.folds)
    table["caution"] = pd.Series(cautions, dtype="str")
    return table


def _landmark_table(oof: OutOfFold, bundle: Bundle, found: OnDay) -> pd.DataFrame:
    """One landmark's rows of `landmarks.parquet`."""
    assert found.day is not None
    patients = oof.cohort.patients.take(found.rows).on(found.day.time)
    table = prediction_table(bundle.study, patients.ids, found.forecast, oof.predictions)
    table.insert(1, "landmark", pd.Series([found.day.name] * len(table), dtype="str"))
    table.insert(2, "fold", oof.folds[found.rows])
    doubts = tuple(one for one in bundle.course_findings(patients) if not one.refuses)
    return table.assign(caution=pd.Series(Screening(patients.features, (), doubts).cautions, dtype="str"))


def _cause_scores(
    cause: int, weighed: tuple[Importance, ...], days: Sequence[OnDay], outside: Sequence[OnDay]
) -> CauseScores:
    internal = days[0].main
    external = outside[0].main if outside else None
    assert internal is not None
    evaluation = internal.evaluations[cause - 1]
    return CauseScores(
        events=evaluation.overall.events,
        score=_value(evaluation.score),
        concordance=_value(evaluation.overall.concordance),
        comparisons=evaluation.comparisons,
        importances=weighed,
        cross_validation=evaluation,
        outside_validation=None if external is None else external.evaluations[cause - 1],
        landmarks=tuple(one.scores[cause - 1] for one in later_validations(days)),
        outside_landmarks=tuple(one.scores[cause - 1] for one in later_validations(outside)),
    )


def _scores(
    spec: Spec,
    cross_fitted: CrossFitted,
    by_cause: Sequence[CauseScores],
    member_scores: dict[str, MemberScore],
    formula_score: float | None,
    libraries: dict[str, float | None],
    unanswered: int,
) -> Scores:
    cohort = cross_fitted.oof.cohort
    first = by_cause[0]
    return Scores(
        **dict(first),
        condition=cohort.study.condition,
        synthetic=cohort.synthetic,
        patients=len(cohort),
        left_out=cohort.left_out,
        unused_columns=cohort.unused_columns,
        folds=len(cross_fitted.by_fold),
        horizons=cohort.study.horizon_times,
        groups={group.name: GroupScore.of(group) for group in first.cross_validation.groups},
        members=member_scores,
        combiner=spec.combiner,
        formula_score=formula_score,
        libraries=libraries,
        outside_unanswered=unanswered,
        causes=dict(zip(cohort.study.causes, by_cause, strict=False)),  # a lone cause has no name
    )


def _value(estimate: Estimate | None) -> float | None:
    return None if estimate is None else estimate.value


def _score(cohort: Cohort, cause: int, risk: Floats) -> float | None:
    outcomes = cohort.outcomes.subdistribution(cause)
    return stratified_score(outcomes, risk, strata(outcomes, cohort.patients.groups))


def _formula_scores(spec: Spec, oof: OutOfFold) -> tuple[float | None, dict[str, float | None]]:
    """The formula's score with all members, and with those of each learner alone."""

    def score(some: Sequence[Member]) -> float | None:
        return _score(oof.cohort, 1, oof.risk(some, "formula")) if _factorized(some) else None

    members = [member for member in spec.members if member.cause == 1]
    by_learner = {one.learner: [other for other in members if other.learner == one.learner] for one in members}
    return score(members), {learner: score(some) for learner, some in by_learner.items() if _factorized(some)}


def _factorized(members: Sequence[Member]) -> bool:
    return {"event", "timing"} <= {member.role for member in members}


def _member_scores(spec: Spec, fits: Fits, cross_fitted: CrossFitted) -> dict[str, MemberScore]:
    return {member.name: _member_score(member, fits.of(member), cross_fitted) for member in spec.members}


def _member_score(member: Member, fits: Sequence[FitResult], cross_fitted: CrossFitted) -> MemberScore:
    oof = cross_fitted.oof
    final = cross_fitted.final.combiners[member.cause]
    weight = (final.event | final.timing).get(member.name, 0.0)
    if member.name in final.direct:
        spread = final.risk(oof.predictions, oof.cohort.patients.groups).std()
        weight = final.direct[member.name] * oof.predictions[member.name].std() / spread if spread else 0.0
    return MemberScore(
        learner=member.learner,
        target=member.target,
        role=member.role,
        score=_score(oof.cohort, member.cause, oof.predictions[member.name]),
        weight=weight,
        seconds=sum(fit.seconds for fit in fits),
        fits=len(fits),
        size=fits[0].facts.size,
    )


def _importances(fits: Fits, cross_fitted: CrossFitted, cause: int) -> tuple[Importance, ...]:
    if cause not in cross_fitted.final.combiners:
        return ()
    oof = cross_fitted.oof
    risk = cross_fitted.risk(cause)
    names = [feature.name for feature in oof.cohort.study.features]
    drawn = []
    shuffled = []
    for fold, (held, ensemble) in enumerate(zip(oof.held(), cross_fitted.by_fold, strict=True)):
        probes = fits.data[fold].probes
        drawn.append(np.flatnonzero(held)[probes.sample])
        groups = oof.cohort.patients.groups[drawn[-1][probes.position]]
        probe_risk = ensemble.risk(fits.mean(lambda fit: fit.probes, fold), groups, cause)
        shuffled.append(shuffled_risks(probes, len(names), risk[held], probe_risk))
    rows = np.concatenate(drawn)
    outcomes = oof.cohort.outcomes.subdistribution(cause).take(rows)
    return importances(names, outcomes, risk[rows], np.concatenate(shuffled))
