"""The training table sets the study, and every later table is read by it."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from hct.cohort import Cohort, Feature, Horizon, Outcomes, Patients, Study
from hct.cohort.encoding import FEW_VALUES
from hct.cohort.history import DEATH, Event, History
from hct.cohort.horizons import horizon_of
from hct.cohort.parsing.columns import (
    choose_features,
    id_and_group,
    keys,
    outcome_columns,
    refuse_shared,
    study_columns,
)
from hct.cohort.parsing.conditions import Condition, select
from hct.cohort.parsing.endpoints import describe_follow_up, read_ends, read_outcomes, require_events
from hct.cohort.parsing.entry import check_entry, check_one_row_each
from hct.cohort.parsing.evidence import Evidence
from hct.cohort.parsing.features import describe_feature, read_feature
from hct.cohort.parsing.groupings import (
    check_groupings,
    read_centres,
    read_clusters,
    read_years,
    study_groups,
    subgroup_names,
)
from hct.cohort.parsing.history import read_history
from hct.cohort.parsing.leaks import column_leaks, condition_leaks, refuse_leaks
from hct.cohort.parsing.pairing import check_outcome
from hct.cohort.parsing.selection import Criteria, Selection, later_rows, outside_cohort
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.studies import describe_study, time_dependent_events
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import Clock, check_unit
from hct.cohort.parsing.unknowns import codes_for, suspect_codes, unknown_codes
from hct.cohort.parsing.values import read_ids
from hct.cohort.patients import SuspectCode
from hct.cohort.study import FollowUp
from hct.cohort.twins import with_twins
from hct.errors import InputError, setting
from hct.options import StudyOptions

UNKNOWN_OUTCOME = "Unknown time or event"

log = logging.getLogger(__name__)


def parse_cohort(table: Table, options: StudyOptions) -> Cohort:
    """Describe the study of a training table, and give its patients whose time and event are known.

    Raises InputError for anything that could be misread. Nothing is learned from rows that a condition removes.
    """
    id_column, group = id_and_group(table, options)
    criteria = Criteria.stated(table, id_column, options)
    rows, _ = criteria.split(table)
    follow_up = describe_follow_up(rows.table, options)
    refuse_shared(id_column, *outcome_columns(follow_up), *([follow_up.time_column] * _is_doubled(follow_up)), group)
    read_ids(rows.table, id_column)
    entry = horizon_of(options.entry, follow_up.time_unit) if options.entry else None
    rows, outcomes = _at_risk(rows, follow_up, entry)
    require_events(table, follow_up, outcomes)
    _require_causes(table, follow_up, outcomes)
    _check_conditions(table, follow_up, criteria, entry, options)
    evidence = Evidence.of(rows.table, follow_up, outcomes)
    check_outcome(evidence, options)
    check_entry(evidence, entry.time if entry else None if options.entry is None else 0)

    reserved = keys((id_column, *outcome_columns(follow_up)))
    names = choose_features(rows.table, options, reserved, group, time_dependent_events(follow_up, options))
    if not names:
        raise _no_features(evidence, reserved, options)
    study = describe_study(rows.table, outcomes, follow_up, criteria, entry, names, group, reserved, options)
    if study.landmarks and not study.intermediate_events:
        raise InputError(
            f"{setting('landmarks')} needs events that can come before the outcome. State them with "
            f"{setting('history')}, as in gvhd=TIME:FLAG."
        )
    cohort = _cohort(rows, study, outcomes, with_history=True)
    check_groupings(rows.table, cohort)
    _check_columns(evidence, cohort, options)
    return cohort


def parse_patients(table: Table, study: Study, group_required: bool = True, with_history: bool = False) -> Patients:
    """Every row, in order. Without `group_required`, a table that has no group column is one group.

    `with_history` also reads whatever the table says of later events, and of the outcome.
    """
    needed = [feature.name for feature in study.features]
    if study.group_column and group_required and name_key(study.group_column) not in keys(needed):
        needed.append(study.group_column)
    table.require(needed, "The model was trained with it; add it, with blanks where the value is unknown.")
    if not len(table):
        raise InputError(f"{table.name} has no patients.")
    ids, features = read_ids(table, study.id_column), _read(table, study, study.features)
    patients = Patients(ids, features, study_groups(table, study), outside_cohort(table, study))
    if not with_history:
        return patients
    history = read_history(table, study)
    return replace(patients, history=history, ending=_ending(table, study, history))


def parse_external(table: Table, study: Study) -> Cohort | None:
    """A later table's patients with known outcomes. None if there are no such patients."""
    if not (table.has(study.time_column) and table.has(study.event_column)):
        return None
    table.require(outcome_columns(study), "The outcome needs it, as in training.")
    return _external(later_rows(table, study), study)


