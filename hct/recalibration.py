"""Fitting a model's probabilities to another cohort, which may be small.

Each hazard's logarithm is moved by a level, and its spread between patients is scaled by a slope (van Houwelingen,
Statistics in Medicine, 2000). An estimate of z standard errors keeps the share 1 - 1 / z² of its size, and none if z is
under 1. So a model that fits is mostly left alone, and a clear difference is followed almost in full. Since only the
hazards move, the outcomes still add up.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from hct.arrays import Floats, Ints
from hct.bundle import Bundle, prediction_table
from hct.cohort import Cohort, Outcomes
from hct.cohort.splits import stratified_folds
from hct.course.hazards import Hazard, Hazards
from hct.course.landmarking import Landmarks, later_follow_up
from hct.course.measured import MeasuredEffects
from hct.course.paths import Exposure, Paths
from hct.course.states import States
from hct.ensemble import Ensemble, Predictions
from hct.ensemble.ensemble import CauseModel
from hct.errors import InputError, setting
from hct.models.course import Course, scores_of
from hct.models.wrappers import ByFold
from hct.results import OnDay, validate_externally
from hct.results.validation import Rivals, validate
from hct.threads import each

FOLDS = 10
LEAST_EVENTS = 20
SLOPES = (0.25, 2.0)
SLOPE_CAUTION = 3  # the z² below which the slope stays 1


@dataclass(frozen=True)
class Shift:
    """What was done to one hazard."""

    level: float = 0.0  # the log of the hazard ratio to the original model
    slope: float = 1.0
    centre: float = 0.0  # the log relative hazard that the slope leaves as it is

    @property
    def intercept(self) -> float:
        return self.level - (self.slope - 1) * self.centre


Shifts = dict[str, Shift]  # by the hazard's event, in words


@dataclass(frozen=True)
class Recalibration:
    bundle: Bundle
    shifts: Shifts
    before: OnDay
    after: OnDay  # cross-fitted
    oof: pd.DataFrame


def recalibrate(bundle: Bundle, cohort: Cohort, parent: str, seed: int = 0) -> Recalibration:
    """Later days are recalibrated too if the cohort tells of every event, and are dropped otherwise."""
    before = validate_externally(bundle, cohort)
    events = int((before.main.cohort.outcomes.cause == 1).sum()) if before and before.main else 0
    if before is None or before.main is None or events < LEAST_EVENTS:
        raise InputError(
            f"A recalibration needs at least {LEAST_EVENTS} events among the patients for whom the model can speak, "
            f"and there are {events}. Use a larger cohort, or `hct-job evaluate` for this one."
        )
    bundle = _as_far_as_told(bundle, cohort, parent)
    cohort = cohort.take(bundle.screen(cohort.patients).answered)
    folds = stratified_folds(cohort, FOLDS, seed)

    def fitted(rows: Ints) -> tuple[Bundle, Shifts]:
        return _shifted_bundle(bundle, before.forecast.take(rows).members, cohort.take(rows))

    parts = [np.flatnonzero(folds != fold) for fold in range(folds.max() + 1)]
    *without_folds, (recalibrated, shifts) = each(fitted, [*parts, np.arange(len(cohort))])
    by_fold = [without_fold for without_fold, _ in without_folds]
    cross_fitted = ByFold(by_fold, pd.Index(cohort.patients.ids), folds)
    after = validate(cohort, cross_fitted, Rivals(), len(cohort), seed=seed)
    if after.main:
        after = replace(after, main=replace(after.main, unanswered=before.main.unanswered))
    shown_members = [member.name for member in bundle.recipe.members if not member.feeds_course]
    oof = prediction_table(bundle.study, cohort.patients.ids, after.forecast, shown_members)
    oof.insert(1, "fold", folds)
    oof["caution"] = pd.Series(bundle.screen(cohort.patients).cautions, dtype="str")
    return Recalibration(recalibrated, shifts, before, after, oof)


def _as_far_as_told(bundle: Bundle, cohort: Cohort, parent: str) -> Bundle:
    """The model to recalibrate. Its course needs the whole history, and the later days of format 3 cannot be."""
    recipe = bundle.recipe
    events = cohort.patients.history.events
    absent = [event.name for event in bundle.events if event.is_state and np.isnan(events[event.name].onset).all()]
    if (measurements := cohort.patients.measurements) is not None and not measurements.counts.any():
        raise InputError(f"The model learned from measurements, so its recalibration needs {setting('measurements')}.")
    if absent and (bundle.study.outcomes or bundle.study.measuring):
        columns = (column for event in bundle.study.history if event.name in absent for column in event.columns)
        raise InputError(f"The outcomes are recalibrated through every event's hazard. Add {', '.join(columns)}.")
    if absent or not recipe.course:
        study = recipe.study.model_copy(update={"landmarks": ()})
        recipe = recipe.model_copy(update={"study": study, "course": None, "landmark_cox": (), "later": ()})
    study = recipe.study.model_copy(update={"description": cohort.study.description})
    recipe = recipe.model_copy(update={"parent": parent, "study": study})
    return Bundle(recipe, {path: bundle.models[path] for path in recipe.paths}, bundle.kinds)


def _shifted_bundle(bundle: Bundle, members: Predictions, cohort: Cohort) -> tuple[Bundle, Shifts]:
    if bundle.recipe.course:
        course, shifts = _shifted_course(bundle.recipe.course, members, cohort)
        recipe = bundle.recipe.model_copy(update={"course": course})
    else:
        ensemble, shifts = _shifted_ensemble(bundle.ensemble, members, cohort)
        recipe = bundle.recipe.model_copy(update={"ensemble": ensemble})
    return replace(bundle, recipe=recipe), shifts


def _shifted_course(course: Course, members: Predictions, cohort: Cohort) -> tuple[Course, Shifts]:
    states = course.hazards.states
    words = {event.name: event.words for event in cohort.study.history}
    scores = scores_of(course.combiners, members, cohort.patients.groups)
    design = course.hazards.design(cohort.patients.columns, scores)
    paths = Paths.of(cohort, states)
    shifted = []
    shifts = {}
    for transition, hazard in zip(states.transitions, course.hazards.by_transition, strict=True):
        new_hazard, shift = _shifted_hazard(hazard, states, paths.at_risk(transition), design)
        shifted.append(new_hazard)
        name = words[transition.event]
        if transition.is_after_grave and states.grave:
            name += f" after {words[states.grave]}"
        shifts[name] = shift
    hazards = course.hazards.model_copy(update={"by_transition": tuple(shifted)})
    measured = course.measured and _shifted_effects(course.measured, course.hazards, hazards, design, paths, cohort)
    return course.model_copy(update={"hazards": hazards, "measured": measured}), shifts


def _shifted_hazard(hazard: Hazard, states: States, exposure: Exposure, design: Floats) -> tuple[Hazard, Shift]:
    log_relative = hazard.log_relative(design)[exposure.step, exposure.patient]
    expected = hazard.expected(exposure, design)
    shift = _shift(log_relative, expected, log_relative[exposure.is_event & (expected > 0)])
    expected *= np.exp(shift.intercept + (shift.slope - 1) * log_relative)
    timing = _timing(states, exposure, expected)
    baseline = hazard.arrays.baseline * np.exp(shift.intercept) * timing[:, None]
    coefficients = hazard.arrays.coefficients * shift.slope
    return Hazard(baseline=baseline.tolist(), shapes=hazard.shapes, coefficients=coefficients.tolist()), shift


def _shifted_effects(
    measured: MeasuredEffects, before: Hazards, after: Hazards, design: Floats, paths: Paths, cohort: Cohort
) -> MeasuredEffects:
    """A cohort's higher risk may show in its measurements. The shift of the hazards must not count it again."""
    landmarks = Landmarks.of(cohort)
    movements = measured.movements(landmarks.known, design[landmarks.patient], landmarks.day)
    time_scale = measured.summaries.time_scale
    under_old = later_follow_up(landmarks, paths, before, design, time_scale)
    under_new = later_follow_up(landmarks, paths, after, design, time_scale)
    effects = []
    for movement, old, new in zip(movements, under_old, under_new, strict=True):
        if movement is None or not old.events:
            effects.append(movement and movement.effect)
            continue
        by_old = old.expected @ np.exp(movement.log_ratio(old.landmark, old.lead))
        by_new = new.expected @ np.exp(movement.log_ratio(new.landmark, new.lead))
        level = _level(old.events, by_old * old.events / old.is_event.sum()) + np.log(by_old / by_new)
        constant, *others = movement.effect.of_time
        effects.append(movement.effect.model_copy(update={"of_time": (constant + level, *others)}))
    return measured.model_copy(update={"by_transition": tuple(effects)})


