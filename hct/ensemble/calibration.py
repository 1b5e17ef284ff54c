"""From a model's signals to each patient's hazard, without assuming proportional hazards.

Time is replaced by the cohort's cumulative hazard, H(t) = -log KaplanMeier(t). On that scale the average patient's
hazard is 1. The scale is cut into periods, and in each a patient's hazard is constant, with that period's coefficients:

    S(t | signals) = exp(-sum over periods k of exp(terms(signals) . coefficients[k]) * (part of H(t) that lies in k))

This is a piecewise exponential model (Friedman, Annals of Statistics, 1982). With all coefficients 0 it gives the
Kaplan-Meier curve. It assumes that censoring says nothing about a patient's risk.
"""

import decimal
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.ensemble.hazards import fit_hazards
from hct.errors import FitError, InputError
from hct.metrics.kaplan_meier import StepFunction, kaplan_meier
from hct.record import Record

MAX_PERIODS = 14
EVENTS_PER_PERIOD = 15
MAX_KNOTS = 400
EXTREME_EVENTS = 3  # at each end
KNOT_SCORES = np.linspace(-3, 3, 25)  # the normal scores at which a signal's quantiles are kept


class Polyline(Record):
    """A function that is linear between its points and level outside them."""

    x: tuple[float, ...]
    y: tuple[float, ...]

    def __call__(self, x: Floats) -> Floats:
        return np.interp(x, self.x, self.y)


@dataclass(frozen=True)
class Hazards:
    """Some patients' hazards of one cause."""

    relative: Floats  # [periods, patients], as multiples of the cohort's
    cumulative_hazard: Polyline  # the cohort's
    edges: Floats  # the periods' bounds, as values of that cumulative hazard

    def period_of(self, times: Floats) -> Ints:
        """The period of the moment just before each time."""
        return np.searchsorted(self.edges[1:-1], self.cumulative_hazard(times))

    def spent(self, times: Floats) -> Floats:
        """[periods, times]: the cohort's cumulative hazard that each time has used up within each period."""
        return np.clip(self.cumulative_hazard(times) - self.edges[:-1, None], 0, np.diff(self.edges)[:, None])

    def event_free(self, times: Floats) -> Floats:
        """[patients, times]: P(no event up to and including each time), where no other cause competes."""
        reached = self.cumulative_hazard(times)
        # Summed in one order for all times: a matrix product's rounding could make a level curve rise.
        cumulative = np.zeros((self.relative.shape[1], times.shape[-1]))
        for hazard, (start, end) in zip(self.relative, pairwise(self.edges), strict=True):
            cumulative += np.clip(reached - start, 0, end - start) * hazard[:, None]
        return np.exp(-cumulative)


class Calibration(Record):
    """A fitted map from signals to hazards."""

    scores: tuple[Polyline, ...]  # each signal -> its normal score in the training rows
    cumulative_hazard: Polyline  # time -> H
    edges: tuple[float, ...]  # the periods' bounds, as values of H
    coefficients: tuple[tuple[float, ...], ...]  # [periods, terms]

    def hazards(self, signals: Floats) -> Hazards:
        relative = np.exp(np.array(self.coefficients) @ _terms(self.scores, signals))
        return Hazards(relative, self.cumulative_hazard, np.array(self.edges))


def fit_calibration(signals: Floats, outcomes: Outcomes, start: Calibration | None = None) -> Calibration:
    """Fit on held-out signals [patients, m], whose first column is the risk score.

    `start`, a calibration of similar rows, saves iterations and does not change the result.
    """
    if not outcomes.event.any():
        raise InputError("Event-free probabilities cannot be calibrated on patients without a single event.")
    scores = tuple(_normal_scores(signal) for signal in signals.T)
    terms = _terms(scores, signals)
    cumulative, exits, steps = _cumulative_hazard(outcomes)
    edges = _period_edges(cumulative, outcomes)
    guess = None if start is None else np.array(start.coefficients)
    if guess is not None and guess.shape != (len(edges) - 1, len(terms)):
        guess = None
    coefficients = fit_hazards(terms, len(scores), exits, steps, edges, guess)
    return Calibration(
        scores=scores, cumulative_hazard=cumulative, edges=tuple(edges), coefficients=tuple(map(tuple, coefficients))
    )


