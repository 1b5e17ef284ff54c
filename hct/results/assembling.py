"""From finished fits and their ensemble to a run's predictions and scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Floats
from hct.bundle import Bundle, prediction_table
from hct.cohort import Cohort
from hct.cohort.horizons import follow_up_limit
from hct.ensemble import Combiner, CrossFitted, OutOfFold
from hct.evaluation import evaluate, evaluation_times
from hct.evaluation.records import Evaluation
from hct.inspection.importance import Importance, importances, shuffled_risks
from hct.members import Member
from hct.members.fits import Fits
from hct.members.learners.base import History
from hct.metrics import concordance, strata, stratified_score
from hct.presets import Spec
from hct.results.scores import GroupScore, MemberScore, Scores


@dataclass(frozen=True)
class Results:
    oof: pd.DataFrame  # the contents of `oof.parquet`
    scores: Scores
    bundle: Bundle
    cross_fitted: CrossFitted
    histories: dict[str, tuple[History, ...]]  # by network member, one per fit


def gather_results(
    spec: Spec, fits: Fits, cross_fitted: CrossFitted, bundle: Bundle, external: Cohort | None
) -> Results:
    oof, members = cross_fitted.oof, spec.members
    cohort, seed, final = oof.cohort, spec.seed, cross_fitted.final.combiners
    outcomes, groups, horizons = cohort.outcomes, cohort.patients.groups, cohort.study.horizon_times
    times = evaluation_times(outcomes, horizons)
    risk, probabilities = cross_fitted.risk(), cross_fitted.probabilities(times)
    cox = next((member.name for member in members if member.learner == "cox"), "")
    evaluation = evaluate(outcomes, groups, risk, times, probabilities[:, 0], horizons, oof.predictions.get(cox), seed)
    pooled = strata(outcomes, groups)

    def score(risk: Floats) -> float | None:
        return stratified_score(outcomes, risk, pooled)

    def formula_score(some: Sequence[Member]) -> float | None:
        return score(oof.risk([one for one in some if one.cause == 1], "formula")) if _factorized(some) else None

    by_learner = {one.learner: [other for other in members if other.learner == one.learner] for one in members}
    scores = Scores(
        synthetic=cohort.synthetic,
        score=score(risk),
        concordance=concordance(outcomes, risk),
        patients=len(cohort),
        events=int(outcomes.event.sum()),
        left_out=cohort.left_out,
        unused_columns=cohort.unused_columns,
        folds=len(cross_fitted.by_fold),
        horizons=horizons,
        groups=_group_scores(evaluation),
        members={
            one.name: _member_score(one, fits, oof, final[one.cause], score(oof.predictions[one.name]))
            for one in members
        },
        combiner=spec.combiner,
        formula_score=formula_score(members),
        libraries={learner: formula_score(some) for learner, some in by_learner.items() if _factorized(some)},
        importances=_importances(fits, cross_fitted, risk),
        cross_validation=evaluation,
        outside_validation=None if external is None else validate_externally(bundle, external),
    )

    at_horizons = probabilities[:, :, np.searchsorted(times, horizons)]
    table = prediction_table(cohort.study, cohort.patients.ids, risk, oof.predictions, at_horizons)
    table.insert(1, "fold", oof.folds)
    if repeats := cohort.repeats:
        table = table.iloc[repeats.patient].reset_index(drop=True)
        table[cohort.study.id_column] = pd.Series(repeats.ids, dtype="str")
    histories = {one.name: tuple(fit.facts.history for fit in fits.of(one) if fit.facts.history) for one in members}
    networks = {name: found for name, found in histories.items() if found}
    return Results(table, scores, bundle, cross_fitted, networks)


def validate_externally(bundle: Bundle, cohort: Cohort) -> Evaluation:
    """Evaluate on patients that training never saw, at the horizons that their follow-up supports."""
    predictions, groups = bundle.member_predictions(cohort.patients.features), cohort.patients.groups
    cox_risk = next((predictions[one.name] for one in bundle.recipe.members if one.learner == "cox"), None)
    horizons = tuple(time for time in bundle.study.horizon_times if time < follow_up_limit(cohort.outcomes))
    times = evaluation_times(cohort.outcomes, horizons)
    risk, probabilities = (
        bundle.ensemble.risk(predictions, groups),
        bundle.ensemble.probabilities(predictions, groups, times),
    )
    return evaluate(cohort.outcomes, groups, risk, times, probabilities[:, 0], horizons, cox_risk, 0)


def _factorized(members: Sequence[Member]) -> bool:
    return {"event", "timing"} <= {member.role for member in members}


def _group_scores(evaluation: Evaluation) -> dict[str, GroupScore]:
    return {
        group.name: GroupScore(
            patients=group.patients,
            events=group.events,
            concordance=group.concordance.value if group.concordance else None,
            pooled=group.pooled,
        )
        for group in evaluation.groups
    }


def _member_score(member: Member, fits: Fits, oof: OutOfFold, final: Combiner, score: float | None) -> MemberScore:
    own, weight = fits.of(member), (final.event | final.timing).get(member.name, 0.0)
    if member.name in final.direct:
        spread = final.risk(oof.predictions, oof.cohort.patients.groups).std()
        weight = final.direct[member.name] * oof.predictions[member.name].std() / spread if spread else 0.0
    return MemberScore(
        learner=member.learner,
        target=member.target,
        role=member.role,
        score=score,
        weight=weight,
        seconds=sum(fit.seconds for fit in own),
        fits=len(own),
        size=own[0].facts.size,
    )


def _importances(fits: Fits, cross_fitted: CrossFitted, risk: Floats) -> tuple[Importance, ...]:
    oof = cross_fitted.oof
    names, drawn, shuffled = [feature.name for feature in oof.cohort.study.features], [], []
    for fold, (held, ensemble) in enumerate(zip(oof.held(), cross_fitted.by_fold, strict=True)):
        probes = fits.data[fold].probes
        drawn.append(np.flatnonzero(held)[probes.sample])
        groups = oof.cohort.patients.groups[drawn[-1][probes.position]]
        probe_risk = ensemble.risk(fits.mean(lambda fit: fit.probes, fold), groups)
        shuffled.append(shuffled_risks(probes, len(names), risk[held], probe_risk))
    rows = np.concatenate(drawn)
    return importances(names, oof.cohort.outcomes.take(rows), risk[rows], np.concatenate(shuffled))
