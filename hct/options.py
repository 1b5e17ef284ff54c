"""What a user can say about a study and about the method.

Each option is declared here once, as a field. The job derives its flag, variable and file key from the field, and takes
the help from its description and the placeholder from its example. This module loads no numerical library.
"""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hct.errors import InputError
from hct.record import Record

MAX_HORIZONS = 24

_BETWEEN_CONDITIONS = re.compile(r"(?i)(?:[;,]|&&?|\sand\s)(?=\s*[^\W\d][\w.]*\s*[<>=!])")
_BETWEEN_ASSIGNMENTS = re.compile(r"[;,](?=\s*[^\W\d][\w. ]*=)")


class Repeatable:
    """Marks a field whose entries are given one at a time, and not as one list with commas."""


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _codes_by_column(value: object) -> dict[str, tuple[str, ...]]:
    """Read COLUMN=CODE entries, or a table that gives each column a code or a list of codes."""
    if isinstance(value, dict):
        listed = {name: codes if isinstance(codes, list | tuple) else [codes] for name, codes in value.items()}
        pairs = [(name, code) for name, codes in listed.items() for code in codes]
    else:
        entries = _split(value)
        entries = entries if isinstance(entries, list | tuple) else [value]
        pairs = [str(entry).partition("=")[::2] for entry in entries]
    by_column: dict[str, tuple[str, ...]] = {}
    for name, code in pairs:
        if not name.strip() or not str(code).strip() or isinstance(code, dict | list):
            raise ValueError(f"{name!r} needs a column and a code, as in dfs=99")
        by_column[name.strip()] = (*by_column.get(name.strip(), ()), str(code).strip())
    return by_column


def _codes(value: object) -> object:
    """Read codes of the event column. Each entry may hold several, and a table gives each code its cause."""
    if isinstance(value, dict):
        value = [f"{str(code).replace(',', ' ')}={cause}" for code, cause in value.items()]
    entries = value if isinstance(value, list | tuple) else [value]
    parts = [part.split("=") for entry in entries for part in str(entry).split(",") if part.strip()]
    if any(len(sides) > 2 or not all(side.strip() for side in sides) for sides in parts):
        raise ValueError("write codes as in 1,2 or with their causes as in 1=relapse,2=nrm")
    return ["=".join(side.strip() for side in sides) for sides in parts]


def _repeated_names(value: object) -> object:
    if isinstance(value, list | tuple) and all(isinstance(entry, str) for entry in value):
        value = ",".join(value)
    return _split(value)


def _conditions(value: object) -> object:
    """One text may hold several conditions, as in `disease=10 and yeartx>=2012`."""
    entries = [value] if isinstance(value, str) else value
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, str) for entry in entries):
        return value
    return [part.strip() for entry in entries for part in _BETWEEN_CONDITIONS.split(entry)]


def _time(value: object) -> float | str:
    """A bare number stays a number. One with a unit becomes its shortest spelling: `1 Year` is `1y`."""
    found = re.fullmatch(r"(.*?) ?(d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?)?", str(value).strip().lower())
    try:
        amount = float(found[1] if found else "")
    except ValueError:
        raise ValueError("should be a number, or a number with a unit, as in 100d, 6w, 6m or 1y") from None
    if not 0 <= amount < float("inf"):
        raise ValueError("should be a finite number greater than 0")
    return f"{amount:.10g}{found[2][0]}" if found and found[2] and amount else amount


def parse_time(value: object) -> float | str:
    """A time as a caller gave it: 5, or "150d"."""
    try:
        return _time(value)
    except ValueError as error:
        raise InputError(f"The time {value!r} {error}.") from None


def _horizon(value: object) -> float | str:
    if not (time := _time(value)):
        raise ValueError("should be a finite number greater than 0")
    return time


