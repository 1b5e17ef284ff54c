"""How long the fits that are left will take."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hct.members.fitting import Fit


@dataclass(frozen=True)
class Backlog:
    """The unfinished fits, and what trains them."""

    waiting: Sequence[Fit]
    running: Sequence[tuple[Fit, float]]  # each with the seconds that it has run
    threads: int  # of all who train


class Pace:
    """Corrects the fits' rough costs by the seconds that the finished ones took."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)  # by member
        self._costs: dict[str, float] = defaultdict(float)

    def add(self, fit: Fit, seconds: float) -> None:
        self._seconds[fit.member.name] += seconds
        self._costs[fit.member.name] += fit.cost

    def expected_seconds(self, fit: Fit) -> float:
        """At its member's pace or, until one of that member's fits has ended, at that of all members."""
        name = fit.member.name
        if name in self._costs:
            return fit.cost * self._seconds[name] / self._costs[name]
        return fit.cost * sum(self._seconds.values()) / sum(self._costs.values())

    def seconds_left(self, backlog: Backlog) -> float:
        """Until the last thread is free, if the longest fit always goes next. One fit must have ended."""
        busy_for: list[float] = []  # by thread
        for fit, spent in backlog.running:
            seconds = self.expected_seconds(fit) - spent
            if fit.member.name not in self._costs:  # so rough a guess may be long overdue
                seconds = max(seconds, spent / 2)
            busy_for += [max(seconds, 0.0)] * fit.member.threads
        busy_for += [0.0] * (max(backlog.threads, 1) - len(busy_for))
        heapq.heapify(busy_for)
        for fit in sorted(backlog.waiting, key=self.expected_seconds, reverse=True):
            for _ in range(fit.member.threads):
                heapq.heapreplace(busy_for, busy_for[0] + self.expected_seconds(fit))
        return max(busy_for)
