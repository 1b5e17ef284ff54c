"""A smooth Cox model: a straight line and a smooth curve for each number, and smooth interactions among all columns.

The interactions are random Fourier features of a Gaussian kernel (Rahimi and Recht, NIPS 2007). Each column's line,
each column's curve and the interactions have a prior variance of their own, found by MacKay's evidence updates (Neural
Computation, 1992). What the training rows give no evidence for is shrunk away, which leaves a ridge Cox model.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hct.arrays import Bools, Floats, Floats32, Ints
from hct.members.encoding import Encoded
from hct.members.learner import Fitted, Learner, Predictor, Task, counted, pack_arrays, unpack_arrays
from hct.members.partial_likelihood import PartialLikelihood
from hct.members.ridge import degrees_of_freedom, likeliest_prior
from hct.members.space import Span
from hct.members.targets import Loss
from hct.members.terms import piecewise_linear, quantile_edges, trends
from hct.record import Record

LEAST_PRIOR_SD = 0.15  # to start from: a few strong columns among many weak ones would otherwise stay hidden
UPDATES = 3
SMOOTHNESS = 1.5  # in bins: slopes this far apart are alike


class Params(Record):
    bins: int = Field(8, ge=1, le=32)  # straight pieces of a curve
    curves: float = Field(0.4, ge=0)  # prior size of a piece, beside a line's
    interactions: float = Field(0.5, ge=0)  # prior size of all interactions, beside all lines'
    waves: int = Field(100, ge=1, le=2000)  # random Fourier features
    early: float = Field(0.5, ge=0, le=1)  # see `PartialLikelihood.of`


def fit(params: Params, task: Task) -> Fitted:
    likelihood = PartialLikelihood.of(task.labels, params.early)
    rng = np.random.default_rng(task.seed)
    lines = _lines(task.inputs)
    spread = np.sqrt(lines.var(axis=0, dtype=np.float64).sum()) or 1.0
    saved: dict[str, NDArray[Any]] = {
        "edges": quantile_edges(task.inputs.continuous, params.bins),
        # A term that is constant in training must not move a new patient's waves.
        "frequencies": rng.normal(size=(lines.shape[1], params.waves)) / spread * lines.any(axis=0, keepdims=True).T,
        "phases": rng.uniform(0, 2 * np.pi, params.waves),
        "amplitude": np.array(params.interactions * spread * np.sqrt(2 / params.waves)),
    }
    x = _terms(params, saved, task.inputs)
    groups = _groups(params, task.inputs)
    coefficients = np.zeros(x.shape[1])
    kept = np.flatnonzero(np.ptp(x, axis=0))
    kept = kept[np.argsort(groups[kept], kind="stable")]  # a column's terms are correlated, and belong in one block
    x = x[:, kept]
    groups = groups[kept]
    means = x.mean(axis=0, dtype=np.float64)
    x -= means.astype(np.float32)

    expected = likelihood.expected(np.zeros(len(task)))[0]
    common = max(LEAST_PRIOR_SD, likeliest_prior(x, likelihood.event - expected, expected)) ** 2
    variances = np.full(len(kept), common)
    found = likelihood.fit(x, variances)
    for _ in range(UPDATES):
        used = degrees_of_freedom(x, likelihood.expected(x @ found)[0], variances)
        # The common variance counts as one more coefficient of each group, so that few events cannot drive it to 0.
        variances = ((np.bincount(groups, found**2) + common) / (np.bincount(groups, used) + 1))[groups]
        found = likelihood.fit(x, variances, found)
    coefficients[kept] = found
    model = pack_arrays(saved | {"coefficients": coefficients, "centre": np.array(means @ found)})
    return Fitted(model, f"{counted(len(kept), 'term')}, {used.sum():.1f} degrees of freedom")


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    saved = unpack_arrays(model)
    return lambda inputs: _terms(params, saved, inputs) @ saved["coefficients"] - saved["centre"]


def _terms(params: Params, saved: Mapping[str, Floats], inputs: Encoded) -> Floats32:
    """The lines; the levels of few-valued numbers and the pieces of continuous ones, as curves; the waves."""
    lines = _lines(inputs)
    bins = np.arange(params.bins)
    smoother = np.exp(-(((bins[:, None] - bins) / SMOOTHNESS) ** 2) / 2)
    smoother *= params.curves / np.linalg.norm(smoother, axis=0)
    pieces = piecewise_linear(inputs.continuous, saved["edges"].astype(np.float32)).reshape(-1, params.bins) @ smoother
    levels = inputs.one_hot()[:, ~_is_label(inputs)] * np.float32(params.curves)
    waves = saved["amplitude"] * np.cos(lines @ saved["frequencies"] + saved["phases"])
    return np.concatenate([lines, levels, pieces.reshape(len(inputs), -1), waves], axis=1, dtype=np.float32)


def _lines(inputs: Encoded) -> Floats32:
    parts = [inputs.one_hot(labels_only=True), trends(inputs), np.isnan(inputs.continuous)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _is_label(inputs: Encoded) -> Bools:
    return np.repeat(np.array(inputs.layout.is_label, dtype=bool), inputs.layout.sizes)


def _groups(params: Params, inputs: Encoded) -> Ints:
    """For each of `_terms`, which prior variance it has: 2j for column j's line, 2j + 1 for its curve."""
    labels = sum(inputs.layout.is_label)
    is_continuous = np.array(inputs.layout.is_continuous, dtype=bool)
    numbers = labels + np.arange(len(is_continuous))
    levels = np.repeat(np.append(np.arange(labels), numbers[~is_continuous]), inputs.layout.sizes)
    lines = np.concatenate([levels[_is_label(inputs)], numbers, numbers[is_continuous]])
    curves = np.concatenate([levels[~_is_label(inputs)], np.repeat(numbers[is_continuous], params.bins)])
    return np.concatenate([2 * lines, 2 * curves + 1, np.full(params.waves, 2 * (labels + len(numbers)))])


LEARNER = Learner(
    library="scipy.optimize",
    suffix=".npz",
    params=Params,
    losses=("cox",),
    fit=fit,
    load=load,
    cost=lambda params: 1.5 + params.waves / 200,
    space={
        "bins": Span(2, most=32),
        "curves": Span(3, unset=0.1),
        "interactions": Span(3, unset=0.1),
        "early": Span(step=0.5, most=1),
    },
)
