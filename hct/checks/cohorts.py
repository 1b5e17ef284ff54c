"""The checks of a cohort whose outcomes are known, and those of a study that is being described."""

from hct.checks.accounting import check_someone_has_it, check_someone_is_free
from hct.checks.clocks import check_follow_up_clock, check_resolution, pace_of
from hct.checks.competing import check_deaths_are_followed, check_nothing_competes
from hct.checks.entry import check_entry
from hct.checks.evidence import Evidence
from hct.checks.leaks import column_leaks, refuse_leaks
from hct.checks.pairing import check_looked_for_as_long, check_onsets_only, check_pairs
from hct.checks.rows import check_one_row_each, warn_of_counts
from hct.cohort import Cohort, Study
from hct.cohort.spelling import keys, name_key
from hct.errors import setting


def check_cohort(evidence: Evidence, cohort: Cohort, allowed: set[str]) -> None:
    """The cohort has the rows of the evidence. `allowed` are the keys of columns that are said to be baseline."""
    study = cohort.study
    events = study.history_columns
    features = keys(feature.name for feature in study.features)
    for event in study.events_in_use:
        check_someone_is_free(evidence, event)
        check_someone_has_it(evidence, event)
        check_onsets_only(evidence, event, study.has_course)
        check_looked_for_as_long(evidence, event)
    explained = keys(study.columns) | events
    if not cohort.copies:  # the evidence has each of those once
        warn_of_counts(evidence, cohort.patients.features, explained)
    check_one_row_each(evidence, cohort.patients.features, explained)
    if evidence.is_training:
        check_pairs(evidence)
        check_deaths_are_followed(evidence)
        check_nothing_competes(evidence, features)
    check_entry(evidence, study, events | (allowed if evidence.is_training else features))
    check_follow_up_clock(evidence)
    if study.has_course:
        check_resolution(evidence)
    if evidence.is_training:
        _check_baseline(evidence, cohort, allowed)


def with_paces(cohort: Cohort) -> Study:
    """The study of an accepted training cohort, with what the clocks of later tables are held against."""
    history = []
    for columns in cohort.study.history:
        onsets = cohort.patients.history.events[columns.name].dated_onsets
        pace = pace_of(onsets, len(cohort)) if columns in cohort.study.intermediate_events else None
        history.append(columns.model_copy(update={"pace": pace}))
    pace = pace_of(cohort.outcomes.time[cohort.outcomes.cause == 1], len(cohort))
    return cohort.study.model_copy(update={"history": tuple(history), "pace": pace})


def _check_baseline(evidence: Evidence, cohort: Cohort, allowed: set[str]) -> None:
    study = cohort.study
    for name, column in cohort.patients.features.items():
        if column.isna().all():
            raise evidence.refusal(
                str(name),
                f"this feature is blank for all {len(cohort):,} patients who have an outcome",
                repair=f"If its values stand in other rows, as in an export with a row for each form, give each "
                f"patient one row. Otherwise leave it out of {setting('features')}.",
            )
    # An event that always comes by the entry is known from then on.
    for event in study.intermediate_events:
        if study.entry and study.clock.is_by(evidence.event(event).dated_onsets.max(initial=0), study.start):
            allowed = allowed | keys(event.columns[1:])
    values = cohort.patients.features.assign(**{str(name): column for name, column in cohort.established.items()})
    names = [*map(str, values), *cohort.subgroups, *filter(None, [study.group_column])]
    leaks = column_leaks(evidence, (name for name in names if name_key(name) not in allowed), values)
    refuse_leaks(evidence.name, leaks)
