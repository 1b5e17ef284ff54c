"""Charts of the model: calibration, the decision curve, and how the networks trained."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import expit, logit

from hct.arrays import Floats
from hct.cohort import Outcomes
from hct.evaluation import decision_curve
from hct.evaluation.censoring import FollowUp
from hct.members.learners.base import History
from hct.report.charts import Axis, Chart, Series
from hct.report.describing import Subset
from hct.report.privacy import SMALLEST, is_small, safe_cuts

MAX_FITS = 15  # drawn per network

_BINS = 10
_BIN_PATIENTS = 50  # at least, where a group has as many
_THRESHOLDS = np.arange(0, 20) / 20


def calibration_charts(
    outcomes: Outcomes, event_free: Floats, horizon: float, subsets: Sequence[Subset]
) -> list[Chart]:
    """Observed against predicted risk, on the same axes for every subset that has enough events."""
    found = [(one.name, _calibration(outcomes.take(one.rows), 1 - event_free[one.rows], horizon)) for one in subsets]
    drawn = [(name, series) for name, series in found if series is not None]
    if not drawn:
        return []
    top = max(max(*series.x, *series.y, *(high for _, _, high in series.intervals)) for _, series in drawn)
    x, y = (Axis.over(0, top or 1, label, percent=True) for label in ("Predicted risk", "Observed risk"))
    diagonal = Series("guide", x.grid(), x.grid())
    return [Chart(name, x, y, (diagonal, series)) for name, series in drawn]


def decision_chart(outcomes: Outcomes, event_free: Floats, horizon: float) -> Chart | None:
    """Thresholds that would single out a few patients are left out."""
    points = [
        (point.threshold, point.model, point.treat_all)
        for point in decision_curve(outcomes, event_free, horizon, _THRESHOLDS)
        if point.model is not None and not is_small(point.treated) and not is_small(len(outcomes) - point.treated)
    ]
    if len(points) < 2:
        return None
    thresholds, model, everyone = np.array(points).T
    y = Axis.over(min(model.min(), -0.1 * model.max()), model.max(), "Net benefit")
    # Acting on everyone falls without bound; its line ends where it leaves the chart.
    inside = everyone >= y.low
    leaves_at = np.interp(-y.low, -everyone, thresholds)
    to_edge = np.append(thresholds[inside], leaves_at), np.append(everyone[inside], max(y.low, everyone[-1]))
    series = (
        Series("guide", np.array([0.0, 1.0]), np.zeros(2), "Act on nobody"),
        Series("line", *to_edge, "Act on everyone", 1),
        Series("line", thresholds, model, "Act on the model"),
    )
    return Chart("Decision curve", Axis(0, 1, 0.2, "Risk at which one would act", percent=True), y, series)


def training_charts(histories: Mapping[str, Sequence[History]]) -> list[Chart]:
    charts = []
    for name, fits in histories.items():
        charts.append(_by_epoch(f"{name}: loss", "Training loss", [fit.loss for fit in fits[:MAX_FITS]]))
        charts.append(_by_epoch(f"{name}: learning rate", "", [fit.learning_rate for fit in fits[:MAX_FITS]]))
    return charts


def _by_epoch(title: str, label: str, fits: Sequence[tuple[float, ...]]) -> Chart:
    first, *others = ((np.arange(1.0, len(fit) + 1), np.array(fit)) for fit in dict.fromkeys(fits))
    series = [Series("faint", *fit, "" if at else "Other fits") for at, fit in enumerate(others)]
    series.append(Series("line", *first, "First fit" if others else ""))
    values = np.concatenate(fits)
    epochs = Axis.over(1, max(map(len, fits)), "Epoch", least_step=1)
    return Chart(title, epochs, Axis.over(values.min(), values.max(), label), tuple(series))


def _calibration(outcomes: Outcomes, risk: Floats, horizon: float) -> Series | None:
    """Quantile bins, joined until neither their events nor their other patients are a small count."""
    cases = outcomes.event & (outcomes.time <= horizon)
    if cases.sum() < SMALLEST:
        return None
    bins = int(np.clip(len(risk) // _BIN_PATIENTS, 1, _BINS))
    place = np.searchsorted(np.quantile(risk, np.arange(1, bins) / bins), risk)
    cuts = safe_cuts(np.bincount(place[cases], minlength=bins), np.bincount(place[~cases], minlength=bins))
    members = [np.flatnonzero((place >= low) & (place < high)) for low, high in pairwise(cuts)]
    points, intervals = [], []
    for rows in members:
        if len(rows) and (observed := FollowUp(outcomes.take(rows)).observed_risk(horizon)) is not None:
            expected, value = float(risk[rows].mean()), observed.value
            points.append((expected, value))
            if observed.influence is not None and 0 < value < 1:  # a normal interval on the logit scale
                reach = 1.96 * np.linalg.norm(observed.influence) / (value * (1 - value))
                low, high = expit(logit(value) + np.array([-reach, reach]))
                intervals.append((expected, low, high))
    if not points:
        return None
    x, y = np.array(points).T
    return Series("points", x, y, intervals=tuple(intervals))