def _assignments(value: object) -> dict[str, str]:
    """Read NAME=VALUE entries, or a table of them. One text may hold several, as in `age=40,60; kps=90`."""
    if isinstance(value, dict):
        pairs = [
            (name, ",".join(map(str, own)) if isinstance(own, list | tuple) else own) for name, own in value.items()
        ]
    else:
        entries = value if isinstance(value, list | tuple) else [value]
        pairs = [part.partition("=")[::2] for entry in entries for part in _BETWEEN_ASSIGNMENTS.split(str(entry))]
    assigned: dict[str, str] = {}
    for name, own in pairs:
        if not name.strip() or not str(own).strip():
            raise ValueError(f"{name!r} needs a name, an equals sign and a value")
        if assigned.setdefault(name.strip(), str(own).strip()) != str(own).strip():
            raise ValueError(f"{name!r} is given twice")
    return assigned


def option(default: Any, description: str, example: str = "", **checks: Any) -> Any:
    return Field(default, description=description, examples=[example], **checks)


Text = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Text, ...], BeforeValidator(_split)]
Whole = Annotated[int, BeforeValidator(_refuse_bool)]
Number = Annotated[float, BeforeValidator(_refuse_bool)]
Codes = Annotated[dict[str, tuple[str, ...]], BeforeValidator(_codes_by_column), Repeatable]
EventCodes = Annotated[tuple[Text, ...], BeforeValidator(_codes), Repeatable]
RepeatedNames = Annotated[tuple[Text, ...], BeforeValidator(_repeated_names), Repeatable]
Conditions = Annotated[tuple[Text, ...], BeforeValidator(_conditions), Repeatable]
Horizons = Annotated[
    tuple[Annotated[float | str, BeforeValidator(_horizon)], ...],
    Field(max_length=MAX_HORIZONS),
    BeforeValidator(_split),
]
Time = Annotated[float | str, BeforeValidator(_time)]
Assignments = Annotated[dict[str, str], BeforeValidator(_assignments), Repeatable]

