"""Training from end to end: split -> fit -> combine -> evaluate.

The job and the estimator both call `train`, and `tune` calls its first half. They differ only in what runs the fits.
"""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from hct.arrays import Ints
from hct.bundle import Bundle, model_path, recipe_of
from hct.cohort import Cohort
from hct.cohort.splits import check_folds
from hct.ensemble import Ensemble, OutOfFold
from hct.members.fits import Fits
from hct.members.fitting import Fit, FitKey, FitRunner, FoldData, fit_here, fit_seed, prepare_fold
from hct.presets import Spec
from hct.results import Results, gather_results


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
    data = [prepare_fold(cohort, folds, fold, spec.seed) for fold in range(folds.max() + 1 + spec.refit)]
    fits = cross_validate(spec, folds, data, run_fits)
    with threadpool_limits(1):  # so that the order of sums does not depend on this machine's cores
        cross_fitted = OutOfFold(cohort, folds, fits.out_of_fold(), spec.seed).cross_fit(spec.members, spec.combiner)
        bundle = _bundle(cohort, spec, fits, cross_fitted.final)
        return gather_results(spec, fits, cross_fitted, bundle, external)


def cross_validate(spec: Spec, folds: Ints, data: Sequence[FoldData], run_fits: FitRunner = fit_here) -> Fits:
    """The first half of `train`: fit every member on the folds that are in `data`.

    A search of a member's parameters stops here, and may give only the first few folds.
    """
    planned = plan_fits(spec, folds, len(data[0].encoder.labels) + len(data[0].encoder.numbers))
    return Fits(spec.members, folds, data, run_fits([fit for fit in planned if fit.key.fold < len(data)], data))


def plan_fits(spec: Spec, folds: Ints, features: int) -> tuple[Fit, ...]:
    """Every fit of a run. A refit on all rows counts as one more fold, which holds no patient out."""
    return tuple(
        Fit(
            key=FitKey(member.name, repeat, fold),
            member=member,
            seed=fit_seed(spec.seed, member.name, repeat, fold),
            cost=member.cost(int((folds != fold).sum()), features),
        )
        for member in spec.members
        for repeat in range(spec.repeats * member.repeats)
        for fold in range(folds.max() + 1 + spec.refit)
    )


def _bundle(cohort: Cohort, spec: Spec, fits: Fits, ensemble: Ensemble) -> Bundle:
    """A Cox member stays even without weight, so that later cohorts can be compared with it."""
    kept = [member for member in spec.members if member.name in ensemble.members or member.learner == "cox"]
    folds = [len(fits.data) - 1] if spec.refit else range(len(fits.data))
    repeats = {member.name: spec.repeats * member.repeats for member in kept}
    recipe = recipe_of(cohort, kept, repeats, [fits.data[fold].encoder for fold in folds], ensemble)
    models = {
        model_path(member, repeat, place): fits.results[FitKey(member.name, repeat, folds[place])].model
        for member, repeat, place in recipe.fits()
    }
    return Bundle(recipe, models)
