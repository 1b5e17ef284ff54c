"""Cox regression with a ridge penalty. It is also the baseline that a run is compared with."""

import numpy as np
from pydantic import Field

from hct.arrays import Floats32
from hct.members.encoding import Encoded
from hct.members.learner import Fitted, Learner, Predictor, Task, counted
from hct.members.partial_likelihood import PartialLikelihood
from hct.members.ridge import likeliest_prior, supported
from hct.members.space import Span
from hct.members.targets import Loss
from hct.members.terms import piecewise_linear, quantile_edges, trends
from hct.record import Record


class Params(Record):
    prior_sd: float | None = Field(None, gt=0)  # of a log hazard ratio; by default chosen from the training rows
    bins: int = Field(4, ge=1, le=32)  # straight pieces per continuous number


class Model(Record):
    edges: list[list[float]]
    coefficients: list[float]
    centre: float


def fit(params: Params, task: Task) -> Fitted:
    edges = quantile_edges(task.inputs.continuous, params.bins)
    likelihood = PartialLikelihood.of(task.labels)
    x = linear_terms(task.inputs, edges)
    means = x.mean(axis=0, dtype=np.float64)
    kept = supported(x)
    x = x[:, kept]
    x -= means[kept].astype(np.float32)
    expected = likelihood.expected(np.zeros(len(task)))[0]
    prior_sd = params.prior_sd or likeliest_prior(x, likelihood.event - expected, expected)
    coefficients = np.zeros(len(means))
    coefficients[kept] = likelihood.fit(x, np.full(len(kept), prior_sd**2))
    model = Model(edges=edges.tolist(), coefficients=coefficients.tolist(), centre=means @ coefficients)
    return Fitted(model.model_dump_json().encode(), f"{counted(len(kept), 'term')}, prior sd {prior_sd:.2f}")


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    saved = Model.model_validate_json(model)
    edges = np.array(saved.edges, dtype=np.float32).reshape(-1, params.bins + 1)
    return lambda inputs: linear_terms(inputs, edges) @ np.array(saved.coefficients) - saved.centre


def linear_terms(inputs: Encoded, edges: Floats32) -> Floats32:
    """A term per level; for each number a trend, and for a continuous one bends and a missing flag."""
    bends = piecewise_linear(inputs.continuous, edges).reshape(len(inputs), -1)
    parts = [inputs.one_hot(), trends(inputs), bends, np.isnan(inputs.continuous)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


LEARNER = Learner(
    library="scipy.optimize",
    suffix=".json",
    params=Params,
    losses=("cox",),
    fit=fit,
    load=load,
    cost=lambda params: 0.5,
    space={"prior_sd": Span(5, unset=0.1), "bins": Span(2, most=32)},
)
