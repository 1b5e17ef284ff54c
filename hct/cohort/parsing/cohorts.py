"""The training table sets the study, and every later table is read by it."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from hct.cohort import Cohort, Feature, Outcomes, Patients, Study
from hct.cohort.horizons import choose_horizons
from hct.cohort.parsing.columns import (
    choose_features,
    find_roles,
    keys,
    outcome_columns,
    study_columns,
)
from hct.cohort.parsing.conditions import Condition
from hct.cohort.parsing.describing import describe_columns, describe_groups, fact_sources, spell_labels, with_codes
from hct.cohort.parsing.endpoints import check_outcome, describe_outcome, read_outcomes
from hct.cohort.parsing.features import read_feature
from hct.cohort.parsing.groupings import check_groupings, group_names, read_clusters, read_years
from hct.cohort.parsing.selection import Selection, condition_codes, later_rows, outside_cohort, split_rows
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import check_unit, describe_unit
from hct.cohort.parsing.unknowns import codes_for, suspect_codes
from hct.cohort.parsing.values import read_groups, read_ids
from hct.cohort.patients import Repeats, SuspectCode
from hct.cohort.repeats import find_patients
from hct.errors import InputError, setting
from hct.options import StudyOptions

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
    study = describe_groups(rows.table, with_codes(study, selecting), options)
    study, features = describe_columns(rows.table, study, names, options)
    patients = Patients(ids[known], features, group_names(rows.table, study))
    cohort, rows = _cohort(rows, study, patients, outcomes)

    study = spell_labels(rows.table, study)
    facts = {
        "time_unit": unit,
        "horizons": choose_horizons(cohort.outcomes, options.horizons, unit),
        "outcome_name": options.outcome_name or study.outcome_name,
        "sources": fact_sources(study, options) | ({"time_unit": unit_source} if unit else {}),
    }
    cohort = replace(cohort, study=study.model_copy(update=facts), suspect_codes=_suspect_codes(rows.table, study))
    check_groupings(rows.table, cohort)
    return cohort


def parse_patients(table: Table, study: Study, group_required: bool = True) -> Patients:
    """Every row, in order. Without `group_required`, a table that has no group column is one group."""
    needed = [feature.name for feature in study.features]
    if study.group_column and group_required and name_key(study.group_column) not in keys(needed):
        needed.append(study.group_column)
    table.require(needed, "The model was trained with it; add it, with blanks where the value is unknown.")
    if not len(table):
        raise InputError(f"{table.name} has no patients.")
    ids, features = read_ids(table, study.id_column), _read(table, study, study.features)
    return Patients(ids, features, group_names(table, study), outside_cohort(table, study))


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


def _external(rows: Selection, study: Study) -> Cohort | None:
    outcomes, known = read_outcomes(rows.table, study)
    if not known.any():
        return None
    check_unit(rows.table, study, outcomes.time)
    rows = rows.keep(known, UNKNOWN_OUTCOME)
    cohort, rows = _cohort(rows, study, parse_patients(rows.table, study), outcomes)
    return replace(cohort, suspect_codes=_suspect_codes(rows.table, study))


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
        clusters=read_clusters(table, study),
        repeats=repeats,
        established=_read(table, study, (one for one in study.established if table.has(one.name))),
        subgroups={
            one.name: read_groups(table.cells(one.name), codes_for(study.missing, one.name), one.labels)
            for one in study.subgroups
            if table.has(one.name)
        },
        years=read_years(table, study),
        flow=rows.flow,
    )
    return cohort, rows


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
