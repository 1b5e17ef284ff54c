"""What happened to the patients: over time, by group, and by their predicted risk."""

from collections.abc import Sequence

import numpy as np

from hct.evaluation import Estimate, Performance
from hct.report.charts import Axis, Chart
from hct.report.curves import curve_charts, first_cause_chart, stacked_chart, time_axis
from hct.report.histograms import time_histogram
from hct.report.layout import Part, sentences
from hct.report.privacy import WITHHELD, rounded_down
from hct.report.subsets import QUARTERS, Course, Subset, course_of, courses_within
from hct.report.tables import Cell, Column, Row, Table, absent, estimate_cell, estimate_column, number_cell, text_cell
from hct.report.views import View
from hct.report.words import PERCENT, capital, number, survivors, with_interval

_GAPS = (
    "To hide small counts, the points of a curve are at least 11 events apart, and end while 11 patients are still "
    "followed. A line joins two points only if the estimate stays within one percentage point of it. "
    "Elsewhere, there is a gap, and a pale box shows where the curve or the layer can lie."
)
_WITHHELD = (
    "A risk is withheld if it is under 11 events from none or from another horizon's, if under 11 patients are still "
    "followed, or if subtracting it would reveal another that is withheld."
)


def outcome_parts(views: Sequence[View]) -> list[Part]:
    first, time = views[0], time_axis(views[0])
    study, courses = first.study, [first.everyone, *first.charted_groups]
    if study.causes:
        by_subset = zip(*([view.everyone, *view.charted_groups] for view in views), strict=True)
        title, charts = "Cumulative incidence", _stacks(first, list(by_subset), time)
        lead = (
            "The share of patients who have had each event, by the Aalen-Johansen method. Only a patient's first event "
            "counts, so the shares add up. At times when every cause is drawn, the space above them is the share still "
            "event-free."
        )
    else:
        title = f"{capital(study.outcome_name)}: Kaplan-Meier curves" if study.outcome_name else "Kaplan-Meier curves"
        charts = curve_charts("All patients", courses[:1], time, study)
        charts += curve_charts("By group", courses[1:], time, study)
        lead = f"The share of patients who are still {survivors(study)}."
    tables = [_observed_table(view) for view in views if view.horizons]
    return [
        Part(title, lead if charts else "There are too few events to draw a curve.", charts=charts, note=_note(charts)),
        Part(tables=[*tables, _at_risk_table(first, courses, time)], note="Numbers at risk are rounded down to tens."),
    ]


def time_parts(views: Sequence[View]) -> list[Part]:
    """Adding up the bars of the events would give a withheld figure, so they are drawn only if there is none."""
    outcomes, study = views[0].cohort.outcomes, views[0].study
    charts = time_histogram("Follow-up of censored patients", outcomes.time[~outcomes.event], study, 1)
    if not any(view.everyone.withheld for view in views):
        charts = time_histogram("Time to event", outcomes.time[outcomes.event], study, 0) + charts
    note = "Bars are widened until each holds at least 11 patients. The last bar includes what lies beyond it."
    return [Part("Times of events and of censoring", charts=charts, note=note)] if charts else []


def risk_group_parts(views: Sequence[View]) -> list[Part]:
    return [part for view in views for part in _by_predicted_risk(view, views)]


def extremes_in_words(view: View) -> str | None:
    """The observed and predicted risk of the lowest and the highest risk group, at the main horizon."""
    if view.horizon is None or not view.risk_groups:
        return None
    clauses = []
    for course in (view.risk_groups[0], view.risk_groups[-1]):
        if (observed := observed_in(view, course, view.horizon)) is None:
            return None
        predicted = number(view.risk(view.horizon)[course.subset.rows].mean(), PERCENT)
        name = course.subset.name.lower()
        clauses.append(
            f"In the {name}, the model predicted {predicted} and the observed risk was "
            f"{with_interval(observed, PERCENT)}."
        )
    return sentences(*clauses)


def observed_in(view: View, course: Course, horizon: float) -> Estimate | None:
    return view.observed_risk(course.subset.rows, horizon) if horizon in course.shown else None


def _by_predicted_risk(view: View, views: Sequence[View]) -> list[Part]:
    title, time = view.titled("Patients by predicted risk"), time_axis(view)
    if not view.risk_groups:
        return [Part(title, "There are too few events, or too few distinct predictions, to form risk groups.")]
    if view.study.causes and view.cause == 1:
        subsets = [course.subset for course in view.risk_groups]
        by_cause = (courses_within(one.everyone, subsets, view.horizons) for one in views)
        stacks = _stacks(view, list(zip(*by_cause, strict=True)), time)
        charts = [*first_cause_chart(view.titled("By predicted risk"), stacks), *stacks]
    else:
        charts = curve_charts(view.titled("By predicted risk"), view.risk_groups, time, view.study)
    lead = sentences(
        f"Patients are split into quarters by their predicted risk of {view.by(view.horizon)}."
        if view.horizon
        else "Patients are split into quarters by their risk score.",
        len(view.risk_groups) < 4 and "Quarters are pooled where one alone would reveal a small count.",
        extremes_in_words(view),
    )
    tables = [_risk_group_table(view)] if view.horizons else []
    note = sentences(any(course.withheld for course in view.risk_groups) and _WITHHELD, _note(charts))
    return [Part(title, lead, charts=charts, tables=tables, note=note)]


