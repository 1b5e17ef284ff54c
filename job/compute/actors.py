"""Pools of long-lived Ray actors that work through fits. A run and a search both train on these."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from hct.errors import InputError
from hct.members import Member
from hct.members.fitting import Fit, FitKey, FoldData
from job.compute import trainer
from job.compute.attempts import too_little_memory
from job.compute.pace import Backlog
from job.compute.scheduling import Node, Pool, memory_after_loss, next_fit, pool_for, share_actors, with_threads
from job.compute.trainer import Trainer
from job.config.settings import Settings
from job.errors import ClusterError
from job.store.checkpoints import Checkpoint
from job.store.manifest import Placement

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
# CPU actors stay off nodes that have this label set to "true". Without it, Ray's autoscaler starts GPU nodes for the
# CPU requests that the CPU nodes cannot hold.
GPU_ONLY = "hct-job/gpu-only"
_POLL_SECONDS = 1.0

ray.cloudpickle.register_pickle_by_value(trainer)  # type: ignore[no-untyped-call]


@dataclass(eq=False)
class _Actor:
    handle: Any
    pool: Pool
    call: Any  # the ObjectRef awaited, or None when idle
    node: Node | None = None  # None until it has started
    fit: Fit | None = None
    libraries: set[str] = field(default_factory=set)
    began: float = 0.0  # its fit
    errors: str = ""  # the file that holds its standard error

    @property
    def busy_for(self) -> float:
        """Costs are rough, so a fit that is overdue is taken to go on for half as long again."""
        spent = time.monotonic() - self.began
        return max(self.fit.cost - spent, spent / 2) if self.fit else 0.0


class Actors:
    """Starts actors as work and nodes allow, replaces lost ones, and lets go of those with nothing left to do.

    `add` fits, and call `step` until none is `unfinished`. The last actors end with the Ray session.
    """

    def __init__(self, settings: Settings, data: Sequence[FoldData], memory: int) -> None:
        """`data` is by fold, and `memory` the bytes that an actor requests at first."""
        self.most_started = 0
        self.most_threads = 0  # of the started actors together
        self._settings = settings
        self._memory = memory
        # A fold is shared when its first fit begins, and so the others can still be in preparation.
        self._shared = cache(lambda place: ray.put(data[place]))
        self._waiting: list[Fit] = []
        self._actors: list[_Actor] = []
        self._attempts: Counter[FitKey] = Counter()
        self._more_memory: dict[FitKey | str, int] = {}  # after a loss: for one fit, or for a member by its name
        self._failed_starts = 0
        self._unmet_since: dict[Pool, float] = {}
        self._remote: Any = ray.remote(Trainer)
        self._survey()

    @property
    def unfinished(self) -> list[Fit]:
        return self._waiting + [actor.fit for actor in self._actors if actor.fit]

    @property
    def backlog(self) -> Backlog:
        now = time.monotonic()
        return Backlog(
            waiting=self._waiting,
            running=[(actor.fit, now - actor.began) for actor in self._actors if actor.fit],
            threads=sum(actor.pool.threads for actor in self._actors if actor.node),
        )

    def places(self, member: Member) -> int:
        """How many of this member's fits the present nodes could train at once."""
        room = sum(map(self._pool_of(member).places, self._nodes.values()))
        return min(room, self._settings.workers or room)

    def add(self, fits: Iterable[Fit], are_all: bool = False) -> None:
        """Their keys must differ from those of all earlier fits. If they `are_all`, the longest may use idle cores."""
        cpus = [node.cpus for node in self._nodes.values() if not node.gpu_only]
        is_widened = are_all and any(cpus) and not self._settings.workers
        self._waiting += with_threads(list(fits), sum(cpus), max(cpus)) if is_widened else fits

    def step(self) -> list[tuple[Fit, Checkpoint | BaseException]]:
        """Keep the actors busy, and return the fits that end within a second, each with its result or its error."""
        if time.monotonic() - self._surveyed > _POLL_SECONDS:
            self._survey()
        self._assign()
        self._resize()
        calls = {actor.call: actor for actor in self._actors if actor.call is not None}
        ready, _ = ray.wait(list(calls), timeout=_POLL_SECONDS)
        ended = [done for call in ready if (done := self._collect(calls[call]))]
        self._assign()  # so that no actor waits while the caller stores the results
        return ended

    def _survey(self) -> None:
        self._nodes = {node.id: node for node in _nodes()}
        self._surveyed = time.monotonic()

    def _pool(self, fit: Fit) -> Pool:
        return self._pool_of(fit.member, self._more_memory.get(fit.key, 0))

    def _pool_of(self, member: Member, least_memory: int = 0) -> Pool:
        memory = max(least_memory, self._more_memory.get(member.name, self._memory))
        return pool_for(member, memory, self._nodes.values(), self._settings.gpu_fraction, self._settings.local)

    def _assign(self) -> None:
        for actor in self._actors:
            if actor.call is not None:
                continue
            holders = defaultdict(list)
            for other in self._actors:
                for name in other.libraries if other.pool == actor.pool else ():
                    holders[name].append(other.busy_for)
            suited = [fit for fit in self._waiting if self._pool(fit) == actor.pool]
            if fit := next_fit(suited, actor.libraries, holders):
                self._waiting = [other for other in self._waiting if other is not fit]
                self._attempts[fit.key] += 1
                actor.libraries.add(fit.member.library)
                actor.fit = fit
                actor.call = actor.handle.fit.remote(fit.member, self._shared(fit.place), fit.seed)
                actor.began = time.monotonic()

    def _collect(self, actor: _Actor) -> tuple[Fit, Checkpoint | BaseException] | None:
        call = actor.call
        fit = actor.fit
        actor.call = None
        actor.fit = None
        try:
            answer = ray.get(call)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if fit and not isinstance(cause, RayError | MemoryError):
                return fit, cause
            self._lost(actor, fit, cause)
            return None
        if fit is None or actor.node is None:
            self._started(actor, *answer)
            return None
        placement = Placement(pool=answer.device, node=actor.node.id, attempts=self._attempts[fit.key])
        return fit, Checkpoint(answer, placement)

    def _started(self, actor: _Actor, node: str, theirs: str, errors: str) -> None:
        actor.errors = errors
        if not self._settings.local and theirs != (ours := trainer.installed()):
            raise InputError(
                f"The Ray node {node[:12]} has {theirs}, and this driver has {ours}. One model must not mix their "
                "fits. Install the same version on every node, and restart the head and the workers."
            )
        if node not in self._nodes:
            self._survey()
        actor.node = self._nodes.get(node)
        self._failed_starts = 0
        if actor.node is None:  # the node has left again
            self._release(actor)
        self.most_started = max(self.most_started, sum(other.node is not None for other in self._actors))
        self.most_threads = max(self.most_threads, self.backlog.threads)

    def _lost(self, actor: _Actor, fit: Fit | None, error: BaseException) -> None:
        on_its_node = sum(other.node == actor.node for other in self._actors)
        self._release(actor)
        if fit is None or actor.node is None:
            self._failed_starts += 1
            if self._failed_starts >= MAX_ATTEMPTS * (len(self._actors) + 1):  # one lost node fails many starts at once
                raise ClusterError(f"Actors keep failing to start. Ray says: {error}")
            return
        attempts = self._attempts[fit.key]
        is_memory = isinstance(error, OutOfMemoryError | MemoryError)
        if crash := _crash(actor.errors):
            log.error("The actor of %s crashed in a native library.\n%s", fit, crash)
        if is_memory and self._settings.local and on_its_node == 1 and attempts > 1:
            raise too_little_memory(f"Memory ran out for {fit} with no other fit beside it")
        if attempts >= MAX_ATTEMPTS:
            cause = "Memory ran out, so give the nodes more" if is_memory else "If memory ran out, give the nodes more"
            raise ClusterError(
                f"Gave up on {fit} after losing its actor {MAX_ATTEMPTS} times ({type(error).__name__}). {cause}; the "
                "same command continues from what is stored."
            )
        log.warning("Lost the actor of %s (%s). The fit will be trained again.", fit, type(error).__name__)
        self._waiting.append(fit)
        # When the kernel kills for memory, Ray sees only a lost actor or node. So every lost fit gets more room, and
        # the member's other fits get it too where memory is known to be the cause.
        key = fit.member.name if is_memory else fit.key
        more = memory_after_loss(actor.pool, actor.node, on_its_node, attempts + 1 == MAX_ATTEMPTS)
        self._more_memory[key] = max(more, self._more_memory.get(key, self._memory))

    def _resize(self) -> None:
        work = Counter(map(self._pool, self._waiting)) + Counter(actor.pool for actor in self._actors if actor.fit)
        room = {pool: sum(map(pool.places, self._nodes.values())) for pool in work}
        shares = share_actors(work, room, self._settings.workers, grow=not self._settings.local)
        counts = Counter(actor.pool for actor in self._actors)
        # Those that have not started are the cheapest to give up.
        for actor in sorted(self._actors, key=lambda actor: actor.node is not None):
            if actor.fit is None and counts[actor.pool] > shares[actor.pool]:
                self._release(actor)
                counts[actor.pool] -= 1
        for pool in sorted(shares, reverse=True):  # GPU actors first, so that they find free CPUs on their nodes
            for _ in range(shares[pool] - counts[pool]):
                if self._settings.workers is None or len(self._actors) < self._settings.workers:
                    self._start(pool)
        self._check_requests(room)

    def _start(self, pool: Pool) -> None:
        selector = None if pool.gpus else {GPU_ONLY: "!true"}
        sized = self._remote.options(
            num_cpus=pool.cpus, num_gpus=pool.gpus, memory=pool.memory, label_selector=selector
        )
        handle = sized.remote(pool.threads, bool(pool.gpus))
        self._actors.append(_Actor(handle, pool, handle.introduce.remote()))

    def _release(self, actor: _Actor) -> None:
        self._actors.remove(actor)
        ray.kill(actor.handle)

    def _check_requests(self, room: dict[Pool, int]) -> None:
        """Ray lets a request wait forever. End one that no node could hold, or that others keep from being met."""
        local = self._settings.local
        wait = self._settings.resource_wait
        now = time.monotonic()
        started = {actor.pool for actor in self._actors if actor.node}
        asked = room.keys() if local else {actor.pool for actor in self._actors} & room.keys()
        unmet = [pool for pool in asked if pool not in started and not (started and room[pool])]
        for pool in unmet:
            names = ", ".join(sorted({fit.member.name for fit in self._waiting if self._pool(fit) == pool}))
            if local and not room[pool]:
                raise InputError(f"This machine has no GPU, which {names} asked for. Use --device auto or cpu.")
            if pool not in self._unmet_since and not room[pool]:
                log.info("Waiting up to %g s for a node with %s, for %s.", wait, pool, names)
            if now - self._unmet_since.get(pool, now) > wait:
                raise ClusterError(
                    f"No node offered {pool} for {names} within {wait:g} s. Add such a node, raise --resource-wait"
                    + (", or use --device auto." if pool.gpus else ", or free the cluster's CPUs.")
                )
        self._unmet_since = {pool: self._unmet_since.get(pool, now) for pool in unmet}


def _crash(errors: str) -> str:
    """Where Python says that an actor crashed, if that actor's log is on this machine."""
    with suppress(OSError):
        _, found, trace = Path(errors).read_text(errors="replace").rpartition("Fatal Python error")
        return "\n".join((found + trace).splitlines()[:8]) if found else ""
    return ""


def _nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            cpus=node["Resources"].get("CPU", 0),
            gpus=node["Resources"].get("GPU", 0),
            memory=node["Resources"].get("memory", 0),
            gpu_only=node["Labels"].get(GPU_ONLY) == "true",
        )
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"]
    ]
