"""What the values of a table's columns say about its follow-up, whatever the columns are called."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import pdtr

from hct.arrays import Bools, Floats, Ints
from hct.checks.origin import Dataset
from hct.cohort import Outcomes
from hct.cohort.history import DEATH
from hct.cohort.spelling import keys, name_key
from hct.cohort.study import USUAL_UNKNOWN_CODES

LEAST_PATIENTS = 10
SIGNIFICANCE = 1e-6
FIRST_WEEK = 7  # days, to which registries date the relapse of a patient who was transplanted with active disease


@dataclass(frozen=True)
class Column:
    """Any column of a table, as far as it can be read without being described."""

    name: str
    description: str
    levels: Ints  # each row's value, numbered from 0; -1 is unknown
    numbers: Floats  # NaN where it is no number. In a study of dates, a date is its time from the transplant
    words: dict[str, str]  # if there are few values: each one's code and its label, in the order of `levels`

    def meanings(self, rows: Bools) -> set[str]:
        return {words for level, words in enumerate(self.words.values()) if (self.levels[rows] == level).any()}


@dataclass(frozen=True)
class Flag:
    """One value of a column that has two."""

    column: Column
    code: str
    has: Bools
    lacks: Bools


@dataclass(frozen=True)
class OtherTime:
    """A column of numbers, held against follow-up. A blank is neither earlier, the same nor later."""

    name: str
    values: Floats
    earlier: Bools
    same: Bools
    later: Bools
    later_by_chance: float  # how many rows would be later, if the rows were shuffled
    is_often_same: bool
    is_time: bool  # no baseline value keeps to one side of follow-up, or often equals it

    def goes_with(self, flag: Flag) -> bool:
        """An event's time is earlier than follow-up where its flag is set. Elsewhere it is the same, or blank."""
        if not self.is_time or min(flag.has.sum(), flag.lacks.sum()) < LEAST_PATIENTS:
            return False
        has_none = self.same | np.isnan(self.values)
        return bool(self.earlier[flag.has].mean() >= 0.8 and has_none[flag.lacks].mean() >= 0.6)


@dataclass(frozen=True)
class Evidence(Dataset):
    """Patients with their outcomes, and with every column of their table."""

    columns: dict[str, Column]  # by `name_key`
    outcomes: Outcomes

    def column(self, name: str) -> Column:
        return self.columns[name_key(name)]

    @cached_property
    def others(self) -> list[Column]:
        """All columns but those that give the time of follow-up and its flags."""
        events = self.follow_up.outcome_events
        if len({event.time_column for event in events}) > 1:
            return list(self.columns.values())
        taken = keys(name for event in events for name in event.columns)
        return [column for key, column in self.columns.items() if key not in taken]

    @cached_property
    def times(self) -> list[OtherTime]:
        return [self._as_time(column) for column in self.others if column.levels.max() >= LEAST_PATIENTS - 1]

    @cached_property
    def flags(self) -> list[Flag]:
        """Each column of two values, once for each of them."""
        found = []
        for column in self.others:
            known = {code: level for level, code in enumerate(column.words) if code not in USUAL_UNKNOWN_CODES}
            if len(known) == 2:
                first, second = known
                for code, other in ((second, first), (first, second)):
                    found.append(Flag(column, code, column.levels == known[code], column.levels == known[other]))
        return found

    @cached_property
    def deaths(self) -> Outcomes:
        """Or the nearest that the study has. They can come on any day, while GVHD or recovery is late by nature."""
        if DEATH in self.history.events:
            return self.history.outcomes([[DEATH]], self.clock)[0]
        may_be_death = self.outcomes.cause > 1 if self.follow_up.competing else self.outcomes.event
        return Outcomes(self.outcomes.time, may_be_death & (self.outcomes.time > FIRST_WEEK * self.clock.day))

    def flags_of(self, name: str) -> list[Flag]:
        return [flag for flag in self.flags if name_key(flag.column.name) == name_key(name)]

    def _as_time(self, column: Column) -> OtherTime:
        time = self.outcomes.time
        ordered = np.sort(time)
        is_known = ~np.isnan(column.numbers)
        known = column.numbers[is_known]
        margin = self.clock.margin(known, time[is_known])
        later_by_chance = ordered.searchsorted(known - margin).sum() / len(time)
        earlier_by_chance = len(known) - ordered.searchsorted(known + margin, "right").sum() / len(time)
        same_by_chance = len(known) - later_by_chance - earlier_by_chance
        earlier = self.clock.is_clearly_after(time, column.numbers)
        same = self.clock.is_like(column.numbers, time)
        later = self.clock.is_clearly_after(column.numbers, time)
        is_often_same = len(np.unique(time[same])) >= LEAST_PATIENTS and same.sum() >= len(known) / 4
        is_often_same = bool(is_often_same and same.sum() > 3 * same_by_chance)
        is_one_sided = far_fewer(later.sum(), later_by_chance) | far_fewer(earlier.sum(), earlier_by_chance)
        is_time = is_often_same or bool(is_one_sided)
        return OtherTime(column.name, column.numbers, earlier, same, later, later_by_chance, is_often_same, is_time)


def far_fewer(observed: Floats | float, expected: Floats | float, significance: float = SIGNIFICANCE) -> Bools:
    """Whether a count is at most a tenth of what is expected, and chance cannot explain that."""
    return np.asarray((observed <= np.asarray(expected) / 10) & (pdtr(observed, expected) < significance))


def ends_later(time: Floats, some: Bools, others: Bools) -> float:
    """The chance that one of some rows has a later time than one of the others, less about two standard errors."""
    if (fewer := min(some.sum(), others.sum())) < LEAST_PATIENTS:
        return 0.0
    return lower_limit(auc(some[some | others], time[some | others]), fewer)


def lower_limit(score: float, count: int) -> float:
    """Of an AUC or a concordance. With `count` patients in the rarer class, its error is about 0.25 / sqrt(count)."""
    return float(score - 0.5 / np.sqrt(max(count, 1)))


def auc(flags: Bools, values: Floats) -> float:
    """The chance that a flagged row has a higher value than another row. There must be rows of both kinds."""
    ranks = pd.Series(values).rank().to_numpy()
    return float((ranks[flags].mean() - (flags.sum() + 1) / 2) / (~flags).sum())


def rank_correlation(first: Floats, second: Floats) -> float:
    """Without its sign, and NaN if either does not vary."""
    return abs(float(pd.DataFrame({"first": first, "second": second}).corr("spearman").to_numpy()[0, 1]))
