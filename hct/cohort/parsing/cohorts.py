"""The one door. The training table sets the study, every later table is read by it, and all pass `hct.checks`."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from hct.checks.accounting import UNKNOWN_OUTCOME, account, check_losses, require_events
from hct.checks.clocks import check_early_deaths, check_lifetime
from hct.checks.cohorts import check_cohort, with_paces
from hct.checks.evidence import Evidence
from hct.checks.histories import check_history
from hct.checks.measurements import as_in_training, check_measurements, check_no_foresight
from hct.checks.pairing import unlisted_events
from hct.cohort import Cohort, Feature, Horizon, Outcomes, Patients, Study
from hct.cohort.history import DEATH, History
from hct.cohort.horizons import entry_of
from hct.cohort.measurements import Measurements, Tally
from hct.cohort.parsing.baseline import check_conditions
from hct.cohort.parsing.columns import id_and_group, refuse_shared
from hct.cohort.parsing.evidence import drawn_rows, read_evidence
from hct.cohort.parsing.features import read_feature
from hct.cohort.parsing.follow_up import describe_follow_up
from hct.cohort.parsing.groupings import (
    check_groupings,
    read_centres,
    read_clusters,
    read_years,
    study_groups,
    subgroup_names,
)
from hct.cohort.parsing.history import leave_out, read_history
from hct.cohort.parsing.measurements import describe_measuring, for_patients, read_measurements
from hct.cohort.parsing.selection import Criteria, Selection, later_rows, meet_conditions, outside_cohort
from hct.cohort.parsing.studies import describe_study
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import warn_of_negative_times
from hct.cohort.parsing.unknowns import codes_for, suspect_codes
from hct.cohort.parsing.values import read_ids
from hct.cohort.patients import Step, SuspectCode
from hct.cohort.spelling import keys, name_key, quoted
from hct.cohort.study import FollowUp
from hct.cohort.twins import with_twins
from hct.errors import InputError, setting
from hct.options import StudyOptions

log = logging.getLogger(__name__)


def parse_cohort(table: Table, options: StudyOptions) -> Cohort:
    """Describe the study of a training table, and give its patients whose time and event are known.

    Raises InputError for anything that could be misread. Nothing is learned from rows that a condition removes.
    """
    id_column, group = id_and_group(table, for_patients(options, table))
    criteria = Criteria.stated(table, id_column, options)
    rows, _ = criteria.split(table)
    read_ids(rows.table, id_column)
    follow_up = describe_follow_up(rows.table, options)
    refuse_shared(id_column, *follow_up.outcome_columns, group)
    rows, follow_up = _with_history(replace(rows, is_training=True), follow_up)
    check_conditions(table, follow_up, criteria, options)
    return training_cohort(rows, follow_up, criteria, group, options)


def training_cohort(
    rows: Selection, follow_up: FollowUp, criteria: Criteria, group: str | None, options: StudyOptions
) -> Cohort:
    """From rows whose history has been read."""
    rows, outcomes = at_risk(rows, follow_up, entry_of(options.entry, follow_up.time_unit))
    require_events(rows.dataset(follow_up), follow_up, outcomes)
    study = describe_study(rows, outcomes, follow_up, criteria, group, for_patients(options, rows.table))
    if rows.table.measurements is None:
        cohort = _cohort(rows, study, outcomes)
    else:
        cohort = _measured(rows, study, outcomes, options)
    check_groupings(rows.table, cohort)
    unlisted = unlisted_events(_checked(rows, cohort, options.allow_leaky))
    if unlisted and cohort.study.has_course:
        log.warning(
            "These look like events, and the history lacks them: %s. The later prognosis ignores them, unless you "
            "state each as in %s.",
            ", ".join(unlisted),
            setting("history", f"NAME={unlisted[0]}"),
        )
    return _with_main_outcome(replace(cohort, study=with_paces(cohort), unlisted_events=unlisted), options.outcome_name)


def parse_patients(table: Table, study: Study, group_required: bool = True, history: History | None = None) -> Patients:
    """Every row, in order. Without `group_required`, a table that has no group column is one group.

    With a `history`, which `history_of` reads from the table, they can be predicted on a later day.
    """
    if history is not None:
        data = Selection(table, history=history).dataset(study)
        check_history(data)
        check_early_deaths(data)
    return _patients(table, study, group_required, history or History())[0]


def _patients(table: Table, study: Study, group_required: bool, history: History) -> tuple[Patients, Tally | None]:
    needed = [feature.name for feature in study.features]
    if study.group_column and group_required and name_key(study.group_column) not in keys(needed):
        needed.append(study.group_column)
    table.require(needed, "The model was trained with it; add it, with blanks where the value is unknown.")
    if not len(table):
        raise InputError(f"{table.name} has no patients.")
    ids = read_ids(table, study.id_column)
    features = _read(table, study, study.features)
    patients = Patients(ids, features, study_groups(table, study), outside_cohort(table, study), history)
    if table.measurements is None:
        none = Measurements.none(len(table), study.measuring) if study.measuring else None
        return replace(patients, measurements=none), None
    measurements, tally = read_measurements(table, study)
    patients = replace(patients, measurements=measurements)
    check_measurements(table.measurements.name, study, patients)
    return patients, tally


def history_of(table: Table, study: Study) -> History:
    """Of new patients. Those of whom the table does not say so have neither had the outcome nor died.

    Rows that the study's conditions leave out may have other codes. Their history is then unknown.
    """
    read = partial(read_history, follow_up=study, wanted=study.events_in_use, presumed_free=(DEATH, *study.endings))
    try:
        return read(table)
    except InputError as error:
        met = meet_conditions(table, study)
        if met.all() or not met.any():
            raise
        history = read(table.take(met))
        log.warning(
            "%d rows do not meet %s, so their history is not read. %s", (~met).sum(), " and ".join(study.where), error
        )
        return History({name: event.among(met) for name, event in history.events.items()})


def parse_external(table: Table, study: Study, rows: Selection | None = None) -> Cohort | None:
    """A later table's patients with known outcomes, or those of some of its `rows`. None if there are none."""
    title = study.outcome_name
    study = study.for_cohort
    if not (table.has(study.time_column) and table.has(study.event_column)):
        return None
    table.require(study.outcome_columns, "The outcome needs it, as in training.")
    rows = rows or later_rows(table, study)
    rows = replace(rows, history=read_history(rows.table, study, study.events_in_use))
    rows, outcomes = at_risk(rows, study, study.entry)
    if not len(outcomes):
        return None
    cohort = _cohort(rows, study, outcomes)
    _checked(rows, cohort)
    return _with_main_outcome(cohort, title)


