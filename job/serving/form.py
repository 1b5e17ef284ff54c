"""The calculator's form: its fields, from the study; and from what was entered to patients."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.bundle import Bundle
from hct.cohort import Feature, Patients
from hct.cohort.history import Event, History
from hct.cohort.parsing import Table, parse_patients
from hct.cohort.parsing.cohorts import history_of
from hct.cohort.parsing.features import read_feature
from hct.cohort.parsing.numbers import read_numbers
from hct.errors import InputError
from hct.report.words import capital, feature_title
from hct.screening.drift import Marginal

DAY = "day"
FIRST, SECOND = "a", "b"  # start the names of the two scenarios' fields
_NOT_A_NUMBER = "Enter a plain number, such as 54 or 0.5, or leave it blank if it is unknown."


@dataclass(frozen=True)
class Field:
    column: str
    title: str
    choices: tuple[tuple[str, str], ...] = ()  # each value with its words; none for a number
    hint: str = ""


class FieldErrors(Exception):
    def __init__(self, messages: dict[str, str]) -> None:
        self.messages = messages  # by the name of the field


class Form:
    """A field is named by its place, as in `a3`, so that no column's name needs escaping."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.study = bundle, bundle.study
        study = self.study
        self.fields = [self._field(*pair) for pair in zip(study.features, bundle.profile.marginals, strict=True)]
        if bundle.uses_groups and study.group_column and study.group_column not in (one.column for one in self.fields):
            self.fields.append(Field(study.group_column, study.group_title, tuple((one, one) for one in study.groups)))
        self.events = [capital(one.words) for one in study.intermediate_events] if study.has_course else []
        self.unit = "days" if study.time_unit else "units of time"
        self._step = study.clock.day or 1.0  # the study's time in one of `unit`
        self.days = (
            (study.start / self._step, np.floor(bundle.last_day / self._step + 1e-6)) if study.has_course else None
        )

    def read(self, entered: Mapping[str, str]) -> Patients:
        """One patient, or two scenarios of one. Raises FieldErrors."""
        scenarios = (FIRST, SECOND)[: 1 + bool(entered.get("compare"))]
        names = {field.column: [f"{one}{place}" for one in scenarios] for place, field in enumerate(self.fields)}
        frame = pd.DataFrame(
            {column: [entered.get(name, "") for name in own] for column, own in names.items()}, dtype=object
        )
        table = Table.from_frame(frame, "The form")
        try:
            patients = parse_patients(table, self.study, group_required=self.bundle.uses_groups)
        except InputError:
            errors: dict[str, str] = {}
            for feature in self.study.features:
                for name, row in zip(names[feature.name], table.chunks(1), strict=True):
                    errors |= {} if _is_readable(row, feature) else {name: _NOT_A_NUMBER}
            raise FieldErrors(errors) from None
        later = [entered.get(f"onset{at}") or entered.get(f"had{at}") == "yes" for at in range(len(self.events))]
        return self._on_day(table, entered) if self.days and (entered.get(DAY, "").strip() or any(later)) else patients

    def _on_day(self, table: Table, entered: Mapping[str, str]) -> Patients:
        assert self.days is not None
        day, errors, events = _number(entered[DAY]), {}, {}
        time, clock = day * self._step, self.study.clock
        if not (clock.is_by(self.study.start, time) and clock.is_by(time, self.bundle.last_day)):
            first, last = map(round, self.days)
            raise FieldErrors({DAY: f"Enter a number from {first} to {last}. It may be blank if no event has come."})
        for place, event in enumerate(self.study.intermediate_events):
            onset = {"no": np.inf, "yes": _number(entered.get(f"onset{place}", ""))}.get(
                entered.get(f"had{place}", ""), np.nan
            )
            if entered.get(f"had{place}") == "yes" and not 0 <= onset <= day:
                errors[f"onset{place}"] = f"Enter the day on which it began, from 0 to {day:g}."
            elif entered.get(f"had{place}") != "yes" and entered.get(f"onset{place}"):
                errors[f"onset{place}"] = "Choose Yes beside it, or leave it blank."
            events[event.name] = Event.at(np.full(len(table), onset * self._step))
        if errors:
            raise FieldErrors(errors)
        history = History({**history_of(table, self.study).events, **events})
        return parse_patients(table, self.study, self.bundle.uses_groups, history).on(max(time, self.study.start))

    def _field(self, feature: Feature, marginal: Marginal) -> Field:
        title = feature_title(feature)
        if feature.kind == "label":
            learned = {
                level
                for one in self.bundle.recipe.encoders
                for column in one.labels
                if column.name == feature.name
                for level in column.levels
            }
            places = {label: place for place, label in enumerate(feature.labels)}
            levels = sorted(
                learned, key=lambda level: (places.get(level, len(places)), len(level) * level.isdigit(), level)
            )
            return Field(feature.name, title, tuple((level, feature.in_words(level)) for level in levels))
        if marginal.seen and (feature.labels or not feature.is_quantity):
            return Field(feature.name, title, tuple((f"{one:.10g}", feature.in_words(one)) for one in marginal.seen))
        seen = "Training had {:.4g} to {:.4g}. ".format(*marginal.span) if marginal.span else ""
        return Field(feature.name, title, hint=f"{seen}Blank is unknown.")


def _is_readable(row: Table, feature: Feature) -> bool:
    try:
        read_feature(row.cells(feature.name), feature, ())
    except InputError:
        return False
    return True


def _number(text: str) -> float:
    try:
        return float(read_numbers(Table.from_frame(pd.DataFrame({"x": [text]}, dtype=object)).cells("x")).numbers()[0])
    except InputError:
        return np.nan
