"""The way from the rows of a table to a cohort."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hct.arrays import Bools
from hct.checks.origin import Dataset
from hct.cohort import Study
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.history import History
from hct.cohort.parsing.conditions import Condition
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.unknowns import Missing, codes_for, unknown_codes
from hct.cohort.parsing.values import read_ids
from hct.cohort.patients import Step
from hct.cohort.spelling import keys, name_key, quoted
from hct.cohort.study import FollowUp
from hct.errors import InputError, setting
from hct.options import DateOrder, StudyOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """The rows that are left of a table, and the steps that removed the others."""

    table: Table
    flow: tuple[Step, ...] = ()
    history: History = field(default_factory=History)
    is_training: bool = False

    @classmethod
    def of(cls, table: Table, id_column: str) -> "Selection":
        """All rows. A table without IDs gets them now, so that its patients keep their numbers."""
        if not table.has(id_column):
            ids = pa.array(read_ids(table, id_column), pa.string())
            table = replace(table, data=table.data.append_column(id_column, ids))
        return cls(table, (Step("Rows in the table", 0, len(table)),))

    def dataset(self, follow_up: FollowUp) -> Dataset:
        """These rows as the checks see them."""
        return Dataset(self.table.name, self.table.rows, self.is_training, follow_up, self.history)

    def take(self, chosen: Bools) -> "Selection":
        return replace(self, table=self.table.take(chosen), history=self.history.take(chosen))

    def keep(self, chosen: Bools, reason: str) -> "Selection":
        if chosen.all():
            return self
        step = Step(reason, int((~chosen).sum()), int(chosen.sum()))
        return replace(self.take(chosen), flow=(*self.flow, step))


@dataclass(frozen=True)
class Criteria:
    """The conditions that select a cohort, with what it takes to read their columns."""

    id_column: str
    where: tuple[str, ...] = ()
    test_where: tuple[str, ...] = ()
    missing: Missing = field(default_factory=dict)
    order: DateOrder | None = None

    @staticmethod
    def of(study: Study) -> "Criteria":
        order = study.dates.order if study.dates else None
        return Criteria(study.id_column, study.where, study.test_where, study.missing, order)

    @staticmethod
    def stated(table: Table, id_column: str, options: StudyOptions) -> "Criteria":
        """Checked against the training table."""
        codes = {}
        for option, texts in (("where", options.where), ("test_where", options.test_where)):
            for condition in map(Condition.parse, texts):
                table.require([condition.column], f"Correct the name given to {setting(option)}.")
                condition.check_values(table)
                codes[condition.column] = unknown_codes(table.cells(condition.column), options.missing)
        return Criteria(id_column, options.where, options.test_where, codes, options.date_order)

    @property
    def conditions(self) -> list[Condition]:
        return list(map(Condition.parse, self.where + self.test_where))

    def met(self, table: Table, text: str) -> Bools:
        condition = Condition.parse(text)
        return condition.met(table, codes_for(self.missing, condition.column), self.order)

    def split(self, table: Table) -> tuple[Selection, Selection]:
        """The rows of the training table to learn from, and those that are held back for external validation."""
        rows = Selection.of(table, self.id_column)
        for text in self.where:
            if not (met := self.met(rows.table, text)).any():
                raise InputError(f"{table.name}: no row is left by {setting('where', text)}.")
            rows = rows.keep(met, f"Not meeting {text}")
        held = np.full(len(rows.table), bool(self.test_where))
        for text in self.test_where:
            held &= self.met(rows.table, text)
        conditions = " and ".join(self.test_where)
        if self.test_where and (held.all() or not held.any()):
            raise InputError(
                f"{table.name}: {setting('test_where', conditions)} holds back {'every' if held.any() else 'no'} row. "
                "Training and validation each need some."
            )
        return rows.keep(~held, f"Held back for validation: {conditions}"), rows.keep(held, "Kept for training")


def later_rows(table: Table, study: Study) -> Selection:
    """The rows of a later table that meet the conditions of the training cohort.

    A table without such a row, as one of later years or of another centre, holds other patients on purpose.
    """
    rows = Selection.of(table, study.id_column)
    for text in study.where:
        if not table.has(Condition.parse(text).column) or not (met := Criteria.of(study).met(rows.table, text)).any():
            message = "The training patients met %s, and no row of %s is known to. All are used."
            log.warning(message, quoted(text), table.name)
        elif not met.all():
            log.warning("%s: %d rows are left out, since they do not meet %s.", table.name, (~met).sum(), quoted(text))
            rows = rows.keep(met, f"Not meeting {text}")
    return rows


def outside_cohort(table: Table, study: Study) -> Bools | None:
    """The new patients who are known to fail a condition of the training cohort."""
    outside = np.zeros(len(table), dtype=bool)
    for condition in _lasting_conditions(table, study):
        if name_key(condition.column) not in keys(study.outcome_columns):
            is_known = ~table.cells(condition.column).is_blank(codes_for(study.missing, condition.column))
            outside |= is_known & ~Criteria.of(study).met(table, condition.text)
    return outside if study.where else None


def meet_conditions(table: Table, study: Study) -> Bools:
    """The new patients who are known to meet them all."""
    met = np.ones(len(table), dtype=bool)
    for condition in _lasting_conditions(table, study):
        met &= Criteria.of(study).met(table, condition.text)
    return met


def _lasting_conditions(table: Table, study: Study) -> Iterator[Condition]:
    """Those that new patients can be held to. Other IDs and later years are expected."""
    exempt = keys((study.id_column, *YEAR_COLUMNS))
    for condition in map(Condition.parse, study.where):
        if table.has(condition.column) and name_key(condition.column) not in exempt and not condition.is_on_dates:
            yield condition
