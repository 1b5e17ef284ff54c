"""What a user can say about a study and about the method.

Each option is declared here once, as a field. The job derives its flag, variable and file key from the field, and takes
the help from its description and the placeholder from its example. This module loads no numerical library.
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hct.record import Record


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


def option(default: Any, description: str, example: str = "", **checks: Any) -> Any:
    return Field(default, description=description, examples=[example], **checks)


Text = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Text, ...], BeforeValidator(_split)]
Whole = Annotated[int, BeforeValidator(_refuse_bool)]
Number = Annotated[float, BeforeValidator(_refuse_bool)]
Codes = Annotated[dict[str, tuple[str, ...]], BeforeValidator(_codes_by_column), Repeatable]
Horizons = Annotated[tuple[Annotated[Number, Field(gt=0)], ...], BeforeValidator(_split)]

Preset = Literal["mlp", "factorized", "fast", "standard", "best"]
Method = Literal["formula", "stacker"]
Device = Literal["auto", "cpu", "gpu"]


class OutcomeOptions(Record):
    """Which columns hold the ID, the outcome and the group. The default ID and group columns may be absent."""

    id_column: Text | None = option(None, "The patient's ID.  [default: ID]", "NAME")
    time_column: Text | None = option(None, "The time to the event or to censoring.  [default: efs_time]", "NAME")
    event_column: Text | None = option(None, "Whether follow-up ended in an event.  [default: efs]", "NAME")
    group_column: Text | None = option(None, "The groups to report on.  [default: race_group]", "NAME")
    missing: Codes = option({}, "A code that means unknown. Repeatable.", "COLUMN=CODE")


class KindOptions(Record):
    """Which features are categories. It can be said in training, or later of a model that was not told."""

    as_label: Names = option((), "Features that are categories, whatever they hold.", "A,B")


class StudyOptions(KindOptions, OutcomeOptions):
    """All that the user says about the training table."""

    features: Annotated[Names, Field(min_length=1)] | None = option(
        None, "Columns to learn from.  [default: the competition's 57]", "A,B,C"
    )
    allow_leaky: Names = option((), "Features to accept though they nearly give away the outcome.", "A,B")
    group_as_feature: bool = option(True, "Whether the group column may be a feature. It is reported on either way.")
    horizons: Horizons | None = option(None, "Times at which to give probabilities.", "6,12,24")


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
