"""The regression inside the calibration: piecewise-constant hazards whose coefficients drift between periods.

Time is measured by the cohort's cumulative hazard. An event is known only to fall within that function's step at its
time, and has the likelihood of that, which is exact for any ties (Prentice and Gloeckler, Biometrics, 1978).

A Gaussian prior holds each term's coefficients near a common level and the level near 0. Its two widths, `drift` and
`bend`, are chosen from the data: few or weak data give proportional hazards in the risk score alone.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import scipy

from hct.arrays import Floats, Ints
from hct.errors import FitError

# Prior standard deviations, in log hazard per unit of a term. The candidates go from simple to flexible.
BASELINE = 2.0
RISK_EFFECT = 0.5
DRIFTS = (0.03, 0.1, 0.3, 1.0)
BENDS = (0.01, 0.04, 0.16)

MAX_STEPS = 100
CURVATURE_ROWS = 40_000
BLOCK_ROWS = 8192  # their terms stay in the processor's cache from one period to the next
TOLERANCE = 1e-12  # on the gain in log likelihood that a further step promises
# With a sampled curvature each step gains two digits, and no more. From here one is left of about 0.01 standard errors.
SAMPLED_TOLERANCE = 0.01


@dataclass(frozen=True)
class _Block:
    """Some of the patients who reach one period."""

    period: int
    terms: Floats  # [terms, patients]
    exposure: Floats  # the time each is known to be event-free in it
    events: Ints  # which of them have their event in it
    steps: Floats  # the cumulative hazard's step at each event
    every: int  # the curvature is taken from one patient in this many


@dataclass(frozen=True)
class _Point:
    """The negative log likelihood around some coefficients."""

    coefficients: Floats  # [periods * terms]
    loss: float
    gradient: Floats
    weights: list[Floats]  # for each block, the second derivative by each patient's log hazard


def fit_hazards(
    terms: Floats, signals: int, exits: Floats, steps: Floats, edges: Floats, guess: Floats | None
) -> Floats:
    """The coefficients [periods, terms] of highest posterior density, which are unique.

    `terms` [terms, patients] holds a constant, then `signals` linear terms with the risk score first, then curved ones.
    `exits` is the cumulative hazard at each patient's time, and `steps` its step at their event, or 0 if censored.
    """
    periods = len(edges) - 1
    blocks = _split(terms, exits, steps, edges)
    point = _evaluate(blocks, np.zeros(periods * len(terms)))
    curvature = _curvature(blocks, point)
    priors = (_precision(periods, len(terms), signals, *widths) for widths in product(DRIFTS, BENDS))
    precision, _ = max(priors, key=lambda prior: _evidence(point.gradient, curvature, *prior))
    if guess is not None:
        warm = _evaluate(blocks, guess.ravel())
        if _objective(warm, precision) < _objective(point, precision):
            point = warm
            curvature = _curvature(blocks, warm)
    return _newton(blocks, precision, point, curvature).reshape(periods, len(terms))


def _split(terms: Floats, exits: Floats, steps: Floats, edges: Floats) -> list[_Block]:
    """One set of patients in all their periods, and then the next."""
    order = np.argsort(-exits)  # latest first, so that the patients who reach a period are a slice
    reaching = [np.count_nonzero(exits > start) for start in edges[:-1]]
    blocks = []
    for first in range(0, len(order), BLOCK_ROWS):
        rows = order[first : first + BLOCK_ROWS]
        their_terms = np.take(terms, rows, axis=1)
        their_exits = exits[rows]
        their_steps = steps[rows]
        for period, (start, end) in enumerate(pairwise(edges)):
            reached = np.count_nonzero(their_exits > start)
            passed = np.count_nonzero(their_exits > end)
            exposure = np.clip(their_exits[:reached] - their_steps[:reached], start, end) - start
            events = passed + np.flatnonzero(their_steps[passed:reached])
            every = 1 + int(reaching[period]) // CURVATURE_ROWS
            if reached:
                blocks.append(_Block(period, their_terms[:, :reached], exposure, events, their_steps[events], every))
    return blocks


def _evaluate(blocks: list[_Block], coefficients: Floats) -> _Point:
    by_period = coefficients.reshape(-1, len(blocks[0].terms))
    loss = 0.0
    gradient = np.zeros_like(by_period)
    weights = []
    for block in blocks:
        # The bounds only keep a step that overshoots, and is then rejected, from overflowing.
        hazard = np.exp(np.clip(by_period[block.period] @ block.terms, -200, 200))
        slope = block.exposure * hazard
        weight = slope.copy()
        within = block.steps * hazard[block.events]
        chance = -np.expm1(-within)  # of the event, on reaching its step
        pull = within * np.exp(-within) / chance
        loss += slope.sum() - np.log(chance).sum()
        slope[block.events] -= pull
        weight[block.events] += np.maximum(pull * (pull + within - 1), 0)
        gradient[block.period] += block.terms @ slope
        weights.append(weight)
    return _Point(coefficients, loss, gradient.ravel(), weights)


def _curvature(blocks: list[_Block], point: _Point) -> Floats:
    """Of a large period, from an even sample. It only steers the steps, and the choice among a few priors."""
    terms = len(blocks[0].terms)
    by_period = np.zeros((len(point.coefficients) // terms, terms, terms))
    for block, weight in zip(blocks, point.weights, strict=True):
        rows = block.terms[:, :: block.every] * np.sqrt(block.every * weight[:: block.every])
        by_period[block.period] += rows @ rows.T
    hessian: Floats = scipy.linalg.block_diag(*by_period)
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
    factor = scipy.linalg.cho_factor(curvature + precision)
    gain = gradient @ scipy.linalg.cho_solve(factor, gradient)
    return float((gain + log_determinant) / 2 - np.log(np.diag(factor[0])).sum())


def _objective(point: _Point, precision: Floats) -> float:
    return float(point.loss + point.coefficients @ precision @ point.coefficients / 2)


def _newton(blocks: list[_Block], precision: Floats, point: _Point, curvature: Floats) -> Floats:
    factor = scipy.linalg.cho_factor(curvature + precision)
    tolerance = TOLERANCE if all(block.every == 1 for block in blocks) else SAMPLED_TOLERANCE
    for _ in range(MAX_STEPS):
        gradient = point.gradient + precision @ point.coefficients
        step: Floats = scipy.linalg.cho_solve(factor, gradient)
        gain = gradient @ step / 2
        if gain < tolerance:
            return point.coefficients - step
        # The slack lets the last steps through, whose gain is below the objective's rounding error.
        ceiling = _objective(point, precision) + 1e-6
        while _objective(moved := _evaluate(blocks, point.coefficients - step), precision) > ceiling:
            step /= 2
        point = moved
        if gain > 0.5:  # nearer than this the curvature, which is most of the cost, barely changes
            factor = scipy.linalg.cho_factor(_curvature(blocks, point) + precision)
    raise FitError(f"The calibration did not converge in {MAX_STEPS} steps.")
