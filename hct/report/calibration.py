"""Whether the predicted probabilities come true, and whether acting on them would help."""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats
from hct.evaluation import Performance, decision_curve
from hct.report.charts import STYLES, Axis, Chart, Series, true_segments
from hct.report.layout import Part, sentences
from hct.report.performance import TOO_FEW, established_title
from hct.report.privacy import SMALLEST, WITHHELD, far_apart
from hct.report.subsets import QUARTERS, Course, Subset, course_of, pooled_bins
from hct.report.tables import Cell, Column, Row, Table, absent, estimate_cell, estimate_column, number_cell
from hct.report.views import View
from hct.report.words import PERCENT

NO_HORIZON = "Follow-up supports no horizon, so there are no probabilities to check."

_BINS_PER_QUARTER = 3  # at most
_BIN_PATIENTS = 50  # at least, where a quarter has as many
_THRESHOLDS = np.arange(100) / 100


def calibration_parts(views: Sequence[View]) -> list[Part]:
    parts = []
    for view in views:
        if view.horizon is None:
            return [Part(lead=NO_HORIZON)]
        charts = calibration_charts(view, view.horizon)
        lead = (
            f"Does the predicted risk of {view.by(view.horizon)} come true? Each point is a set of patients with "
            "similar predictions, with its 95% interval. On the diagonal the model is right, and above it too hopeful."
            if charts
            else "There are too few patients with the event, or without it, for a calibration chart."
        )
        tables = [_calibration_table(view, horizon) for horizon in view.validation.horizons]
        parts.append(Part(view.titled("Predicted and observed risk"), lead, charts=charts, tables=tables))
    note = (
        "Observed over expected should be 1; above it, the model is too hopeful. The slope should be 1; below it, the "
        "predictions are too extreme. The AUC is the chance that a patient who had the event by then was given a "
        "higher risk than one who did not. The Brier score is the mean squared error; lower is better."
    )
    return [*parts, Part(note=note)]


def decision_parts(views: Sequence[View]) -> list[Part]:
    if views[0].horizon is None:
        return [Part(lead=NO_HORIZON)]
    charts = [chart for view in views if (chart := decision_chart(view, views[0].horizon))]
    if not charts:
        return [Part(lead="There are too few patients for a decision curve.")]
    lead = (
        "Suppose that one acted on every patient whose predicted risk reached a threshold. Net benefit counts the "
        "events so caught, per patient, less the false alarms weighted by the threshold's odds. The model helps at "
        "the thresholds where its line is above all others."
    )
    has_gaps = any(len(series.runs()) > 1 for chart in charts for series in chart.series)
    note = sentences(has_gaps and "A line has gaps where it would single out fewer than 11 patients.")
    return [Part("Net benefit", lead, charts=charts, note=note)]


def calibration_charts(view: View, horizon: float) -> list[Chart]:
    """On the same axes for the cohort and for each group whose observed risk may be shown."""
    courses = [one for one in (view.everyone, *view.charted_groups) if horizon in one.shown]
    found = [(one.subset.name, _calibration(view, one, horizon)) for one in courses if one.events_by([horizon])[0]]
    drawn = [(name, series) for name, series in found if len(series.x)]
    if not drawn:
        return []
    top = max(max(*series.x, *series.y, *(high for _, _, high in series.intervals)) for _, series in drawn)
    x, y = (Axis.over(0, top, label, percent=True) for label in ("Predicted risk", "Observed risk"))
    diagonal = Series("guide", x.grid(), x.grid())
    return [Chart(name, x, y, (diagonal, series)) for name, series in drawn]


