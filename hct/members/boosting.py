"""What the boosted-tree learners share: parameters, inputs, and choosing a size from the training rows."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar, get_args

import numpy as np
from pydantic import Field

from hct.arrays import Floats32
from hct.members.encoding import Encoded
from hct.members.learner import Task, counted
from hct.members.space import Choice, Space, Span
from hct.record import Record

PILOT_SPEED = 6  # the pilot takes steps this many times as long
PILOT_RATE = 0.3  # but no longer than this: longer ones stall on rows that can carry many trees
PILOT_WORTH = 9  # trees, for each useful step: long steps overfit sooner than short ones, and the pilot sees fewer rows
PATIENCE = 40  # trees without progress that end a trial fit
SLACK = 0.02  # of the best gain in held-back loss, that may be given up for more trees
LEAST_SHARE = 0.375  # of the trees; if the rows carry fewer, the shape is too rich for them
LEAST_GAIN = 5  # in held-back loss, counted in average rows; chance alone gives less
LEAST_ROWS = 50  # below this, held-back rows say nothing about size
FEWEST_TREES = 60  # that `events_per_tree` leaves
SMALL_SHAPE = {"trees": 600, "learning_rate": 0.025, "depth": 2, "column_share": 0.3, "l2": 20.0}

# Beside the numbers: a column per level of each label and few-valued number; the same for labels only; or one column
# per label, with its levels in alphabetical order. Deep trees can cut any order apart, and few columns are quick.
Inputs = Literal["one_hot", "one_hot_labels", "ordinal"]


class TreeParams(Record):
    trees: int = Field(1000, ge=1, le=100_000)
    learning_rate: float = Field(0.05, gt=0, le=1)
    depth: int = Field(4, ge=1, le=16)
    column_share: float = Field(0.3, gt=0, le=1)
    l2: float = Field(10.0, ge=0)
    bins: int = Field(63, ge=2, le=254)
    inputs: Inputs = "one_hot"
    events_per_tree: float = Field(0, ge=0)  # if not 0, a cohort with few events gets fewer than `trees`
    adapt: bool = True  # the above are the most; the training rows decide how much of it is used

    def describe(self) -> str:
        return f"{counted(self.trees, 'tree')} of depth {self.depth}"


T = TypeVar("T", bound=TreeParams)

TREE_SPACE: Space = {
    "trees": Span(2, most=100_000),
    "learning_rate": Span(3, most=1),
    "depth": Span(step=2, least=1, most=16),
    "column_share": Span(2.5, most=1),
    "l2": Span(10, unset=0.1),
    "bins": Span(2, least=2, most=254),
    "inputs": Choice(get_args(Inputs)),
}


def tree_inputs(params: TreeParams, inputs: Encoded) -> Floats32:
    """A split on the day would make a prognosis jump overnight, so trees do not see it."""
    is_steady = np.array(inputs.layout.is_steady, dtype=bool)
    numbers = inputs.numbers if is_steady.all() else inputs.numbers[:, is_steady]
    if params.inputs == "ordinal":
        return np.concatenate([numbers, inputs.alphabetical()], axis=1)
    hot = inputs.one_hot(labels_only=params.inputs == "one_hot_labels")
    return np.concatenate([numbers, hot], axis=1, dtype=np.float32)


def sized(params: T, task: Task, trial: Callable[[T, Task, Task], Sequence[float]]) -> tuple[T, Task]:
    """The parameters that the training rows can carry, and the rows to fit them on.

    `trial(params, train, held_back)` gives the held-back loss after each tree. A quick pilot finds how many trees
    of the configured shape still help. If few do, the signal is weak or the cohort small: shallow trees take their
    place, on the scored rows only, and inner cross-validation counts them.
    """
    if params.events_per_tree:
        affordable = max(FEWEST_TREES, int(task.labels.events / params.events_per_tree))
        params = params.model_copy(update={"trees": min(params.trees, affordable)})
    if not params.adapt:
        return params, task
    if task.labels.scored.sum() >= LEAST_ROWS:
        steps = int(np.ceil(params.trees / PILOT_WORTH))
        rate = max(params.learning_rate, min(params.learning_rate * PILOT_SPEED, PILOT_RATE))
        pilot = params.model_copy(update={"trees": steps, "learning_rate": rate})
        held_back = task.parts(5)[0]
        losses = trial(pilot, task.take(~held_back), task.take(held_back))
        share = useful_trees(losses) / steps
        if share >= LEAST_SHARE and (losses[0] - min(losses)) * held_back.sum() >= LEAST_GAIN * losses[0]:
            return params.model_copy(update={"trees": int(np.ceil(params.trees * share))}), task

    small = params.model_copy(update=SMALL_SHAPE | {"trees": min(params.trees, SMALL_SHAPE["trees"])})
    task = task.take(task.labels.scored)
    if len(task) < LEAST_ROWS:
        return small.model_copy(update={"trees": min(small.trees, PATIENCE)}), task
    counts = [useful_trees(trial(small, task.take(~part), task.take(part))) for part in task.parts(3)]
    return small.model_copy(update={"trees": min(small.trees, max(PATIENCE, round(np.mean(counts))))}), task


def useful_trees(losses: Sequence[float]) -> int:
    """The most trees whose held-back loss is about as good as the best."""
    curve = np.nan_to_num(np.array(losses), nan=np.finfo(float).max)
    good = curve <= curve.min() + SLACK * (curve[0] - curve.min())
    return int(np.flatnonzero(good)[-1]) + 1


def patience(params: TreeParams) -> int:
    return max(PATIENCE, params.trees // 4)
