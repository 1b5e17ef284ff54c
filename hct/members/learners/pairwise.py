"""Ridge logistic regression with the products of two terms that the training rows give evidence for.

Each round tests every product against the current fit and adds the likeliest. A product is shrunk by the chance that it
has no effect, so a cohort without interactions is left with its main effects.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field
from scipy.special import expit, logit

from hct.arrays import Floats, Floats32, Ints
from hct.members.encoding import CACHED_ROWS, Encoded
from hct.members.learner import Fitted, Learner, Predictor, Task, counted
from hct.members.ridge import likeliest_prior, supported
from hct.members.space import Span
from hct.members.targets import Labels, Loss
from hct.members.terms import quantile_edges, unit_terms
from hct.record import Record

BLOCK_ROWS = 4096
MOST_TERMS = 600  # the products, and with them time and memory, grow with the square of this
NEWTON_STEPS = 2  # in the first and last round; those between only choose products, and take one
SHARES = np.geomspace(1e-5, 0.3, 20)  # of all products, that may have an effect


class Params(Record):
    rounds: int = Field(3, ge=0, le=20)
    pairs: int = Field(100, ge=1, le=500)  # the most products added in a round
    pair_sd: float = Field(0.07, gt=0)  # of the log odds ratio of a product that has an effect
    prior_sd: float | None = Field(None, gt=0)  # of a single term's; by default chosen from the training rows
    bins: int = Field(12, ge=1, le=64)  # straight pieces per number


class Model(Record):
    edges: list[list[float]]
    kept: list[int]
    means: list[float]
    pairs: list[tuple[int, int]]
    coefficients: list[float]  # the intercept's, the terms', the products'


def fit(params: Params, task: Task) -> Fitted:
    edges = quantile_edges(task.inputs.numbers, params.bins)
    labels = task.labels
    terms = unit_terms(task.inputs, task.inputs.numbers, edges)
    kept = supported(terms)
    terms = terms[:, kept]
    mean = expit(labels.level())
    means = terms.mean(axis=0, dtype=np.float64).astype(np.float32)
    terms -= means
    residual = labels.weight * (labels.y - mean)
    prior_sd = params.prior_sd or likeliest_prior(terms, residual, labels.weight * mean * (1 - mean))
    if len(kept) > MOST_TERMS:  # keep those that are most correlated with the outcome
        strength = np.abs(residual.astype(np.float32) @ terms) / np.sqrt(np.einsum("ij,ij->j", terms, terms))
        strongest = np.sort(np.argsort(-strength, kind="stable")[:MOST_TERMS])
        terms = terms[:, strongest]
        kept = kept[strongest]
        means = means[strongest]

    pairs = np.empty((0, 2), dtype=np.int64)
    coefficients = np.append(labels.level(), np.zeros(len(kept)))
    variances = np.append(1.0, np.full(len(kept), prior_sd**2))
    for added in range(params.rounds + 1):
        if added:
            new, chance = _likeliest_pairs(params, terms, pairs, labels, coefficients)
            pairs = np.vstack([pairs, new])
            coefficients = np.append(coefficients, np.zeros(len(new)))
            variances = np.append(variances, params.pair_sd**2 * np.maximum(chance, 1e-9))
        for _ in range(NEWTON_STEPS if added in (0, params.rounds) else 1):
            score, information = _derivatives(terms, pairs, labels, coefficients)
            coefficients += np.linalg.solve(information + np.diag(1 / variances), score - coefficients / variances)

    model = Model(
        edges=edges.tolist(),
        kept=kept.tolist(),
        means=means.tolist(),
        pairs=pairs.tolist(),
        coefficients=coefficients.tolist(),
    )
    size = f"{counted(len(kept), 'term')}, {counted(len(pairs), 'product')}, prior sd {prior_sd:.2f}"
    return Fitted(model.model_dump_json().encode(), size)


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    saved = Model.model_validate_json(model)
    edges = np.array(saved.edges, dtype=np.float32).reshape(-1, params.bins + 1)
    means = np.array(saved.means, dtype=np.float32)
    pairs = np.array(saved.pairs, dtype=np.int64).reshape(-1, 2)
    kept = np.array(saved.kept, dtype=np.int64)
    coefficients = np.array(saved.coefficients)

    def log_odds(inputs: Encoded) -> Floats:
        terms = unit_terms(inputs, inputs.numbers, edges)[:, kept] - means
        # `@` would first copy the whole design into double precision, which takes ten times as long.
        return np.asarray(np.einsum("ij,j->i", _design(terms, pairs), coefficients))

    return lambda inputs: expit(np.concatenate([log_odds(block) for block in inputs.blocks(CACHED_ROWS)]))


def _design(terms: Floats32, pairs: Ints) -> Floats32:
    """A constant, the terms, the products."""
    return np.hstack([np.ones((len(terms), 1), np.float32), terms, terms[:, pairs[:, 0]] * terms[:, pairs[:, 1]]])


def _blocks(terms: Floats32, pairs: Ints) -> Iterator[tuple[slice, Floats32]]:
    """The design matrix, some rows at a time."""
    for start in range(0, len(terms), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        yield rows, _design(terms[rows], pairs)


def _residuals(x: Floats32, labels: Labels, coefficients: Floats) -> tuple[Floats32, Floats32]:
    """Each row's first and second derivative of the log likelihood, as columns."""
    p = expit(x @ coefficients.astype(np.float32))
    first = labels.weight * (labels.y - p)
    second = labels.weight * p * (1 - p)
    return first[:, None].astype(np.float32), second[:, None].astype(np.float32)


