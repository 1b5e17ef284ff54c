"""An MLP that, while it learns the target, also learns to fill in columns that are hidden from it.

An outcome is one noisy number a patient, and the other columns are dozens. Having to restore them teaches the hidden
layers how the features are related, which the outcome alone is too weak to do.
"""

from itertools import pairwise

import numpy as np
from pydantic import Field, PositiveInt

from hct.members.encoding import Encoded
from hct.members.learner import Task
from hct.members.networks.learning import network_learner
from hct.members.networks.network import (
    Draw,
    Inputs,
    Network,
    Ops,
    ScheduleParams,
    Tensor,
    Tensors,
    Weights,
    cosine_schedule,
    padded,
    uniform,
)
from hct.members.space import Span
from hct.members.terms import quantile_edges, term_columns, unit_terms


class Params(ScheduleParams):
    layers: tuple[PositiveInt, ...] = Field((256, 256), min_length=1)
    hidden_share: float = Field(0.15, ge=0, lt=1)  # of a row's columns, drawn anew at each step
    restoring: float = Field(0.4, ge=0)  # weight of the loss on the hidden columns, beside the target's
    bins: PositiveInt = 12
    weight_decay: float = Field(0.2, ge=0)


def start(params: Params, task: Task, rng: np.random.Generator) -> Weights:
    """The outputs start near the best constant and near the terms' means."""
    weights = {"edges": quantile_edges(task.inputs.continuous, params.bins)}
    means = inputs(weights, task.inputs)[0].mean(axis=0)
    columns = term_columns(task.inputs, params.bins)
    width = params.layers[-1]
    weights |= {"means": means, "columns": np.pad(columns, (0, len(means) - len(columns))).astype(np.float32)}
    steps = {str(i): step for i, step in enumerate(pairwise((len(means), *params.layers)))}
    for name, step in (steps | {"_target": (width, 1), "_terms": (width, len(means))}).items():
        weights[f"kernel{name}"] = uniform(rng, (6 / (step[0] + max(step[1], width))) ** 0.5, step)
        weights[f"bias{name}"] = np.zeros(step[1], dtype=np.float32)
    weights["bias_target"] += np.float32(task.labels.level())
    weights["bias_terms"] += np.log((means + 1e-4) / (1 - means + 1e-4))
    return weights


def inputs(weights: Weights, encoded: Encoded) -> Inputs:
    return (padded(unit_terms(encoded, encoded.continuous, weights["edges"])),)


def forward(params: Params, ops: Ops, w: Tensors, inputs: Tensor) -> Tensor:
    return _linear(w, "_target", _encode(params, ops, w, inputs[0] - w["means"]))


def noisy_forward(params: Params, ops: Ops, w: Tensors, inputs: Tensor, draw: Draw) -> tuple[Tensor, Tensor]:
    terms = inputs[0]  # [rows, terms]
    hidden = hide(params, ops, w["columns"], draw(terms))
    code = _encode(params, ops, w, (terms - w["means"]) * (1 - hidden) / (1 - params.hidden_share))
    restored = _linear(w, "_terms", code)
    missed = ops.mean(ops.sum(hidden * (ops.softplus(restored) - terms * restored), axis=1))
    return _linear(w, "_target", code), params.restoring * missed


def hide(params: Params, ops: Ops, columns: Tensor, draws: Tensor) -> Tensor:
    """1 for each hidden term. A column's terms share one draw, or the others would give a hidden one away."""
    return ops.cast(ops.take(draws, ops.cast(columns, "int32"), axis=1) < params.hidden_share, "float32")


def _encode(params: Params, ops: Ops, w: Tensors, x: Tensor) -> Tensor:
    for i in range(len(params.layers)):
        x = ops.silu(_linear(w, str(i), x))
    return x


def _linear(w: Tensors, name: str, x: Tensor) -> Tensor:
    return x @ w[f"kernel{name}"] + w[f"bias{name}"]


LEARNER = network_learner(
    Params,
    Network(start, inputs, forward, cosine_schedule, noisy_forward, fixed=("edges", "means", "columns")),
    cost=lambda params: params.epochs * sum(params.layers) / 1200,
    space={
        "layers": Span(2),
        "hidden_share": Span(step=0.15, most=0.6),
        "restoring": Span(5, unset=0.1),
        "epochs": Span(1.5),
        "learning_rate": Span(3),
        "weight_decay": Span(5, unset=0.01),
    },
)
