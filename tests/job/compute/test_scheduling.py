from hct.members import Member
from hct.members.fitting import Fit, FitKey
from job.compute.scheduling import Node, Pool, capacity, next_fit, pool_for, reserved_nodes, share_actors

CPU, GPU = Pool(False, 1), Pool(True, 1)
PLAIN, WITH_GPU = Node("plain", 4, 0, 2**34), Node("with-gpu", 8, 1, 2**34)


def member(learner, device="auto"):
    return Member(name=learner, learner=learner, target="cox" if learner == "cox" else "log_rank", device=device)


KERAS = member("mlp").library


def fits(learner, *costs):
    return [Fit(FitKey(learner, 0, fold), member(learner), 0, cost) for fold, cost in enumerate(costs)]


def test_pools():
    assert [pool_for(member("mlp", device), True) for device in ("cpu", "auto", "gpu")] == [CPU, GPU, GPU]
    assert [pool_for(member("mlp", device), False) for device in ("cpu", "auto", "gpu")] == [CPU, CPU, GPU]
    assert pool_for(member("cox"), True) == CPU


def test_gpu_nodes_are_reserved_only_if_wanted_and_not_alone():
    assert reserved_nodes([PLAIN, WITH_GPU], [member("mlp")]) == {"with-gpu"}
    assert not reserved_nodes([PLAIN, WITH_GPU], [member("mlp", "cpu")])
    assert not reserved_nodes([Node("head", 0, 0, 2**34), WITH_GPU], [member("mlp")])


def test_capacity_is_bound_by_cpus_gpus_and_memory():
    assert capacity([PLAIN, WITH_GPU], 3, 0) == 1 + 2
    assert capacity([PLAIN, WITH_GPU], 1, 0.2) == 5
    assert capacity([Node("tight", 64, 0, 3.5 * 2**30)], 1, 0) == 3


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