def _derivatives(terms: Floats32, pairs: Ints, labels: Labels, coefficients: Floats) -> tuple[Floats, Floats]:
    score = np.zeros(len(coefficients))
    information = np.zeros((len(coefficients),) * 2)
    for rows, x in _blocks(terms, pairs):
        first, second = _residuals(x, labels.take(rows), coefficients)
        score += first[:, 0] @ x
        x *= np.sqrt(second)
        information += x.T @ x
    return score, information


def _likeliest_pairs(
    params: Params, terms: Floats32, pairs: Ints, labels: Labels, coefficients: Floats
) -> tuple[Ints, Floats]:
    """The products whose score test speaks most for an effect, and the posterior chance that each has one."""
    count = terms.shape[1]
    score = np.zeros((count, count))
    information = np.zeros((count, count))
    for rows, x in _blocks(terms, pairs):
        first, second = _residuals(x, labels.take(rows), coefficients)
        score += (terms[rows] * first).T @ terms[rows]
        squares = terms[rows] ** 2 * np.sqrt(second)
        information += squares.T @ squares
    is_open = np.triu(np.ones((count, count), dtype=bool), 1)
    is_open[pairs[:, 0], pairs[:, 1]] = False
    precision = information[is_open] + 1 / params.pair_sd**2
    evidence = (score[is_open] ** 2 / precision - np.log(precision * params.pair_sd**2)) / 2  # log Bayes factor
    likelihoods = [np.logaddexp(np.log1p(-share), np.log(share) + evidence).sum() for share in SHARES]
    best = np.argsort(-evidence, kind="stable")[: params.pairs]
    return np.argwhere(is_open)[best], expit(logit(SHARES[np.argmax(likelihoods)]) + evidence[best])


LEARNER = Learner(
    library="scipy.special",
    suffix=".json",
    params=Params,
    losses=("logistic",),
    fit=fit,
    load=load,
    cost=lambda params: 0.35 * (1 + params.rounds),
    space={
        "rounds": Span(step=2, most=20),
        "pairs": Span(2, most=500),
        "pair_sd": Span(3),
        "prior_sd": Span(5, unset=0.1),
        "bins": Span(2, most=64),
    },
)
