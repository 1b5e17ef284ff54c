"""What the values of a table's columns say about its follow-up, whatever the columns are called."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import pdtr

from hct.arrays import Bools, Floats, Ints
from hct.checks.origin import Origin
from hct.cohort import Outcomes
from hct.cohort.history import History
from hct.cohort.spelling import keys, name_key
from hct.cohort.study import USUAL_UNKNOWN_CODES, FollowUp

LEAST_PATIENTS = 10
SIGNIFICANCE = 1e-6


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
    earlier_by_chance: float
    is_often_same: bool

    @property
    def is_never_later(self) -> bool:
        return bool(far_fewer(self.later.sum(), self.later_by_chance))

    @cached_property
    def is_time(self) -> bool:
        """No baseline value keeps to one side of follow-up, or often equals it."""
        return self.is_never_later or self.is_often_same or bool(far_fewer(self.earlier.sum(), self.earlier_by_chance))

    def goes_with(self, flag: Flag) -> bool:
        """An event's time is earlier than follow-up where its flag is set. Elsewhere it is the same, or blank."""
        if not self.is_time or min(flag.has.sum(), flag.lacks.sum()) < LEAST_PATIENTS:
            return False
        has_none = self.same | np.isnan(self.values)
        return bool(self.earlier[flag.has].mean() >= 0.8 and has_none[flag.lacks].mean() >= 0.6)


@dataclass(frozen=True)
class Evidence:
    """Rows of a table with their histories and outcomes."""

    origin: Origin
    follow_up: FollowUp
    columns: dict[str, Column]  # by `name_key`
    history: History
    outcomes: Outcomes

    def column(self, name: str) -> Column:
        return self.columns[name_key(name)]

    @cached_property
    def others(self) -> list[Column]:
        """All columns but those that give the time of follow-up and its flags."""
        own = self.follow_up.outcome_events
        taken = keys(name for one in own for name in one.columns if len({one.time_column for one in own}) == 1)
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
                for code, level in reversed(known.items()):
                    other = sum(known.values()) - level
                    found.append(Flag(column, code, column.levels == level, column.levels == other))
        return found

    def _as_time(self, column: Column) -> OtherTime:
        clock, values, time = self.follow_up.clock, column.numbers, self.outcomes.time
        known, ordered = values[~np.isnan(values)], np.sort(time)
        later = ordered.searchsorted(known - clock.tolerance).sum() / len(time)
        earlier = len(known) - ordered.searchsorted(known + clock.tolerance, side="right").sum() / len(time)
        same = clock.is_same(values, time)
        is_often_same = len(np.unique(time[same])) >= LEAST_PATIENTS and same.sum() >= len(known) / 4
        is_often_same &= same.sum() > 3 * (len(known) - later - earlier)
        sides = clock.is_after(time, values), same, clock.is_after(values, time)
        return OtherTime(column.name, values, *sides, later, earlier, bool(is_often_same))


def far_fewer(observed: Floats | float, expected: Floats | float) -> Bools:
    """Whether a count is at most a tenth of what is expected, and chance cannot explain that."""
    return np.asarray((observed <= np.asarray(expected) / 10) & (pdtr(observed, expected) < SIGNIFICANCE))


def ends_later(time: Floats, some: Bools, others: Bools) -> float:
    """The chance that one of some rows has a later time than one of the others, less about two standard errors."""
    if (fewer := min(some.sum(), others.sum())) < LEAST_PATIENTS:
        return 0.0
    return float(auc(some[some | others], time[some | others]) - 0.5 / np.sqrt(fewer))


def auc(flags: Bools, values: Floats) -> float:
    """The chance that a flagged row has a higher value than another row. There must be rows of both kinds."""
    ranks = pd.Series(values).rank().to_numpy()
    return float((ranks[flags].mean() - (flags.sum() + 1) / 2) / (~flags).sum())


def rank_correlation(one: Floats, other: Floats) -> float:
    """Without its sign, and NaN if either does not vary."""
    return abs(float(pd.DataFrame({"one": one, "other": other}).corr("spearman").to_numpy()[0, 1]))
