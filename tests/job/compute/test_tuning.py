import tomllib
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from ray.exceptions import ActorDiedError, RayTaskError

from hct.members.learners import LEARNERS
from hct.presets import make_spec
from hct.synthetic import synthetic_table
from job.cli.main import main
from job.compute.tuning.config import base_config, tuned_config
from job.compute.tuning.search import Trial, load_trials, plan_search, store_trial
from job.config.sources import load_settings
from tests.messages import mentions

CONFIG = """
preset = "mlp"
folds = 3
train = "train.csv"

[members.mine]
learner = "xgboost"
target = "event"
threads = 2
params = { trees = 20 }
"""


def patients(seed):
    return synthetic_table(200, seed=seed)[["ID", "efs", "efs_time", "race_group", "donor_age", "age_at_hct"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("job.compute.cluster.connect", lambda *_: pytest.fail("Ray was started"))
    patients(seed=1).to_csv("train.csv", index=False)
    (tmp_path / "job.toml").write_text(CONFIG)
    return tmp_path


def search(trial_folds=None, **flags):
    return plan_search(load_settings({"config": "job.toml", **flags}), "mine", trial_folds)


def trial(score, trees):
    return Trial(member=search().member.model_copy(update={"params": {"trees": trees}}), score=score, seconds=1)


def tune(*more):
    usual = {"--config": "job.toml", "--member": "mine", "--budget": "60"}
    words = [f"{flag}={value}" for flag, value in usual.items() if flag not in more]
    return CliRunner().invoke(main, ["tune", *words, *more])


@pytest.mark.parametrize(
    ("more", "facts"),
    [
        (["--member", "other"], ("--member", "'other'", "mine")),
        (["--budget", "0"], ("--budget", "above 0")),
        (["--budget", "nan"], ("--budget", "above 0")),
        (["--trials", "0"], ("--trials",)),
        (["--trial-folds", "4"], ("--trial-folds", 4, 3)),
        (["--write", "train.csv"], ("--write", "train.csv", ".toml")),
        (["--write", "./job.toml"], ("--write", "--config")),
        (["--write", "train.csv/tuned.toml"], ("train.csv", "file", "folder")),
        (["--output", "train.csv"], ("train.csv", "file", "folder")),
        (["--train", "absent.csv"], ("absent.csv", "no such")),
    ],
)
def test_bad_input_exits_2_before_ray_and_writes_nothing(folder, more, facts):
    result = tune(*more)
    assert result.exit_code == 2 and mentions(result.output, *facts), result.output
    assert {path.name for path in folder.iterdir()} == {"job.toml", "train.csv"}


def test_a_learner_without_a_space_exits_2(monkeypatch):
    monkeypatch.setitem(LEARNERS, "xgboost", replace(LEARNERS["xgboost"], space={}))
    result = tune()
    assert result.exit_code == 2 and "no search space" in result.output


def test_trials_are_tied_to_the_data_and_the_settings_that_bear_on_them(folder):
    url = search().url
    assert search(workers=1, test="train.csv", repeats=2, preset="fast").url == url
    others = [search(seed=1).url, search(folds=4).url, search(trial_folds=2).url, search(features="donor_age").url]
    (folder / "job.toml").write_text(CONFIG.replace("20", "21"))
    others.append(search().url)
    (folder / "job.toml").write_text(CONFIG)
    patients(seed=2).to_csv("train.csv", index=False)
    assert len({url, *others, search().url}) == 7


def test_a_damaged_trial_is_passed_over(folder):
    store_trial(search(), trial(0.6, 20))
    next(folder.rglob("trials/*.json")).write_text("{")
    store_trial(search(), trial(0.5, 30))
    assert load_trials(search()) == [trial(0.5, 30)]


@pytest.mark.parametrize(("rival", "trees", "message"), [(0.5, 30, "optimistic"), (0.6, 20, "No trial beat")])
def test_a_finished_search_writes_its_best_without_ray(rival, trees, message):
    for stored in (trial(0.6, 20), trial(rival, 30), trial(0.7, 40), trial(None, 10)):
        store_trial(search(), stored)
    result = tune("--trials", "4", "--write", "tuned.toml")
    assert result.exit_code == 0 and message in result.output
    before, after = (load_settings({"config": name}) for name in ("job.toml", "tuned.toml"))
    assert make_spec(after).members == (*make_spec(before).members[:-1], trial(rival, trees).member)
    assert after.model_dump(exclude={"config", "members"}) == before.model_dump(exclude={"config", "members"})


def test_the_configuration_holds_the_cohort_and_no_credentials(folder):
    (folder / "job.toml").write_text('output = "az://runs?sig=hush"\nrun-id = "first"\n' + CONFIG)
    flags = {"train": "https://me:hush@example.org/train.csv", "missing": ("efs=99",), "seed": 7, "preset": "fast"}
    settings = load_settings({"config": "job.toml", **flags})
    text = tuned_config(base_config(settings), "mine", {"trees": 30}).decode()
    written = tomllib.loads(text)
    assert "hush" not in text
    assert written.keys() == {"preset", "folds", "missing", "members"}
    assert (written["preset"], written["missing"]) == ("fast", {"efs": ["99"]})


@pytest.fixture
def guessing(fake_ray):
    """Four CPUs whose fits predict a constant. The list holds each fit's parameters, and `fault` may raise."""
    fake_ray.add_node(cpus=4)
    empty, seen = fake_ray.fit, []

    def fit(actor, member, data, seed):
        seen.append(member.params)
        fake_ray.fault(member)
        return replace(empty(actor, member, data, seed), held_out=np.full(len(data.held_out), 0.5))

    fake_ray.fit, fake_ray.fault = fit, lambda member: None
    return seen


def raises(error, when):
    def fault(member):
        if when(member):
            raise error

    return fault


def test_trials_run_side_by_side_and_the_current_parameters_go_first(guessing, fake_ray):
    busy = []
    fake_ray.fault = lambda _: busy.append(len(fake_ray.on(fake_ray.machines[0])))
    assert tune("--trials", "5", "--trial-folds", "1").exit_code == 0
    assert (len(guessing), guessing[0], max(busy)) == (5, {"trees": 20}, 2)


def test_a_lost_fit_is_trained_again_and_then_given_up(guessing, fake_ray):
    fake_ray.fault = raises(ActorDiedError(), lambda _: len(guessing) == 1)
    assert tune("--trials", "1").exit_code == 0 and len(guessing) == 3 + 1
    fake_ray.actors.clear()
    fake_ray.fault = raises(ActorDiedError(), lambda _: True)
    result = tune("--trials", "2")
    assert result.exit_code == 1 and mentions(result.output, "ActorDiedError", "4 times")


def test_a_failed_trial_is_stored_unless_it_has_the_current_parameters(guessing, fake_ray):
    error = RayTaskError("fit", "traceback", ValueError("diverged")).as_instanceof_cause()
    fake_ray.fault = raises(error, lambda _: True)
    result = tune("--trials", "1")
    assert result.exit_code == 1 and mentions(result.output, "current", "ValueError: diverged")
    assert load_trials(search()) == []

    fake_ray.actors.clear()
    fake_ray.fault = raises(error, lambda member: member.params != {"trees": 20})
    assert tune("--trials", "2").exit_code == 0
    assert {stored.error for stored in load_trials(search())} == {None, "ValueError: diverged"}


def test_a_search_waits_for_a_node_as_a_run_does_and_no_longer_than_its_budget(fake_ray):
    fake_ray.add_node(cpus=0)
    result = tune("--resource-wait", "0.01")
    assert result.exit_code == 1 and "--resource-wait" in result.output
    result = tune("--budget", "0.5")
    assert result.exit_code == 2 and mentions(result.output, "--budget", "mine")


@pytest.mark.parametrize(("name", "cause"), [("mine", 1), ("mine_relapse", 1), ("mine_nrm", 2)])
def test_with_competing_events_a_member_is_tuned_for_one_cause(guessing, name, cause):
    table = patients(seed=1)
    table.assign(efs=table.efs * (1 + (table.index % 3 == 0))).to_csv("train.csv", index=False)
    flags = {"config": "job.toml", "events": "1=relapse,2=nrm"}
    result = tune("--events", flags["events"], "--member", name, "--trials", "2", "--write", "tuned.toml")
    assert result.exit_code == 0, result.output

    found = plan_search(load_settings(flags), name, None)
    outcomes = found.plan.inputs.cohort.outcomes
    oracle = np.where(outcomes.cause == cause, 0.99, 0.01)[found.rows]
    assert found.member.cause == cause and found.score(oracle) < 0.02
    tuned = load_settings({"config": "tuned.toml"})
    assert tuned.members.keys() == {"mine"} and tuned.events == load_settings(flags).events


def test_every_member_of_the_default_preset_can_be_tuned_and_is_then_trained(folder):
    settings = load_settings({"train": "train.csv"})
    for member in make_spec(settings).members:
        if member.implementation.space:
            found = plan_search(settings, member.name, None)
            (folder / "tuned.toml").write_bytes(tuned_config(base_config(settings), member.name, found.member.params))
            tuned = make_spec(load_settings({"config": "tuned.toml"})).for_cohort(found.plan.inputs.cohort)
            assert found.member in tuned.members
