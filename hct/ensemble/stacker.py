"""A risk that improves on the formula: smooth, monotone in every input, and fitted to the concordance.

It is a sum, with weights that are not negative, of terms that each rise with p, with r or with a direct risk. It
takes no group, so a patient's risk means the same in all of them.
"""

from dataclasses import dataclass
from itertools import accumulate, product
from math import comb

import numpy as np
import scipy
from scipy.special import expit

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.record import Record

DEGREE = 4
MOST_ROWS = 40_000  # are used for fitting
PAIRS = 150_000
SMOOTHING = 0.08  # width of the sigmoid that stands in for "ordered rightly", in standard deviations of the risk
LEAST_EVENTS = 250  # with fewer, out-of-fold predictions are too noisy to choose weights by
SHRINKAGE = 600  # events; well below this the risk stays at its simple start, and well above it the data decide
LEAST_SHARE = 0.02  # of the risk's spread; a direct member with less is dropped
ITERATIONS = 20


class Stacker(Record):
    """risk = intercept + surface . terms(p, r) + direct . direct risks."""

    intercept: float
    surface: tuple[float, ...]  # empty without event and timing members
    direct: dict[str, float]

    def risk(self, p: Floats, r: Floats, direct: dict[str, Floats]) -> Floats:
        risk = np.full(len(p), self.intercept)
        if self.surface:
            risk += _surface(np.array(self.surface), p, r)
        return sum((weight * direct[name] for name, weight in self.direct.items()), risk)


def surface_terms(p: Floats, r: Floats) -> Floats:
    """[terms, rows]: rising polynomials of each input, their "and" (products), and their "or"."""
    of_p = _ramps(p)
    of_r = _ramps(r)
    both = [a * b for a, b in product(of_p, of_r)]
    either = [a + b - a * b for a, b in product(of_p, of_r)]
    return np.array([*of_p, *of_r, *both, *either])


def _surface(weights: Floats, p: Floats, r: Floats) -> Floats:
    """`weights @ surface_terms(p, r)`, without building the terms: a or b is a + b - a * b."""
    for_p, for_r = weights[: 2 * DEGREE].reshape(2, DEGREE)
    both, either = weights[2 * DEGREE :].reshape(2, DEGREE, DEGREE)
    of_p = _ramps(p)
    of_r = _ramps(r)
    alone = (for_p + either.sum(axis=1)) @ of_p + (for_r + either.sum(axis=0)) @ of_r
    together = (of_p * ((both - either) @ of_r)).sum(axis=0)
    return np.asarray(alone + together)


def formula_weights(s0: float) -> Floats:
    """The formula, p * s0 / 2 + p * r * (1 - s0) plus a constant, in `surface_terms`. The ramps' mean is x."""
    parts = [(DEGREE, s0 / 2 / DEGREE), (DEGREE, 0), (DEGREE**2, (1 - s0) / DEGREE**2), (DEGREE**2, 0)]
    return np.concatenate([np.full(count, float(value)) for count, value in parts])