def parse_held_back(table: Table, study: Study) -> tuple[Patients, Cohort | None]:
    """The training table's rows that `study.test_where` holds back, and those of them with known outcomes."""
    _, rows = Criteria.of(study).split(table)
    return parse_patients(rows.table, study), _external(rows, study)


def _is_doubled(follow_up: FollowUp) -> bool:
    """Whether one column was given as the time and as an event."""
    flags = keys((follow_up.event_column, *follow_up.competing_columns))
    return not follow_up.outcome and name_key(follow_up.time_column) in flags


def _at_risk(rows: Selection, follow_up: FollowUp, entry: Horizon | None) -> tuple[Selection, Outcomes]:
    """The rows whose outcome is known, and had not come by the entry."""
    outcomes, known = read_outcomes(rows.table, follow_up)
    rows = rows.keep(known, UNKNOWN_OUTCOME)
    if entry is None:
        return rows, outcomes
    entered = outcomes.time > entry.time
    return rows.keep(entered, f"Not known to be {follow_up.at_risk_in_words} at the entry"), outcomes.take(entered)


def _require_causes(table: Table, follow_up: FollowUp, outcomes: Outcomes) -> None:
    for number, cause in enumerate(follow_up.causes, 1):
        if not (outcomes.cause == number).any():
            advice = (
                f"Check the codes in {setting('history')}."
                if follow_up.outcome
                else f"Check {setting('events')} and {setting('competing_column')}; {setting('no_competing_event')} "
                "states that nothing competes."
            )
            raise InputError(f"{table.name}: no patient has the cause {quoted(cause)}. {advice}")


def _check_conditions(
    table: Table, follow_up: FollowUp, criteria: Criteria, entry: Horizon | None, options: StudyOptions
) -> None:
    """The evidence is in the rows that a condition removes. Where those cannot be read, the others must do."""
    if not criteria.conditions:
        return
    try:
        time, cause = read_ends(table, follow_up)
    except InputError:
        table = criteria.split(table)[0].table
        time, cause = read_ends(table, follow_up)
    known = ~np.isnan(time + cause)
    evidence = Evidence.of(select(table, known), follow_up, Outcomes(time[known], cause[known] > 0, cause[known]))
    refuse_leaks(table.name, condition_leaks(evidence, criteria, entry.time if entry else 0, options.allow_leaky))


def _check_columns(evidence: Evidence, cohort: Cohort, options: StudyOptions) -> None:
    study, drawn = cohort.study, cohort.take(evidence.rows)
    values = drawn.patients.features.assign(**{str(name): column for name, column in drawn.established.items()})
    names = [*map(str, values), *(one.name for one in study.subgroups), *filter(None, [study.group_column])]
    onsets = {one.flag_column: cohort.patients.history.events[one.name].onset for one in study.intermediate_events}
    settled = [
        flag
        for flag, own in onsets.items()
        if flag and study.entry and own[np.isfinite(own)].max(initial=0) <= study.start
    ]
    leaks = column_leaks(evidence, names, values, options.no_competing_event, (*options.allow_leaky, *settled))
    refuse_leaks(evidence.table.name, leaks)
    check_one_row_each(evidence, drawn.patients.features, keys(study_columns(study)))


