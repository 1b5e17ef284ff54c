"""How well the model ranks patients: overall, by group, by subgroup, and beside other models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hct.cohort import Study
from hct.evaluation import AtHorizon, Estimate, GroupPerformance, Performance
from hct.metrics import MIN_EVENTS
from hct.report.characteristics import MAX_LEVELS, feature_title
from hct.report.charts import Axis, Strip
from hct.report.layout import Part, sentences
from hct.report.privacy import SMALLEST, WITHHELD, Count, cross_table
from hct.report.subsets import Course
from hct.report.tables import Cell, Column, Row, Table, absent, estimate_cell, estimate_column, number_cell, text_cell
from hct.report.views import View
from hct.report.words import number, with_interval

TOO_FEW = "too few"
COX = "Penalized Cox model"


def established_title(study: Study, name: str) -> str:
    return next(feature_title(score) for score in study.established if score.name == name)


def concordance_of(performance: Performance) -> Estimate | None:
    """The concordance of a handful of events is only noise, and is not shown."""
    return performance.concordance if performance.events >= SMALLEST else None


def at_main_horizon(view: View, course: Course, performance: Performance) -> AtHorizon | None:
    """None if the observed risk is withheld."""
    return next((at for at in performance.horizons if at.horizon == view.horizon and at.horizon in course.shown), None)


def event_counts(view: View, courses: Sequence[Course]) -> list[Count]:
    """The events of the view's cause among all patients, and then in each of the subsets that make them up."""
    levels, courses = view.study.cause_count + 1, courses or [view.everyone]
    counts = np.stack([np.bincount(course.outcomes.cause, minlength=levels) for course in courses], axis=1)
    return cross_table(counts, [course.subset.size for course in courses], view.everyone.subset.size)[view.cause]


def ranking_parts(views: Sequence[View]) -> list[Part]:
    parts = []
    for view in views:
        lead = sentences(
            "Concordance is the share of pairs of patients in which the one with the higher predicted risk has the "
            "event first. 0.5 is chance and 1 is perfect.",
            bool(view.study.causes) and "A patient who had a competing event counts as never having this one.",
            _equity(view),
        )
        table = _ranking_table(view, view.groups, view.evaluation.groups, "performance")
        parts.append(Part(view.titled("Concordance"), lead, tables=[table], note=_ranking_note(view)))
        if subgroups := _subgroup_tables(view):
            note = f"Subgroups of under 11 patients are left out, and at most the {MAX_LEVELS} largest are shown."
            parts.append(Part(view.titled("Subgroups"), tables=subgroups, note=note))
    return parts


def comparison_parts(views: Sequence[View]) -> list[Part]:
    """Nothing, if there is neither an established score nor a Cox member."""
    rows = [row for view in views for row in _comparison_rows(view)]
    if not rows:
        return []
    columns = (
        estimate_column("Its concordance", "concordance"),
        estimate_column("Gain of this model", "gain"),
        Column("Patients without the score", ("without_score",)),
        estimate_column("Gain among the others", "gain_where_known"),
    )
    has_scores = any(view.evaluation.comparisons for view in views)
    columns_shown = [replace(column, on_page=has_scores or at < 2) for at, column in enumerate(columns)]
    lead = sentences(
        "The gain is this model's concordance minus the other's, on the same patients.",
        has_scores and "Each established score was turned into a model of the training patients, inside the folds.",
        any(view.evaluation.gain_over_cox for view in views)
        and "The Cox model has the same features and a ridge penalty. It is not the model of the hazard ratios.",
    )
    table = Table(f"{views[0].prefix}comparisons", Column("Compared with", ("cause", "other")), columns_shown, rows)
    return [Part("Against other models", lead, tables=[table])]


def _comparison_rows(view: View) -> list[Row]:
    if concordance_of(view.evaluation.overall) is None:
        return []
    rows, cause = [], view.context()[0][1]
    for name, found in view.evaluation.comparisons.items():
        known = len(view.cohort) - found.unknown
        unknown = cross_table(np.array([[found.unknown], [known]]), [size := view.everyone.subset.size], size)[0][0]
        where_known = estimate_cell(found.gain_where_known, "+.3f") if known >= SMALLEST else absent(TOO_FEW)
        cells = [estimate_cell(found.concordance), estimate_cell(found.gain, "+.3f"), text_cell(unknown)]
        cells.append(where_known if found.unknown else Cell())
        rows.append(Row(established_title(view.study, name), cells, (cause, name), under=view.about))
    if cox := view.evaluation.gain_over_cox:
        cells = [number_cell(cox.baseline_concordance), estimate_cell(cox.concordance, "+.3f"), Cell(), Cell()]
        rows.append(Row(COX, cells, (cause, COX), under=view.about))
    return rows


