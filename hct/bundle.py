"""All that scoring new patients needs. It is stored as JSON and the libraries' own formats; loading runs none of it."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from hct.arrays import Bools, Floats, Texts
from hct.cohort import Cohort, Horizon, Patients, Study
from hct.cohort.horizons import bare_horizon, check_times, horizon_of, horizons_within
from hct.course.states import EventFacts
from hct.ensemble import Ensemble, Predictions
from hct.ensemble.formula import Formula
from hct.errors import InputError, setting
from hct.formats.later_days import LaterStage
from hct.formats.migrations import FORMAT_VERSION, current_recipe
from hct.inspection.explain import drivers, explain
from hct.members.encoding import FEW_PATIENTS
from hct.models import Forecast, Model
from hct.models.course import Course, CourseHead
from hct.models.direct import Direct
from hct.models.landmark_cox import LandmarkCox, LandmarkCoxModel
from hct.models.members import Loaded, MemberFits, Members, model_path
from hct.options import KindOptions
from hct.screening.cautions import Finding, Screen, Screening
from hct.screening.drift import Profile
from hct.screening.histories import history_findings, unrecorded_findings
from hct.screening.measurements import measurement_findings
from hct.screening.overlap import Fingerprint, overlap
from hct.screening.varying import ASSOCIATION, Gaps, variants

INDEX, RECIPE = "index.json", "recipe.json"


class Index(BaseModel):
    """The one file whose shape every format version keeps, so that any release can tell a newer bundle."""

    format_version: int
    checksums: dict[str, str] = {}  # SHA-256 by path


class Recipe(MemberFits):
    """All that a model holds but its members' fitted models."""

    study: Study
    synthetic: bool
    profile: Profile
    ensemble: Ensemble  # the direct model of the main outcome
    course: Course | None = None  # where there is one, it gives every answer
    landmark_cox: tuple[LandmarkCox, ...] = ()  # the course's rival on day 0 and on each landmark
    fingerprint: Fingerprint | None = None  # format 1 has none
    gaps: tuple[Gaps, ...] = ()
    later: tuple[LaterStage, ...] = ()  # only format 3 has these
    parent: str | None = None  # the run that this model is a recalibration of

    @property
    def paths(self) -> list[str]:
        """Of the fitted models."""
        return [model_path(*fit) for fitted in (self, *self.later) for fit in fitted.fits()]


