"""The job's way to run fits: on Ray's actors, with each finished fit stored so that a run can resume."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from joblib import cpu_count

from hct.errors import FitError
from hct.members import Member
from hct.members.fitting import Fit, FitKey, FitResult, FoldData, fit_member
from job.compute.attempts import attempt
from job.compute.cluster import HeadStart, actors_for
from job.compute.environment import environment
from job.compute.pace import Backlog, Pace
from job.compute.scheduling import sooner_without_ray
from job.compute.signals import signals_deferred
from job.compute.trainer import BOOSTERS, library_variables, load_library
from job.compute.usage import Usage
from job.config.plan import Plan
from job.store.checkpoints import Checkpoint, Checkpoints, CheckpointWriter
from job.store.manifest import Placement

log = logging.getLogger(__name__)

Finished = Callable[[Fit, Checkpoint, float], None]  # the last is the seconds that the other fits may still take
# Shows progress. It is given the fits to train and the number already stored, and then each fit as it finishes.
Watcher = Callable[[Sequence[Fit], int], AbstractContextManager[Finished]]


class RayFits:
    """A `FitRunner`. Afterwards it knows where each fit ran, and which were reused.

    A local run trains in the driver instead, if that is over before Ray's start would have paid off. While actors
    train, the driver goes through the steps of `meanwhile`, which it would otherwise have to take afterwards.
    """

    def __init__(
        self,
        plan: Plan,
        watch: Watcher,
        head_start: HeadStart | None = None,
        meanwhile: Sequence[Callable[[], object]] = (),
    ) -> None:
        self._plan = plan
        self._watch = watch
        self._head_start = head_start or HeadStart()
        self._meanwhile = meanwhile
        self.checkpoints: dict[FitKey, Checkpoint] = {}
        self.reused: set[FitKey] = set()
        self.usage = Usage()

    def __call__(self, fits: Sequence[Fit], data: Sequence[FoldData]) -> dict[FitKey, FitResult]:
        store = Checkpoints(self._plan.url, self._plan.identity)
        found = store.load([fit.key for fit in fits])
        self.reused = set(found)
        missing = [fit for fit in fits if fit.key not in found]
        log.info("%d fits to train, %d stored.", len(missing), len(found))
        with self._head_start:
            if missing:
                found |= self._train(missing, data, store)
        self.usage.gathered = time.monotonic()
        self.checkpoints = {fit.key: found[fit.key] for fit in fits}
        log.info("Combining and evaluating.")
        return {key: checkpoint.result for key, checkpoint in self.checkpoints.items()}

    def _train(self, fits: Sequence[Fit], data: Sequence[FoldData], store: Checkpoints) -> dict[FitKey, Checkpoint]:
        plan = self._plan
        settings = plan.settings
        with self._attempt() as (allowed, note_actors):
            if allowed and allowed < (settings.workers or cpu_count()):
                plan = replace(plan, settings=settings.model_copy(update={"workers": allowed}))
                self._head_start.close()  # it has a worker for every CPU
            is_connected = self._head_start.has_begun
            wants_actors = is_connected or not settings.local or settings.demo or settings.workers is not None
            pace = Pace()
            with CheckpointWriter(store) as writer, self._watch(fits, len(self.reused)) as show:

                def finished(fit: Fit, checkpoint: Checkpoint, backlog: Backlog) -> None:
                    writer.check()
                    writer.add(fit.key, checkpoint)
                    self.usage.add(checkpoint.result.seconds, fit.member.threads)
                    pace.add(fit, checkpoint.result.seconds)
                    show(fit, checkpoint, pace.seconds_left(backlog))

                left = fits if wants_actors else _train_in_driver(fits, data, finished)
                if not left:
                    return writer.stored()
                members = [fit.member for fit in left]
                with _InBackground() as background, actors_for(plan, members, data, is_connected) as actors:
                    actors.add(left, are_all=True)
                    while actors.unfinished:
                        writer.check()
                        for fit, outcome in actors.step():
                            if isinstance(outcome, BaseException):
                                raise _could_not_train(fit, outcome) from outcome
                            finished(fit, outcome, actors.backlog)
                            # Not before a fit has ended: until then the actors' start needs the CPUs.
                            background.begin([partial(_load_predictors, members), *self._meanwhile])
                        self.usage.threads = actors.most_threads
                        if actors.most_started > self.usage.actors:
                            self.usage.actors = actors.most_started
                            note_actors(self.usage.actors)
                return writer.stored()

    def _attempt(self) -> AbstractContextManager[tuple[int | None, Callable[[int], None]]]:
        """On a cluster, the driver outlives a node that is killed, and needs no note."""
        if not self._plan.settings.local:
            return nullcontext((None, lambda _: None))
        return attempt(self._plan.url, len(self.reused))


class _InBackground:
    """Takes some steps in a thread, one after another. Those that have not begun when the block ends are dropped.

    The steps only save time: whoever needs a result later works it out if it is missing, and meets any error then.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._has_begun = False

    def __enter__(self) -> "_InBackground":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)

    def begin(self, steps: Sequence[Callable[[], object]]) -> None:
        """Only the first call counts."""
        if not self._has_begun:
            self._has_begun = True
            for step in steps:
                self._thread.submit(copy_context().run, step)


def _load_predictors(members: Sequence[Member]) -> None:
    """The driver predicts with the finished fits, and only the boosted trees need their libraries for that."""
    for library in {member.library for member in members} & BOOSTERS:
        load_library(library)


def _train_in_driver(
    fits: Sequence[Fit], data: Sequence[FoldData], finished: Callable[[Fit, Checkpoint, Backlog], None]
) -> Sequence[Fit]:
    """Train for as long as that is the quicker way, and return the fits that are left for the actors."""
    if any(fit.member.threads > 1 or fit.member.device == "gpu" for fit in fits):
        return fits
    left = list(fits)
    cpus = cpu_count()
    # Costs are rough, so a member's measured time replaces them. Its first fit does not count: that loads a library.
    begun: set[str] = set()
    measured: dict[str, float] = {}
    with environment(**library_variables(threads=1, gpu=False)):
        while left and sooner_without_ray(sum(measured.get(fit.member.name, fit.cost) for fit in left), cpus):
            fit = left.pop(0)
            started = time.process_time()
            # An exception that is raised inside a library's callback can be swallowed, and leave a wrong fit.
            with signals_deferred():
                try:
                    load_library(fit.member.library)
                    result = fit_member(fit.member, data[fit.place], fit.seed)
                except Exception as error:  # each library has its own
                    raise _could_not_train(fit, error) from error
                checkpoint = Checkpoint(result, Placement(pool="cpu", node="driver", attempts=1))
                finished(fit, checkpoint, Backlog(waiting=left, running=(), threads=1))
            if fit.member.name in begun:
                measured[fit.member.name] = time.process_time() - started
            begun.add(fit.member.name)
    return left


def _could_not_train(fit: Fit, error: BaseException) -> FitError:
    reason = str(error) if isinstance(error, FitError) else f"{type(error).__name__}: {error}"
    return FitError(f"Could not train {fit}. {reason}")
