import numpy as np
import pytest

from hct.members import Member
from hct.members.fitting import Fit, FitKey, fit_member, prepare_fold
from hct.members.learners import LEARNERS
from hct.synthetic import synthetic_table
from job.compute.scheduling import GIB, Node, Pool, next_fit, pool_for, share_actors, sooner_without_ray, with_threads
from tests.training import cohort_of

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
    assert next_fit(fits("xgboost", 20, 90) + fits("mlp", 60), {KERAS}, {KERAS: [0], "xgboost": [9]}).cost == 90


def test_a_library_is_loaded_again_only_if_that_ends_the_run_sooner():
    networks, trees = fits("mlp", 1, 1), fits("xgboost", 0.5)
    assert next_fit(networks + trees, set(), {}) is networks[0]
    assert next_fit(networks + trees, set(), {KERAS: [1]}) is trees[0]
    assert next_fit(networks, set(), {KERAS: [1]}) is None
    assert next_fit(networks, {KERAS}, {KERAS: [0, 1]}) is networks[0]
    assert next_fit(fits("mlp", *[1] * 14) + trees, set(), {KERAS: [1]}).cost == 1
    assert next_fit(networks, set(), {KERAS: [20] * 30}) is networks[0]  # many have it, and all are busy


def test_the_longest_fits_get_the_cores_that_would_idle():
    def threads(learner, cpus, widest=8):
        return [fit.member.threads for fit in with_threads(fits(learner, 200, 60, *[5] * 20), cpus, widest)[:3]]

    assert threads("lightgbm", 1, 1) == [1, 1, 1]
    assert threads("lightgbm", 4) == [4, 1, 1]
    assert threads("lightgbm", 100) == [8, 8, 1]
    assert threads("lightgbm", 100, widest=2) == [2, 2, 1]
    assert threads("mlp", 100) == [1, 1, 1]  # its result would change


@pytest.fixture(scope="module")
def data():
    cohort = cohort_of(synthetic_table(12_000, seed=0), None)
    return prepare_fold(cohort, np.arange(len(cohort)) % 4, 0, 0)


@pytest.mark.parametrize("learner", ["lightgbm", "catboost"])
def test_threads_change_no_prediction(data, learner):
    params = {"trees": 25, "adapt": False}
    one, *others = (
        fit_member(Member(name="m", learner=learner, target="event", params=params, threads=threads), data, 0).held_out
        for threads in (1, 2, 8)
    )
    assert np.ptp(one) > 0.1 and all(np.array_equal(one, other) for other in others)


def test_no_other_learner_gets_threads():
    assert {name for name, learner in LEARNERS.items() if learner.threads_change_nothing} == {"lightgbm", "catboost"}
