"""Refusing what comes from after the transplant as a feature, group, subgroup, score or condition."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hct.arrays import Bools, Ints
from hct.cohort import Outcomes, conventions
from hct.cohort.encoding import FEW_VALUES
from hct.cohort.history import DEATH
from hct.cohort.parsing.columns import keys, outcome_columns
from hct.cohort.parsing.conditions import Condition
from hct.cohort.parsing.evidence import LEAST_PATIENTS, Evidence, OtherTime, missing_early_events
from hct.cohort.parsing.giveaways import giveaway
from hct.cohort.parsing.history import read_history
from hct.cohort.parsing.numbers import unknown
from hct.cohort.parsing.selection import Criteria
from hct.cohort.parsing.spelling import label_key, name_key, quoted
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.errors import InputError, setting

NEGLIGIBLE = 0.01  # of the rows; a condition that removes no more selects nobody by their outcome


@dataclass(frozen=True)
class Leak:
    reason: str  # follows the column's name
    event: str = ""  # its name in the history, if it has one
    columns: str = ""  # otherwise its columns, as the option `history` takes them


@dataclass(frozen=True)
class Timing:
    """Tells which columns of a table come from after the transplant."""

    evidence: Evidence

    def leak(self, name: str, levels: Ints | None = None) -> Leak | None:
        """`levels` divide the rows as the column is used. By default its values do, or whether it is blank."""
        table, follow_up, key = self.evidence.table, self.evidence.follow_up, name_key(name)
        if event := next((one for one in follow_up.history if key in keys(one.columns)), None):
            return Leak(f"belongs to the event {event.name}, which comes after the transplant", event.name)
        if key in keys(outcome_columns(follow_up)) - keys([follow_up.dates.start_column] if follow_up.dates else []):
            return Leak("is part of the outcome")
        if found := self._by_times(key):
            return found
        if conventions.is_named_as_later(key, keys(table.names)) or keys(table.names) & {f"intx{key}", f"dwo{key}"}:
            return Leak("comes from after the transplant, by its name")
        if conventions.is_described_as_later(label_key(description := table.entry(name).description)):
            return Leak(f"comes from after the transplant, by its description ({quoted(description)})")
        if key in conventions.KNOWN_FEATURES:
            return None
        cells = table.cells(name)
        if levels is None:
            levels = cells.codes if len(cells.values) <= FEW_VALUES else cells.is_blank().astype(np.int64)
        if lacking := missing_early_events(levels, self._deaths):
            time, observed, expected = lacking
            return Leak(
                f"has a value that patients must live to get: {observed} of those with it have the outcome by time "
                f"{time:.3g}, where their later rate predicts {expected:.0f}"
            )
        return None

    def _by_times(self, key: str) -> Leak | None:
        flags = self.evidence.flags
        for other in self.evidence.times:
            own = next((name for name, has, lacks in flags if _goes_with(other, has, lacks)), None)
            columns = f"{other.name}:{own}" if own else other.name if np.isnan(other.values).any() else ""
            if key == name_key(other.name):
                side = "later" if other.is_never_later else "earlier"
                how = "often equals follow-up" if other.is_often_same else f"is never {side} than follow-up"
                return Leak(f"is the time of another event: it {how}, far beyond chance", columns=columns)
            for name, has, lacks in flags:
                if name_key(name) == key and _goes_with(other, has, lacks):
                    return Leak(f"has an event time of its own, {quoted(other.name)}", columns=f"{other.name}:{name}")
        return None

    @cached_property
    def _deaths(self) -> Outcomes:
        """What keeps patients from a later event. An outcome such as recovery is late for some grafts by nature."""
        table, follow_up, outcomes = self.evidence.table, self.evidence.follow_up, self.evidence.outcomes
        if not follow_up.causes:
            return outcomes
        if follow_up.event(DEATH):
            time, cause = read_history(table, follow_up, ()).first_of([[DEATH]])
            return Outcomes(np.nan_to_num(time), cause == 1)
        return Outcomes(outcomes.time, outcomes.cause > 1)


def column_leaks(
    evidence: Evidence, names: Iterable[str], values: pd.DataFrame, is_one_cause: bool, allowed: Collection[str]
) -> dict[str, Leak]:
    """Those of the columns that are not known at the transplant. `values` has some of them, for the same rows."""
    timing, leaks = Timing(evidence), {}
    for name in dict.fromkeys(name for name in names if name_key(name) not in keys(allowed)):
        if found := timing.leak(name):
            leaks[name] = found
        elif name in values and (reason := giveaway(values[name], evidence.outcomes, is_one_cause)):
            leaks[name] = Leak(reason)
    return leaks


def condition_leaks(evidence: Evidence, criteria: Criteria, entry: float, allowed: Collection[str]) -> dict[str, Leak]:
    """The columns by which the conditions select on a later event. The evidence is of the rows before selecting."""
    table, leaks = evidence.table, {}
    for condition in criteria.conditions:
        if name_key(condition.column) in keys(allowed) or _is_settled_by(condition, evidence, entry):
            continue
        cells, met = table.cells(condition.column), criteria.met(table, condition.text)
        is_known = ~unknown(cells, (*codes_for(criteria.missing, cells.name), *USUAL_UNKNOWN_CODES))[cells.codes]
        if found := Timing(evidence).leak(condition.column, met.astype(np.int64)):
            # Blanks say that an event never happened where it has only a time.
            removed = ~met & (is_known | (found.columns == cells.name))
            if removed.mean() > NEGLIGIBLE:
                leaks[condition.column] = found
    return leaks


def refuse_leaks(source: str, leaks: Mapping[str, Leak]) -> None:
    for name, leak in leaks.items():
        if name_key(name) in conventions.YEAR_COLUMNS:
            # Follow-up ends on one day for all who are censored, so the year gives their times away.
            raise InputError(
                f"{source}: the year of transplant {quoted(name)} {leak.reason}, as it does when censoring is coded as "
                f"the event. Check what the event's codes mean ({setting('events')}, {setting('censored')}). If they "
                "are right, leave the year out of the features."
            )
    if not leaks:
        return
    listed = "; ".join(f"{quoted(name)} {leak.reason}" for name, leak in leaks.items())
    as_event = ""
    if later := next((one for one in leaks.values() if (one.event or one.columns) and one.event != DEATH), None):
        stating = "" if later.event else f"state it with {setting('history', f'NAME={later.columns}')} and "
        as_event = (
            f" For the hazard ratio of a later event, {stating}list {later.event or 'NAME'} in {setting('features')}. "
            f"{setting('landmarks')} updates the prognosis with it."
        )
    raise InputError(
        f"{source}: a column gives away the outcome: {listed}. Figures that rest on it would look clear and be wrong. "
        f"Leave it out.{as_event} If it really is known on the day of the transplant, pass "
        f"{setting('allow_leaky', ','.join(leaks))}."
    )


def _goes_with(time: OtherTime, has: Bools, lacks: Bools) -> bool:
    """An event's time is earlier than follow-up where its flag is set. Elsewhere it runs to the end, or is blank."""
    if min(has.sum(), lacks.sum()) < LEAST_PATIENTS:
        return False
    return bool(time.earlier[has].mean() >= 0.8 and (time.same | np.isnan(time.values))[lacks].mean() >= 0.6)


def _is_settled_by(condition: Condition, evidence: Evidence, entry: float) -> bool:
    """A least follow-up is left to the check of the entry, and a time before the entry is known by then."""
    if condition.comparison in ("=", "!="):
        return False
    if name_key(condition.column) == name_key(evidence.follow_up.time_column):
        return condition.comparison.startswith(">")
    return bool(entry) and (condition.is_on_dates or float(condition.value.strip("'\" ")) <= entry * 1.01)
