"""The interface between a model library and the rest of `hct`."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from hct.arrays import Bools, Floats, Rows
from hct.members.encoding import Encoded
from hct.members.space import Space
from hct.members.targets import Labels, Loss
from hct.record import Record

P = TypeVar("P", bound=Record)

Predictor = Callable[[Encoded], Floats]  # a probability under the logistic loss, otherwise the raw output


@dataclass(frozen=True)
class Task:
    """All that a learner may learn from, and what it may compute with."""

    inputs: Encoded
    labels: Labels
    seed: int
    threads: int = 1
    gpu: bool = False

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Rows) -> "Task":
        return replace(self, inputs=self.inputs.take(rows), labels=self.labels.take(rows))

    def parts(self, count: int) -> list[Bools]:
        """Disjoint sets of scored rows, to be held back for choosing a size. Each spans the range of the labels."""
        rows = np.random.default_rng(self.seed).permutation(np.flatnonzero(self.labels.scored))
        rows = rows[np.argsort(self.labels.y[rows], kind="stable")]
        part = np.full(len(self), -1)
        part[rows] = np.arange(len(rows)) % count
        return [part == k for k in range(count)]


class LearningCurve(Record):
    """A network's training, an entry per epoch."""

    loss: tuple[float, ...]
    learning_rate: tuple[float, ...]


@dataclass(frozen=True)
class Fitted:
    model: bytes  # in the library's own format
    size: str  # for people: the trees, epochs or penalty that the training rows led to
    history: LearningCurve | None = None


@dataclass(frozen=True)
class Learner(Generic[P]):
    """A library behind fit and load. Its module imports the library inside these functions only."""

    library: str  # the module that takes long to import
    suffix: str  # of a saved model
    params: type[P]
    losses: tuple[Loss, ...]
    fit: Callable[[P, Task], Fitted]
    load: Callable[[P, Loss, bytes, int], Predictor]  # params, loss, model, threads
    cost: Callable[[P], float]  # rough seconds per 25,000 rows on one thread
    space: Space  # where `tune` looks
    sees_gpu: Callable[[], bool] | None = None  # None if the learner trains on CPUs only
    threads_change_nothing: bool = False  # whether its model on the CPU is the same for any number of threads
    library_bytes: int = 400_000_000  # of a process that has loaded the library


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """A NumPy archive without pickles."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def unpack_arrays(raw: bytes) -> dict[str, NDArray[Any]]:
    return dict(np.load(io.BytesIO(raw), allow_pickle=False))
