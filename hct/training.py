"""Training from end to end: split -> fit -> combine -> evaluate.

The job and the estimator both call `train`, and `tune` calls its first half. They differ only in what runs the fits.
"""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from hct.arrays import Ints
from hct.bundle import Bundle, recipe_of
from hct.cohort import Cohort
from hct.cohort.splits import check_folds
from hct.members.fits import Fits
from hct.members.fitting import FitRunner, FoldData, fit_here
from hct.presets import Spec
from hct.results import Results, gather_results
from hct.stages import Predictor
from hct.tracks import Track, plan_fits, plan_tracks


def train(
    cohort: Cohort, spec: Spec, folds: Ints, run_fits: FitRunner = fit_here, external: Cohort | None = None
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

    Returns
    -------
    Results
        The bundle, the cross-fitted predictions and the scores.
    """
    check_folds(cohort, folds)
    tracks = plan_tracks(cohort, spec, folds)
    data = [track.data() for track in tracks]
    # Each sum gets one thread, so that its order does not depend on this machine's cores.
    with threadpool_limits(1):
        results = run_fits(plan_fits(tracks), [fold for own in data for fold in own])
        trained = [track.finish(own, results) for track, own in zip(tracks, data, strict=True)]
        return gather_results(trained, _bundle(cohort, [one.final() for one in trained]), external)


def cross_validate(track: Track, data: Sequence[FoldData], run_fits: FitRunner = fit_here) -> Fits:
    """The first half of `train`: fit every member on the folds that are in `data`.

    A search of a member's parameters stops here, and may give only the first few folds.
    """
    planned = [fit for fit in track.fits() if fit.key.fold < len(data)]
    return Fits(track.members, track.folds, data, run_fits(planned, data))


def _bundle(cohort: Cohort, predictors: Sequence[Predictor]) -> Bundle:
    day_0, *later = (one.stage for one in predictors)
    models = {path: model for one in predictors for path, model in one.models.items()}
    return Bundle(recipe_of(cohort, day_0, later), models)
