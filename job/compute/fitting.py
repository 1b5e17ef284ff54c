"""The job's way to run fits: on Ray's actors, with each finished fit stored so that a run can resume."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from hct.members.fitting import Fit, FitKey, FitResult, FoldData
from job.compute.cluster import connect
from job.compute.usage import Usage
from job.config.plan import Plan
from job.store.checkpoints import Checkpoint, Checkpoints, CheckpointWriter

log = logging.getLogger(__name__)

# Shows progress. It is given the fits to train and the number already stored, and then each fit as it finishes.
Watcher = Callable[[Sequence[Fit], int], AbstractContextManager[Callable[[Fit, Checkpoint], None]]]


class RayFits:
    """A `FitRunner`. Afterwards it knows where each fit ran, and which were reused."""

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
        cpus = settings.workers and settings.workers * max(fit.member.threads for fit in fits)
        with CheckpointWriter(store) as writer:
            with self._watch(fits, len(self.reused)) as finished, connect(settings.local, cpus):
                from job.compute.actors import Actors  # after `connect`, which sets what Ray reads on import

                self.usage = Actors(settings, fits, data).run(writer, finished)
            return writer.stored()
