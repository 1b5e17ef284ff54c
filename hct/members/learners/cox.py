"""Ridge-penalized Cox regression, fitted by lifelines."""

import warnings

import numpy as np
import pandas as pd
from pydantic import Field

from hct.arrays import Bools, Floats, Floats32
from hct.cohort.encoding import Encoded
from hct.members.learner import Fitted, Learner, Predictor, Task
from hct.members.ridge import PRIOR_SDS, likeliest_prior, supported
from hct.members.space import Span
from hct.members.targets import Loss
from hct.members.terms import piecewise_linear, quantile_edges
from hct.record import Record

TIME_STEPS = 100  # lifelines is far quicker on tied times, and this many steps leave the estimates as they are


class Params(Record):
    prior_sd: float | None = Field(None, gt=0)  # of a log hazard ratio; by default chosen from the training rows
    bins: int = Field(4, ge=1, le=32)  # straight pieces per continuous number


class Model(Record):
    edges: list[list[float]]
    coefficients: list[float]
    centre: float


def fit(params: Params, task: Task) -> Fitted:
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceWarning

    edges = quantile_edges(task.inputs.continuous, params.bins)
    terms = _terms(task.inputs, edges)
    kept = supported(terms)
    coefficients, prior_sd = np.zeros(terms.shape[1]), params.prior_sd or PRIOR_SDS[0]
    if len(kept):
        x, event = terms[:, kept].astype(np.float64), task.labels.y > 0
        time = _coarse(np.abs(task.labels.y), event)
        prior_sd, start = likeliest_prior(*_derivatives(x, time, event), params.prior_sd)
        # lifelines standardizes the columns and scales the penalty by the rows; undo both, so that a rare level
        # is shrunk more than a common one.
        spread = x.std(axis=0, ddof=1)
        fitter = CoxPHFitter(penalizer=1 / (len(x) * (prior_sd * spread) ** 2))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of separation, which ridge cures
            frame = pd.DataFrame(x).assign(time=time, event=event)
            fitter.fit(frame, "time", "event", batch_mode=True, initial_point=start * spread)
        coefficients[kept] = fitter.params_.to_numpy()
    centre = terms.mean(axis=0, dtype=np.float64) @ coefficients
    model = Model(edges=edges.tolist(), coefficients=coefficients.tolist(), centre=centre)
    return Fitted(model.model_dump_json().encode(), f"{len(kept)} terms, prior sd {prior_sd:.2f}")


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    saved = Model.model_validate_json(model)
    edges = np.array(saved.edges, dtype=np.float32).reshape(-1, params.bins + 1)
    return lambda inputs: _terms(inputs, edges) @ np.array(saved.coefficients) - saved.centre


def _terms(inputs: Encoded, edges: Floats32) -> Floats32:
    """A term per level; for each number a trend, and for a continuous one bends and a missing flag."""
    bends = piecewise_linear(inputs.continuous, edges).reshape(len(inputs), -1)
    trends = np.clip(np.nan_to_num(inputs.numbers), -3, 3) / 2  # two sd of a number count like one flag
    parts = [inputs.one_hot(), trends, bends, np.isnan(inputs.continuous)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _coarse(time: Floats, event: Bools) -> Floats:
    steps = np.unique(np.quantile(time[event], np.linspace(0, 1, TIME_STEPS, endpoint=False), method="lower"))
    return np.searchsorted(steps, time, side="right").astype(np.float64)


def _derivatives(x: Floats, time: Floats, event: Bools) -> tuple[Floats, Floats]:
    """The score and information at zero, as of a Poisson likelihood with the Nelson-Aalen hazard as exposure."""
    step = time.astype(np.int64)
    at_risk = np.cumsum(np.bincount(step)[::-1])[::-1]
    exposure = np.cumsum(np.bincount(step, event) / at_risk)[step]
    x = x - np.average(x, axis=0, weights=exposure)
    return x.T @ (event - exposure), (x.T * exposure) @ x


LEARNER = Learner(
    library="lifelines",
    suffix=".json",
    params=Params,
    losses=("cox",),
    fit=fit,
    load=load,
    cost=lambda params: 4.0,
    space={"prior_sd": Span(5, unset=0.1), "bins": Span(2, most=32)},
)
