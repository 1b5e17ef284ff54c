"""The training table sets the study, and every later table is read by it."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.cohort import Cohort, Feature, Outcomes, Patients, Study
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.horizons import choose_horizons
from hct.cohort.parsing.columns import (
    baseline_columns,
    choose_features,
    find_roles,
    keys,
    outcome_columns,
    study_columns,
)
from hct.cohort.parsing.conditions import Condition
from hct.cohort.parsing.dates import calendar_years
from hct.cohort.parsing.endpoints import check_outcome, describe_outcome, read_outcomes
from hct.cohort.parsing.features import describe_feature, read_feature, with_spellings
from hct.cohort.parsing.limits import MAX_GROUPS
from hct.cohort.parsing.selection import Selection, condition_codes, later_rows, split_rows
from hct.cohort.parsing.spelling import label_key, name_key, quoted
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import check_unit, describe_unit, follow_up_dates
from hct.cohort.parsing.unknowns import EVERY_COLUMN, codes_for, suspect_codes, unknown_codes
from hct.cohort.parsing.values import read_groups, read_ids, read_labels, row_numbers
from hct.cohort.patients import Repeats, SuspectCode
from hct.cohort.repeats import find_patients
from hct.cohort.study import EVERYONE, FEW_PATIENTS, NOT_RECORDED, Source
from hct.errors import InputError, setting
from hct.options import OutcomeOptions, StudyOptions

UNKNOWN_OUTCOME = "Unknown time or event"
REPEATED = "Repeats of a patient"

log = logging.getLogger(__name__)


def parse_cohort(table: Table, options: StudyOptions) -> Cohort:
    """Describe the study of a training table, and give its patients whose time and event are known.

    Raises InputError for anything that could be misread. Nothing is learned from rows that a condition removes.
    """
    study = find_roles(table, options).model_copy(update={"where": options.where, "test_where": options.test_where})
    selecting = condition_codes(table, study, options.missing)
    rows, _ = split_rows(table, study.model_copy(update={"missing": selecting}))
    study = describe_outcome(rows.table, study, options)
    if study.dates:
        study = study.model_copy(update={"time_unit": options.time_unit})
    names = choose_features(rows.table, options, study)
    ids = read_ids(rows.table, study.id_column)
    outcomes, known = read_outcomes(rows.table, study)
    require_events(table, study, outcomes)
    rows = rows.keep(known, UNKNOWN_OUTCOME)
    check_outcome(rows.table, study, outcomes, options)

    unit, unit_source = describe_unit(rows.table, study, outcomes.time, options)
    study = describe_groups(rows.table, _with_codes(study, selecting), options)
    study, features = _describe_columns(rows.table, study, names, options)
    patients = Patients(ids[known], features, group_names(rows.table, study))
    cohort, rows = _cohort(rows, study, patients, outcomes)

    study = _with_spellings(rows.table, study)
    facts = {
        "time_unit": unit,
        "horizons": choose_horizons(cohort.outcomes, options.horizons, unit),
        "outcome_name": options.outcome_name or study.outcome_name,
        "sources": _sources(study, options) | ({"time_unit": unit_source} if unit else {}),
    }
    cohort = replace(cohort, study=study.model_copy(update=facts), suspect_codes=_suspect_codes(rows.table, study))
    _check_groupings(rows.table, cohort)
    return cohort


def parse_patients(table: Table, study: Study, group_required: bool = True) -> Patients:
    """Every row, in order. Without `group_required`, a table that has no group column is one group."""
    needed = [feature.name for feature in study.features]
    if study.group_column and group_required and name_key(study.group_column) not in keys(needed):
        needed.append(study.group_column)
    table.require(needed, "The model was trained with it; add it, with blanks where the value is unknown.")
    if not len(table):
        raise InputError(f"{table.name} has no patients.")
    return Patients(read_ids(table, study.id_column), _read(table, study, study.features), group_names(table, study))


def parse_external(table: Table, study: Study) -> Cohort | None:
    """A later table's patients with known outcomes, each of them once. None if there are no such patients."""
    if not (table.has(study.time_column) and table.has(study.event_column)):
        return None
    table.require(outcome_columns(study), "The outcome needs it, as in training.")
    return _external(later_rows(table, study), study)


def parse_held_back(table: Table, study: Study) -> tuple[Patients, Cohort | None]:
    """The training table's rows that `study.test_where` holds back, and those of them with known outcomes."""
    _, rows = split_rows(table, study)
    return parse_patients(rows.table, study), _external(rows, study)


