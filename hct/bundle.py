"""All that scoring new patients needs. It is stored as JSON and the libraries' own formats; loading runs none of it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from hct.arrays import Floats, Texts
from hct.cohort import Patients, Study
from hct.cohort.encoding import Encoded, Encoder
from hct.ensemble import Ensemble, Predictions
from hct.ensemble.formula import Formula
from hct.errors import FitError, InputError
from hct.inspection.drift import Profile
from hct.members import Member
from hct.migrations import FORMAT_VERSION, current_recipe
from hct.record import Record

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

    def fits(self) -> Iterator[tuple[Member, int, int]]:
        """Each fit's member, repeat and fold."""
        for fold in range(len(self.encoders)):
            for member in self.members:
                yield from ((member, repeat, fold) for repeat in range(self.repeats[member.name]))


def model_path(member: Member, repeat: int, fold: int) -> str:
    return f"{member.name}-r{repeat}-f{fold}{member.implementation.suffix}"


@dataclass(frozen=True)
class Bundle:
    """A trained ensemble. A patient's prediction depends on that patient's row and the bundle alone."""

    recipe: Recipe
    models: Mapping[str, bytes]  # by `model_path`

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

    def predict(self, patients: Patients) -> pd.DataFrame:
        """The columns of `predictions.parquet`."""
        predictions, ensemble = self.member_predictions(patients.features), self.ensemble
        risk = ensemble.risk(predictions, patients.groups)
        probabilities = ensemble.probabilities(predictions, patients.groups, self.study.horizon_times)
        weighted = {name: values for name, values in predictions.items() if name in ensemble.members}
        return prediction_table(self.study, patients.ids, risk, weighted, probabilities)

    def risk(self, features: pd.DataFrame) -> Floats:
        """The risk of bare feature rows. Under the formula they count as an unseen group."""
        return self.ensemble.risk(self.member_predictions(features), np.full(len(features), "", dtype=object))

    def probabilities(self, patients: Patients, times: Sequence[float] | Floats) -> Floats:
        """[patients, 1 + causes, times]: the event-free probability, then each cause's cumulative incidence."""
        return self.ensemble.probabilities(self.member_predictions(patients.features), patients.groups, times)

    def unseen(self, patients: Patients) -> dict[str, int]:
        """By column, how many values no fold's training rows held. They count as missing."""
        by_fold = [(*encoder.labels, *encoder.numbers) for encoder in self.recipe.encoders]
        counts = {
            same[0].name: int(np.all([column.unseen(patients.features[column.name]) for column in same], axis=0).sum())
            for same in zip(*by_fold, strict=True)
        }
        return {name: count for name, count in counts.items() if count}

    def member_predictions(self, features: pd.DataFrame) -> Predictions:
        """Each member's mean over its folds and repeats."""
        recipe = self.recipe
        means = {member.name: np.zeros(len(features)) for member in recipe.members}
        for encoder, predictors in zip(recipe.encoders, self._predictors, strict=True):
            encoded = encoder.encode(features)
            for name, predict in predictors:
                means[name] += predict(encoded) / (recipe.repeats[name] * len(recipe.encoders))
        for name, values in means.items():
            if not np.isfinite(values).all():
                raise FitError(f"Member {name} predicted a value that is not finite.")
        return means

    @cached_property
    def _predictors(self) -> list[list[tuple[str, Callable[[Encoded], Floats]]]]:
        by_fold: list[list[tuple[str, Callable[[Encoded], Floats]]]] = [[] for _ in self.recipe.encoders]
        for member, repeat, fold in self.recipe.fits():
            by_fold[fold].append((member.name, member.load(self.models[model_path(member, repeat, fold)], THREADS)))
        return by_fold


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
