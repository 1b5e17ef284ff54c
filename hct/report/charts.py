"""The geometry of the report's charts. `templates/charts.html` turns it into SVG.

Titles, legends and row labels are HTML, where text of any length wraps. So no user's text is ever inside a drawing.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from hct.arrays import Floats
from hct.evaluation import Estimate

STYLES = 6  # each has its own colour, dash pattern and marker

_MONTH_STEPS = (3, 6, 12, 24, 36, 60)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float
    label: str = ""
    percent: bool = False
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
    def of_time(end: float, label: str, in_months: bool) -> "Axis":
        """From 0. Months get ticks at whole years where they can."""
        if not (in_months and 10 <= end <= 6 * _MONTH_STEPS[-1]):
            return Axis.over(0, end, label)
        step = next(step for step in _MONTH_STEPS if 6 * step >= end)
        return Axis(0, math.ceil(end / step) * step, step, label)

    @staticmethod
    def of_ratios(ratios: Iterable[float]) -> "Axis":
        """Logarithmic, with 1 in the middle, and ends at a power of 4."""
        farthest = max((abs(math.log(ratio, 4)) for ratio in ratios), default=0)
        reach = 4.0 ** max(1, math.ceil(farthest))
        return Axis(1 / reach, reach, math.sqrt(reach), logarithmic=True)

    def grid(self) -> Floats:
        if self.logarithmic:
            return self.step ** np.arange(-2.0, 3.0)
        return np.linspace(self.low, self.high, round((self.high - self.low) / self.step) + 1)

    def place(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        if self.logarithmic:
            return [(value, f"{value:.0f}" if value >= 1 else f"{value:.2g}") for value in self.grid().tolist()]
        values = (round(value / self.step) * self.step for value in self.grid())
        return [(value, f"{100 * value:.4g}%" if self.percent else f"{value:g}") for value in values]


@dataclass(frozen=True)
class Series:
    """Bars have one more `x` than `y`: their edges. A band's points run around it."""

    kind: Literal["line", "steps", "points", "bars", "band", "guide", "faint"]
    x: Floats
    y: Floats
    label: str = ""
    style: int = 0
    intervals: tuple[tuple[float, float, float], ...] = ()  # x, low, high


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

    @property
    def is_empty(self) -> bool:
        """Whether all that it would show is withheld."""
        return not any(len(series.y) for series in self.series if series.kind != "guide")

    def across(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * self.x.place(value), 1)

    def down(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * self.y.place(value), 1)

    def path(self, series: Series) -> str:
        points = self._points(series.x[: len(series.y)], series.y)
        if series.kind == "bars":
            bars = zip(points, map(self.across, series.x[1:].tolist()), strict=True)
            return "".join(f"M{x} {self.bottom}V{y}H{end}V{self.bottom}" for (x, y), end in bars if y < self.bottom)
        if series.kind == "points" or not points:
            return ""
        moves = (f"H{x}V{y}" if series.kind == "steps" else f"L{x} {y}" for x, y in points[1:])
        return "M{} {}".format(*points[0]) + "".join(moves)

    def markers(self, series: Series) -> list[tuple[float, float]]:
        """Those of a line are staggered by style, so that close lines can be told apart."""
        points = self._points(series.x[: len(series.y)], series.y)
        if series.kind in ("line", "steps"):
            return points[series.style % len(points) :: STYLES] if points else []
        return points if series.kind == "points" else []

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
