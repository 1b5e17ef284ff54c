"""Searching a member's parameters: where to look, what to try next, and how to judge it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from sklearn.metrics import log_loss

from hct.arrays import Floats, Texts
from hct.cohort import Outcomes
from hct.errors import InputError
from hct.members import Member
from hct.members.space import Choice, Span
from hct.members.targets import Role, weighted_event
from hct.metrics import concordance, strata, stratified_score
from hct.rounding import significant

Params = dict[str, Any]

RANDOM_TRIALS = 8  # before the sampler starts to follow the scores
DIGITS = 3  # significant ones, of a parameter that is tried
_MOST_DRAWS = 200  # in a row that were all tried before; then the space counts as used up


def search_space(member: Member) -> dict[str, BaseDistribution]:
    """The learner's space, centred on the member's own parameters."""
    current = member.spelled_out().params
    space = member.implementation.space
    if not space:
        raise InputError(f"{member.name} cannot be tuned: its learner {member.learner} has no search space.")
    return {name: _around(_leading(current[name]), span) for name, span in space.items() if current[name] != []}


def _around(value: Any, span: Span | Choice) -> BaseDistribution:
    if isinstance(span, Choice):
        return CategoricalDistribution(span.options)
    centre = value or span.unset
    low = min(centre, max(span.least, centre / span.factor - span.step))
    high = max(centre, min(span.most, centre * span.factor + span.step))
    if isinstance(value, int):
        return IntDistribution(int(np.ceil(low)), int(high), log=not span.step)
    return FloatDistribution(low, high, log=not span.step)


def params_key(member: Member) -> str:
    """The same text for the same parameters, whether a default is written down or not."""
    return json.dumps(member.spelled_out().params, sort_keys=True)


class Proposer:
    """Optuna's TPE sampler. It starts with the member as it is, and proposes no parameters twice."""

    def __init__(self, member: Member, seed: int) -> None:
        self._member = member
        self._space = search_space(member)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        self._study = optuna.create_study(sampler=sampler, direction=OBJECTIVES[member.role].direction)
        self._seen: set[str] = set()
        self._open: dict[str, optuna.Trial] = {}

    def propose(self) -> Member | None:
        """None when nothing new can be found."""
        if self._is_new(self._member):
            return self._member
        for _ in range(_MOST_DRAWS):
            trial = self._study.ask(self._space)
            if self._is_new(candidate := self._at(trial.params)):
                self._open[params_key(candidate)] = trial
                return candidate
            self._study.tell(trial, state=TrialState.FAIL)
        return None

    def learn(self, candidate: Member, score: float | None) -> None:
        """Take in a result, also one from an earlier search. None means that the fit failed."""
        key = params_key(candidate)
        self._seen.add(key)
        if trial := self._open.pop(key, None):
            self._study.tell(trial, score, TrialState.FAIL if score is None else TrialState.COMPLETE)
        elif score is not None:
            params = candidate.spelled_out().params
            point = {name: _nearest(_leading(params[name]), within) for name, within in self._space.items()}
            self._study.add_trial(optuna.create_trial(params=point, distributions=self._space, value=score))

    def _is_new(self, candidate: Member) -> bool:
        count = len(self._seen)
        self._seen.add(params_key(candidate))
        return len(self._seen) > count

    def _at(self, point: Params) -> Member:
        current = self._member.spelled_out().params
        changed = {name: _in_place_of(current[name], value) for name, value in point.items()}
        return self._member.model_copy(update={"params": self._member.params | changed})


def _leading(value: Any) -> Any:
    return value[0] if isinstance(value, list) else value


def _nearest(value: Any, within: BaseDistribution) -> Any:
    if isinstance(within, IntDistribution | FloatDistribution):
        return min(max(value, within.low), within.high) if value is not None else (within.low * within.high) ** 0.5
    return value


def _in_place_of(current: Any, value: Any) -> Any:
    if isinstance(current, list):
        scaled = [entry * value / current[0] for entry in current]
        return [max(1, round(entry)) if isinstance(value, int) else significant(entry, DIGITS) for entry in scaled]
    return significant(value, DIGITS) if isinstance(value, float) else value


@dataclass(frozen=True)
class Objective:
    name: str
    direction: Literal["minimize", "maximize"]
    measure: Callable[[Outcomes, Texts, Floats], float | None]  # of `Member.outcomes_seen`, groups and predictions

    def gain(self, before: float, after: float) -> float:
        return after - before if self.direction == "maximize" else before - after


def _event_loss(outcomes: Outcomes, groups: Texts, probability: Floats) -> float | None:
    y, weight = weighted_event(outcomes)
    return float(log_loss(y, probability, sample_weight=weight, labels=(0, 1))) if outcomes.event.any() else None


def _timing_concordance(outcomes: Outcomes, groups: Texts, earliness: Floats) -> float | None:
    return concordance(outcomes.take(outcomes.event), earliness[outcomes.event])


def _score(outcomes: Outcomes, groups: Texts, risk: Floats) -> float | None:
    return stratified_score(outcomes, risk, strata(outcomes, groups))


OBJECTIVES: dict[Role, Objective] = {
    "event": Objective("weighted log loss", "minimize", _event_loss),
    "timing": Objective("concordance among events", "maximize", _timing_concordance),
    "direct": Objective("stratified score", "maximize", _score),
}
