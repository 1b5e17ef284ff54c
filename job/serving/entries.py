"""From what was entered in the form to patients: one for each scenario, through the door that every table takes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from hct.cohort import Patients
from hct.cohort.history import Event, History
from hct.cohort.parsing import Table, parse_patients, with_measurements
from hct.cohort.parsing.cohorts import history_of
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.selection import Selection
from hct.errors import InputError
from job.serving.form import DAY, SECOND, EventField, Field, Form, Sample

NOT_SO_FAR = np.inf  # as an onset
NOT_KNOWN = "Not known"  # as a field's text. With it the second scenario clears a field of the first

Message = tuple[str, str]  # a field's name, and what is wrong with it


@dataclass(frozen=True)
class Scenario:
    """What the user knows of a patient. Whatever was skipped is absent."""

    values: dict[str, str]  # by column: a choice, or a number in its shortest form
    onsets: dict[str, float]  # by event, in days
    results: dict[str, str]  # as `values`, by the name of a sample's field

    def filled(self, samples: Iterable[Sample]) -> list[Sample]:
        return [sample for sample in samples if any(field.name in self.results for field in sample.results)]

    def day_of(self, sample: Sample, today: float) -> float:
        """A sample without a day is today's."""
        return float(self.results.get(sample.day.name, today))


@dataclass(frozen=True)
class Entry:
    day: float | None  # in days; None where the model starts, at the transplant or at the cohort's entry
    scenarios: tuple[Scenario, ...]  # a second one only if it differs from the first

    @property
    def first(self) -> Scenario:
        return self.scenarios[0]

    def name_of(self, field: Field, scenario: int) -> str:
        """Of the field in which this scenario's value stands."""
        is_changed = self.scenarios[scenario].values.get(field.column) != self.first.values.get(field.column)
        return SECOND + field.name if is_changed else field.name


class FieldErrors(Exception):
    def __init__(self, messages: dict[str, str]) -> None:
        self.messages = messages  # by the name of the field


def read_entry(form: Form, entered: Mapping[str, str]) -> Entry:
    """The second scenario is the first, but for the fields of its own that are filled. Raises FieldErrors."""
    texts = {name: text.strip() for name, text in entered.items() if text.strip()}
    changes = {name.removeprefix(SECOND): text for name, text in texts.items() if name.startswith(SECOND)}
    first = _scenario(form, texts)
    second = _scenario(form, texts | changes) if texts.get("compare") else first
    day = _day(form, texts, [*first.onsets.values(), *second.onsets.values()])
    errors = dict(_faults(form, first, day))
    if second is not first and not errors:
        errors = {SECOND + name: message for name, message in _faults(form, second, day)}
    if errors:
        raise FieldErrors(errors)
    if day is None:
        first = replace(first, onsets={})
        second = replace(second, onsets={})
    return Entry(day, (first,) if second == first else (first, second))


def patients_of(form: Form, entry: Entry) -> Patients:
    """A skipped field is blank here. Raises FieldErrors."""
    study = form.study
    columns = dict.fromkeys([*(feature.name for feature in study.features), *(field.column for field in form.fields)])
    table = _table({column: [scenario.values.get(column, "") for scenario in entry.scenarios] for column in columns})
    if any(scenario.filled(form.samples) for scenario in entry.scenarios):
        table = _with_samples(form, entry, table)
    if entry.day is None:
        patients = parse_patients(table, study, group_required=False)
    else:
        events = dict(history_of(table, study).events)
        for field in form.events:
            onsets = np.array([scenario.onsets.get(field.event, np.nan) for scenario in entry.scenarios])
            events[field.event] = Event.at(onsets * form.day_length)
        patients = parse_patients(table, study, False, History(events))
        patients = patients.on(max(entry.day * form.day_length, study.start))
    if errors := dict(_codes_for_unknown(form, entry, patients)):
        raise FieldErrors(errors)
    # A group without a name is taken for the whole cohort, and not for those whose group was not recorded.
    has_group = [study.group_column in scenario.values for scenario in entry.scenarios]
    patients = replace(patients, groups=np.where(has_group, patients.groups, ""))
    if study.measuring is None or patients.measurements is None:
        return patients
    # A value that is skipped is not known, which is not the same as not measured.
    is_skipped = np.isnan(patients.measurements.last()[0])[:, study.measuring.first_series]
    return replace(patients, measurements=patients.measurements.without(is_skipped))


