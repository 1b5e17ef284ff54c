"""Fitting a model's probabilities to another cohort, which may be small. The order of the patients does not change.

Each cause's log hazard is moved by a level, and its spread between patients is scaled by a slope (van Houwelingen,
Statistics in Medicine, 2000). An estimate of z standard errors keeps the share 1 - 1 / z² of its size, and none if z is
under 1. So a model that fits is mostly left alone, and a clear difference is followed almost in full.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from hct.arrays import Floats, Ints
from hct.bundle import Bundle, prediction_table
from hct.cohort import Cohort, Outcomes
from hct.cohort.landmarks import later_rows
from hct.cohort.splits import stratified_folds
from hct.ensemble import Ensemble, Predictions
from hct.ensemble.ensemble import CauseModel
from hct.errors import InputError
from hct.evaluation import evaluation_times
from hct.results import Validation, validate_externally
from hct.results.validation import Predicted, validate

FOLDS = 10
LEAST_EVENTS = 20
SLOPES = (0.25, 2.0)
SLOPE_CAUTION = 3  # the z² below which the slope stays 1


@dataclass(frozen=True)
class Shift:
    """What was done to one cause."""

    level: float = 0.0  # the log of the hazard ratio to the original model
    slope: float = 1.0


@dataclass(frozen=True)
class Recalibration:
    bundle: Bundle
    shifts: tuple[Shift, ...]  # by cause, on day 0
    before: Validation
    after: Validation  # cross-fitted
    oof: pd.DataFrame


def recalibrate(bundle: Bundle, cohort: Cohort, parent: str, has_history: bool = False, seed: int = 0) -> Recalibration:
    """Later days are recalibrated too if the cohort `has_history`, and are dropped otherwise."""
    before = validate_externally(bundle, cohort)
    if before is None or (events := int((before.cohort.outcomes.cause == 1).sum())) < LEAST_EVENTS:
        raise InputError(
            f"A recalibration needs at least {LEAST_EVENTS} events among the patients for whom the model can speak, "
            f"and there are {events if before else 0}. Use a larger cohort, or `hct-job evaluate` for this one."
        )
    cohort, folds = before.cohort, stratified_folds(before.cohort, FOLDS, seed)
    members = bundle.answer(cohort.patients, ()).members

    def fitted(rows: Ints) -> tuple[Bundle, tuple[Shift, ...]]:
        own = {name: values[rows] for name, values in members.items()}
        ensemble, shifts = _shifted(bundle.ensemble, own, cohort.take(rows))
        return replace(bundle, recipe=bundle.recipe.model_copy(update={"ensemble": ensemble, "parent": parent})), shifts

    times = np.union1d(evaluation_times(cohort.outcomes, before.horizons), bundle.study.horizon_times)
    curves = np.empty((len(cohort), 1 + bundle.study.cause_count, len(times)))
    for fold in np.unique(folds):
        others = fitted(np.flatnonzero(folds != fold))[0]
        curves[folds == fold] = others.answer(cohort.patients.take(folds == fold), times).probabilities
    evaluated = curves[:, :, times.searchsorted(evaluation_times(cohort.outcomes, before.horizons))]
    after = validate(cohort, Predicted(before.horizons, before.risks, evaluated, None, {}, len(cohort)), seed)
    at_horizons = curves[:, :, times.searchsorted(bundle.study.horizon_times)]
    oof = prediction_table(bundle.study, cohort.patients.ids, before.risks[:, 0], members, at_horizons)
    oof.insert(1, "fold", folds)
    oof["caution"] = pd.Series(bundle.screen(cohort.patients).cautions, dtype="str")

    final, shifts = fitted(np.arange(len(cohort)))
    final = _with_later_days(final, cohort if has_history else None, shifts, seed)
    return Recalibration(final, shifts, before, replace(after, unanswered=before.unanswered), oof)


def _with_later_days(bundle: Bundle, cohort: Cohort | None, day_0: Sequence[Shift], seed: int) -> Bundle:
    """Their levels are shrunk toward that of day 0. Each landmark's Cox baseline is treated alike."""
    recipe, rng, later = bundle.recipe, np.random.default_rng(seed), []
    if cohort and recipe.later and (course := recipe.later[0].course):
        for place, (stage, rows) in enumerate(zip(recipe.later, later_rows(cohort, course, rng), strict=True)):
            members = bundle.predictor(place + 1).member_predictions(rows.patients.columns)
            later.append(stage.model_copy(update={"ensemble": _shifted(stage.ensemble, members, rows, day_0)[0]}))
    study = recipe.study if later else recipe.study.model_copy(update={"landmarks": ()})
    recipe = recipe.model_copy(update={"later": tuple(later), "study": study})
    return Bundle(recipe, {path: bundle.models[path] for path in recipe.paths}, bundle.kinds)


