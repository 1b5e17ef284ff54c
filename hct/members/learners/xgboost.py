"""XGBoost."""

import json
import warnings
from typing import Any

import numpy as np
from pydantic import Field

from hct.members.boosting import TREE_SPACE, TreeParams, patience, sized, tree_inputs
from hct.members.learner import Fitted, Learner, Predictor, Task
from hct.members.space import Span
from hct.members.targets import Loss

OBJECTIVES = {
    "squared": ("reg:squarederror", "rmse"),
    "logistic": ("reg:logistic", "logloss"),
    "cox": ("survival:cox", "cox-nloglik"),
}


class Params(TreeParams):
    leaf_weight: float = Field(5.0, ge=0)  # the least sum of second derivatives in a leaf
    row_share: float = Field(1.0, gt=0, le=1)


def fit(params: Params, task: Task) -> Fitted:
    params, task = sized(params, task, _trial)
    matrix = _matrix(params, task)
    booster = _train(params, task, matrix)
    # The Cox loss leaves the level free; without centring, the folds' scores could not be compared.
    centre = booster.predict(matrix, output_margin=True).mean() if task.labels.loss == "cox" else 0
    booster.set_attr(centre=str(centre))
    return Fitted(bytes(booster.save_raw("ubj")), params.describe())


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    import xgboost

    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(model))
    centre = float(str(booster.attr("centre")))
    kind = "margin" if loss == "cox" else "value"
    return lambda inputs: (
        np.asarray(booster.inplace_predict(tree_inputs(params, inputs), predict_type=kind), dtype=np.float64) - centre
    )


def sees_gpu() -> bool:
    """XGBoost falls back to the CPU with only a warning, so ask a one-tree model where it was trained."""
    import xgboost

    with warnings.catch_warnings(action="ignore"):
        try:
            booster = xgboost.train({"device": "cuda", "verbosity": 0}, xgboost.DMatrix([[0], [1]], [0, 1]), 1)
        except xgboost.core.XGBoostError:
            return False
    return bool(json.loads(booster.save_config())["learner"]["generic_param"]["device"] != "cpu")


def _trial(params: Params, train: Task, held_back: Task) -> list[float]:
    record: dict[str, Any] = {}
    matrix = _matrix(params, train)
    watched = [(_matrix(params, held_back, ref=matrix), "held_back")]
    _train(params, train, matrix, evals=watched, evals_result=record, early_stopping_rounds=patience(params))
    return list(record["held_back"][OBJECTIVES[train.labels.loss][1]])


def _matrix(params: Params, task: Task, ref: Any = None) -> Any:
    import xgboost

    inputs = tree_inputs(params, task.inputs)
    labels = task.labels
    return xgboost.QuantileDMatrix(
        inputs, labels.y, weight=labels.weight, max_bin=params.bins, nthread=task.threads, ref=ref
    )


def _train(params: Params, task: Task, matrix: Any, **watching: Any) -> Any:
    import xgboost

    objective, metric = OBJECTIVES[task.labels.loss]
    options = {
        "objective": objective,
        "eval_metric": metric,
        "learning_rate": params.learning_rate,
        "max_depth": params.depth,
        "min_child_weight": params.leaf_weight,
        "colsample_bytree": params.column_share,
        "subsample": params.row_share,
        "lambda": params.l2,
        "max_bin": params.bins,
        "seed": task.seed,
        "nthread": task.threads,
        "device": "cuda" if task.gpu else "cpu",
        "verbosity": 0,
    }
    if task.labels.loss == "logistic":
        # XGBoost's own estimate is refused when every label is 1, as in a cohort without censoring.
        options["base_score"] = float(np.clip(np.average(task.labels.y, weights=task.labels.weight), 0.01, 0.99))
    return xgboost.train(options, matrix, params.trees, verbose_eval=False, **watching)


LEARNER = Learner(
    library="xgboost",
    suffix=".ubj",
    params=Params,
    losses=("squared", "logistic", "cox"),
    fit=fit,
    load=load,
    cost=lambda params: params.trees * (2 + params.depth) / 1000,
    sees_gpu=sees_gpu,
    space={**TREE_SPACE, "leaf_weight": Span(8, unset=1), "row_share": Span(step=0.4, least=0.3, most=1)},
)
