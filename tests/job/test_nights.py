"""The command line, night after night, on one output folder."""

import html
import json
import shutil

import pandas as pd
import pytest
import tomli_w
from click.testing import CliRunner

from hct.errors import InputError
from job.cli.main import main
from job.store import storage
from tests.job.nights import DAMAGED, FIRST, GROWN, PATIENTS, SETTINGS
from tests.releases.frozen import frozen

FORMAT_1 = frozen(1)


def job(*words, code=0):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == code, result.output
    return result.output


def night(output, table, *words, code=0, settings=SETTINGS):
    train, config = output.with_name("train.csv"), output.with_name("hct.toml")
    table.to_csv(train, index=False)
    config.write_text(tomli_w.dumps(settings))
    return job("run", "--local", "--config", config, "--train", train, "--output", output, *words, code=code)


def latest(output):
    return json.loads((output / "latest.json").read_text())["run_id"]


def statuses(output):
    return [json.loads(line) for line in job("status", "--run", output, "--json").splitlines()]


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory):
    output = tmp_path_factory.mktemp("nights") / "runs"
    night(output, FIRST)
    first = latest(output)
    assert f"passed the checks against {first}" in night(output, GROWN)
    assert latest(output) != first
    return output, first, latest(output)


@pytest.fixture
def output(two_nights, tmp_path):
    return shutil.copytree(two_nights[0], tmp_path / "runs")


@pytest.mark.parametrize("fault", DAMAGED)
def test_a_damaged_export_is_held_and_the_reason_is_everywhere(two_nights, output, fault):
    table, words = DAMAGED[fault]
    log = night(output, table, code=3)
    held, live = statuses(output)
    assert (held["standing"], live["standing"], latest(output)) == ("held", "latest", two_nights[2])
    [reason, *_] = [reason for reason in held["reasons"] if words in reason]
    report = html.unescape((output / held["run_id"] / "report.html").read_text())
    for text in (log, job("status", "--run", output), report):
        assert reason in text
        assert f"hct-job promote --run {output / held['run_id']}" in text

    assert job("status", "--run", output).count("Score alone") == 1  # the latest run's tables alone

    assert reason in night(output, table, code=3)
    job("promote", "--run", output / held["run_id"])
    night(output, table)
    assert latest(output) == held["run_id"]


def test_a_rollback_outlasts_the_next_nights_and_pruning(two_nights, output):
    _, first, second = two_nights
    assert f"in place of {second}" in job("promote", "--run", output / first)
    assert "rolled back" in night(output, GROWN, "--keep", 1)
    assert "had this training table, and was rolled back" in night(output, GROWN, "--seed", 1, code=3)
    assert job("prune", "--output", output, "--keep", 1, "--dry-run") == f"Would delete {second}.\n"
    assert job("prune", "--output", output, "--keep", 1) == f"Deleted {second}.\n"
    assert f"Run {first} is the latest since 2" in job("status", "--run", output)

    night(output, PATIENTS, "--keep", 1)
    assert {path.name for path in output.iterdir()} == {latest(output), "latest.json", "_decisions"}


def test_prune_refuses_a_folder_that_is_no_output_folder(two_nights, output):
    for folder in (output / "misspelt", output / two_nights[2]):
        assert "output folder" in job("prune", "--output", folder, "--keep", 1, code=2)


def test_another_study_becomes_the_latest_and_a_changed_list_of_features_is_no_other(two_nights, output):
    flipped = DAMAGED["a flipped event flag"][0]
    night(output, flipped, "--features", ",".join(SETTINGS["features"][:-1]), code=3)
    assert "another study" in night(output, FIRST[::2].rename(columns={"efs": "dead"}), "--event-column", "dead")
    assert latest(output) != two_nights[2]


def test_a_latest_run_that_cannot_be_read_holds_the_next(two_nights, output):
    (output / two_nights[2] / "model/recipe.json").write_text("{}")
    assert "The latest run cannot be read" in night(output, PATIENTS, code=3)
    assert latest(output) == two_nights[2]


@pytest.mark.parametrize(("table", "code"), [(PATIENTS, 0), (FIRST[:500], 3)], ids=["passed", "held"])
def test_a_refusal_to_delete_does_not_hide_what_became_of_the_run(output, monkeypatch, table, code):
    def refuse(url):
        raise InputError(f"Cannot delete {url}: Access Denied.")

    monkeypatch.setattr(storage, "remove", refuse)
    assert "Access Denied" in night(output, table, code=code)


def test_the_latest_may_be_of_format_1(tmp_path):
    output = tmp_path / "runs"
    before = {path: path.read_bytes() for path in shutil.copytree(FORMAT_1 / "output", output).glob("*/**/*.*")}
    job("promote", "--run", output / "formula")
    table = pd.read_csv(FORMAT_1 / "train.csv")
    settings = SETTINGS | {"features": SETTINGS["features"][:-1]}
    night(output, table.assign(efs=1 - table.efs), code=3, settings=settings)
    assert "passed the checks against formula" in night(output, table[1:], settings=settings)
    assert {path: path.read_bytes() for path in before} == before
