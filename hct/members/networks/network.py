"""What the training loop needs of an architecture."""

from typing import Any

import keras
import numpy as np

from hct.arrays import Floats32

Tensor = Any
Weights = dict[str, Floats32]


class Network(keras.layers.Layer):  # type: ignore[misc]
    """Maps a tuple of input tensors to [rows, heads].

    One instance serves many fits, because tracing costs more than a small fit does. So it starts with zeros, and
    each fit assigns its own weights by name.
    """

    def __init__(self) -> None:
        super().__init__(autocast=False)
        self.seeds = keras.random.SeedGenerator(0)
        self.built = True

    def weight(self, name: str, *shape: int, trainable: bool = True) -> Tensor:
        return self.add_weight(name=name, shape=shape, initializer="zeros", trainable=trainable)

    def in_training(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and a loss of the network's own to add to the target's."""
        return self.call(inputs, training=True), 0.0

    def assign(self, weights: Weights) -> None:
        for variable in self.weights:
            variable.assign(weights[variable.name])

    def export(self) -> Weights:
        return {variable.name: variable.numpy() for variable in self.weights}


def uniform(rng: np.random.Generator, bound: float, shape: tuple[int, ...]) -> Floats32:
    return rng.uniform(-bound, bound, shape).astype(np.float32)