def decision_chart(view: View, horizon: float) -> Chart | None:
    """The model, beside acting on everyone, on nobody, and on each established score."""
    if horizon not in view.everyone.shown or not view.everyone.events_by([horizon])[0]:
        return None
    outcomes, place = view.cohort.outcomes, view.validation.horizons.index(horizon)
    risks = [("Act on the model", view.risk(horizon))]
    for name, probabilities in list(view.validation.established.items())[: STYLES - 2]:
        risks.append((f"Act on {established_title(view.study, name)}", probabilities[:, view.cause, place]))
    x = Axis.over(0, max(0.1, np.quantile(risks[0][1], 0.99)), "Risk at which one would act", percent=True)
    thresholds = _THRESHOLDS[x.high + 1e-9 >= _THRESHOLDS]
    curves = [decision_curve(outcomes, 1 - risk, horizon, thresholds, cause=view.cause) for _, risk in risks]
    if any(curve[0].model is None for curve in curves):
        return None
    benefits = np.array([[point.model for point in curve] for curve in curves])
    everyone = np.array([point.treat_all for point in curves[0]])
    y = Axis.over(min(benefits.min(), -0.05 * benefits.max()), benefits.max(), "Net benefit")
    inside = everyone >= y.low  # acting on everyone falls without bound
    series = [
        Series("guide", np.array([0, x.high]), np.zeros(2), "Act on nobody"),
        Series("line", thresholds[inside], everyone[inside], "Act on everyone", 1),
    ]
    for at, ((label, risk), benefit) in reversed(list(enumerate(zip(risks, benefits, strict=True)))):
        kept = _safe_thresholds(view, horizon, risk, thresholds)
        joined = true_segments(thresholds[kept], benefit[kept], thresholds, benefit, y)
        series.append(Series("line", thresholds[kept], benefit[kept], label, at + (at > 0), joined=joined))
    return Chart(f"Acting on the risk of {view.by(horizon)}", x, y, series)


def _safe_thresholds(view: View, horizon: float, risk: Floats, thresholds: Floats) -> list[int]:
    """Between two thresholds that are shown, neither the patients with the event nor the others are a small count."""
    outcomes = view.cohort.outcomes
    cases = (outcomes.cause == view.cause) & (outcomes.time <= horizon)
    below = np.stack([np.searchsorted(np.sort(risk[rows]), thresholds) for rows in (cases, ~cases)], axis=1)
    return far_apart(below, [[0, int(rows.sum())] for rows in (cases, ~cases)])


def _calibration(view: View, course: Course, horizon: float) -> Series:
    """The bins lie within the risk groups, so that subtracting a bin from a risk group reveals no small count."""
    risk, points, intervals = view.risk(horizon), [], []
    for (low, high), rows in pooled_bins(course, risk, QUARTERS, horizon).items():
        quarter = course_of(Subset("", course.subset.size, rows), view.cohort.outcomes, view.cause, [horizon])
        is_withheld = any(horizon in one.withheld and one.subset.rows[0] == rows[0] for one in view.risk_groups)
        if not quarter.shown or (is_withheld and course is view.everyone):
            continue
        bins = int(np.clip(len(rows) // _BIN_PATIENTS, 1, _BINS_PER_QUARTER * (high - low)))
        for some in pooled_bins(quarter, risk, bins, horizon).values():
            if (observed := view.observed_risk(some, horizon)) is not None:
                points.append((risk[some].mean(), observed.value))
                if observed.low is not None and observed.high is not None:
                    intervals.append((points[-1][0], observed.low, observed.high))
    x, y = np.array(points).reshape(-1, 2).T
    return Series("points", x, y, intervals=tuple(intervals))


def _calibration_table(view: View, horizon: float) -> Table:
    found = {group.name: group for group in view.evaluation.groups}
    rows = [Row(view.everyone.subset.name, _cells(view.everyone, view.evaluation.overall, horizon), total=True)]
    rows += [
        Row(course.subset.name, _cells(course, found[name], horizon))
        for name, course in view.groups.items()
        if len(course.outcomes) >= SMALLEST
    ]
    columns = (
        Column("Expected", ("expected",)),
        estimate_column("Observed", "observed"),
        estimate_column("Observed over expected", "observed_over_expected"),
        estimate_column("Calibration slope", "slope"),
        estimate_column("AUC", "auc"),
        estimate_column("Brier score", "brier"),
    )
    caption, corner = f"Risk of {view.by(horizon)}", Column("Group", ("group",))
    return Table(f"{view.prefix}calibration", corner, columns, rows, caption, view.context(horizon))


def _cells(course: Course, performance: Performance, horizon: float) -> list[Cell]:
    """The ratio and the Brier score would reveal a withheld risk. A slope or an AUC of a few events is only noise."""
    at = next(at for at in performance.horizons if at.horizon == horizon)
    shown = horizon in course.shown
    informed = course.events_by([horizon])[0] >= SMALLEST and course.followed([horizon])[0]
    return [
        number_cell(at.expected.value, PERCENT),
        estimate_cell(at.observed, PERCENT) if shown else absent(WITHHELD),
        estimate_cell(at.observed_over_expected, ".2f") if shown else absent(WITHHELD),
        estimate_cell(at.calibration_slope, ".2f") if informed else absent(TOO_FEW),
        estimate_cell(at.auc) if informed else absent(TOO_FEW),
        estimate_cell(at.brier) if shown else absent(WITHHELD),
    ]
