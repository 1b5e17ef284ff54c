"""The front door: the job's ensemble as a scikit-learn estimator, trained in this process."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from hct.arrays import Floats
from hct.bundle import Answers, Bundle
from hct.cohort import Patients
from hct.cohort.frames import Features, Targets, as_cohort, as_main_outcome, as_patients, check_rows
from hct.cohort.splits import stratified_folds
from hct.curves import survival_curves
from hct.errors import InputError, as_parameter, spelled
from hct.metrics import concordance
from hct.options import MethodOptions, StudyOptions, parse_time
from hct.presets import make_spec
from hct.record import invalid
from hct.saving import read_model, save_model
from hct.training import train

Day = ArrayLike | str | None

# What stands here in place of those options of the job that are not parameters.
_IN_PLACE_OF = {
    "seed": "`random_state`",
    "outcome": "`outcomes`",
    "features": "`X`",
    "time_column": "`y`",
    "event_column": "`y`",
    "events": "a `y` with 1 for an event",
    "censored": "and 0 for censoring",
    "history": "`history`",
    "group_column": "`groups`",
    "measured": "`measurements`",
    "measurement_time": "the name `time`",
    "measurement_name": "each value a column of its own",
    "measurement_value": "no column of names",
    "as_label": "the dtype `category`",
    "as_number": "a numeric dtype",
    "missing": "NaN in its place",
    "dictionary": "a recoded `X`",
}


def _as_parameter(name: str, value: str | None) -> str:
    if name == "outcome" and value:
        return f"`outcomes={[value]!r}`"
    return _IN_PLACE_OF.get(name) or as_parameter(name, value)


class SurvivalEnsemble(BaseEstimator):  # type: ignore[misc]
    """A stacked ensemble for right-censored outcomes, with or without competing events.

    Each member (boosted trees, regressions and networks) is cross-validated. The out-of-fold predictions are combined
    into a risk score, and calibrated into probabilities without assuming proportional hazards. With the same table,
    preset and seed, the results are those of `hct-job run`.

    Parameters
    ----------
    preset : {"standard", "fast", "best", "mlp", "factorized"}, default="standard"
        The members, and how they are combined.
    folds : int, optional
        The number of folds of the inner cross-validation. By default, the preset's.
    repeats : int, optional
        The number of fits for each member and fold. By default, the preset's.
    combiner : {"stacker", "formula"}, optional
        How the members are joined. By default, the preset's way.
    members : dict, optional
        Changes to the preset's members, and new members, by name. For example,
        ``{"trees": {"learner": "xgboost", "target": "cox", "params": {"depth": 2}}}``.
    device : {"auto", "cpu", "gpu"}, optional
        With "gpu", the members that can train on a GPU do so. Otherwise all train on the CPU.
    allow_leaky : sequence of str, default=()
        Features to accept although they seem to give away the outcome, or to be known only after the transplant.
    one_unit : sequence of str, default=()
        Measured values to accept although they seem to be in two units.
    time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of the times in `y`. It is stored with the model, and allows horizons such as "1y".
    horizons : sequence of float or str, default=()
        The times at which `scores_` judges the probabilities. Predictions can be made at other times too.
    entry : float or str, optional
        A time that every patient had to reach without the outcome. All predictions are conditional on that.
    landmarks : sequence of float or str, default=()
        Also learn the prognosis on later days, from the `history`, and validate it at each of these.
    outcomes : sequence of str, default=()
        Several outcomes from one model, for `predict_outcomes`: "os", "dfs", "relapse", "nrm", "grfs", "all", or
        definitions such as "gfs=cgvhd+death". `y` is then death, and `history` has the other events. The first is the
        one that the other methods predict.
    uncensored : bool, default=False
        States that nobody is censored, so that the events 1 and 2 in `y` are causes.
    late_events : bool, default=False
        States that the events really end later than censoring does, and that the flag in `y` is not inverted.
    random_state : int, RandomState or None, default=42
        Seeds the folds and every fit.

    Attributes
    ----------
    bundle_ : hct.bundle.Bundle
        The trained model.
    scores_ : hct.results.scores.Scores
        The cross-validated metrics, overall and by group, as in a run's `scores.json`. `load` does not restore them.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names. The columns of an array are called "x0", "x1" and so on.

    Examples
    --------
    >>> from hct import SurvivalEnsemble
    >>> from hct.synthetic import TRUE_FEATURES, synthetic_table
    >>> table = synthetic_table(300, seed=0)
    >>> X = table[list(TRUE_FEATURES)]
    >>> y = table[["efs", "efs_time"]].set_axis(["event", "duration"], axis="columns")
    >>> model = SurvivalEnsemble(preset="fast", folds=3).fit(X, y)
    >>> model.predict_survival_function(X[:5], [6, 12]).shape
    (5, 2)
    """

    def __init__(
        self,
        preset: str = "standard",
        *,
        folds: int | None = None,
        repeats: int | None = None,
        combiner: str | None = None,
        members: Mapping[str, Mapping[str, Any]] | None = None,
        device: str | None = None,
        allow_leaky: Sequence[str] = (),
        one_unit: Sequence[str] = (),
        time_unit: str | None = None,
        horizons: Sequence[float | str] = (),
        entry: float | str | None = None,
        landmarks: Sequence[float | str] = (),
        outcomes: Sequence[str] = (),
        uncensored: bool = False,
        late_events: bool = False,
        random_state: int | np.random.RandomState | None = 42,
    ) -> None:
        self.preset = preset
        self.folds = folds
        self.repeats = repeats
        self.combiner = combiner
        self.members = members
        self.device = device
        self.allow_leaky = allow_leaky
        self.one_unit = one_unit
        self.time_unit = time_unit
        self.horizons = horizons
        self.entry = entry
        self.landmarks = landmarks
        self.outcomes = outcomes
        self.uncensored = uncensored
        self.late_events = late_events
        self.random_state = random_state

    def fit(
        self,
        X: Features,
        y: Targets,
        groups: ArrayLike | None = None,
        history: pd.DataFrame | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> Self:
        """Train the ensemble.

        Parameters
        ----------
        X : DataFrame or numeric array of shape (patients, features)
            What was known on the day of the transplant. A numeric column is a quantity. A column of text, `category`
            or bool holds categories. NaN and None mean unknown.
        y : structured array or DataFrame
            Either scikit-survival's array, whose first field is the event and whose second is the time, or a DataFrame
            with the columns `event` and `duration`. The event is 0 for censoring, and 1, 2 and so on for the causes.
        groups : array of shape (patients,), optional
            Each patient's group, such as race. The folds are stratified on it, the members are combined so as to rank
            well within every group, and `scores_` reports on each. It is a feature only if `X` holds it too.
        history : DataFrame of shape (patients, events), optional
            With `landmarks` or `outcomes`: each event's time, `inf` where it has not happened, and NaN if unknown.
        measurements : DataFrame, optional
            Repeated measurements. Its index holds labels of `X`, its column `time` the time from the transplant in the
            unit of `y`, and every other column a value.

        Returns
        -------
        self

        Raises
        ------
        hct.errors.InputError
            If a parameter or the data are not valid, or a feature nearly gives away the outcome. It is a `ValueError`.
        """
        with spelled(_as_parameter):
            method, study = self._options()
            cohort = as_cohort(X, y, groups, history, measurements, study, self.uncensored)
            spec = make_spec(method).for_cohort(cohort)
            results = train(cohort, spec, stratified_folds(cohort, spec.folds, spec.seed))
        self.scores_ = results.scores
        return self._holding(results.bundle)

    def predict(
        self,
        X: Features,
        groups: ArrayLike | None = None,
        *,
        at: Day = None,
        history: pd.DataFrame | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> Floats:
        """Predict each patient's risk score. A higher score means an earlier event.

        With competing events, it ranks patients by the first cause.

        Parameters
        ----------
        X : DataFrame or numeric array of shape (patients, features)
            The features, under their names in training.
        groups : array of shape (patients,), optional
            Used only by the combiner "formula", and only if the groups are not a column of `X`.
        at : float, str or array of shape (patients,), optional
            A later day, such as 5 or "150d", that the patients have reached. The model needs `landmarks`, `outcomes` or
            measurements for it.
        history : DataFrame of shape (patients, events), optional
            As in `fit`. Events after the day are ignored, and an event that it lacks is unknown.
        measurements : DataFrame, optional
            As in `fit`. Those after the day are ignored; without `at`, that is the day of the transplant.

        Returns
        -------
        ndarray of shape (patients,)
            NaN, with a warning, for a patient whom the model cannot speak for. `cautions` gives the reason.
        """
        answers = self._answer(X, groups, at, history, measurements)
        _warn_of_unanswered(answers)
        return np.where(answers.answered, answers.risk(), np.nan)

    def predict_survival_function(
        self,
        X: Features,
        times: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        at: Day = None,
        history: pd.DataFrame | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> NDArray[Any]:
        """Predict the probability of being free of every event, up to and including each time.

        Parameters
        ----------
        X, groups, at, history, measurements
            As in `predict`.
        times : array of shape (times,), optional
            From the transplant in the unit of `y`, and within the training patients' follow-up.

        Returns
        -------
        ndarray of shape (patients, times)
            Without `times`, a function of the times for each patient, as scikit-survival's scorers expect.
        """
        if times is not None:
            return self.predict_cumulative_incidence(
                X, times, groups, at=at, history=history, measurements=measurements
            )[:, 0]
        patients = self._patients(X, groups, at, history, measurements)
        curves, answers = survival_curves(self.bundle_, patients)
        _warn_of_unanswered(answers)
        return np.array(curves)

    def predict_cumulative_incidence(
        self,
        X: Features,
        times: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        at: Day = None,
        history: pd.DataFrame | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> Floats:
        """Predict the probability of each cause by each time.

        Parameters
        ----------
        X, groups, at, history, measurements
            As in `predict`.
        times : array of shape (times,) or (patients, times)
            From the transplant in the unit of `y`, and within the training patients' follow-up.

        Returns
        -------
        ndarray of shape (patients, 1 + causes, times)
            On the middle axis, 0 is the event-free probability and k is the cumulative incidence of cause k. They sum
            to 1 at every time, and no incidence falls. A patient without an answer has NaN, as in `predict`.
        """
        answers = self._answer(X, groups, at, history, measurements, _as_times(times, X))
        _warn_of_unanswered(answers)
        return answers.shown_probabilities

    def predict_outcomes(
        self,
        X: Features,
        times: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        at: Day = None,
        history: pd.DataFrame | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> dict[str, Floats]:
        """Predict each of several `outcomes` by each time. They agree with each other for every patient.

        Parameters
        ----------
        X, times, groups, at, history, measurements
            As in `predict_cumulative_incidence`.

        Returns
        -------
        dict of str to ndarray of shape (patients, times)
            By the outcome's name. One that includes every death is the probability of being free of it, and any other
            is a cumulative incidence. A patient without an answer has NaN, as in `predict`.
        """
        answers = self._answer(X, groups, at, history, measurements, _as_times(times, X))
        if not self.bundle_.study.outcomes:
            raise InputError("This model has one outcome. Train it with several `outcomes`.")
        _warn_of_unanswered(answers)
        return answers.outcomes()

    def cautions(
        self,
        X: Features,
        *,
        at: Day = None,
        history: pd.DataFrame | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> list[str | None]:
        """Say, for each patient, why the prediction is doubtful or absent.

        Returns
        -------
        list of str or None
            None where there is no doubt. The reasons include a category that training never saw, a value far outside
            the training range, and a row that is mostly blank.
        """
        return list(self._answer(X, None, at, history, measurements).cautions)

    def score(
        self,
        X: Features,
        y: Targets,
        groups: ArrayLike | None = None,
        sample_weight: None = None,
        *,
        at: Day = None,
        history: pd.DataFrame | None = None,
        measurements: pd.DataFrame | None = None,
    ) -> float:
        """Compute Harrell's concordance: 0.5 is chance, and 1 is a perfect order.

        Every patient is ranked, also those for whom `predict` gives no number, so that models are compared on the same
        patients. With competing events it is the concordance for the first cause, in which a patient who had another
        cause counts as free of the first for good (Wolbers and others, Epidemiology, 2009).

        With `at`, it is that of the prognosis on that day, among the patients who are still at risk then. A main
        outcome other than death needs the `history`. A `Pipeline` passes `sample_weight`, which must be None.

        Returns
        -------
        float
            NaN if no two patients can be compared.
        """
        if sample_weight is not None:
            raise InputError("The concordance takes no `sample_weight`. Repeat the rows that are to count for more.")
        patients = self._patients(X, groups, at, history if at is not None else None, measurements)
        study = self.bundle_.study
        outcomes = as_main_outcome(y, X, history, study)
        is_at_risk = np.ones(len(patients), dtype=bool)
        if patients.day is not None:
            is_at_risk = study.clock.is_after(outcomes.time, patients.day)
        risk = self.bundle_.answer(patients, ()).risk()
        found = concordance(outcomes.take(is_at_risk).subdistribution(1), risk[is_at_risk])
        return np.nan if found is None else found

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model as a bundle: JSON and the libraries' own formats, with no pickle.

        Parameters
        ----------
        folder : path
            A new or empty folder, or one that `save` wrote before, whose model is then replaced.
        """
        check_is_fitted(self)
        seed = None if isinstance(self.random_state, np.random.RandomState) else self.random_state
        save_model(Path(folder), self.bundle_, self.get_params() | {"random_state": seed})

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a model. Its checksums are verified, and nothing in it is executed.

        Parameters
        ----------
        folder : path
            A folder that `save` wrote, or the `model` folder of a run of `hct-job`. A run's model does not say what
            parameters it was trained with, so they then have their defaults.

        Returns
        -------
        SurvivalEnsemble
            A fitted estimator.
        """
        bundle, parameters = read_model(Path(folder))
        return cls(**parameters)._holding(bundle)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _options(self) -> tuple[MethodOptions, StudyOptions]:
        seed: Any = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = int(check_random_state(seed).randint(2**31))
        values = self.get_params() | {"seed": seed, "members": self.members or {}, "outcome": self.outcomes}
        try:
            return (
                MethodOptions(**{key: values[key] for key in MethodOptions.model_fields if key in values}),
                StudyOptions(**{key: values[key] for key in StudyOptions.model_fields if key in values}),
            )
        except ValidationError as error:
            problem = error.errors()[0]
            raise invalid(_as_parameter(str(problem["loc"][0]), None), problem) from error

    def _holding(self, bundle: Bundle) -> Self:
        self.bundle_ = bundle
        self.feature_names_in_ = np.array([feature.name for feature in bundle.study.features], dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    def _patients(
        self,
        X: Features,
        groups: ArrayLike | None,
        at: Day,
        history: pd.DataFrame | None,
        measurements: pd.DataFrame | None,
    ) -> Patients:
        check_is_fitted(self)
        with spelled(_as_parameter):
            if at is None and history is not None:
                raise InputError("A `history` needs the day of the prediction. Give it as `at`.")
            patients = as_patients(X, groups, self.bundle_.study, history, measurements)
            return patients if at is None else patients.on(self._days(X, at))

    def _days(self, X: Features, at: ArrayLike | str) -> Floats | float:
        if np.ndim(at) == 0:
            return self.bundle_.day(parse_time(at)).time
        days = np.asarray(at)
        if days.ndim != 1 or pd.Series(days).infer_objects().dtype.kind not in "iuf":
            raise InputError(
                '`at` must be one day, such as 5 or "150d", or a number for each patient in the unit of `y`.'
            )
        check_rows(X, at, "at")
        return days.astype(np.float64)

    def _answer(
        self,
        X: Features,
        groups: ArrayLike | None,
        at: Day,
        history: pd.DataFrame | None,
        measurements: pd.DataFrame | None,
        times: Sequence[float] | Floats = (),
    ) -> Answers:
        patients = self._patients(X, groups, at, history, measurements)
        with spelled(_as_parameter):
            return self.bundle_.answer(patients, times)


def _as_times(times: ArrayLike, X: Features) -> Floats:
    grid = np.atleast_1d(np.asarray(times, dtype=np.float64))
    if grid.ndim > 2 or (grid.ndim == 2 and len(grid) != len(X)):
        raise InputError(f"`times` must be one list for all patients, or one for each, and has the shape {grid.shape}.")
    return grid


def _warn_of_unanswered(answers: Answers) -> None:
    if absent := np.count_nonzero(~answers.answered):
        warnings.warn(
            f"The model cannot speak for {absent:,} of {len(answers.ids):,} patients, who get NaN. "
            "`cautions(X)` gives the reasons.",
            stacklevel=3,
        )