def require_events(table: Table, study: Study, outcomes: Outcomes) -> None:
    if not len(outcomes):
        raise InputError(
            f"{table.name} has no patient with both a time ({quoted(study.time_column)}) and an event "
            f"({quoted(study.event_column)})."
        )
    if not (outcomes.cause == 1).any():
        raise table.cells(study.event_column).error(
            f"no events{f' of {quoted(study.causes[0])}' if study.causes else ''} among {len(outcomes):,} patients. "
            f"Check {setting('event_column')} and {setting('events')}."
        )


def describe_groups(table: Table, study: Study, options: OutcomeOptions) -> Study:
    if study.group_column is None:
        return study
    entry = table.entry(study.group_column)
    study = _with_codes(study, {study.group_column: unknown_codes(table.cells(study.group_column), options.missing)})
    return study.model_copy(update={"group_labels": dict(entry.labels), "group_description": entry.description})


def group_names(table: Table, study: Study) -> Texts:
    if study.group_column is None or not table.has(study.group_column):
        return np.full(len(table), EVERYONE, dtype=object)
    names = {label_key(name): name for name in study.groups} | study.group_labels
    return read_groups(table.cells(study.group_column), codes_for(study.missing, study.group_column), names)


def _external(rows: Selection, study: Study) -> Cohort | None:
    outcomes, known = read_outcomes(rows.table, study)
    if not known.any():
        return None
    check_unit(rows.table, study, outcomes.time)
    rows = rows.keep(known, UNKNOWN_OUTCOME)
    cohort, rows = _cohort(rows, study, parse_patients(rows.table, study), outcomes)
    return replace(cohort, suspect_codes=_suspect_codes(rows.table, study))


def _sources(study: Study, options: StudyOptions) -> dict[str, Source]:
    sources = dict(study.sources)
    sources["horizons"] = "convention" if options.horizons is None else "option"
    if options.outcome_name:
        sources["outcome_name"] = "option"
    for name, codes in study.missing.items():
        outcome = study.event_column if name in study.competing_columns else name
        stated = {code for column in (name, outcome, EVERY_COLUMN) for code in codes_for(options.missing, column)}
        sources[f"missing.{name_key(name)}"] = "option" if stated & set(codes) else "dictionary"
    return sources


def _with_codes(study: Study, more: Mapping[str, tuple[str, ...]]) -> Study:
    """A column that has several parts, such as the group and a feature, is listed once."""
    by_key = {name_key(name): (name, codes) for name, codes in (*more.items(), *study.missing.items())}
    return study.model_copy(update={"missing": {name: codes for name, codes in by_key.values() if codes}})


def _describe_columns(
    table: Table, study: Study, names: list[str], options: StudyOptions
) -> tuple[Study, pd.DataFrame]:
    """The study with its features, established scores, subgroups and clusters; and the features' values."""
    established = baseline_columns(table, study, options.compare_with, "compare_with")
    subgroups = baseline_columns(table, study, options.subgroups, "subgroups")
    clusters = [options.fold_by] if options.fold_by else []
    table.require(clusters, f"Correct the name given to {setting('fold_by')}.")
    cells = {name: table.cells(name) for name in (*names, *established, *subgroups, *clusters)}
    study = _with_codes(study, {name: unknown_codes(column, options.missing) for name, column in cells.items()})
    read = {
        name: describe_feature(name, cells[name], codes_for(study.missing, name), options)
        for name in dict.fromkeys((*names, *established))
    }
    as_groups = [
        Feature(
            name=name, kind="label", description=table.entry(name).description, labels=dict(table.entry(name).labels)
        )
        for name in subgroups
    ]
    described = {
        "features": tuple(read[name][0] for name in names),
        "established": tuple(read[name][0] for name in established),
        "subgroups": tuple(as_groups),
        "cluster_column": options.fold_by,
    }
    return study.model_copy(update=described), pd.DataFrame({name: read[name][1] for name in names})


def _with_spellings(table: Table, study: Study) -> Study:
    def spelled(features: Iterable[Feature]) -> tuple[Feature, ...]:
        return tuple(with_spellings(one, table.cells(one.name), codes_for(study.missing, one.name)) for one in features)

    sizes = pd.Series(group_names(table, study)).value_counts()
    public = (EVERYONE, NOT_RECORDED, *study.group_labels.values())
    groups = sorted(str(name) for name, size in sizes.items() if size >= FEW_PATIENTS or name in public)
    described = {field: spelled(getattr(study, field)) for field in ("features", "established", "subgroups")}
    return study.model_copy(update={**described, "groups": tuple(groups)})


