"""TabM. The network itself is in `hct.members.networks.tabm`."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveInt

from hct.arrays import Floats, Floats32
from hct.cohort.encoding import Encoded
from hct.members.learners.base import Fitted, Predictor, Task
from hct.members.learners.bins import piecewise_linear, quantile_edges
from hct.members.learners.neural import WIDTH_STEP, ScheduleParams, network_learner
from hct.members.targets import Loss

if TYPE_CHECKING:
    from hct.members.networks.tabm import Shape
    from hct.members.networks.training import Inputs


class Params(ScheduleParams):
    heads: PositiveInt = 8
    layers: tuple[PositiveInt, ...] = Field((128, 128), min_length=1)
    mini: bool = True
    dropout: float = Field(0.0, ge=0, lt=1)
    bins: PositiveInt = 24
    embedding: PositiveInt = 12


def fit(params: Params, task: Task) -> Fitted:
    from hct.members.networks import training

    edges = quantile_edges(task.inputs.continuous, params.bins)
    shape, inputs = _prepare(params, task.inputs, edges)
    widths = [params.embedding] * shape.numbers + list(task.inputs.layout.sizes)
    widths += [1] * (shape.numbers * params.embedding + shape.plain - sum(widths))
    start = shape.initial_weights(np.random.default_rng(task.seed), widths, task.labels.level())
    return training.train(shape, start, inputs, task, training.cosine_schedule(params, len(task)), edges=edges)


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    from hct.members.networks import training

    weights = training.read_weights(model)

    def predict(encoded: Encoded) -> Floats:
        shape, inputs = _prepare(params, encoded, weights["edges"])
        return training.predict(shape, weights, inputs, loss, params.weight_decay, threads)

    return predict


def _prepare(params: Params, encoded: Encoded, edges: Floats32) -> tuple["Shape", "Inputs"]:
    from hct.members.networks.tabm import Shape

    numbers = encoded.continuous
    parts = [encoded.one_hot(), np.isnan(numbers), _tame(encoded.few_valued)]
    padding = np.zeros((len(encoded), -sum(part.shape[1] for part in parts) % WIDTH_STEP), dtype=bool)
    plain = np.ascontiguousarray(np.concatenate([*parts, padding], axis=1, dtype=np.float32))
    shape = Shape(
        numbers=numbers.shape[1],
        bins=params.bins,
        embedding=params.embedding,
        plain=plain.shape[1],
        heads=params.heads,
        layers=params.layers,
        mini=params.mini,
        dropout=params.dropout,
    )
    return shape, (_tame(numbers), piecewise_linear(numbers, edges), plain)


def _tame(numbers: Floats32) -> Floats32:
    """On the scale of a one-hot column, outliers and codes such as 99 included."""
    return np.asarray(np.clip(np.nan_to_num(numbers), -4, 4) / 2, dtype=np.float32)


LEARNER = network_learner(
    Params, fit, load, cost=lambda params: params.epochs * params.heads * sum(params.layers) / 1500
)