def parse_held_back(table: Table, study: Study) -> tuple[Patients, Cohort | None]:
    """The training table's rows that `study.test_where` holds back, and those of them with known outcomes."""
    _, rows = Criteria.of(study).split(table)
    return parse_patients(rows.table, study), parse_external(table, study, rows)


def at_risk(rows: Selection, follow_up: FollowUp, entry: Horizon | None) -> tuple[Selection, Outcomes]:
    """The rows whose outcome is known, and had not come by the entry."""
    data = rows.dataset(follow_up)
    check_lifetime(data)
    check_history(data)
    warn_of_negative_times(rows.table, follow_up)
    steps = account(data)
    check_losses(data)
    time, cause = data.time_and_cause
    known = ~np.isnan(cause)
    rows = rows.take(known)
    rows = replace(rows, flow=(*rows.flow, *steps, *_other_outcomes(rows, follow_up)))
    outcomes = Outcomes(time[known], cause[known] > 0, cause[known])
    if entry is None:
        return rows, outcomes
    entered = follow_up.clock.is_after(outcomes.time, entry.time)
    return rows.keep(entered, f"Not known to be {follow_up.at_risk_in_words} at the entry"), outcomes.take(entered)


def _other_outcomes(rows: Selection, follow_up: FollowUp) -> Iterator[Step]:
    """What each of several outcomes does not count. Those patients still count for the others."""
    for outcome in follow_up.outcomes:
        if outcome.events == follow_up.events:
            continue
        data = rows.dataset(follow_up.for_outcome(outcome))
        _, cause = data.time_and_cause
        if rows.is_training and not (cause == 1).any():
            raise InputError(f"{rows.table.name}: no patient has the outcome {outcome.name}. Leave it out.")
        for step in account(data):
            if step.events:
                yield Step(f"{step.reason}, for {outcome.name}", 0, len(rows.table), step.events)


def _with_main_outcome(cohort: Cohort, title: str | None) -> Cohort:
    if not cohort.study.outcomes:
        return cohort
    main, *others = cohort.study.outcomes
    if cohort.study.entry and main.events != cohort.study.events:
        raise InputError(f"With {setting('entry')}, the first of several outcomes must be os.")
    main = main.model_copy(update={"outcome_name": title or main.outcome_name})
    return replace(cohort, study=cohort.study.model_copy(update={"outcomes": (main, *others)})).for_outcome(main)[0]


