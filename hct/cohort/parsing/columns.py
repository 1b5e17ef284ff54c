"""Which column plays which part."""

import logging
from collections.abc import Iterable

from hct.cohort import Study, conventions
from hct.cohort.competition import EVENT_COLUMN, GROUP_COLUMN, ID_COLUMN, KNOWN_FEATURES, TIME_COLUMN
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.unknowns import EVERY_COLUMN
from hct.cohort.study import Dates, Source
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
        *(features or KNOWN_FEATURES),
    )


def outcome_columns(study: Study) -> tuple[str, ...]:
    """The columns that a table needs for its outcomes to be read."""
    start = [study.dates.start_column] if study.dates else []
    return (*start, study.time_column, study.event_column, *study.competing_columns)


def study_columns(study: Study) -> tuple[str, ...]:
    """Every column that a study reads, apart from those that only select rows."""
    roles = (study.id_column, *outcome_columns(study), study.group_column, study.cluster_column)
    described = (*study.features, *study.established, *study.subgroups)
    return (*filter(None, roles), *(feature.name for feature in described))


def keys(names: Iterable[str]) -> set[str]:
    return set(map(name_key, names))


def find_roles(table: Table, options: OutcomeOptions) -> Study:
    """A study with the columns of the ID, the outcome and the group, and nothing else yet."""
    event, dates = options.event_column or EVENT_COLUMN, _dates(options)
    own_time = (
        None if table.has(TIME_COLUMN) else next(filter(table.has, conventions.time_columns(name_key(event))), None)
    )
    time = options.time_column or options.end_column or own_time or TIME_COLUMN
    roles = {
        "id_column": options.id_column,
        "start_column": options.start_column,
        "end_column" if dates else "time_column": time,
        "event_column": event,
        "group_column": options.group_column,
    }
    absent = {setting(option): name for option, name in roles.items() if name and not table.has(name)}
    table.require(list(absent.values()), f"Name the right one with {' and '.join(absent)}.")
    table.require(options.competing_column, f"Correct the name given to {setting('competing_column')}.")
    coded = [name for name in options.missing if name != EVERY_COLUMN]
    table.require(coded, f"Correct the name given to {setting('missing')}.")

    group = options.group_column or (GROUP_COLUMN if table.has(GROUP_COLUMN) else None)
    parts = (options.id_column or ID_COLUMN, options.start_column, time, event, *options.competing_column, group)
    names = list(filter(None, parts))
    if len(keys(names)) < len(names):
        raise InputError(f"The ID, time, events and group must be different columns, but they are {', '.join(names)}.")
    given = {
        "id_column": options.id_column,
        "time_column": options.time_column or dates,
        "event_column": options.event_column,
        "group_column": options.group_column,
    }
    sources: dict[str, Source] = {field: "option" if value else "convention" for field, value in given.items()}
    if dates:
        sources["dates"] = "option" if dates.order else "values"
    return Study(
        id_column=names[0],
        time_column=time,
        dates=dates,
        event_column=event,
        group_column=group,
        features=(),
        sources=sources,
    )


def _dates(options: OutcomeOptions) -> Dates | None:
    if not (options.start_column or options.end_column):
        return None
    if options.time_column or not (options.start_column and options.end_column):
        raise InputError(
            f"Give follow-up either as {setting('time_column')}, or as both {setting('start_column')} and "
            f"{setting('end_column')}."
        )
    return Dates(start_column=options.start_column, end_column=options.end_column, order=options.date_order)


def choose_features(table: Table, options: StudyOptions, study: Study) -> list[str]:
    """The features that were asked for, or else the competition's. Any other column could be an outcome."""
    reserved = keys((study.id_column, *outcome_columns(study)))
    group = keys(filter(None, [study.group_column]))
    for option in ("allow_leaky", "as_label", "as_number"):
        table.require(getattr(options, option), f"Correct the name given to {setting(option)}.")
    if both := [name for name in options.as_label if name_key(name) in keys(options.as_number)]:
        raise InputError(f"{quoted(both[0])} is in both {setting('as_label')} and {setting('as_number')}. Choose one.")
    if options.features is None:
        names = _known_features(table, reserved, group)
    else:
        names = baseline_columns(table, study, options.features, "features")
    names = [name for name in names if options.group_as_feature or name_key(name) not in group]
    if not names:
        raise InputError(f"{table.name}: no feature is left to learn from. List some with {setting('features')}.")
    return names


def baseline_columns(table: Table, study: Study, asked: Iterable[str], option: str) -> list[str]:
    """The columns that an option lists, each of them once."""
    names = list({name_key(name): name.strip() for name in asked}.values())
    table.require(names, f"Correct the list given to {setting(option)}.")
    if forbidden := [name for name in names if name_key(name) in keys((study.id_column, *outcome_columns(study)))]:
        raise InputError(
            f"{table.name}: {', '.join(map(quoted, forbidden))} cannot be a feature, because the ID, the time and "
            f"the events never are. Remove it from {setting(option)}."
        )
    return names


def _known_features(table: Table, reserved: set[str], group: set[str]) -> list[str]:
    names = [name for name in KNOWN_FEATURES if table.has(name) and name_key(name) not in reserved]
    if not keys(names) - group:
        others = [name for name in table.names if name and name_key(name) not in reserved]
        baseline = [name for name in others if not conventions.is_after_transplant(name_key(name))]
        raise InputError(
            f"{table.name} has none of the competition's features, so list yours. From the list below, delete "
            "identifiers and everything that was not known on the day of the transplant, such as other outcomes.\n"
            f"{setting('features', ','.join(baseline))}"
        )
    if absent := [name for name in KNOWN_FEATURES if not table.has(name)]:
        shown = f"it lacks {', '.join(absent)}" if len(absent) < len(names) else ", ".join(names)
        log.warning(
            "%s has %d of the competition's %d features (%s). Only those are used; %s chooses others.",
            table.name, len(names), len(KNOWN_FEATURES), shown, setting("features"),
        )  # fmt: skip
    return names
