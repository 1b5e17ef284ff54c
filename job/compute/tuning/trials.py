"""A search's trials, on the job's own actors. Each is scored and stored as soon as its last fit ends."""

import logging
import math
import time
from dataclasses import replace

import numpy as np
import optuna

from hct.errors import FitError
from hct.members import Member
from hct.members.fitting import Fit, FitKey, FoldData, fit_seed, prepare_fold
from hct.members.search import Proposer
from job.compute.cluster import actors_for
from job.compute.tuning.search import Search, Trial, store_trial
from job.store.checkpoints import Checkpoint

log = logging.getLogger(__name__)


def run_trials(search: Search, stored: list[Trial], count: float, deadline: float) -> list[Trial]:
    """The stored trials and up to `count` new ones. Those unfinished at the `time.monotonic` deadline are dropped."""
    optuna.logging.disable_default_handler()
    trials, planned = list(stored), search.fits
    # A resumed search must not draw the same random numbers again.
    proposer = Proposer(search.member, fit_seed(search.plan.spec.seed, "", len(trials), 0))
    for trial in trials:
        proposer.learn(trial.member, trial.score)

    ended: dict[str, dict[FitKey, Checkpoint | BaseException]] = {}  # the fits of each unfinished trial
    proposed = 0
    with actors_for(search.plan, [search.member], _encode(search)) as actors:
        while time.monotonic() < deadline:
            # One fit more than there is room for keeps the actors busy and lets an autoscaler see demand. With more
            # than that, proposals would be made before the scores that they could learn from.
            while proposed < count and len(actors.unfinished) <= actors.places(planned[0]):
                if (candidate := proposer.propose()) is None:
                    count = proposed
                    break
                proposed += 1
                actors.add(_with_candidate(fit, candidate, proposed) for fit in planned)
            if not actors.unfinished:
                break
            for fit, outcome in actors.step():
                fits = ended.setdefault(fit.key.member, {})
                fits[fit.key] = outcome
                if len(fits) == len(planned):
                    trials.append(_score(search, fit.member, ended.pop(fit.key.member)))
                    store_trial(search, trials[-1])
                    proposer.learn(fit.member, trials[-1].score)
                    _log_newest(search, trials)
    return trials


def _encode(search: Search) -> list[FoldData]:
    """The folds, once for all trials. They go without the shuffled rows, which only a run's importances need."""
    plan = search.plan
    folds = (prepare_fold(plan.inputs.cohort, plan.folds, fit.key.fold, plan.spec.seed) for fit in search.fits)
    return [replace(data, probes=replace(data.probes, inputs=data.held_out.take(slice(0)))) for data in folds]


def _with_candidate(fit: Fit, candidate: Member, number: int) -> Fit:
    """The fit with other parameters. An equal and unlimited cost makes every actor take fits in the order given."""
    return replace(fit, key=fit.key._replace(member=f"{candidate.name} #{number}"), member=candidate, cost=math.inf)


def _score(search: Search, candidate: Member, fits: dict[FitKey, Checkpoint | BaseException]) -> Trial:
    results = []
    for key in sorted(fits):
        outcome = fits[key]
        if isinstance(outcome, BaseException):
            fault = f"{type(outcome).__name__}: {outcome}"
            if search.is_start(candidate):
                raise FitError(f"Could not train {candidate.name} with its current parameters. {fault}") from outcome
            return Trial(member=candidate, score=None, error=fault, seconds=0)
        results.append(outcome.result)
    score = search.score(np.concatenate([result.held_out for result in results]))
    return Trial(member=candidate, score=score, seconds=round(sum(result.seconds for result in results), 2))


def _log_newest(search: Search, trials: list[Trial]) -> None:
    trial = trials[-1]
    fields = {"fields": {"event": "trial", "score": trial.score, "params": trial.member.params}}
    if trial.error:
        log.warning("Trial %d failed. %s", len(trials), trial.error, extra=fields)
        return
    note = "the current parameters" if search.is_start(trial.member) else f"best {search.best(trials).score:.5f}"
    log.info("Trial %d: %.5f in %.1f s (%s).", len(trials), trial.score, trial.seconds, note, extra=fields)