def _timing(states: States, exposure: Exposure, expected: Floats) -> Floats:
    """For each step, a power of time by which events come earlier or later. Their expected number stays as it is."""
    log_time = np.log(states.knots[1:])
    by_step = np.bincount(exposure.step, expected, states.steps).astype(np.float64)
    event_steps = exposure.step[exposure.is_event & (expected > 0)]
    power = _shift(log_time, by_step, log_time[event_steps]).slope - 1
    if not power:
        return np.ones(states.steps)
    factors = np.exp(power * log_time)
    return np.asarray(factors / np.average(factors, weights=by_step))


def _shifted_ensemble(ensemble: Ensemble, members: Predictions, cohort: Cohort) -> tuple[Ensemble, Shifts]:
    models = []
    shifts = {}
    baseline = ensemble.baseline
    for place, model in enumerate(ensemble.causes):
        outcomes = cohort.outcomes.cause_specific(place + 1)
        if model is not None:
            model, shift = _shifted_cause(model, members, cohort, outcomes)
        else:  # every patient has the cohort's hazard of it
            assert baseline is not None
            hazards = list(baseline.cumulative_hazards)
            expected = np.interp(outcomes.time, baseline.times, hazards[place]).sum()
            shift = Shift(_level(outcomes.event[outcomes.time <= baseline.times[-1]].sum(), expected))
            hazards[place] = tuple(np.exp(shift.level) * np.array(hazards[place]))
            baseline = baseline.model_copy(update={"cumulative_hazards": tuple(hazards)})
        models.append(model)
        shifts[cohort.study.cause_in_words(place + 1)] = shift
    return ensemble.model_copy(update={"causes": tuple(models), "baseline": baseline}), shifts


