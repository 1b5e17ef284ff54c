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

SCORES_SHARE = 0.4  # the prior mean of the scores' weight
SHARE_SD = 0.15
SCORE_SD = 0.2  # the prior standard deviation of the log hazard ratio of one standard deviation of a score
FADING = (0.5, 3)  # of the usual time of a transition, in which the effect of an earlier event may fade
RECENCY = (0.25, 1.5, 6)  # the same, of the usual time from the grave event to the end
ONSET_STEP = 0.08  # of the usual prior: how far each step of the grave event's onset may leave the trend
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
    paths = Paths.of(cohort, states)
    design = hazards.design(cohort.patients.columns, scores)
    terms, standard_scores = np.split(design, [len(hazards.terms.kept)], axis=1)
    fitted = tuple(_fit(paths, transition, terms, standard_scores) for transition in states.transitions)
    return hazards.model_copy(update={"by_transition": fitted})


def _fit(paths: Paths, transition: Transition, terms: Floats, scores: Floats) -> Hazard:
    states = paths.states
    exposure = paths.at_risk(transition)
    # Only the patients who are ever at risk count.
    patients, renumbered = np.unique(exposure.patient, return_inverse=True)
    exposure = replace(exposure, patient=renumbered)
    terms = terms[patients]
    scores = scores[patients]

    shapes = _shapes(states, exposure)
    regression = Regression.without_covariates(exposure, _history_terms(states, transition, exposure), len(patients))
    solution = regression.solve()
    beta = np.zeros((shapes.shape[1], terms.shape[1] + scores.shape[1]))
    if exposure.is_event.sum() >= LEAST_EVENTS:
        beta = _coefficients(regression, solution, shapes, terms, scores)
        # The baseline is fitted again, given the averaged effects.
        regression = replace(regression, offset=np.column_stack([terms, scores]) @ beta.T @ shapes.T)
        solution = regression.solve(solution)

    baseline = np.exp(regression.log_baseline(solution).clip(max=30))
    if transition.is_ending:
        baseline[np.array(states.knots[1:]) <= paths.entry] = 0
    else:  # an event of the first weeks costs no time later
        by_step = baseline.max(axis=1) * np.diff(states.knots)
        remaining = np.cumsum(by_step[::-1])[::-1]
        baseline[remaining < NEGLIGIBLE] = 0
    return Hazard(baseline=baseline.tolist(), shapes=shapes.tolist(), coefficients=beta.tolist())


def _coefficients(null: Regression, null_fit: Solution, shapes: Floats, terms: Floats, scores: Floats) -> Floats:
    """[shapes, terms and then scores]. `null` is the regression without either."""
    prior_sds = _prior_sds(null, null_fit, terms, shapes)
    has_effects = prior_sds > PRIOR_SDS[0]  # by shape
    by_features = null
    features_fit = null_fit
    of_features = np.zeros((shapes.shape[1], terms.shape[1]))
    if has_effects.any():
        by_features = replace(null, shapes=shapes[:, has_effects], x=terms, prior_sds=prior_sds[has_effects])
        features_fit = by_features.solve(null_fit)
        of_features[has_effects] = features_fit.beta
    if not scores.size:
        return of_features
    by_scores = replace(null, shapes=shapes, x=scores, prior_sds=np.full(shapes.shape[1], SCORE_SD))
    scores_fit = by_scores.solve(null_fit)

    # The likelihood is nearly a parabola in the scores' share. Its ends are the two merits, and it is the more curved,
    # and the better known, the more the two estimates differ.
    from_features = by_features.expected(features_fit)
    from_scores = by_scores.expected(scores_fit)
    curvature = float(np.sum((from_features - from_scores) * np.log(from_features / from_scores)))
    slope_at_0 = curvature / 2 + scores_fit.merit - features_fit.merit
    prior_precision = SHARE_SD**-2
    share = float(np.clip((slope_at_0 + prior_precision * SCORES_SHARE) / (curvature + prior_precision), 0, 1))
    return np.column_stack([(1 - share) * of_features, share * scores_fit.beta])


def _middles(states: States) -> Floats:
    knots = np.array(states.knots)
    return np.asarray((knots[1:] + knots[:-1]) / 2)


def _shapes(states: States, exposure: Exposure) -> Floats:
    """[steps, shapes]: a constant, one that fades as the events come, and perhaps one of the first step alone."""
    constant = np.ones(states.steps)
    event_steps = exposure.step[exposure.is_event]
    if not len(event_steps):
        return np.column_stack([constant, np.zeros(states.steps)])
    in_first_step = (event_steps == 0).sum()
    has_spike = max(LEAST_EVENTS, SPIKE * len(event_steps)) <= in_first_step < len(event_steps)
    if has_spike:
        event_steps = event_steps[event_steps > 0]
    middles = _middles(states)
    fading = np.exp(-middles / np.median(middles[event_steps]))
    shapes = np.column_stack([constant, fading - fading[event_steps].mean()])
    if not has_spike:
        return shapes
    is_first = np.arange(states.steps) == 0
    return np.column_stack([shapes * ~is_first[:, None], is_first])


def _history_terms(states: States, transition: Transition, exposure: Exposure) -> Floats:
    """[steps, sources, terms]. Each earlier event has an effect, which may change with time."""
    middles = _middles(states)
    usual_time = np.median(np.append(middles[exposure.step[exposure.is_event]], middles[0]))
    shapes = [np.ones(states.steps), *(np.exp(-middles / (usual_time * factor)) for factor in FADING)]
    terms: list[Floats] = []
    for event in states.followed:
        had = states.has(event.name)[transition.sources]
        if had.any() and not had.all():
            terms += [np.outer(shape, had) for shape in shapes]
    if transition.is_after_grave:
        terms += _grave_terms(states, transition, exposure)
    placeholder = np.zeros((states.steps, len(transition.sources)))  # gives the shape where there is no term
    return np.stack([placeholder, *terms], axis=2)[:, :, 1:]


def _grave_terms(states: States, transition: Transition, exposure: Exposure) -> list[Floats]:
    """Each [steps, sources]: how long ago the grave event came, and how late after the transplant."""
    middles = _middles(states)
    onset_steps = np.array([states.all[source].onset for source in transition.sources])
    since = (middles[:, None] - middles[onset_steps]).clip(min=0)
    since_at_events = since[exposure.step, exposure.source][exposure.is_event]
    usual_time = np.median(np.append(since_at_events, middles[0])) + middles[0]
    of_recency = [np.exp(-since / (usual_time * factor)) for factor in RECENCY]
    in_same_step = (since == 0).astype(np.float64)
    of_onset = [np.log1p(middles[onset_steps] / usual_time), onset_steps == 0]
    # Registries date some relapses by convention, as at 6 months without a remission, and those patients differ.
    of_onset += [np.where(onset_steps == step, ONSET_STEP, 0.0) for step in range(1, states.steps)]
    return [*of_recency, in_same_step, *(np.outer(np.ones(states.steps), term) for term in of_onset)]


def _prior_sds(regression: Regression, solution: Solution, terms: Floats, shapes: Floats) -> Floats:
    """For each shape, how far the features' effects spread, by what a regression without them leaves unexplained."""
    expected = regression.expected(solution)
    residuals = regression.by_patient(regression.exposure.is_event - expected) @ shapes
    weights = regression.by_patient(expected) @ shapes**2
    terms32 = terms.astype(np.float32)
    return np.array([likeliest_prior(terms32, *pair) for pair in zip(residuals.T, weights.T, strict=True)])
