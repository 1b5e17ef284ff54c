"""What every model answers, and what it answers with."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from hct.arrays import Floats, Ints, Rows
from hct.cohort import Patients
from hct.ensemble import Predictions


@dataclass(frozen=True)
class Forecast:
    """A model's numbers for some patients, whether or not it can stand behind them."""

    risks: Floats  # [patients, causes]
    probabilities: Floats  # [patients, 1 + causes, times]: event-free, then each cause's cumulative incidence
    members: Predictions = field(default_factory=dict)
    outcomes: Mapping[str, "Forecast"] = field(default_factory=dict)  # with several, each one's by its name

    def each(self, change: Callable[["Forecast"], "Forecast"]) -> "Forecast":
        """With the same change to the main outcome's numbers and to every other's."""
        return replace(change(self), outcomes={name: change(outcome) for name, outcome in self.outcomes.items()})

    def take(self, rows: Rows) -> "Forecast":
        members = {name: values[rows] for name, values in self.members.items()}
        taken = self.each(lambda outcome: Forecast(outcome.risks[rows], outcome.probabilities[rows]))
        return replace(taken, members=members)

    def at(self, places: Ints) -> "Forecast":
        """At some of its times."""
        return self.each(lambda outcome: replace(outcome, probabilities=outcome.probabilities[:, :, places]))

    def arrays(self) -> list[Floats]:
        """All that it holds. Each has the patients on its first axis."""
        arrays = [self.risks, self.probabilities, *self.members.values()]
        for outcome in self.outcomes.values():
            arrays += outcome.arrays()
        return arrays


class Model(Protocol):
    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        """`times` count from the transplant, and are the same for all patients or [patients, times]."""


class Head(Protocol):
    """What makes a model of the members' predictions."""

    def forecast(self, members: Predictions, patients: Patients, times: Floats) -> Forecast: ...


def weighted_mean(parts: Iterable[tuple[Forecast, Ints, Floats]], patients: int) -> Forecast:
    """Each part is the forecast of some rows, with each row's patient and weight. A patient's weights sum to 1."""
    total = None
    weights = np.zeros(patients)
    for forecast, patient, weight in parts:
        if total is None:  # zeros, in the shape of a forecast of all patients
            total = forecast.take(np.zeros(patients, dtype=np.int64))
            for sums in total.arrays():
                sums[:] = 0
        for sums, values in zip(total.arrays(), forecast.arrays(), strict=True):
            np.add.at(sums, patient, (values.T * weight).T)
        np.add.at(weights, patient, weight)
    assert total is not None
    # The weights sum to 1 only nearly, and a certainty must stay 1.
    return total.each(lambda outcome: replace(outcome, probabilities=outcome.probabilities / weights[:, None, None]))


def times_of(times: Floats, rows: Rows) -> Floats:
    return times if times.ndim == 1 else times[rows]
