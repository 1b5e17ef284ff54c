"""Whether the probabilities are right, and whether acting on them would help."""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats
from hct.cohort.spelling import capitalized
from hct.evaluation import Performance, calibration_bins, decision_curve
from hct.report.charts import STYLES, Axis, Chart, Series
from hct.report.layout import Part
from hct.report.performance import FINE_DIGITS, brier_cell, established_title, listed_groups
from hct.report.tables import WITHHELD, Column, Row, Table, absent, estimate_cell, estimate_column, number_cell
from hct.report.views import Subset, View

EVENTS_PER_POINT = 30
THRESHOLDS = 19


def calibration_chart(sets: Sequence[tuple[str, View, Subset]], horizon: float, title: str) -> Chart:
    """A series of points for each named set of patients."""
    series = []
    highest = 0.05
    for style, (label, view, subset) in enumerate(sets):
        outcomes = view.cohort.outcomes.take(subset.rows)
        clusters = None if view.cohort.clusters is None else view.cohort.clusters[subset.rows]
        risk = view.risk(horizon)[subset.rows]
        count = int(np.clip(risk.sum() // EVENTS_PER_POINT, 1, 10))
        bins = calibration_bins(outcomes, 1 - risk, horizon, count, cause=view.cause, clusters=clusters)
        points = [(point.expected, view.shown(point.observed, point.events, point.patients)) for point in bins]
        shown = [(expected, observed) for expected, observed in points if observed]
        if not shown:
            continue
        intervals = tuple((x, y.low, y.high) for x, y in shown if y.low is not None and y.high is not None)
        x, y = np.array([(x, y.value) for x, y in shown]).reshape(-1, 2).T
        series.append(Series("points", x, y, label, style, intervals))
        highest = max(highest, *x, *y, *(high for *_, high in intervals))
    across, up = (Axis.over(0, highest, label, percent=True) for label in ("Predicted risk", "Observed risk"))
    diagonal = np.array([0, across.high])
    return Chart(title, across, up, [Series("guide", diagonal, diagonal), *series])


def calibration_parts(views: Sequence[View]) -> list[Part]:
    parts = []
    for view in views:
        if view.horizon is not None:
            charts = [calibration_chart([("", view, group)], view.horizon, group.name) for group in view.charted_groups]
            lead = (
                f"Predicted against observed risk of {view.by(view.horizon)}. Observed over expected is above 1 where "
                "its risks are too low. The slope is below 1 where they are too extreme."
            )
            title = view.placed(view.titled("Calibration"))
            parts.append(Part(title, lead, charts=charts, tables=[_table(view, time) for time in view.horizons]))
    return parts


def decision_parts(views: Sequence[View]) -> list[Part]:
    charts = [_decision_chart(view, view.horizon) for view in views if view.horizon is not None]
    charts = [chart for chart in charts if not chart.is_empty]
    lead = (
        "The net benefit of acting on the patients whose predicted risk reaches a threshold: the share of all patients "
        "who are rightly picked, less those wrongly picked, weighted by the threshold's odds. Acting on nobody gives 0."
    )
    return [Part(lead=lead, charts=charts)] if charts else []


def _table(view: View, horizon: float) -> Table:
    def row(name: str, performance: Performance) -> Row:
        if (at := view.calibration(performance, horizon)) is None:
            return Row(name, [absent(WITHHELD)] * len(columns))
        cells = (
            number_cell(at.expected.value, view.percent),
            estimate_cell(at.observed, view.percent),
            estimate_cell(at.observed_over_expected, ".2f"),
            estimate_cell(at.calibration_slope, ".2f"),
            estimate_cell(at.auc),
            brier_cell(view, at.brier, performance.patients),
        )
        return Row(name, cells, total=performance is view.evaluation.overall)

    columns = (
        Column("Predicted", ("expected",)),
        estimate_column("Observed", "observed"),
        estimate_column("Observed over expected", "observed_over_expected"),
        estimate_column("Slope", "slope"),
        estimate_column("AUC", "auc"),
        estimate_column("Brier score", "brier"),
    )
    rows = [row(*pair) for pair in listed_groups(view)]
    corner = Column(f"By {view.when(horizon)}", ("group",))
    return Table(f"{view.prefix}calibration", corner, columns, rows, context=view.context(horizon))


def _decision_chart(view: View, horizon: float) -> Chart:
    risk = view.risk(horizon)
    patients = len(view.cohort)
    place = view.horizons.index(horizon)
    across = Axis.over(0, min(0.8, max(0.05, float(np.quantile(risk, 0.99)))), "Threshold of risk", percent=True)
    thresholds = np.linspace(0, min(across.high, 0.95), THRESHOLDS + 1)[1:]
    digits = 3 if view.rule.exact or patients >= FINE_DIGITS else 2

    def benefit(risk: Floats) -> Floats:
        """NaN where the risk of the patients who are picked is withheld."""
        points = decision_curve(view.cohort.outcomes, 1 - risk, horizon, thresholds, cause=view.cause)
        picked = (np.flatnonzero(risk >= threshold) for threshold in thresholds)
        is_shown = [view.rule.shows_risk(view.events(rows, horizon), len(rows)) for rows in picked]
        return np.where(is_shown, np.array([point.model for point in points], dtype=np.float64).round(digits), np.nan)

    scores = list(view.validation.established.items())[: STYLES - 2]
    risks = {"This model": risk, "Acting on everyone": np.ones(patients)}
    risks |= {established_title(view.study, name): forecast[:, view.cause, place] for name, forecast in scores}
    series = []
    for style, (label, predicted) in enumerate(risks.items()):
        values = benefit(predicted)
        if (is_drawn := values >= 0).any():
            series.append(Series("line", thresholds[is_drawn], values[is_drawn], label, style))
    highest = max([0.01, *(line.y.max() for line in series)])
    return Chart(capitalized(view.by(horizon)), across, Axis.over(0, highest, "Net benefit"), series)
