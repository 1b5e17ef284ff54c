"""Fitting every hazard of the course.

The features give one estimate of a log hazard, and the members' scores another. The two are averaged. Fitted together,
the features would take the scores' weight, since they can fit the patients' noise and out-of-fold scores cannot.
"""

from dataclasses import replace

import numpy as np

from hct.arrays import Floats
from hct.cohort import Cohort
from hct.course.hazards import Hazard, Hazards, Terms
from hct.course.paths import Exposure, Paths
from hct.course.poisson import Regression, Solution
from hct.course.states import States, Transition
from hct.members.ridge import PRIOR_SDS, likeliest_prior

SCORES_SHARE, SHARE_SD = 0.4, 0.15  # the prior mean and standard deviation of the scores' weight
SCORE_SD = 0.2  # the prior standard deviation of the log hazard ratio of one standard deviation of a score
FADING = (0.5, 3)  # of the usual time of a transition, in which the effect of an earlier event may fade
RECENCY = (0.25, 1.5, 6)  # the same, of the usual time from the grave event to the end
OWN_ONSET = 0.08  # of the usual prior: how far each step of the grave event's onset may leave the trend
LEAST_EVENTS = 20  # with fewer, every patient has the same hazard
NEGLIGIBLE = 1e-3  # the cumulative hazard that an event has left, for its later steps to be skipped
SPIKE = 0.05  # of a transition's events. With more in the first step, the features have effects of their own there


def fit_hazards(cohort: Cohort, scores: Floats, states: States) -> Hazards:
    """`scores` are [patients, scores], from members that did not see the patient."""
    hazards = Hazards(
        states=states,
        terms=Terms.learn(cohort.patients.features),
        score_means=scores.mean(axis=0).tolist(),
        score_scales=(scores.std(axis=0) + 1e-9).tolist(),
        by_transition=(),
    )
    design, paths = hazards.design(cohort.patients.columns, scores), Paths.of(cohort, states)
    terms, standard = np.split(design, [len(hazards.terms.kept)], axis=1)
    fitted = tuple(_fit(paths, transition, terms, standard) for transition in states.transitions)
    return hazards.model_copy(update={"by_transition": fitted})


def _fit(paths: Paths, transition: Transition, terms: Floats, scores: Floats) -> Hazard:
    states, exposure = paths.states, paths.at_risk(transition)
    # Only the patients who are ever at risk count.
    patients, place = np.unique(exposure.patient, return_inverse=True)
    exposure, terms, scores = replace(exposure, patient=place), terms[patients], scores[patients]
    shapes = _shapes(states, exposure)
    history = _history_terms(states, transition, exposure)
    regression = Regression(
        exposure, history, shapes[:, :0], terms[:, :0], np.empty(0), np.zeros((len(patients), states.steps))
    )
    solution = regression.solve()
    beta = np.zeros((shapes.shape[1], terms.shape[1] + scores.shape[1]))
    if exposure.is_event.sum() >= LEAST_EVENTS:
        beta = _coefficients(regression, solution, shapes, terms, scores)
        regression = replace(regression, offset=np.column_stack([terms, scores]) @ beta.T @ shapes.T)
        solution = regression.solve(solution)
    baseline = np.exp(regression.log_baseline(solution).clip(max=30))
    if transition.targets is None:
        baseline[np.array(states.knots[1:]) <= paths.entry] = 0
    else:  # an event of the first weeks costs no time later
        remaining = np.cumsum((baseline.max(axis=1) * np.diff(states.knots))[::-1])[::-1]
        baseline[remaining < NEGLIGIBLE] = 0
    return Hazard(baseline=baseline.tolist(), shapes=shapes.tolist(), coefficients=beta.tolist())


