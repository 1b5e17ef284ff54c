"""Chris Deotte's embedding MLP: an embedding for each category, then ReLU layers."""

import math
from itertools import pairwise

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from hct.arrays import Ints
from hct.members.encoding import Encoded
from hct.members.learner import Task
from hct.members.networks.learning import network_learner
from hct.members.networks.network import Inputs, Network, Ops, Schedule, Tensor, Tensors, Weights, uniform
from hct.members.space import Span
from hct.record import Record

TABLE_STEP = 512  # folds differ by a few rare levels; a rounded-up table lets them share a traced graph


class Params(Record):
    layers: tuple[PositiveInt, ...] = (256, 256)
    rates: tuple[PositiveFloat, ...] = Field((0.01, 0.01, 0.001, 0.0001), min_length=1)  # one per epoch
    batch: PositiveInt = 512


def start(params: Params, task: Task, rng: np.random.Generator) -> Weights:
    """Keras' defaults for Embedding and Dense."""
    columns, offsets = _dimensions(task.inputs)
    weights = {"table": uniform(rng, 0.05, ((offsets[-1] // TABLE_STEP + 1) * TABLE_STEP,))}
    for i, step in enumerate(pairwise((len(columns) + task.inputs.continuous.shape[1], *params.layers, 1))):
        weights[f"kernel{i}"] = uniform(rng, (6 / sum(step)) ** 0.5, step)
        weights[f"bias{i}"] = np.zeros(step[1], dtype=np.float32)
    return weights


def inputs(weights: Weights, encoded: Encoded) -> Inputs:
    columns, offsets = _dimensions(encoded)
    entries = np.ascontiguousarray(encoded.codes[:, columns] + offsets[:-1], dtype=np.int32)
    return entries, np.nan_to_num(encoded.continuous)


def forward(params: Params, ops: Ops, w: Tensors, inputs: Tensor) -> Tensor:
    entries, numbers = inputs  # [rows, embedding dimensions], [rows, numbers]
    x = ops.concatenate([ops.take(w["table"], entries), numbers], axis=1)
    last = len(params.layers)
    for i in range(last):
        x = ops.relu(x @ w[f"kernel{i}"] + w[f"bias{i}"])
    return x @ w[f"kernel{last}"] + w[f"bias{last}"]


def schedule(params: Params, rows: int) -> Schedule:
    rates = np.array(params.rates)
    return Schedule(len(rates), params.batch, lambda done: rates[(done * len(rates)).astype(int)])


def _dimensions(encoded: Encoded) -> tuple[list[int], Ints]:
    """Each embedding dimension's column, and where its entries start in the table.

    A column of n levels has ceil(sqrt(n)) dimensions. All lie in one flat table, so that one lookup fetches a row's.
    """
    sizes = encoded.layout.sizes
    columns = [j for j, size in enumerate(sizes) for _ in range(math.ceil(math.sqrt(size)))]
    return columns, np.cumsum([0, *(sizes[j] for j in columns)])


LEARNER = network_learner(
    Params,
    Network(start, inputs, forward, schedule),
    cost=lambda params: len(params.rates) * sum(params.layers) / 2000,
    space={"layers": Span(2), "rates": Span(4), "batch": Span(2)},
)
