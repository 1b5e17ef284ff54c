"""TabM (Gorishniy, Kotelnikov and Babenko, ICLR 2025): k MLPs that share their weight matrices.

Numbers enter through piecewise-linear embeddings. Layer i computes ((x * r) @ kernel) * s + bias for each head; the
mini variant keeps only the first scaling, r0.
"""

import numpy as np
from pydantic import Field, PositiveInt

from hct.arrays import Floats32
from hct.members.encoding import Encoded
from hct.members.learner import Task
from hct.members.networks.learning import network_learner
from hct.members.networks.network import (
    Draw,
    Inputs,
    Network,
    Ops,
    ScheduleParams,
    Tensor,
    Tensors,
    Weights,
    cosine_schedule,
    padded,
    uniform,
)
from hct.members.space import Span
from hct.members.terms import piecewise_linear, quantile_edges


class Params(ScheduleParams):
    heads: PositiveInt = 8
    layers: tuple[PositiveInt, ...] = Field((128, 128), min_length=1)
    mini: bool = True
    dropout: float = Field(0.0, ge=0, lt=1)
    bins: PositiveInt = 24
    embedding: PositiveInt = 12


def weight_shapes(params: Params, numbers: int, plain: int) -> dict[str, tuple[int, ...]]:
    """For `numbers` columns that are embedded, and `plain` ones that enter as they are."""
    heads = params.heads
    width = numbers * params.embedding + plain
    shapes: dict[str, tuple[int, ...]] = {
        "slope": (numbers, params.embedding),
        "intercept": (numbers, params.embedding),
        "bends": (numbers, params.bins, params.embedding),
        "r0": (heads, width),
    }
    for i, units in enumerate(params.layers):
        shapes |= {f"kernel{i}": (width, units), f"bias{i}": (1 if params.mini else heads, units)}
        if not params.mini:
            shapes |= {f"r{i}": (heads, width), f"s{i}": (heads, units)}
        width = units
    return shapes | {"head_kernel": (heads, width), "head_bias": (heads,)}


def start(params: Params, task: Task, rng: np.random.Generator) -> Weights:
    """Only r0 tells the heads apart at first, with one draw for each head and feature."""
    edges = quantile_edges(task.inputs.continuous, params.bins)
    shapes = weight_shapes(params, len(edges), _plain(task.inputs.take(slice(1))).shape[1])
    weights = {name: np.ones(shape, dtype=np.float32) for name, shape in shapes.items()}
    for name in ("slope", "intercept"):
        weights[name] = uniform(rng, params.embedding**-0.5, shapes[name])
    weights["bends"] *= 0
    widths = [params.embedding] * len(edges) + list(task.inputs.layout.sizes)
    widths += [1] * (shapes["r0"][1] - sum(widths))
    weights["r0"] = np.repeat(rng.standard_normal((params.heads, len(widths)), dtype=np.float32), widths, axis=1)
    for i, units in enumerate(params.layers):
        bound = shapes[f"kernel{i}"][0] ** -0.5
        weights[f"kernel{i}"] = uniform(rng, bound, shapes[f"kernel{i}"])
        weights[f"bias{i}"] *= uniform(rng, bound, (units,))
    weights["head_kernel"] = uniform(rng, params.layers[-1] ** -0.5, shapes["head_kernel"])
    weights["head_bias"] *= np.float32(task.labels.level())
    return weights | {"edges": edges}


def inputs(weights: Weights, encoded: Encoded) -> Inputs:
    return _tame(encoded.continuous), piecewise_linear(encoded.continuous, weights["edges"]), _plain(encoded)


def forward(params: Params, ops: Ops, w: Tensors, inputs: Tensor, draw: Draw | None = None) -> Tensor:
    numbers, pieces, plain = inputs  # [rows, numbers], [rows, numbers, bins], [rows, plain]
    embedded = numbers[:, :, None] * w["slope"] + w["intercept"] + ops.sum(pieces[:, :, :, None] * w["bends"], axis=2)
    embedded = ops.reshape(embedded, (numbers.shape[0], numbers.shape[1] * params.embedding))
    x = _first_product(params, ops, w, embedded, plain)  # [rows, heads, units]
    for i, units in enumerate(params.layers):
        if i:
            x = ops.reshape(x if params.mini else x * w[f"r{i}"], (-1, params.layers[i - 1]))
            x = ops.reshape(x @ w[f"kernel{i}"], (-1, params.heads, units))
        x = ops.relu((x if params.mini else x * w[f"s{i}"]) + w[f"bias{i}"])
        if draw and params.dropout:
            x = x * ops.cast(draw(x) >= params.dropout, "float32") / (1 - params.dropout)
    return ops.sum(x * w["head_kernel"], axis=2) + w["head_bias"]


def noisy_forward(params: Params, ops: Ops, w: Tensors, inputs: Tensor, draw: Draw) -> tuple[Tensor, Tensor]:
    return forward(params, ops, w, inputs, draw), 0.0


def _first_product(params: Params, ops: Ops, w: Tensors, embedded: Tensor, plain: Tensor) -> Tensor:
    """(x * r0) @ kernel0 for every head.

    The heads share x, so r0 is folded into the kernel and x is never copied. The plain columns get a product of
    their own, because they need no gradient.
    """
    heads = params.heads
    units = params.layers[0]
    split = embedded.shape[1]
    r = ops.transpose(w["r0"])
    kernel = w["kernel0"]
    products = [
        x @ ops.reshape(r[part, :, None] * kernel[part, None, :], (x.shape[1], heads * units))
        for x, part in ((embedded, slice(split)), (plain, slice(split, None)))
    ]
    return ops.reshape(products[0] + products[1], (-1, heads, units))


def _plain(encoded: Encoded) -> Floats32:
    parts = [encoded.one_hot(), np.isnan(encoded.continuous), _tame(encoded.few_valued)]
    return padded(np.concatenate(parts, axis=1, dtype=np.float32))


def _tame(numbers: Floats32) -> Floats32:
    """On the scale of a one-hot column, outliers and codes such as 99 included."""
    return np.asarray(np.clip(np.nan_to_num(numbers), -4, 4) / 2, dtype=np.float32)


LEARNER = network_learner(
    Params,
    Network(start, inputs, forward, cosine_schedule, noisy_forward, fixed=("edges",)),
    cost=lambda params: params.epochs * params.heads * sum(params.layers) / 1500,
    space={
        "layers": Span(1.5),
        "dropout": Span(step=0.2, most=0.6),
        "bins": Span(2),
        "embedding": Span(1.5),
        "epochs": Span(1.5),
        "learning_rate": Span(3),
        "weight_decay": Span(5, unset=0.01),
    },
)
