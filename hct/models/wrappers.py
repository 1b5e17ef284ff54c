"""Models that are made of other models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints
from hct.cohort import Patients
from hct.ensemble import Predictions
from hct.models.protocol import Forecast, Head, Model, times_of, weighted_mean


@dataclass(frozen=True)
class OnPredictions:
    """A head on the members' predictions for some patients, such as the out-of-fold ones. It knows only these."""

    head: Head
    ids: pd.Index
    predictions: Predictions

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        rows = self.ids.get_indexer(pd.Index(patients.ids))
        members = {name: values[rows] for name, values in self.predictions.items()}
        return replace(self.head.forecast(members, patients, times), members=members)


@dataclass(frozen=True)
class ByFold:
    """Cross-fitting: each of some patients is answered by the model that learned nothing from their fold."""

    models: Sequence[Model]
    ids: pd.Index
    folds: Ints

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        folds = self.folds[self.ids.get_indexer(pd.Index(patients.ids))]

        def parts() -> Iterator[tuple[Forecast, Ints, Floats]]:
            for fold in np.unique(folds):
                rows = np.flatnonzero(folds == fold)
                yield self.models[fold].forecast(patients.take(rows), times_of(times, rows)), rows, np.ones(len(rows))

        return weighted_mean(parts(), len(patients))


@dataclass(frozen=True)
class GivenReached:
    """A model's prediction at the transplant, given only that the patients are free of each outcome on a day."""

    model: Model
    day: float

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        return self.model.forecast(replace(patients, day=None), np.append(self.day, times)).each(_from_first_time)


def _from_first_time(forecast: Forecast) -> Forecast:
    on_the_day, later = np.split(forecast.probabilities, [1], axis=2)
    free_on_the_day = on_the_day[:, :1].clip(min=1e-12)
    incidences = ((later[:, 1:] - on_the_day[:, 1:]) / free_on_the_day).clip(0, 1)
    free = 1 - incidences.sum(axis=1, keepdims=True)
    return replace(forecast, probabilities=np.concatenate([free, incidences], axis=1))
