"""Which column plays which part."""

import logging
from collections.abc import Collection, Iterable

from hct.cohort.conventions import EVENT_COLUMN, GROUP_COLUMN, ID_COLUMN, KNOWN_FEATURES, TIME_COLUMN
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.unknowns import EVERY_COLUMN
from hct.cohort.spelling import keys, name_key, quoted
from hct.errors import InputError, setting
from hct.options import OutcomeOptions, StudyOptions

log = logging.getLogger(__name__)


def expected_columns(options: OutcomeOptions) -> tuple[str, ...]:
    """Names that the header row is likely to hold."""
    features = options.features if isinstance(options, StudyOptions) else None
    return (
        options.id_column or ID_COLUMN,
        options.time_column or options.end_column or TIME_COLUMN,
        options.event_column or EVENT_COLUMN,
        options.group_column or GROUP_COLUMN,
        *(name for columns in options.history.values() for name in columns.partition("=")[0].split(":")),
        *(features or KNOWN_FEATURES),
    )


def require_named(table: Table, **columns: str | None) -> None:
    """The columns that these options name."""
    absent = {setting(option): name for option, name in columns.items() if name and not table.has(name)}
    table.require(list(absent.values()), f"Name the right one with {' and '.join(absent)}.")


def id_and_group(table: Table, options: OutcomeOptions) -> tuple[str, str | None]:
    require_named(table, id_column=options.id_column, group_column=options.group_column)
    coded = [name for name in options.missing if name != EVERY_COLUMN]
    table.require(coded, f"Correct the name given to {setting('missing')}.")
    return options.id_column or ID_COLUMN, options.group_column or (GROUP_COLUMN if table.has(GROUP_COLUMN) else None)


def refuse_shared(*names: str | None) -> None:
    if len(keys(given := list(filter(None, names)))) < len(given):
        raise InputError(f"The ID, time, events and group must be different columns, but they are {', '.join(given)}.")


def choose_features(
    table: Table, options: StudyOptions, reserved: set[str], group: str | None, events: Collection[str]
) -> list[str]:
    """The features that were asked for, apart from these events, or else the competition's. There may be none."""
    for option in ("allow_leaky", "as_label", "as_number"):
        table.require(getattr(options, option), f"Correct the name given to {setting(option)}.")
    if both := [name for name in options.as_label if name_key(name) in keys(options.as_number)]:
        raise InputError(f"{quoted(both[0])} is in both {setting('as_label')} and {setting('as_number')}. Choose one.")
    others = [name for name in options.features or () if name_key(name) not in events]
    groups = keys(filter(None, [group]))
    names = baseline_columns(table, reserved, others, "features") or _known_features(table, reserved, groups, options)
    return [name for name in names if options.group_as_feature or name_key(name) not in groups]


def baseline_columns(table: Table, reserved: set[str], asked: Iterable[str], option: str) -> list[str]:
    """The columns that an option lists, each of them once. `reserved` are the keys of the ID and the outcome."""
    names = list({name_key(name): name.strip() for name in asked}.values())
    table.require(names, f"Correct the list given to {setting(option)}.")
    if forbidden := [name for name in names if name_key(name) in reserved]:
        raise InputError(
            f"{table.name}: {', '.join(map(quoted, forbidden))} cannot be a feature, because the ID, the time and "
            f"the events never are. Remove it from {setting(option)}."
        )
    return names


def _known_features(table: Table, reserved: set[str], groups: set[str], options: StudyOptions) -> list[str]:
    names = [name for name in KNOWN_FEATURES if table.has(name) and name_key(name) not in reserved]
    if options.features or not keys(names) - groups:
        return []
    if absent := [name for name in KNOWN_FEATURES if not table.has(name)]:
        shown = f"it lacks {', '.join(absent)}" if len(absent) < len(names) else ", ".join(names)
        log.warning(
            "%s has %d of the competition's %d features (%s). Only those are used; %s chooses others.",
            table.name, len(names), len(KNOWN_FEATURES), shown, setting("features"),
        )  # fmt: skip
    return names
