"""All that scoring new patients needs. It is stored as JSON and the libraries' own formats; loading runs none of it."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from hct.arrays import Bools, Floats, Texts
from hct.cohort import Cohort, Horizon, Patients, Study
from hct.cohort.encoding import FEW_PATIENTS
from hct.cohort.horizons import bare_horizon, check_times, horizon_of, horizons_within
from hct.cohort.landmarks import Course
from hct.ensemble import Ensemble, Predictions
from hct.ensemble.formula import Formula
from hct.errors import InputError, setting
from hct.inspection.effects import Effect, feature_effects
from hct.inspection.explain import drivers, explain
from hct.migrations import FORMAT_VERSION, current_recipe
from hct.options import KindOptions
from hct.screening.cautions import Screen, Screening
from hct.screening.drift import Profile, profile
from hct.screening.histories import history_findings
from hct.screening.overlap import Fingerprint, fingerprint, overlap
from hct.screening.varying import ASSOCIATION, Gaps, find_gaps, variants
from hct.stages import Forecast, Loaded, Predictor, Stage, model_path

INDEX, RECIPE = "index.json", "recipe.json"


class Index(BaseModel):
    """The one file whose shape every format version keeps, so that any release can tell a newer bundle."""

    format_version: int
    checksums: dict[str, str] = {}  # SHA-256 by path


class Recipe(Stage):
    """The stage of day 0, with all else that a model holds but its fits."""

    study: Study
    synthetic: bool
    profile: Profile
    fingerprint: Fingerprint | None = None  # format 1 has none
    gaps: tuple[Gaps, ...] = ()
    later: tuple[Stage, ...] = ()  # with landmarks: the stage of all later days, then each landmark's Cox baseline
    parent: str | None = None  # the run that this model is a recalibration of

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (self, *self.later)

    @property
    def paths(self) -> list[str]:
        """Of the fitted models."""
        return [model_path(*fit) for stage in self.stages for fit in stage.fits()]


def recipe_of(cohort: Cohort, day_0: Stage, later: Sequence[Stage] = ()) -> Recipe:
    """The recipe of a trained ensemble. People share it, so it names no group that only a few patients are in."""
    common = {name for name, count in Counter(cohort.patients.groups).items() if count >= FEW_PATIENTS}
    stored = day_0.ensemble.model_dump()
    for join in (cause["combiner"]["join"] for cause in stored["causes"] if cause):
        if "by_group" in join:
            join["by_group"] = {name: share for name, share in join["by_group"].items() if name in common}
    training = profile(cohort.patients)
    return Recipe(
        **dict(day_0) | {"ensemble": Ensemble.model_validate(stored)},
        study=cohort.study,
        synthetic=cohort.synthetic,
        profile=training,
        fingerprint=fingerprint(cohort),
        gaps=find_gaps(cohort.patients, training),
        later=tuple(later),
    )


@dataclass(frozen=True)
class Answers:
    """What a bundle says of some patients.

    The arrays hold a number for every row, since a submission must rank them all. Only those of the `answered` rows
    may be shown as predictions.
    """

    recipe: Recipe
    ids: Texts
    screening: Screening
    members: Predictions
    risks: Floats  # [patients, causes]
    probabilities: Floats  # [patients, 1 + causes, times]: event-free, then each cause's cumulative incidence

    @property
    def answered(self) -> Bools:
        return self.screening.answered

    @property
    def cautions(self) -> Texts:
        return self.screening.cautions

    @property
    def shown_probabilities(self) -> Floats:
        """NaN for the patients without an answer."""
        return np.where(self.answered[:, None, None], self.probabilities, np.nan)

    def risk(self, cause: int = 1) -> Floats:
        return self.risks[:, cause - 1]

    def cox(self, cause: int = 1) -> Floats | None:
        """The predictions of this cause's Cox baseline, if the bundle has one."""
        names = [one.name for one in self.recipe.members if one.learner == "cox" and one.cause == cause]
        return self.members[names[0]] if names else None

    def table(self) -> pd.DataFrame:
        """The columns of `predictions.parquet`, for answers at the study's horizons."""
        recipe, shown = self.recipe, np.where(self.answered, 1.0, np.nan)
        with_weight = set().union(*(stage.ensemble.members for stage in recipe.stages))
        weighted = {name: values * shown for name, values in self.members.items() if name in with_weight}
        table = prediction_table(recipe.study, self.ids, self.risk() * shown, weighted, self.shown_probabilities)
        if recipe.study.entry:
            table["condition"] = recipe.study.condition
        return table.assign(caution=pd.Series(self.cautions, dtype="str"))

    def submission(self) -> pd.DataFrame:
        """The columns of `submission.csv`."""
        return pd.DataFrame({self.recipe.study.id_column: pd.Series(self.ids, dtype="str"), "prediction": self.risk()})


