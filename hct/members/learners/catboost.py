"""CatBoost."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from hct.arrays import Floats32
from hct.members.boosting import TREE_SPACE, TreeParams, patience, sized, tree_inputs
from hct.members.learner import Fitted, Learner, Predictor, Task
from hct.members.space import Span
from hct.members.targets import Loss

OBJECTIVES = {"squared": "RMSE", "logistic": "CrossEntropy"}


class Params(TreeParams):
    split_noise: float = Field(1.0, ge=0)  # CatBoost's random_strength


def fit(params: Params, task: Task) -> Fitted:
    params, task = sized(params, task, _trial)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cbm")
        _train(params, task).save_model(str(path))
        return Fitted(path.read_bytes(), params.describe())


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    import catboost
    from scipy.special import expit

    booster = catboost.CatBoost().load_model(blob=model)
    link = expit if loss == "logistic" else np.asarray
    return lambda inputs: link(booster.predict(_pool(tree_inputs(params, inputs), threads), thread_count=threads))


def sees_gpu() -> bool:
    from catboost.utils import get_gpu_device_count

    return bool(get_gpu_device_count())


def _trial(params: Params, train: Task, held_back: Task) -> list[float]:
    watched = _labelled(params, held_back)
    booster = _train(params, train, eval_set=watched, early_stopping_rounds=patience(params), use_best_model=False)
    return list(booster.get_evals_result()["validation"][OBJECTIVES[train.labels.loss]])


def _pool(columns: Floats32, threads: int, **labels: Any) -> Any:
    import catboost

    # CatBoost reads column by column, and copies any other order slowly.
    return catboost.Pool(np.asfortranarray(columns), thread_count=threads, **labels)


def _labelled(params: Params, task: Task) -> Any:
    columns = tree_inputs(params, task.inputs)
    y = task.labels.y
    weight = task.labels.weight
    if not np.ptp(np.nan_to_num(columns), axis=0).any():
        # CatBoost refuses rows that are all alike. One far from any patient, with no weight, lets it fit their mean.
        columns = np.vstack([columns, np.full_like(columns[:1], 1e6)])
        y = np.append(y, y[0])
        weight = np.append(weight, 0)
    return _pool(columns, task.threads, label=y, weight=weight)


def _train(params: Params, task: Task, **watching: Any) -> Any:
    import catboost

    options = {
        "loss_function": OBJECTIVES[task.labels.loss],
        "iterations": params.trees,
        "learning_rate": params.learning_rate,
        "depth": params.depth,
        "l2_leaf_reg": params.l2,
        "border_count": params.bins,
        "random_strength": params.split_noise,
        "boosting_type": "Plain",
        "bootstrap_type": "No",
        "leaf_estimation_iterations": 1,
        "boost_from_average": bool(np.ptp(task.labels.y)),
        "allow_const_label": True,
        "random_seed": task.seed,
        "thread_count": task.threads,
        "allow_writing_files": False,
        "logging_level": "Silent",
    }
    # On a GPU CatBoost cannot sample columns, and would take nearly all of a card that other actors share.
    options |= {"task_type": "GPU", "gpu_ram_part": 0.2} if task.gpu else {"rsm": params.column_share}
    return catboost.CatBoost(options).fit(_labelled(params, task), **watching)


LEARNER = Learner(
    library="catboost",
    suffix=".cbm",
    params=Params,
    losses=("squared", "logistic"),
    fit=fit,
    load=load,
    cost=lambda params: params.trees * params.depth * (0.5 + 2 * params.column_share) / 1000,
    sees_gpu=sees_gpu,
    threads_change_nothing=True,
    space={**TREE_SPACE, "split_noise": Span(5, unset=0.2)},
)
