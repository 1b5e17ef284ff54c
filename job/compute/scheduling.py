"""Who trains what, and how many actors to ask for. Decisions only: `job.compute.actors` carries them out on Ray."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hct.members import Member
from hct.members.fitting import Fit

ACTOR_BYTES = 2**30  # an actor with its libraries and a fold of ordinary size
_SHORT_QUEUE = 2  # fits for each actor


class Pool(NamedTuple):
    """Actors of one kind. Threads are part of it because TensorFlow fixes them when it starts."""

    gpu: bool
    threads: int


@dataclass(frozen=True)
class Node:
    id: str
    cpus: float
    gpus: float
    memory: float  # bytes


def pool_for(member: Member, gpu_usable: bool) -> Pool:
    return Pool(member.device == "gpu" or (may_use_gpu(member) and gpu_usable), member.threads)


def may_use_gpu(member: Member) -> bool:
    return member.can_use_gpu and member.device != "cpu"


def reserved_nodes(nodes: Sequence[Node], members: Sequence[Member]) -> frozenset[str]:
    """The GPU nodes that CPU actors stay off, so that GPU actors find CPUs there. None if there are no others."""
    threads = max(member.threads for member in members)
    if any(map(may_use_gpu, members)) and any(node.cpus >= threads and not node.gpus for node in nodes):
        return frozenset(node.id for node in nodes if node.gpus)
    return frozenset()


def capacity(nodes: Iterable[Node], cpus: float, gpus: float) -> int:
    """How many actors of this size the nodes hold when empty."""
    return sum(
        int(min(node.cpus / cpus, node.gpus / gpus + 1e-9 if gpus else node.cpus, max(1, node.memory / ACTOR_BYTES)))
        for node in nodes
    )


def share_actors(work: Mapping[Pool, int], room: Mapping[Pool, int], limit: int | None, grow: bool) -> Counter[Pool]:
    """Actors for each pool: at most one for each unfinished fit, and `limit` in all.

    The `room` that exists is dealt out first. If the cluster can `grow`, the rest become requests that wait for nodes.
    """
    shares: Counter[Pool] = Counter()
    left = sum(work.values()) if limit is None else limit
    for ceiling in (room, work) if grow else (room,):
        while left and (open_pools := [pool for pool in work if shares[pool] < min(work[pool], ceiling[pool])]):
            dealt = sorted(open_pools, reverse=True)[:left]  # GPU pools first
            shares.update(dealt)
            left -= len(dealt)
    return shares


def next_fit(waiting: Sequence[Fit], loaded: Collection[str], holders: Mapping[str, int]) -> Fit | None:
    """The longest fit, among those whose library is worth loading.

    `loaded` are this actor's libraries, and `holders` counts the pool's actors that have each. A library is not worth
    loading if those actors would finish its fits in the time that takes. Costs are rough, though, so an actor with
    nothing else to do still joins a long queue.
    """
    work: dict[str, float] = defaultdict(float)
    for fit in waiting:
        work[fit.member.library] += fit.cost
    chosen = {name for name in work if name in loaded or work[name] >= _load_seconds(name) * holders.get(name, 0)}
    if not chosen:
        queues = Counter(fit.member.library for fit in waiting)
        chosen = {name for name in queues if queues[name] > _SHORT_QUEUE * holders[name]}
    return max((fit for fit in waiting if fit.member.library in chosen), key=lambda fit: fit.cost, default=None)


def _load_seconds(library: str) -> float:
    return 5.0 if library.startswith("hct.members.networks") else 1.0
