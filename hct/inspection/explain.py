"""Each patient's main drivers: Shapley values of the risk, by the `shap` library's permutation method.

A feature's effect is how far it moves the patient's risk from that of reference patients. The bundle holds no
patient's row, so the references are made up from the profile, each column drawn on its own. They can therefore
combine values that never occur together, and correlated features share their credit in an arbitrary way.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.inspection.drift import Marginal, Profile

DRIVERS = 5
MAX_PATIENTS = 2_000
ROWS_PER_PATIENT = 1_000  # that the model scores, unless MIN_REFERENCES asks for more
MIN_REFERENCES, MAX_REFERENCES = 4, 50
CELLS_PER_CALL = 2_000_000

Risk = Callable[[pd.DataFrame], Floats]


@dataclass(frozen=True)
class Explanation:
    """`baseline` plus a patient's effects is that patient's risk."""

    baseline: float  # the mean risk of the references
    effects: Floats  # [patients, features]


def explain(risk: Risk, features: pd.DataFrame, training: Profile) -> Explanation:
    """Each reference has its own fixed order of features, so a patient's effects depend on no other patient."""
    steps = 2 * features.shape[1] + 1  # one permutation, forwards and backwards
    references = _references(
        features, training, int(np.clip(ROWS_PER_PATIENT // steps, MIN_REFERENCES, MAX_REFERENCES))
    )
    batch = max(1, CELLS_PER_CALL // (steps * features.shape[1]))
    effects = np.zeros(features.shape)
    for start in range(0, len(features), batch):
        for seed in range(len(references)):
            pool = _stacked(references.iloc[[seed]], features.iloc[start : start + batch])
            effects[start : start + batch] += _shapley_values(risk, pool, seed)
    return Explanation(float(risk(references).mean()), effects / len(references))


def drivers(features: pd.DataFrame, effects: Floats) -> pd.DataFrame:
    """`driver_1`, `driver_1_value`, `driver_1_effect` and so on, the largest effect in either direction first."""
    order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :DRIVERS]
    rows, names, values = np.arange(len(features)), features.columns.to_numpy(), features.to_numpy(dtype=object)
    columns: dict[str, object] = {}
    for rank, chosen in enumerate(order.T, start=1):
        columns[f"driver_{rank}"] = names[chosen]
        columns[f"driver_{rank}_value"] = [_shown(value) for value in values[rows, chosen]]
        columns[f"driver_{rank}_effect"] = effects[rows, chosen]
    return pd.DataFrame(columns)


def _shown(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return "(missing)" if np.isnan(value) else f"{value:.10g}"


def _shapley_values(risk: Risk, pool: pd.DataFrame, seed: int) -> Floats:
    """[patients, features], for a pool whose first row is the reference and whose others are patients.

    shap sees one game, whose players are the features and which has an output for each patient. The model is then
    called once for all of them; a call for each patient would spend its time starting the members.
    """
    import shap

    patients, width = np.arange(1, len(pool)), pool.shape[1]

    def risks(own: Bools) -> Floats:
        """[coalitions, patients]. `own` is [coalitions, features]: where the patient's value stands."""
        mixed = {
            name: column.array.take((own[:, [j]] * patients).ravel()) for j, (name, column) in enumerate(pool.items())
        }
        return np.asarray(risk(pd.DataFrame(mixed)), dtype=np.float64).reshape(len(own), len(patients))

    state = np.random.get_state()  # noqa: NPY002 (shap seeds the global generator)
    try:
        explainer = shap.PermutationExplainer(risks, lambda mask, _: (mask[None],), seed=seed)
        steps = 2 * width + 1
        found = explainer.explain_row(
            np.ones(width), max_evals=steps, batch_size=steps, main_effects=False, error_bounds=False, outputs=None,
            silent=True,
        )  # fmt: skip
    finally:
        np.random.set_state(state)  # noqa: NPY002
    return np.asarray(found["values"]).reshape(width, len(patients)).T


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
    cumulative = np.cumsum([*marginal.shares[:-2], marginal.shares[-1]])
    return [values[index] for index in np.searchsorted(cumulative, cumulative[-1] * (np.arange(count) + 0.5) / count)]


def _stacked(reference: pd.DataFrame, patients: pd.DataFrame) -> pd.DataFrame:
    labels = patients.select_dtypes("category").columns
    as_objects = dict.fromkeys(labels, object)
    both = pd.concat([reference.astype(as_objects), patients.astype(as_objects)], ignore_index=True)
    return both.astype(dict.fromkeys(labels, "category"))
