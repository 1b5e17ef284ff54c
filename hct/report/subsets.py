"""Patients who are shown together, and what may be shown of their events.

Tables and charts ask the same `Course` which horizons may be shown, so a chart never gives what a table withholds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints, Texts
from hct.cohort import Outcomes
from hct.report.privacy import SMALLEST, Count, balance, count, far_apart, safe_cuts
from hct.report.words import percent_decimals

QUARTERS = 4
_RISK_GROUPS = {
    (0, 1): "Lowest-risk quarter",
    (1, 2): "Second quarter",
    (2, 3): "Third quarter",
    (3, 4): "Highest-risk quarter",
    (0, 2): "Lower-risk half",
    (1, 3): "Middle half",
    (2, 4): "Higher-risk half",
    (0, 3): "Lower three quarters",
    (1, 4): "Upper three quarters",
}


@dataclass(frozen=True)
class Subset:
    name: str  # as shown
    size: Count
    rows: Ints


@dataclass(frozen=True)
class Course:
    """The events of one cause in one subset."""

    subset: Subset
    outcomes: Outcomes  # of the subset's patients
    cause: int
    shown: tuple[float, ...]  # the horizons at which the observed risk may be shown
    withheld: tuple[float, ...]

    @property
    def events(self) -> int:
        return int((self.outcomes.cause == self.cause).sum())

    def events_by(self, times: Sequence[float] | Floats) -> Ints:
        return np.searchsorted(np.sort(self.outcomes.time[self.outcomes.cause == self.cause]), times, side="right")

    def followed(self, times: Sequence[float] | Floats) -> Bools:
        """Whether 11 patients or more are known to be event-free at each time."""
        return np.array([event_free_at(self.outcomes, time).sum() >= SMALLEST for time in times], dtype=bool)


def event_free_at(outcomes: Outcomes, time: float) -> Bools:
    return np.where(outcomes.event, outcomes.time > time, outcomes.time >= time)


def course_of(subset: Subset, outcomes: Outcomes, cause: int, horizons: Sequence[float]) -> Course:
    """A horizon is shown unless its events are a small count, or differ by one from those of a horizon that is shown.

    `horizons` come in order of preference.
    """
    course = Course(subset, outcomes.take(subset.rows), cause, (), ())
    reached = np.array(horizons)[course.followed(horizons)]
    shown = tuple(reached[far_apart(course.events_by(reached)[:, None], [[0]])].tolist())
    return replace(course, shown=shown, withheld=tuple(time for time in horizons if time not in shown))


def courses_within(whole: Course, subsets: Sequence[Subset], horizons: Sequence[float]) -> list[Course]:
    """The courses of subsets that make up `whole`.

    A lone withheld figure would follow from the whole and the other subsets, so the smallest of those is withheld too.
    """
    courses = [course_of(subset, whole.outcomes, whole.cause, horizons) for subset in subsets]
    for horizon in whole.shown:
        patients = len(whole.outcomes)
        last_digit = 0.01 / 10 ** percent_decimals(whole.events_by([horizon])[0] / patients)
        if 2 * last_digit * patients >= SMALLEST:  # rounding leaves the difference of two risks open by that many
            continue
        shown = [at for at, course in enumerate(courses) if horizon in course.shown]
        if shown and len(shown) == len(courses) - 1 and all(subset.size.exact for subset in subsets):
            at = min(shown, key=lambda at: len(subsets[at].rows))
            rest = tuple(time for time in courses[at].shown if time != horizon)
            courses[at] = replace(courses[at], shown=rest, withheld=(*courses[at].withheld, horizon))
    return courses


def split_by(labels: Texts) -> tuple[dict[str, Subset], Count]:
    """The patients of each label, in order of name, and the size of the whole as it may be shown beside theirs."""
    codes, names = pd.factorize(labels, sort=True)
    sizes, total = balance([count(size) for size in np.bincount(codes).tolist()], count(len(labels)))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {name: Subset(name, size, rows) for name, size, rows in zip(names, sizes, members, strict=True)}, total


def pooled_bins(course: Course, risk: Floats, bins: int, horizon: float | None) -> dict[tuple[int, int], Ints]:
    """The rows in quantile bins of `risk`, by the span of bins that they fill. Tied patients stay together.

    Neighbours are pooled until neither their events by the horizon nor their event-free patients are a small count.
    """
    outcomes, own_risk = course.outcomes, risk[course.subset.rows]
    place = np.searchsorted(np.quantile(own_risk, np.arange(1, bins) / bins), own_risk)
    counted = [np.ones(len(place), dtype=bool), outcomes.cause == course.cause]
    if horizon is not None:
        counted[1:] = [counted[1] & (outcomes.time <= horizon), event_free_at(outcomes, horizon)]
    cuts = safe_cuts(*(np.bincount(place[rows], minlength=bins) for rows in counted))
    spans = {(low, high): course.subset.rows[(place >= low) & (place < high)] for low, high in pairwise(cuts)}
    return {span: rows for span, rows in spans.items() if len(rows)}


def risk_groups(course: Course, risk: Floats, horizon: float | None) -> list[Subset]:
    """Quarters of predicted risk, pooled where they must be. There are none if all would have to be pooled."""
    spans = pooled_bins(course, risk, QUARTERS, horizon)
    if len(spans) < 2:
        return []
    # Exact sizes would add up to a total that is shown only as a range.
    blur = 0 if course.subset.size.exact else SMALLEST - 1
    sizes = {span: max(SMALLEST, len(rows) - len(rows) % (blur + 1)) for span, rows in spans.items()}
    return [Subset(_RISK_GROUPS[span], Count(sizes[span], sizes[span] + blur), rows) for span, rows in spans.items()]
