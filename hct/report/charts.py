"""The geometry of the report's charts. `templates/charts.html` turns it into SVG.

Titles, legends and row labels are HTML, where text of any length wraps. So no user's text is ever inside a drawing.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from hct.arrays import Bools, Floats
from hct.evaluation import Estimate

STYLES = 6  # each has its own colour, dash pattern and marker
MARKER_SPACING = 40  # along a line, in the drawing's units
LINE_WIDTH = 0.01  # as a share of the plot's height: how far a straight line may be from the value that it stands for

_MONTH_STEPS = (3, 6, 12, 24, 36, 60)
_COLUMN_WIDTH = 5  # in the drawing's units
_DIGIT_WIDTH = 0.026  # as a share of the plot's width


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float
    label: str = ""
    percent: bool = False
    marks: tuple[tuple[float, str], ...] = ()  # values with their labels, which take precedence over round ticks
    logarithmic: bool = False

    @staticmethod
    def over(low: float, high: float, label: str = "", percent: bool = False, least_step: float = 0) -> "Axis":
        """Round ticks that cover the range."""
        rough = max((high - low) / 5 or abs(high) / 5 or 1, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
        first = math.floor(low / step + 1e-9)
        return Axis(first * step, max(first + 1, math.ceil(high / step - 1e-9)) * step, step, label, percent)

    @staticmethod
    def of_time(end: float, label: str, in_months: bool, marks: Iterable[tuple[float, str]] = ()) -> "Axis":
        """From 0. Months get ticks at whole years where they can."""
        if not (in_months and 10 <= end <= 6 * _MONTH_STEPS[-1]):
            return replace(Axis.over(0, end, label), marks=tuple(marks))
        step = next(step for step in _MONTH_STEPS if 6 * step >= end)
        return Axis(0, math.ceil(end / step) * step, step, label, marks=tuple(marks))

    @staticmethod
    def of_ratios(ratios: Iterable[float]) -> "Axis":
        """Logarithmic, with 1 in the middle, and ends at a power of 4."""
        farthest = max((abs(math.log(ratio, 4)) for ratio in ratios), default=0)
        reach = 4.0 ** max(1, math.ceil(farthest))
        return Axis(1 / reach, reach, math.sqrt(reach), logarithmic=True)

    def grid(self, per_tick: int = 1) -> Floats:
        if self.logarithmic:
            return self.step ** np.arange(-2.0, 3.0)
        return np.linspace(self.low, self.high, round((self.high - self.low) / self.step) * per_tick + 1)

    def place(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The marks, and the round values whose labels fit between them."""
        if self.logarithmic:
            return [(value, f"{value:.0f}" if value >= 1 else f"{value:.2g}") for value in self.grid().tolist()]
        values = (round(value / self.step) * self.step for value in self.grid())
        plain = [(value, f"{100 * value:g}%" if self.percent else f"{value:g}") for value in values]
        if not self.marks:
            return plain
        kept: list[tuple[float, str]] = []
        for value, text in (*self.marks, *plain):
            room = (
                abs(self.place(value) - self.place(at)) - _DIGIT_WIDTH * len(text + label) / 2 for at, label in kept
            )
            if min(room, default=1) > _DIGIT_WIDTH / 2:
                kept.append((value, text))
        return sorted(kept)