def _shifted_cause(
    model: CauseModel, members: Predictions, cohort: Cohort, outcomes: Outcomes
) -> tuple[CauseModel, Shift]:
    hazards = model.hazards(members, cohort.patients.groups)
    coefficients = np.array(model.calibration.coefficients)  # [periods, an intercept and then slopes]
    log_relative = np.log(hazards.relative) - coefficients[:, :1]  # [periods, patients]: what sets patients apart
    # The model has no hazard after its last event.
    events = np.flatnonzero(outcomes.event & (outcomes.time <= hazards.cumulative_hazard.x[-1]))
    expected = hazards.spent(outcomes.time) * hazards.relative
    shift = _shift(log_relative, expected, log_relative[hazards.period_of(outcomes.time[events]), events])
    coefficients[:, 0] += shift.intercept
    coefficients[:, 1:] *= shift.slope
    calibration = model.calibration.model_copy(update={"coefficients": tuple(map(tuple, coefficients.tolist()))})
    return model.model_copy(update={"calibration": calibration}), shift


def _shift(log_relative: Floats, expected: Floats, at_events: Floats) -> Shift:
    """From the log relative hazard and the expected events of each piece of follow-up, and the former at each event."""
    events = len(at_events)
    centre = float(np.average(log_relative, weights=expected)) if expected.any() else 0.0
    centred = log_relative - centre
    sum_at_events = (at_events - centre).sum()

    def expected_events(tilt: float) -> float:
        """With the slope 1 + tilt."""
        return float((expected * np.exp(tilt * centred)).sum())

    def minus_log_likelihood(tilt: float) -> float:
        """Poisson's, with the level profiled out."""
        return float(events * np.log(expected_events(tilt)) - tilt * sum_at_events)

    tilt = 0.0
    if events >= LEAST_EVENTS:
        lowest, highest = SLOPES
        estimate = scipy.optimize.minimize_scalar(minus_log_likelihood, bounds=(lowest - 1, highest - 1)).x
        information = events * float(np.average(centred**2, weights=expected))
        tilt = _shrunk(estimate, information / SLOPE_CAUTION)
    return Shift(_level(events, expected_events(tilt)), 1 + tilt, centre)


def _level(observed: float, expected: float) -> float:
    return _shrunk(float(np.log((observed + 0.5) / (expected + 0.5))), max(observed, expected))


def _shrunk(estimate: float, information: float) -> float:
    squared_z = float(estimate**2 * information)
    return estimate * (1 - 1 / squared_z) if squared_z > 1 else 0.0
