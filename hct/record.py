"""The base of everything that is stored as JSON or read from a configuration file, and its errors in words."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict

from hct.errors import InputError


class Record(BaseModel):
    """Immutable and validated. Unknown keys and non-finite numbers are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def invalid(where: str, problem: Mapping[str, Any]) -> InputError:
    """One entry of pydantic's `ValidationError.errors()`, about the setting that the user wrote as `where`."""
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    reason = "should be a list" if problem["type"] == "tuple_type" else reason
    reason = f"give at most {problem['ctx']['max_length']}" if problem["type"] == "too_long" else reason
    value = "" if isinstance(problem["input"], dict) else f" is {problem['input']!r}"
    return InputError(f"{where}{value}: {reason}.")


def unknown(key: str, where: str, known: Collection[str]) -> InputError:
    close = get_close_matches(key.lower(), known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(sorted(known))}."
    return InputError(f"Unknown setting {key!r} in {where}. {advice}")
