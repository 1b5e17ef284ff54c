"""All that scoring new patients needs. It is stored as JSON and the libraries' own formats; loading runs none of it."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from hct.arrays import Bools, Floats, Texts
from hct.cohort import Cohort, Patients, Study
from hct.cohort.averaging import stand_ins
from hct.cohort.encoding import FEW_PATIENTS, Columns, Encoded, Encoder
from hct.ensemble import Ensemble, Predictions
from hct.ensemble.formula import Formula
from hct.errors import FitError, InputError
from hct.inspection.effects import Effect, feature_effects
from hct.inspection.explain import drivers, explain
from hct.members import Member
from hct.migrations import FORMAT_VERSION, current_recipe
from hct.options import KindOptions
from hct.record import Record
from hct.screening.cautions import Screen, Screening
from hct.screening.drift import Profile, profile
from hct.screening.overlap import Fingerprint, fingerprint, overlap
from hct.screening.varying import ASSOCIATION, Gaps, find_gaps, variants

INDEX, RECIPE = "index.json", "recipe.json"
THREADS = min(8, os.cpu_count() or 1)


class Index(BaseModel):
    """The one file whose shape every format version keeps, so that any release can tell a newer bundle."""

    format_version: int
    checksums: dict[str, str] = {}  # SHA-256 by path


class Recipe(Record):
    """Everything but the fitted models."""

    study: Study
    synthetic: bool
    members: tuple[Member, ...]  # those with weight, and the Cox baseline
    repeats: dict[str, int]  # fits per encoder, by member
    encoders: tuple[Encoder, ...]  # one for each fold, or a single one of all rows
    ensemble: Ensemble
    profile: Profile
    fingerprint: Fingerprint | None = None  # format 1 has none
    gaps: tuple[Gaps, ...] = ()

    def fits(self) -> Iterator[tuple[Member, int, int]]:
        """Each fit's member, repeat and fold."""
        for fold in range(len(self.encoders)):
            for member in self.members:
                yield from ((member, repeat, fold) for repeat in range(self.repeats[member.name]))


def recipe_of(
    cohort: Cohort, members: Sequence[Member], repeats: dict[str, int], encoders: Sequence[Encoder], ensemble: Ensemble
) -> Recipe:
    """The recipe of a trained ensemble. People share it, so it names no group that only a few patients are in."""
    common = {name for name, count in Counter(cohort.patients.groups).items() if count >= FEW_PATIENTS}
    stored = ensemble.model_dump()
    for join in (cause["combiner"]["join"] for cause in stored["causes"] if cause):
        if "by_group" in join:
            join["by_group"] = {name: share for name, share in join["by_group"].items() if name in common}
    training = profile(cohort.patients)
    return Recipe(
        study=cohort.study,
        synthetic=cohort.synthetic,
        members=tuple(member.spelled_out() for member in members),
        repeats=repeats,
        encoders=tuple(encoders),
        ensemble=Ensemble.model_validate(stored),
        profile=training,
        fingerprint=fingerprint(cohort),
        gaps=find_gaps(cohort.patients, training),
    )


def model_path(member: Member, repeat: int, fold: int) -> str:
    return f"{member.name}-r{repeat}-f{fold}{member.implementation.suffix}"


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
        weighted = {name: values * shown for name, values in self.members.items() if name in recipe.ensemble.members}
        table = prediction_table(recipe.study, self.ids, self.risk() * shown, weighted, self.shown_probabilities)
        return table.assign(caution=pd.Series(self.cautions, dtype="str"))

    def submission(self) -> pd.DataFrame:
        """The columns of `submission.csv`."""
        return pd.DataFrame({self.recipe.study.id_column: pd.Series(self.ids, dtype="str"), "prediction": self.risk()})


