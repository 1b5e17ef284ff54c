"""Training on TensorFlow, through Keras. A traced graph is reused by every fit of the same shape."""

import contextlib
import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its results vary with the processor, and it prints a notice
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from hct.arrays import Floats32, Ints
from hct.errors import FitError
from hct.members.learner import LearningCurve, P, Task
from hct.members.networks.network import NUMPY_OPS, Inputs, Network, Schedule, Tensor, Weights
from hct.members.targets import Loss

SLACK = 0.15  # of the best gain in held-back loss; a greater rise is overfitting rather than noise
LEAST_ROWS = 50  # below this, held-back rows say nothing about when to stop

Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # each weight's name and shape


class Graph:
    """A network's variables, optimizer and traced training step.

    Tracing costs more than a small fit does, so one graph serves many fits, and each assigns its own weights.
    """

    def __init__(self, network: Network[Any], params: Any, shapes: Shapes, loss: Loss, weight_decay: float) -> None:
        self.network = network
        self.params = params
        self.loss = loss
        self.variables = {name: keras.Variable("zeros", shape, "float32", name=name) for name, shape in shapes}
        self.trained = [variable for name, variable in self.variables.items() if name not in network.fixed]
        self.seeds = keras.random.SeedGenerator(0)
        self.optimizer = keras.optimizers.Adam(weight_decay=weight_decay or None)
        self.optimizer.build(self.trained)
        self.step = tf.function(self._step, autograph=False)

    def reset(self, weights: Weights, seed: int) -> None:
        for name, variable in self.variables.items():
            variable.assign(weights[name])
        self.seeds.state.assign([seed, 0])
        for variable in self.optimizer.variables:
            variable.assign(ops.zeros_like(variable))

    def weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def outputs(self, inputs: Inputs) -> Floats32:
        """[rows, heads]."""
        return np.asarray(self.network.forward(self.params, NUMPY_OPS, self.weights(), inputs), dtype=np.float32)

    def _draw(self, like: Tensor) -> Tensor:
        return keras.random.uniform(like.shape, seed=self.seeds)

    def _step(self, inputs: Tensor, y: Tensor, weight: Tensor, rate: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            w = {name: tf.convert_to_tensor(variable) for name, variable in self.variables.items()}
            if self.network.noisy_forward:
                outputs, own_loss = self.network.noisy_forward(self.params, ops, w, inputs, self._draw)
            else:
                outputs = self.network.forward(self.params, ops, w, inputs)
                own_loss = 0.0
            loss = mean_loss(self.loss, outputs, y, weight)
            total = loss + own_loss
        gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(total, self.trained)]
        self.optimizer.learning_rate.assign(rate)
        self.optimizer.apply(gradients, self.trained)
        return loss


@lru_cache(maxsize=16)
def _graph(network: Network[Any], params: Any, shapes: Shapes, loss: Loss, weight_decay: float, device: str) -> Graph:
    return Graph(network, params, shapes, loss, weight_decay)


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


def train(network: Network[P], params: P, task: Task) -> tuple[Weights, LearningCurve]:
    """Train with Adam, on the network's schedule.

    With `adapt`, a tenth of the rows is held back through the first half of the epochs. If their loss turns
    upward, training starts again on the scored rows, for only as many epochs as it took to turn.
    """
    _configure(task.threads)
    device = "GPU" if task.gpu else "CPU"
    start = network.start(params, task, np.random.default_rng(task.seed))
    shapes = tuple((name, one.shape) for name, one in start.items())
    schedule = network.schedule(params, len(task))
    with tf.device(device):
        graph = _graph(network, params, shapes, task.labels.loss, schedule.weight_decay, device)
        run = _Run(graph, start, network.inputs(start, task.inputs), task, schedule)
        watched = schedule.epochs // 2 if schedule.adapt and task.labels.scored.sum() >= LEAST_ROWS else 0
        losses, rates = run.epochs(np.arange(len(task)), schedule.epochs, watched)
        if len(losses) < schedule.epochs:
            losses, rates = run.epochs(np.flatnonzero(task.labels.scored), len(losses), watched=0)
    if not np.isfinite(losses).all():
        raise FitError("The network's loss is not finite. Lower its learning rate.")
    return graph.weights(), LearningCurve(loss=tuple(losses), learning_rate=tuple(rates))


@dataclass(frozen=True)
class _Run:
    graph: Graph
    start: Weights
    inputs: Inputs
    task: Task
    schedule: Schedule

    def epochs(self, rows: Ints, count: int, watched: int) -> tuple[list[float], list[float]]:
        """Each epoch's loss and mean learning rate; fewer than `count` if the held-back loss turned upward."""
        self.graph.reset(self.start, self.task.seed)
        rng = np.random.default_rng(self.task.seed)
        labels = self.task.labels
        y = labels.y.astype(np.float32)
        weight = (labels.weight / labels.weight.mean()).astype(np.float32)
        held_back = np.flatnonzero(self.task.parts(max(10, len(rows) // 3000))[0])

        def held_back_loss() -> float:
            outputs = self.graph.outputs(_take(self.inputs, held_back)).mean(axis=1, keepdims=True)
            return float(mean_loss(labels.loss, outputs, y[held_back], weight[held_back]))

        checks = [held_back_loss()] if watched else []
        losses = []
        rates = []
        for epoch in range(count):
            order = rng.permutation(np.setdiff1d(rows, held_back) if epoch < watched else rows)
            # The last batch is filled from the first, so that one traced shape serves all.
            batches = np.resize(order, (-(-len(order) // self.schedule.batch), self.schedule.batch))
            steps = self.schedule.rate((epoch + (np.arange(len(batches)) + 0.5) / len(batches)) / count)
            batch_losses = [
                self.graph.step(_take(self.inputs, batch), y[batch], weight[batch], np.asarray(rate, np.float32))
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
