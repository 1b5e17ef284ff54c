"""What the two regression learners share: which terms to keep, and how strongly to shrink them."""

import numpy as np

from hct.arrays import Floats, Floats32, Ints

LEAST_ROWS = 3  # a term that fewer rows depart from is dropped: it cannot be estimated, and stalls the fit
MOST_TERMS = 1000
PRIOR_SDS = np.geomspace(0.03, 1.0, 25)


def supported(terms: Floats32) -> Ints:
    """The columns that enough rows vary in; of too many, those that vary in most."""
    support = np.minimum((terms != terms.min(axis=0)).sum(axis=0), (terms != terms.max(axis=0)).sum(axis=0))
    return np.sort(np.argsort(-support, kind="stable")[: min(MOST_TERMS, (support >= LEAST_ROWS).sum())])


def likeliest_prior(score: Floats, information: Floats, fixed_sd: float | None) -> tuple[float, Floats]:
    """The prior sd of greatest marginal likelihood, or `fixed_sd`, and the coefficients one Newton step from zero.

    Both come from the score and information at zero.
    """
    prior_sds = np.array([fixed_sd]) if fixed_sd else PRIOR_SDS
    strengths, axes = np.linalg.eigh(information)
    along = axes.T @ score
    precision = np.maximum(strengths, 0) + 1 / prior_sds[:, None] ** 2  # [priors, terms]
    best = np.argmax((along**2 / precision - np.log(precision * prior_sds[:, None] ** 2)).sum(axis=1))
    return float(prior_sds[best]), axes @ (along / precision[best])
