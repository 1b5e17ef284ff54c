"""One cause in one validation, with its patients split into the subsets that the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from scipy.stats import t as student

from hct.arrays import Floats, Ints, Texts
from hct.cohort import Cohort, Study
from hct.cohort.study import DAYS, EVERYONE
from hct.evaluation import Estimate, Evaluation
from hct.evaluation.censoring import FollowUp
from hct.report.privacy import SMALLEST
from hct.report.subsets import Course, Subset, course_of, courses_within, risk_groups, split_by
from hct.report.words import capital, cause_key, level_name
from hct.results import Validation

MAX_GROUPS = 24  # with charts and columns of their own, which bounds the page's size


@dataclass(frozen=True)
class View:
    validation: Validation
    cause: int
    prefix: str  # of the names of its CSV files
    horizons: tuple[float, ...]  # the main one first
    everyone: Course
    groups: dict[str, Course]  # by name in the data; a lone group is the whole cohort, and is not listed
    risk_groups: Sequence[Course]  # the lowest predicted risk first

    @property
    def cohort(self) -> Cohort:
        return self.validation.cohort

    @property
    def study(self) -> Study:
        return self.cohort.study

    @property
    def evaluation(self) -> Evaluation:
        return self.validation.evaluations[self.cause - 1]

    @property
    def horizon(self) -> float | None:
        """The one that the first screen and the charts use."""
        return self.horizons[0] if self.horizons else None

    @property
    def event(self) -> str:
        """In words that fit "the risk of ..."."""
        return self.study.cause_in_words(self.cause)

    @property
    def about(self) -> str:
        """The cause as a heading, where causes compete."""
        return capital(self.event) if self.study.causes else ""

    @property
    def charted_groups(self) -> list[Course]:
        """The largest groups of 11 patients or more, in order of name."""
        largest = sorted(self.groups, key=lambda name: -len(self.groups[name].outcomes))[:MAX_GROUPS]
        return [one for name, one in self.groups.items() if name in largest and len(one.outcomes) >= SMALLEST]

    def titled(self, title: str) -> str:
        return f"{self.about}: {title[0].lower()}{title[1:]}" if self.about else title

    def by(self, horizon: float) -> str:
        """For example "relapse by 12 months"."""
        return f"{self.event} by {self.study.time_in_words(horizon)}"

    def context(self, horizon: float | None = None) -> tuple[tuple[str, str], ...]:
        """The first columns of a CSV file."""
        names = [("horizon", one.name) for one in self.study.horizons if one.time == horizon]
        return (("cause", cause_key(self.study, self.cause)), *names)

    def risk(self, horizon: float) -> Floats:
        """Each patient's predicted risk of this cause."""
        return self.validation.probabilities[:, self.cause, self.validation.horizons.index(horizon)]

    def courses_by(self, labels: Texts, column: str) -> dict[str, Course]:
        subsets = split_by(labels)[0]
        named = [replace(subset, name=level_name(name, column, self.study)) for name, subset in subsets.items()]
        return dict(zip(subsets, courses_within(self.everyone, named, self.horizons), strict=True))

    def observed_risk(self, rows: Ints, horizon: float) -> Estimate | None:
        """By Aalen-Johansen, with a normal interval on the logit scale. A cluster's patients count together."""
        found = FollowUp(self.cohort.outcomes.take(rows), self.cause).observed_risk(horizon)
        if found is None:
            return None
        clusters = rows if self.cohort.clusters is None else self.cohort.clusters[rows]
        names, cluster = np.unique(clusters, return_inverse=True)
        if found.influence is None or not 0 < found.value < 1 or len(names) < 2:
            return Estimate(value=found.value, low=None, high=None)
        error = np.linalg.norm(np.bincount(cluster, found.influence)) * np.sqrt(len(names) / (len(names) - 1))
        reach = student.ppf(0.975, len(names) - 1) * error / (found.value * (1 - found.value))
        low, high = expit(logit(found.value) + np.array([-reach, reach]))
        return Estimate(value=found.value, low=low, high=high)


def views_of(validation: Validation, prefix: str = "") -> list[View]:
    """One for each cause."""
    cohort, horizons = validation.cohort, _main_first(validation)
    everyone = Subset(EVERYONE, split_by(cohort.patients.groups)[1], np.arange(len(cohort)))
    views = []
    for cause in range(1, cohort.study.cause_count + 1):
        whole = course_of(everyone, cohort.outcomes, cause, horizons)
        view = View(validation, cause, prefix, horizons, whole, {}, ())
        groups = view.courses_by(cohort.patients.groups, cohort.study.group_column or "")
        # Unlike the risk score, a probability is comparable across groups.
        risk = view.risk(horizons[0]) if horizons else validation.risks[:, cause - 1]
        by_risk = courses_within(whole, risk_groups(whole, risk, view.horizon), horizons)
        views.append(replace(view, groups=groups if len(groups) > 1 else {}, risk_groups=by_risk))
    return views


def _main_first(validation: Validation) -> tuple[float, ...]:
    """The main horizon is the one nearest to a year, or the middle one where the unit of time is not known."""
    horizons, unit = validation.horizons, validation.cohort.study.time_unit
    if not horizons:
        return ()
    wanted = DAYS["years"] / DAYS[unit] if unit else horizons[len(horizons) // 2]
    main = min(horizons, key=lambda time: abs(time - wanted))
    return (main, *(time for time in horizons if time != main))