def _risk_group_table(view: View) -> Table:
    rows = []
    for horizon in view.study.horizons:
        for course in _pooled_further(view, horizon.time) if horizon.time in view.horizons else ():
            name, shown = course.subset.name, horizon.time in course.shown
            predicted = number_cell(view.risk(horizon.time)[course.subset.rows].mean(), PERCENT)
            observed = estimate_cell(observed_in(view, course, horizon.time), PERCENT) if shown else absent(WITHHELD)
            cells = (predicted, observed, text_cell(course.subset.size))
            rows.append(Row(name, cells, (horizon.name, name), under=f"Risk of {view.by(horizon.time)}"))
    columns = (Column("Predicted", ("predicted",)), estimate_column("Observed", "observed"))
    corner, patients = Column("Risk group", ("horizon", "risk_group")), Column("Patients", ("patients",))
    return Table(f"{view.prefix}risk_groups", corner, (*columns, patients), rows, context=view.context())


def _pooled_further(view: View, horizon: float) -> list[Course]:
    """The risk groups, and then the halves of which both quarters are withheld, if the half can be shown."""
    groups = list(view.risk_groups)
    if len(groups) < QUARTERS:
        return groups
    halves = []
    for name, quarters in (("Lower-risk half", groups[:2]), ("Higher-risk half", groups[2:])):
        first, second = (quarter.subset for quarter in quarters)
        both = Subset(name, first.size + second.size, np.union1d(first.rows, second.rows))
        half = course_of(both, view.cohort.outcomes, view.cause, view.horizons)
        if horizon in half.shown and all(horizon in quarter.withheld for quarter in quarters):
            halves.append(half)
    still_withheld = sum(horizon in quarter.withheld for quarter in groups) - 2 * len(halves)
    return groups if still_withheld == 1 else groups + halves  # a lone one would follow by subtraction


def _observed_table(view: View) -> Table:
    """With competing events it gives a cause's incidence, and otherwise the share event-free, as the curves do."""
    study, found = view.study, {group.name: group for group in view.evaluation.groups}
    horizons = [horizon for horizon in study.horizons if horizon.time in view.horizons]

    def cells(course: Course, performance: Performance) -> list[Cell]:
        risks = {at.horizon: at.observed if study.causes else _complement(at.observed) for at in performance.horizons}
        return [estimate_cell(risks[h.time], PERCENT) if h.time in course.shown else absent(WITHHELD) for h in horizons]

    rows = [Row(view.everyone.subset.name, cells(view.everyone, view.evaluation.overall), total=True)]
    rows += [Row(course.subset.name, cells(course, found[name])) for name, course in view.groups.items()]
    field = "incidence" if study.causes else "event_free"
    columns = [estimate_column(study.time_in_words(one.time), f"{field}_{one.name}") for one in horizons]
    caption = (
        f"Cumulative incidence of {view.event}" if study.causes else capital(study.outcome_name or survivors(study))
    )
    return Table(f"{view.prefix}outcomes", Column("Group", ("group",)), columns, rows, caption, view.context())


def _at_risk_table(view: View, courses: Sequence[Course], time: Axis) -> Table:
    later = [(at, label) for at, label in time.ticks if at > 0]
    columns = [Column("At the start", ("at_risk_0",))]
    columns += [Column(view.study.time_in_words(at), (f"at_risk_{label}",)) for at, label in later]
    rows = []
    for course in courses:
        left = (rounded_down(int((course.outcomes.time >= at).sum())) for at, _ in later)
        rows.append(Row(course.subset.name, [text_cell(course.subset.size), *map(text_cell, left)]))
    corner = Column("Group", ("group",))
    return Table(f"{view.prefix}at_risk", corner, columns, rows, "Patients at risk", has_notes=False)


def _stacks(view: View, by_subset: Sequence[Sequence[Course]], time: Axis) -> list[Chart]:
    names = [view.study.cause_in_words(cause) for cause in range(1, view.study.cause_count + 1)]
    return [chart for courses in by_subset if (chart := stacked_chart(courses, names, time))]


def _note(charts: Sequence[Chart]) -> str:
    """Only if some curve has a gap."""
    series = [one for chart in charts for one in chart.series]
    if all(len(one.runs()) == 1 for one in series):
        return ""
    return sentences(_GAPS, series[-1].kind == "layer" and "In a stack, a lone point is drawn as a narrow column.")


def _complement(risk: Estimate | None) -> Estimate | None:
    if risk is None:
        return None
    low, high = (None if end is None else 1 - end for end in (risk.high, risk.low))
    return Estimate(value=1 - risk.value, low=low, high=high)
