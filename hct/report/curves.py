"""Kaplan-Meier curves and stacked cumulative incidences. They show few enough points to hide small counts.

Every point is the estimate itself. Two points are joined only where the estimate stays on the line between them.
"""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Bools, Floats
from hct.metrics import aalen_johansen
from hct.report.charts import STYLES, Axis, Chart, Series, true_segments
from hct.report.privacy import SMALLEST, far_apart
from hct.report.subsets import Course
from hct.report.views import View
from hct.report.words import capital, listed, time_label

_EVENT_FREE = Axis(0, 1, 0.25, "Event-free", percent=True)
_INCIDENCE = Axis(0, 1, 0.25, "Cumulative incidence", percent=True)
_POINTS_PER_TICK = 24
_LAYER_EVENTS = 2 * SMALLEST  # a cause with fewer would leave the other layers of its chart hardly a point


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


def curve_charts(title: str, courses: Sequence[Course], time: Axis, competing: bool) -> list[Chart]:
    """Kaplan-Meier curves or, if causes compete, one cause's incidences. As many charts as keep the curves distinct."""
    share = _INCIDENCE if competing else _EVENT_FREE
    lines: list[Series] = []
    for course in courses:
        times, (risk,), joined = _estimates([course], time)
        if risk.any():
            name, style, values = course.subset.name, len(lines) % STYLES, risk if competing else 1 - risk
            lines.append(Series("line", times, values, name, style, joined=joined, monotone=True))
    return [Chart(title, time, share, lines[start : start + STYLES]) for start in range(0, len(lines), STYLES)]


def stacked_chart(courses: Sequence[Course], names: Sequence[str], time: Axis) -> Chart | None:
    """One subset's cumulative incidences, from its course for each cause. The first cause is at the bottom."""
    drawn = [course for course in courses[:STYLES] if course.events >= _LAYER_EVENTS]
    if not drawn:
        return None
    times, tops, joined = _estimates(drawn, time)
    if not tops.any():
        return None
    bases = np.vstack([np.zeros(len(times)), tops[:-1]])
    layers = [
        Series("layer", times, top, capital(names[course.cause - 1]), course.cause - 1, (), joined, base, monotone=True)
        for course, top, base in zip(drawn, tops, bases, strict=True)
    ]
    causes = {course.cause for course in drawn}
    omitted = [name for cause, name in enumerate(names, start=1) if cause not in causes]
    return Chart(courses[0].subset.name, time, _INCIDENCE, layers, f"Not drawn: {listed(omitted)}." if omitted else "")


def _estimates(courses: Sequence[Course], time: Axis) -> tuple[Floats, Floats, Bools]:
    """The times that may be shown, the stacked incidences then [causes, times], and which neighbours are joined."""
    outcomes, times = courses[0].outcomes, _safe_times(courses, time)
    curves = [aalen_johansen(outcomes, course.cause) for course in courses]

    def stacked(at: Floats) -> Floats:
        return np.cumsum([curve(at) for curve in curves], axis=0, dtype=np.float64)

    tops = stacked(times)
    if len(times) < 2:
        return times, tops, np.zeros(0, dtype=bool)
    # A line is farthest from a step function just before a step, or at it.
    steps = np.unique(outcomes.time[outcomes.event])
    checked = np.append(np.nextafter(steps, -np.inf), steps)
    layers = zip(tops, stacked(checked), strict=True)
    joined = np.all([true_segments(times, top, checked, truth, _INCIDENCE) for top, truth in layers], axis=0)
    for horizon in (horizon for course in courses for horizon in course.withheld):
        joined &= (horizon < times[:-1]) | (times[1:] < horizon)
    return times, tops, joined


def _safe_times(courses: Sequence[Course], time: Axis) -> Floats:
    """The horizons that the tables show, and times of a grid.

    For each cause, their counts of events are equal or at least 11 apart. Those of the grid also keep that distance
    from every horizon that a table withholds.
    """
    withheld = [horizon for course in courses for horizon in course.withheld]
    times = np.setdiff1d(np.append(time.grid(_POINTS_PER_TICK).round(9), courses[0].shown), withheld)
    times = times[courses[0].followed(times)]
    so_far = np.stack([course.events_by(times) for course in courses], axis=1)
    known = [[0, *course.events_by(course.shown).tolist()] for course in courses]
    allowed = np.ones(len(times), dtype=bool)
    for course, counts, shown in zip(courses, so_far.T, known, strict=True):
        hidden = course.events_by(course.withheld)[course.followed(course.withheld)]
        allowed &= np.isin(counts, shown) | (np.abs(counts[:, None] - hidden) >= SMALLEST).all(axis=1)
    chosen: Floats = times[allowed][far_apart(so_far[allowed], known)]
    return chosen
