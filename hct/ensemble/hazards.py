"""The regression inside the calibration: piecewise-constant hazards whose coefficients drift between periods.

Time is measured by the cohort's cumulative hazard. An event is known only to fall within that function's step at its
time, and has the likelihood of that, which is exact for any ties (Prentice and Gloeckler, Biometrics, 1978).

A Gaussian prior holds each term's coefficients near a common level and the level near 0. Its two widths, `drift` and
`bend`, are chosen from the data: few or weak data give proportional hazards in the risk score alone.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve

from hct.arrays import Floats, Ints
from hct.errors import FitError

# Prior standard deviations, in log hazard per unit of a term. The candidates go from simple to flexible.
BASELINE = 2.0
RISK_EFFECT = 0.5
DRIFTS = (0.03, 0.1, 0.3, 1.0)
BENDS = (0.01, 0.04, 0.16)

MAX_STEPS = 100
CURVATURE_ROWS = 40_000
TOLERANCE = 1e-12  # on the gain in log likelihood that a further step promises
# With a sampled curvature each step gains two digits, and no more. From here one is left of about 0.01 standard errors.
SAMPLED_TOLERANCE = 0.01


@dataclass(frozen=True)
class _Period:
    terms: Floats  # [terms, patients who reach the period]
    exposure: Floats  # the time each is known to be event-free in it
    events: Ints  # which of them have their event in it
    steps: Floats  # the cumulative hazard's step at each event


@dataclass(frozen=True)
class _Point:
    """The negative log likelihood around some coefficients."""

    coefficients: Floats  # [periods * terms]
    loss: float
    gradient: Floats
    weights: list[Floats]  # for each period, the second derivative by each patient's log hazard


def fit_hazards(
    terms: Floats, signals: int, exits: Floats, steps: Floats, edges: Floats, guess: Floats | None
) -> Floats:
    """The coefficients [periods, terms] of highest posterior density, which are unique.

    `terms` [terms, patients] holds a constant, then `signals` linear terms with the risk score first, then curved ones.
    `exits` is the cumulative hazard at each patient's time, and `steps` its step at their event, or 0 if censored.
    """
    periods = _split(terms, exits, steps, edges)
    point = _evaluate(periods, np.zeros(len(periods) * len(terms)))
    curvature = _curvature(periods, point)
    priors = (_precision(len(periods), len(terms), signals, *widths) for widths in product(DRIFTS, BENDS))
    precision, _ = max(priors, key=lambda prior: _evidence(point.gradient, curvature, *prior))
    if guess is not None:
        warm = _evaluate(periods, guess.ravel())
        if _objective(warm, precision) < _objective(point, precision):
            point = warm
            curvature = _curvature(periods, warm)
    return _newton(periods, precision, point, curvature).reshape(len(periods), len(terms))


def _split(terms: Floats, exits: Floats, steps: Floats, edges: Floats) -> list[_Period]:
    order = np.argsort(-exits)  # latest first, so that the patients who reach a period are a slice
    terms = np.take(terms, order, axis=1)
    exits = exits[order]
    steps = steps[order]
    periods = []
    for start, end in pairwise(edges):
        reached = np.count_nonzero(exits > start)
        passed = np.count_nonzero(exits > end)
        exposure = np.clip(exits[:reached] - steps[:reached], start, end) - start
        events = passed + np.flatnonzero(steps[passed:reached])
        periods.append(_Period(terms[:, :reached], exposure, events, steps[events]))
    return periods


def _evaluate(periods: list[_Period], coefficients: Floats) -> _Point:
    loss = 0.0
    gradients = []
    weights = []
    for period, row in zip(periods, coefficients.reshape(len(periods), -1), strict=True):
        # The bounds only keep a step that overshoots, and is then rejected, from overflowing.
        hazard = np.exp(np.clip(row @ period.terms, -200, 200))
        slope = period.exposure * hazard
        weight = slope.copy()
        within = period.steps * hazard[period.events]
        chance = -np.expm1(-within)  # of the event, on reaching its step
        pull = within * np.exp(-within) / chance
        loss += slope.sum() - np.log(chance).sum()
        slope[period.events] -= pull
        weight[period.events] += np.maximum(pull * (pull + within - 1), 0)
        gradients.append(period.terms @ slope)
        weights.append(weight)
    return _Point(coefficients, loss, np.concatenate(gradients), weights)


def _curvature(periods: list[_Period], point: _Point) -> Floats:
    """Of a large period, from an even sample. It only steers the steps, and the choice among a few priors."""
    blocks = []
    for period, weight in zip(periods, point.weights, strict=True):
        every = 1 + len(weight) // CURVATURE_ROWS
        rows = period.terms[:, ::every] * np.sqrt(every * weight[::every])
        blocks.append(rows @ rows.T)
    hessian: Floats = block_diag(*blocks)
    return hessian


def _precision(periods: int, terms: int, signals: int, drift: float, bend: float) -> tuple[Floats, float]:
    """The prior's inverse covariance, and its log determinant. Terms are independent; nearby periods are alike."""
    position = np.linspace(0, 1, periods)
    alike = np.exp(-np.abs(position[:, None] - position))
    levels = np.array([BASELINE, RISK_EFFECT, *[drift] * (signals - 1), *[bend] * (terms - signals - 1)])
    drifts = np.array([BASELINE, *[drift] * signals, *[bend] * (terms - signals - 1)])
    blocks = np.linalg.inv(levels[:, None, None] ** 2 + drifts[:, None, None] ** 2 * alike)
    precision = np.zeros((periods, terms, periods, terms))
    precision[:, np.arange(terms), :, np.arange(terms)] = blocks
    return precision.reshape(periods * terms, -1), float(np.linalg.slogdet(blocks).logabsdet.sum())


def _evidence(gradient: Floats, curvature: Floats, precision: Floats, log_determinant: float) -> float:
    """A prior's log marginal likelihood, up to a constant, with the likelihood taken as quadratic around 0.

    Expanding around 0 rather than each prior's optimum needs one pass over the patients for all the candidates.
    """
    factor = cho_factor(curvature + precision)
    return float((gradient @ cho_solve(factor, gradient) + log_determinant) / 2 - np.log(np.diag(factor[0])).sum())


def _objective(point: _Point, precision: Floats) -> float:
    return float(point.loss + point.coefficients @ precision @ point.coefficients / 2)


def _newton(periods: list[_Period], precision: Floats, point: _Point, curvature: Floats) -> Floats:
    factor = cho_factor(curvature + precision)
    tolerance = TOLERANCE if len(periods[0].exposure) < CURVATURE_ROWS else SAMPLED_TOLERANCE
    for _ in range(MAX_STEPS):
        gradient = point.gradient + precision @ point.coefficients
        step: Floats = cho_solve(factor, gradient)
        gain = gradient @ step / 2
        if gain < tolerance:
            return point.coefficients - step
        # The slack lets the last steps through, whose gain is below the objective's rounding error.
        ceiling = _objective(point, precision) + 1e-6
        while _objective(moved := _evaluate(periods, point.coefficients - step), precision) > ceiling:
            step /= 2
        point = moved
        if gain > 0.5:  # nearer than this the curvature, which is most of the cost, barely changes
            factor = cho_factor(_curvature(periods, point) + precision)
    raise FitError(f"The calibration did not converge in {MAX_STEPS} steps.")
