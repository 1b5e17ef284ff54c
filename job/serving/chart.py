"""The stacked chart. Everything is placed in percent of the plot, so its text keeps its size on any screen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats
from job.serving.states import Band

LABEL_WIDTH = 24  # of the plot, which a time's label may need on a phone


@dataclass(frozen=True)
class Tick:
    place: float
    label: str  # empty where there is no room


@dataclass(frozen=True)
class Stack:
    areas: list[tuple[Band, str]]  # each state, with the corners of its polygon
    ticks: list[Tick]


def stack_of(states: Sequence[Band], scenario: int, times: Floats, marks: Sequence[tuple[float, str]]) -> Stack:
    """`times` ascend, and `marks` are those to be named: the first, the last, and any between."""
    span = times[-1] - times[0]
    across = 100 * (times - times[0]) / span
    areas = []
    for state in states:
        xs = np.append(across, across[::-1])
        ys = 100 - 100 * np.append(state.high[scenario], state.low[scenario, ::-1])
        areas.append((state, " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))))
    ticks = [Tick(0, marks[0][1])]
    named = 0.0
    for time, label in marks[1:-1]:
        place = float(100 * (time - times[0]) / span)
        has_room = named + LABEL_WIDTH <= place <= 100 - LABEL_WIDTH
        ticks.append(Tick(place, label if has_room else ""))
        named = place if has_room else named
    return Stack(areas, [*ticks, Tick(100, marks[-1][1])])
