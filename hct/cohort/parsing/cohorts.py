"""The training table sets the study, and every later table is read by it."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Texts
from hct.cohort import Cohort, Feature, Outcomes, Patients, Study
from hct.cohort.horizons import choose_horizons
from hct.cohort.parsing.columns import choose_features, find_roles, keys, missing_codes, study_columns
from hct.cohort.parsing.limits import MAX_GROUPS, MAX_LEVELS
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.parsing.values import read_events, read_groups, read_ids, read_labels, read_times
from hct.cohort.study import EVERYONE
from hct.errors import InputError
from hct.options import StudyOptions

FREE_TEXT_LEVELS = 50  # more labels than this, most of them used once, are names, dates or notes


def parse_cohort(table: Table, columns: StudyOptions) -> Cohort:
    """The patients whose time and event are known. Raises InputError for anything that could be misread."""
    roles = find_roles(table, columns)
    names = choose_features(table, columns, roles)
    ids = read_ids(table, roles.id_column)
    outcomes, kept = read_outcomes(table, roles)
    require_events(table, roles, outcomes)

    labelled = keys(columns.as_label)
    values = {
        name: _first_reading(table.cells(name), missing_codes(roles, name), name_key(name) in labelled)
        for name in names
    }
    patients = Patients(ids, pd.DataFrame(values), group_names(table, roles)).take(kept)
    groups = sorted(set(patients.groups))
    if roles.group_column and len(groups) > MAX_GROUPS:
        raise table.cells(roles.group_column).error(
            f"{len(groups):,} groups, and the limit is {MAX_GROUPS}. Merge some, or choose another --group-column."
        )

    features = tuple(
        Feature(name=name, kind="label" if isinstance(column, pd.Categorical) else "number")
        for name, column in values.items()
    )
    horizons = choose_horizons(outcomes, columns.horizons, columns.time_unit)
    study = roles.model_copy(update={"features": features, "groups": tuple(groups), "horizons": horizons})
    study = study.model_copy(update={"time_unit": columns.time_unit})
    codes = {name: missing_codes(study, name) for name in study_columns(study)}
    study = study.model_copy(update={"missing": {name: found for name, found in codes.items() if found}})
    return _cohort(table, study, patients, outcomes)


def parse_patients(table: Table, study: Study, group_required: bool = True) -> Patients:
    """Every row, in order. Without `group_required`, a table that has no group column is one group."""
    needed = [feature.name for feature in study.features]
    if study.group_column and group_required and name_key(study.group_column) not in keys(needed):
        needed.append(study.group_column)
    table.require(needed, "The model was trained with it; add it, with blanks where the value is unknown.")
    if not len(table):
        raise InputError(f"{table.name} has no patients.")
    values: dict[str, Floats | pd.Categorical] = {}
    for feature in study.features:
        cells, missing = table.cells(feature.name), missing_codes(study, feature.name)
        is_label = feature.kind == "label"
        values[feature.name] = read_labels(cells, missing) if is_label else read_numbers(cells, missing).numbers()
    return Patients(read_ids(table, study.id_column), pd.DataFrame(values), group_names(table, study))


def parse_external(table: Table, study: Study) -> Cohort | None:
    """A later table's patients with known outcomes. None if there are no such patients."""
    if not (table.has(study.time_column) and table.has(study.event_column)):
        return None
    outcomes, kept = read_outcomes(table, study)
    if not kept.any():
        return None
    return _cohort(table, study, parse_patients(table, study).take(kept), outcomes)


def read_outcomes(table: Table, study: Study) -> tuple[Outcomes, Bools]:
    """The known outcomes, and which rows have one."""
    time = read_times(table.cells(study.time_column), missing_codes(study, study.time_column))
    event = read_events(table.cells(study.event_column), missing_codes(study, study.event_column))
    kept = ~np.isnan(time) & ~np.isnan(event)
    return Outcomes(time[kept], event[kept] == 1), kept


def require_events(table: Table, study: Study, outcomes: Outcomes) -> None:
    if not len(outcomes):
        raise InputError(
            f"{table.name} has no patient with both a time ({quoted(study.time_column)}) and an event "
            f"({quoted(study.event_column)})."
        )
    if not outcomes.event.any():
        raise table.cells(study.event_column).error(
            f"no events among {len(outcomes):,} patients. Check --event-column: 1 is an event and 0 is censoring."
        )


def group_names(table: Table, study: Study) -> Texts:
    if study.group_column is None or not table.has(study.group_column):
        return np.full(len(table), EVERYONE, dtype=object)
    return read_groups(table.cells(study.group_column), missing_codes(study, study.group_column), study.groups)


def _cohort(table: Table, study: Study, patients: Patients, outcomes: Outcomes) -> Cohort:
    used = keys(study_columns(study))
    unused = tuple(name for name in table.names if name and name_key(name) not in used)
    if left_out := len(table) - len(outcomes):
        labels = patients.features.select_dtypes("category")
        trimmed = patients.features.copy()
        for name in labels.columns:
            trimmed[name] = labels[name].cat.remove_unused_categories()
        patients = replace(patients, features=trimmed)
    return Cohort(study, patients, outcomes, left_out, unused)


def _first_reading(cells: Cells, missing: tuple[str, ...], as_label: bool) -> Floats | pd.Categorical:
    """Read a feature of the training table, deciding whether it holds numbers or labels."""
    option = f"--as-label {shlex.quote(cells.name)}"
    if not as_label and (reading := read_numbers(cells, missing)).is_numeric():
        return reading.numbers(f" If the column holds categories, pass {option}.")
    labels = read_labels(cells, missing)
    levels = len(labels.categories)
    if levels > MAX_LEVELS:
        raise cells.error(
            f"{levels:,} different labels, such as {quoted(labels.categories[0])}, and the limit is {MAX_LEVELS:,}. "
            "Turn them into plain numbers or fewer labels, or leave the column out of --features."
        )
    if not as_label and levels > max(FREE_TEXT_LEVELS, (labels.codes >= 0).sum() / 2):
        raise cells.error(
            f"most patients have a label of their own, such as {quoted(labels.categories[0])}. Turn dates or "
            f"measurements into plain numbers, leave the column out of --features, or pass {option}."
        )
    return labels