def _coefficients(plain: Regression, start: Solution, shapes: Floats, terms: Floats, scores: Floats) -> Floats:
    """[shapes, terms and then scores]. `plain` is the regression without either, and `start` its solution."""
    sds = _prior_sds(plain, start, terms, shapes)
    used = sds > PRIOR_SDS[0]
    by_features = replace(plain, shapes=shapes[:, used], x=terms, prior_sds=sds[used])
    first = by_features.solve(start) if used.any() else start
    of_features = np.zeros((shapes.shape[1], terms.shape[1]))
    of_features[used] = first.beta if used.any() else 0
    if not scores.size:
        return of_features
    by_scores = replace(plain, shapes=shapes, x=scores, prior_sds=np.full(shapes.shape[1], SCORE_SD))
    second = by_scores.solve(start)
    # The likelihood is nearly a parabola in the share. Its ends are the two merits, and it is the more curved, and the
    # better known, the more the two estimates differ.
    expected = (by_features if used.any() else plain).expected(first), by_scores.expected(second)
    curvature = float(np.sum((expected[0] - expected[1]) * np.log(expected[0] / expected[1])))
    slope_at_0, prior_weight = curvature / 2 + second.merit - first.merit, SHARE_SD**-2
    share = float(np.clip((slope_at_0 + prior_weight * SCORES_SHARE) / (curvature + prior_weight), 0, 1))
    return np.column_stack([(1 - share) * of_features, share * second.beta])


def _middles(states: States) -> Floats:
    knots = np.array(states.knots)
    return np.asarray((knots[1:] + knots[:-1]) / 2)


def _shapes(states: States, exposure: Exposure) -> Floats:
    """[steps, shapes]: a constant, one that fades as the events come, and perhaps one of the first step alone."""
    steps, middles = exposure.step[exposure.is_event], _middles(states)
    if not len(steps):
        return np.column_stack([np.ones(states.steps), np.zeros(states.steps)])
    is_first = np.arange(states.steps) == 0
    has_spike = is_first[steps].sum() >= max(LEAST_EVENTS, SPIKE * len(steps)) and not is_first[steps].all()
    steps = steps[steps > 0] if has_spike else steps
    fading = np.exp(-middles / np.median(middles[steps]))
    shapes = np.column_stack([np.ones(states.steps), fading - fading[steps].mean()])
    return np.column_stack([shapes * ~is_first[:, None], is_first]) if has_spike else shapes


def _history_terms(states: States, transition: Transition, exposure: Exposure) -> Floats:
    """[steps, sources, terms]. Each earlier event has an effect, which may change with time."""
    terms = [np.zeros((states.steps, len(transition.sources)))]
    middles = _middles(states)
    usual = np.median(np.append(middles[exposure.step[exposure.is_event]], middles[0]))
    in_time = [np.ones(states.steps), *(np.exp(-middles / (usual * factor)) for factor in FADING)]
    for event in states.followed:
        had = states.has(event.name)[transition.sources]
        if had.any() and not had.all():
            terms += [np.outer(shape, had) for shape in in_time]
    if transition.is_after_grave:
        onsets = np.array([states.all[source].onset for source in transition.sources])
        since = (middles[:, None] - middles[onsets]).clip(min=0)
        usual = np.median(np.append(since[exposure.step, exposure.source][exposure.is_event], middles[0])) + middles[0]
        lateness = np.log1p(middles[onsets] / usual)
        terms += [*(np.exp(-since / (usual * factor)) for factor in RECENCY), 1.0 * (since == 0)]
        terms += [np.outer(np.ones(states.steps), one) for one in (lateness, onsets == 0)]
        # Registries date some relapses by convention, as at 6 months without a remission, and those patients differ.
        terms += [np.outer(np.ones(states.steps), OWN_ONSET * (onsets == step)) for step in range(1, states.steps)]
    return np.stack(terms, axis=2)[:, :, 1:]


def _prior_sds(regression: Regression, solution: Solution, terms: Floats, shapes: Floats) -> Floats:
    """For each shape, how far the features' effects spread, by what a regression without them leaves unexplained."""
    expected = regression.expected(solution)
    residuals = regression.by_patient(regression.exposure.is_event - expected) @ shapes
    weights = regression.by_patient(expected) @ shapes**2
    single = terms.astype(np.float32)
    return np.array([likeliest_prior(single, *pair) for pair in zip(residuals.T, weights.T, strict=True)])
