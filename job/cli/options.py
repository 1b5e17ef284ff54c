"""Flags, made from the fields of settings.

None has a default here. A flag that is not given arrives as None or empty, so that the variables, the file and the
preset can fill it in. The values arrive as text, and the settings check them.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from hct.record import Record
from job.cli.logs import configure_logging
from job.config.settings import flag, is_repeatable
from job.store.redaction import redact

_HEADINGS = {
    "Files": "train test dictionary fold_file output config demo encoding",
    "The outcome": (
        "time_column event_column events censored competing_column no_competing_event late_events outcome_name"
    ),
    "The history": "history never no_later_onset outcome landmarks entry",
    "Measurements": (
        "measurements test_measurements measurement_time measurement_name measurement_value measured one_unit"
    ),
    "Times": "time_unit horizons start_column end_column date_order",
    "Patients and features": (
        "id_column features where missing as_number as_label allow_leaky group_column group_as_feature"
    ),
    "Validation": "test_where fold_by centre_column compare_with subgroups",
    "The report": "description reference cut exact_counts",
    "The method": "preset folds repeats seed device",
    "Running": "local workers gpu_fraction resource_wait run_id min_score keep log_format",
}

Command = TypeVar("Command", bound=Callable[..., Any])


def flags_of(*kinds: type[Record]) -> Callable[[Command], Command]:
    """Give a command a flag for each described field. `job.config.sources` turns the arguments back into settings."""

    def add(command: Command) -> Command:
        for key, field in reversed([item for kind in kinds for item in kind.model_fields.items()]):
            if field.description:
                command = _option(key, field)(command)
        return command

    return add


def command_line(name: str, given: Mapping[str, str | bool | tuple[str, ...] | None]) -> str:
    """A command as it could be typed again, without any credentials that its URLs hold."""
    words = ["hct-job", name]
    for key, values in given.items():
        if isinstance(values, bool):
            if values:
                words.append(flag(key))
            continue
        for value in [values] if isinstance(values, str) else values or ():
            words += [flag(key), redact(value)]
    return shlex.join(words)


def refuse_repeats(command: click.Command, words: list[str], parent: click.Context) -> None:
    """Of an option that takes one value, click would keep the last and drop the others in silence."""
    # Any other mistake is left for the command's own parsing to report.
    context = click.Context(command, parent, command.name, resilient_parsing=True)
    _, _, given = command.make_parser(context).parse_args(list(words))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise click.UsageError(
                f"{option.opts[0]} is given {times} times. Give it once; if it takes a list, join that with commas.",
                context,
            )


class Grouped(click.Command):
    """A command whose help lists its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = {param.name: record for param in self.get_params(ctx) if (record := param.get_help_record(ctx))}
        for heading, names in _HEADINGS.items():
            if records := [options.pop(name) for name in names.split() if name in options]:
                with formatter.section(heading):
                    formatter.write_dl(records)
        with formatter.section("Other options"):
            formatter.write_dl(list(options.values()))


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
