"""LightGBM."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import expit

from hct.arrays import Floats
from hct.members.boosting import TREE_SPACE, TreeParams, patience, sized, tree_inputs
from hct.members.encoding import Encoded
from hct.members.learner import Fitted, Learner, Predictor, Task
from hct.members.space import Choice, Span
from hct.members.targets import Loss

OBJECTIVES = {"squared": "l2", "logistic": "cross_entropy"}
BLOCK_TREES = 150  # predicted at a time: they stay in the processor's cache, which halves the time
FEW_ROWS = 20  # for these, the extra calls would cost more than the cache saves


class Params(TreeParams):
    leaves: int = Field(16, ge=2, le=4096)
    leaf_rows: int = Field(20, ge=1)
    random_splits: bool = False  # one random threshold per column, which smooths the fit


def fit(params: Params, task: Task) -> Fitted:
    params, task = sized(params, task, _trial)
    return Fitted(_train(params, task).model_to_string().encode(), params.describe())


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    import lightgbm

    booster = lightgbm.Booster(model_str=model.decode())

    def predict(inputs: Encoded) -> Floats:
        x = tree_inputs(params, inputs)
        trees = booster.current_iteration()
        size = BLOCK_TREES if len(x) > FEW_ROWS else trees
        blocks = (booster.predict(x, at, size, raw_score=True, num_threads=threads) for at in range(0, trees, size))
        raw = sum(map(np.asarray, blocks))
        return np.asarray(expit(raw) if loss == "logistic" else raw)

    return predict


def _trial(params: Params, train: Task, held_back: Task) -> list[float]:
    import lightgbm

    record: dict[str, Any] = {}
    callbacks = [lightgbm.record_evaluation(record), lightgbm.early_stopping(patience(params), verbose=False)]
    _train(params, train, valid_sets=[_dataset(params, held_back)], callbacks=callbacks)
    return list(record["valid_0"][OBJECTIVES[train.labels.loss]])


def _dataset(params: Params, task: Task) -> Any:
    import lightgbm

    return lightgbm.Dataset(tree_inputs(params, task.inputs), task.labels.y, weight=task.labels.weight)


def _train(params: Params, task: Task, **watching: Any) -> Any:
    import lightgbm

    options = {
        "objective": OBJECTIVES[task.labels.loss],
        "learning_rate": params.learning_rate,
        "max_depth": params.depth,
        "num_leaves": min(params.leaves, 2**params.depth),
        "min_data_in_leaf": params.leaf_rows,
        "feature_fraction": params.column_share,
        "lambda_l2": params.l2,
        "max_bin": params.bins,
        "extra_trees": params.random_splits,
        "seed": task.seed,
        "num_threads": task.threads,
        "deterministic": True,
        "force_row_wise": True,  # otherwise a timing test picks the layout, and the sums' order with it
        "verbose": -1,
    }
    return lightgbm.train(options, _dataset(params, task), params.trees, **watching)


LEARNER = Learner(
    library="lightgbm",
    suffix=".txt",
    params=Params,
    losses=("squared", "logistic"),
    fit=fit,
    load=load,
    cost=lambda params: params.trees * (3 + params.leaves / 16) / 1000,
    threads_change_nothing=True,
    space={**TREE_SPACE, "leaves": Span(2, least=2, most=4096), "leaf_rows": Span(4), "random_splits": Choice()},
)
