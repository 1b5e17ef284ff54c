import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated.common_pb2 import LabelSelectorOperator
from ray.exceptions import ActorDiedError, OutOfMemoryError, RayTaskError

from hct.errors import InputError
from hct.planning import plan_fits
from hct.presets import make_spec
from hct.synthetic import synthetic_table
from job.compute import actors as module
from job.compute.actors import GPU_ONLY, MAX_ATTEMPTS, Actors
from job.compute.scheduling import GIB
from job.compute.trainer import installed
from job.config.settings import Settings
from job.errors import ClusterError
from tests.messages import naming
from tests.training import cohort_of

FOLDS = 7
COHORT = cohort_of(synthetic_table(200, seed=0), None)


def start(count=None, **flags):
    """Actors with the default preset's fits, or the first `count` of them."""
    settings = Settings(**flags)
    actors = Actors(settings, [None] * (FOLDS + 1), GIB)
    actors.add(plan_fits(COHORT, make_spec(settings), np.arange(28_000) % FOLDS)[:count])
    return actors


def finish(actors):
    ended = []
    while actors.unfinished:
        ended += actors.step()
    return ended


def nodes_launched(requests, change=lambda cluster: None):
    """What Ray's own autoscaler starts for these actors in the shipped RayCluster."""
    cluster = yaml.safe_load((Path(__file__).parents[3] / "k8s/cluster/raycluster.yaml").read_text())
    cluster["metadata"]["namespace"] = "hct"
    change(cluster)
    config = AutoscalingConfig(_derive_autoscaling_config_from_ray_cr(cluster), skip_content_hash=True)
    demand = []
    for actor in requests:
        assert all(value.startswith("!") for value in actor.selector.values())
        unlike = [(key, LabelSelectorOperator.LABEL_OPERATOR_NOT_IN, [one[1:]]) for key, one in actor.selector.items()]
        resources = {name: amount for name, amount in actor.request.items() if amount}
        demand.append(ResourceRequestUtil.make(resources, label_selectors=[unlike] if unlike else None))
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=config.get_node_type_configs(),
        max_num_nodes=config.get_max_num_nodes(),
        resource_requests=ResourceRequestUtil.group_by_count(demand),
    )
    return {launch.instance_type: launch.count for launch in ResourceDemandScheduler().schedule(request).to_launch}


def test_a_default_run_starts_every_cpu_worker_and_no_gpu_worker(fake_ray):
    fake_ray.add_node(cpus=0)
    start().step()
    assert nodes_launched(fake_ray.actors) == {"cpu": 8}
    # The demand is large enough to spill over, and only the label stops it.
    assert "gpu" in nodes_launched(
        fake_ray.actors, lambda cluster: cluster["spec"]["workerGroupSpecs"][1].pop("labels")
    )


def test_asking_for_a_gpu_starts_the_gpu_worker(fake_ray):
    fake_ray.add_node(cpus=0)
    start(device="gpu").step()
    assert nodes_launched(fake_ray.actors)["gpu"] == 1


def test_all_cpus_are_busy_beside_a_gpu(fake_ray):
    fake_ray.add_node(cpus=4, gpus=1, labels={GPU_ONLY: "true"})
    plain = [fake_ray.add_node(cpus=4) for _ in range(8)]
    actors = start()
    first = []
    while len(first) < 32:
        first += actors.step()
    assert Counter(checkpoint.placement.node for _, checkpoint in first) == dict.fromkeys(plain, 4)


@pytest.mark.parametrize("device", ["auto", "gpu"])
@pytest.mark.parametrize("steps", [0, 10])
def test_a_device_does_not_depend_on_when_the_gpu_joins(fake_ray, monkeypatch, device, steps):
    monkeypatch.setattr(module, "_POLL_SECONDS", 0)
    fake_ray.add_node(cpus=2)
    actors = start(device=device)
    ended = [done for _ in range(steps) for done in actors.step()]
    fake_ray.add_node(cpus=4, gpus=1)
    ended += finish(actors)
    assert {fit.member.can_use_gpu for fit, _ in ended} == {True, False}
    for fit, checkpoint in ended:
        assert (checkpoint.placement.pool == "gpu") == (device == "gpu" and fit.member.can_use_gpu)


def test_memory_limits_the_actors_on_a_node(fake_ray):
    fake_ray.add_node(cpus=8, gib=3)
    actors = start(FOLDS)
    finish(actors)
    assert actors.most_started == 3


def raising(error):
    return RayTaskError("fit", "traceback", error).as_instanceof_cause()


@pytest.mark.parametrize("error", [OutOfMemoryError("killed"), ActorDiedError(), raising(MemoryError())], ids=type)
@pytest.mark.parametrize("room", [1, 2])
def test_a_fit_killed_for_memory_is_retried_with_fewer_beside_it(fake_ray, error, room):
    fake_ray.add_node(cpus=16, gib=64)
    train = fake_ray.fit

    def hungry(actor, *arguments):
        if len(fake_ray.on(actor.node)) > room:
            raise error
        return train(actor, *arguments)

    fake_ray.fit = hungry
    attempts = [checkpoint.placement.attempts for _, checkpoint in finish(start(FOLDS))]
    assert len(attempts) == FOLDS and max(attempts) > 1


def test_a_fit_that_always_loses_its_actor_is_given_up(fake_ray):
    fake_ray.add_node(cpus=16, gib=64)
    requests = []

    def fatal(actor, *_):
        requests.append(actor.request["memory"] / GIB)
        raise ActorDiedError

    fake_ray.fit = fatal
    with pytest.raises(ClusterError, match=naming("ActorDiedError", f"{MAX_ATTEMPTS} times")):
        finish(start(1))
    assert requests == [1, 64, 64, 64]


def test_where_one_fit_alone_runs_out_of_memory_the_run_gives_up_in_its_own_words(fake_ray):
    fake_ray.add_node(cpus=2)
    fake_ray.fit = Mock(side_effect=OutOfMemoryError("Ray's advice. " * 200))
    with pytest.raises(InputError, match=naming("memory", "GiB", "--preset")) as refusal:
        finish(start(1, local=True))
    assert fake_ray.fit.call_count == 2 and "Ray's advice" not in str(refusal.value)


def test_a_native_crash_leaves_its_trace_in_the_log(fake_ray, tmp_path, caplog):
    crash = "import ctypes, faulthandler; faulthandler.enable(); ctypes.string_at(0)"
    (tmp_path / "errors").write_bytes(subprocess.run([sys.executable, "-c", crash], capture_output=True).stderr)
    fake_ray.add_node(cpus=1)
    fake_ray.errors, fake_ray.fit = str(tmp_path / "errors"), Mock(side_effect=ActorDiedError)
    with pytest.raises(ClusterError):
        finish(start(1))
    assert "Segmentation fault" in caplog.text and "string_at" in caplog.text


def test_a_worker_of_another_version_is_refused_before_it_trains(fake_ray):
    fake_ray.add_node(cpus=1, has="hct-job 0.1.0 (code 00000000)")
    fake_ray.fit = lambda *_: pytest.fail("it trained")
    with pytest.raises(InputError, match=naming("node0", "hct-job 0.1.0", installed())):
        finish(start())
