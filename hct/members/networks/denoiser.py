"""An MLP that, while it learns the target, also learns to fill in columns that are hidden from it.

An outcome is one noisy number a patient, and the other columns are dozens. Having to restore them teaches the hidden
layers how the features hang together, which the outcome alone is too weak to do.
"""

from dataclasses import dataclass
from itertools import pairwise

import keras
import numpy as np
from keras import ops

from hct.arrays import Floats32, Ints
from hct.members.networks.network import Network, Tensor, Weights, uniform


@dataclass(frozen=True)
class Shape:
    terms: int  # each within 0 to 1; a column has several
    layers: tuple[int, ...]
    hidden_share: float
    restoring: float

    def build(self) -> "Denoiser":
        return Denoiser(self)

    @property
    def steps(self) -> dict[str, tuple[int, int]]:
        """Each linear map's name, inputs and outputs."""
        steps = {str(i): step for i, step in enumerate(pairwise((self.terms, *self.layers)))}
        return steps | {"_target": (self.layers[-1], 1), "_terms": (self.layers[-1], self.terms)}

    def initial_weights(self, rng: np.random.Generator, means: Floats32, columns: Ints, level: float) -> Weights:
        """`columns` numbers each term's column. The outputs start near `level` and near the terms' `means`."""
        weights = {"means": means, "columns": columns.astype(np.float32)}
        for name, step in self.steps.items():
            weights[f"kernel{name}"] = uniform(rng, (6 / (step[0] + max(step[1], self.layers[-1]))) ** 0.5, step)
            weights[f"bias{name}"] = np.zeros(step[1], dtype=np.float32)
        weights["bias_target"] += np.float32(level)
        weights["bias_terms"] += np.log((means + 1e-4) / (1 - means + 1e-4))
        return weights


class Denoiser(Network):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.means, self.columns = (self.weight(name, shape.terms, trainable=False) for name in ("means", "columns"))
        self.kernels = {name: self.weight(f"kernel{name}", *step) for name, step in shape.steps.items()}
        self.biases = {name: self.weight(f"bias{name}", step[1]) for name, step in shape.steps.items()}

    def call(self, inputs: tuple[Tensor], training: bool = False) -> Tensor:
        return self._linear("_target", self._encode(inputs[0] - self.means))

    def in_training(self, inputs: tuple[Tensor]) -> tuple[Tensor, Tensor]:
        terms, share = inputs[0], self.shape.hidden_share  # [rows, terms]
        hidden = self.draw_hidden(terms)
        code = self._encode((terms - self.means) * (1 - hidden) / (1 - share))
        restored = self._linear("_terms", code)
        missed = ops.mean(ops.sum(hidden * (ops.softplus(restored) - terms * restored), axis=1))
        return self._linear("_target", code), self.shape.restoring * missed

    def draw_hidden(self, terms: Tensor) -> Tensor:
        """1 for each hidden term. A column's terms go together, or the others would give a hidden one away."""
        draws = keras.random.uniform(ops.shape(terms), seed=self.seeds)
        return ops.cast(ops.take(draws, ops.cast(self.columns, "int32"), axis=1) < self.shape.hidden_share, "float32")

    def _encode(self, x: Tensor) -> Tensor:
        for i in range(len(self.shape.layers)):
            x = ops.silu(self._linear(str(i), x))
        return x

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return ops.matmul(x, self.kernels[name]) + self.biases[name]
