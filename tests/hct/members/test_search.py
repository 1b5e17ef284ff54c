import itertools
from dataclasses import replace

import numpy as np
import pytest

from hct.cohort import Outcomes
from hct.errors import InputError
from hct.members import Member
from hct.members.learners import LEARNERS
from hct.members.search import OBJECTIVES, Proposer, params_key, search_space
from hct.members.space import Choice
from hct.members.targets import TARGETS
from tests.messages import naming

AT_THE_LIMITS = {
    "xgboost": {"trees": 1, "learning_rate": 1, "depth": 16, "column_share": 1, "l2": 0, "bins": 254, "row_share": 0.1},
    "lightgbm": {"trees": 100_000, "depth": 1, "bins": 2, "leaves": 2, "leaf_rows": 1},
    "catboost": {"split_noise": 0},
    "cox": {"bins": 32, "prior_sd": 3},
    "mlp": {"layers": [], "batch": 1},
    "tabm": {"layers": [64, 1], "dropout": 0.99, "weight_decay": 0, "epochs": 1},
    "pairwise": {"rounds": 0, "pairs": 500, "bins": 64},
}


def member(learner, **params):
    target = next(name for name, target in TARGETS.items() if target.loss in LEARNERS[learner].losses)
    return Member(name="m", learner=learner, target=target, params=params)


def proposals(proposer, count):
    return list(itertools.islice(iter(proposer.propose, None), count))


@pytest.mark.parametrize("learner", sorted(LEARNERS))
@pytest.mark.parametrize("extreme", [False, True])
def test_every_space_starts_at_the_member_and_yields_valid_new_params(learner, extreme):
    start = member(learner, **(AT_THE_LIMITS.get(learner, {}) if extreme else {}))
    found = proposals(Proposer(start, seed=0), 60)
    assert found[0] == start
    assert len(set(map(params_key, found))) == 60
    for candidate in found:
        assert Member.model_validate_json(candidate.model_dump_json()) == candidate
        assert None not in candidate.params.values()  # TOML could not hold it


def test_trees_stay_within_a_factor_of_two_and_other_params_are_kept():
    found = proposals(Proposer(member("xgboost", trees=300, adapt=False), seed=0), 100)
    trees = [candidate.params["trees"] for candidate in found]
    assert 150 <= min(trees) < 200 and 450 < max(trees) <= 600
    assert not any(candidate.params["adapt"] for candidate in found)


def test_a_list_keeps_its_proportions():
    for candidate in proposals(Proposer(member("mlp", layers=[64, 32], rates=[0.01, 0.001]), seed=0), 20):
        (wide, narrow), (fast, slow) = candidate.params["layers"], candidate.params["rates"]
        assert abs(wide - 2 * narrow) <= 1
        assert fast == pytest.approx(10 * slow)


def test_earlier_results_are_not_proposed_again_and_steer_the_search():
    start = member("cox", prior_sd=0.1)
    earlier = proposals(Proposer(start, seed=0), 30)
    resumed = Proposer(start, seed=0)
    for candidate in earlier:
        resumed.learn(candidate, -abs(np.log(candidate.params["prior_sd"] / 0.3)))
    later = proposals(resumed, 10)
    assert not set(map(params_key, earlier)) & set(map(params_key, later))
    assert 0.2 < np.median([candidate.params["prior_sd"] for candidate in later]) < 0.45


def test_a_small_space_gets_used_up(monkeypatch):
    monkeypatch.setitem(LEARNERS, "xgboost", replace(LEARNERS["xgboost"], space={"adapt": Choice()}))
    assert len(proposals(Proposer(member("xgboost"), seed=0), 10)) == 2


def test_a_learner_without_a_space_is_named(monkeypatch):
    monkeypatch.setitem(LEARNERS, "cox", replace(LEARNERS["cox"], space={}))
    with pytest.raises(InputError, match=naming("cox", "search space")):
        search_space(member("cox"))


def test_objectives():
    outcomes = Outcomes(time=np.array([1.0, 2, 3, 4]), event=np.array([True, True, True, False]))
    groups, predictions = np.array(["a"] * 4, dtype=object), np.array([0.8, 0.4, 0.6, 0.5])
    scores = {role: objective.measure(outcomes, groups, predictions) for role, objective in OBJECTIVES.items()}
    assert scores == pytest.approx({"event": -np.log(0.8 * 0.4 * 0.6 * 0.5) / 4, "timing": 2 / 3, "direct": 4 / 6})
    predictions[3] = 0.9  # the censored patient counts in the score, and not in the timing
    assert OBJECTIVES["timing"].measure(outcomes, groups, predictions) == pytest.approx(2 / 3)
    assert OBJECTIVES["direct"].measure(outcomes, groups, predictions) == pytest.approx(2 / 6)
    assert OBJECTIVES["event"].gain(0.6, 0.5) == OBJECTIVES["direct"].gain(0.5, 0.6) > 0
