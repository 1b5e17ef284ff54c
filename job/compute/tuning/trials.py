"""Trials on Ray Tune. Tune schedules them; what is kept of them goes through `job.store.storage`."""

import logging
import math
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import ray
from ray import tune
from ray.tune.search import Searcher

from hct.errors import FitError, InputError
from hct.members import Member
from hct.members.fitting import FoldData, fit_seed
from hct.members.search import Proposer, params_key
from job.compute.actors import MAX_ATTEMPTS
from job.compute.environment import environment
from job.compute.scheduling import ACTOR_BYTES, pool_for
from job.compute.signals import Stopped
from job.compute.trainer import Trainer
from job.compute.tuning.search import Search, Trial, store_trial
from job.errors import ClusterError

log = logging.getLogger(__name__)

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even at verbose=0
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # ours ends the command
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Tune's own snapshots are never read
}


class _Fits(tune.Trainable):
    """Runs inside an actor, which serves one trial after another and so loads its library once."""

    def setup(self, config: dict[str, Any], *, folds: list[FoldData], seed: int, gpu: bool) -> None:  # type: ignore[override]
        self.folds, self.seed = folds, seed
        self.trainer = Trainer(Member.model_validate_json(config["member"]).threads, gpu)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        member = Member.model_validate_json(self.config["member"])
        try:
            fits = [
                self.trainer.fit(member, data, fit_seed(self.seed, member.name, 0, fold))
                for fold, data in enumerate(self.folds)
            ]
        except Exception as error:  # each library has its own, and trying again would give the same
            return {"done": True, "error": f"{type(error).__name__}: {error}"}
        predictions = np.concatenate([fit.held_out for fit in fits])
        return {"done": True, "predictions": predictions.tobytes(), "seconds": sum(fit.seconds for fit in fits)}


class _Ledger(Searcher):
    """Hands Tune the proposals, and scores and stores what comes back."""

    def __init__(self, search: Search, trials: list[Trial], wanted: float) -> None:
        super().__init__()
        self.search, self.trials, self.wanted = search, trials, wanted
        self.failure: BaseException | None = None
        self.running: dict[str, Member] = {}
        self.lost: list[Member] = []
        self.losses: Counter[str] = Counter()
        # A resumed search must not draw the same random numbers again.
        self.proposer = Proposer(search.member, fit_seed(search.plan.settings.seed, "", len(trials), 0))
        for trial in trials:
            self.proposer.learn(trial.member, trial.score)

    def suggest(self, trial_id: str) -> Any:
        if self.lost:
            self.running[trial_id] = self.lost.pop()
        elif self.wanted and (candidate := self.proposer.propose()):
            self.running[trial_id] = candidate
            self.wanted -= 1
        else:
            return None if self.running else Searcher.FINISHED  # a running trial may yet be lost
        return {"member": self.running[trial_id].model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        candidate = self.running.pop(trial_id)
        try:
            if result and not error:
                self._record(candidate, result)
            else:
                self._retry(candidate)
        except Exception as failure:  # Tune would take it for the trial's fault, and go on
            self.failure = self.failure or failure

    def _retry(self, candidate: Member) -> None:
        """Tune's own retries leave out a trial whose actor dies while it is handed over."""
        self.losses[params_key(candidate)] += 1
        if self.losses[params_key(candidate)] >= MAX_ATTEMPTS:
            raise ClusterError(
                f"Gave up on a trial after losing its actor {MAX_ATTEMPTS} times. Is hct-job installed on every "
                "node? If memory ran out, lower --workers. The same command resumes the search."
            )
        log.warning("Lost the actor of a trial. The trial will be run again.")
        self.lost.append(candidate)

    def _record(self, candidate: Member, result: dict[str, Any]) -> None:
        search, fault = self.search, result.get("error")
        if fault and search.is_start(candidate):
            raise FitError(f"Could not train {candidate.name} with its current parameters. {fault}")
        score = None if fault else search.score(np.frombuffer(result["predictions"]))
        trial = Trial(member=candidate, score=score, error=fault, seconds=round(result.get("seconds", 0), 2))
        store_trial(search, trial)
        self.trials.append(trial)
        self.proposer.learn(candidate, score)
        fields = {"fields": {"event": "trial", "score": score, "params": candidate.params}}
        if fault:
            log.warning("Trial %d failed. %s", len(self.trials), fault, extra=fields)
            return
        note = "the current parameters" if search.is_start(candidate) else f"best {search.best(self.trials).score:.5f}"
        log.info("Trial %d: %.5f in %.1f s (%s).", len(self.trials), score, trial.seconds, note, extra=fields)

    def on_signal(self, number: int, frame: object) -> None:
        """Stop between two of Tune's steps: raised inside Ray, `Stopped` would come out as a bare Ctrl-C."""
        self.failure = Stopped(number)

    def save(self, checkpoint_path: str) -> None:
        """Nothing: the stored trials are the whole state."""


class _Over(BaseException):
    """Leaves Tune at once. Its own ways to stop wait 10 s for running trials, which end with the session anyway."""


class _Watch(tune.Callback):
    def __init__(self, ledger: _Ledger, deadline: float) -> None:
        self.ledger, self.deadline = ledger, deadline

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.ledger.failure or time.monotonic() > self.deadline:
            raise _Over


def run_trials(
    search: Search, folds: Sequence[FoldData], stored: list[Trial], count: int | None, deadline: float
) -> list[Trial]:
    """The stored trials and up to `count` new ones, until a `time.monotonic`. End the Ray session afterwards."""
    settings, ledger = search.plan.settings, _Ledger(search, list(stored), count or math.inf)
    resources = _resources(search)
    # Probes serve only the report, and outnumber the held-out rows.
    folds = [replace(data, probes=replace(data.probes, inputs=data.held_out.take(slice(0)))) for data in folds]
    fits = tune.with_parameters(_Fits, folds=folds, seed=settings.seed, gpu="GPU" in resources)
    with ExitStack() as stack, environment(**_TUNE), suppress(_Over):
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="tune-", ignore_cleanup_errors=True))
        for which in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, which, signal.signal(which, ledger.on_signal))
        tune.run(
            fits,
            search_alg=ledger,
            num_samples=-1,  # until the ledger says that it is finished
            callbacks=[_Watch(ledger, deadline)],
            resources_per_trial=tune.PlacementGroupFactory([resources]),
            max_concurrent_trials=settings.workers,
            reuse_actors=True,
            raise_on_failed_trial=False,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
        )
    if ledger.failure:
        raise ledger.failure
    return ledger.trials


def _resources(search: Search) -> dict[str, float]:
    """Of one actor, by the rules of a run."""
    settings, member = search.plan.settings, search.member
    offered = ray.cluster_resources()
    gpu = {"GPU": settings.gpu_fraction} if pool_for(member, "GPU" in offered).gpu else {}
    if not settings.local:
        return {"CPU": member.threads, **gpu}
    if gpu and "GPU" not in offered:
        raise InputError(f"This machine has no GPU, which {member.name} asked for. Use --device auto or cpu.")
    return {"CPU": min(member.threads, offered["CPU"]), "memory": min(ACTOR_BYTES, offered["memory"]), **gpu}