def fit_stacker(
    p_and_r: tuple[Floats, Floats] | None,
    direct: dict[str, Floats],
    mix: Floats,
    outcomes: Outcomes,
    strata: Ints,
    seed: int,
) -> Stacker:
    """Start from the standardized formula plus the direct risks times `mix`, and climb the smoothed concordance.

    With few events the start is the answer. With more, a penalty on the distance from it fades as they grow.
    """
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.permutation(len(outcomes))[:MOST_ROWS])
    terms = np.array([risk[rows] for risk in direct.values()]).reshape(len(direct), len(rows))
    start = mix
    if p_and_r is not None:
        surface = surface_terms(p_and_r[0][rows], p_and_r[1][rows])
        formula = formula_weights(1 - p_and_r[0].mean())
        terms = np.vstack([surface, terms])
        start = np.append(formula / _spread(formula @ surface), mix)

    centre = terms.mean(axis=1)
    spread = _spread(terms)
    terms = (terms - centre[:, None]) / spread[:, None]
    weights = start * spread / _spread(start * spread @ terms)
    earlier, later = sample_pairs(outcomes.take(rows), strata[rows], rng)
    events = outcomes.event.sum()
    if events >= LEAST_EVENTS and len(earlier) and len(weights) > 1:
        penalty = (SHRINKAGE / events) ** 2
        objective = _Objective(terms, terms @ terms.T / len(rows), earlier, later, weights, penalty)
        bounds = [(0, None)] * len(weights)
        options = {"maxiter": ITERATIONS}
        weights = scipy.optimize.minimize(
            objective, weights, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x

    first_direct = len(weights) - len(direct)
    weights[first_direct:] *= weights[first_direct:] >= LEAST_SHARE * (weights @ terms).std()
    weights = weights / _spread(weights @ terms) / spread  # every fold's risk has mean 0 and standard deviation 1
    kept = {name: float(weight) for name, weight in zip(direct, weights[first_direct:], strict=True) if weight}
    return Stacker(intercept=-float(weights @ centre), surface=tuple(weights[:first_direct]), direct=kept)


def sample_pairs(outcomes: Outcomes, strata: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Comparable pairs within strata, as (the earlier event, the patient who outlasted it).

    A stratum gets pairs in proportion to its events, and within it every comparable pair is equally likely.
    """
    earlier = [np.empty(0, np.int64)]
    later = [np.empty(0, np.int64)]
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[np.argsort(outcomes.time[rows], kind="stable")]
        time = outcomes.time[rows]
        event = outcomes.event[rows]
        outlasting = (len(rows) - np.searchsorted(time, time, side="right")) * event
        if total := outlasting.sum():
            count = min(4 * total, PAIRS * event.sum() // outcomes.event.sum())
            first = np.searchsorted(np.cumsum(outlasting), (np.arange(count) + 0.5) * total / count)
            earlier.append(rows[first])
            later.append(rows[len(rows) - 1 - rng.integers(outlasting[first])])
    return np.concatenate(earlier), np.concatenate(later)


@dataclass(frozen=True)
class _Objective:
    """Smoothed discordance of the standardized risk, plus its squared distance from the start; with the gradient."""

    terms: Floats  # [terms, rows], standardized
    correlation: Floats
    earlier: Ints
    later: Ints
    start: Floats
    penalty: float

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        spread = np.sqrt(weights @ self.correlation @ weights) + 1e-12
        unit = weights / spread
        risk = unit @ self.terms / SMOOTHING
        wrong = expit(risk[self.later] - risk[self.earlier])
        slope = wrong * (1 - wrong) / len(wrong) / SMOOTHING
        by_row = np.bincount(self.later, slope, len(risk)) - np.bincount(self.earlier, slope, len(risk))
        away = self.correlation @ (unit - self.start)
        gradient = self.terms @ by_row + 2 * self.penalty * away
        gradient = (gradient - (gradient @ unit) * (self.correlation @ unit)) / spread
        loss = wrong.mean() + self.penalty * (unit - self.start) @ away
        return 100 * loss, 100 * gradient  # in points of concordance, the scale that the optimizer's tolerances suit


def _ramps(x: Floats) -> Floats:
    """[DEGREE, rows]: the chance of at least k successes in DEGREE tries, for k from 1. They rise from 0 to 1."""
    success = np.clip(x, 0, 1)
    successes = _powers(success)
    failures = _powers(1 - success)
    exactly = [comb(DEGREE, k) * successes[k] * failures[DEGREE - k] for k in range(DEGREE, 0, -1)]
    return np.array(list(accumulate(exactly))[::-1])


def _powers(x: Floats) -> list[Floats]:
    """From 0 to DEGREE. Multiplying is many times quicker than `**`."""
    return list(accumulate([x] * DEGREE, np.multiply, initial=np.ones(len(x))))


def _spread(values: Floats) -> Floats:
    """Standard deviation along the rows; 1 for what is constant up to rounding."""
    spread = values.std(axis=-1)
    return np.where(spread > 1e-9, spread, 1.0)