class _Loaded(dict[str, Callable[[Encoded], Floats]]):
    """The models that have been loaded so far, by path. A copy or a pickle starts empty, and loads them again."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Loaded, ()


@dataclass(frozen=True)
class Bundle:
    """A trained ensemble. A patient's prediction depends on that patient's row and the bundle alone."""

    recipe: Recipe
    models: Mapping[str, bytes]  # by `model_path`
    kinds: KindOptions = field(default_factory=KindOptions)  # what was said after training
    _loaded: _Loaded = field(default_factory=_Loaded, repr=False, compare=False)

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
        return Bundle(recipe, {path: verified(path) for path in (model_path(*fit) for fit in recipe.fits())})

    def told(self, kinds: KindOptions) -> "Bundle":
        """The same model, now knowing which of its undeclared numbers are quantities and which are codes."""
        both = {key: (*getattr(self.kinds, key), *getattr(kinds, key)) for key in KindOptions.model_fields}
        told = replace(self, kinds=KindOptions.model_validate(both))
        told._screen  # noqa: B018 (a wrong declaration is refused here, and not at the first patient)
        return told

    def screen(self, patients: Patients) -> Screening:
        """Which patients the model can speak for, and with what cautions. No model is run."""
        return self._screen(patients)

    def overlap(self, cohort: Cohort) -> int:
        """About how many of these patients the model was trained on: 0 if none is evident."""
        return overlap(cohort, self.recipe.fingerprint, self.profile)

    def answer(self, patients: Patients, times: Sequence[float] | Floats | None = None) -> Answers:
        """Everything about these patients, from one pass through the models. `times` default to the horizons."""
        screening, ensemble = self.screen(patients), self.ensemble
        times = self.study.horizon_times if times is None else times
        causes = range(1, self.study.cause_count + 1)
        members = {member.name: np.zeros(len(patients)) for member in self.recipe.members}
        risks = np.zeros((len(patients), len(causes)))
        probabilities = np.zeros((len(patients), 1 + len(causes), len(times)))
        weights = np.zeros(len(patients))
        for batch in stand_ins(screening.features, screening.unknown):
            columns = patients.columns if batch.features is patients.features else Columns.of(batch.features)
            predictions, groups = self.member_predictions(columns), patients.groups[batch.patient]
            for name, values in predictions.items():
                batch.add(values, to=members[name])
            batch.add(np.column_stack([ensemble.risk(predictions, groups, cause) for cause in causes]), to=risks)
            batch.add(ensemble.probabilities(predictions, groups, times), to=probabilities)
            batch.add(np.ones(len(groups)), to=weights)
        probabilities /= weights[:, None, None]  # the weights sum to 1 only nearly, and a certainty must stay 1
        return Answers(self.recipe, patients.ids, screening, members, risks, probabilities)

    def predict(self, patients: Patients) -> pd.DataFrame:
        """The columns of `predictions.parquet`."""
        return self.answer(patients).table()

    def probabilities(self, patients: Patients, times: Sequence[float] | Floats) -> Floats:
        """[patients, 1 + causes, times]: event-free, then each cause's cumulative incidence. NaN without an answer."""
        return self.answer(patients, times).shown_probabilities

    def risks(self, features: pd.DataFrame) -> Floats:
        """[rows, causes] for bare feature rows, answered or not. The formula takes them for an unseen group."""
        nameless = np.full(len(features), "", dtype=object)
        return self.answer(Patients(nameless, features, nameless), times=()).risks

    def drivers(self, answers: Answers, patients: Patients) -> pd.DataFrame:
        """The features that move each answered patient's risk of each cause most. Other rows are blank."""
        rows = np.flatnonzero(answers.answered)
        features = patients.features.iloc[rows]
        effects = explain(self.risks, features, self.profile).effects
        return drivers(self.study, features, effects).set_axis(rows).reindex(range(len(patients)))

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

    def effects(self, cohort: Cohort, risk: Floats, features: Sequence[str]) -> tuple[Effect, ...]:
        """The effects of the first few `features` on the training cohort, whose out-of-fold risk is `risk`."""
        return feature_effects(lambda patients: self.answer(patients).probabilities, cohort, risk, features)

    def member_predictions(self, columns: Columns) -> Predictions:
        """Each member's mean over its folds and repeats. The rows are taken as they are, without screening."""
        recipe = self.recipe
        means = {member.name: np.zeros(columns.rows) for member in recipe.members}
        encoded, shares = [encoder.encode(columns) for encoder in recipe.encoders], self._fold_shares(columns)
        for member, repeat, fold in recipe.fits():
            path = model_path(member, repeat, fold)
            if path not in self._loaded:
                self._loaded[path] = member.load(self.models[path], THREADS)
            means[member.name] += self._loaded[path](encoded[fold]) * shares[fold] / recipe.repeats[member.name]
        for name, values in means.items():
            if not np.isfinite(values).all():
                raise FitError(f"Member {name} predicted a value that is not finite.")
        return means

    def _fold_shares(self, columns: Columns) -> Floats:
        """[folds, patients]. A fold whose training part lacked a patient's category leaves them to the others."""
        lacks = np.zeros((len(self.recipe.encoders), columns.rows))
        if len(lacks) > 1:
            quantities = {marginal.name for marginal in self.profile.marginals if marginal.measured}
            for fold, encoder in enumerate(self.recipe.encoders):
                lacks[fold] = sum(one.unseen(columns) for one in encoder.coded if one.name not in quantities)
        best = lacks == lacks.min(axis=0)
        return np.asarray(best / best.sum(axis=0))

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
