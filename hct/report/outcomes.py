"""What happened to the patients: overall, by group, and by predicted risk."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hct.arrays import Floats
from hct.cohort.spelling import capitalized
from hct.metrics import aalen_johansen
from hct.report.charts import STYLES, Axis, Chart, Series
from hct.report.layout import Part, sentences
from hct.report.tables import (
    WITHHELD,
    Cell,
    Column,
    Row,
    Table,
    count_cell,
    estimate_cell,
    estimate_column,
    number_cell,
    p_cell,
)
from hct.report.views import Subset, View
from hct.report.words import number

MAX_CAUSES = 4  # with a chart in the short report


def outcome_parts(views: Sequence[View]) -> list[Part]:
    """The groups' curves are in the short report if one chart holds them."""
    view = views[0]
    groups = view.charted_groups if len(view.charted_groups) <= STYLES else []
    charts = [curve_chart(cause, groups or [cause.everyone], _title(cause)) for cause in views[:MAX_CAUSES]]
    tables = [
        replace(table, rows=table.rows[: 1 + STYLES] if groups else table.rows[:1], file="")
        for table in map(_outcome_table, views[:MAX_CAUSES])
    ]
    tests = (_test_in_words(cause) for cause in views[:MAX_CAUSES])
    note = sentences(*tests, len(view.charted_groups) > STYLES and "The appendix has each group.", _rounding(view))
    return [Part(charts=charts, tables=tables, note=note)]


def outcome_details(views: Sequence[View]) -> list[Part]:
    view = views[0]
    parts = []
    groups = view.charted_groups
    batches = []  # of groups, which one chart of the short report could not hold
    if len(groups) > STYLES:
        batches = [groups[start : start + STYLES] for start in range(0, len(groups), STYLES)]
    for cause in views:
        charts = [curve_chart(cause, subsets, _title(cause)) for subsets in ([cause.everyone], *batches)]
        parts.append(
            Part(_title(cause), charts=charts, tables=[_outcome_table(cause)], note=_test_in_words(cause) or "")
        )
    tests = [
        Row(
            capitalized(test.name),
            [number_cell(test.chi_squared, ".2f"), number_cell(test.degrees_of_freedom, ".0f"), p_cell(test.p)],
            (cause.cause_name, test.name),
            cause.about,
        )
        for cause in views
        if (test := cause.group_test)
    ]
    columns = (Column("Chi-squared", ("chi_squared",)), Column("Degrees of freedom", ("df",)), Column("p", ("p",)))
    tables = [_at_risk_table(view)]
    if tests:
        tables.append(Table("group_tests", Column("Test", ("cause", "test")), columns, tests))
    return [*parts, Part("Patients at risk", tables=tables)]


def risk_group_parts(views: Sequence[View]) -> list[Part]:
    """One set of groups, by the first cause, with every outcome of those same patients."""
    view = views[0]
    groups = views[0].risk_groups
    if not groups:
        return [Part(lead="There are too few events, or too few different predictions, to form risk groups.")]
    horizon = view.horizon
    tables = []
    if horizon is not None:
        headings = [
            f"{cause.about or 'Risk'}, {what}" for cause in views[:MAX_CAUSES] for what in ("predicted", "observed")
        ]
        rows = [
            Row(
                group.name,
                [
                    count_cell(view.rule, len(group)),
                    *(cell for cause in views[:MAX_CAUSES] for cell in _risks(cause, group, horizon)),
                ],
            )
            for group in groups
        ]
        columns = [Column(heading) for heading in ("Patients", *headings)]
        tables = [Table("", Column(f"By {view.when(horizon)}"), columns, rows)]
    lead = sentences(
        f"The patients are divided by their predicted risk of {view.event if horizon is None else view.by(horizon)}.",
        len(views) > 1 and "Every outcome is given for these same patients.",
    )
    charts = [curve_chart(cause, groups, _title(cause)) for cause in views[:2]]
    return [Part(lead=lead, charts=charts, tables=tables, note=_rounding(view))]


