"""Values that are measured again and again, such as LDH or chimerism, and how a table gives them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from hct.arrays import Bools, Floats, Floats32, Ints, Rows
from hct.cohort.clock import Clock
from hct.errors import InputError, setting
from hct.options import DateOrder, MeasurementLayout
from hct.record import Record


class MeasuredValue(Record):
    """One value, and what the training patients' results were like."""

    name: str
    description: str = ""
    unit: str = ""
    labels: tuple[str, ...] = ()  # if its results are not numbers
    missing: tuple[str, ...] = ()  # its codes for unknown
    results_each: float = 0.0  # for a patient, on average
    span: tuple[float, ...] = ()  # the lowest and the highest result of a number, without the extreme patients
    usual_times: tuple[float, ...] = ()
    usual_results: tuple[float, ...] = ()  # the median around each of those times
    stated_units: tuple[str, ...] = ()  # as a column of the table spelled them
    is_one_unit: bool = False  # whether the user has stated so

    @property
    def title(self) -> str:
        return self.description or self.name

    @property
    def width(self) -> int:
        """How many series of numbers it takes: one, or an indicator for each label."""
        return len(self.labels) or 1

    def in_words(self, series: Floats) -> str:
        """One result, given as its series."""
        if np.isnan(series[0]):
            return "(missing)"
        if self.labels:
            return self.labels[series.argmax()] if series.any() else "(another label)"
        return f"{series[0]:.4g}"


