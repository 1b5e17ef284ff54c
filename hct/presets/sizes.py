"""Which of a preset's members a cohort can support. Only its numbers of patients and events decide."""

from typing import Literal

Size = Literal["small", "medium", "large"]

MEDIUM_EVENTS = 500  # with fewer, whether and how early the event comes cannot be learned apart
LARGE_EVENTS = 10_000  # with fewer, networks and a second deep timing model add time and nothing else

REASONS: dict[Size, str] = {
    "small": f"a small cohort (under {MEDIUM_EVENTS} events), where smooth, shallow and bagged hazard models do best",
    "medium": (
        f"a medium cohort ({MEDIUM_EVENTS} to {LARGE_EVENTS:,} events), which also supports separate models of whether "
        "and how early the event comes"
    ),
    "large": f"a large cohort (at least {LARGE_EVENTS:,} events), which supports networks and deep timing trees",
}


def size_of(events: int) -> Size:
    """Events, and not patients, carry a survival model's information."""
    if events < MEDIUM_EVENTS:
        return "small"
    return "medium" if events < LARGE_EVENTS else "large"
