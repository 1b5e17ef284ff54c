"""Chris Deotte's embedding MLP. The network itself is in `hct.members.networks.mlp`."""

import math
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from hct.arrays import Floats
from hct.cohort.encoding import Encoded
from hct.members.learners.base import Fitted, Predictor, Task
from hct.members.learners.neural import network_learner
from hct.members.targets import Loss
from hct.record import Record

if TYPE_CHECKING:
    from hct.members.networks.mlp import Shape
    from hct.members.networks.training import Inputs

TABLE_STEP = 512  # folds differ by a few rare levels; a rounded-up table lets them share a traced graph


class Params(Record):
    layers: tuple[PositiveInt, ...] = (256, 256)
    rates: tuple[PositiveFloat, ...] = Field((0.01, 0.01, 0.001, 0.0001), min_length=1)  # one per epoch
    batch: PositiveInt = 512


def fit(params: Params, task: Task) -> Fitted:
    from hct.members.networks import training

    shape, inputs = _prepare(params, task.inputs)
    rates = np.array(params.rates)
    schedule = training.Schedule(len(rates), params.batch, lambda done: rates[(done * len(rates)).astype(int)])
    return training.train(shape, shape.initial_weights(np.random.default_rng(task.seed)), inputs, task, schedule)


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    from hct.members.networks import training

    weights = training.read_weights(model)

    def predict(encoded: Encoded) -> Floats:
        shape, inputs = _prepare(params, encoded)
        return training.predict(shape, weights, inputs, loss, 0.0, threads)

    return predict


def _prepare(params: Params, encoded: Encoded) -> tuple["Shape", "Inputs"]:
    """A column of n levels has ceil(sqrt(n)) dimensions; each is one entry of the flat table per level."""
    from hct.members.networks.mlp import Shape

    sizes = encoded.layout.sizes
    column = [j for j, size in enumerate(sizes) for _ in range(math.ceil(math.sqrt(size)))]
    starts = np.cumsum([0, *(sizes[j] for j in column)], dtype=np.int32)
    entries, numbers = encoded.codes[:, column] + starts[:-1], np.nan_to_num(encoded.continuous)
    table = (int(starts[-1]) // TABLE_STEP + 1) * TABLE_STEP
    return Shape(table, len(column) + numbers.shape[1], params.layers), (np.ascontiguousarray(entries), numbers)


LEARNER = network_learner(Params, fit, load, cost=lambda params: len(params.rates) * sum(params.layers) / 2000)