def recipe_of(
    cohort: Cohort,
    members: MemberFits,
    ensemble: Ensemble,
    course: Course | None,
    rivals: tuple[LandmarkCox, ...],
    profile: Profile,
    fingerprint: Fingerprint,
    gaps: tuple[Gaps, ...],
) -> Recipe:
    """The recipe of a trained model. People share it, so it names no group that only a few patients are in."""
    common = {name for name, count in Counter(cohort.patients.groups).items() if count >= FEW_PATIENTS}
    stored, stored_course = ensemble.model_dump(), course.model_dump() if course else None
    combiners = [cause["combiner"] for cause in stored["causes"] if cause]
    for join in (one["join"] for one in (*combiners, *(stored_course["combiners"] if stored_course else ()))):
        if "by_group" in join:
            join["by_group"] = {name: share for name, share in join["by_group"].items() if name in common}
    return Recipe(
        **dict(members),
        study=cohort.study,
        synthetic=cohort.synthetic,
        profile=profile,
        ensemble=Ensemble.model_validate(stored),
        course=Course.model_validate(stored_course) if stored_course else None,
        landmark_cox=rivals,
        fingerprint=fingerprint,
        gaps=gaps,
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
    forecast: Forecast

    @property
    def members(self) -> Predictions:
        return self.forecast.members

    @property
    def risks(self) -> Floats:
        return self.forecast.risks

    @property
    def probabilities(self) -> Floats:
        return self.forecast.probabilities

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

    def outcomes(self) -> dict[str, Floats]:
        """With several outcomes, each one's probability as [patients, times]. NaN without an answer."""
        by_name = outcome_probabilities(self.recipe.study, self.forecast)
        return {name: np.where(self.answered[:, None], values, np.nan) for name, values in by_name.items()}

    def table(self) -> pd.DataFrame:
        """The columns of `predictions.parquet`, for answers at the study's horizons."""
        recipe = self.recipe
        with_weight = recipe.ensemble.members.union(*(stage.ensemble.members for stage in recipe.later))
        table = prediction_table(recipe.study, self.ids, self.forecast, with_weight, self.answered)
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

    @property
    def limit(self) -> float:
        """Follow-up supports the times below this one."""
        return self.recipe.course.limit if self.recipe.course else self.ensemble.limit

    @property
    def events(self) -> tuple[EventFacts, ...]:
        """Those that a prognosis on a later day takes. There may be none."""
        if self.recipe.course:
            return self.recipe.course.hazards.states.events
        return tuple(one.facts for stage in self.recipe.later[:1] for one in stage.course.events)

    @property
    def last_day(self) -> float:
        """On which a prognosis can be given. Raises InputError if the model knows only the day of the transplant."""
        if self.recipe.course:
            return float(np.nextafter(self.limit, 0))
        if self.recipe.later:
            return self.recipe.later[0].course.days[-1]
        advice = f"Train with {setting('landmarks')}, or with several outcomes."
        if self.recipe.parent:
            advice = "A recalibration keeps its parent's later days only if its table has the history."
        raise InputError(f"This model knows only the day of the transplant. {advice}")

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
        return replace(screening, findings=(*screening.findings, *self.course_findings(patients)))

    def course_findings(self, patients: Patients) -> tuple[Finding, ...]:
        """Those of the history and the measurements."""
        found = [*unrecorded_findings(self.study, self.events, patients)]
        if patients.day is not None:
            found += history_findings(self.study, self.events, self.last_day, patients)
        if (course := self.recipe.course) and course.measured:
            found += measurement_findings(self.study, course.measured.summaries, patients)
        return tuple(one for one in found if one.rows.any())

    def day(self, asked: float | str) -> Horizon:
        """A day for all patients, such as "150d", if the model can speak of it."""
        study, last = self.study, self.last_day
        day = horizon_of(asked, study.time_unit) if asked else bare_horizon(0)
        if study.clock.is_after(study.start, day.time) or study.clock.is_after(day.time, last):
            raise InputError(
                f"The model gives a prognosis from {study.time_in_words(study.start)} to "
                f"{study.time_in_words(last)}, and not at {day.name}."
            )
        return day

    def knots(self, patients: Patients) -> Floats:
        """The times between which these patients' curves are straight; for the direct model, their logarithms."""
        day = np.zeros((1, 1)) if patients.day is None else np.nan_to_num(patients.day)[:, None]
        if course := self.recipe.course:
            knots = np.maximum(course.hazards.states.knots, day)
        else:
            ensemble = (
                self.recipe.later[0].ensemble if self.recipe.later and patients.day is not None else self.ensemble
            )
            first = ensemble.causes[0]
            assert first is not None
            knots = (
                np.append(
                    ensemble.baseline.times if ensemble.baseline else first.calibration.cumulative_hazard.x, np.inf
                )
                + day
            )
        knots = knots.clip(np.nextafter(self.study.start, np.inf), np.nextafter(self.limit, 0))
        return np.asarray(knots[0] if patients.day is None else knots)

    def with_horizons(self, asked: Sequence[float | str]) -> "Bundle":
        horizons = horizons_within(asked, self.study.time_unit, self.study.start, self.limit)
        return self.with_study(self.study.model_copy(update={"horizons": horizons}))

    def with_study(self, study: Study) -> "Bundle":
        return replace(self, recipe=self.recipe.model_copy(update={"study": study}))

    def overlap(self, cohort: Cohort) -> int:
        """About how many of these patients the model was trained on: 0 if none is evident."""
        return overlap(cohort, self.recipe.fingerprint, self.profile)

    def answer(self, patients: Patients, times: Sequence[float] | Floats | None = None) -> Answers:
        """Everything about these patients, from one pass through the models. `times` default to the horizons.

        They count from the transplant, and are the same for all patients or [patients, times].
        """
        at = np.asarray(self.study.horizon_times if times is None else times, dtype=np.float64)
        check_times(at, self.study.start, self.limit)
        screening = self.screen(patients)
        return Answers(self.recipe, patients.ids, screening, self.forecast(patients, at, screening))

    def forecast(
        self, patients: Patients, times: Floats, screening: Screening | None = None, stage: int = 0
    ) -> Forecast:
        """The numbers for every row, as a `Model` gives them. `stage` is that of a later day of format 3."""
        screening = screening or self._screen(patients)
        if screening.features is not patients.features:
            patients = replace(patients, features=screening.features)
        if patients.day is not None:
            patients = patients.on(np.nan_to_num(patients.day).clip(0, self.last_day))
            if self.recipe.later:
                later = self.recipe.later[stage]
                return later.forecast(self._members(later), patients, times, screening.unknown)
        head = CourseHead(self.recipe.course, self.study) if self.recipe.course else Direct(self.ensemble)
        return self._members(self.recipe).forecast(head, patients, times, screening.unknown)

    @property
    def rivals(self) -> dict[float, Model]:
        """The landmark Cox models, by their days."""
        if course := self.recipe.course:
            return {one.day: LandmarkCoxModel(one, course, self.study) for one in self.recipe.landmark_cox}
        stages = range(1, len(self.recipe.later))
        return {
            landmark.time: _StageModel(self, stage)
            for landmark, stage in zip(self.study.landmarks, stages, strict=False)
        }

    def _members(self, fitted: MemberFits) -> Members:
        measured = {marginal.name for marginal in self.profile.marginals if marginal.measured}
        return Members(fitted, self.models, measured, self._loaded)

    def predict(self, patients: Patients) -> pd.DataFrame:
        """The columns of `predictions.parquet`."""
        return self.answer(patients).table()

    def probabilities(self, patients: Patients, times: Sequence[float] | Floats) -> Floats:
        """[patients, 1 + causes, times]: event-free, then each cause's cumulative incidence. NaN without an answer."""
        return self.answer(patients, times).shown_probabilities

    def drivers(self, answers: Answers, patients: Patients) -> pd.DataFrame:
        """What moves each answered patient's risk of each cause most. Other rows are blank."""
        rows = np.flatnonzero(answers.answered)
        events = tuple(one.name for one in self.events) if patients.day is not None else ()
        measured = self.study.measuring.names if self.study.measuring else ()
        some = patients.take(rows)
        some = replace(some, groups=np.full(len(rows), "", dtype=object))  # the formula takes them for an unseen group
        others = [one.name for one in self.study.outcomes[1:]]
        # Several outcomes are explained one by one, and a lone outcome cause by cause.
        names = others or list(self.study.causes[1:])

        def risks(mixed: Patients) -> Floats:
            forecast = self.forecast(mixed, np.empty(0))
            return np.column_stack([one.risks[:, 0] for one in forecast.outcomes.values()] or [forecast.risks])

        effects = np.empty((0, len(self.study.features) + len(events) + len(measured), 1 + len(names)))
        if len(rows):
            effects = explain(risks, some, self.profile, events).effects
        return drivers(self.study, some, effects, events, names).set_axis(rows).reindex(range(len(patients)))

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

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self.study, self.profile, self.recipe.encoders, self.kinds)


