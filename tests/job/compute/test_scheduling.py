import pytest

from hct.members import Member
from hct.members.fitting import Fit, FitKey
from job.compute.scheduling import GIB, Node, Pool, next_fit, pool_for, share_actors, sooner_without_ray

CPU, GPU = Pool(0, 1, GIB, 1), Pool(0.25, 1, GIB, 1)
PLAIN, WITH_GPU = Node("plain", 4, 0, 16 * GIB), Node("with-gpu", 8, 1, 16 * GIB)


def member(learner, device="auto"):
    return Member(name=learner, learner=learner, target="cox" if learner == "cox" else "log_rank", device=device)


KERAS = member("mlp").library


def fits(learner, *costs):
    return [Fit(FitKey(learner, 0, fold), member(learner), 0, cost) for fold, cost in enumerate(costs)]


@pytest.mark.parametrize("nodes", [[], [PLAIN], [PLAIN, WITH_GPU]])
def test_the_device_follows_from_the_member_alone(nodes):
    pools = [pool_for(member("mlp", device), GIB, nodes, 0.25, local=False) for device in ("cpu", "auto", "gpu")]
    assert pools == [CPU, CPU, GPU]


def test_a_request_is_cut_to_what_exists_only_where_waiting_would_not_help():
    wide = member("mlp").model_copy(update={"threads": 6})
    assert pool_for(wide, 20 * GIB, [PLAIN], 0.25, local=True) == Pool(0, 4, 16 * GIB, 6)
    assert pool_for(wide, 20 * GIB, [PLAIN], 0.25, local=False) == Pool(0, 6, 20 * GIB, 6)


def test_places_are_bound_by_cpus_gpus_memory_and_the_label():
    assert [CPU._replace(cpus=3).places(node) for node in (PLAIN, WITH_GPU)] == [1, 2]
    assert [GPU._replace(gpus=0.2).places(node) for node in (PLAIN, WITH_GPU)] == [0, 5]
    assert CPU.places(Node("tight", 64, 0, 3.5 * GIB)) == 3
    assert [pool.places(Node("labelled", 8, 1, 16 * GIB, gpu_only=True)) for pool in (CPU, GPU)] == [0, 4]


def test_ray_is_worth_starting_sooner_with_more_cpus():
    assert [sooner_without_ray(8, cpus) for cpus in (1, 2, 16)] == [True, True, False]
    assert not sooner_without_ray(60, 1)


def test_room_is_shared_before_nodes_are_asked_for():
    work, room = {CPU: 10, GPU: 10}, {CPU: 4, GPU: 1}
    assert share_actors(work, room, 4, grow=True) == {CPU: 3, GPU: 1}
    assert share_actors(work, room, None, grow=False) == room
    assert share_actors(work, room, None, grow=True) == work
    assert share_actors({CPU: 2}, room, 8, grow=True) == {CPU: 2}


def test_longest_first():
    assert next_fit(fits("xgboost", 20, 90) + fits("mlp", 60), {KERAS}, {KERAS: 1, "xgboost": 1}).cost == 90


def test_a_library_is_not_loaded_twice_for_little_work():
    networks, trees = fits("mlp", 1, 1), fits("xgboost", 0.5)
    assert next_fit(networks + trees, set(), {}) is networks[0]
    assert next_fit(networks + trees, set(), {KERAS: 1}) is trees[0]
    assert next_fit(networks, set(), {KERAS: 1}) is None
    assert next_fit(networks, {KERAS}, {KERAS: 2}) is networks[0]
    assert next_fit(fits("mlp", *[1] * 14) + trees, set(), {KERAS: 1}).cost == 1
    assert next_fit(fits("mlp", *[0.1] * 3), set(), {KERAS: 1}) is not None
