"""One cause in one validation, and the subsets of its patients that the page shows.

Every count and every observed risk of the report passes through here, and so through the one rule for small counts.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Rows, Texts
from hct.cohort import Cohort, Study
from hct.cohort.horizons import main_horizon
from hct.cohort.spelling import capitalized
from hct.cohort.study import EVERYONE
from hct.disclosure import Disclosure
from hct.evaluation import AtHorizon, Estimate, Evaluation, GroupTest, Performance, group_test
from hct.evaluation.observed import observed_risks
from hct.report.words import WHOLE_PERCENT, level_name
from hct.results import Validation
from hct.rounding import significant

MAX_GROUPS = 24  # with charts and columns of their own, which bounds the page's size
GRID_STEPS = 24
QUARTERS = ("Lowest-risk quarter", "Second quarter", "Third quarter", "Highest-risk quarter")
HALVES = ("Lower-risk half", "Higher-risk half")
EVENTS_PER_GROUP = 20  # on average, in a risk group


@dataclass(frozen=True, eq=False)
class Subset:
    name: str
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class View:
    validation: Validation
    cause: int
    prefix: str = ""  # of the names of its CSV files
    outcome: str = ""  # the name of one of several, if it is not the main one
    has_twin: bool = False  # whether its competing event is an outcome too, as death without relapse is for relapse
    _observed: dict[Subset, list[Estimate | None]] = field(default_factory=dict, init=False, compare=False)

    @property
    def cohort(self) -> Cohort:
        return self.validation.cohort

    @property
    def study(self) -> Study:
        return self.cohort.study

    @property
    def rule(self) -> Disclosure:
        return Disclosure(self.study.exact_counts)

    @property
    def is_external(self) -> bool:
        return bool(self.prefix)

    @property
    def cause_name(self) -> str:
        """As the other outputs name it."""
        return self.outcome or (self.study.causes[self.cause - 1] if self.study.causes else self.study.event_column)

    @property
    def percent(self) -> str:
        return ".1%" if self.rule.exact else WHOLE_PERCENT

    @property
    def evaluation(self) -> Evaluation:
        return self.validation.evaluations[self.cause - 1]

    @property
    def horizons(self) -> tuple[float, ...]:
        return self.validation.horizons

    @property
    def horizon(self) -> float | None:
        return main_horizon(self.horizons, self.study.time_unit) if self.horizons else None

    @property
    def event(self) -> str:
        """In words that fit "the risk of ..."."""
        return self.study.cause_in_words(self.cause)

    @property
    def about(self) -> str:
        """The cause as a heading, where causes compete."""
        return capitalized(self.event) if self.study.causes or self.outcome else ""

    @cached_property
    def grid(self) -> Floats:
        """The times of all charts and tables: even steps to the end of the time axis, and the horizons."""
        start = self.study.start
        end = max(self.horizons, default=float(np.quantile(self.cohort.outcomes.time, 0.8)))
        end = significant(start + 1.5 * (end - start), 2) or 1.0
        steps = np.linspace(start, end, GRID_STEPS + 1)
        distances = np.abs(steps[:, None] - np.array([np.inf, *self.horizons])).min(axis=1)
        return np.union1d(steps[(distances > (steps[1] - steps[0]) / 2) | (steps == start)], self.horizons)

    @cached_property
    def everyone(self) -> Subset:
        return Subset(EVERYONE, np.arange(len(self.cohort)))

    @cached_property
    def groups(self) -> dict[str, Subset]:
        """By name in the data. A lone group is the whole cohort, and is not listed. A rare one has no name."""
        groups = self.split(self.cohort.patients.groups, self.study.group_title, self.study.groups)
        rare = [
            name
            for name, group in groups.items()
            if not (self.rule.shows(len(group)) or name in self.study.groups or self.study.is_unknown_group(name))
        ]
        groups |= {name: replace(groups[name], name=f"Small group {place}") for place, name in enumerate(rare, start=1)}
        return groups if len(groups) > 1 else {}

    @property
    def charted_groups(self) -> list[Subset]:
        largest = sorted(self.groups, key=lambda name: -len(self.groups[name]))[:MAX_GROUPS]
        return [group for name, group in self.groups.items() if name in largest and self.rule.shows(len(group))]

    @cached_property
    def risk_groups(self) -> list[Subset]:
        """By this cause's predicted risk, the lowest first. Equal risks stay together."""
        risk = self.validation.risks[:, self.cause - 1] if self.horizon is None else self.risk(self.horizon)
        events = (self.cohort.outcomes.cause == self.cause).sum()
        for names in (QUARTERS, HALVES):
            part = np.quantile(risk, np.arange(1, len(names)) / len(names)).searchsorted(risk)
            is_even = np.bincount(part, minlength=len(names)).min() >= len(risk) / len(names) / 2
            if is_even and events >= EVENTS_PER_GROUP * len(names):
                return [Subset(name, np.flatnonzero(part == place)) for place, name in enumerate(names)]
        return []

    @cached_property
    def group_test(self) -> GroupTest | None:
        """Among the known groups whose events may be shown."""
        known = [
            group.rows
            for name, group in self.groups.items()
            if not self.study.is_unknown_group(name) and self.rule.shows(self.events(group.rows, np.inf))
        ]
        if len(known) < 2:
            return None
        cohort = self.cohort.take(np.concatenate(known))
        return group_test(cohort, cohort.patients.groups, self.cause)

    def split(self, labels: Texts, title: str, order: tuple[str, ...] = ()) -> dict[str, Subset]:
        codes, names = pd.factorize(labels, sort=True)
        places = sorted(range(len(names)), key=lambda at: order.index(names[at]) if names[at] in order else len(order))
        return {
            names[at]: Subset(level_name(names[at], title, self.study), np.flatnonzero(codes == at)) for at in places
        }

    def titled(self, title: str) -> str:
        return f"{self.about}: {title[0].lower()}{title[1:]}" if self.about else title

    def placed(self, title: str) -> str:
        """Tells a part of the external validation from its twin of the cross-validation."""
        return f"{title}, in external validation" if self.is_external else title

    def when(self, time: float) -> str:
        return self.study.time_in_words(time)

    def by(self, horizon: float) -> str:
        """For example "relapse by 12 months"."""
        return f"{self.event} by {self.when(horizon)}"

    def name_of(self, horizon: float) -> str:
        return next(stated.name for stated in self.study.horizons if stated.time == horizon)

    def context(self, horizon: float | None = None) -> tuple[tuple[str, str], ...]:
        """The first columns of a CSV file."""
        columns = [("cause", self.cause_name)]
        if self.study.entry:
            columns.append(("condition", self.study.condition))
        if horizon is not None:
            columns.append(("horizon", self.name_of(horizon)))
        return tuple(columns)

    def risk(self, horizon: float) -> Floats:
        """Each patient's predicted risk of this cause."""
        return self.validation.probabilities[:, self.cause, self.horizons.index(horizon)]

    @cached_property
    def event_times(self) -> Floats:
        """When each patient had this cause; NaN for those who did not."""
        outcomes = self.cohort.outcomes
        return np.where(outcomes.cause == self.cause, outcomes.time, np.nan)

    def events(self, rows: Rows, time: float) -> int:
        """How many of these patients had this cause by then."""
        return int(np.count_nonzero(self.event_times[rows] <= time))

    def observed(self, subset: Subset, horizon: float) -> Estimate | None:
        if subset not in self._observed:
            self._observed[subset] = observed_risks(self.cohort, self.horizons, self.cause, subset.rows)
        risk = self._observed[subset][self.horizons.index(horizon)]
        return self.shown(risk, self.events(subset.rows, horizon), len(subset))

    def shown(self, risk: Estimate | None, events: int, patients: int) -> Estimate | None:
        """An observed risk as it may be shown."""
        return self.rounded(risk) if risk and self.rule.shows_risk(events, patients) else None

    def rounded(self, risk: Estimate) -> Estimate:
        low, high = (None if end is None else self.rule.rounded_risk(end) for end in (risk.low, risk.high))
        return Estimate(value=self.rule.rounded_risk(risk.value), low=low, high=high)

    def calibration(self, performance: Performance, horizon: float | None) -> AtHorizon | None:
        """The figures at a horizon. None if the observed risk is withheld, since they would tell it."""
        at = next((at for at in performance.horizons if at.horizon == horizon), None)
        if at is None or (observed := self.shown(at.observed, at.events or 0, performance.patients)) is None:
            return None
        return at.model_copy(update={"observed": observed})

    def concordance(self, performance: Performance) -> Estimate | None:
        return performance.concordance if self.rule.shows(performance.events) else None


def views_of(validation: Validation, prefix: str = "") -> list[View]:
    """One for each cause."""
    return [View(validation, cause + 1, prefix) for cause in range(validation.cohort.study.cause_count)]
