"""A search's trials. Each is one call of `hct.training.cross_validate`, whose fits run on the job's own actors."""

import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import optuna

from hct.errors import FitError
from hct.members import Member
from hct.members.fitting import Fit, FitKey, FitResult, FoldData, fit_seed, prepare_fold
from hct.members.search import Proposer
from hct.training import cross_validate
from job.compute.cluster import actors_for
from job.compute.tuning.search import Search, Trial, store_trial
from job.store.checkpoints import Checkpoint

log = logging.getLogger(__name__)


def run_trials(search: Search, stored: list[Trial], count: float, deadline: float) -> list[Trial]:
    """The stored trials and up to `count` new ones. Those unfinished at the `time.monotonic` deadline are dropped."""
    optuna.logging.disable_default_handler()
    trials = list(stored)
    data = _encode(search)
    # A resumed search must not draw the same random numbers again.
    proposer = Proposer(search.member, fit_seed(search.plan.spec.seed, "", len(trials), 0))
    for trial in trials:
        proposer.learn(trial.member, trial.score)

    running: dict[str, _Running] = {}  # by the name in their fits' keys
    proposed = 0
    with actors_for(search.plan, [search.member], data) as actors, ExitStack() as stack:
        while time.monotonic() < deadline:
            # One fit more than there is room for keeps the actors busy and lets an autoscaler see demand. With more
            # than that, proposals would be made before the scores that they could learn from.
            while proposed < count and len(actors.unfinished) <= actors.places(search.member):
                if (candidate := proposer.propose()) is None:
                    count = proposed
                    break
                proposed += 1
                name = f"{candidate.name} #{proposed}"
                running[name] = _Running(search, candidate)
                stack.callback(running[name].drop)
                # An equal and unlimited cost makes every actor take the fits in the order of their trials.
                fits = running[name].begin(data)
                actors.add(replace(fit, key=fit.key._replace(member=name), cost=math.inf) for fit in fits)
            if not running:
                break
            for fit, outcome in actors.step():
                if ended := running[fit.key.member].add(fit.key, outcome):
                    del running[fit.key.member]
                    store_trial(search, ended)
                    trials.append(ended)
                    proposer.learn(ended.member, ended.score)
                    _log_newest(search, trials)
    return trials


class _Running:
    """One trial. Its `cross_validate` waits for the fits in a thread, so that several trials can run at once."""

    def __init__(self, search: Search, candidate: Member) -> None:
        self._search = search
        self._candidate = candidate
        self._planned: Future[Sequence[Fit]] = Future()
        self._trained: Future[dict[FitKey, FitResult]] = Future()
        self._outcomes: dict[FitKey, Checkpoint | BaseException] = {}

    def begin(self, data: Sequence[FoldData]) -> Sequence[Fit]:
        """The fits that the trial waits for."""

        def run_fits(fits: Sequence[Fit], _: object) -> dict[FitKey, FitResult]:
            self._planned.set_result(fits)
            return self._trained.result()

        plan = self._search.plan
        once = self._candidate.model_copy(update={"repeats": 1})
        spec = plan.spec.model_copy(update={"members": (once,), "repeats": 1})
        thread = ThreadPoolExecutor(1)
        self._validated = thread.submit(cross_validate, plan.inputs.cohort, spec, plan.folds, data, run_fits)
        thread.shutdown(wait=False)
        wait([self._planned, self._validated], return_when=FIRST_COMPLETED)  # type: ignore[arg-type]
        if not self._planned.done():
            self._validated.result()  # raises what kept it from planning
        return self._planned.result()

    def add(self, key: FitKey, outcome: Checkpoint | BaseException) -> Trial | None:
        """Take in one fit. With the last, return the finished trial."""
        candidate = self._candidate
        self._outcomes[key._replace(member=candidate.name)] = outcome
        if len(self._outcomes) < len(self._planned.result()):
            return None
        results = {}
        for one, ended in sorted(self._outcomes.items()):
            if isinstance(ended, BaseException):
                self.drop()
                fault = f"{type(ended).__name__}: {ended}"
                if self._search.is_start(candidate):
                    raise FitError(f"Could not train {candidate.name} with its current parameters. {fault}") from ended
                return Trial(member=candidate, score=None, error=fault, seconds=0)
            results[one] = ended.result
        self._trained.set_result(results)
        fits = self._validated.result().of(candidate)
        score = self._search.score(np.concatenate([fit.held_out for fit in fits]))
        return Trial(member=candidate, score=score, seconds=round(sum(fit.seconds for fit in fits), 2))

    def drop(self) -> None:
        """End the thread, if it still waits."""
        self._trained.cancel()


def _encode(search: Search) -> list[FoldData]:
    """The folds, once for all trials. They go without the shuffled rows, which only a run's importances need."""
    plan = search.plan
    folds = (prepare_fold(plan.inputs.cohort, plan.folds, fold, plan.spec.seed) for fold in range(search.fold_count))
    return [replace(data, probes=data.probes.take(slice(0))) for data in folds]


def _log_newest(search: Search, trials: list[Trial]) -> None:
    trial = trials[-1]
    fields = {"fields": {"event": "trial", "score": trial.score, "params": trial.member.params}}
    if trial.error:
        log.warning("Trial %d failed. %s", len(trials), trial.error, extra=fields)
        return
    note = "the current parameters" if search.is_start(trial.member) else f"best {search.best(trials).score:.5f}"
    log.info("Trial %d: %.5f in %.1f s (%s).", len(trials), trial.score, trial.seconds, note, extra=fields)
