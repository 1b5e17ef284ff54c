"""The job's way to run fits: on Ray's actors, with each finished fit stored so that a run can resume."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from joblib import cpu_count

from hct.errors import FitError
from hct.members.fitting import Fit, FitKey, FitResult, FoldData, fit_member
from job.compute.attempts import attempt
from job.compute.cluster import actors_for
from job.compute.environment import environment
from job.compute.scheduling import sooner_without_ray
from job.compute.signals import signals_deferred
from job.compute.trainer import library_variables
from job.compute.usage import Usage
from job.config.plan import Plan
from job.store.checkpoints import Checkpoint, Checkpoints, CheckpointWriter
from job.store.manifest import Placement

log = logging.getLogger(__name__)

Finished = Callable[[Fit, Checkpoint], None]
# Shows progress. It is given the fits to train and the number already stored, and then each fit as it finishes.
Watcher = Callable[[Sequence[Fit], int], AbstractContextManager[Finished]]


class RayFits:
    """A `FitRunner`. Afterwards it knows where each fit ran, and which were reused.

    A local run trains in the driver instead, if that is over before Ray's start would have paid off.
    """

    def __init__(self, plan: Plan, watch: Watcher) -> None:
        self._plan, self._watch = plan, watch
        self.checkpoints: dict[FitKey, Checkpoint] = {}
        self.reused: set[FitKey] = set()
        self.usage = Usage()

    def __call__(self, fits: Sequence[Fit], data: Sequence[FoldData]) -> dict[FitKey, FitResult]:
        store = Checkpoints(self._plan.url, self._plan.identity)
        found = store.load([fit.key for fit in fits])
        self.reused, missing = set(found), [fit for fit in fits if fit.key not in found]
        log.info("%d fits to train, %d stored.", len(missing), len(found))
        if missing:
            found |= self._train(missing, data, store)
        self.usage.gathered = time.monotonic()
        self.checkpoints = {fit.key: found[fit.key] for fit in fits}
        log.info("Combining and evaluating.")
        return {key: checkpoint.result for key, checkpoint in self.checkpoints.items()}

    def _train(self, fits: Sequence[Fit], data: Sequence[FoldData], store: Checkpoints) -> dict[FitKey, Checkpoint]:
        settings = self._plan.settings
        with (
            self._attempt() as (allowed, note_actors),
            CheckpointWriter(store) as writer,
            self._watch(fits, len(self.reused)) as show,
        ):
            plan = self._plan
            if allowed and allowed < (settings.workers or cpu_count()):
                plan = replace(plan, settings=settings.model_copy(update={"workers": allowed}))

            def finished(fit: Fit, checkpoint: Checkpoint) -> None:
                writer.check()
                writer.add(fit.key, checkpoint)
                self.usage.add(checkpoint.result.seconds)
                show(fit, checkpoint)

            wants_actors = not settings.local or settings.demo or settings.workers is not None
            if left := fits if wants_actors else _train_in_driver(fits, data, finished):
                with actors_for(plan, [fit.member for fit in left], data) as actors:
                    actors.add(left, are_all=True)
                    while actors.unfinished:
                        writer.check()
                        for fit, outcome in actors.step():
                            if isinstance(outcome, BaseException):
                                raise _could_not_train(fit, outcome) from outcome
                            finished(fit, outcome)
                        if actors.most_started > self.usage.actors:
                            self.usage.actors = actors.most_started
                            note_actors(self.usage.actors)
            return writer.stored()

    def _attempt(self) -> AbstractContextManager[tuple[int | None, Callable[[int], None]]]:
        """On a cluster, the driver outlives a node that is killed, and needs no note."""
        if not self._plan.settings.local:
            return nullcontext((None, lambda _: None))
        return attempt(self._plan.url, len(self.reused))


def _train_in_driver(fits: Sequence[Fit], data: Sequence[FoldData], finished: Finished) -> Sequence[Fit]:
    """Train for as long as that is the quicker way, and return the fits that are left for the actors."""
    if any(fit.member.threads > 1 or fit.member.device == "gpu" for fit in fits):
        return fits
    left, cpus = list(fits), cpu_count()
    # Costs are rough, so a member's measured time replaces them. Its first fit does not count: that loads a library.
    begun: set[str] = set()
    measured: dict[str, float] = {}
    with environment(**library_variables(threads=1, gpu=False)):
        while left and sooner_without_ray(sum(measured.get(fit.member.name, fit.cost) for fit in left), cpus):
            fit, started = left.pop(0), time.process_time()
            # An exception that is raised inside a library's callback can be swallowed, and leave a wrong fit.
            with signals_deferred():
                try:
                    result = fit_member(fit.member, data[fit.place], fit.seed)
                except Exception as error:  # each library has its own
                    raise _could_not_train(fit, error) from error
                finished(fit, Checkpoint(result, Placement(pool="cpu", node="driver", attempts=1)))
            if fit.member.name in begun:
                measured[fit.member.name] = time.process_time() - started
            begun.add(fit.member.name)
    return left


def _could_not_train(fit: Fit, error: BaseException) -> FitError:
    reason = str(error) if isinstance(error, FitError) else f"{type(error).__name__}: {error}"
    return FitError(f"Could not train {fit}. {reason}")
