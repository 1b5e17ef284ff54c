"""TabM (Gorishniy, Kotelnikov and Babenko, ICLR 2025): k MLPs that share their weight matrices."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from hct.members.networks.network import Network, Tensor, Weights, uniform


@dataclass(frozen=True)
class Shape:
    numbers: int  # columns that are embedded
    bins: int
    embedding: int
    plain: int  # columns that enter as they are
    heads: int
    layers: tuple[int, ...]
    mini: bool
    dropout: float

    def build(self) -> "TabM":
        return TabM(self)

    @property
    def sizes(self) -> dict[str, tuple[int, ...]]:
        """Every weight's name and shape. Layer i computes ((x * r) @ kernel) * s + bias for each head."""
        width = self.numbers * self.embedding + self.plain
        sizes: dict[str, tuple[int, ...]] = {
            "slope": (self.numbers, self.embedding),
            "intercept": (self.numbers, self.embedding),
            "bends": (self.numbers, self.bins, self.embedding),
            "r0": (self.heads, width),
        }
        for i, units in enumerate(self.layers):
            sizes |= {f"kernel{i}": (width, units), f"bias{i}": (1 if self.mini else self.heads, units)}
            if not self.mini:
                sizes |= {f"r{i}": (self.heads, width), f"s{i}": (self.heads, units)}
            width = units
        return sizes | {"head_kernel": (self.heads, width), "head_bias": (self.heads,)}

    def initial_weights(self, rng: np.random.Generator, feature_widths: list[int], level: float) -> Weights:
        """Only r0 tells the heads apart at first: one draw per head and feature. The outputs start near `level`."""
        sizes = self.sizes
        weights = {name: np.ones(size, dtype=np.float32) for name, size in sizes.items()}
        for name in ("slope", "intercept"):
            weights[name] = uniform(rng, self.embedding**-0.5, sizes[name])
        weights["bends"] *= 0
        draws = rng.standard_normal((self.heads, len(feature_widths)), dtype=np.float32)
        weights["r0"] = np.repeat(draws, feature_widths, axis=1)
        for i, units in enumerate(self.layers):
            bound = sizes[f"kernel{i}"][0] ** -0.5
            weights[f"kernel{i}"] = uniform(rng, bound, sizes[f"kernel{i}"])
            weights[f"bias{i}"] *= uniform(rng, bound, (units,))
        weights["head_kernel"] = uniform(rng, self.layers[-1] ** -0.5, sizes["head_kernel"])
        weights["head_bias"] *= np.float32(level)
        return weights


class TabM(Network):
    """BatchEnsemble layers on piecewise-linear embeddings. The mini variant keeps only the first scaling, r0."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.w = {name: self.weight(name, *size) for name, size in shape.sizes.items()}

    def call(self, inputs: tuple[Tensor, Tensor, Tensor], training: bool = False) -> Tensor:
        numbers, pieces, plain = inputs  # [rows, numbers], [rows, numbers, bins], [rows, plain]
        shape, w = self.shape, self.w
        x = self._first_product(self._embed(numbers, pieces), plain)  # [rows, heads, units]
        for i, units in enumerate(shape.layers):
            if i:
                x = x if shape.mini else x * w[f"r{i}"]
                x = ops.matmul(ops.reshape(x, (-1, shape.layers[i - 1])), w[f"kernel{i}"])
                x = ops.reshape(x, (-1, shape.heads, units))
            x = ops.relu((x if shape.mini else x * w[f"s{i}"]) + w[f"bias{i}"])
            if training and shape.dropout:
                x = keras.random.dropout(x, shape.dropout, seed=self.seeds)
        return ops.sum(x * w["head_kernel"], axis=2) + w["head_bias"]

    def _embed(self, numbers: Tensor, pieces: Tensor) -> Tensor:
        w = self.w
        bent = ops.sum(pieces[:, :, :, None] * w["bends"], axis=2)
        embedded = numbers[:, :, None] * w["slope"] + w["intercept"] + bent  # [rows, numbers, embedding]
        return ops.reshape(embedded, (ops.shape(numbers)[0], self.shape.numbers * self.shape.embedding))

    def _first_product(self, embedded: Tensor, plain: Tensor) -> Tensor:
        """(x * r0) @ kernel0 for every head.

        The heads share x, so r0 is folded into the kernel and x is never copied. The plain columns get a product of
        their own, because they need no gradient.
        """
        heads, units, split = self.shape.heads, self.shape.layers[0], self.shape.numbers * self.shape.embedding
        r, kernel = ops.transpose(self.w["r0"]), self.w["kernel0"]
        products = [
            ops.matmul(x, ops.reshape(r[part, :, None] * kernel[part, None, :], (x.shape[1], heads * units)))
            for x, part in ((embedded, slice(split)), (plain, slice(split, None)))
        ]
        return ops.reshape(products[0] + products[1], (-1, heads, units))
