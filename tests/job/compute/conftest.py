"""A stand-in for Ray that places actors by their requests, so that scheduling can be tested without starting it."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from hct.members.fitting import FitFacts, FitResult
from job.compute import actors, cluster, trainer
from job.compute.scheduling import GIB


def empty_result(actor, member, data, seed):
    facts = FitFacts(seconds=1, device="gpu" if actor.request["GPU"] else "cpu", size="", history=None)
    return FitResult(b"", np.zeros(0), np.zeros(0), facts)


@dataclass(eq=False)
class FakeActor:
    request: dict
    selector: dict
    node: dict | None = None


@dataclass
class FakeRay:
    """Each `wait` ends the oldest call of an actor that has a node. `fit` stands in for the training."""

    machines: list = field(default_factory=list)
    actors: list = field(default_factory=list)
    fit: object = empty_result
    calls: int = 0
    errors: str = ""  # the file of the actors' standard error

    def add_node(self, cpus, gpus=0, gib=12, labels=None, has=None):
        resources = {"CPU": cpus, "GPU": gpus, "memory": gib * GIB}
        node = {"NodeID": f"node{len(self.machines)}", "Alive": True, "Resources": resources, "Labels": labels or {}}
        self.machines.append(node | {"has": has or trainer.installed()})
        return node["NodeID"]

    def on(self, node):
        return [actor for actor in self.actors if actor.node is node]

    def nodes(self):
        return self.machines

    def put(self, value):
        return value

    def remote(self, _):
        return SimpleNamespace(options=lambda **options: SimpleNamespace(remote=lambda *_: self._start(**options)))

    def _start(self, num_cpus, num_gpus, memory, label_selector):
        actor = FakeActor({"CPU": num_cpus, "GPU": num_gpus, "memory": memory}, label_selector or {})
        actor.introduce = self._method(actor, lambda: (actor.node["NodeID"], actor.node["has"], self.errors))
        actor.fit = self._method(actor, lambda *arguments: self.fit(actor, *arguments))
        self.actors.append(actor)
        return actor

    def _method(self, actor, function):
        def remote(*arguments):
            self.calls += 1
            return (self.calls, actor, lambda: function(*arguments))

        return SimpleNamespace(remote=remote)

    def _has_room(self, node, actor):
        excluded = any(f"!{node['Labels'].get(key)}" == value for key, value in actor.selector.items())
        beside = [actor, *self.on(node)]
        return not excluded and all(
            sum(other.request[name] for other in beside) <= total for name, total in node["Resources"].items()
        )

    def wait(self, calls, timeout):
        for actor in self.actors:
            actor.node = actor.node or next((node for node in self.machines if self._has_room(node, actor)), None)
        return sorted(call for call in calls if call[1].node)[:1], []

    def get(self, call):
        return call[2]()

    def kill(self, actor):
        self.actors.remove(actor)


@pytest.fixture
def fake_ray(monkeypatch):
    fake = FakeRay()
    monkeypatch.setattr(actors, "ray", fake)
    monkeypatch.setattr(cluster, "connect", lambda *_: nullcontext())
    return fake