@dataclass(frozen=True)
class _StageModel:
    bundle: Bundle
    stage: int

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        return self.bundle.forecast(patients, times, stage=self.stage)


def outcome_probabilities(study: Study, forecast: Forecast) -> dict[str, Floats]:
    """[patients, times] for each of several outcomes, as a paper gives it: survival, or a cumulative incidence."""
    return {
        one.name: forecast.outcomes[one.name].probabilities[:, 0 if one.is_survival else 1] for one in study.outcomes
    }


def prediction_table(
    study: Study, ids: Texts, forecast: Forecast, members: Collection[str], answered: Bools | bool = True
) -> pd.DataFrame:
    """The forecast is at the study's horizons. Those of its members that are named get a column."""
    columns = {"prediction": forecast.risks[:, 0]}
    columns |= {name: values for name, values in forecast.members.items() if name in members}
    for at, horizon in enumerate(study.horizons):
        columns |= dict(zip(study.probability_columns(horizon), forecast.probabilities[:, :, at].T, strict=False))
    for name, values in outcome_probabilities(study, forecast).items():
        columns |= {study.outcome_column(name, horizon): values[:, at] for at, horizon in enumerate(study.horizons)}
    shown = {name: np.where(answered, values, np.nan) for name, values in columns.items()}
    return pd.DataFrame({study.id_column: pd.Series(ids, dtype="str"), **shown})
