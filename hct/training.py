"""Training from end to end: split -> fit -> combine -> evaluate.

The job and the estimator both call `train`, and `tune` calls its first half. They differ only in what runs the fits.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from hct.arrays import Bools, Ints
from hct.bundle import Bundle, recipe_of
from hct.cohort import Cohort
from hct.cohort.horizons import follow_up_limit
from hct.cohort.splits import check_folds
from hct.course.describing import describe_states
from hct.course.fitting import fit_hazards
from hct.course.landmarking import fit_measured_effects
from hct.ensemble import CrossFitted, Ensemble, OutOfFold, Predictions
from hct.members.fits import Fits
from hct.members.fitting import FitKey, FitRunner, FoldData, fit_here
from hct.members.levelling import on_one_level
from hct.models import Head, Model
from hct.models.course import Course, CourseHead, scores_of
from hct.models.direct import Direct
from hct.models.landmark_cox import LandmarkCox, LandmarkCoxModel, fit_landmark_cox
from hct.models.levels import courses_on_one_level, ensembles_on_one_level
from hct.models.members import MemberFits, model_path
from hct.models.wrappers import ByFold, OnPredictions
from hct.planning import FoldsInPreparation, Lesson, parts_of, plan_fits, plan_lessons
from hct.presets import Spec
from hct.results import Results, gather_results
from hct.results.description import Description
from hct.threads import THREADS, each


def train(
    cohort: Cohort,
    spec: Spec,
    folds: Ints,
    run_fits: FitRunner = fit_here,
    external: Cohort | None = None,
    description: Description | None = None,
) -> Results:
    """Train an ensemble, and measure it by cross-validation.

    Parameters
    ----------
    cohort : Cohort
        The patients to learn from.
    spec : Spec
        The members and their combiner, as `Spec.for_cohort` gives them.
    folds : array of int
        Each patient's fold, numbered from 0.
    run_fits : FitRunner
        What trains the fits. By default this process does. On CPUs the results do not depend on it.
    external : Cohort, optional
        Other patients, on whom the finished model is validated. Nothing is learned from them.
    description : Description, optional
        Of `cohort`, if `run_fits` works some of it out while it waits.

    Returns
    -------
    Results
        The bundle, the cross-fitted predictions and the scores.
    """
    check_folds(cohort, folds)
    lessons = plan_lessons(cohort, spec)
    planned = plan_fits(cohort, spec, folds)
    description = description or Description(cohort)
    # Each sum gets one thread, so that its order does not depend on this machine's cores.
    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as threads:
        prepared = FoldsInPreparation(lessons, spec, folds, threads)
        try:
            results = run_fits(planned, prepared)
        except BaseException:  # a failure or a signal does not wait for the other folds
            threads.shutdown(cancel_futures=True)
            raise
        data = prepared.by_lesson()
        results = on_one_level(cohort, planned, data[0], results)
        fits = [Fits(lesson.members, folds, by_fold, results) for lesson, by_fold in zip(lessons, data, strict=True)]
        cross_fitted = OutOfFold(cohort, folds, fits[0].out_of_fold(), spec.seed).cross_fit(spec.members, spec.combiner)
        predictions = {name: values for lesson in fits for name, values in lesson.out_of_fold().items()}
        courses = _fit_courses(lessons, spec, cross_fitted, predictions)
        bundle = _bundle(description, spec, fits, cross_fitted.final, courses[-1] if courses else None)
        model, rivals = _cross_fitted_models(cross_fitted, predictions, courses)
        return gather_results(spec, description, fits[0], cross_fitted, model, rivals, bundle, external)


def cross_validate(
    cohort: Cohort, spec: Spec, folds: Ints, data: Sequence[FoldData], run_fits: FitRunner = fit_here
) -> Fits:
    """The first half of `train`: fit the main outcome's members on the folds that are in `data`.

    A search of a member's parameters stops here, and may give only the first few folds.
    """
    planned = [fit for fit in plan_fits(cohort, spec, folds) if fit.key.fold < len(data) and not fit.offset]
    return Fits(spec.members, folds, data, run_fits(planned, data))


Fitted = tuple[Course, tuple[LandmarkCox, ...]]  # a course, and its rival on day 0 and on each landmark


def _fit_courses(lessons: Sequence[Lesson], spec: Spec, main: CrossFitted, predictions: Predictions) -> list[Fitted]:
    """One without each fold, and then one of all patients. There are none unless the study has a course."""
    cohort = main.oof.cohort
    folds = main.oof.folds
    study = cohort.study
    if not study.has_course:
        return []
    limit = follow_up_limit(cohort.ends)
    window = max(study.horizon_times, default=limit) - study.start

    def fitted(rows: Bools, ensemble: Ensemble) -> Fitted:
        combiners = tuple(ensemble.combiners.values())
        for lesson in lessons[1:]:
            oof = OutOfFold(lesson.cohort, folds, predictions, spec.seed)
            combiners += tuple(oof.combiners(lesson.members, spec.combiner, rows).values())
        training = cohort.take(rows)
        scores = scores_of(combiners, predictions, cohort.patients.groups)[rows]
        hazards = fit_hazards(training, scores, describe_states(training, limit))
        measured = fit_measured_effects(training, scores, hazards)
        course = Course(combiners=combiners, hazards=hazards, measured=measured, window=window)
        days = (0.0, *(landmark.time for landmark in study.landmarks))
        if study.cluster_column:  # the rivals are put on one level too
            return course, tuple(fit_landmark_cox(cohort, course, day, ranked_by=rows) for day in days)
        return course, tuple(fit_landmark_cox(training, course, day) for day in days)

    parts = [*(~held for held in main.oof.held()), np.ones(len(cohort), dtype=bool)]
    return each(lambda part: fitted(*part), zip(parts, (*main.by_fold, main.final), strict=True))


def _cross_fitted_models(
    main: CrossFitted, predictions: Predictions, courses: Sequence[Fitted]
) -> tuple[Model, dict[float, Model]]:
    """For the training patients: the model, and by day its rivals."""
    study = main.oof.cohort.study
    folds = main.oof.folds
    ids = pd.Index(main.oof.cohort.patients.ids)
    heads: list[Head]
    if courses:
        *by_fold, stored = (course for course, _ in courses)
        levelled = courses_on_one_level(by_fold, stored, main.oof.cohort, predictions)
        heads = [CourseHead(course, study) for course in levelled]
    else:
        heads = [Direct(ensemble) for ensemble in ensembles_on_one_level(main)]
    rivals: dict[float, list[Model]] = {}
    for course, by_day in courses[:-1]:
        for cox in by_day:
            rivals.setdefault(cox.day, []).append(LandmarkCoxModel(cox, course, study))
    model = ByFold([OnPredictions(head, ids, predictions) for head in heads], ids, folds)
    return model, {day: ByFold(models, ids, folds) for day, models in rivals.items()}


def _bundle(
    description: Description, spec: Spec, fits: Sequence[Fits], ensemble: Ensemble, fitted: Fitted | None
) -> Bundle:
    """A Cox member of the main outcome stays even without weight, so that later cohorts can be compared with it."""
    course, rivals = fitted or (None, ())
    used = ensemble.members.union(*(combiner.members for combiner in (course.combiners if course else ())))
    used |= {member.name for member in spec.members if member.learner == "cox"}
    kept = [member for lesson in fits for member in lesson.members if member.name in used]
    parts = range(parts_of(spec, fits[0].folds))
    parts = parts[-1:] if spec.refit else parts
    members = MemberFits(
        members=tuple(member.spelled_out() for member in kept),
        repeats={member.name: spec.repeats * member.repeats for member in kept},
        encoders=tuple(fits[0].data[part].encoder for part in parts),
    )
    models = {
        model_path(member, repeat, place): fits[0].results[FitKey(member.name, repeat, parts[place])].model
        for member, repeat, place in members.fits()
    }
    recipe = recipe_of(
        description.cohort,
        members,
        ensemble,
        course,
        rivals,
        description.profile,
        description.fingerprint,
        description.gaps,
    )
    return Bundle(recipe, models)