class Measuring(Record):
    """How the training table of measurements was read. Later ones are read the same way."""

    time_column: str = "time"
    name_column: str | None = None  # with `value_column`, for a table with one result in a row
    value_column: str | None = None
    date_order: DateOrder | None = None
    values: tuple[MeasuredValue, ...] = ()
    longest_follow_up: float = 0.0  # that the training patients support. It tells a later table on another clock
    first_time: float = 0.0  # of the usual patient's first result after the transplant
    unused: tuple[str, ...] = ()  # the other columns of the table, and the other values that it names

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that its header is likely to hold, beside the ID."""
        return (self.time_column, *filter(None, (self.name_column, self.value_column)), *self.names)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(value.name for value in self.values)

    @property
    def value_of_series(self) -> Ints:
        """For each series, the place of its value."""
        return np.repeat(np.arange(len(self.values)), [value.width for value in self.values])

    @property
    def first_series(self) -> Ints:
        """For each value, the place of its first series."""
        return self.value_of_series.searchsorted(np.arange(len(self.values)))

    def with_first_series(self, every_series: Iterable["Series"]) -> Iterator[tuple[MeasuredValue, "Series"]]:
        """Each value, with the series that has the times of its results and, unless they are labels, the results."""
        first_series = self.first_series
        return zip(self.values, (one for place, one in enumerate(every_series) if place in first_series), strict=True)

    def laid_out(self, layout: MeasurementLayout) -> "Measuring":
        """With the columns that the options name."""
        if bool(layout.measurement_name) != bool(layout.measurement_value):
            raise InputError(f"Give both {setting('measurement_name')} and {setting('measurement_value')}, or neither.")
        columns = {
            "time_column": layout.measurement_time,
            "name_column": layout.measurement_name,
            "value_column": layout.measurement_value,
        }
        return self.model_copy(update={key: name for key, name in columns.items() if name})


@dataclass(frozen=True)
class Series:
    """The results of one number or label, in the order of the patients and then of time."""

    patient: Ints
    time: Floats
    results: Floats

    @property
    def is_last(self) -> Bools:
        """Of its patient."""
        return np.asarray(np.diff(self.patient, append=-1) != 0)

    @property
    def patients(self) -> int:
        return int(self.is_last.sum())

    def take(self, rows: Rows) -> "Series":
        return Series(self.patient[rows], self.time[rows], self.results[rows])


@dataclass(frozen=True)
class Measurements:
    """Some patients' results, in a row for each patient and day. A patient's rows are together, in the order of time.

    `starts` and `stops` point into the rows, which subsets and copies of the patients share.
    """

    starts: Ints  # [patients]
    stops: Ints
    time: Floats  # [rows], from the transplant. It may be negative
    results: Floats32  # [series, rows]; NaN where a value was not measured that day
    is_withheld: Bools  # [patients, values]: what a model is asked to do without
    has_untimed: Bools  # [patients]: whether the table has a row of theirs without a time

    @staticmethod
    def none(patients: int, measuring: Measuring) -> "Measurements":
        starts = np.zeros(patients, dtype=np.int64)
        results = np.empty((len(measuring.value_of_series), 0), dtype=np.float32)
        is_withheld = np.zeros((patients, len(measuring.values)), dtype=bool)
        return Measurements(starts, starts, np.empty(0), results, is_withheld, np.zeros(patients, dtype=bool))

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def counts(self) -> Ints:
        """Each patient's days with a result."""
        return self.stops - self.starts

    @property
    def last_time(self) -> Floats:
        """Of each patient's last row, or NaN."""
        return self._time_of(self.stops - 1)

    def first_time_after(self, day: float, clock: Clock) -> Floats:
        return self._time_of(self.as_of(day, clock).stops)

    def _time_of(self, row: Ints) -> Floats:
        is_theirs = (self.starts <= row) & (row < self.stops)
        times = np.full(len(self), np.nan)
        times[is_theirs] = self.time[row[is_theirs]]
        return times

    def take(self, patients: Rows) -> "Measurements":
        return replace(
            self,
            starts=self.starts[patients],
            stops=self.stops[patients],
            is_withheld=self.is_withheld[patients],
            has_untimed=self.has_untimed[patients],
        )

    def without(self, values: Bools) -> "Measurements":
        """`values` marks those to withhold, for all patients or for each."""
        return replace(self, is_withheld=self.is_withheld | values)

    def as_of(self, day: Floats | float, clock: Clock) -> "Measurements":
        """What was known on each patient's day, that day included. It is found by bisection."""
        low = self.starts
        high = self.stops
        while (is_open := low < high).any():
            middle = (low + high) // 2
            is_known = clock.is_by(self.time.take(middle, mode="clip"), day)
            low = np.where(is_open & is_known, middle + 1, low)
            high = np.where(is_open & ~is_known, middle, high)
        return replace(self, stops=low)

    def series(self, most_rows: int | None = None) -> Iterator[Series]:
        """Each in turn, for all these patients or for the first who have so many rows."""
        patient = np.repeat(np.arange(len(self)), self.counts)
        if most_rows and len(patient) > most_rows:
            patient = patient[patient <= patient[most_rows]]
        earlier = np.cumsum(self.counts) - self.counts
        row = np.arange(len(patient)) + (self.starts - earlier)[patient]
        time = self.time[row]
        for results in self.results:
            series = Series(patient, time, results[row].astype(np.float64))
            is_blank = np.isnan(series.results)
            yield series.take(~is_blank) if is_blank.any() else series

    def last(self) -> tuple[Floats, Floats]:
        """Each patient's last result of each series, and its time, as [patients, series]. NaN where there is none."""
        results = np.full((len(self), len(self.results)), np.nan)
        times = results.copy()
        for place, series in enumerate(self.series()):
            last = series.take(series.is_last)
            results[last.patient, place] = last.results
            times[last.patient, place] = last.time
        return results, times


@dataclass(frozen=True)
class ValueTally:
    patients: int
    results: int
    limits: int  # results such as <0.1
    repeats: int  # further results of one patient and day
    blanks: int


@dataclass(frozen=True)
class Tally:
    """What became of a table of measurements."""

    rows: int
    strangers: int  # rows of patients who are not in the cohort
    untimed: int
    values: dict[str, ValueTally]
    left_out: dict[str, str] = field(default_factory=dict)  # why each other column is no value