def risk_group_details(views: Sequence[View]) -> list[Part]:
    """Each cause's own groups, at every horizon."""
    parts = []
    for view in filter(lambda view: view.risk_groups and view.horizons, views):
        columns = (
            Column("Predicted", ("predicted",)),
            estimate_column("Observed", "observed"),
            Column("Patients", ("patients",)),
        )
        tables = [
            Table(
                f"{view.prefix}risk_groups",
                Column(f"By {view.when(horizon)}", ("risk_group",)),
                columns,
                [
                    Row(group.name, (*_risks(view, group, horizon), count_cell(view.rule, len(group))))
                    for group in view.risk_groups
                ],
                context=view.context(horizon),
            )
            for horizon in view.horizons
        ]
        title = view.placed(f"By the predicted risk of {view.event}")
        parts.append(Part(title, tables=tables))
    return parts


def curve_chart(view: View, subsets: Sequence[Subset], title: str) -> Chart:
    """Steps on the grid. A curve runs from where its events may be shown, for as long as its patients may."""
    grid = view.grid
    series = []
    for style, subset in enumerate(subsets):
        outcomes = view.cohort.outcomes.take(subset.rows)
        events = np.sort(view.event_times[subset.rows]).searchsorted(grid, side="right")
        estimates = zip(aalen_johansen(outcomes, view.cause)(grid), events, strict=True)
        shown = [view.rule.risk(risk, so_far, len(subset)) for risk, so_far in estimates]
        risks = np.array(shown, dtype=np.float64)
        is_shown = ~np.isnan(risks) & (view.rule.rounded(_at_risk(view, subset, grid)) > 0)
        values = risks if view.study.causes else 1 - risks
        if is_shown.any():
            name = subset.name if len(subsets) > 1 else ""
            series.append(Series("steps", grid[is_shown], values[is_shown], name, style))
    highest = max((curve.y.max() for curve in series), default=0) if view.study.causes else 1.0
    label = "Cumulative incidence" if view.study.causes else capitalized(view.study.at_risk_in_words)
    unit = view.study.time_unit
    times = Axis.of_time(grid[-1], f"{unit.capitalize()} from the transplant" if unit else "Time", unit == "months")
    return Chart(title, times, Axis.over(0, max(highest, 0.05), label, percent=True), series)


def _title(view: View) -> str:
    name = view.about or view.study.outcome_name or f"Time to the event in “{view.study.event_column}”"
    return sentences(capitalized(name), view.study.condition)


def _rounding(view: View) -> str:
    return "" if view.rule.exact else "A curve runs from the 11th event, for as long as 11 patients are followed."


def _risks(view: View, subset: Subset, horizon: float) -> tuple[Cell, Cell]:
    predicted = number_cell(view.risk(horizon)[subset.rows].mean(), view.percent)
    return predicted, estimate_cell(view.observed(subset, horizon), view.percent, WITHHELD)


def _outcome_table(view: View) -> Table:
    def cell(subset: Subset, horizon: float) -> Cell:
        risk = view.observed(subset, horizon)
        return estimate_cell(risk.complement if risk and not view.study.causes else risk, view.percent, WITHHELD)

    what = view.about if view.study.causes else capitalized(view.study.at_risk_in_words)
    field = "incidence" if view.study.causes else "event_free"
    columns = [estimate_column(view.when(time), f"{field}_{view.name_of(time)}") for time in view.horizons]
    subsets = (view.everyone, *view.charted_groups) if columns else ()
    rows = [
        Row(subset.name, [cell(subset, time) for time in view.horizons], total=subset is view.everyone)
        for subset in subsets
    ]
    return Table("outcomes", Column(what, ("group",)), columns, rows, context=view.context())


def _at_risk(view: View, subset: Subset, times: Floats) -> Floats:
    return len(subset) - np.sort(view.cohort.outcomes.time[subset.rows]).searchsorted(times).astype(np.float64)


def _at_risk_table(view: View) -> Table:
    times = np.union1d(view.grid[[0, -1]], view.horizons)
    columns = [
        Column(view.when(round(time, 2)) if time not in view.horizons else view.when(time), (f"at_risk_{time:.6g}",))
        for time in times
    ]
    rows = [
        Row(subset.name, [count_cell(view.rule, int(count)) for count in _at_risk(view, subset, times)])
        for subset in (view.everyone, *view.charted_groups)
    ]
    return Table("at_risk", Column("Group", ("group",)), columns, rows, has_notes=False)


def _test_in_words(view: View) -> str | None:
    if (test := view.group_test) is None:
        return None
    p = "< 0.001" if test.p < 0.001 else f"= {number(test.p)}"
    return f"The known groups, compared on the risk of {view.event}: p {p} ({test.name})."
