"""Who trains what, and how many actors to ask for. Decisions only: `job.compute.actors` carries them out on Ray."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hct.cohort import Cohort
from hct.members import Member
from hct.members.fitting import Fit

GIB = 2**30
RAY_SECONDS = 5.0  # what starting and stopping a private Ray and its actors adds to a run
MOST_THREADS = 8
SCALING = 0.75  # a fit on n threads is about n to this power times as quick


@dataclass(frozen=True)
class Node:
    id: str
    cpus: float
    gpus: float
    memory: float  # bytes
    gpu_only: bool = False  # whether its label keeps CPU actors away


class Pool(NamedTuple):
    """Actors that request the same resources. An actor keeps its thread count, because TensorFlow fixes it."""

    gpus: float
    cpus: float
    memory: int  # bytes
    threads: int

    def places(self, node: Node) -> int:
        """How many of these actors the node holds when it is empty."""
        if node.gpu_only and not self.gpus:
            return 0
        by_gpus = node.gpus / self.gpus + 1e-9 if self.gpus else node.cpus  # 1 / 0.2 must count as 5
        return int(min(node.cpus / self.cpus, by_gpus, node.memory / self.memory))

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.memory / GIB:.1f} GiB, {self.cpus:g} CPU{gpus}"


def actor_memory(members: Iterable[Member], cohort: Cohort) -> int:
    """Bytes for an actor that may train any of these members, and so may hold several libraries."""
    return max(GIB, *(member.memory(len(cohort), len(cohort.study.features)) for member in members))


def pool_for(member: Member, memory: int, nodes: Collection[Node], gpu_fraction: float, local: bool) -> Pool:
    """Only `device = "gpu"` gets a GPU, so a fit's device never depends on which nodes are there at the moment.

    A member keeps its threads on a local machine with fewer cores. Memory is an estimate, so where no node has that
    much, the actor asks for all the memory of the largest node instead of waiting.
    """
    cpus = min(member.threads, *(node.cpus for node in nodes)) if local else member.threads
    pool = Pool(gpu_fraction if member.device == "gpu" else 0, cpus, 1, member.threads)
    largest = max((node.memory for node in nodes if pool.places(node)), default=memory)
    return pool._replace(memory=int(min(memory, largest)))


def memory_after_loss(pool: Pool, node: Node, actors: int, last_attempt: bool) -> int:
    """The request that leaves room for half of the node's `actors`, or for one alone at a fit's last attempt."""
    places = 1 if last_attempt else max(1, min(actors, pool.places(node)) // 2)
    return max(pool.memory, int(node.memory / places))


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


def next_fit(waiting: Sequence[Fit], loaded: Collection[str], holders: Mapping[str, Sequence[float]]) -> Fit | None:
    """The longest fit among those whose library is worth loading, and of equally long ones the first.

    `loaded` are this actor's libraries. `holders` has, for each library, the seconds that each of the pool's actors
    with it is still busy. A library is not worth loading if they would start its last fit in the time that takes.
    """
    work: dict[str, list[float]] = defaultdict(list)
    for fit in waiting:
        work[fit.member.library].append(fit.cost)

    def last_start(library: str) -> float:
        free = sorted(holders.get(library, ()))
        for cost in sorted(work[library], reverse=True)[:-1] if free else ():
            heapq.heapreplace(free, free[0] + cost)
        return free[0] if free else math.inf

    chosen = {name for name in work if name in loaded or last_start(name) > _load_seconds(name)}
    return max((fit for fit in waiting if fit.member.library in chosen), key=lambda fit: fit.cost, default=None)


def with_threads(fits: Sequence[Fit], cpus: float, widest: float) -> list[Fit]:
    """Give more threads to each fit that would outlast all the others on these CPUs, if its result stays the same.

    `widest` is the largest node's CPUs. A few sizes of actor suffice, so the threads are a power of 2.
    """
    even = sum(fit.cost * fit.member.threads for fit in fits) / cpus

    def widened(fit: Fit) -> Fit:
        member = fit.member
        threads = 1
        if member.implementation.threads_change_nothing and member.threads == 1 and member.device != "gpu":
            while fit.cost / threads**SCALING > 1.2 * max(even, RAY_SECONDS) and 2 * threads <= min(
                widest, MOST_THREADS
            ):
                threads *= 2
        if threads == 1:
            return fit
        return replace(fit, member=member.model_copy(update={"threads": threads}), cost=fit.cost / threads**SCALING)

    return list(map(widened, fits))


def sooner_without_ray(seconds: float, cpus: int) -> bool:
    """Whether sharing this much fitting among the CPUs would save less time than Ray takes to start.

    One CPU counts as two: long work belongs on an actor even there, which can be stopped and replaced in mid-fit.
    """
    return seconds - seconds / max(2, cpus) < RAY_SECONDS


def _load_seconds(library: str) -> float:
    return 5.0 if library.startswith("hct.members.networks") else 1.0