def hazard_steps(curve: StepFunction) -> Floats:
    """The rise of -log(curve) at each time. A curve that ends at 0 keeps a hundredth of a patient, to stay finite."""
    steps: Floats = -np.log1p(-np.minimum(curve.ended / curve.at_risk, 1 - 0.01 / curve.at_risk))
    return steps


def knot_times(outcomes: Outcomes) -> Floats:
    """The times between which a cumulative hazard is taken as linear: 0, and up to MAX_KNOTS event times.

    They are stored in the bundle, so the earliest and latest events' own times are rounded up to two digits.
    """
    knots = _event_quantiles(outcomes, np.linspace(0, 1, MAX_KNOTS))
    times = np.sort(outcomes.time[outcomes.event])
    inner = times[min(EXTREME_EVENTS, len(times) - 1)], times[max(-1 - EXTREME_EVENTS, -len(times))]
    rounding_up = decimal.Context(prec=2, rounding=decimal.ROUND_CEILING)
    rounded = [knot if inner[0] <= knot <= inner[1] else float(rounding_up.create_decimal(str(knot))) for knot in knots]
    return np.unique(np.append(0.0, rounded))


def _normal_scores(signal: Floats) -> Polyline:
    """Ranks make the fit indifferent to a signal's scale and outliers. Tied values share their middle rank."""
    _check_finite(signal)
    ordered = np.sort(signal)
    knots = np.unique(np.quantile(ordered, ndtr(KNOT_SCORES), method="inverted_cdf"))
    ranks = (np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")) / 2
    return Polyline(x=tuple(knots), y=tuple(ndtri(ranks / len(signal))))


def _terms(scores: tuple[Polyline, ...], signals: Floats) -> Floats:
    """[terms, patients]: 1, the signals' normal scores, then curved terms, bounded so that the tails stay linear."""
    _check_finite(signals)
    linear = [score(signal) for score, signal in zip(scores, signals.T, strict=True)]
    bounded = [2 * np.tanh(score / 2) for score in linear]
    products = [first * second for first, second in combinations_with_replacement(bounded, 2)]
    cubics = [value * (value * value - 1.5) for value in bounded]  # nearly uncorrelated with the linear term
    return np.stack([np.ones(len(signals)), *linear, *products, *cubics])


def _check_finite(signals: Floats) -> None:
    if not np.isfinite(signals).all():
        raise FitError("A prediction to be calibrated is not a finite number.")


def _cumulative_hazard(outcomes: Outcomes) -> tuple[Polyline, Floats, Floats]:
    """The cohort's cumulative hazard, its value at each patient's time, and its step at their event (0 without one)."""
    curve = kaplan_meier(outcomes)
    knots = knot_times(outcomes)
    steps = hazard_steps(curve)
    values = np.cumsum(steps)
    at_knots = np.append(0.0, values)[np.searchsorted(curve.times, knots, side="right")]
    return Polyline(x=tuple(knots), y=tuple(at_knots)), values[curve.places], steps[curve.places] * outcomes.event


def _period_edges(cumulative: Polyline, outcomes: Outcomes) -> Floats:
    """Periods end at knots. The first and last hold the fewest events, because effects change fastest there."""
    periods = int(np.clip(outcomes.event.sum() // EVENTS_PER_PERIOD, 1, MAX_PERIODS))
    shares = (1 - np.cos(np.linspace(0, np.pi, periods + 1)[1:])) / 2
    ends = np.searchsorted(cumulative.x, _event_quantiles(outcomes, shares))
    return np.unique(np.append(0.0, np.array(cumulative.y)[ends]))


def _event_quantiles(outcomes: Outcomes, shares: Floats) -> Floats:
    times = np.sort(outcomes.time[outcomes.event])
    quantiles: Floats = times[np.rint(shares * (len(times) - 1)).astype(np.int64)]
    return quantiles
