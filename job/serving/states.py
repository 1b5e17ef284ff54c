"""A forecast as the states that a patient can be in, which make 100% at every time, and in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats
from hct.cohort import Study
from hct.cohort.conventions import endpoint
from hct.cohort.history import DEATH
from hct.cohort.spelling import capitalized
from hct.cohort.study import Outcome
from hct.models import Forecast

# The endpoints that include death, by their usual column, and what else a patient who is free of them has been spared.
_SPARED = {"dead": (), "dfs": ("relapse",), "trm": ("relapse",), "pfs": ("progression",), "grfs": ("GVHD", "relapse")}
_FREE = "#2a7f74"
_AFTER = "#f0c35f"
_DEAD_AFTER = "#b9683a"
_DEAD = "#474c57"
_CAUSES = (_DEAD_AFTER, _DEAD, _AFTER, "#7a6fb0", "#9fb4c7", "#8a2f4f", "#b5c96a")


@dataclass(frozen=True)
class Band:
    """A chance, as the distance between two curves of [scenarios, times]."""

    title: str
    low: Floats
    high: Floats
    colour: str = ""  # of a state

    def percent(self, scenario: int, time: int) -> str:
        """The curves are rounded, and not their distance, so that the states make 100 and totals are their sums."""
        whole = round(100 * self.high[scenario, time]) - round(100 * self.low[scenario, time])
        chances = self.high[scenario] - self.low[scenario]
        is_settled = np.allclose(chances, whole / 100, rtol=0, atol=1e-9)  # by the history: no model is certain
        if is_settled or 0 < whole < 100:
            return f"{whole}%"
        return "<1%" if whole <= 0 else ">99%"


@dataclass(frozen=True)
class Prognosis:
    states: list[Band]  # from the bottom of the chart up
    others: list[Band]  # the study's outcomes that are no single state
    headline: Band


def prognosis_of(study: Study, forecast: Forecast) -> Prognosis:
    """Where survival is one of several outcomes, another one splits the living and the dead."""
    survival = next((outcome for outcome in study.outcomes if outcome.events == (DEATH,)), None)
    if survival is None:
        states = _by_cause(study, forecast.probabilities)
        rest = [outcome for outcome in study.outcomes[1:] if not _is_a_state(outcome, study)]
        return Prognosis(states, [_outcome(study, outcome, forecast) for outcome in rest], states[0])
    alive = _outcome(study, survival, forecast)
    splits = [outcome for outcome in study.outcomes if outcome.events != (DEATH,)]
    if not splits:
        states = _by_cause(study, forecast.probabilities)
        return Prognosis(states, [], states[0])
    split = next((outcome for outcome in splits if outcome.competing), splits[0])
    event = _either([event.words for event in study.for_outcome(split).outcome_events if event.name != DEATH])
    curves = forecast.outcomes[split.name].probabilities
    free = curves[:, 0]
    states = [Band(f"Alive without {event}", alive.low, free, _FREE)]
    states += [Band(f"Alive after {event}", free, alive.high, _AFTER)]
    totals = [Band("Alive (total)", alive.low, alive.high)]
    if split.competing:
        all_but_dead_without = 1 - curves[:, 1 + split.cause_events.index((DEATH,))]
        states += [Band(f"Dead after {event}", alive.high, all_but_dead_without, _DEAD_AFTER)]
        states += [Band(f"Dead without {event}", all_but_dead_without, np.ones_like(free), _DEAD)]
        totals += [Band(f"{capitalized(event)} (total)", free, all_but_dead_without)]
    else:
        states += [Band("Dead", alive.high, np.ones_like(free), _DEAD)]
    others = [_outcome(study, outcome, forecast) for outcome in splits if set(outcome.events) != set(split.events)]
    return Prognosis(states, totals + others, alive)


def free_in_words(study: Study) -> str:
    """What a patient is who has not had the main outcome: "alive", or "alive without relapse"."""
    spared = _spared(study)
    if spared is not None:
        return f"alive without {_either(spared)}" if spared else "alive"
    if _is_unnamed(study):
        return "alive and event-free" if study.event_name else "event-free"
    return study.at_risk_in_words


def _is_a_state(outcome: Outcome, main: Study) -> bool:
    """Whether the main outcome's own states show it already, as those of relapse show dfs and nrm."""
    return set(outcome.events) == set(main.events) and (outcome.is_survival or bool(main.competing))


def _by_cause(study: Study, probabilities: Floats) -> list[Band]:
    tops = probabilities.cumsum(axis=1)
    tops[:, -1] = 1
    free = Band(capitalized(free_in_words(study)), np.zeros_like(tops[:, 0]), tops[:, 0], _FREE)
    if not study.causes:
        return [free, Band(_ended_in_words(study), tops[:, 0], tops[:, 1], _DEAD)]
    states = [free]
    for place, name in enumerate(study.causes):
        title = capitalized(study.cause_in_words(place + 1))
        if endpoint(name) == endpoint("dead") and (spared := _spared(study)):  # those who died later are not in it
            title = f"Death without {_either(spared)}"
        states.append(Band(title, tops[:, place], tops[:, place + 1], _CAUSES[place % len(_CAUSES)]))
    return states


def _ended_in_words(study: Study) -> str:
    if _spared(study) == []:
        return "Dead"
    if _is_unnamed(study):
        return "Has had an event, or died" if study.event_name else "Has had an event"
    return capitalized(study.cause_in_words(1))


def _outcome(study: Study, outcome: Outcome, forecast: Forecast) -> Band:
    alone = study.for_outcome(outcome)
    chances = forecast.outcomes[outcome.name].probabilities[:, 0 if outcome.is_survival else 1]
    title = free_in_words(alone) if outcome.is_survival else alone.cause_in_words(1)
    return Band(capitalized(title), np.zeros_like(chances), chances)


def _spared(study: Study) -> list[str] | None:
    """The events of the main outcome other than death. None unless it is known to include every death."""
    if DEATH in study.events:
        return [event.words for event in study.outcome_events if event.name != DEATH]
    if study.event_name is None and study.outcome_name:
        return None  # the user's own name for the outcome overrules that of its column
    spared: list[str] = []
    includes_death = False
    for cause, name in enumerate(study.causes or [study.event_column], start=1):
        known = next((events for column, events in _SPARED.items() if endpoint(column) == endpoint(name)), None)
        includes_death |= known is not None
        spared += [study.cause_in_words(cause)] if known is None else known
    return list(dict.fromkeys(spared)) if includes_death else None


def _is_unnamed(study: Study) -> bool:
    """Nobody said which events count, as for the competition's event-free survival."""
    return study.event_name is None or (not study.causes and endpoint(study.event_column) == endpoint("efs"))


def _either(events: Sequence[str]) -> str:
    if len(events) > 2:
        return f"{', '.join(events[:-1])}, or {events[-1]}"
    return " or ".join(events)