def _subgroup_tables(view: View) -> list[Table]:
    tables = []
    for feature in view.study.subgroups:
        if found := view.evaluation.subgroups.get(feature.name):
            courses = view.courses_by(view.cohort.subgroups[feature.name], feature.name)
            largest = sorted(found, key=lambda one: -one.patients)[:MAX_LEVELS]
            shown = [one for one in found if one in largest and one.patients >= SMALLEST]
            table = _ranking_table(view, courses, shown, "subgroups")
            context = (*table.context, ("column", feature.name))
            if shown:
                tables.append(replace(table, rows=table.rows[1:], caption=feature_title(feature), context=context))
    return tables


def _ranking_table(view: View, courses: Mapping[str, Course], found: Sequence[GroupPerformance], file: str) -> Table:
    """All patients, and then each of `found` that has a course."""
    evaluation, listed = view.evaluation, [group for group in found if group.name in courses]
    estimates = [concordance_of(one) for one in (evaluation.overall, *listed)]
    ends = [0.5, 0.6, *(end for one in estimates if one for end in (one.value, one.low, one.high) if end is not None)]
    axis, reference = Axis.over(min(ends), max(ends), least_step=0.1), estimates[0].value if estimates[0] else None

    def row(course: Course, performance: Performance, events: Count, tag: str) -> Row:
        concordance, enough = concordance_of(performance), performance.events >= SMALLEST
        hollow = tag == "few events"
        strip = Strip(axis, concordance, reference, "hollow" if hollow else "point") if concordance else None
        at = at_main_horizon(view, course, performance)
        ratio = estimate_cell(at.observed_over_expected, ".2f") if at else absent(WITHHELD)
        cells = (
            Cell(strip=strip),
            estimate_cell(concordance) if enough else absent(TOO_FEW),
            text_cell(course.subset.size),
            text_cell(events),
            estimate_cell(performance.uno_concordance) if enough else absent(TOO_FEW),
            estimate_cell(performance.integrated_brier) if enough else absent(WITHHELD),
            ratio if view.horizon else Cell(),
        )
        return Row(course.subset.name, cells, tag=tag, total=course is view.everyone)

    events = dict(zip(courses, event_counts(view, list(courses.values()))[1:], strict=False))
    worst = evaluation.gap.worst if evaluation.gap and courses is view.groups else None
    rows = [row(view.everyone, evaluation.overall, event_counts(view, [])[0], "")]
    for group in listed:
        tag = "lowest" if group.name == worst else "few events" if group.pooled and group.events >= SMALLEST else ""
        rows.append(row(courses[group.name], group, events[group.name], tag))
    when = view.study.time_in_words(view.horizon) if view.horizon else ""
    columns = (
        Column("", axis=axis),
        estimate_column("Concordance", "concordance"),
        Column("Patients", ("patients",)),
        Column("Events", ("events",)),
        estimate_column("Uno's concordance", "uno_concordance"),
        replace(estimate_column("Integrated Brier score", "integrated_brier"), on_page=bool(when)),
        replace(estimate_column(f"Observed over expected, {when}", "observed_over_expected"), on_page=bool(when)),
    )
    return Table(view.prefix + file, Column("Group", ("group",)), columns, rows, context=view.context())


def _equity(view: View) -> str | None:
    found = view.evaluation
    if not view.groups or found.score is None:
        return None
    if found.stratum_count < 2:
        return f"Groups could not be compared, and there is no equity score: that needs two with {MIN_EVENTS} events."
    cox = found.gain_over_cox
    return sentences(
        "The equity score, the mean of the groups' concordances minus their standard deviation, is "
        f"{with_interval(found.score, '.4f')}.",
        any(group.pooled for group in found.groups) and f"Groups with under {MIN_EVENTS} events are pooled for it.",
        f"The penalized Cox model scores {number(cox.baseline_score, '.4f')}, and this model differs from it by "
        f"{with_interval(cox.score, '+.4f')}."
        if cox and cox.score and cox.baseline_score is not None
        else None,
    )


def _ranking_note(view: View) -> str:
    found, when = view.evaluation, view.study.time_in_words
    return sentences(
        "Brackets and bars are 95% intervals.",
        bool(view.groups) and "The dashed line marks all patients.",
        any(group.pooled for group in found.groups if view.groups)
        and f"A group with under {MIN_EVENTS} events is mostly noise, and is never named lowest.",
        any(group.unknown for group in found.groups) and "Patients of unknown group are never named lowest.",
        "Uno's concordance corrects for censoring.",
        f"It counts events before {when(found.uno_until)}. The integrated Brier score is the mean squared error of the "
        f"probabilities from {when(round(found.brier_span[0], 2))} to {when(found.brier_span[1])}; lower is better."
        if found.brier_span
        else None,
    )