def _with_history(rows: Selection, follow_up: FollowUp) -> tuple[Selection, FollowUp]:
    """An event that only a convention names is left out if it is faulty, unless the outcome needs it."""
    needed = {name for outcome in (follow_up, *follow_up.outcomes) for name in outcome.events}
    optional = [event for event in follow_up.history if event.source == "convention" and event.name not in needed]
    sound = [event for event in follow_up.history if event not in optional]
    rows = replace(rows, history=read_history(rows.table, follow_up, sound))
    for event in sorted(optional, key=lambda event: event.name != DEATH):
        try:
            with_event = replace(rows, history=read_history(rows.table, follow_up, [*sound, event]))
            check_history(with_event.dataset(follow_up), only=event.name)
        except InputError as error:
            leave_out(event.name, error)
        else:
            rows = with_event
            sound.append(event)
    kept = tuple(event for event in follow_up.history if event in sound)
    return rows, follow_up.model_copy(update={"history": kept})


def _checked(rows: Selection, cohort: Cohort, allowed: Iterable[str] = ()) -> Evidence:
    """The checks see a sample of a large cohort, and rows that are copies of each other only once."""
    chosen = np.ones(len(cohort), dtype=bool)
    if cohort.copies and cohort.twins is not None:
        chosen = ~pd.Index(cohort.twins).duplicated()
    chosen[chosen] = drawn_rows(chosen.sum())
    evidence = read_evidence(rows.take(chosen), cohort.study, cohort.outcomes.take(chosen))
    check_cohort(evidence, cohort.take(chosen), keys(allowed))
    return evidence


def _read(table: Table, study: Study, features: Iterable[Feature]) -> pd.DataFrame:
    columns = {}
    for feature in features:
        missing = codes_for(study.missing, feature.name)
        # Numbers that are stored as numbers need not pass through text, unless codes or labels must be looked for.
        is_plain = feature.kind == "number" and not (missing or feature.labels)
        numbers = table.stored_numbers(feature.name) if is_plain else None
        columns[feature.name] = (
            read_feature(table.cells(feature.name), feature, missing) if numbers is None else numbers
        )
    return pd.DataFrame(columns)


def _cohort(rows: Selection, study: Study, outcomes: Outcomes) -> Cohort:
    """The patients of these rows, with whichever of the study's other columns the table has."""
    table = rows.table
    selecting = [condition.column for condition in Criteria.of(study).conditions]
    used = keys((*study.columns, *selecting))
    subgroups = [subgroup for subgroup in study.subgroups if table.has(subgroup.name)]
    patients, tally = _patients(table, study, True, rows.history)
    cohort = Cohort(
        study,
        patients,
        outcomes,
        left_out=sum(step.removed for step in rows.flow if step.reason == UNKNOWN_OUTCOME),
        unused_columns=tuple(name for name in table.names if name and name_key(name) not in used),
        clusters=read_clusters(table, study),
        centres=read_centres(table, study),
        established=_read(table, study, (score for score in study.established if table.has(score.name))),
        subgroups={subgroup.name: subgroup_names(table, study, subgroup) for subgroup in subgroups},
        years=read_years(table, study),
        flow=rows.flow,
        suspect_codes=_suspect_codes(table, study, selecting),
        tally=tally,
    )
    cohort = with_twins(cohort)
    if cohort.copies:
        log.warning(
            "%s: %d rows repeat the features and outcome of another, far more than chance would give. All are kept, "
            "equal rows stay in one fold, and the intervals allow for them. Check how the table was joined.",
            table.name,
            cohort.copies,
        )
    return cohort


def _measured(rows: Selection, study: Study, outcomes: Outcomes, options: StudyOptions) -> Cohort:
    """The training cohort of a table that comes with measurements."""
    measuring, left_out = describe_measuring(rows.table, study, options)
    cohort = _cohort(rows, study.model_copy(update={"measuring": measuring}), outcomes)
    assert rows.table.measurements is not None
    assert cohort.tally is not None
    check_no_foresight(rows.table.measurements.name, cohort, keys(options.allow_leaky))
    study = study.model_copy(update={"measuring": as_in_training(cohort)})
    return replace(cohort, study=study, tally=replace(cohort.tally, left_out=left_out))


def _suspect_codes(table: Table, study: Study, selecting: Iterable[str]) -> tuple[SuspectCode, ...]:
    is_label = {name_key(name): False for name in (study.group_column, *selecting) if name}
    for feature in (*study.subgroups, *study.established, *study.features):
        is_label[name_key(feature.name)] = feature.kind == "label"
    if not study.dates:
        is_label[name_key(study.time_column)] = False
    suspects: tuple[SuspectCode, ...] = ()
    for name in filter(table.has, is_label):
        suspects += tuple(suspect_codes(table.cells(name), codes_for(study.missing, name), is_label[name]))
    if suspects:
        log.warning(
            "%s holds values that look like codes for unknown, and are read as they stand: %s. If they mean unknown, "
            "train with %s or %s.",
            table.name,
            ", ".join(f"{suspect.code} in {quoted(suspect.column)}" for suspect in suspects),
            setting("dictionary"),
            setting("missing", f"{suspects[0].column}={suspects[0].code}"),
        )
    return suspects
