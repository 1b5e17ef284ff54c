"""A trained model. It is stored as JSON and the libraries' own formats; loading runs none of it."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from hct.arrays import Floats
from hct.bundle.answers import Answers
from hct.bundle.recipe import Recipe
from hct.cohort import Cohort, Horizon, Patients, Study
from hct.cohort.horizons import bare_horizon, check_times, horizon_of, horizons_within
from hct.course.states import EventFacts
from hct.ensemble import Ensemble
from hct.ensemble.formula import Formula
from hct.errors import InputError, setting
from hct.formats.migrations import FORMAT_VERSION, current_recipe
from hct.formats.runs import overlap_without_fingerprint
from hct.inspection.explain import drivers, explain
from hct.models import Forecast, Model
from hct.models.members import Loaded, Members
from hct.models.trained import TrainedModel
from hct.options import KindOptions
from hct.screening.cautions import Finding, Screen, Screening
from hct.screening.drift import Profile
from hct.screening.histories import history_findings, unrecorded_findings
from hct.screening.measurements import measurement_findings
from hct.screening.overlap import overlap
from hct.screening.varying import ASSOCIATION, variants

INDEX = "index.json"
RECIPE = "recipe.json"


class Index(BaseModel):
    """The one file whose shape every format version keeps, so that any release can tell a newer bundle."""

    format_version: int
    checksums: dict[str, str] = {}  # SHA-256 by path


@dataclass(frozen=True)
class Bundle:
    """A trained ensemble. A patient's prediction depends on that patient's row and the bundle alone."""

    recipe: Recipe
    models: Mapping[str, bytes]  # by `model_path`
    kinds: KindOptions = field(default_factory=KindOptions)  # what was said after training
    _loaded: Loaded = field(default_factory=Loaded, repr=False, compare=False)

    @cached_property
    def model(self) -> TrainedModel:
        quantities = {marginal.name for marginal in self.profile.marginals if marginal.measured}
        return self.recipe.model(Members(self.recipe, self.models, quantities, self._loaded), self._screen)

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
        return self.model.scope().limit

    @property
    def events(self) -> tuple[EventFacts, ...]:
        """Those that a prognosis on a later day takes. There may be none."""
        return self.model.scope().events

    @property
    def last_day(self) -> float:
        """On which a prognosis can be given. Raises InputError if the model knows only the day of the transplant."""
        if (last_day := self.model.scope().last_day) is not None:
            return last_day
        advice = f"Train with {setting('landmarks')}, or with several outcomes."
        if self.recipe.parent:
            advice = "A recalibration keeps its parent's later days only if its table has the history."
        raise InputError(f"This model knows only the day of the transplant. {advice}")

    @property
    def rivals(self) -> dict[float, Model]:
        """The landmark Cox models, by their days."""
        return self.model.rivals()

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
        if measured := self.model.scope().measured:
            found += measurement_findings(self.study, measured.summaries, patients)
        return tuple(finding for finding in found if finding.rows.any())

    def day(self, asked: float | str) -> Horizon:
        """A day for all patients, such as "150d", if the model can speak of it."""
        study = self.study
        last = self.last_day
        day = horizon_of(asked, study.time_unit) if asked else bare_horizon(0)
        if study.clock.is_after(study.start, day.time) or study.clock.is_after(day.time, last):
            raise InputError(
                f"The model gives a prognosis from {study.time_in_words(study.start)} to "
                f"{study.time_in_words(last)}, and not at {day.name}."
            )
        return day

    def with_horizons(self, asked: Sequence[float | str]) -> "Bundle":
        horizons = horizons_within(asked, self.study.time_unit, self.study.start, self.limit)
        return self.with_study(self.study.model_copy(update={"horizons": horizons}))

    def with_study(self, study: Study) -> "Bundle":
        return replace(self, recipe=self.recipe.model_copy(update={"study": study}))

    def overlap(self, cohort: Cohort) -> int:
        """About how many of these patients the model was trained on: 0 if none is evident."""
        if self.recipe.fingerprint is None:
            return overlap_without_fingerprint(cohort, self.profile)
        return overlap(cohort, self.recipe.fingerprint, self.profile.patients)

    def answer(self, patients: Patients, times: Sequence[float] | Floats | None = None) -> Answers:
        """Everything about these patients, from one pass through the models. `times` default to the horizons.

        They count from the transplant, and are the same for all patients or [patients, times].
        """
        at = np.asarray(self.study.horizon_times if times is None else times, dtype=np.float64)
        check_times(at, self.study.start, self.limit)
        screening = self.screen(patients)
        return Answers(self.recipe, patients.ids, screening, self.forecast(patients, at, screening))

    def forecast(self, patients: Patients, times: Floats, screening: Screening | None = None) -> Forecast:
        """The numbers for every row, as a `Model` gives them."""
        screening = screening or self._screen(patients)
        patients = screening.applied_to(patients)
        if patients.day is not None:
            patients = patients.on(np.nan_to_num(patients.day).clip(0, self.last_day))
        return self.model.forecast(patients, times, screening.unknown)

    def predict(self, patients: Patients) -> pd.DataFrame:
        """The columns of `predictions.parquet`."""
        return self.answer(patients).table()

    def probabilities(self, patients: Patients, times: Sequence[float] | Floats) -> Floats:
        """[patients, 1 + causes, times]: event-free, then each cause's cumulative incidence. NaN without an answer."""
        return self.answer(patients, times).shown_probabilities

    def drivers(self, answers: Answers, patients: Patients) -> pd.DataFrame:
        """What moves each answered patient's risk of each cause most. Other rows are blank."""
        rows = np.flatnonzero(answers.answered)
        events = tuple(event.name for event in self.events) if patients.day is not None else ()
        measured = self.study.measuring.names if self.study.measuring else ()
        no_groups = np.full(len(rows), "", dtype=object)  # the formula takes them for an unseen group
        answered = replace(patients.take(rows), groups=no_groups)
        # Several outcomes are explained one by one, and a lone outcome cause by cause.
        other_outcomes = [outcome.name for outcome in self.study.outcomes[1:]]
        names = other_outcomes or list(self.study.causes[1:])

        def risks(mixed: Patients) -> Floats:
            forecast = self.forecast(mixed, np.empty(0))
            by_outcome = [outcome.risks[:, 0] for outcome in forecast.outcomes.values()]
            return np.column_stack(by_outcome or [forecast.risks])

        effects = np.empty((0, len(self.study.features) + len(events) + len(measured), 1 + len(names)))
        if len(rows):
            effects = explain(risks, answered, self.profile, events).effects
        return drivers(self.study, answered, effects, events, names).set_axis(rows).reindex(range(len(patients)))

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
