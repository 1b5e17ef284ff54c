"""Finding the states from the training patients: the steps of time, the grave event, and what implies what."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Bools
from hct.cohort import Cohort
from hct.cohort.features import FEW_VALUES
from hct.cohort.history import Event
from hct.course.paths import resolution_of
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
    study, names = cohort.study, sorted(one.name for one in cohort.study.intermediate_events)
    events, grave = cohort.patients.history.events, find_grave_event(cohort)
    needed = {name for outcome in study.outcomes for name in outcome.events} & set(names)
    learned = [name for name in names if cohort.goes_on_after(events[name].onset).sum() >= FEW_PATIENTS]
    by_evidence = sorted(learned, key=lambda name: -abs(_excess(cohort, events[name])[1]))
    followed = list(dict.fromkeys([*sorted(needed), *filter(None, [grave]), *by_evidence]))
    followed = followed[: max(MOST_EVENTS, len(needed) + 1)]
    mild = [name for name in followed if name != grave]
    implies = {name: {other for other in mild if other != name and _implies(cohort, name, other)} for name in mild}
    for between in mild:
        implies = {name: own | implies[between] if between in own else own for name, own in implies.items()}
    # Two events that imply each other are one event under two names, and the first leads.
    implies = {
        name: {other for other in own if name not in implies[other] or name < other} for name, own in implies.items()
    }
    remembered = {name for one in study.outcomes if grave not in one.events for name in one.events} & set(mild)
    facts = (
        EventFacts(
            name=name,
            is_learned=name in learned,
            is_state=name in followed,
            implies=tuple(sorted(implies.get(name, ()))),
            resolution=resolution_of(events[name].onset),
            prevalence=_prevalence(cohort, events[name]),
            unrecorded=_unrecorded(cohort.patients.features, np.isnan(events[name].onset)),
        )
        for name in names
    )
    return States(
        knots=_knots(cohort, limit),
        events=tuple(facts),
        endings=study.endings,
        grave=grave,
        remembered=tuple(sorted(remembered.union(*(implies[name] for name in remembered)))),
    )


def feeding_cohorts(cohort: Cohort) -> list[Cohort]:
    """The same patients with each outcome that the members learn beside the main one, for the hazards to take."""
    study, grave = cohort.study, find_grave_event(cohort)

    def learning(names: tuple[str, ...], causes: list[tuple[str, ...]]) -> list[Cohort]:
        if set(causes) == set(study.cause_events):  # the main outcome's members learn that already
            return []
        renamed = study.model_copy(update={"causes": names})
        return [replace(cohort, study=renamed, outcomes=cohort.outcomes_of(causes)[0])]

    of_survival = learning((), [study.endings]) if study.outcomes else []
    of_grave_event = learning(("grave", "end"), [(grave,), study.endings]) if grave else []
    return of_survival + of_grave_event


def find_grave_event(cohort: Cohort) -> str | None:
    """The event that is followed by the most ends beyond expectation, if it multiplies their hazard."""
    events, names = cohort.patients.history.events, sorted(one.name for one in cohort.study.intermediate_events)
    evidence = {}
    for name in names:
        ratio, excess = _excess(cohort, events[name])
        is_a_grade = any(
            _implies(cohort, name, other) or _implies(cohort, other, name) for other in set(names) - {name}
        )
        lives_on = cohort.goes_on_after(events[name].onset).sum() >= LEAST_EVENTS
        if ratio >= GRAVE and lives_on and not is_a_grade:
            evidence[name] = excess
    return max(evidence, key=evidence.__getitem__, default=None)


def _excess(cohort: Cohort, event: Event) -> tuple[float, float]:
    """The hazard ratio of the end after an event, and the ends beyond expectation in standard errors (log-rank)."""
    ends = cohort.ends
    had = event.onset < ends.time
    times = ends.time[ends.event]
    at_risk = len(ends) - np.sort(ends.time).searchsorted(times)
    exposed = np.sort(event.onset[had]).searchsorted(times) - np.sort(ends.time[had]).searchsorted(times)
    shares, observed = exposed / at_risk, (had & ends.event).sum()
    ratio = (observed + 1) / (shares.sum() + 1) * (len(times) - shares.sum() + 1) / (len(times) - observed + 1)
    return float(ratio), float((observed - shares.sum()) / np.sqrt((shares * (1 - shares)).sum() + 1))


def _implies(cohort: Cohort, name: str, other: str) -> bool:
    """Nearly all who have the one have had the other by then, and not just because nearly everyone has."""
    clock, (event, implied) = cohort.study.clock, (cohort.patients.history.events[one] for one in (name, other))
    rows = event.is_dated & ~np.isnan(implied.onset)
    if rows.sum() < LEAST_EVENTS or clock.is_by(implied.onset, event.onset)[rows].mean() < IMPLIED:
        return False
    by_chance = np.sort(implied.onset).searchsorted(event.onset[rows]).mean() / (~np.isnan(implied.onset)).sum()
    return bool(by_chance < IMPLIED_BY_CHANCE)


def _knots(cohort: Cohort, limit: float) -> tuple[float, ...]:
    """Steps that grow in proportion, since most happens early."""
    study = cohort.study
    first = FIRST_DAYS * study.clock.day if study.clock.day else limit / 1000
    knots = np.geomspace(min(first, limit / 100), limit, STEPS)
    if study.start:
        knots[np.abs(knots[:-1] - study.start).argmin()] = study.start
    return (0.0, *knots.tolist())


def _prevalence(cohort: Cohort, event: Event) -> float:
    if not cohort.study.landmarks:
        return 0.0
    day = cohort.study.landmarks[-1].time
    status = event.status(day, cohort.study.clock)[cohort.is_at_risk(day)]
    return round(float((status == 1).sum() / max((~np.isnan(status)).sum(), 1)), 2)


def _unrecorded(features: pd.DataFrame, is_unknown: Bools) -> dict[str, tuple[str | float, ...]]:
    best: dict[str, tuple[str | float, ...]] = {}
    most = FEWEST_SHOWN
    if is_unknown.sum() <= most:
        return best
    for name, column in features.items():
        if isinstance(column.dtype, pd.CategoricalDtype) or column.nunique() <= FEW_VALUES:
            levels = pd.Series(is_unknown).groupby(column, observed=True).agg(["mean", "size"])
            levels = levels[(levels["mean"] >= UNRECORDED) & (levels["size"] >= FEWEST_SHOWN)]
            if levels["size"].sum() > most:
                best, most = {str(name): tuple(levels.index.tolist())}, levels["size"].sum()
    return best
