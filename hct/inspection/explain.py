"""Each patient's main drivers: Shapley values of each cause's risk, from sampled orders of the features.

A feature's effect is how far it moves the patient's risk from that of reference patients. Each order is walked in both
directions, which is exact where at most two features interact (Mitchell and others, JMLR, 2022).

The bundle holds no patient's row, so the references are made up from the profile, each column drawn on its own. They
can therefore combine values that never occur together, and correlated features share their credit in an arbitrary
way. On a later day each event of the history is one more feature, which no reference has had. So is each measured
value, with all its results: the references are predicted without it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.cohort import Patients, Study
from hct.cohort.history import Event, History
from hct.screening.drift import Marginal, Profile

DRIVERS = 5
MAX_PATIENTS = 2_000
ROWS_PER_PATIENT = 1_000  # that the model scores, unless MIN_REFERENCES asks for more
MIN_REFERENCES = 4
MAX_REFERENCES = 50
CELLS_PER_CALL = 2_000_000

Risk = Callable[[Patients], Floats]  # gives [rows, causes]


@dataclass(frozen=True)
class Explanation:
    """A patient's `baseline` plus their effects is their risk."""

    baseline: Floats  # [patients, causes]: the mean risk of the references
    effects: Floats  # [patients, features and then events and measured values, causes]


