"""Each patient's main drivers: Shapley values of each cause's risk, by the `shap` library's permutation method.

A feature's effect is how far it moves the patient's risk from that of reference patients. The bundle holds no
patient's row, so the references are made up from the profile, each column drawn on its own. They can therefore
combine values that never occur together, and correlated features share their credit in an arbitrary way.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.cohort import Study
from hct.screening.drift import Marginal, Profile

DRIVERS = 5
MAX_PATIENTS = 2_000
ROWS_PER_PATIENT = 1_000  # that the model scores, unless MIN_REFERENCES asks for more
MIN_REFERENCES, MAX_REFERENCES = 4, 50
CELLS_PER_CALL = 2_000_000

Risk = Callable[[pd.DataFrame], Floats]  # gives [rows, causes]


@dataclass(frozen=True)
class Explanation:
    """`baseline` plus a patient's effects is that patient's risk."""

    baseline: Floats  # [causes]: the mean risk of the references
    effects: Floats  # [patients, features, causes]


def explain(risk: Risk, features: pd.DataFrame, training: Profile) -> Explanation:
    """Each reference has its own fixed order of features, so a patient's effects depend on no other patient."""
    steps = 2 * features.shape[1] + 1  # one permutation, forwards and backwards
    references = _references(
        features, training, int(np.clip(ROWS_PER_PATIENT // steps, MIN_REFERENCES, MAX_REFERENCES))
    )
    batch = max(1, CELLS_PER_CALL // (steps * features.shape[1]))
    baseline = risk(references).mean(axis=0)
    effects = np.zeros((*features.shape, len(baseline)))
    for start in range(0, len(features), batch):
        for seed in range(len(references)):
            pool = _stacked(references.iloc[[seed]], features.iloc[start : start + batch])
            effects[start : start + batch] += _shapley_values(risk, pool, seed)
    return Explanation(baseline, effects / len(references))


def drivers(study: Study, features: pd.DataFrame, effects: Floats) -> pd.DataFrame:
    """`driver_1`, `driver_1_value`, `driver_1_effect` and so on, the largest effect in either direction first.

    Those explain `prediction`, which ranks the first cause. The others follow as `driver_<cause>_1` and so on.
    """
    rows, values = np.arange(len(features)), features.to_numpy(dtype=object)
    columns: dict[str, object] = {}
    for cause, prefix in enumerate(["driver", *(f"driver_{name}" for name in study.causes[1:])]):
        order = np.argsort(-np.abs(effects[:, :, cause]), axis=1, kind="stable")[:, :DRIVERS]
        for rank, chosen in enumerate(order.T, start=1):
            named = [study.features[j] for j in chosen]
            words = [
                "(missing)" if pd.isna(value) else feature.in_words(value)
                for feature, value in zip(named, values[rows, chosen], strict=True)
            ]
            columns[f"{prefix}_{rank}"] = pd.Series([feature.name for feature in named], dtype="str")
            columns[f"{prefix}_{rank}_value"] = pd.Series(words, dtype="str")
            columns[f"{prefix}_{rank}_effect"] = effects[rows, chosen, cause]
    return pd.DataFrame(columns)


def _shapley_values(risk: Risk, pool: pd.DataFrame, seed: int) -> Floats:
    """[patients, features, causes], for a pool whose first row is the reference and whose others are patients.

    shap sees one game, whose players are the features and which has an output for each patient and cause. The model is
    then called once for all of them; a call for each patient would spend its time starting the members.
    """
    import shap

    patients, width = np.arange(1, len(pool)), pool.shape[1]

    def risks(own: Bools) -> Floats:
        """[coalitions, patients * causes]. `own` is [coalitions, features]: where the patient's value stands."""
        mixed = {
            name: column.array.take((own[:, [j]] * patients).ravel()) for j, (name, column) in enumerate(pool.items())
        }
        return np.asarray(risk(pd.DataFrame(mixed)), dtype=np.float64).reshape(len(own), -1)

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
    return np.asarray(found["values"]).reshape(width, len(patients), -1).transpose(1, 0, 2)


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
