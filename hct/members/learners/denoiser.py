"""The denoising MLP. The network itself is in `hct.members.networks.denoiser`."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveInt

from hct.arrays import Floats, Floats32
from hct.cohort.encoding import Encoded
from hct.members.learners.base import Fitted, Predictor, Task
from hct.members.learners.bins import quantile_edges, term_columns, unit_terms
from hct.members.learners.neural import WIDTH_STEP, ScheduleParams, network_learner
from hct.members.targets import Loss

if TYPE_CHECKING:
    from hct.members.networks.denoiser import Shape


class Params(ScheduleParams):
    layers: tuple[PositiveInt, ...] = Field((256, 256), min_length=1)
    hidden_share: float = Field(0.15, ge=0, lt=1)  # of a row's columns, drawn anew at each step
    restoring: float = Field(0.4, ge=0)  # weight of the loss on the hidden columns, beside the target's
    bins: PositiveInt = 12
    weight_decay: float = Field(0.2, ge=0)


def fit(params: Params, task: Task) -> Fitted:
    from hct.members.networks import training

    edges = quantile_edges(task.inputs.continuous, params.bins)
    shape, terms = _prepare(params, task.inputs, edges)
    columns = term_columns(task.inputs, params.bins)
    columns = np.pad(columns, (0, shape.terms - len(columns)))
    start = shape.initial_weights(np.random.default_rng(task.seed), terms.mean(axis=0), columns, task.labels.level())
    schedule = training.cosine_schedule(params, len(task))
    return training.train(shape, start, (terms,), task, schedule, edges=edges)


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    from hct.members.networks import training

    weights = training.read_weights(model)

    def predict(encoded: Encoded) -> Floats:
        shape, terms = _prepare(params, encoded, weights["edges"])
        return training.predict(shape, weights, (terms,), loss, params.weight_decay, threads)

    return predict


def _prepare(params: Params, encoded: Encoded, edges: Floats32) -> tuple["Shape", Floats32]:
    from hct.members.networks.denoiser import Shape

    terms = unit_terms(encoded, encoded.continuous, edges)
    terms = np.ascontiguousarray(np.pad(terms, ((0, 0), (0, -terms.shape[1] % WIDTH_STEP))))
    return Shape(terms.shape[1], params.layers, params.hidden_share, params.restoring), terms


LEARNER = network_learner(Params, fit, load, cost=lambda params: params.epochs * sum(params.layers) / 700)
