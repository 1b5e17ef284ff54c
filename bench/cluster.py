"""`standard` on 100 actors and 300,000 rows, simulated: the job's own scheduler, on a Ray whose clock is made up.

python bench/cluster.py

One fit of each member is timed here. On n threads a fit is taken to be n to the power `SCALING` times as quick.
"""

import time
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from hct.members.fitting import fit_member, preload, prepare_fold
from hct.planning import plan_fits
from hct.presets import make_spec
from hct.synthetic import synthetic_table
from job.compute import actors
from job.compute.scheduling import GIB, SCALING
from job.config.settings import Settings
from tests.job.compute.conftest import FakeRay
from tests.training import cohort_of

ROWS, NODES, CPUS = 300_000, 10, 10


class TimedRay(FakeRay):
    """A call ends after its measured seconds, and an actor pays for each library once."""

    def __init__(self, seconds: dict[str, float], loading: dict[str, float]) -> None:
        super().__init__()
        self.now, self.ends, self.seconds, self.loading = 0.0, {}, seconds, loading

    def _method(self, actor: object, function: object) -> SimpleNamespace:
        untimed = super()._method(actor, function).remote

        def remote(*arguments: object) -> tuple[object, ...]:
            call, cost = untimed(*arguments), 1.0
            if arguments:
                member, loaded = arguments[0], vars(actor).setdefault("loaded", set())
                cost = self.seconds[member.name] / member.threads**SCALING
                cost += self.loading[member.library] * (member.library not in loaded)
                loaded.add(member.library)
            self.ends[call[0]] = self.now + cost
            return call

        return SimpleNamespace(remote=remote)

    def wait(self, calls: list[tuple[object, ...]], timeout: float) -> tuple[list[object], list[object]]:
        super().wait(calls, timeout)
        first = min((call for call in calls if call[1].node), key=lambda call: self.ends[call[0]])
        self.now = max(self.now, self.ends[first[0]])
        return [first], []


if __name__ == "__main__":
    cohort, settings, folds = cohort_of(synthetic_table(ROWS, seed=0), None), Settings(), np.arange(ROWS) % 7
    spec, data, seconds, loading = make_spec(settings).for_cohort(cohort), prepare_fold(cohort, folds, 0, 0), {}, {}
    for member in spec.members:
        started = time.perf_counter()
        preload(member)
        loading.setdefault(member.library, time.perf_counter() - started)
        seconds[member.name] = fit_member(member, data, 0).seconds
    fits, ray = plan_fits(cohort, spec, folds), TimedRay(seconds, loading)
    for _ in range(NODES):
        ray.add_node(cpus=CPUS, gib=64)
    with patch.object(actors, "ray", ray), patch.object(actors, "time", SimpleNamespace(monotonic=lambda: ray.now)):
        pool = actors.Actors(settings, [None] * 8, 3 * GIB)
        pool.add(fits, are_all=True)
        while pool.unfinished:
            pool.step()
    work = sum(seconds[fit.member.name] for fit in fits) / (NODES * CPUS)
    print({name: round(own) for name, own in seconds.items()})
    print(
        f"The fits end after {ray.now:.0f} s: {ray.now / work:.1f} times the total work over the cores, {work:.0f} s."
    )
