"""What the values of a table's other columns say about its follow-up, whatever the columns are called."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import pdtr

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Outcomes
from hct.cohort.encoding import FEW_VALUES
from hct.cohort.parsing.columns import keys
from hct.cohort.parsing.conditions import select
from hct.cohort.parsing.dates import is_date
from hct.cohort.parsing.spelling import name_key
from hct.cohort.parsing.table import Cells, Table
from hct.cohort.parsing.times import Clock
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.parsing.values import read_labels, row_numbers
from hct.cohort.study import DAYS, USUAL_UNKNOWN_CODES, FollowUp
from hct.errors import InputError

SAMPLE = 20_000  # rows
BLOCK = 100  # neighbouring rows are drawn together, since a patient's rows usually are neighbours
LEAST_PATIENTS = 10
SIGNIFICANCE = 1e-6
EARLY_SHARES = (0.04, 0.06, 0.08, 0.11, 0.15, 0.2, 0.25, 0.3)  # of all events, by each of the times that count as early


@dataclass(frozen=True)
class OtherTime:
    """A column of numbers or dates, held against follow-up. A blank is neither earlier, the same nor later."""

    name: str
    values: Floats
    earlier: Bools
    same: Bools
    later: Bools
    is_never_later: bool  # far beyond what shuffling the rows would give
    is_never_earlier: bool
    is_often_same: bool


@dataclass(frozen=True)
class Evidence:
    """Rows of a table with their outcomes."""

    table: Table
    follow_up: FollowUp
    outcomes: Outcomes
    rows: Ints  # their places in the table that they were drawn from

    @staticmethod
    def of(table: Table, follow_up: FollowUp, outcomes: Outcomes) -> "Evidence":
        blocks = np.random.default_rng(0).permutation(len(table) // BLOCK + 1)
        drawn = blocks[np.arange(len(table)) // BLOCK] <= SAMPLE // BLOCK
        return Evidence(select(table, drawn), follow_up, outcomes.take(drawn), np.flatnonzero(drawn))

    @cached_property
    def columns(self) -> list[Cells]:
        """All but the outcome's own time and flags."""
        own = (self.follow_up.time_column, self.follow_up.event_column, *self.follow_up.competing_columns)
        taken = keys(() if self.follow_up.outcome else own)
        return [cells for cells in self.table.readable() if name_key(cells.name) not in taken]

    @cached_property
    def times(self) -> list[OtherTime]:
        """The columns that keep to one side of follow-up, or often equal it. No baseline value does."""
        found = (self._as_time(cells) for cells in self.columns if len(cells.values) >= LEAST_PATIENTS)
        return [one for one in found if one.is_never_later or one.is_never_earlier or one.is_often_same]

    @cached_property
    def flags(self) -> list[tuple[str, Bools, Bools]]:
        """Each column of two values, once for each of them: its name, the rows with that value, and the others."""
        found = []
        for cells in self.columns:
            if len(cells.values) <= FEW_VALUES:
                unknown = (*codes_for(self.follow_up.missing, cells.name), *USUAL_UNKNOWN_CODES, "unknown")
                if len((labels := read_labels(cells, unknown)).categories) == 2:
                    found += [(cells.name, labels.codes == code, labels.codes == 1 - code) for code in (1, 0)]
        return found

    def _as_time(self, cells: Cells) -> OtherTime:
        follow_up, time = self.follow_up, self.outcomes.time
        values = row_numbers(cells, codes_for(follow_up.missing, cells.name))
        if follow_up.dates and (any(map(is_date, cells.values[:3].to_pylist())) or not np.isnan(values).all()):
            with suppress(InputError):
                start, own = Clock.of(follow_up).read_dates(self.table, cells.name).days
                values = (own - start) / DAYS[follow_up.time_unit or "days"]
        slack = follow_up.day / 2 + 1e-9
        earlier, later, same = values < time - slack, values > time + slack, np.abs(values - time) <= slack
        known, ordered = values[~np.isnan(values)], np.sort(time)
        # How many rows would be later, and earlier, if they were shuffled.
        shorter = ordered.searchsorted(known - slack).sum() / len(time)
        longer = len(known) - ordered.searchsorted(known + slack, side="right").sum() / len(time)
        is_often_same = len(np.unique(time[same])) >= LEAST_PATIENTS and same.sum() >= len(known) / 4
        is_often_same &= same.sum() > 3 * (len(known) - shorter - longer)
        never = (bool(far_fewer(later.sum(), shorter)), bool(far_fewer(earlier.sum(), longer)))
        return OtherTime(cells.name, values, earlier, same, later, *never, bool(is_often_same))


def far_fewer(observed: Floats | int, expected: Floats | float) -> Bools:
    """Whether a count is at most a tenth of what is expected, and chance cannot explain that."""
    return np.asarray((observed <= np.asarray(expected) / 10) & (pdtr(observed, expected) < SIGNIFICANCE))


def missing_early_events(levels: Ints, outcomes: Outcomes) -> tuple[float, int, float] | None:
    """The sign of a later event: patients who died early cannot have had it, so its level has hardly any early events.

    Gives a time, a level's events by then, and the number that its own later hazard ratio predicts; or None.
    """
    if outcomes.event.sum() < LEAST_PATIENTS:
        return None
    shares = (*EARLY_SHARES, *np.linspace(0.4, 1, 7))
    ends = np.unique(np.quantile(outcomes.time[outcomes.event], shares, method="inverted_cdf"))
    shape = (levels.max() + 1, len(ends) + 1)
    place = levels * shape[1] + ends.searchsorted(outcomes.time)
    events, leaving = (np.bincount(place, own, shape[0] * shape[1]).reshape(shape) for own in (outcomes.event, None))
    at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1] - leaving / 2  # [levels, spans of time]
    others, all_events = at_risk.sum(axis=0) - at_risk, events.sum(axis=0)
    # Mantel and Haenszel's hazard ratio of each level against the others, over the spans after each early time.
    parts = np.array([events * others, (all_events - events) * at_risk]) / at_risk.sum(axis=0).clip(min=1)
    above, below = parts.sum(axis=2, keepdims=True) - parts.cumsum(axis=2)
    early = min(len(EARLY_SHARES), len(ends))
    weighted = (above / below.clip(min=1))[:, :early, None] * at_risk[:, None, :]  # [levels, early times, spans]
    by_span = all_events * weighted / (weighted + others[:, None, :]).clip(min=1e-9)
    observed, expected = events.cumsum(axis=1)[:, :early], np.tril(by_span).sum(axis=2)
    if not (is_lacking := far_fewer(observed, expected)).any():
        return None
    level, span = np.unravel_index(np.argmax(expected * is_lacking), expected.shape)
    return float(ends[span]), int(observed[level, span]), float(expected[level, span])
