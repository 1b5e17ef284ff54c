"""Everything that `run` is told.

A setting is one field, here or in `hct.options`. Its flag, variable and file key come from its name. Its type says
whether it is a URL, which is masked wherever it is shown. Its class says how it counts in a run's identity.
"""

import re
import shlex
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, JsonValue

from hct.options import (
    Conditions,
    MeasurementLayout,
    MethodOptions,
    Names,
    Number,
    Repeatable,
    StudyOptions,
    Text,
    Time,
    Whole,
    option,
)
from hct.record import Record
from job.store.redaction import redact

BACKSLASHES = "In TOML, write a path with backslashes in single quotes."
_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def _run_name(name: str) -> str:
    if not _SAFE_NAME.fullmatch(name) or name.lower() == "latest.json":
        raise ValueError("use up to 100 letters, digits, '.', '_' and '-', starting with a letter or digit")
    return name


def _refuse_control_characters(url: str) -> str:
    if re.search(r"[\x00-\x1f]", url):
        raise ValueError(f"holds a control character. {BACKSLASHES}")
    return url


_IS_URL = AfterValidator(_refuse_control_characters)
Url = Annotated[Text, _IS_URL]
RunName = Annotated[str, AfterValidator(_run_name)]


class InputFiles(Record):
    """The files that a run reads. Their contents are part of its identity, and their URLs are not."""

    train: Url | None = option(None, "Patients with outcomes.", "URL")
    test: Url | None = option(None, "Patients to predict.", "URL")
    measurements: Url | None = option(None, "Repeated measurements of the patients, such as laboratory values.", "URL")
    test_measurements: Url | None = option(None, "Those of the patients to predict.", "URL")
    fold_file: Url | None = option(None, "A table of ID and fold, in place of --folds.", "URL")
    dictionary: Url | None = option(
        None, "The data dictionary: descriptions, kinds, labels and codes for unknown.", "URL"
    )


class Reading(Record):
    """How files become tables. Every command that reads a table takes these."""

    encoding: Text = option("utf-8", "Of text tables, such as windows-1252 or utf-16.", "NAME")


class Measured(MeasurementLayout):
    """The measurements of a later table's patients."""

    measurements: Url | None = option(None, "Their repeated measurements, for a model that learned from some.", "URL")


class Selecting(Record):
    """Which patients of a later table to use, and how to group them."""

    where: Conditions = option((), "Keep the rows that meet this, such as 'yeartx>=2016'. Repeatable.", "CONDITION")
    subgroups: Names = option((), "More columns to report performance by, beside the run's own.", "A,B")
    description: Text | None = option(
        None, "A sentence on who the patients are, for the report's first screen.", "TEXT"
    )
    exact_counts: bool = option(False, "No disclosure control. The report then says that it is not for sharing.")


class Evaluating(Selecting):
    centre_column: Text | None = option(None, "Compare each centre's outcome with what its patients predict.", "NAME")
    at: Time | None = option(None, "Validate the prognosis on this day, in place of the run's landmarks.", "100d")


class Recalibrating(Selecting, Reading):
    run_id: RunName | None = option(None, "The new run's name.  [default: from its parent and its input]", "NAME")


class Analysis(StudyOptions, Reading):
    """What is analysed. These values are part of a run's identity, beside the method."""

    demo: bool = option(False, "Use synthetic patients in place of --train and --test, and the preset fast.")


class Operation(Record):
    """Where and how a run is carried out. None of this changes its results or its identity."""

    config: Url | None = option(None, "Settings in TOML. Flags win, then HCT_* variables, then this.", "FILE")
    output: Url = option("./runs", "The folder of runs.", "URL")
    run_id: RunName | None = option(None, "The run's name.  [default: from the inputs and settings]", "NAME")
    min_score: Number | None = option(None, "Below this score, exit 3 and leave latest.json.", "X", ge=0, le=1)
    keep: Whole | None = option(None, "Afterwards, delete old runs as `prune --keep N` does.", "N", ge=1)
    local: bool = option(False, "Use this machine alone.")
    workers: Whole | None = option(
        None, "The most actors at once.  [default: all that fit; none for a small local run]", "N", ge=1
    )
    gpu_fraction: Number = option(0.25, "Each GPU actor's share of a GPU.", "X", ge=0.01, le=1)
    resource_wait: Number = option(600.0, "How long to wait for nodes.", "SECONDS", gt=0)
    log_format: Literal["text", "json"] = option("text", "Of the log and the result.")


class Settings(Operation, MethodOptions, Analysis, InputFiles):
    """docs/running.md describes each field."""

    @classmethod
    def urls(cls) -> list[str]:
        """The settings that hold a path or a URL."""
        return [name for name, field in cls.model_fields.items() if has_marker(field.rebuild_annotation(), _IS_URL)]

    def masked(self) -> dict[str, JsonValue]:
        """All values, without credentials."""
        values = self.model_dump(mode="json")
        return values | {key: redact(values[key]) for key in self.urls() if values[key]}

    def command_line(self) -> str:
        """A command with the same settings, wherever they came from. Those without a flag are left to --config."""
        words = ["hct-job", "run"]
        values = self.masked()
        for key, field in type(self).model_fields.items():
            if field.description and (values[key] != _as_json(field.default) or key in ("preset", "seed")):
                words += _as_words(key, values[key], is_repeatable(field.rebuild_annotation()))
        return shlex.join(words)


def has_marker(annotation: object, marker: object) -> bool:
    """Whether `Annotated` attaches the marker to this type, or to one of its parts."""
    return annotation is marker or any(has_marker(part, marker) for part in get_args(annotation))


def is_repeatable(annotation: object) -> bool:
    return has_marker(annotation, Repeatable)


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def variable(key: str) -> str:
    return f"HCT_{key.upper()}"


def as_flag(key: str, value: str | None) -> str:
    """How the job's messages name a setting: see `hct.errors.spelled`."""
    return flag(key) if value is None else f"{flag(key)} {shlex.quote(value)}"


def _as_json(default: object) -> object:
    return list(default) if isinstance(default, tuple) else default


def _as_words(key: str, value: JsonValue, repeatable: bool) -> list[str]:
    if isinstance(value, bool):
        return [flag(key if value else f"no_{key}")]
    if isinstance(value, dict):
        listed = {name: given if isinstance(given, list) else [given] for name, given in value.items()}
        value = [f"{name}={entry}" for name, entries in listed.items() for entry in entries]
    entries = list(map(str, value)) if isinstance(value, list) else [str(value)]
    return [word for entry in (entries if repeatable else [",".join(entries)]) for word in (flag(key), entry)]
