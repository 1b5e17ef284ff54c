"""Validated patients: the types that everything past the reader can trust."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints, Rows, Texts
from hct.cohort.features import Columns
from hct.cohort.history import History
from hct.cohort.measurements import Measurements, Tally
from hct.cohort.outcomes import Outcomes
from hct.cohort.study import Definition, Study


@dataclass(frozen=True)
class Patients:
    """Rows that can be scored.

    `features` has the study's columns in the study's order. Numbers are float64, and labels are categoricals of
    trimmed, case-folded text; NaN is missing in both. `groups` holds names as they are shown to people.
    """

    ids: Texts
    features: pd.DataFrame
    groups: Texts
    outside_cohort: Bools | None = None  # who is known to fail a condition that selected the training cohort
    history: History = field(default_factory=History)  # an event is unknown where a table lacks its columns
    day: Floats | None = None  # on which each is to be predicted, from the history up to then; None for day 0
    measurements: Measurements | None = None  # if the study has any

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.features)

    def take(self, rows: Rows) -> "Patients":
        outside = None if self.outside_cohort is None else self.outside_cohort[rows]
        features = self.features.iloc[rows].reset_index(drop=True)
        day = None if self.day is None else self.day[rows]
        history = self.history.take(rows)
        measurements = None if self.measurements is None else self.measurements.take(rows)
        return Patients(self.ids[rows], features, self.groups[rows], outside, history, day, measurements)

    def on(self, day: Floats | float) -> "Patients":
        return replace(self, day=np.broadcast_to(np.asarray(day, dtype=np.float64), len(self)))


@dataclass(frozen=True)
class Step:
    """One step on the way from the table's rows to the cohort."""

    reason: str  # why rows were left out, such as "Unknown time or event", or why events are not counted
    removed: int
    remaining: int
    events: int = 0  # that the table records, and that this step keeps from being counted

    def in_words(self) -> str:
        counts = {"rows left out": self.removed, "recorded events not counted": self.events}
        return f"{self.reason} ({', '.join(f'{what}: {count:,}' for what, count in counts.items() if count)})."


@dataclass(frozen=True)
class SuspectCode:
    """A value that looks like a code for unknown, and was not declared as one."""

    column: str
    code: str
    patients: int


@dataclass(frozen=True)
class Cohort:
    """Patients whose outcomes are known."""

    study: Study
    patients: Patients
    outcomes: Outcomes
    left_out: int = 0  # rows of the table whose time or event is unknown
    unused_columns: tuple[str, ...] = ()
    synthetic: bool = False
    clusters: Ints | None = None  # patients with the same number, such as a centre's, are not independent
    twins: Ints | None = None  # rows with the same number are equal, and could be one patient
    copies: int = 0  # rows that equal an earlier one, if chance cannot explain how many do
    centres: Texts | None = None  # with `study.centre_column`: each patient's centre, in words
    # The columns that `study.established` describes, in the form of `Patients.features`.
    established: pd.DataFrame = field(default_factory=pd.DataFrame)
    subgroups: dict[str, Texts] = field(default_factory=dict)  # by column of `study.subgroups`: labels in words
    years: Floats | None = None  # of the transplant; NaN where unknown
    flow: tuple[Step, ...] = ()  # the first step is the whole table, and removes nothing
    suspect_codes: tuple[SuspectCode, ...] = ()
    unlisted_events: tuple[str, ...] = ()  # TIME:FLAG of what looks like an event, and is not in the history
    tally: Tally | None = None  # of the table of measurements

    def __len__(self) -> int:
        return len(self.outcomes)

    def take(self, rows: Rows) -> "Cohort":
        scores = self.established
        return replace(
            self,
            patients=self.patients.take(rows),
            outcomes=self.outcomes.take(rows),
            clusters=None if self.clusters is None else self.clusters[rows],
            twins=None if self.twins is None else self.twins[rows],
            centres=None if self.centres is None else self.centres[rows],
            established=scores if scores.empty else scores.iloc[rows].reset_index(drop=True),
            subgroups={name: labels[rows] for name, labels in self.subgroups.items()},
            years=None if self.years is None else self.years[rows],
        )

    def is_at_risk(self, day: float) -> Bools:
        """Who is known to be free of the outcome after that day."""
        return self.study.clock.is_after(self.outcomes.time, day)

    def goes_on_after(self, day: Floats | float) -> Bools:
        """Who is known to have come to no ending by that day."""
        return self.study.clock.is_after(self.ends.time, day)

    def without(self, rows: Bools, reason: str) -> "Cohort":
        step = Step(reason, int(rows.sum()), int((~rows).sum()))
        return replace(self.take(~rows), flow=(*self.flow, step)) if rows.any() else self

    @cached_property
    def ends(self) -> Outcomes:
        """When each patient's course ended, and with which of `study.endings`."""
        return self.outcomes_of([[name] for name in self.study.endings])[0]

    def outcomes_of(self, causes: Sequence[Sequence[str]]) -> tuple[Outcomes, Bools]:
        return self.patients.history.outcomes(causes, self.study.clock)

    def for_outcome(self, outcome: Definition) -> tuple["Cohort", Bools]:
        """The same patients with another main outcome, and for whom that is known."""
        outcomes, is_known = self.outcomes_of(outcome.cause_events)
        return replace(self, study=self.study.for_outcome(outcome), outcomes=outcomes), is_known

    def in_words(self) -> str:
        text = (
            f"{len(self):,} {'synthetic ' if self.synthetic else ''}patients, {self.outcomes.event.sum():,} events, "
            f"{len(self.study.features)} features."
        )
        return " ".join((text, *(step.in_words() for step in self.flow[1:])))
