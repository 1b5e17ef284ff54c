"""A fit: one member, one repeat, one fold. It is handed no outcome of the rows that it predicts."""

import hashlib
import importlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hct.arrays import Floats, Ints
from hct.cohort import Cohort, Outcomes
from hct.errors import FitError
from hct.members.averaging import HeldOutImputations, held_out_imputations
from hct.members.encoding import Encoded, Encoder, fit_encoder
from hct.members.learner import LearningCurve, Task, pack_arrays, unpack_arrays
from hct.members.member import Member
from hct.members.probes import Probes, draw_probes
from hct.members.targets import TARGETS
from hct.record import Record


class FitKey(NamedTuple):
    member: str
    repeat: int
    fold: int


@dataclass(frozen=True)
class Fit:
    """One member, one repeat, one fold."""

    key: FitKey
    member: Member
    seed: int
    cost: float  # rough seconds, for ordering
    offset: int = 0  # where the folds of its rows begin in the run's data; the main outcome's come first

    @property
    def place(self) -> int:
        """Of its `FoldData` in the run's data."""
        return self.offset + self.key.fold

    def __str__(self) -> str:
        return f"{self.key.member} (repeat {self.key.repeat}, fold {self.key.fold})"


@dataclass(frozen=True)
class FoldData:
    """One fold, encoded once for all its fits."""

    encoder: Encoder
    train: Encoded
    outcomes: Outcomes  # of `train`
    held_out: Encoded
    probes: Probes
    imputations: HeldOutImputations

    def with_outcomes(self, outcomes: Outcomes) -> "FoldData":
        """For members that learn another outcome. Importance is measured for the main one only."""
        return replace(self, outcomes=outcomes, probes=self.probes.take(slice(0)))


class FitFacts(Record):
    seconds: float
    device: Literal["cpu", "gpu"]
    size: str
    history: LearningCurve | None


@dataclass(frozen=True)
class FitResult:
    """A saved model and its predictions for the parts of a `FoldData`."""

    model: bytes
    held_out: Floats
    probes: Floats
    facts: FitFacts

    @property
    def seconds(self) -> float:
        return self.facts.seconds

    @property
    def device(self) -> Literal["cpu", "gpu"]:
        return self.facts.device

    def to_bytes(self) -> bytes:
        model, facts = (np.frombuffer(raw, np.uint8) for raw in (self.model, self.facts.model_dump_json().encode()))
        return pack_arrays({"model": model, "facts": facts, "held_out": self.held_out, "probes": self.probes})

    @staticmethod
    def from_bytes(raw: bytes) -> "FitResult":
        saved = unpack_arrays(raw)
        facts = FitFacts.model_validate_json(saved["facts"].tobytes())
        return FitResult(saved["model"].tobytes(), saved["held_out"], saved["probes"], facts)


# What trains fits, here or elsewhere. Each fit's rows are at `fit.place` in the second argument.
FitRunner = Callable[[Sequence[Fit], Sequence[FoldData]], Mapping[FitKey, FitResult]]


def fit_here(fits: Sequence[Fit], data: Sequence[FoldData]) -> dict[FitKey, FitResult]:
    """The `FitRunner` that trains one fit after another in this process."""
    return {fit.key: fit_member(fit.member, data[fit.place], fit.seed, fit.member.device == "gpu") for fit in fits}


def prepare_fold(cohort: Cohort, folds: Ints, fold: int, seed: int) -> FoldData:
    """Encode the rows by what the other folds hold. For a fold that no patient is in, all rows are for training."""
    features = cohort.patients.features
    held = folds == fold
    training = features.loc[~held]
    encoder = fit_encoder(training)
    encoded = encoder.encode(features)
    held_out = encoded.take(held)
    rng = np.random.default_rng(fit_seed(seed, "", 0, fold))
    probes = draw_probes(encoder, list(features.columns), held_out, len(cohort), rng)
    imputations = held_out_imputations(encoder, training, features.loc[held])
    return FoldData(encoder, encoded.take(~held), cohort.outcomes.take(~held), held_out, probes, imputations)


def fit_seed(seed: int, member: str, repeat: int, fold: int) -> int:
    """A 31-bit seed, which every library accepts, from nothing but the fit's identity."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{member}/{repeat}/{fold}".encode()).digest()[:4]) >> 1


def preload(member: Member) -> None:
    importlib.import_module(member.library)


def gpu_usable(member: Member) -> bool:
    """Whether the member's library can train on a GPU in this process."""
    sees_gpu = member.implementation.sees_gpu
    return sees_gpu is not None and sees_gpu()


def fit_member(member: Member, data: FoldData, seed: int, gpu: bool = False) -> FitResult:
    """Train, save, and predict with the saved model, so that a bundle gives exactly what was evaluated."""
    preload(member)
    if gpu and not gpu_usable(member):
        raise FitError(f"Member {member.name} asks for a GPU, but {member.learner} finds none that it can use.")
    started = time.perf_counter()
    target = TARGETS[member.target]
    outcomes = member.outcomes_seen(data.outcomes)
    labels = target.labels(outcomes)
    inputs = data.train.with_flag(outcomes.event) if target.flags_events else data.train
    with threadpool_limits(member.threads):
        task = Task(inputs.take(labels.used), labels, seed, member.threads, gpu)
        fitted = member.implementation.fit(member.typed_params, task)
        predict = member.load(fitted.model, member.threads)
        held_out = data.imputations.corrected(predict(data.held_out), predict)
        probes = np.concatenate([predict(batch) for batch in data.probes.batches()])
    if not all(np.isfinite(part).all() for part in (held_out, probes)):
        raise FitError(f"Member {member.name} predicted a value that is not finite.")
    seconds = time.perf_counter() - started
    facts = FitFacts(seconds=seconds, device="gpu" if gpu else "cpu", size=fitted.size, history=fitted.history)
    return FitResult(fitted.model, held_out, probes, facts)
