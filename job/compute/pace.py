"""How long the fits that are left will take."""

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
        """The remaining work shared among the threads, and no less than its longest fit. One fit must have ended."""
        remaining = [(fit, self.expected_seconds(fit)) for fit in backlog.waiting]
        remaining += [(fit, max(0.0, self.expected_seconds(fit) - spent)) for fit, spent in backlog.running]
        work = sum(seconds * fit.member.threads for fit, seconds in remaining)
        longest = max((seconds for _, seconds in remaining), default=0.0)
        return max(work / max(backlog.threads, 1), longest)
