"""Training and prediction on TensorFlow, with each traced graph reused by every fit of the same shape."""

import contextlib
import io
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from numpy.typing import NDArray

from hct.arrays import Floats, Floats32, Ints
from hct.errors import FitError
from hct.members.learners.base import Fitted, History, Task
from hct.members.learners.neural import ScheduleParams
from hct.members.networks.network import Network, Tensor, Weights
from hct.members.targets import Loss

Inputs = tuple[NDArray[Any], ...]

PREDICT_ROWS = 256  # every batch is padded to this, so a row's result does not depend on its company
SLACK = 0.15  # of the best gain in held-back loss; a greater relapse is overfitting rather than noise
LEAST_ROWS = 50
WARM_UP = 0.05  # share of the training in which the rate climbs
LEAST_STEPS = 16  # per epoch


class Shape(Hashable, Protocol):
    def build(self) -> Network: ...


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    rate: Callable[[Floats], Floats]  # of the share of the training done, 0 to 1
    weight_decay: float = 0.0
    adapt: bool = False


def cosine_schedule(params: ScheduleParams, rows: int) -> Schedule:
    """The rate climbs, then falls to 0 along a cosine. Small cohorts get smaller batches."""

    def rate(done: Floats) -> Floats:
        return np.asarray(params.learning_rate * np.minimum(done / WARM_UP, 1) * (1 + np.cos(np.pi * done)) / 2)

    batch = min(params.batch, 2 ** int(np.log2(max(rows / LEAST_STEPS, 16))))
    return Schedule(params.epochs, batch, rate, params.weight_decay, params.adapt)


