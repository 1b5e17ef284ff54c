"""How a learner says where `tune` may look for its parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """Within `factor` times and `step` either side of the current value. A list is scaled by its first entry."""

    factor: float = 1
    step: float = 0
    least: float = 0
    most: float = math.inf
    unset: float = 0  # stands in for a current value of 0 or None


@dataclass(frozen=True)
class Choice:
    options: tuple[bool | str, ...] = (False, True)


Space = Mapping[str, Span | Choice]  # by parameter