def _with_samples(form: Form, entry: Entry, table: Table) -> Table:
    id_column = form.study.id_column
    rows = []
    for number, scenario in enumerate(entry.scenarios, start=1):
        for sample in scenario.filled(form.samples):
            time = scenario.day_of(sample, entry.day or form.first_day) * form.day_length
            results = {field.column: scenario.results.get(field.name, "") for field in sample.results}
            rows.append({id_column: number, sample.day.column: time, **results})
    measurements = Table.from_frame(pd.DataFrame(rows), table.name)
    return with_measurements(Selection.of(table, id_column).table, measurements, id_column)


def _scenario(form: Form, texts: Mapping[str, str]) -> Scenario:
    texts = {name: text for name, text in texts.items() if text != NOT_KNOWN}
    onsets = {}
    for field in form.events:
        if texts.get(field.name) == "yes":
            onsets[field.event] = _number(texts.get(field.onset_name, ""))
        elif texts.get(field.name) == "no":
            onsets[field.event] = NOT_SO_FAR

    def written(field: Field) -> str:
        return texts[field.name] if field.choices else f"{_number(texts[field.name]):.10g}"

    values = {field.column: written(field) for field in form.fields if field.name in texts}
    results = {field.name: written(field) for sample in form.samples for field in sample.fields if field.name in texts}
    return Scenario(values, onsets, results)


def _day(form: Form, texts: Mapping[str, str], onsets: Iterable[float]) -> float | None:
    if not form.study.has_course:
        return None
    day = _number(texts.get(DAY, "0"))
    is_at_start = DAY not in texts or day == form.first_day == 0
    # At the transplant no event has come, so to say so needs no day.
    needs_day = any(onset != NOT_SO_FAR or form.study.start for onset in onsets)
    if is_at_start and not needs_day:
        return None
    first = max(form.first_day, 1) if form.study.time_unit else form.first_day
    if not (day > 0 and first <= day <= form.last_day):
        raise FieldErrors({DAY: f"Enter today's {form.unit}, from {first} to {form.last_day}."})
    return day


def _faults(form: Form, scenario: Scenario, day: float | None) -> Iterator[Message]:
    entered = [(field, scenario.values.get(field.column)) for field in form.fields]
    entered += [(field, scenario.results.get(field.name)) for sample in form.samples for field in sample.fields]
    for field, text in entered:
        if text and field.choices and text not in field.choices:
            yield field.name, "Choose from the list."
        elif text and not field.choices and np.isnan(float(text)):
            yield field.name, "Enter a plain number, such as 54 or 0.5, or leave it empty if you do not know."
    today = day or form.first_day
    day_above = np.inf
    for sample in scenario.filled(form.samples):
        taken = scenario.day_of(sample, today)
        if sample.day.name not in scenario.results and sample is not form.samples[0]:
            yield sample.day.name, f"Enter the {form.unit} of this sample."
        elif taken > today:
            yield sample.day.name, f"It cannot be after today, which is {form.unit} {today:g}."
        elif taken >= day_above:
            yield sample.day.name, f"It must be before the sample above, which is of {form.unit} {day_above:g}."
        else:
            day_above = taken
    for event in form.events:
        onset = scenario.onsets.get(event.event, NOT_SO_FAR)
        if day is None or onset == NOT_SO_FAR:
            continue
        if 0 <= onset <= day:
            yield from _impossible(form, event, scenario.onsets)
        else:
            yield event.onset_name, f"Enter the {form.unit} on which it began, from 0 to {day:g}."


def _impossible(form: Form, event: EventField, onsets: Mapping[str, float]) -> Iterator[Message]:
    for implied in (other for other in form.events if other.event in event.implies and other.event in onsets):
        if onsets[implied.event] == NOT_SO_FAR:
            yield event.name, f"A patient cannot have had it without {implied.words}."
        elif onsets[implied.event] > onsets[event.event]:
            yield event.onset_name, f"It cannot begin before {implied.words}."


def _codes_for_unknown(form: Form, entry: Entry, patients: Patients) -> Iterator[Message]:
    """Such as 99, where the training table wrote that for a blank."""
    for field in form.fields:
        for row in np.flatnonzero(np.isnan(patients.columns.numbers.get(field.column, ()))):
            if field.column in entry.scenarios[row].values:
                message = "The model's data use this number for “not known”. If it is real, enter one next to it."
                yield entry.name_of(field, int(row)), message


def _table(columns: dict[str, list[str]]) -> Table:
    cells = pa.table(columns)
    return Table("The form", cells, np.arange(1, len(cells) + 1))


def _number(text: str) -> float:
    """As a table's cell is read; NaN if it is none."""
    if text.isascii() and text.isdigit() and len(text) < 10:  # the usual case, which needs no table
        return float(text)
    try:
        number = float(read_numbers(_table({"number": [text]}).cells("number")).numbers()[0])
    except InputError:
        return np.nan
    return number if np.isfinite(number) else np.nan
