"""What the regression learners share: which terms can be estimated, and how strongly to shrink them.

Both use a normal approximation of the likelihood, given by each row's residual and weight (its first and second
derivative). Terms are taken in blocks, as if different blocks were uncorrelated, so that time grows only in proportion
to the table's width.
"""

from collections.abc import Iterator

import numpy as np

from hct.arrays import Floats, Floats32, Ints

LEAST_ROWS = 3  # a term that fewer rows depart from is dropped: it cannot be estimated, and stalls the fit
BLOCK_TERMS = 450
PRIOR_SDS = np.geomspace(0.03, 1.0, 25)


def supported(terms: Floats32) -> Ints:
    """The columns that enough rows vary in."""
    support = np.minimum((terms != terms.min(axis=0)).sum(axis=0), (terms != terms.max(axis=0)).sum(axis=0))
    return np.flatnonzero(support >= LEAST_ROWS)


def likeliest_prior(terms: Floats32, residual: Floats, weight: Floats) -> float:
    """The coefficients' prior standard deviation of greatest marginal likelihood (empirical Bayes)."""
    evidence = np.zeros(len(PRIOR_SDS))
    for block, information in _informations(terms, weight):
        strengths, axes = np.linalg.eigh(information)
        score = (residual.astype(np.float32) @ terms[:, block]) @ axes
        precision = np.maximum(strengths, 0) + 1 / PRIOR_SDS[:, None] ** 2  # [priors, terms]
        evidence += (score**2 / precision - np.log(precision * PRIOR_SDS[:, None] ** 2)).sum(axis=1)
    return float(PRIOR_SDS[np.argmax(evidence)])


def degrees_of_freedom(terms: Floats32, weight: Floats, variances: Floats) -> Floats:
    """For each coefficient, from 0 to 1, how far the data and not the prior determine it."""
    posterior = np.empty(len(variances))
    for block, information in _informations(terms, weight):
        posterior[block] = np.diag(np.linalg.inv(information + np.diag(1 / variances[block])))
    return 1 - posterior / variances


def _informations(terms: Floats32, weight: Floats) -> Iterator[tuple[slice, Floats]]:
    shares = (weight / (weight.sum() or 1)).astype(np.float32)
    roots = np.sqrt(weight, dtype=np.float32)[:, None]
    for start in range(0, terms.shape[1], BLOCK_TERMS):
        block = slice(start, start + BLOCK_TERMS)
        x = terms[:, block] - shares @ terms[:, block]
        x *= roots
        yield block, (x.T @ x).astype(np.float64)
