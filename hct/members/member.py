"""A member: a learner, a target and parameters, under a name."""

from collections.abc import Callable
from threading import Lock
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationError, field_validator, model_validator

from hct.arrays import Floats
from hct.cohort import Outcomes
from hct.members.encoding import Encoded
from hct.members.learner import Learner
from hct.members.learners import LEARNERS
from hct.members.targets import TARGETS, Role
from hct.options import Device
from hct.record import Record

FEEDING = "course-"  # begins the name of a member that feeds the course model
USUAL_COLUMNS = 57  # the width for which the learners state their cost
# What a fit costs however small its table is.
OVERHEAD_ROWS = 600
OVERHEAD_COLUMNS = 10
PREDICT_CELLS = 500_000  # rows times columns at a time, which bounds the one-hot matrices
BYTES_PER_CELL = 120  # a value becomes several terms, and a fit holds a few copies of them


class Member(Record):
    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,127}$")  # it names files and a column
    learner: str
    target: str
    params: dict[str, Any] = {}
    device: Device = "auto"
    threads: PositiveInt = 1
    repeats: PositiveInt = 1  # multiplies the run's
    share: NonNegativeFloat = 1  # of a direct member, in the mix that the stacker starts from
    cause: PositiveInt = 1  # with competing events, the one that it learns

    @field_validator("name")
    @classmethod
    def _not_a_result_column(cls, name: str) -> str:
        if name in {"fold", "prediction", "caution", "landmark"} or name.startswith(("event_free_", "incidence_")):
            raise ValueError(f"{name!r} is a column of the results; give the member another name")
        return name

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        for kind, name, known in (("learner", self.learner, LEARNERS), ("target", self.target, TARGETS)):
            if name not in known:
                raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
        learner = self.implementation
        if TARGETS[self.target].loss not in learner.losses:
            able = ", ".join(name for name, target in TARGETS.items() if target.loss in learner.losses)
            raise ValueError(f"{self.learner} cannot learn the target {self.target!r}; it can learn {able}")
        if self.device == "gpu" and not self.can_use_gpu:
            raise ValueError(f"{self.learner} trains on CPUs only; set device to 'cpu' or 'auto'")
        try:
            learner.params.model_validate(self.params)
        except ValidationError as error:
            faults = "; ".join(f"params.{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise ValueError(f"{faults} ({self.learner} takes {', '.join(learner.params.model_fields)})") from None
        return self

    @property
    def feeds_course(self) -> bool:
        """Whether it learns another outcome than the main one, for the course model alone."""
        return self.name.startswith(FEEDING)

    @property
    def implementation(self) -> Learner[Any]:
        return LEARNERS[self.learner]

    @property
    def typed_params(self) -> Any:
        return self.implementation.params.model_validate(self.params)

    @property
    def role(self) -> Role:
        return TARGETS[self.target].role

    @property
    def learns_hazard(self) -> bool:
        return TARGETS[self.target].loss == "cox"

    @property
    def library(self) -> str:
        return self.implementation.library

    @property
    def can_use_gpu(self) -> bool:
        return self.implementation.sees_gpu is not None

    def outcomes_seen(self, outcomes: Outcomes) -> Outcomes:
        """The outcomes of this member's cause, as it learns them and is judged on them.

        A hazard treats the other causes as censoring. For every other target, they rule this cause out for good.
        """
        return outcomes.cause_specific(self.cause) if self.learns_hazard else outcomes.subdistribution(self.cause)

    def cost(self, rows: int, columns: int = USUAL_COLUMNS) -> float:
        """Rough seconds for one fit: good for ordering fits and for a first guess at the time left."""
        size = (rows + OVERHEAD_ROWS) / 25_000 * (columns + OVERHEAD_COLUMNS) / (USUAL_COLUMNS + OVERHEAD_COLUMNS)
        return self.implementation.cost(self.typed_params) * size / self.threads

    def memory(self, rows: int, columns: int) -> int:
        """Rough peak bytes of a process that trains one fit, its libraries included."""
        return self.implementation.library_bytes + BYTES_PER_CELL * rows * columns

    def spelled_out(self) -> "Member":
        """With every default written down, so that a saved model never depends on a later release's defaults."""
        return self.model_copy(update={"params": self.typed_params.model_dump(mode="json")})

    def load(self, model: bytes, threads: int) -> Callable[[Encoded], Floats]:
        """A saved fit as a function from rows to this member's predictions."""
        target = TARGETS[self.target]
        predictor = self.implementation.load(self.typed_params, target.loss, model, threads)
        one_at_a_time = Lock()  # LightGBM keeps in its model which trees a call asks for, so two calls would mix

        def predict(inputs: Encoded) -> Floats:
            if target.flags_events:
                inputs = inputs.with_flag(np.ones(len(inputs), dtype=bool))
            rows = max(1, PREDICT_CELLS // (inputs.numbers.shape[1] + inputs.codes.shape[1]))
            with one_at_a_time:
                chunks = [predictor(chunk) for chunk in inputs.blocks(rows)]
            return target.finish(np.concatenate([np.empty(0), *chunks]))

        return predict
