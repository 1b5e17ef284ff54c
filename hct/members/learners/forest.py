"""A bagged survival forest of extremely randomized trees (Geurts, Ernst and Wehenkel, Machine Learning, 2006).

Under the cohort's Nelson-Aalen hazard each patient has an expected number of events. A tree regresses observed over
expected events, weighted by the expected, which makes a split's gain nearly the log-rank statistic. A leaf gives the
log of that ratio, and the forest their mean. scikit-learn grows the trees, which are saved as plain arrays.
"""

import numpy as np
from pydantic import Field

from hct.arrays import Floats, Floats32
from hct.members.encoding import Encoded
from hct.members.learner import Fitted, Learner, Predictor, Task, counted, pack_arrays, unpack_arrays
from hct.members.partial_likelihood import PartialLikelihood
from hct.members.space import Span
from hct.members.targets import Loss
from hct.record import Record

MOST_LEAVES = 128  # a tree; a large cohort gets larger leaves, which bounds the model's size
LEAST_EXPECTED = 0.01  # keeps the ratio of the earliest events finite
PRIOR_EVENTS = 1  # added to a leaf's observed and expected events
BLOCK_ROWS = 256  # walked at a time, so that their nodes stay in the processor's cache


class Params(Record):
    trees: int = Field(150, ge=1, le=10_000)
    leaf_rows: int = Field(15, ge=5)
    column_share: float = Field(0.5, gt=0, le=1)  # tried at each split
    row_share: float = Field(0.63, gt=0, le=1)  # that choose a tree's splits; all rows give its leaves' values
    early: float = Field(1.0, ge=0, le=1)  # see `PartialLikelihood.of`


def fit(params: Params, task: Task) -> Fitted:
    from sklearn.tree import ExtraTreeRegressor

    x = _columns(task.inputs)
    likelihood = PartialLikelihood.of(task.labels, params.early)
    rng = np.random.default_rng(task.seed)
    varying = np.append(np.flatnonzero(np.ptp(x[:, 1:], axis=0)) + 1, 0)  # never empty
    x = np.ascontiguousarray(x[:, varying])
    expected = likelihood.expected(np.zeros(len(task)))[0]
    weight = np.maximum(expected, LEAST_EXPECTED)
    drawn = int(np.ceil(params.row_share * len(task)))
    leaf_rows = max(params.leaf_rows, drawn // MOST_LEAVES)
    columns = np.asfortranarray(x)
    grower = ExtraTreeRegressor(
        min_samples_leaf=leaf_rows, max_features=params.column_share, random_state=np.random.RandomState(task.seed)
    )
    trees = []
    roots = [0]
    total = 0.0
    for _ in range(params.trees):
        in_bag = rng.permutation(len(task)) < drawn
        tree = grower.fit(columns, likelihood.event / weight, weight * in_bag, check_input=False).tree_
        leaves = tree.apply(x)
        nodes = np.arange(tree.node_count)
        is_leaf = tree.children_left < 0
        observed, due = (np.bincount(leaves, part, len(nodes)) + PRIOR_EVENTS for part in (likelihood.event, expected))
        value = np.log(observed / due) / params.trees
        # A leaf is its own child, so that all rows can take the same number of steps.
        children = np.where(is_leaf, nodes, [tree.children_left, tree.children_right]).T + roots[-1]
        trees.append((varying[np.where(is_leaf, 0, tree.feature)], tree.threshold, children, value, [tree.max_depth]))
        roots.append(roots[-1] + len(nodes))
        total += value[leaves].mean()
    column, threshold, children, value, depths = (np.concatenate(part) for part in zip(*trees, strict=True))
    arrays = {
        "roots": np.array(roots[:-1], dtype=np.int32),
        "column": column.astype(np.int32),
        "threshold": threshold,
        "children": children.astype(np.int32),
        "value": value - total / params.trees,  # centred, so that the folds' scores can be compared
        "depth": depths.max(),
    }
    return Fitted(pack_arrays(arrays), f"{counted(params.trees, 'tree')}, leaves of at least {leaf_rows} rows")


def load(params: Params, loss: Loss, model: bytes, threads: int) -> Predictor:
    saved = unpack_arrays(model)
    column = saved["column"]
    threshold = saved["threshold"]
    children = saved["children"].ravel()

    def walk(x: Floats32) -> Floats:
        nodes = np.tile(saved["roots"], (len(x), 1))
        starts = np.arange(len(x))[:, None] * x.shape[1]
        for _ in range(saved["depth"]):
            nodes = children.take(2 * nodes + (x.take(starts + column.take(nodes)) > threshold.take(nodes)))
        return np.asarray(saved["value"].take(nodes).sum(axis=1))

    def predict(inputs: Encoded) -> Floats:
        x = np.ascontiguousarray(_columns(inputs))
        return np.concatenate([walk(x[start : start + BLOCK_ROWS]) for start in range(0, len(x), BLOCK_ROWS)])

    return predict


def _columns(inputs: Encoded) -> Floats32:
    parts = [np.nan_to_num(inputs.numbers), np.isnan(inputs.numbers), inputs.one_hot(labels_only=True)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


LEARNER = Learner(
    library="sklearn.tree",
    suffix=".npz",
    params=Params,
    losses=("cox",),
    fit=fit,
    load=load,
    cost=lambda params: params.trees * params.column_share * params.row_share / 4,
    space={
        "leaf_rows": Span(3, least=5),
        "column_share": Span(2.5, most=1),
        "row_share": Span(step=0.3, least=0.2, most=1),
        "early": Span(step=1, most=1),
    },
)
