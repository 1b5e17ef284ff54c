"""The rows of a table of measurements: whose each is, when it was taken, and where each value's results stand."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hct.arrays import Floats, Ints, Texts
from hct.checks.measurements import check_ids_match
from hct.cohort import Study
from hct.cohort.clock import DAYS
from hct.cohort.measurements import Measuring
from hct.cohort.parsing.dates import TIME_OF_DAY, read_dates
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.parsing.times import durations_unless_dates, holds_written_dates
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.parsing.values import read_ids
from hct.cohort.spelling import id_key, name_key, quoted, tidy
from hct.errors import InputError, setting
from hct.options import DateOrder


def with_measurements(table: Table, measurements: Table | None, id_column: str) -> Table:
    """A table of patients together with that of their measurements, if the two belong together."""
    if measurements is None:
        return table
    table.require([id_column], f"Measurements are matched by it. In training, {setting('id_column')} names it.")
    measurements.require([id_column], "Give its column of IDs the name that the patients' has.")
    ids = _keys(read_ids(table, id_column))
    check_ids_match(measurements.name, table.name, _keys(_distinct(measurements.cells(id_column))), ids)
    return replace(table, measurements=measurements)


@dataclass(frozen=True)
class Laboratory:
    """The rows that have a time and belong to one of some patients."""

    table: Table
    measuring: Measuring
    id_column: str
    rows: Ints  # their places in the table
    patient: Ints
    time: Floats  # from the transplant, in whole days where the unit is known
    strangers: int  # rows of other patients
    untimed: Ints  # the patient of each row without a time
    date_order: DateOrder | None

    @staticmethod
    def of(patients: Table, study: Study, measuring: Measuring) -> "Laboratory":
        table = patients.measurements
        assert table is not None
        for option in ("time", "name", "value"):
            if column := getattr(measuring, f"{option}_column"):
                table.require([column], f"Rename the right one, or name it with {setting(f'measurement_{option}')}.")
        id_cells = table.cells(study.id_column)
        ids = pd.Index(_keys(read_ids(patients, study.id_column)))
        patient = ids.get_indexer(pd.Index(_keys(_distinct(id_cells))))[id_cells.codes]
        rows = np.flatnonzero(patient >= 0)
        cells = _some_cells(table, rows, measuring.time_column, measuring.time_column)
        time, order = _times(cells, patients, patient[rows], study, measuring)
        is_timed = ~np.isnan(time)
        return Laboratory(
            table=table,
            measuring=measuring,
            id_column=study.id_column,
            rows=rows[is_timed],
            patient=patient[rows[is_timed]],
            time=study.clock.whole_days(time[is_timed]),
            strangers=len(table) - len(rows),
            untimed=patient[rows[~is_timed]],
            date_order=order,
        )

    @cached_property
    def names(self) -> dict[str, str]:
        """Of everything that could be a value, by `name_key` and in its order."""
        if self.measuring.name_column:
            cells = self.table.cells(self.measuring.name_column)
            written = [tidy(name) for name in _distinct(cells)[np.unique(cells.codes[self.rows])]]
        else:
            taken = (name_key(self.id_column), name_key(self.measuring.time_column))
            written = [name for name in self.table.names if name_key(name) not in taken]
        return dict(sorted({name_key(name): name for name in sorted(written) if name}.items()))

    @cached_property
    def days(self) -> tuple[Ints, Ints]:
        """Each row's place among the pairs of a patient and a day, in their order; and one row of each pair."""
        order = np.lexsort((self.time, self.patient))
        is_new = (np.diff(self.patient[order], prepend=-1) != 0) | (np.diff(self.time[order], prepend=-np.inf) != 0)
        place = np.empty(len(order), dtype=np.int64)
        place[order] = np.cumsum(is_new) - 1
        return place, order[is_new]

    def cells(self, name: str, column: str | None = None) -> tuple[Cells, Ints]:
        """A value's results, or what another column says of them; and which of the rows they are."""
        measuring = self.measuring
        chosen = np.arange(len(self.rows))
        if measuring.name_column:
            names = self.table.cells(measuring.name_column)
            is_named = np.array([name_key(one) == name_key(name) for one in _distinct(names)], dtype=bool)
            chosen = np.flatnonzero(is_named[names.codes[self.rows]])
        return _some_cells(self.table, self.rows[chosen], column or measuring.value_column or name, name), chosen


def _some_cells(table: Table, rows: Ints, column: str, name: str) -> Cells:
    """One column at a time, so that a large table is never copied whole. Messages call it by `name`."""
    whole = replace(table, rows=table.rows[rows])  # all its columns show which decimal mark it uses
    cells = replace(whole, data=pa.table({name: table.column(column).take(rows)})).read_cells(name)
    return replace(cells, table=whole)


def _distinct(cells: Cells) -> Texts:
    distinct: Texts = cells.values.to_numpy(zero_copy_only=False)
    return distinct


def _keys(ids: Texts) -> list[str]:
    return list(map(id_key, ids))


def _times(
    cells: Cells, patients: Table, patient: Ints, study: Study, measuring: Measuring
) -> tuple[Floats, DateOrder | None]:
    """Each row's time from the transplant, and the order of its dates if they have one."""
    reading = read_numbers(cells)
    if not holds_written_dates(reading):
        cells.refuse(reading.is_word, "neither a number nor a date", "Write a time as in -7 or 3.5, or leave it blank.")
    if (durations := durations_unless_dates(reading)) is not None:
        return durations, None
    if study.dates is None:
        raise cells.error(
            "these are dates, and the study has no date of the transplant to count them from. Give the time since "
            f"the transplant, or train with {setting('start_column')} and {setting('end_column')}."
        )
    start_column = study.dates.start_column
    patients.require([start_column], "The dates of the measurements are counted from it.")
    start = read_dates([(patients.cells(start_column), codes_for(study.missing, start_column))], study.dates.order)
    is_stated = bool(measuring.date_order) or study.sources.get("dates") == "option"
    taken = read_dates([(_without_time_of_day(cells), ())], measuring.date_order or study.dates.order, is_stated)
    if taken.are_serial != start.are_serial:
        raise InputError(
            f"Of {quoted(cells.name)} in {cells.table.name} and {quoted(start_column)} in {patients.name}, one holds "
            "dates and the other their serial numbers. Write both as in 2020-01-31."
        )
    days = taken.days[0] - start.days[0][patient]
    return days / DAYS[study.time_unit or "days"], taken.order


def _without_time_of_day(cells: Cells) -> Cells:
    """Far fewer distinct values are then left to read."""
    days = pc.dictionary_encode(pc.replace_substring_regex(cells.values, f"(?i){TIME_OF_DAY.pattern}", ""))
    return replace(cells, values=days.dictionary, codes=days.indices.to_numpy()[cells.codes])