@dataclass(frozen=True)
class Series:
    """Bars have one more `x` than `y`: their edges. A layer fills the space from `base` up to `y`."""

    kind: Literal["line", "layer", "points", "bars", "guide", "faint"]
    x: Floats
    y: Floats
    label: str = ""
    style: int = 0
    intervals: tuple[tuple[float, float, float], ...] = ()  # x, low, high
    joined: Bools | None = None  # whether each point is joined to the next; by default all are
    base: Floats | None = None
    monotone: bool = False  # if so, the values within a gap lie in the box between its ends

    def runs(self) -> list[list[int]]:
        """The places of the points, split at the gaps."""
        gaps = np.flatnonzero([] if self.joined is None else ~self.joined) + 1
        return [run.tolist() for run in np.split(np.arange(len(self.x)), gaps)]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    note: str = ""

    # The plot's edges within a drawing of 360 by 250, which is legible at a phone's width.
    left: ClassVar = 58
    right: ClassVar = 342
    top: ClassVar = 10
    bottom: ClassVar = 208

    def across(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * self.x.place(value), 1)

    def down(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * self.y.place(value), 1)

    def path(self, series: Series) -> str:
        points = self._points(series.x[: len(series.y)], series.y)
        if series.kind == "bars":
            bars = zip(points, map(self.across, series.x[1:].tolist()), strict=True)
            return "".join(f"M{x} {self.bottom}V{y}H{end}V{self.bottom}" for (x, y), end in bars if y < self.bottom)
        if series.base is None:
            runs = [] if series.kind == "points" else [run for run in series.runs() if len(run) > 1]
            return "".join(_through([points[at] for at in run]) for run in runs)
        base, shapes = self._points(series.x, series.base), []
        for run in series.runs():
            if points[run[-1]][0] - points[run[0]][0] >= _COLUMN_WIDTH:
                shapes.append(_through([*(points[at] for at in run), *(base[at] for at in reversed(run))]) + "Z")
            else:  # a lone estimate is a narrow column
                at = next((at for at in run if series.x[at] in dict(self.x.marks)), run[-1])
                (x, top), (_, foot) = points[at], base[at]
                shapes.append(f"M{x - _COLUMN_WIDTH / 2:.1f} {foot}V{top}h{_COLUMN_WIDTH}V{foot}Z")
        return "".join(shapes)

    def gap_boxes(self, series: Series) -> str:
        """A layer's box reaches down to its base, so that a gap does not look like an incidence of 0."""
        if not series.monotone:
            return ""
        starts, points = (
            self._points(series.x, y) for y in (series.y if series.base is None else series.base, series.y)
        )
        ends = ((starts[run[0] - 1], points[run[0]]) for run in series.runs()[1:])
        return "".join(f"M{x} {y}H{next_x}V{next_y}H{x}Z" for (x, y), (next_x, next_y) in ends)

    def markers(self, series: Series) -> list[tuple[float, float]]:
        """Each stretch of a line has some, spaced out and staggered by style so that close lines can be told apart."""
        if series.kind != "line":
            return self._points(series.x, series.y) if series.kind == "points" else []
        points = self._points(series.x, series.y)
        chosen, marked = [], [self.across(value) for value, _ in self.x.marks]
        for run in series.runs():
            places = [points[at][0] for at in run]
            spots = np.arange(places[0] + 6 * (series.style + 1), places[-1], MARKER_SPACING)
            spaced = np.unique(np.searchsorted(places, spots)).tolist()
            at_mark = [at for at, place in enumerate(places) if place in marked]
            chosen += [points[run[at]] for at in spaced or at_mark or [0]]
        return chosen

    def _points(self, xs: Floats, ys: Floats) -> list[tuple[float, float]]:
        return [(self.across(x), self.down(y)) for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]


@dataclass(frozen=True)
class Strip:
    """A drawing within a table's cell: an estimate with its interval, or a bar from `reference` to the estimate."""

    axis: Axis
    estimate: Estimate
    reference: float | None = None  # marked by a vertical line
    kind: Literal["point", "hollow", "bar"] = "point"

    def at(self, value: float) -> str:
        """An interval that leaves the axis is cut at its end, where the template draws an arrowhead."""
        return f"{100 * self.axis.place(min(max(value, self.axis.low), self.axis.high)):.1f}%"


def true_segments(x: Floats, y: Floats, true_x: Floats, true_y: Floats, axis: Axis) -> Bools:
    """Whether the straight line from each point to the next stays within a line's width of the true values."""
    inside = (true_x > x[0]) & (true_x <= x[-1])
    astray = np.abs(np.interp(true_x, x, y) - true_y) > LINE_WIDTH * (axis.high - axis.low)
    return ~np.isin(np.arange(1, len(x)), np.searchsorted(x, true_x[inside & astray]))


def _through(points: Iterable[tuple[float, float]]) -> str:
    return "M" + "L".join(f"{x} {y}" for x, y in points)