def _no_features(evidence: Evidence, reserved: set[str], options: StudyOptions) -> InputError:
    """It offers the columns that would be accepted."""
    table, values = evidence.table, {}
    if options.features is not None:
        return InputError(f"{table.name}: no feature is left to learn from. List some with {setting('features')}.")
    for cells in evidence.columns:
        with suppress(InputError):
            missing = unknown_codes(cells, options.missing)
            column = pd.Series(read_feature(cells, describe_feature(cells.name, cells, missing, options), missing))
            is_identifier = len(column) > FEW_VALUES and column.is_unique and "." not in "".join(cells.texts())
            if name_key(cells.name) not in reserved and column.nunique() > 1 and not is_identifier:
                values[cells.name] = column
    leaks = column_leaks(evidence, values, pd.DataFrame(values), options.no_competing_event, ())
    return InputError(
        f"{table.name} has none of the competition's features, so list yours. From the list below, delete the centre "
        "and anything else that was not known of the patient on the day of the transplant.\n"
        f"{setting('features', ','.join(name for name in values if name not in leaks))}"
    )


def _external(rows: Selection, study: Study) -> Cohort | None:
    rows, outcomes = _at_risk(rows, study, study.entry)
    if not len(outcomes):
        return None
    check_unit(rows.table, study, outcomes.time)
    return _cohort(rows, study, outcomes, with_history=bool(study.landmarks))


def _ending(table: Table, study: Study, history: History) -> Event:
    """The first of the outcome and death. Where a table has no flag for one, or a row says nothing, it has not come."""
    names = [name for name in (*study.outcome, DEATH) if name in history.events]
    parts = [(one.columns, history.events[one.name]) for one in filter(None, map(study.event, names))]
    if not study.outcome:
        columns = (study.time_column, study.event_column, *study.competing_columns)
        time, cause = read_ends(
            table.with_blanks([name for name in outcome_columns(study) if not table.has(name)]), study
        )
        onset = np.select([cause == 0, cause > 0], [np.inf, time], np.nan)
        parts.append((columns, Event(onset, np.where(cause == 0, np.nan_to_num(time, nan=np.inf), onset))))
    onsets, ends = [], []
    for (time_column, *flags), event in parts:
        cells = [table.cells(name).is_blank() for name in (time_column, *flags) if table.has(name)]
        is_open = np.all(cells, axis=0) if any(map(table.has, flags)) else np.full(len(table), bool(flags) or not cells)
        seen = Clock.of(study).read(table, time_column) if table.has(time_column) else np.nan
        onsets.append(np.where(is_open, np.inf, event.onset))
        ends.append(np.where(is_open, np.nan_to_num(seen, nan=np.inf), event.until))
    return Event(np.min(onsets, axis=0), np.min(ends, axis=0))


def _read(table: Table, study: Study, features: Iterable[Feature]) -> pd.DataFrame:
    return pd.DataFrame(
        {one.name: read_feature(table.cells(one.name), one, codes_for(study.missing, one.name)) for one in features}
    )


def _cohort(rows: Selection, study: Study, outcomes: Outcomes, with_history: bool) -> Cohort:
    """The patients of these rows, with whichever of the study's other columns the table has."""
    table, patients = rows.table, parse_patients(rows.table, study)
    used = keys((*study_columns(study), *(Condition.parse(text).column for text in study.where + study.test_where)))
    cohort = with_twins(
        Cohort(
            study,
            replace(patients, history=read_history(table, study)) if with_history else patients,
            outcomes,
            left_out=sum(step.removed for step in rows.flow if step.reason == UNKNOWN_OUTCOME),
            unused_columns=tuple(name for name in table.names if name and name_key(name) not in used),
            clusters=read_clusters(table, study),
            centres=read_centres(table, study),
            established=_read(table, study, (one for one in study.established if table.has(one.name))),
            subgroups={one.name: subgroup_names(table, study, one) for one in study.subgroups if table.has(one.name)},
            years=read_years(table, study),
            flow=rows.flow,
            suspect_codes=_suspect_codes(table, study),
        )
    )
    if cohort.copies:
        log.warning(
            "%s: %d rows repeat the features and outcome of another, far more than chance would give. All are kept, "
            "equal rows stay in one fold, and the intervals allow for them. Check how the table was joined.",
            table.name,
            cohort.copies,
        )
    return cohort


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
