"""Charts of what happened to the patients: Kaplan-Meier curves and histograms. No step or bar holds a small count."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats
from hct.cohort import Outcomes
from hct.members.targets import TARGETS
from hct.metrics.kaplan_meier import kaplan_meier
from hct.report.charts import STYLES, Axis, Chart, Series
from hct.report.describing import Subset
from hct.report.privacy import SMALLEST, Count, at_least, is_small, safe_cuts

_CURVE_POINTS = 12  # per tick of the time axis
_EVENTS_PER_CURVE = 30  # of the curves by predicted risk
_RISK_BANDS = {
    2: ("Lower-risk half", "Higher-risk half"),
    3: ("Lowest-risk third", "Middle third", "Highest-risk third"),
    4: ("Lowest-risk quarter", "Second quarter", "Third quarter", "Highest-risk quarter"),
}


@dataclass(frozen=True)
class Survival:
    """Curves, and for each the numbers at risk at the ticks of the time axis."""

    chart: Chart
    at_risk: tuple[tuple[Count, ...], ...]


def time_axis(times: Floats, covered: float, label: str) -> Axis:
    """Over that share of the times, since a long thin tail would squeeze the part that matters."""
    return Axis.of_time(min(float(np.quantile(times, covered)), _inner_range(times)[1]), label)


def survival_charts(title: str, outcomes: Outcomes, subsets: Sequence[Subset], time: Axis) -> list[Survival]:
    """As many charts as keep the curves distinct. A subset with too few patients or events gets no curve."""
    drawn = [(one, curve) for one in subsets if (curve := _curve(outcomes.take(one.rows), time)) is not None]
    charts, event_free = [], Axis(0, 1, 0.25, "Event-free", percent=True)
    for start in range(0, len(drawn), STYLES):
        some = drawn[start : start + STYLES]
        series = tuple(Series("line", *curve, one.name, style) for style, (one, curve) in enumerate(some))
        at_risk = tuple(
            (one.size, *(at_least(int((outcomes.time[one.rows] >= tick).sum())) for tick in time.grid()[1:]))
            for one, _ in some
        )
        charts.append(Survival(Chart(title, time, event_free, series), at_risk))
    return charts


def risk_bands(outcomes: Outcomes, risk: Floats) -> list[Subset]:
    """Equal shares of the patients, fewer when events are few. Tied patients stay together."""
    names = _RISK_BANDS[int(np.clip(outcomes.event.sum() // _EVENTS_PER_CURVE, 2, 4))]
    band = np.searchsorted(np.quantile(risk, np.arange(1, len(names)) / len(names)), risk)
    members = [np.flatnonzero(band == at) for at in range(len(names))]
    bands = [Subset(name, at_least(len(rows)), rows) for name, rows in zip(names, members, strict=True) if len(rows)]
    return bands if len(bands) > 1 else []


def time_histograms(outcomes: Outcomes, unit: str) -> list[Chart]:
    charts = []
    parts = (("Time to event", outcomes.event), ("Follow-up of censored patients", ~outcomes.event))
    for style, (title, rows) in enumerate(parts):
        if rows.sum() >= SMALLEST:
            axis = time_axis(outcomes.time[rows], 0.99, unit)
            charts.append(_histogram(title, axis, [_bars(outcomes.time[rows], axis, "", style)]))
    return charts


def target_histograms(outcomes: Outcomes, targets: Iterable[str]) -> list[Chart]:
    """The Cox loss transforms nothing, and the event target only the weights of censored rows."""
    charts = []
    for name in dict.fromkeys(targets):
        if TARGETS[name].loss == "cox":
            continue
        labels = TARGETS[name].labels(outcomes)
        values, event, label = labels.y, outcomes.event[labels.used], "Value learned (higher is riskier)"
        if TARGETS[name].role == "event":
            values, event, label = labels.weight[~event], event[~event], "Weight of a censored patient (event: 1)"
        parts = (values[event], "Event", 0), (values[~event], "Censored", 1)
        if large := [part for part in parts if len(part[0]) >= SMALLEST]:
            axis = Axis.over(*_inner_range(values), label)
            series = [_bars(some, axis, kind, style) for some, kind, style in large]
            charts.append(_histogram(f"Target “{name}”", axis, series))
    return charts


def _inner_range(values: Floats) -> tuple[float, float]:
    """Without the 10 lowest and highest values, each of which is one patient's."""
    ordered, skipped = np.sort(values), min(SMALLEST - 1, (len(values) - 1) // 2)
    return float(ordered[skipped]), float(ordered[-1 - skipped])


def _curve(outcomes: Outcomes, time: Axis) -> tuple[Floats, Floats] | None:
    """The estimate at grid times that are 11 events apart, or none; it ends while 11 patients are still followed."""
    if len(outcomes) < SMALLEST:
        return None
    grid = time.grid(_CURVE_POINTS)
    grid = grid[grid < np.sort(outcomes.time)[-SMALLEST]]
    if len(grid) < 2:
        return None
    so_far = np.searchsorted(np.sort(outcomes.time[outcomes.event]), grid[1:], side="right")
    times = grid[safe_cuts(np.diff(so_far, prepend=0))]
    if not len(times) or is_small(outcomes.event.sum()):
        return None
    return times, np.append(1.0, kaplan_meier(outcomes)(times[1:]))


def _bars(values: Floats, axis: Axis, label: str, style: int) -> Series:
    """Small bins are joined into wider bars, whose area is their share. The outer bars take what lies beyond them."""
    edges = axis.grid(_bins_per_tick(axis))
    counts = np.histogram(values.clip(axis.low, axis.high), edges)[0]
    cuts = np.array(safe_cuts(counts))
    heights = np.add.reduceat(counts, cuts[:-1]) / np.diff(cuts) / len(values)
    return Series("bars", edges[cuts], heights, label, style)


def _histogram(title: str, axis: Axis, series: Sequence[Series]) -> Chart:
    tallest = max(float(one.y.max()) for one in series)
    label = f"Share per bin of {axis.step / _bins_per_tick(axis):g}"
    return Chart(title, axis, Axis.over(0, tallest, label, percent=True), tuple(series))


def _bins_per_tick(axis: Axis) -> int:
    """So that a bin's width is a round number too."""
    return 6 if axis.step % 3 == 0 else 5
