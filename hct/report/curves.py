"""Kaplan-Meier curves and stacked cumulative incidences. They show few enough points to hide small counts.

Every point is the estimate itself. Two points are joined only where the estimate stays on the line between them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study
from hct.metrics import aalen_johansen
from hct.report.charts import STYLES, Axis, Chart, Series, true_segments
from hct.report.layout import sentences
from hct.report.privacy import SMALLEST, far_apart
from hct.report.subsets import Course
from hct.report.views import View
from hct.report.words import capital, listed, survivors, time_label

_INCIDENCE = Axis(0, 1, 0.25, "Cumulative incidence", percent=True)
_POINTS_PER_TICK = 24
_LAYER_EVENTS = 2 * SMALLEST  # a later cause with fewer would leave the layers above it hardly a point


def time_axis(view: View) -> Axis:
    """It covers the horizons, and marks them. It leaves out the longest tenth of the times."""
    study, times = view.study, np.sort(view.cohort.outcomes.time)
    end = min(float(np.quantile(times, 0.9)), float(times[-min(SMALLEST, len(times))]))
    names = {horizon.time: horizon.name for horizon in study.horizons}
    marks = [(time, names[time]) for time in view.horizons]

    def up_to(end: float) -> Axis:
        return Axis.of_time(end, time_label(study), study.time_unit == "months", marks)

    if not marks:
        return up_to(end)
    last = max(view.horizons)
    longer = up_to(float(np.clip(end, last, (1.5 if study.causes else 2.5) * last)))  # stacks need more room
    return longer if set(marks) <= set(longer.ticks) else up_to(last)


def curve_charts(title: str, courses: Sequence[Course], time: Axis, study: Study) -> list[Chart]:
    """Kaplan-Meier curves or, if causes compete, one cause's incidences. As many charts as keep the curves distinct."""
    lines: list[Series] = []
    for course in courses:
        curve = _top_layer([course], _safe_times([course], time, np.empty(0)), course.subset.name)
        if curve.y.any():
            values = curve.y if study.causes else 1 - curve.y
            lines.append(replace(curve, kind="line", y=values, base=None, style=len(lines) % STYLES))
    share = _INCIDENCE if study.causes else replace(_INCIDENCE, label=capital(survivors(study)))
    return [Chart(title, time, share, lines[start : start + STYLES]) for start in range(0, len(lines), STYLES)]


def stacked_chart(courses: Sequence[Course], names: Sequence[str], time: Axis) -> Chart | None:
    """One subset's cumulative incidences, from its course for each cause. The first cause is at the bottom.

    A layer can be shown only at times when those below it can, so the rarest causes go on top.
    """
    enough = [course for course in courses[:STYLES] if course.cause == 1 or course.events >= _LAYER_EVENTS]
    drawn = sorted(enough, key=lambda course: (course.cause != 1, -course.events))
    layers: list[Series] = []
    times = np.empty(0)
    for height in range(len(drawn), 0, -1):
        times = _safe_times(drawn[:height], time, times)
        layer = _top_layer(drawn[:height], times, capital(names[drawn[height - 1].cause - 1]))
        if layer.y.any():
            layers.insert(0, layer)
    styles = {layer.style for layer in layers}
    omitted = [name for style, name in enumerate(names) if style not in styles]
    shorter = [names[layer.style] for layer in layers if layer.x[-1] < layers[0].x[-1]]
    note = sentences(
        bool(shorter) and f"Drawn only for earlier times: {listed(shorter)}.",
        bool(omitted) and f"Not drawn: {listed(omitted)}.",
    )
    return Chart(courses[0].subset.name, time, _INCIDENCE, layers, note) if layers else None


def first_cause_chart(title: str, stacks: Sequence[Chart]) -> list[Chart]:
    """The stacks' bottom layers as lines, side by side. They have the same points, so they reveal nothing more."""
    layers = [(stack.title, stack.series[0]) for stack in stacks if stack.series[0].style == 0]
    lines = [replace(one, kind="line", base=None, label=name, style=at) for at, (name, one) in enumerate(layers)]
    return [replace(stacks[0], title=title, series=lines, note="")] if len(lines) > 1 else []


def _top_layer(courses: Sequence[Course], times: Floats, label: str) -> Series:
    """The last cause's incidence, stacked on those of the others."""
    outcomes = courses[0].outcomes
    curves = [aalen_johansen(outcomes, course.cause) for course in courses]

    def edges(at: Floats) -> Floats:
        """[2, times]: the layer's base and its top."""
        return np.cumsum([np.zeros(len(at)), *(curve(at) for curve in curves)], axis=0, dtype=np.float64)[-2:]

    (base, top), joined = edges(times), np.ones(len(times[1:]), dtype=bool)
    if len(joined):
        # A line is farthest from a step function just before a step, or at it.
        steps = np.unique(outcomes.time[outcomes.event])
        checked = np.append(np.nextafter(steps, -np.inf), steps)
        for edge, truth in zip((base, top), edges(checked), strict=True):
            joined &= true_segments(times, edge, checked, truth, _INCIDENCE)
    for horizon in (horizon for course in courses for horizon in course.withheld):
        joined &= (horizon < times[:-1]) | (times[1:] < horizon)
    return Series(
        "layer", times, top, label, courses[-1].cause - 1, joined=joined, base=base, monotone=len(courses) <= 2
    )


def _safe_times(courses: Sequence[Course], time: Axis, chosen: Floats) -> Floats:
    """The times that are `chosen` already, the horizons that the tables show, and times of a grid.

    For each cause, their counts of events are equal or at least 11 apart. Those of the grid also keep that distance
    from every horizon that a table withholds.
    """
    withheld = [horizon for course in courses for horizon in course.withheld]
    times = np.setdiff1d(np.concatenate([time.grid(_POINTS_PER_TICK).round(9), courses[0].shown, chosen]), withheld)
    times = times[courses[0].followed(times)]
    so_far = np.stack([course.events_by(times) for course in courses], axis=1)
    known = [[0, *course.events_by([*course.shown, *chosen]).tolist()] for course in courses]
    allowed = np.ones(len(times), dtype=bool)
    for course, counts, shown in zip(courses, so_far.T, known, strict=True):
        hidden = course.events_by(course.withheld)[course.followed(course.withheld)]
        allowed &= np.isin(counts, shown) | (np.abs(counts[:, None] - hidden) >= SMALLEST).all(axis=1)
    safe: Floats = times[allowed][far_apart(so_far[allowed], known)]
    return safe
