"""Which column plays which part."""

import logging
import shlex
from collections.abc import Iterable

from hct.cohort import Study
from hct.cohort.competition import EVENT_COLUMN, GROUP_COLUMN, ID_COLUMN, KNOWN_FEATURES, TIME_COLUMN
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import Table
from hct.errors import InputError
from hct.options import OutcomeOptions, StudyOptions

log = logging.getLogger(__name__)


def expected_columns(options: OutcomeOptions) -> tuple[str, ...]:
    """Names that the header row is likely to hold."""
    features = options.features if isinstance(options, StudyOptions) else None
    return (
        options.id_column or ID_COLUMN,
        options.time_column or TIME_COLUMN,
        options.event_column or EVENT_COLUMN,
        options.group_column or GROUP_COLUMN,
        *(features or KNOWN_FEATURES),
    )


def study_columns(study: Study) -> tuple[str, ...]:
    """Every column that a study reads."""
    roles = (study.id_column, study.time_column, study.event_column, study.group_column)
    return (*filter(None, roles), *(feature.name for feature in study.features))


def keys(names: Iterable[str]) -> set[str]:
    return set(map(name_key, names))


def find_roles(table: Table, columns: OutcomeOptions) -> Study:
    """A study with the ID, time, event and group columns, and no features yet."""
    time, event = columns.time_column or TIME_COLUMN, columns.event_column or EVENT_COLUMN
    roles = {
        "--id-column": columns.id_column,
        "--time-column": time,
        "--event-column": event,
        "--group-column": columns.group_column,
    }
    absent = {option: name for option, name in roles.items() if name and not table.has(name)}
    table.require(list(absent.values()), f"Name the right one with {' and '.join(absent)}.")
    table.require(list(columns.missing), "Correct the name given to --missing.")

    group = columns.group_column or (GROUP_COLUMN if table.has(GROUP_COLUMN) else None)
    names = [columns.id_column or ID_COLUMN, time, event, *([group] if group else [])]
    if len(keys(names)) < len(names):
        raise InputError(f"The ID, time, event and group must be different columns, but they are {', '.join(names)}.")
    return Study(
        id_column=names[0],
        time_column=time,
        event_column=event,
        group_column=group,
        features=(),
        missing=columns.missing,
    )


def missing_codes(study: Study, name: str) -> tuple[str, ...]:
    key = name_key(name)
    return tuple(code for column, codes in study.missing.items() if name_key(column) == key for code in codes)


def choose_features(table: Table, columns: StudyOptions, roles: Study) -> list[str]:
    """The features that were asked for, or else the competition's. Any other column could be an outcome."""
    reserved = keys((roles.id_column, roles.time_column, roles.event_column))
    group = keys(filter(None, [roles.group_column]))
    table.require(columns.allow_leaky, "Correct the name given to --allow-leaky.")
    table.require(columns.as_label, "Correct the name given to --as-label.")
    if columns.features is None:
        names = _known_features(table, reserved, group)
    else:
        names = list({name_key(name): name.strip() for name in columns.features}.values())
        table.require(names, "Correct the list given to --features.")
        if forbidden := [name for name in names if name_key(name) in reserved]:
            raise InputError(
                f"{table.name}: {', '.join(map(quoted, forbidden))} cannot be a feature, because the ID, the time and "
                "the event never are. Remove it from --features."
            )
    names = [name for name in names if columns.group_as_feature or name_key(name) not in group]
    if not names:
        raise InputError(f"{table.name}: no feature is left to learn from. List some with --features.")
    return names


def _known_features(table: Table, reserved: set[str], group: set[str]) -> list[str]:
    names = [name for name in KNOWN_FEATURES if table.has(name) and name_key(name) not in reserved]
    if not keys(names) - group:
        others = [name for name in table.names if name and name_key(name) not in reserved]
        raise InputError(
            f"{table.name} has none of the competition's features, so list yours. From the list below, delete "
            "identifiers and everything that was not known on the day of the transplant, such as other outcomes.\n"
            f"--features {shlex.quote(','.join(others))}"
        )
    if absent := [name for name in KNOWN_FEATURES if not table.has(name)]:
        shown = f"it lacks {', '.join(absent)}" if len(absent) < len(names) else ", ".join(names)
        log.warning(
            "%s has %d of the competition's %d features (%s). Only those are used; --features chooses others.",
            table.name, len(names), len(KNOWN_FEATURES), shown,
        )  # fmt: skip
    return names
