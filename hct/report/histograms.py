"""Histograms of the times, and of the targets that members learn. No bar holds a small count."""

from collections.abc import Iterable, Sequence

import numpy as np

from hct.arrays import Floats
from hct.cohort import Outcomes, Study
from hct.members.targets import TARGETS
from hct.report.charts import Axis, Chart, Series
from hct.report.privacy import SMALLEST, safe_cuts
from hct.report.words import time_label


def time_histogram(title: str, times: Floats, study: Study, style: int) -> list[Chart]:
    """One chart, or none if there are too few times."""
    if len(times) < SMALLEST:
        return []
    end = min(float(np.quantile(times, 0.99)), _inner_range(times)[1])
    axis = Axis.of_time(end, time_label(study), study.time_unit == "months")
    return [_histogram(title, axis, [_bars(times, axis, "", style)])]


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
