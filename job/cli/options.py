"""Flags, made from the fields of settings.

None has a default here. A flag that is not given arrives as None or empty, so that the variables, the file and the
preset can fill it in. The values arrive as text, and the settings check them.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from hct.record import Record
from job.cli.logs import configure_logging
from job.config.settings import flag, is_repeatable

Command = TypeVar("Command", bound=Callable[..., Any])


def flags_of(*kinds: type[Record]) -> Callable[[Command], Command]:
    """Give a command a flag for each described field. `job.config.sources` turns the arguments back into settings."""

    def add(command: Command) -> Command:
        for key, field in reversed([item for kind in kinds for item in kind.model_fields.items()]):
            if field.description:
                command = _option(key, field)(command)
        return command

    return add


def _option(key: str, field: FieldInfo) -> Callable[[Command], Command]:
    if field.annotation is bool:
        name = f"{flag(key)}/{flag(f'no_{key}')}" if field.default else flag(key)
        return click.option(name, key, is_flag=True, default=None, help=field.description)
    choices = _choices(field.annotation)
    shown_default = f"  [default: {field.default}]" if field.default else ""
    return click.option(
        flag(key),
        key,
        type=click.Choice(choices, case_sensitive=False) if choices else str,
        metavar=(field.examples or [""])[0] or None,
        multiple=is_repeatable(field.rebuild_annotation()),
        help=f"{field.description}{shown_default}",
        callback=_log_as if key == "log_format" else None,
    )


def _choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _log_as(context: click.Context, option: click.Parameter, log_format: str | None) -> str | None:
    """Takes effect at once, so that an error in the other settings comes in this format too."""
    if log_format:
        configure_logging(log_format)
    return log_format
