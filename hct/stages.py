"""A stage of a trained model: its members' fits, and the ensemble that joins them.

Every model has the stage of day 0. With landmarks it also has one for the later days, and a Cox baseline for each.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hct.arrays import Floats
from hct.cohort import Patients
from hct.cohort.averaging import StandIns, Unknown, stand_ins
from hct.cohort.encoding import Columns, Encoded, Encoder
from hct.cohort.landmarks import Course
from hct.ensemble import Ensemble, Predictions
from hct.errors import FitError
from hct.members import Member
from hct.record import Record
from hct.threads import THREADS, each

FEW_ROWS = 500  # for these, starting threads takes longer than predicting


class Stage(Record):
    """Everything but the fitted models."""

    members: tuple[Member, ...]  # those with weight, and the Cox baseline
    repeats: dict[str, int]  # fits per encoder, by member
    encoders: tuple[Encoder, ...]  # one for each fold, or a single one of all rows
    ensemble: Ensemble
    course: Course | None = None  # of a stage for later days

    def fits(self) -> Iterator[tuple[Member, int, int]]:
        """Each fit's member, repeat and fold."""
        for fold in range(len(self.encoders)):
            for member in self.members:
                yield from ((member, repeat, fold) for repeat in range(self.repeats[member.name]))


def model_path(member: Member, repeat: int, fold: int) -> str:
    return f"{member.name}-r{repeat}-f{fold}{member.implementation.suffix}"


@dataclass(frozen=True)
class Forecast:
    """A stage's numbers for some patients, whether or not it can stand behind them."""

    members: Predictions
    risks: Floats  # [patients, causes]
    probabilities: Floats  # [patients, 1 + causes, times]: event-free, then each cause's cumulative incidence


class Loaded(dict[str, Callable[[Encoded], Floats]]):
    """The models that have been loaded so far, by path. A copy or a pickle starts empty, and loads them again."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Loaded, ()


@dataclass(frozen=True)
class Predictor:
    """A stage with its fitted models."""

    stage: Stage
    models: Mapping[str, bytes]  # by `model_path`
    measured: Collection[str] = ()  # the features of which no fold lacks a value
    loaded: Loaded = field(default_factory=Loaded, repr=False, compare=False)

    def forecast(
        self, patients: Patients, times: Sequence[float] | Floats, unknown: Sequence[Unknown] = ()
    ) -> Forecast:
        """`times` count from the transplant, and are the same for all patients or [patients, times]."""
        ensemble, at = self.stage.ensemble, np.asarray(times, dtype=np.float64)
        causes = range(1, len(ensemble.causes) + 1)
        members = {member.name: np.zeros(len(patients)) for member in self.stage.members}
        risks, weights = np.zeros((len(patients), len(causes))), np.zeros(len(patients))
        probabilities = np.zeros((len(patients), 1 + len(causes), at.shape[-1]))
        for batch in self._stand_ins(patients, unknown):
            columns = patients.columns if batch.features is patients.features else Columns.of(batch.features)
            predictions, groups = self.member_predictions(columns), patients.groups[batch.patient]
            own = at if at.ndim == 1 else at[batch.patient]
            if patients.day is not None:
                own = (own - patients.day[batch.patient, None]).clip(min=0)
            for name, values in members.items():
                batch.add(predictions[name], to=values)
            batch.add(np.column_stack([ensemble.risk(predictions, groups, cause) for cause in causes]), to=risks)
            batch.add(ensemble.probabilities(predictions, groups, own, extrapolate=True), to=probabilities)
            batch.add(np.ones(len(groups)), to=weights)
        probabilities /= weights[:, None, None]  # the weights sum to 1 only nearly, and a certainty must stay 1
        return Forecast(members, risks, probabilities)

    def member_predictions(self, columns: Columns) -> Predictions:
        """Each member's mean over its folds and repeats, and the calibration's context. No row is screened."""
        stage = self.stage
        means = {member.name: np.zeros(columns.rows) for member in stage.members}
        encoded, shares = [encoder.encode(columns) for encoder in stage.encoders], self._fold_shares(columns)
        fits = {model_path(member, repeat, fold): (member, fold) for member, repeat, fold in stage.fits()}
        for path in fits.keys() - self.loaded.keys():
            self.loaded[path] = fits[path][0].load(self.models[path], THREADS)
        run = each if columns.rows > FEW_ROWS else map
        predicted = run(lambda path: self.loaded[path](encoded[fits[path][1]]), fits)
        for (member, fold), values in zip(fits.values(), predicted, strict=True):
            means[member.name] += values * shares[fold] / stage.repeats[member.name]
        for name, values in means.items():
            if not np.isfinite(values).all():
                raise FitError(f"Member {name} predicted a value that is not finite.")
        return means | {
            name: columns.numbers[name] for cause in stage.ensemble.causes if cause for name in cause.context
        }

    def _stand_ins(self, patients: Patients, unknown: Sequence[Unknown]) -> Iterator[StandIns]:
        if self.stage.course is None:
            yield from stand_ins(patients.features, unknown)
            return
        states = self.stage.course.states(patients)
        unknown = [Unknown(one.column, one.rows[states.patient], one.values, one.shares) for one in unknown]
        for batch in stand_ins(states.features, unknown):
            yield StandIns(batch.features, states.patient[batch.patient], batch.weight * states.weight[batch.patient])

    def _fold_shares(self, columns: Columns) -> Floats:
        """[folds, patients]. A fold whose training part lacked a patient's category leaves them to the others."""
        lacks = np.zeros((len(self.stage.encoders), columns.rows))
        if len(lacks) > 1:
            for fold, encoder in enumerate(self.stage.encoders):
                lacks[fold] = sum(one.unseen(columns) for one in encoder.coded if one.name not in self.measured)
        best = lacks == lacks.min(axis=0)
        return np.asarray(best / best.sum(axis=0))