def _shifted(
    ensemble: Ensemble, members: Predictions, cohort: Cohort, toward: Sequence[Shift] | None = None
) -> tuple[Ensemble, tuple[Shift, ...]]:
    """With `toward`, only the levels move."""
    models, shifts, baseline = [], [], ensemble.baseline
    for place, model in enumerate(ensemble.causes):
        outcomes, prior = cohort.outcomes.cause_specific(place + 1), toward[place].level if toward else 0.0
        if model is not None:
            model, shift = _shifted_cause(model, members, cohort, outcomes, prior, may_tilt=toward is None)
        else:  # every patient has the cohort's hazard of it
            assert baseline is not None
            hazards = list(baseline.cumulative_hazards)
            expected = np.interp(outcomes.time, baseline.times, hazards[place]).sum()
            shift = Shift(
                _level(outcomes.event[outcomes.time <= baseline.times[-1]].sum(), expected, prior, cohort.worth())
            )
            hazards[place] = tuple(np.exp(shift.level) * np.array(hazards[place]))
            baseline = baseline.model_copy(update={"cumulative_hazards": tuple(hazards)})
        models.append(model)
        shifts.append(shift)
    return ensemble.model_copy(update={"causes": tuple(models), "baseline": baseline}), tuple(shifts)


def _shifted_cause(
    model: CauseModel, members: Predictions, cohort: Cohort, outcomes: Outcomes, prior: float, may_tilt: bool
) -> tuple[CauseModel, Shift]:
    hazards, coefficients = model.hazards(members, cohort.patients.groups), np.array(model.calibration.coefficients)
    own = np.log(hazards.relative) - coefficients[:, :1]  # [periods, patients]: what sets patients apart
    exposure = hazards.spent(outcomes.time) * hazards.relative
    # The model has no hazard after its last event.
    events = np.flatnonzero(outcomes.event & (outcomes.time <= hazards.cumulative_hazard.x[-1]))
    centre = float(np.average(own, weights=exposure)) if exposure.any() else 0.0
    at_events = (own[hazards.period_of(outcomes.time[events]), events] - centre).sum()

    def expected(tilt: float) -> float:
        return float((exposure * np.exp(tilt * (own - centre))).sum())

    tilt = 0.0
    if may_tilt and len(events) >= LEAST_EVENTS:
        bounds = (SLOPES[0] - 1, SLOPES[1] - 1)
        tilt = scipy.optimize.minimize_scalar(
            lambda tilt: len(events) * np.log(expected(tilt)) - tilt * at_events, bounds=bounds
        ).x
        information = len(events) * np.average((own - centre) ** 2, weights=exposure)
        tilt = _shrunk(tilt, information / SLOPE_CAUTION)
    level = _level(len(events), expected(tilt), prior, cohort.worth())
    coefficients[:, 0] += level - tilt * centre
    coefficients[:, 1:] *= 1 + tilt
    calibration = model.calibration.model_copy(update={"coefficients": tuple(map(tuple, coefficients.tolist()))})
    return model.model_copy(update={"calibration": calibration}), Shift(level, 1 + tilt)


def _level(observed: float, expected: float, prior: float, worth: float) -> float:
    level = float(np.log((observed + 0.5) / (expected * np.exp(prior) + 0.5)))
    return prior + _shrunk(level, worth * max(observed, expected * np.exp(prior)))


def _shrunk(estimate: float, information: float | Floats) -> float:
    squared_z = float(estimate**2 * information)
    return estimate * (1 - 1 / squared_z) if squared_z > 1 else 0.0
