"""Runs that the release of format 1 wrote must open in every later release. `freeze.py` says how they were made."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from hct.members.learners import LEARNERS
from job.cli.main import main
from tests.releases.freeze import RUNS

FROZEN = Path(__file__).with_name("format1")
LEARNERS_OF_FORMAT_1 = {"catboost", "cox", "denoiser", "lightgbm", "mlp", "pairwise", "tabm", "xgboost"}


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Call a command in a copy of the frozen folder."""
    monkeypatch.chdir(shutil.copytree(FROZEN, tmp_path / "frozen"))

    def job(words, code=0):
        result = CliRunner().invoke(main, words.split())
        assert result.exit_code == code, result.output
        return result.output

    return job


def read_json(path):
    return json.loads(Path(path).read_text())


def figures(value, path=""):
    """Every number of a JSON value, by its path."""
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from figures(part, f"{path}/{key}")
    elif isinstance(value, int | float):
        yield path, value


def test_the_frozen_bundles_hold_every_learner_and_both_combiners():
    recipes = [read_json(FROZEN / "output" / name / "model/recipe.json") for name in RUNS]
    assert {member["learner"] for recipe in recipes for member in recipe["members"]} == LEARNERS_OF_FORMAT_1
    assert LEARNERS.keys() >= LEARNERS_OF_FORMAT_1
    assert {"by_group" in recipe["combiner"]["join"] for recipe in recipes} == {True, False}


@pytest.mark.parametrize("name", RUNS)
def test_status(job, name):
    assert f"{read_json(f'output/{name}/scores.json')['score']:.4f}" in job(f"status --run output/{name}")


def test_status_of_an_output_folder_and_of_an_unfinished_run(job):
    assert json.loads(job("status --run output --json").splitlines()[-1])["run_id"] == "registry"
    assert "3 of 4 fits" in job("status --run unfinished")


@pytest.mark.parametrize("name", RUNS)
def test_predict(job, name):
    job(f"predict --run output/{name} --input {RUNS[name][1]} --output now.csv")
    then = pd.read_csv(f"expected/{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[then.columns], then, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", RUNS)
def test_evaluate(job, name):
    job(f"evaluate --run output/{name} --input {RUNS[name][1]} --output now.json")
    now, then = dict(figures(read_json("now.json"))), dict(figures(read_json(f"expected/{name}.json")))
    # The changelog says why these differ: a gap's interval, a rounded time, and no slope for a handful of events.
    changed = ("/gap/difference/low", "/gap/difference/high", "/uno_until")
    withheld = [path for path in then if "calibration_slope" in path and "/groups/" in path and path not in now]
    then = {path: value for path, value in then.items() if path not in (*changed, *withheld)}
    assert {path: now[path] for path in then} == pytest.approx(then, abs=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_the_same_command_finds_its_run_complete(job, name):
    before = Path(f"output/{name}/manifest.json").read_bytes()
    assert "already complete" in job(f"run --local --run-id {name} --output output {RUNS[name][0]}")
    assert Path(f"output/{name}/manifest.json").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "difference"),
    [("--seed 1", "seed"), ("--folds 3", "folds"), ("--train later.csv", "data"), ("--missing efs=9", "missing")],
)
def test_a_difference_that_the_user_made_is_named(job, change, difference):
    assert f"differ in: {difference})" in job(f"run --run-id formula --output output --config formula.toml {change}", 2)


def test_a_changed_member_is_named(job):
    Path("formula.toml").write_text(Path("formula.toml").read_text().replace("trees = 25", "trees = 26"))
    assert "differ in: members)" in job("run --run-id formula --output output --config formula.toml", 2)
