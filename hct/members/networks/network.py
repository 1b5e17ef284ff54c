"""How a learner describes its network, so that one forward pass serves Keras in training and NumPy in prediction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt

from hct.arrays import Floats, Floats32
from hct.members.encoding import Encoded
from hct.members.learner import P, Task
from hct.record import Record

Tensor = Any  # a Keras tensor or a NumPy array
Ops = Any  # `keras.ops` or `NUMPY_OPS`
Inputs = tuple[NDArray[Any], ...]
Weights = dict[str, Floats32]
Tensors = Mapping[str, Tensor]
Draw = Callable[[Tensor], Tensor]  # uniform random numbers from 0 to 1, in the shape of a tensor

WIDTH_STEP = 32  # folds differ by a few rare levels; a rounded-up width lets them share a traced graph
WARM_UP = 0.05  # share of the training in which the rate climbs
LEAST_STEPS = 16  # per epoch


def _silu(x: Tensor) -> Tensor:
    """NumPy's exp is vectorized, and SciPy's expit is not. Where it overflows, the result is rightly 0."""
    with np.errstate(over="ignore"):
        return x / (1 + np.exp(-x))


# The part of `keras.ops` that forward passes use.
NUMPY_OPS = SimpleNamespace(
    concatenate=np.concatenate,
    reshape=np.reshape,
    sum=np.sum,
    take=np.take,
    transpose=np.transpose,
    relu=lambda x: np.maximum(x, 0),
    silu=_silu,
)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    rate: Callable[[Floats], Floats]  # of the share of the training done, 0 to 1
    weight_decay: float = 0.0
    adapt: bool = False


@dataclass(frozen=True)
class Network(Generic[P]):
    """An architecture, as functions of the learner's parameters and of weights that are known by name."""

    start: Callable[[P, Task, np.random.Generator], Weights]
    inputs: Callable[[Weights, Encoded], Inputs]
    forward: Callable[[P, Ops, Tensors, Tensor], Tensor]  # from the inputs to [rows, heads]
    schedule: Callable[[P, int], Schedule]  # for a number of rows
    # Takes the place of `forward` in training. It also gives a loss of the network's own, to add to the target's.
    noisy_forward: Callable[[P, Ops, Tensors, Tensor, Draw], tuple[Tensor, Tensor]] | None = None
    fixed: tuple[str, ...] = ()  # the weights that training leaves as they start


class ScheduleParams(Record):
    epochs: PositiveInt = 8
    batch: PositiveInt = 256
    learning_rate: PositiveFloat = 0.003
    weight_decay: float = Field(0.3, ge=0)
    adapt: bool = True  # `epochs` is the most; the training rows decide how many are run


def cosine_schedule(params: ScheduleParams, rows: int) -> Schedule:
    """The rate climbs, then falls to 0 along a cosine. Small cohorts get smaller batches."""

    def rate(done: Floats) -> Floats:
        return np.asarray(params.learning_rate * np.minimum(done / WARM_UP, 1) * (1 + np.cos(np.pi * done)) / 2)

    batch = min(params.batch, 2 ** int(np.log2(max(rows / LEAST_STEPS, 16))))
    return Schedule(params.epochs, batch, rate, params.weight_decay, params.adapt)


def uniform(rng: np.random.Generator, bound: float, shape: tuple[int, ...]) -> Floats32:
    return rng.uniform(-bound, bound, shape).astype(np.float32)


def padded(columns: Floats32) -> Floats32:
    """With columns of zeros added, up to a multiple of `WIDTH_STEP`."""
    return np.ascontiguousarray(np.pad(columns, ((0, 0), (0, -columns.shape[1] % WIDTH_STEP))))