@dataclass(frozen=True)
class Bundle:
    """A trained ensemble. A patient's prediction depends on that patient's row and the bundle alone."""

    recipe: Recipe
    models: Mapping[str, bytes]  # by `model_path`
    kinds: KindOptions = field(default_factory=KindOptions)  # what was said after training
    _loaded: Loaded = field(default_factory=Loaded, repr=False, compare=False)

    @property
    def study(self) -> Study:
        return self.recipe.study

    @property
    def ensemble(self) -> Ensemble:
        return self.recipe.ensemble

    @property
    def profile(self) -> Profile:
        return self.recipe.profile

    @property
    def synthetic(self) -> bool:
        return self.recipe.synthetic

    @property
    def uses_groups(self) -> bool:
        """Whether the combiner needs each patient's group, apart from its use as a feature."""
        return any(isinstance(combiner.join, Formula) for combiner in self.ensemble.combiners.values())

    def files(self) -> dict[str, bytes]:
        files = {RECIPE: self.recipe.model_dump_json().encode(), **self.models}
        checksums = {path: hashlib.sha256(raw).hexdigest() for path, raw in files.items()}
        index = Index(format_version=FORMAT_VERSION, checksums=checksums)
        return files | {INDEX: index.model_dump_json(indent=1).encode()}

    @staticmethod
    def load(read: Callable[[str], bytes]) -> "Bundle":
        """Read through `read(path)`. Every file is checked against its checksum before it is parsed."""

        def verified(path: str) -> bytes:
            raw = read(path)
            if hashlib.sha256(raw).hexdigest() != index.checksums.get(path):
                raise InputError(f"model/{path} does not match its checksum. Copy the run again, or train it anew.")
            return raw

        try:
            index = Index.model_validate_json(read(INDEX))
            if index.format_version > FORMAT_VERSION:
                raise InputError(
                    f"The model has format_version {index.format_version}, and this hct-job reads up to "
                    f"{FORMAT_VERSION}. Upgrade hct-job to use it."
                )
            recipe = Recipe.model_validate(current_recipe(json.loads(verified(RECIPE)), index.format_version))
        except ValidationError as error:
            raise InputError(f"The model's {error.title.lower()}.json is damaged: {error.errors()[0]['msg']}") from None
        return Bundle(recipe, {path: verified(path) for path in recipe.paths})

    def told(self, kinds: KindOptions) -> "Bundle":
        """The same model, now knowing which of its undeclared numbers are quantities and which are codes."""
        both = {key: (*getattr(self.kinds, key), *getattr(kinds, key)) for key in KindOptions.model_fields}
        told = replace(self, kinds=KindOptions.model_validate(both))
        told._screen  # noqa: B018 (a wrong declaration is refused here, and not at the first patient)
        return told

    def screen(self, patients: Patients) -> Screening:
        """Which patients the model can speak for, and with what cautions. No model is run."""
        screening = self._screen(patients)
        if patients.day is None:
            return screening
        later = (one for one in history_findings(self.study, self._course, patients) if one.rows.any())
        return replace(screening, findings=(*screening.findings, *later))

    def day(self, asked: float | str) -> Horizon:
        """A day for all patients, such as "150d", if the model has learned it."""
        study, last = self.study, self._course.days[-1]
        day = horizon_of(asked, study.time_unit) if asked else bare_horizon(0)
        if study.clock.is_after(study.start, day.time) or study.clock.is_after(day.time, last):
            raise InputError(
                f"The model gives a prognosis from {study.time_in_words(study.start)} to its last landmark, "
                f"{study.time_in_words(last)}, and not at {day.name}. Train with later {setting('landmarks')} for that."
            )
        return day

    def knots(self, patients: Patients) -> Floats:
        """The times between which these patients' hazards are constant, as `answer` takes them."""
        ensemble = self.ensemble if patients.day is None else self._later.ensemble
        first = ensemble.causes[0]
        assert first is not None
        knots = np.append(
            ensemble.baseline.times if ensemble.baseline else first.calibration.cumulative_hazard.x, np.inf
        )
        shifted = knots if patients.day is None else knots + np.nan_to_num(patients.day)[:, None]
        return shifted.clip(np.nextafter(self.study.start, np.inf), np.nextafter(self.ensemble.limit, 0))

    def with_horizons(self, asked: Sequence[float | str]) -> "Bundle":
        horizons = horizons_within(asked, self.study.time_unit, self.study.start, self.ensemble.limit)
        study = self.study.model_copy(update={"horizons": horizons})
        return replace(self, recipe=self.recipe.model_copy(update={"study": study}))

    def overlap(self, cohort: Cohort) -> int:
        """About how many of these patients the model was trained on: 0 if none is evident."""
        return overlap(cohort, self.recipe.fingerprint, self.profile)

    def answer(self, patients: Patients, times: Sequence[float] | Floats | None = None) -> Answers:
        """Everything about these patients, from one pass through the models. `times` default to the horizons.

        They count from the transplant, and are the same for all patients or [patients, times].
        """
        at = np.asarray(self.study.horizon_times if times is None else times, dtype=np.float64)
        check_times(at, self.study.start, self.ensemble.limit)
        screening = self.screen(patients)
        forecast = self.forecast(patients, at, int(patients.day is not None), screening)
        return Answers(self.recipe, patients.ids, screening, forecast.members, forecast.risks, forecast.probabilities)

    def forecast(self, patients: Patients, times: Floats, stage: int, screening: Screening | None = None) -> Forecast:
        """The numbers of one of `Recipe.stages`, for every row."""
        screening = screening or self._screen(patients)
        if screening.features is not patients.features:
            patients = replace(patients, features=screening.features)
        if patients.day is not None:
            patients = patients.on(np.nan_to_num(patients.day).clip(0, 2 * self._course.days[-1]))
        return self.predictor(stage).forecast(patients, times, screening.unknown)

    def predictor(self, stage: int = 0) -> Predictor:
        measured = {marginal.name for marginal in self.profile.marginals if marginal.measured}
        return Predictor(self.recipe.stages[stage], self.models, measured, self._loaded)

    def predict(self, patients: Patients) -> pd.DataFrame:
        """The columns of `predictions.parquet`."""
        return self.answer(patients).table()

    def probabilities(self, patients: Patients, times: Sequence[float] | Floats) -> Floats:
        """[patients, 1 + causes, times]: event-free, then each cause's cumulative incidence. NaN without an answer."""
        return self.answer(patients, times).shown_probabilities

    def drivers(self, answers: Answers, patients: Patients) -> pd.DataFrame:
        """What moves each answered patient's risk of each cause most. Other rows are blank."""
        rows, stage = np.flatnonzero(answers.answered), int(patients.day is not None)
        events = tuple(one.name for one in self._course.events) if stage else ()
        some = patients.take(rows)
        some = replace(some, groups=np.full(len(rows), "", dtype=object))  # the formula takes them for an unseen group
        effects = np.empty((0, len(self.study.features) + len(events), self.study.cause_count))
        if len(rows):
            effects = explain(
                lambda own: self.forecast(own, np.empty(0), stage).risks, some, self.profile, events
            ).effects
        return drivers(self.study, some, effects, events).set_axis(rows).reindex(range(len(patients)))

    def vary(self, patients: Patients, column: str) -> tuple[Answers, pd.DataFrame]:
        """Each patient under each category of a feature: the answers, and the table that `predict --vary` writes."""
        copies = variants(patients, column, self.study, self.profile, self.recipe.gaps)
        answers = self.answer(copies.patients)
        screening = replace(answers.screening, findings=(*answers.screening.findings, *copies.findings))
        answers = replace(answers, screening=screening)
        table = answers.table().assign(interpretation=ASSOCIATION)
        table.insert(1, "is_actual", copies.is_actual)
        table.insert(1, f"{copies.column}_varied" if copies.column in table else copies.column, copies.categories)
        return answers, table

    def effects(self, cohort: Cohort, predicted: Floats, features: Sequence[str]) -> tuple[Effect, ...]:
        """The effects of the first few `features` on the training cohort, whose probabilities are `predicted`."""
        return feature_effects(lambda patients: self.answer(patients).probabilities, cohort, predicted, features)

    @property
    def _later(self) -> Stage:
        if not self.recipe.later:
            advice = f"Train with {setting('landmarks')}."
            if self.recipe.parent:
                advice = "A recalibration keeps its parent's later days only if its table has the history."
            raise InputError(f"This model knows only the day of the transplant. {advice}")
        return self.recipe.later[0]

    @property
    def _course(self) -> Course:
        assert self._later.course is not None
        return self._later.course

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self.study, self.profile, self.recipe.encoders, self.kinds)


def prediction_table(
    study: Study, ids: Texts, risk: Floats, members: Predictions, probabilities: Floats
) -> pd.DataFrame:
    """`probabilities` are [patients, 1 + causes, horizons]."""
    by_column = {
        name: probabilities[:, state, at]
        for at, horizon in enumerate(study.horizons)
        for state, name in enumerate(study.probability_columns(horizon))
    }
    return pd.DataFrame({study.id_column: pd.Series(ids, dtype="str"), "prediction": risk, **members, **by_column})
