"""A logistic regression with few terms. An evaluation fits thousands, and a library's checks would take most of it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hct.arrays import Bools, Floats

MAX_STEPS = 60
TOLERANCE = 1e-7  # of a coefficient
LONGEST_STEP = 2.0  # in a coefficient; a longer one can overshoot far


@dataclass(frozen=True)
class Logistic:
    coefficients: Floats
    covariance: Floats
    probabilities: Floats


def fit_logistic(design: Floats, happened: Bools, weights: Floats, ridge: float = 0.0) -> Logistic | None:
    """Newton's method, for a `design` [terms, patients] whose terms have a spread near 1. None if it finds no maximum.

    `ridge` is the precision of a normal prior on every coefficient.
    """
    coefficients = np.zeros(len(design))
    prior = ridge * np.eye(len(design))
    weighted = design * weights
    for _ in range(MAX_STEPS):
        fitted = expit(coefficients @ design)
        try:
            covariance = np.linalg.inv((weighted * (fitted * (1 - fitted))) @ design.T + prior)
        except np.linalg.LinAlgError:
            break
        step = covariance @ (weighted @ (happened - fitted) - ridge * coefficients)
        if (length := np.abs(step).max()) < TOLERANCE:
            return Logistic(coefficients + step, covariance, fitted)
        coefficients += step * min(1, LONGEST_STEP / length)
    return None