class Graphs:
    """One network with its optimizer and traced functions."""

    def __init__(self, shape: Shape, loss: Loss, weight_decay: float) -> None:
        self.network, self.loss = shape.build(), loss
        self.optimizer = keras.optimizers.Adam(weight_decay=weight_decay or None)
        self.optimizer.build(self.network.trainable_weights)
        self.step = tf.function(self._step, autograph=False)
        self.forward = tf.function(self.network.call, autograph=False)

    def reset(self, weights: Weights, seed: int) -> None:
        self.network.assign(weights)
        self.network.seeds.state.assign([seed, 0])
        for variable in self.optimizer.variables:
            variable.assign(ops.zeros_like(variable))

    def _step(self, inputs: Tensor, y: Tensor, weight: Tensor, rate: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            outputs, own_loss = self.network.in_training(inputs)
            loss = mean_loss(self.loss, outputs, y, weight)
            total = loss + own_loss
        variables = self.network.trainable_weights
        gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(total, variables)]
        self.optimizer.learning_rate.assign(rate)
        self.optimizer.apply(gradients, variables)
        return loss

    def outputs(self, inputs: Inputs) -> Floats32:
        """[rows, heads]."""
        rows = len(inputs[0])
        batches = np.resize(np.arange(rows), (-(-rows // PREDICT_ROWS), PREDICT_ROWS))
        return np.concatenate([self.forward(_take(inputs, batch)).numpy() for batch in batches])[:rows]


@lru_cache(maxsize=16)
def _graphs(shape: Shape, loss: Loss, weight_decay: float, device: str) -> Graphs:
    return Graphs(shape, loss, weight_decay)


def mean_loss(loss: Loss, outputs: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """The mean of the heads' losses, not the loss of their mean. `outputs` is [rows, heads]."""
    if loss == "cox":  # Breslow's partial likelihood, with the batch as the risk set
        at_risk = ops.cast(ops.abs(y)[None, :] >= ops.abs(y)[:, None], "float32")
        outputs = outputs - ops.max(outputs, axis=0)
        each = (ops.log(ops.matmul(at_risk, ops.exp(outputs)) + 1e-12) - outputs) * ops.cast(y > 0, "float32")[:, None]
    elif loss == "logistic":
        each = ops.softplus(outputs) - y[:, None] * outputs
    else:
        each = ops.square(outputs - y[:, None])
    return ops.mean(each * weight[:, None])


def sees_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def train(shape: Shape, start: Weights, inputs: Inputs, task: Task, schedule: Schedule, **extras: Floats32) -> Fitted:
    """Train from `start`, and save the weights and `extras` as a NumPy archive.

    With `adapt`, a tenth of the rows is held back through the first half of the epochs. If their loss turns
    upward, training starts again on the scored rows, for only as many epochs as it took to turn.
    """
    _configure(task.threads)
    device = "GPU" if task.gpu else "CPU"
    with tf.device(device):
        graphs = _graphs(shape, task.labels.loss, schedule.weight_decay, device)
        run = _Run(graphs, start, inputs, task, schedule)
        watched = schedule.epochs // 2 if schedule.adapt and task.labels.scored.sum() >= LEAST_ROWS else 0
        losses, rates = run.epochs(np.arange(len(task)), schedule.epochs, watched)
        if len(losses) < schedule.epochs:
            losses, rates = run.epochs(np.flatnonzero(task.labels.scored), len(losses), watched=0)
    if not np.isfinite(losses).all():
        raise FitError("the network's loss is not finite; lower its learning rate")
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **graphs.network.export(), **extras)
    return Fitted(archive.getvalue(), f"{len(losses)} epochs", History(loss=tuple(losses), learning_rate=tuple(rates)))


def predict(shape: Shape, weights: Weights, inputs: Inputs, loss: Loss, decay: float, threads: int) -> Floats:
    """The mean over heads; of probabilities, under the logistic loss. Always on the CPU, as a bundle's user is."""
    _configure(threads)
    with tf.device("CPU"):
        graphs = _graphs(shape, loss, decay, "CPU")
        graphs.network.assign(weights)
        outputs = graphs.outputs(inputs).astype(np.float64)
    return np.asarray((0.5 + np.tanh(outputs / 2) / 2 if loss == "logistic" else outputs).mean(axis=1))


def read_weights(model: bytes) -> Weights:
    return dict(np.load(io.BytesIO(model), allow_pickle=False))


@dataclass(frozen=True)
class _Run:
    graphs: Graphs
    start: Weights
    inputs: Inputs
    task: Task
    schedule: Schedule

    def epochs(self, rows: Ints, count: int, watched: int) -> tuple[list[float], list[float]]:
        """Each epoch's loss and mean learning rate; fewer than `count` if the held-back loss turned upward."""
        self.graphs.reset(self.start, self.task.seed)
        rng, labels = np.random.default_rng(self.task.seed), self.task.labels
        y, weight = labels.y.astype(np.float32), (labels.weight / labels.weight.mean()).astype(np.float32)
        held_back = np.flatnonzero(self.task.parts(max(10, len(rows) // 3000))[0])

        def held_back_loss() -> float:
            outputs = self.graphs.outputs(_take(self.inputs, held_back)).mean(axis=1, keepdims=True)
            return float(mean_loss(labels.loss, outputs, y[held_back], weight[held_back]))

        checks = [held_back_loss()] if watched else []
        losses, rates = [], []
        for epoch in range(count):
            order = rng.permutation(np.setdiff1d(rows, held_back) if epoch < watched else rows)
            # The last batch is filled from the first, so that one traced shape serves all.
            batches = np.resize(order, (-(-len(order) // self.schedule.batch), self.schedule.batch))
            steps = self.schedule.rate((epoch + (np.arange(len(batches)) + 0.5) / len(batches)) / count)
            batch_losses = [
                self.graphs.step(_take(self.inputs, batch), y[batch], weight[batch], np.asarray(rate, np.float32))
                for batch, rate in zip(batches, steps, strict=True)
            ]
            losses.append(float(np.mean(batch_losses)))
            rates.append(float(steps.mean()))
            if epoch < watched:
                checks.append(held_back_loss())
                if checks[-1] > min(checks) + SLACK * (checks[0] - min(checks)):
                    break
        return losses, rates


def _take(inputs: Inputs, rows: Ints) -> Inputs:
    return tuple(array[rows] for array in inputs)


def _configure(threads: int) -> None:
    # TensorFlow fixes these at its first use in a process, which is why an actor serves one thread count.
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
