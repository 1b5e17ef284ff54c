"""Where settings come from. Flags win, then HCT_* variables, then the configuration file."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import ValidationError

from hct.cohort.spelling import quoted
from hct.errors import InputError
from hct.options import OutcomeOptions
from hct.presets import make_spec
from hct.record import Record, invalid, unknown
from job.config.settings import BACKSLASHES, Settings, flag, variable
from job.store.storage import read_bytes, redact

R = TypeVar("R", bound=Record)

_DEMO = {"preset": "fast", "outcome": "os,dfs,relapse,nrm", "landmarks": "100d"}  # unless they are given
_DEMO_FOLDS = 3  # unless a preset is given, which brings its own

# Settings that exclude each other.
_RIVALS = (
    ("demo", "train"),
    ("demo", "test"),
    ("demo", "measurements"),
    ("demo", "test_measurements"),
    ("fold_file", "folds"),
    ("time_column", "start_column"),
    ("time_column", "end_column"),
    ("outcome", "event_column"),
    ("competing_column", "no_competing_event"),
)


@dataclass(frozen=True)
class _Layer:
    """Unchecked values from one source."""

    source: str  # "flags", "variables", or the name of a file
    values: dict[str, Any]

    def spell(self, key: str) -> str:
        """The setting as the user wrote it."""
        if self.source == "flags":
            return flag(key)
        return variable(key) if self.source == "variables" else f"{key} in {self.source}"


def load_settings(flags: Mapping[str, object]) -> Settings:
    """`flags` are a command's keyword arguments, in which None and () mean not given."""
    layers = [_variables(), _flags(flags)]
    if configs := [layer.values["config"] for layer in layers if "config" in layer.values]:
        layers.insert(0, _file(redact(configs[-1]), read_bytes(configs[-1])))
    settings = _validate(Settings, _merge(layers), layers)
    try:
        make_spec(settings)
    except InputError as error:  # only a file can change the members
        raise InputError(f"{layers[0].source}: {error}") from error
    return settings


def from_flags(kind: type[R], flags: Mapping[str, object]) -> R:
    """The settings of one kind, for a command that takes them as flags only."""
    layer = _flags({key: value for key, value in flags.items() if key in kind.model_fields})
    return _validate(kind, layer.values, [layer])


def read_config(url: str) -> dict[str, Any]:
    """A configuration file's own values, unchecked."""
    return _file(redact(url), read_bytes(url)).values


def _flags(flags: Mapping[str, object]) -> _Layer:
    return _Layer("flags", {key: value for key, value in flags.items() if value not in (None, ())})


def _variables() -> _Layer:
    known = {variable(key): key for key in Settings.model_fields if key != "members"}
    for name in os.environ:
        # Other programs and Kubernetes (HCT_JOB_PORT) share the prefix, so only a near miss is taken for a mistake.
        is_other = name.startswith("HCT_") and name not in known
        if is_other and (close := get_close_matches(name[4:].lower(), known.values(), n=1, cutoff=0.8)):
            raise InputError(f"Unknown variable {name}. Did you mean {variable(close[0])}? If not, unset it.")
    return _Layer("variables", {key: os.environ[name] for name, key in known.items() if os.environ.get(name)})


def _file(name: str, data: bytes) -> _Layer:
    try:
        table = tomllib.loads(text := data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name} is not valid TOML: {error}.{_faulty_line(text, error)}") from error
    known = Settings.model_fields.keys() - {"config"}
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = written.replace("-", "_")  # as the flags spell it
        if key not in known:
            raise unknown(written, name, known)
        if key in values:
            raise InputError(f"{name} sets {key} twice. Keep one.")
        values[key] = value
    _check_members(values.get("members", {}), name)
    return _Layer(name, values)


def _check_members(members: object, name: str) -> None:
    if not isinstance(members, dict) or not all(isinstance(table, dict) for table in members.values()):
        raise InputError(f"members in {name}: write each member as a [members.NAME] table.")
    for member, table in members.items():
        for key in table.keys() - {"device", "repeats"}:  # a member has these too
            if key.replace("-", "_") in Settings.model_fields:
                raise InputError(
                    f"{key} is a setting of the run, but lies in [members.{member}] of {name}. "
                    "Move it above every [table]."
                )


def _faulty_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line itself, since TOML's message does not show a curly quote or an invisible character."""
    found = re.search(r"at line (\d+)", str(error))
    line = redact(text.split("\n")[int(found[1]) - 1 if found else -1].strip(" \r"))
    advice = BACKSLASHES if "\\" in line else "Text needs straight quotes, and a number a decimal point."
    return f" The line is {quoted(line)}. {advice}" if line else ""


def _merge(layers: list[_Layer]) -> dict[str, Any]:
    """Later layers win: also over a rival setting, as --demo does over HCT_TRAIN."""
    merged: dict[str, Any] = {}
    missing: dict[str, tuple[str, ...]] = {}
    for layer in layers:
        given = {key for key, value in layer.values.items() if _is_on(value)}
        for key, rival in (*_RIVALS, *(pair[::-1] for pair in _RIVALS)):
            if {key, rival} <= given:
                raise InputError(f"{layer.spell(key)} and {layer.spell(rival)} exclude each other. Give one.")
            if key in given:
                merged.pop(rival, None)
        merged |= layer.values
        missing |= _validate(OutcomeOptions, {"missing": layer.values.get("missing", ())}, [layer]).missing
    if _is_on(merged.get("demo", False)):
        merged = _DEMO | ({} if merged.keys() & {"preset", "fold_file"} else {"folds": _DEMO_FOLDS}) | merged
    return merged | {"missing": missing}


def _is_on(value: object) -> bool:
    return str(value).lower() not in ("false", "0", "no", "off", "f", "n", "[]")


def _validate(kind: type[R], values: Mapping[str, Any], layers: list[_Layer]) -> R:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        raise invalid(next(layer.spell(key) for layer in reversed(layers) if key in layer.values), problem) from error
