"""Refusing what comes from after the transplant as a feature, group, subgroup, score or condition."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Ints
from hct.checks.evidence import LEAST_PATIENTS, Evidence, far_fewer
from hct.checks.giveaways import giveaway
from hct.cohort import Outcomes, conventions
from hct.cohort.history import DEATH
from hct.cohort.spelling import keys, label_key, name_key, quoted
from hct.cohort.study import EventColumns
from hct.errors import InputError, setting

EARLY_SHARES = (0.04, 0.06, 0.08, 0.11, 0.15, 0.2, 0.25, 0.3)  # of all events, by each of the times that count as early


@dataclass(frozen=True)
class Leak:
    reason: str  # follows the column's name
    event: str = ""  # its name in the history, if it has one
    columns: str = ""  # otherwise its columns, as the option `history` takes them


def column_leaks(evidence: Evidence, names: Iterable[str], values: pd.DataFrame) -> dict[str, Leak]:
    """Those of the columns that are not known at the transplant. `values` has some of them, for the same rows."""
    follow_up = evidence.follow_up
    leaks = {}
    is_one_cause = follow_up.states_causes and not follow_up.competing and DEATH not in follow_up.outcome
    for name in dict.fromkeys(names):
        column = evidence.column(name)
        levels = column.levels + 1 if column.words else np.sign(column.levels + 1)  # many values: known, or blank
        if found := later_column(evidence, name, levels):
            leaks[name] = found
        elif name in values and (reason := giveaway(values[name], evidence.outcomes, is_one_cause)):
            leaks[name] = Leak(reason)
    return leaks


def later_column(evidence: Evidence, name: str, levels: Ints) -> Leak | None:
    """Why a column seems to come from after the transplant, if it does. `levels` divide the rows as it is used."""
    key = name_key(name)
    for columns in evidence.follow_up.history:
        is_intermediate = columns in evidence.follow_up.intermediate_events
        if key in keys(columns.columns) or (is_intermediate and _marks_who_had(evidence, name, columns)):
            reason = f"belongs to {columns.words}, which comes after the transplant"
            return Leak(reason, event=columns.name if is_intermediate else "")
    if key == name_key(evidence.follow_up.time_column):
        return Leak("is part of the outcome")
    if found := _by_times(evidence, name):
        return found
    if conventions.is_named_as_later(key, evidence.columns) or evidence.columns.keys() & {f"intx{key}", f"dwo{key}"}:
        return Leak("comes from after the transplant, by its name")
    if conventions.is_described_as_later(label_key(description := evidence.column(name).description)):
        return Leak(f"comes from after the transplant, by its description ({quoted(description)})")
    return None if key in conventions.KNOWN_FEATURES else _lacks_early_events(levels, evidence.deaths)


def refuse_leaks(source: str, leaks: Mapping[str, Leak]) -> None:
    if not leaks:
        return
    listed = "; ".join(f"{quoted(name)} {leak.reason}" for name, leak in leaks.items())
    as_event = ""
    if later := next((leak for leak in leaks.values() if leak.event or leak.columns), None):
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


def _marks_who_had(evidence: Evidence, name: str, columns: EventColumns) -> bool:
    """Whether a column is a flag of who ever had this event."""
    event = evidence.event(columns)
    if min(event.is_dated.sum(), event.is_free.sum()) < LEAST_PATIENTS:
        return False
    flags = evidence.flags_of(name)
    return any(min(flag.has[event.is_dated].mean(), flag.lacks[event.is_free].mean()) > 0.98 for flag in flags)


def _by_times(evidence: Evidence, name: str) -> Leak | None:
    for other in evidence.times:
        if name_key(name) == name_key(other.name) and other.is_time:
            columns = other.name if np.isnan(other.values).any() else ""
            if flag := next(filter(other.goes_with, evidence.flags), None):
                columns = f"{other.name}:{flag.column.name}"
            how = "often equals" if other.is_often_same else "keeps to one side of"
            return Leak(f"is the time of another event: it {how} follow-up, far beyond chance", columns=columns)
        if flag := next(filter(other.goes_with, evidence.flags_of(name)), None):
            reason = f"has a time of its own, {quoted(other.name)}, that patients must live to reach"
            return Leak(reason, columns=f"{other.name}:{flag.column.name}={flag.code}".removesuffix("=1"))
    return None


def _lacks_early_events(levels: Ints, outcomes: Outcomes) -> Leak | None:
    """Those who died early had no later event, so its level has far fewer early deaths than its later rate says."""
    if outcomes.event.sum() < LEAST_PATIENTS:
        return None
    shares = (*EARLY_SHARES, *np.linspace(0.4, 1, 7))
    ends = np.unique(np.quantile(outcomes.time[outcomes.event], shares, method="inverted_cdf"))
    shape = (levels.max() + 1, len(ends) + 1)
    place = levels * shape[1] + ends.searchsorted(outcomes.time)
    events = np.bincount(place, outcomes.event, shape[0] * shape[1]).reshape(shape)
    leaving = np.bincount(place, minlength=shape[0] * shape[1]).reshape(shape)
    at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1] - leaving / 2  # [levels, spans of time]
    others = at_risk.sum(axis=0) - at_risk
    all_events = events.sum(axis=0)
    # Mantel and Haenszel's hazard ratio of each level against the others, over the spans after each early time.
    terms = np.array([events * others, (all_events - events) * at_risk]) / at_risk.sum(axis=0).clip(min=1)
    numerator, denominator = terms.sum(axis=2, keepdims=True) - terms.cumsum(axis=2)
    hazard_ratio = numerator / denominator.clip(min=1)
    early = min(len(EARLY_SHARES), len(ends))
    weighted = hazard_ratio[:, :early, None] * at_risk[:, None, :]  # [levels, early times, spans]
    by_span = all_events * weighted / (weighted + others[:, None, :]).clip(min=1e-9)
    observed = events.cumsum(axis=1)[:, :early]
    expected = np.tril(by_span).sum(axis=2)
    if not (is_lacking := far_fewer(observed, expected)).any():
        return None
    level, span = np.unravel_index(np.argmax(expected * is_lacking), expected.shape)
    return Leak(
        f"has a value that patients must live to get: {observed[level, span]:.0f} of those with it have the outcome by "
        f"time {ends[span]:.3g}, where their later rate predicts {expected[level, span]:.0f}"
    )