def _read(table: Table, study: Study, features: Iterable[Feature]) -> pd.DataFrame:
    return pd.DataFrame(
        {one.name: read_feature(table.cells(one.name), one, codes_for(study.missing, one.name)) for one in features}
    )


def _cohort(rows: Selection, study: Study, patients: Patients, outcomes: Outcomes) -> tuple[Cohort, Selection]:
    """Each patient once, with whichever of the study's other columns the table has; and those patients' rows."""
    patient, repeats = find_patients(patients, outcomes), None
    if not (is_first := ~pd.Series(patient).duplicated().to_numpy()).all():
        log.warning(
            "%s: %d rows repeat the features and outcome of another row, far more than chance would give. Each of "
            "these patients counts once. Check how the table was joined.",
            rows.table.name,
            (~is_first).sum(),
        )
        repeats = Repeats(patients.ids, patient)
        rows, patients, outcomes = rows.keep(is_first, REPEATED), patients.take(is_first), outcomes.take(is_first)
    table = rows.table
    used = keys((*study_columns(study), *(Condition.parse(text).column for text in study.where + study.test_where)))
    cohort = Cohort(
        study,
        patients,
        outcomes,
        left_out=sum(step.removed for step in rows.flow if step.reason == UNKNOWN_OUTCOME),
        unused_columns=tuple(name for name in table.names if name and name_key(name) not in used),
        clusters=_clusters(table, study),
        repeats=repeats,
        established=_read(table, study, (one for one in study.established if table.has(one.name))),
        subgroups={
            one.name: read_groups(table.cells(one.name), codes_for(study.missing, one.name), one.labels)
            for one in study.subgroups
            if table.has(one.name)
        },
        years=_years(table, study),
        flow=rows.flow,
    )
    return cohort, rows


def _clusters(table: Table, study: Study) -> Ints | None:
    """Patients whose cluster is unknown may share one, so they stay together."""
    if study.cluster_column is None or not table.has(study.cluster_column):
        return None
    labels = read_labels(table.cells(study.cluster_column), codes_for(study.missing, study.cluster_column))
    return pd.factorize(labels.codes)[0].astype(np.int64)


def _years(table: Table, study: Study) -> Floats | None:
    if study.dates and not (dates := follow_up_dates(table, study)).are_serial:
        return calendar_years(dates.days[0])
    described = (name for name in table.names if name_key(table.entry(name).description) in YEAR_COLUMNS)
    if name := next(filter(table.has, (*YEAR_COLUMNS, *described)), None):
        years = row_numbers(table.cells(name))
        if (is_year := (years >= 1950) & (years <= 2100)).any():
            return np.where(is_year, years, np.nan)
    return None


def _suspect_codes(table: Table, study: Study) -> tuple[SuspectCode, ...]:
    is_label = {
        name_key(one.name): one.kind == "label" for one in (*study.subgroups, *study.established, *study.features)
    }
    others = (study.group_column, *(Condition.parse(text).column for text in study.where + study.test_where))
    is_label = {name_key(name): False for name in others if name} | is_label
    if not study.dates:
        is_label[name_key(study.time_column)] = False
    suspects = tuple(
        suspect
        for name, label in is_label.items()
        if table.has(name)
        for suspect in suspect_codes(table.cells(name), codes_for(study.missing, name), label)
    )
    if suspects:
        log.warning(
            "%s holds values that look like codes for unknown, and are read as they stand: %s. If they mean unknown, "
            "train with %s or %s.",
            table.name,
            ", ".join(f"{one.code} in {quoted(one.column)}" for one in suspects),
            setting("dictionary"),
            setting("missing", f"{suspects[0].column}={suspects[0].code}"),
        )
    return suspects


def _check_groupings(table: Table, cohort: Cohort) -> None:
    study = cohort.study
    groupings = [(name, "subgroups", labels) for name, labels in cohort.subgroups.items()]
    for name, option, labels in [(study.group_column, "group_column", cohort.patients.groups), *groupings]:
        if name and (count := len(set(labels))) > MAX_GROUPS:
            raise table.cells(name).error(
                f"{count:,} groups, and the limit is {MAX_GROUPS}. Merge some, or change {setting(option)}."
            )
    if study.cluster_column and cohort.clusters is not None and not cohort.clusters.any():
        raise table.cells(study.cluster_column).error(
            f"every patient has the same value, and {setting('fold_by')} needs at least two."
        )
