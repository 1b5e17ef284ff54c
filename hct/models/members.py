"""The members' stored fits, and the model that they make with a head."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Patients
from hct.cohort.features import Columns
from hct.ensemble import Predictions
from hct.errors import FitError
from hct.members import Member
from hct.members.averaging import Unknown, imputations
from hct.members.encoding import Encoded, Encoder
from hct.models.protocol import Forecast, Head, times_of, weighted_mean
from hct.record import Record
from hct.threads import THREADS, each

FEW_ROWS = 500  # for these, starting threads takes longer than predicting


class MemberFits(Record):
    """All about the members but their fitted models."""

    members: tuple[Member, ...]  # those with weight, and the Cox baseline
    repeats: dict[str, int]  # fits per encoder, by member
    encoders: tuple[Encoder, ...]  # one for each fold, or a single one of all rows

    def fits(self) -> Iterator[tuple[Member, int, int]]:
        """Each fit's member, repeat and fold."""
        for fold in range(len(self.encoders)):
            for member in self.members:
                yield from ((member, repeat, fold) for repeat in range(self.repeats[member.name]))


def model_path(member: Member, repeat: int, fold: int) -> str:
    return f"{member.name}-r{repeat}-f{fold}{member.implementation.suffix}"


class Loaded(dict[str, Callable[[Encoded], Floats]]):
    """The models that have been loaded so far, by path. A copy or a pickle starts empty, and loads them again."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Loaded, ()


@dataclass(frozen=True)
class Members:
    """The members with their fitted models."""

    fitted: MemberFits
    models: Mapping[str, bytes]  # by `model_path`
    quantities: Collection[str]  # the features whose values are no categories, so that no fold can lack one
    loaded: Loaded = field(repr=False, compare=False)

    def predict(self, columns: Columns) -> Predictions:
        """Each member's mean over its folds and repeats. No row is screened."""
        fitted = self.fitted
        means = {member.name: np.zeros(columns.rows) for member in fitted.members}
        encoded = [encoder.encode(columns) for encoder in fitted.encoders]
        shares = self._fold_shares(columns)
        fits = {model_path(member, repeat, fold): (member, fold) for member, repeat, fold in fitted.fits()}
        for path, (member, _) in fits.items():
            if path not in self.loaded:
                self.loaded[path] = member.load(self.models[path], THREADS)

        def predicted_by(path: str) -> Floats:
            _, fold = fits[path]
            return self.loaded[path](encoded[fold])

        predicted = each(predicted_by, fits) if columns.rows > FEW_ROWS else map(predicted_by, fits)
        for (member, fold), values in zip(fits.values(), predicted, strict=True):
            means[member.name] += values * shares[fold] / fitted.repeats[member.name]
        for name, values in means.items():
            if not np.isfinite(values).all():
                raise FitError(f"Member {name} predicted a value that is not finite.")
        return means

    def forecast(self, head: Head, patients: Patients, times: Floats, unknown: Sequence[Unknown] = ()) -> Forecast:
        """A value that is `unknown` is averaged over."""

        def through(some: Patients, at: Floats) -> Forecast:
            predictions = self.predict(some.columns)
            return replace(head.forecast(predictions, some, at), members=predictions)

        def parts() -> Iterator[tuple[Forecast, Ints, Floats]]:
            for batch in imputations(patients.features, unknown):
                copies = replace(patients.take(batch.patient), features=batch.features)
                yield through(copies, times_of(times, batch.patient)), batch.patient, batch.weight

        return weighted_mean(parts(), len(patients)) if unknown else through(patients, times)

    def _fold_shares(self, columns: Columns) -> Floats:
        """[folds, patients]. A fold whose training part lacked a patient's category leaves them to the others."""
        lacks = np.zeros((len(self.fitted.encoders), columns.rows))
        if len(lacks) > 1:
            for fold, encoder in enumerate(self.fitted.encoders):
                categorical = (column for column in encoder.coded if column.name not in self.quantities)
                lacks[fold] = sum(column.unseen(columns) for column in categorical)
        lacks_fewest = lacks == lacks.min(axis=0)
        return np.asarray(lacks_fewest / lacks_fewest.sum(axis=0))
