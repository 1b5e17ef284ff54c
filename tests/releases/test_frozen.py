"""What an earlier release stored must open, whole, and give the results that it gave then."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from hct import SurvivalEnsemble
from job.cli.main import main
from tests.releases import freeze_format1, freeze_format2
from tests.releases.frozen import frozen

RECIPES = {1: freeze_format1, 2: freeze_format2}
RUNS = [(version, name) for version, recipe in RECIPES.items() for name in recipe.RUNS]
LEARNERS = {1: {"catboost", "cox", "denoiser", "lightgbm", "mlp", "pairwise", "tabm", "xgboost"}}
LEARNERS[2] = LEARNERS[1] | {"additive", "forest"}

# The figures of `evaluate` that a later release computes in another way, as patterns. The changelog says why.
CHANGED = {1: ["/(low|high)$", "uno_", "^/groups/.*/calibration_slope"], 2: ["/(low|high)$"]}


@pytest.fixture
def job(version, tmp_path, monkeypatch):
    """Call a command in a copy of the frozen folder."""
    monkeypatch.chdir(shutil.copytree(frozen(version), tmp_path / "frozen"))

    def job(words, code=0):
        result = CliRunner().invoke(main, words.split())
        assert result.exit_code == code, result.output
        return result.output

    return job


def read_json(path):
    return json.loads(Path(path).read_text())


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def figures(value, path=""):
    """Every number of a JSON value, by its path."""
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from figures(part, f"{path}/{key}")
    elif isinstance(value, int | float):
        yield path, value


def assert_predicts_as_then(path):
    """The words of a caution may change, but not who gets one."""
    now, then = pd.read_csv("now.csv"), pd.read_csv(path)
    if "caution" in then:
        assert now.caution.notna().tolist() == then.caution.notna().tolist()
    columns = then.columns.difference(["caution", "interpretation"])
    pd.testing.assert_frame_equal(now[columns], then[columns], rtol=0, atol=1e-5)


@pytest.mark.parametrize("version", RECIPES)
def test_the_archive_holds_its_format_with_every_learner(version):
    models = list(frozen(version).glob("output/*/model"))
    assert {read_json(model / "index.json")["format_version"] for model in models} == {version}
    members = [member for model in models for member in read_json(model / "recipe.json")["members"]]
    assert {member["learner"] for member in members} == LEARNERS[version]


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_status(job, name):
    assert f"{read_json(f'output/{name}/scores.json')['score']:.4f}" in job(f"status --run output/{name}")


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_predict(job, version, name):
    job(f"predict --run output/{name} --input {RECIPES[version].RUNS[name][1]} --output now.csv")
    assert_predicts_as_then(f"expected/{name}.csv")


@pytest.mark.parametrize(("version", "name"), [(2, "stacker"), (2, "dates")])
def test_predict_as_a_program_which_starts_without_scikit_learn(job, name):
    """The first has every learner, and the second has dates and competing events."""
    words = f"predict --run output/{name} --input {freeze_format2.RUNS[name][1]} --output now.csv"
    subprocess.run([sys.executable, "-m", "job", *words.split()], check=True)
    assert_predicts_as_then(f"expected/{name}.csv")


@pytest.mark.parametrize(("version", "name"), [(2, "formula"), (2, "relapse")])
def test_predict_under_each_category(job, name):
    later, varied = freeze_format2.RUNS[name][1], freeze_format2.VARIED[name]
    job(f"predict --run output/{name} --input {later} --output now.csv --vary {varied}")
    assert_predicts_as_then(f"expected/{name}_varied.csv")


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_evaluate(job, version, name):
    job(f"evaluate --run output/{name} --input {RECIPES[version].RUNS[name][1]} --output now.json")
    now = dict(figures(read_json("now.json")))
    then = {
        path: value
        for path, value in figures(read_json(f"expected/{name}.json"))
        if not any(re.search(pattern, path) for pattern in CHANGED[version])
    }
    assert {path: now.get(path) for path in then} == pytest.approx(then, abs=1e-4)
    assert now["/score/low"] == pytest.approx(read_json(f"expected/{name}.json")["score"]["low"], abs=0.01)


@pytest.mark.parametrize(("version", "name"), [(1, "registry"), (2, "relapse")])
def test_a_stored_model_still_explains_and_reports(job, name):
    pd.read_csv("registry_later.csv").tail(2).to_csv("two.csv", index=False)
    job(f"predict --run output/{name} --input two.csv --output now.csv --explain")
    assert pd.read_csv("now.csv").filter(like="driver").notna().any(axis="columns").all()
    job(f"evaluate --run output/{name} --input registry_later.csv --output now.html")
    assert "concordance" in Path("now.html").read_text()


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_the_same_command_finds_its_run_complete(job, version, name):
    before = Path(f"output/{name}/manifest.json").read_bytes()
    assert "already complete" in job(f"run --local --run-id {name} --output output {RECIPES[version].RUNS[name][0]}")
    assert Path(f"output/{name}/manifest.json").read_bytes() == before


@pytest.mark.parametrize("version", RECIPES)
@pytest.mark.parametrize(
    ("change", "difference"),
    [("--seed 1", "seed"), ("--folds 3", "folds"), ("--train later.csv", "data"), ("--missing efs=9", "missing")],
)
def test_a_difference_that_the_user_made_is_named(job, change, difference):
    assert f"differ in: {difference})" in job(f"run --run-id formula --output output --config formula.toml {change}", 2)


@pytest.mark.parametrize("version", RECIPES)
def test_a_changed_member_is_named(job):
    Path("formula.toml").write_text(Path("formula.toml").read_text().replace("trees = 25", "trees = 26"))
    assert "differ in: members)" in job("run --run-id formula --output output --config formula.toml", 2)


@pytest.mark.parametrize("version", [1])
def test_status_of_an_output_folder_and_of_an_unfinished_run(job):
    assert json_lines(job("status --run output --json"))[-1]["run_id"] == "registry"
    assert "3 of 4 fits" in job("status --run unfinished")


@pytest.mark.parametrize("version", [2])
def test_the_decisions_of_earlier_nights_stand(job):
    now, then = json_lines(job("status --run nights --json")), json_lines(Path("expected/nights.jsonl").read_text())
    assert [run["standing"] for run in then] == ["rolled back", "held", None, "latest"]
    assert [{key: run[key] for key in old} for run, old in zip(now, then, strict=True)] == then

    night = "run --local --config formula.toml --output nights --run-id"
    job(f"{night} second --seed 1")
    job(f"{night} third --train shrunk.csv", code=3)
    assert read_json("nights/latest.json")["run_id"] == "first"


@pytest.mark.parametrize("version", [2])
def test_earlier_runs_are_promoted_and_pruned(job):
    job("promote --run nights/third")
    job("prune --output nights --keep 1")
    assert read_json("nights/latest.json")["run_id"] == "third"
    assert {path.parent.name for path in Path("nights").glob("*/manifest.json")} == {"first", "third"}


@pytest.mark.parametrize("version", [2])
def test_a_new_night_is_checked_against_an_earlier_run(job):
    pd.read_csv("train.csv")[1:].to_csv("next.csv", index=False)
    job("run --local --config formula.toml --output nights --train next.csv")
    verdict = read_json(f"nights/{read_json('nights/latest.json')['run_id']}/gate.json")
    assert (verdict["latest"], verdict["compared"], verdict["reasons"]) == ("first", True, [])


@pytest.mark.filterwarnings("ignore:The model cannot speak for")
@pytest.mark.parametrize("name", freeze_format2.ESTIMATORS)
def test_a_saved_estimator(name, monkeypatch):
    monkeypatch.chdir(frozen(2))
    model, then = SurvivalEnsemble.load(f"estimators/{name}"), np.load(f"expected/{name}.npz")
    assert (model.preset, model.folds, model.time_unit) == ("fast", 2, "months")
    for key, now in freeze_format2.estimator_results(model, name).items():
        np.testing.assert_allclose(now, then[key], rtol=0, atol=1e-5, err_msg=key)
