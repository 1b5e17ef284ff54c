"""The embedding MLP."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from keras import ops

from hct.members.networks.network import Network, Tensor, Weights, uniform


@dataclass(frozen=True)
class Shape:
    table: int  # entries of all the columns' embeddings together
    inputs: int  # embedding dimensions and numbers
    layers: tuple[int, ...]

    def build(self) -> "EmbeddingMLP":
        return EmbeddingMLP(self)

    @property
    def steps(self) -> list[tuple[int, int]]:
        return list(pairwise((self.inputs, *self.layers, 1)))

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Keras' defaults for Embedding and Dense."""
        weights = {"table": uniform(rng, 0.05, (self.table,))}
        for i, step in enumerate(self.steps):
            weights[f"kernel{i}"] = uniform(rng, (6 / sum(step)) ** 0.5, step)
            weights[f"bias{i}"] = np.zeros(step[1], dtype=np.float32)
        return weights


class EmbeddingMLP(Network):
    """All the columns' embeddings lie in one flat table, so that one lookup fetches a row's."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.table = self.weight("table", shape.table)
        self.kernels = [self.weight(f"kernel{i}", *step) for i, step in enumerate(shape.steps)]
        self.biases = [self.weight(f"bias{i}", step[1]) for i, step in enumerate(shape.steps)]

    def call(self, inputs: tuple[Tensor, Tensor], training: bool = False) -> Tensor:
        entries, numbers = inputs  # [rows, embedding dimensions], [rows, numbers]
        x = ops.concatenate([ops.take(self.table, entries), numbers], axis=1)
        for kernel, bias in zip(self.kernels[:-1], self.biases[:-1], strict=True):
            x = ops.relu(ops.matmul(x, kernel) + bias)
        return ops.matmul(x, self.kernels[-1]) + self.biases[-1]
