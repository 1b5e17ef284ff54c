"""Finding the states from the training patients: the steps of time, the grave event, and what implies what."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hct.arrays import Bools
from hct.cohort import Cohort
from hct.cohort.clock import resolution_of
from hct.cohort.features import FEW_VALUES
from hct.cohort.history import Event
from hct.course.states import EventFacts, States
from hct.disclosure import FEWEST_SHOWN
from hct.members.encoding import FEW_PATIENTS

STEPS = 36
FIRST_DAYS = 3.5  # the first step, to which registries date a relapse that was there at the transplant
MOST_EVENTS = 7  # each doubles the states
LEAST_EVENTS = 20  # to show that an event is grave, or implies another
GRAVE = 2  # the hazard ratio of the end, from which an event is grave
IMPLIED = 0.97  # of an event's patients, who have had another by then if it implies that one
IMPLIED_BY_CHANCE = 0.6  # of all patients by those times. With more, the other event is merely common
UNRECORDED = 0.95  # of a level's patients, for an event that does not apply to them


def describe_states(cohort: Cohort, limit: float) -> States:
    """`limit` is the last time that is to be predicted."""
    study = cohort.study
    events = cohort.patients.history.events
    names = sorted(event.name for event in study.intermediate_events)
    grave = find_grave_event(cohort)
    learned = [name for name in names if cohort.goes_on_after(events[name].onset).sum() >= FEW_PATIENTS]
    followed = _followed(cohort, grave, learned)
    mild = [name for name in followed if name != grave]
    implies = _implications(cohort, mild)
    # An outcome that the grave event does not end needs its events afterwards too.
    needed_later = {name for outcome in study.outcomes if grave not in outcome.events for name in outcome.events}
    remembered = needed_later & set(mild)
    remembered |= {implied for name in remembered for implied in implies[name]}
    facts = (
        EventFacts(
            name=name,
            is_learned=name in learned,
            is_state=name in followed,
            implies=tuple(sorted(implies.get(name, ()))),
            resolution=resolution_of(events[name].onset),
            unrecorded=_unrecorded(cohort.patients.features, np.isnan(events[name].onset)),
        )
        for name in names
    )
    return States(
        knots=_knots(cohort, limit),
        events=tuple(facts),
        endings=study.endings,
        grave=grave,
        remembered=tuple(sorted(remembered)),
    )


def feeding_cohorts(cohort: Cohort) -> list[Cohort]:
    """The same patients with each outcome that the members learn beside the main one, for the hazards to take."""
    study = cohort.study
    grave = find_grave_event(cohort)

    def learning(names: tuple[str, ...], causes: list[tuple[str, ...]]) -> list[Cohort]:
        if set(causes) == set(study.cause_events):  # the main outcome's members learn that already
            return []
        renamed = study.model_copy(update={"causes": names})
        outcomes, _ = cohort.outcomes_of(causes)
        return [replace(cohort, study=renamed, outcomes=outcomes)]

    of_survival = learning((), [study.endings]) if study.outcomes else []
    of_grave_event = learning(("grave", "end"), [(grave,), study.endings]) if grave else []
    return of_survival + of_grave_event


def find_grave_event(cohort: Cohort) -> str | None:
    """The event that is followed by the most ends beyond expectation, if it multiplies their hazard."""
    names = sorted(event.name for event in cohort.study.intermediate_events)
    evidence = {}
    for name in names:
        event = cohort.patients.history.events[name]
        excess = _excess(cohort, event)
        others = set(names) - {name}
        is_a_grade = any(_implies(cohort, name, other) or _implies(cohort, other, name) for other in others)
        lives_on = cohort.goes_on_after(event.onset).sum() >= LEAST_EVENTS
        if excess.hazard_ratio >= GRAVE and lives_on and not is_a_grade:
            evidence[name] = excess.z
    return max(evidence, key=evidence.__getitem__, default=None)


def _followed(cohort: Cohort, grave: str | None, learned: list[str]) -> list[str]:
    """The events that make the states: those of the outcomes, the grave one, and then those that matter most."""
    study = cohort.study
    events = cohort.patients.history.events
    in_outcomes = {name for outcome in study.outcomes for name in outcome.events}
    needed = sorted(event.name for event in study.intermediate_events if event.name in in_outcomes)
    by_evidence = sorted(learned, key=lambda name: -abs(_excess(cohort, events[name]).z))
    in_order = dict.fromkeys(name for name in (*needed, grave, *by_evidence) if name)
    return list(in_order)[: max(MOST_EVENTS, len(needed) + 1)]


def _implications(cohort: Cohort, names: list[str]) -> dict[str, set[str]]:
    """For each of these events, the others that it implies, directly or through a third."""
    implies = {name: {other for other in names if other != name and _implies(cohort, name, other)} for name in names}
    for between in names:
        for name in names:
            if between in implies[name]:
                implies[name] |= implies[between]
    # Two events that imply each other are one event under two names, and the first leads.
    return {name: {other for other in implies[name] if name not in implies[other] or name < other} for name in names}


class _Excess(NamedTuple):
    hazard_ratio: float  # of the end, after an event
    z: float  # the ends beyond expectation, in standard errors


def _excess(cohort: Cohort, event: Event) -> _Excess:
    """The log-rank comparison of the patients who have had an event with those who have not had it yet."""
    ends = cohort.ends
    had = event.onset < ends.time
    times = ends.time[ends.event]
    at_risk = len(ends) - np.sort(ends.time).searchsorted(times)
    exposed = np.sort(event.onset[had]).searchsorted(times) - np.sort(ends.time[had]).searchsorted(times)
    shares = exposed / at_risk
    observed = (had & ends.event).sum()
    expected = shares.sum()
    variance = (shares * (1 - shares)).sum()
    # Adding 1 keeps both finite where there are few events.
    hazard_ratio = (observed + 1) / (expected + 1) * (len(times) - expected + 1) / (len(times) - observed + 1)
    return _Excess(float(hazard_ratio), float((observed - expected) / np.sqrt(variance + 1)))


def _implies(cohort: Cohort, name: str, other: str) -> bool:
    """Nearly all who have the one have had the other by then, and not just because nearly everyone has."""
    event = cohort.patients.history.events[name]
    implied = cohort.patients.history.events[other]
    is_known = ~np.isnan(implied.onset)
    rows = event.is_dated & is_known
    if rows.sum() < LEAST_EVENTS or cohort.study.clock.is_by(implied.onset, event.onset)[rows].mean() < IMPLIED:
        return False
    by_chance = np.sort(implied.onset).searchsorted(event.onset[rows]).mean() / is_known.sum()
    return bool(by_chance < IMPLIED_BY_CHANCE)


def _knots(cohort: Cohort, limit: float) -> tuple[float, ...]:
    """Steps that grow in proportion, since most happens early."""
    study = cohort.study
    first = FIRST_DAYS * study.clock.day if study.clock.day else limit / 1000
    knots = np.geomspace(min(first, limit / 100), limit, STEPS)
    if study.start:
        knots[np.abs(knots[:-1] - study.start).argmin()] = study.start
    return (0.0, *knots.tolist())


def _unrecorded(features: pd.DataFrame, is_unknown: Bools) -> dict[str, tuple[str | float, ...]]:
    """The feature, with its levels, that accounts for the most patients whose event is unknown."""
    best: dict[str, tuple[str | float, ...]] = {}
    most = FEWEST_SHOWN
    if is_unknown.sum() <= most:
        return best
    for name, column in features.items():
        if isinstance(column.dtype, pd.CategoricalDtype) or column.nunique() <= FEW_VALUES:
            levels = pd.Series(is_unknown).groupby(column, observed=True).agg(["mean", "size"])
            levels = levels[(levels["mean"] >= UNRECORDED) & (levels["size"] >= FEWEST_SHOWN)]
            if levels["size"].sum() > most:
                best = {str(name): tuple(levels.index.tolist())}
                most = levels["size"].sum()
    return best