def explain(risk: Risk, patients: Patients, training: Profile, events: tuple[str, ...] = ()) -> Explanation:
    """Each reference has its own fixed order of features, so a patient's effects depend on no other patient."""
    measured = 0 if patients.measurements is None else patients.measurements.is_withheld.shape[1]
    width = patients.features.shape[1] + len(events) + measured
    count = int(np.clip(ROWS_PER_PATIENT // (2 * width + 2), MIN_REFERENCES, MAX_REFERENCES))
    references = _references(patients.features, training, count)
    rng = np.random.default_rng(0)
    places = np.array([rng.permutation(width) for _ in range(count)])  # [references, features]
    places = np.stack([places, width - 1 - places], axis=1)  # forwards and backwards
    is_actual = places[:, :, None, :] < np.arange(width + 1)[:, None]  # [references, 2, steps, features]
    batch = max(1, CELLS_PER_CALL // is_actual.size)
    baselines = []
    effects = []
    for start in range(0, len(patients), batch):
        some = patients.take(slice(start, start + batch))
        risks = np.asarray(risk(_mixed(some, references, is_actual, events))).reshape(
            len(some), *is_actual.shape[:-1], -1
        )
        gains = np.take_along_axis(np.diff(risks, axis=3), places[None, ..., None], axis=3)
        baselines.append(risks[:, :, 0, 0].mean(axis=1))
        effects.append(gains.mean(axis=(1, 2)))
    return Explanation(np.concatenate(baselines), np.concatenate(effects))


def drivers(
    study: Study, patients: Patients, effects: Floats, events: tuple[str, ...], others: Sequence[str]
) -> pd.DataFrame:
    """`driver_1`, `driver_1_value`, `driver_1_effect` and so on, the largest effect in either direction first.

    Those explain `prediction`, which ranks the first cause. The `others` follow as `driver_<name>_1` and so on.
    """
    rows = np.arange(len(patients))
    last_results = _last_results(study, patients)
    names = np.array([*(one.name for one in study.features), *events, *last_results])
    values = patients.features.to_numpy(dtype=object)

    def in_words(row: int, place: int) -> str:
        if place < len(study.features):
            return "(missing)" if pd.isna(values[row, place]) else study.features[place].in_words(values[row, place])
        if place >= len(study.features) + len(events):
            return last_results[names[place]][row]
        event = patients.history.events[names[place]].take(rows[row : row + 1])
        [status] = event.status(np.asarray(patients.day)[row], study.clock)
        return {1: f"at {study.time_in_words(round(event.onset[0], 1))}", 0: "not yet"}.get(status, "(missing)")

    columns: dict[str, object] = {}
    for cause, prefix in enumerate(["driver", *(f"driver_{name}" for name in others)]):
        order = np.argsort(-np.abs(effects[:, :, cause]), axis=1, kind="stable")[:, :DRIVERS]
        for rank, chosen in enumerate(order.T, start=1):
            columns[f"{prefix}_{rank}"] = pd.Series(names[chosen], dtype="str")
            columns[f"{prefix}_{rank}_value"] = pd.Series(list(map(in_words, rows.tolist(), chosen)), dtype="str")
            columns[f"{prefix}_{rank}_effect"] = effects[rows, chosen, cause]
    return pd.DataFrame(columns)


def _mixed(patients: Patients, references: pd.DataFrame, is_actual: Bools, events: tuple[str, ...]) -> Patients:
    """For each patient, a row for each reference and step, with the patient's value wherever `is_actual` says so."""
    steps = is_actual[0].size // is_actual.shape[-1]
    patient = np.repeat(np.arange(len(patients)), len(references) * steps)
    reference = np.tile(np.repeat(np.arange(len(references)), steps), len(patients))
    actual_by_row = np.tile(is_actual.reshape(-1, is_actual.shape[-1]), (len(patients), 1)).T
    pool = _stacked(references, patients.features)
    features = {
        name: column.array.take(np.where(stands, len(references) + patient, reference))
        for (name, column), stands in zip(pool.items(), actual_by_row, strict=False)
    }
    history = {}
    for name, stands in zip(events, actual_by_row[pool.shape[1] :], strict=False):
        event = patients.history.events[name].take(patient)
        history[name] = Event(
            np.where(stands, event.onset, np.inf), np.where(stands, event.until, np.inf), stands & event.is_undated
        )
    day = None if patients.day is None else patients.day[patient]
    mixed = Patients(
        patients.ids[patient], pd.DataFrame(features), patients.groups[patient], history=History(history), day=day
    )
    if patients.measurements is None:
        return mixed
    is_withheld = ~actual_by_row[pool.shape[1] + len(events) :].T
    return replace(mixed, measurements=patients.measurements.take(patient).without(is_withheld))


def _last_results(study: Study, patients: Patients) -> dict[str, list[str]]:
    """By measured value: each patient's last result by their day, in words."""
    if study.measuring is None or patients.measurements is None:
        return {}
    results, _ = patients.measurements.as_of(study.day_of(patients.day), study.clock).last()
    return {
        value.name: [value.in_words(result) for result in results[:, study.measuring.value_of_series == place]]
        for place, value in enumerate(study.measuring.values)
    }


def _references(features: pd.DataFrame, training: Profile, count: int) -> pd.DataFrame:
    """A Latin hypercube: each column holds its marginal's evenly spaced quantiles, in an order of its own."""
    rng = np.random.default_rng(0)
    columns = {
        marginal.name: rng.permutation(np.array(_quantiles(marginal, count), dtype=object))
        for marginal in training.marginals
    }
    kinds = {name: np.float64 if column.dtype == np.float64 else "category" for name, column in features.items()}
    return pd.DataFrame(columns)[features.columns].astype(kinds)


def _quantiles(marginal: Marginal, count: int) -> list[str | float]:
    """The rare levels, which the profile does not name, are left out."""
    values: list[str | float] = [*marginal.labels, *marginal.numbers, np.nan]
    if not any(marginal.shares[:-2]):
        return [np.nan] * count
    cumulative = np.cumsum([*marginal.shares[:-2], marginal.shares[-1]])
    return [values[index] for index in np.searchsorted(cumulative, cumulative[-1] * (np.arange(count) + 0.5) / count)]


def _stacked(reference: pd.DataFrame, patients: pd.DataFrame) -> pd.DataFrame:
    labels = patients.select_dtypes("category").columns
    as_objects = dict.fromkeys(labels, object)
    both = pd.concat([reference.astype(as_objects), patients.astype(as_objects)], ignore_index=True)
    return both.astype(dict.fromkeys(labels, "category"))
