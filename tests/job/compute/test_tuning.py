import tomllib
from dataclasses import replace

import pytest
from click.testing import CliRunner

from hct.members.learners import LEARNERS
from hct.presets import make_spec
from hct.synthetic import synthetic_table
from job.cli.main import main
from job.compute.tuning.config import base_config, tuned_config
from job.compute.tuning.search import Trial, load_trials, plan_search, store_trial
from job.config.sources import load_settings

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


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("job.compute.cluster.connect", lambda *_: pytest.fail("Ray was started"))
    synthetic_table(200, seed=1).to_csv("train.csv", index=False)
    (tmp_path / "job.toml").write_text(CONFIG)
    return tmp_path


def search(trial_folds=None, **flags):
    return plan_search(load_settings({"config": "job.toml", **flags}), "mine", trial_folds)


def trial(score, trees):
    return Trial(member=search().member.model_copy(update={"params": {"trees": trees}}), score=score, seconds=1)


def tune(*more):
    return CliRunner().invoke(main, ["tune", "--config", "job.toml", "--member", "mine", "--budget", "60", *more])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--member", "other"], "no member 'other'"),
        (["--budget", "0"], "above 0"),
        (["--budget", "nan"], "above 0"),
        (["--trials", "0"], "--trials"),
        (["--trial-folds", "4"], "only 3 folds"),
        (["--write", "train.csv"], "ends in .toml"),
        (["--write", "./job.toml"], "would replace the --config file"),
        (["--write", "train.csv/tuned.toml"], "part of the path is a file"),
        (["--output", "train.csv"], "part of the path is a file"),
        (["--train", "absent.csv"], "no such file"),
    ],
)
def test_bad_input_exits_2_before_ray_and_writes_nothing(folder, more, message):
    result = tune(*more)
    assert (result.exit_code, message in result.output) == (2, True), result.output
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
    synthetic_table(200, seed=2).to_csv("train.csv", index=False)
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
