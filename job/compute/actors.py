"""Pools of long-lived Ray actors that work through a list of fits."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from hct.errors import FitError, InputError
from hct.members.fitting import Fit, FitKey, FitResult, FoldData
from job.compute.scheduling import Node, Pool, capacity, next_fit, pool_for, reserved_nodes, share_actors
from job.compute.trainer import Trainer
from job.compute.usage import Usage
from job.config.settings import Settings
from job.errors import ClusterError
from job.store.checkpoints import Checkpoint, CheckpointWriter
from job.store.manifest import Placement

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
_POLL_SECONDS = 1.0


@dataclass(eq=False)
class _Actor:
    handle: Any
    pool: Pool
    avoids: frozenset[str]
    call: Any  # the ObjectRef awaited, or None when idle
    node: str | None = None  # None until it has started
    fit: Fit | None = None
    libraries: set[str] = field(default_factory=set)


class Actors:
    """Starts actors as work and nodes allow, replaces lost ones, and lets go of those with nothing left to do."""

    def __init__(self, settings: Settings, fits: Sequence[Fit], fold_data: Sequence[FoldData]) -> None:
        self.settings = settings
        self.waiting = list(fits)
        self.members = [fit.member for fit in fits]
        self.data = {fold: ray.put(fold_data[fold]) for fold in {fit.key.fold for fit in fits}}
        self.actors: list[_Actor] = []
        self.nodes = _nodes()
        self.attempts: Counter[FitKey] = Counter()
        self.failed_starts = 0
        self.no_gpu_for: set[str] = set()  # members whose library could not use the GPU that Ray granted
        self.unmet_since: dict[Pool, float] = {}
        self.usage = Usage()
        self.remote: Any = ray.remote(Trainer)

    def run(self, writer: CheckpointWriter, finished: Callable[[Fit, Checkpoint], None]) -> Usage:
        """Train every fit, and hand each to the writer as it arrives."""
        arrived: list[tuple[Fit, Checkpoint]] = []
        surveyed = time.monotonic()
        while True:
            self._assign()  # first, so that no actor waits for the bookkeeping
            for fit, checkpoint in arrived:
                writer.add(fit.key, checkpoint)
                finished(fit, checkpoint)
            if not self.waiting and not any(actor.fit for actor in self.actors):
                break
            writer.check()
            if time.monotonic() - surveyed > _POLL_SECONDS:
                self.nodes, surveyed = _nodes(), time.monotonic()
            self._resize()
            calls = {actor.call: actor for actor in self.actors if actor.call is not None}
            ready, _ = ray.wait(list(calls), timeout=_POLL_SECONDS)
            arrived = [done for call in ready if (done := self._collect(calls[call]))]
        for actor in list(self.actors):
            self._release(actor)
        return self.usage

    def _pool(self, fit: Fit) -> Pool:
        return pool_for(fit.member, fit.member.name not in self.no_gpu_for and any(node.gpus for node in self.nodes))

    def _assign(self) -> None:
        for actor in self.actors:
            if actor.call is not None:
                continue
            holders = Counter(name for other in self.actors if other.pool == actor.pool for name in other.libraries)
            if fit := next_fit(
                [fit for fit in self.waiting if self._pool(fit) == actor.pool], actor.libraries, holders
            ):
                self.waiting = [other for other in self.waiting if other is not fit]
                self.attempts[fit.key] += 1
                actor.libraries.add(fit.member.library)
                actor.fit, actor.call = fit, actor.handle.fit.remote(fit.member, self.data[fit.key.fold], fit.seed)

    def _collect(self, actor: _Actor) -> tuple[Fit, Checkpoint] | None:
        call, fit = actor.call, actor.fit
        actor.call = actor.fit = None
        try:
            answer = ray.get(call)
        except RayError as error:
            if fit and isinstance(error, RayTaskError) and not isinstance(error.cause, RayError):
                cause = error.cause
                reason = str(cause) if isinstance(cause, FitError) else f"{type(cause).__name__}: {cause}"
                raise FitError(f"Could not train {fit}. {reason}") from error
            self._lost(actor, fit, error)
            return None
        if fit is None:
            actor.node, self.failed_starts = answer, 0
            self.usage.actors = max(self.usage.actors, sum(other.node is not None for other in self.actors))
            return None
        return fit, self._checkpoint(actor, fit, answer)

    def _checkpoint(self, actor: _Actor, fit: Fit, result: FitResult) -> Checkpoint:
        self.usage.add(result.seconds)
        if actor.pool.gpu and result.device == "cpu" and fit.member.name not in self.no_gpu_for:
            log.info("%s cannot use the GPU that Ray granted, and trains on CPUs.", fit.member.name)
            self.no_gpu_for.add(fit.member.name)
        pool = "gpu" if actor.pool.gpu else "cpu"
        return Checkpoint(result, Placement(pool=pool, node=str(actor.node), attempts=self.attempts[fit.key]))

    def _lost(self, actor: _Actor, fit: Fit | None, error: RayError) -> None:
        self._release(actor)
        if fit is None:
            self.failed_starts += 1
            if self.failed_starts >= MAX_ATTEMPTS * (len(self.actors) + 1):  # one lost node fails many starts at once
                raise ClusterError(f"Actors keep failing to start. Is hct-job installed on every node? {error}")
        elif self.attempts[fit.key] >= MAX_ATTEMPTS:
            raise ClusterError(
                f"Gave up on {fit} after losing its actor {MAX_ATTEMPTS} times. If memory ran out, lower --workers. "
                f"The same command resumes the run. Ray says: {error}"
            )
        else:
            log.warning("Lost the actor of %s (%s). The fit will be trained again.", fit, type(error).__name__)
            self.waiting.append(fit)

    def _resize(self) -> None:
        work = Counter(map(self._pool, self.waiting)) + Counter(actor.pool for actor in self.actors if actor.fit)
        reserved = reserved_nodes(self.nodes, self.members)
        room = {
            pool: capacity([node for node in self.nodes if pool.gpu or node.id not in reserved], *self._size(pool))
            for pool in work
        }
        shares = share_actors(work, room, self.settings.workers, grow=not self.settings.local)
        counts = Counter(actor.pool for actor in self.actors)
        # Those that have not started are the cheapest to give up.
        for actor in sorted(self.actors, key=lambda actor: actor.node is not None):
            outdated = actor.node is None and not actor.pool.gpu and actor.avoids != reserved
            if actor.fit is None and (outdated or counts[actor.pool] > shares[actor.pool]):
                self._release(actor)
                counts[actor.pool] -= 1
        for pool in sorted(shares, reverse=True):
            for _ in range(shares[pool] - counts[pool]):
                if self.settings.workers is None or len(self.actors) < self.settings.workers:
                    self._start(pool, frozenset() if pool.gpu else reserved)
        self._check_requests(room)

    def _size(self, pool: Pool) -> tuple[float, float]:
        """The CPUs and GPUs of one actor. A member keeps its threads on a machine with fewer cores."""
        cpus = min(pool.threads, self.nodes[0].cpus) if self.settings.local else pool.threads
        return cpus, self.settings.gpu_fraction if pool.gpu else 0

    def _start(self, pool: Pool, avoids: frozenset[str]) -> None:
        cpus, gpus = self._size(pool)
        selector = {"ray.io/node-id": f"!in({','.join(sorted(avoids))})"} if avoids else None
        handle = self.remote.options(num_cpus=cpus, num_gpus=gpus, label_selector=selector).remote(
            pool.threads, pool.gpu
        )
        self.actors.append(_Actor(handle, pool, avoids, handle.node.remote()))

    def _release(self, actor: _Actor) -> None:
        self.actors.remove(actor)
        ray.kill(actor.handle)

    def _check_requests(self, room: dict[Pool, int]) -> None:
        """Ray lets a request wait forever. End one that no node could hold, or that others keep from being met."""
        started = {actor.pool for actor in self.actors if actor.node}
        asked = room.keys() if self.settings.local else {actor.pool for actor in self.actors} & room.keys()
        unmet = [pool for pool in asked if pool not in started and not (started and room[pool])]
        now, wait = time.monotonic(), self.settings.resource_wait
        for pool in unmet:
            names = ", ".join(sorted({fit.member.name for fit in self.waiting if self._pool(fit) == pool}))
            need = f"{pool.threads} CPU" + (f" and {self.settings.gpu_fraction:g} GPU" if pool.gpu else "")
            if self.settings.local and not room[pool]:
                raise InputError(f"This machine has no GPU, which {names} asked for. Use --device auto or cpu.")
            if pool not in self.unmet_since and not room[pool]:
                log.info("Waiting up to %g s for a node with %s, for %s.", wait, need, names)
            if now - self.unmet_since.get(pool, now) > wait:
                raise ClusterError(
                    f"No node offered {need} for {names} within {wait:g} s. Add such a node, raise --resource-wait"
                    + (", or use --device auto." if pool.gpu else ", or free the cluster's CPUs.")
                )
        self.unmet_since = {pool: self.unmet_since.get(pool, now) for pool in unmet}


def _nodes() -> list[Node]:
    return [
        Node(node["NodeID"], *(node["Resources"].get(name, 0.0) for name in ("CPU", "GPU", "memory")))
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"]
    ]
