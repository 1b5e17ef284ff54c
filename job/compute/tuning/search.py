"""One search: its validated inputs, its folder, and the trials stored there."""

import logging
from dataclasses import dataclass

import numpy as np
from pydantic import JsonValue, ValidationError

from hct.arrays import Floats, Ints
from hct.errors import InputError
from hct.members import Member
from hct.members.search import OBJECTIVES, Objective, params_key, search_space
from hct.presets import make_spec
from hct.record import Record
from job.config.inputs import fetch_files
from job.config.plan import Plan, make_plan
from job.config.settings import Analysis, Settings
from job.store import runs, storage
from job.store.runs import checksum, fingerprint, json_bytes

log = logging.getLogger(__name__)

TRIALS = "trials"


class Trial(Record):
    member: Member
    score: float | None  # None if a fit failed
    error: str | None = None
    seconds: float


@dataclass(frozen=True)
class Search:
    plan: Plan
    member: Member  # as a run trains it: with competing events, for one cause and under that cause's name
    config_name: str  # of its table in a configuration file
    fold_count: int  # trials are scored on this many folds, from the first

    @property
    def identity(self) -> dict[str, JsonValue]:
        """All that bears on a trial's score. Other members, the test file and the budget do not."""
        return {
            **{key: self.plan.identity.get(key) for key in ("version", "folds", "seed", *Analysis.model_fields)},
            "data": {role: digest for role, digest in self.plan.inputs.hashes.items() if role != "test"},
            "member": self.member.spelled_out().model_dump(mode="json", exclude={"repeats"}),
            "trial_folds": self.fold_count,
        }

    @property
    def url(self) -> str:
        name = f"{self.member.name}-{fingerprint(self.identity)[:12]}"
        return storage.join(self.plan.settings.output, runs.SEARCHES, name)

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.member.role]

    @property
    def rows(self) -> Ints:
        """The held-out rows, fold after fold."""
        return np.concatenate([np.flatnonzero(self.plan.folds == fold) for fold in range(self.fold_count)])

    def score(self, predictions: Floats) -> float | None:
        cohort = self.plan.inputs.cohort
        rows = self.rows
        outcomes = self.member.outcomes_seen(cohort.outcomes).take(rows)
        return self.objective.measure(outcomes, cohort.patients.groups[rows], predictions)

    def is_start(self, candidate: Member) -> bool:
        return params_key(candidate) == params_key(self.member)

    def start(self, trials: list[Trial]) -> Trial | None:
        """The trial of the member's current parameters."""
        return next((trial for trial in trials if self.is_start(trial.member)), None)

    def best(self, trials: list[Trial]) -> Trial:
        """A tie goes to the current parameters."""
        ranked = [
            (self.objective.gain(0, trial.score), self.is_start(trial.member), params_key(trial.member), trial)
            for trial in trials
            if trial.score is not None
        ]
        return max(ranked, key=lambda entry: entry[:3])[3]


def plan_search(settings: Settings, name: str, trial_folds: int | None) -> Search:
    """Read and validate the inputs. Writes nothing."""
    plan = make_plan(settings, fetch_files(settings))
    member, config_name = _find_member(plan, name)
    search_space(member)
    if trial_folds and trial_folds > plan.spec.folds:
        raise InputError(f"--trial-folds is {trial_folds}, and there are only {plan.spec.folds} folds. Lower it.")
    search = Search(plan, member, config_name, trial_folds or plan.spec.folds)
    if search.score(np.full(len(search.rows), 0.5)) is None:
        raise InputError(
            f"The {len(search.rows):,} patients that would score a trial have too few events for a "
            f"{search.objective.name}. Raise --trial-folds, or use more patients."
        )
    return search


def _find_member(plan: Plan, name: str) -> tuple[Member, str]:
    """The member that `--member` means, and its name in a configuration file.

    That name means the first cause. It also finds a member that the preset would not choose for this cohort.
    """
    settings = plan.settings
    chosen = {member.name: member for member in plan.spec.members}
    configured = [member.name for member in make_spec(settings).members]
    for candidate in sorted(configured, key=lambda candidate: candidate != name):
        tables = {other: settings.members.get(other, {}) | {"enabled": other == candidate} for other in configured}
        alone = make_spec(settings.model_copy(update={"members": settings.members | tables}))
        for member in alone.for_cohort(plan.inputs.cohort).members:
            if name in (candidate, member.name):
                return chosen.get(member.name, member), candidate
    names = ", ".join(dict.fromkeys([*chosen, *configured]))
    raise InputError(f"--member: there is no member {name!r}. Choose from {names}.")


def load_trials(search: Search) -> list[Trial]:
    """The stored trials that are sound."""
    folder = storage.join(search.url, TRIALS)
    trials = []
    for name in storage.list_names(folder):
        if name.endswith(".json") and not name.startswith("."):
            url = storage.join(folder, name)
            try:
                trial = Trial.model_validate_json(storage.read_bytes(url))
            except ValidationError:
                log.warning("%s is damaged, and is passed over.", url)
                continue
            if name == _file(trial):
                trials.append(trial)
    return trials


def store_trial(search: Search, trial: Trial) -> None:
    storage.write_bytes(storage.join(search.url, TRIALS, _file(trial)), json_bytes(trial))


def _file(trial: Trial) -> str:
    """Named by its parameters, so that two copies of a search never overwrite each other's results."""
    return f"{checksum(params_key(trial.member).encode())[:16]}.json"
