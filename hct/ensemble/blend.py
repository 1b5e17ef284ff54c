"""Weighted sums of members that learned the same thing."""

from collections.abc import Mapping

import numpy as np
import scipy

from hct.arrays import Floats

PRIOR_SD = 0.15  # of a weight around the equal share; the data outweigh it from some thousands of rows
LEAST_WEIGHT = 0.02  # a member with less is dropped, and then costs nothing in prediction

Predictions = Mapping[str, Floats]  # by member name


def fit_blend(predictions: Predictions, y: Floats, weight: Floats) -> dict[str, float]:
    """Weights of least squared error that are not negative and sum to 1, shrunk toward equal ones."""
    if not predictions:
        return {}
    x = np.column_stack(list(predictions.values()))
    count = len(predictions)
    errors = (x - y[:, None]) * np.sqrt(weight)[:, None]
    noise = np.square(errors.mean(axis=1)).sum() / weight.sum() or 1.0
    # Where the weights sum to 1, the distance to equal weights is their squared length, less a constant. The
    # problem is then to minimize w'Aw, whose solution is proportional to the w >= 0 that minimizes w'Aw - 2 sum(w).
    root = np.linalg.cholesky(errors.T @ errors / noise + np.eye(count) / PRIOR_SD**2)
    weights = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(count)))[0]
    weights[weights < min(LEAST_WEIGHT * weights.sum(), weights.max())] = 0
    return {name: float(share) for name, share in zip(predictions, weights / weights.sum(), strict=True) if share}


def blend(weights: Mapping[str, float], predictions: Predictions, rows: int) -> Floats:
    """Without members, 0.5: a blend that tells no patients apart."""
    if not weights:
        return np.full(rows, 0.5)
    return sum((share * predictions[name] for name, share in weights.items()), np.zeros(rows))
