"""One level of risk for all folds' models, where folds keep centres or other clusters apart.

A model that lacks a large centre of high risk predicts low for everybody, and the other folds' models predict high.
Like patients would then get unlike risks, which reads as a difference between their centres, and as predictions that
are too extreme. So each model's baseline hazards are scaled until, among all patients and in each period, it expects as
many events as the stored model. What sets patients apart is still learned from the other folds alone.
"""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats
from hct.cohort import Cohort
from hct.course.hazards import Hazard
from hct.course.paths import Paths
from hct.ensemble import CrossFitted, Ensemble, Predictions
from hct.ensemble.calibration import Hazards
from hct.models.course import Course, scores_of

Transition = tuple[str, bool]  # its event, and whether it comes after the grave one


def ensembles_on_one_level(cross_fitted: CrossFitted) -> Sequence[Ensemble]:
    """By fold. Folds that were drawn at random need nothing."""
    cohort = cross_fitted.oof.cohort
    if cohort.study.cluster_column is None:
        return cross_fitted.by_fold
    predictions = cross_fitted.oof.predictions
    return [_levelled_ensemble(one, cross_fitted.final, cohort, predictions) for one in cross_fitted.by_fold]


def courses_on_one_level(
    by_fold: Sequence[Course], stored: Course, cohort: Cohort, predictions: Predictions
) -> Sequence[Course]:
    """The same for a study that has a course."""
    if cohort.study.cluster_column is None:
        return by_fold
    wanted = _events_by_step(stored, cohort, predictions)
    levelled = []
    for course in by_fold:
        expected = _events_by_step(course, cohort, predictions)
        hazards = []
        for transition, hazard in zip(expected, course.hazards.by_transition, strict=True):
            factors = np.ones(course.hazards.states.steps)
            if transition in wanted:
                so_far = np.append(0, wanted[transition].cumsum())
                at_knots = np.interp(course.hazards.states.knots, stored.hazards.states.knots, so_far)
                factors = _factors(np.diff(at_knots), expected[transition])
            baseline = hazard.arrays.baseline * factors[:, None]
            hazards.append(Hazard(baseline=baseline.tolist(), shapes=hazard.shapes, coefficients=hazard.coefficients))
        scaled = course.hazards.model_copy(update={"by_transition": tuple(hazards)})
        levelled.append(course.model_copy(update={"hazards": scaled}))
    return levelled


def _levelled_ensemble(ensemble: Ensemble, stored: Ensemble, cohort: Cohort, predictions: Predictions) -> Ensemble:
    groups = cohort.patients.groups
    models = []
    for model, of_stored in zip(ensemble.causes, stored.causes, strict=True):
        if model and of_stored:
            hazards = model.hazards(predictions, groups)
            knots = hazards.cumulative_hazard
            bounds = np.array(knots.x)[np.searchsorted(knots.y, hazards.edges)]  # of the periods, as times
            wanted = _events_between(bounds, of_stored.hazards(predictions, groups), cohort)
            coefficients = np.array(model.calibration.coefficients)  # [periods, an intercept and then slopes]
            coefficients[:, 0] += np.log(_factors(wanted, _events_between(bounds, hazards, cohort)))
            calibration = model.calibration.model_copy(update={"coefficients": tuple(map(tuple, coefficients))})
            model = model.model_copy(update={"calibration": calibration})
        models.append(model)
    return ensemble.model_copy(update={"causes": tuple(models)})


def _events_between(bounds: Floats, hazards: Hazards, cohort: Cohort) -> Floats:
    """How many events these hazards expect within the patients' follow-up, from each bound to the next."""
    so_far = [(hazards.spent(np.minimum(cohort.outcomes.time, bound)) * hazards.relative).sum() for bound in bounds]
    return np.diff(so_far)


def _events_by_step(course: Course, cohort: Cohort, predictions: Predictions) -> dict[Transition, Floats]:
    """How many events a course expects within the patients' follow-up."""
    states = course.hazards.states
    scores = scores_of(course.combiners, predictions, cohort.patients.groups)
    design = course.hazards.design(cohort.patients.columns, scores)
    paths = Paths.of(cohort, states)
    events: dict[Transition, Floats] = {}
    for transition, hazard in zip(states.transitions, course.hazards.by_transition, strict=True):
        exposure = paths.at_risk(transition)
        by_step = np.bincount(exposure.step, hazard.expected(exposure, design), states.steps)
        events[transition.event, transition.is_after_grave] = by_step.astype(np.float64)
    return events


def _factors(wanted: Floats, expected: Floats) -> Floats:
    """A period in which either model expects nothing stays as it is."""
    return np.divide(wanted, expected, out=np.ones(len(wanted)), where=(wanted > 0) & (expected > 0))