TimeUnit = Literal["days", "weeks", "months", "years"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Preset = Literal["mlp", "factorized", "fast", "standard", "best"]
Method = Literal["formula", "stacker"]
Device = Literal["auto", "cpu", "gpu"]


class OutcomeOptions(Record):
    """Which columns hold the ID, the outcome and the group. The default ID and group columns may be absent."""

    id_column: Text | None = option(None, "The patient's ID.  [default: ID]", "NAME")
    time_column: Text | None = option(None, "The time to the event or to censoring.  [default: efs_time]", "NAME")
    start_column: Text | None = option(None, "The date of the transplant, in place of a time column.", "NAME")
    end_column: Text | None = option(None, "The date of the event or of last contact.", "NAME")
    date_order: DateOrder | None = option(None, "Of day, month and year, where the dates do not show it.")
    event_column: Text | None = option(None, "How follow-up ended.  [default: efs]", "NAME")
    events: EventCodes = option(
        (), "The event column's codes for an event. Name their causes if they compete.", "1=relapse,2=nrm"
    )
    censored: EventCodes = option((), "The event column's codes for censoring.", "0")
    competing_column: RepeatedNames = option((), "A column that flags a competing event. Repeatable.", "NAME")
    no_competing_event: bool = option(False, "States that nothing competes with the event.")
    late_events: bool = option(False, "States that the events really end later than censoring does.")
    history: Assignments = option(
        {},
        "An event of the history. Without a flag, the time is blank where it never happened. Repeatable.",
        "NAME=TIME:FLAG",
    )
    never: Codes = option({}, "A code in an event's time that means that it never happened. Repeatable.", "COLUMN=CODE")
    no_later_onset: RepeatedNames = option(
        (), "States that an event cannot come after the time up to which it was looked for. Repeatable.", "EVENT"
    )
    outcome: RepeatedNames = option(
        (),
        "What to predict, from the history: all, os, dfs, relapse, nrm, grfs, or events as in NAME=cgvhd+death. The "
        "first is the main one. Repeatable.",
        "all",
    )
    group_column: Text | None = option(None, "The groups to report on.  [default: race_group]", "NAME")
    missing: Codes = option(
        {}, "A code that means unknown. The column * is every feature of at most 20 values. Repeatable.", "COLUMN=CODE"
    )


class KindOptions(Record):
    """Which features are categories, and which quantities. It can be said in training, or later of a model."""

    as_label: Names = option((), "Features that are categories, whatever they hold.", "A,B")
    as_number: Names = option((), "Features that are quantities or ordered scales, and not codes.", "A,B")


class MeasurementLayout(Record):
    """Where a table of measurements holds what. A later one is read as in training, unless this says otherwise."""

    measurement_time: Text | None = option(
        None, "When each was taken: the time from the transplant, or a date.  [default: time]", "COLUMN"
    )
    measurement_name: Text | None = option(None, "With one result in a row: which value it is.", "COLUMN")
    measurement_value: Text | None = option(None, "With one result in a row: the result.", "COLUMN")


class StudyOptions(MeasurementLayout, KindOptions, OutcomeOptions):
    """All that the user says about the training table."""

    features: Annotated[Names, Field(min_length=1)] | None = option(
        None, "Columns to learn from.  [default: the competition's 57]", "A,B,C"
    )
    allow_leaky: Names = option((), "Columns to accept though they seem to come from after the transplant.", "A,B")
    group_as_feature: bool = option(True, "Whether the group column may be a feature. It is reported on either way.")
    time_unit: TimeUnit | None = option(None, "The unit of the time column.")
    horizons: Horizons | None = option(
        None, "Times at which to give probabilities. Bare numbers are in the time column's unit.", "100d,6m,1y"
    )
    entry: Time | None = option(
        None, "The cohort is those still free of the outcome then. 0: all were followed from the transplant.", "12m"
    )
    landmarks: Horizons = option(
        (), "Also learn the prognosis on later days, and validate it at each of these.", "100d,1y"
    )
    measured: Names = option((), "The measured values to learn from.  [default: all that change]", "A,B")
    one_unit: Names = option((), "States that each of these values is in one unit, though it looks like two.", "A,B")
    outcome_name: Text | None = option(None, "What the report calls the outcome, such as 'overall survival'.", "TEXT")
    description: Text | None = option(
        None, "A sentence on who the patients are, for the report's first screen.", "TEXT"
    )
    where: Conditions = option((), "Keep the rows that meet this, such as 'yeartx>=2012'. Repeatable.", "CONDITION")
    test_where: Conditions = option(
        (), "Hold back the rows that meet this, for external validation. Repeatable.", "CONDITION"
    )
    fold_by: Text | None = option(None, "Keep each value of this column, such as a centre, within one fold.", "NAME")
    compare_with: Names = option((), "Columns that hold established scores, to compare the model with.", "A,B")
    subgroups: Names = option((), "More columns to report performance by.", "A,B")
    centre_column: Text | None = option(
        None, "Validate by centre, and compare each centre's outcome with what its patients predict.", "NAME"
    )
    reference: Assignments = option(
        {}, "A feature's reference level in the hazard ratios, by code or label. Repeatable.", "COLUMN=LEVEL"
    )
    cut: Assignments = option(
        {}, "Bands of a quantity, for the hazard ratios, Table 1 and subgroups. Repeatable.", "age=40,60"
    )
    exact_counts: bool = option(False, "No disclosure control. The report then says that it is not for sharing.")


class MethodOptions(Record):
    """How to train. None leaves the choice to the preset."""

    preset: Preset = option("standard", "The members, and how they are combined.")
    folds: Whole | None = option(None, "Cross-validation folds.  [default: the preset's]", "N", ge=2, le=100)
    repeats: Whole | None = option(None, "Fits per member and fold.  [default: the preset's]", "N", ge=1, le=100)
    seed: Whole = option(42, "Seeds the folds and every fit.", "N", ge=0, lt=2**32)
    device: Device | None = option(None, "For all members that can use a GPU.")
    # A field without a description has no flag.
    combiner: Method | None = None
    members: dict[str, dict[str, Any]] = {}  # by name: changes to the preset's members, and new ones
