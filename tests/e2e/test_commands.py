import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from job.cli.main import main
from tests.messages import mentions
from tests.studies import registry


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    """Call a command in this process, in an empty folder. Starting Ray fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("job.compute.fitting.actors_for", lambda *_: pytest.fail("Ray was started"))
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


def with_cell(column, value):
    return lambda table: table.assign(**{column: table[column].mask(table.index == 4, value)})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda table: table.drop(columns="efs_time"), ["efs_time"]),
        (with_cell("ID", "2"), ["ID", "row"]),
        (with_cell("efs", "2"), ["efs", "row", "--events", "--censored"]),
        (lambda table: table.assign(efs_time=table.efs_time.mask(table.index < 30, "-1")), ["efs_time", "row"]),
        (with_cell("efs_time", "inf"), ["efs_time", "row"]),
        (lambda table: table.assign(efs="0"), ["efs", "no event"]),
        (lambda table: table.groupby("efs").head(3), ["folds"]),
    ],
)
def test_bad_tables(invoke, tiny, tmp_path, spoil, words):
    spoil(pd.read_csv(tiny / "train.csv", dtype=str, keep_default_na=False)).to_csv("bad.csv", index=False)
    result = invoke("run", "--local", "--train", "bad.csv")
    assert result.exit_code == 2, result.output
    assert all(word in result.stderr for word in ["bad.csv", *words]), result.stderr
    assert "Traceback" not in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--train"),
        (["--train", "absent.csv"], "absent.csv: no such file"),
        (["--demo", "--config", "absent.toml"], "absent.toml: no such file"),
        (["--demo", "--run-id", "a/b"], "--run-id is 'a/b'"),
        (["--demo", "--workers", "0"], "--workers is '0'"),
        (["--demo", "--colour"], "--colour"),
        (["--train", "s3://key:made-up/secret@bucket/a.csv"], "s3://***@bucket/a.csv holds credentials"),
    ],
)
def test_bad_settings(invoke, tmp_path, arguments, message):
    result = invoke("run", "--local", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "made-up" not in result.output
    assert list(tmp_path.iterdir()) == []


def test_an_error_is_a_json_line_on_request(invoke, tmp_path):
    (tmp_path / "job.toml").write_text("colour = 1")
    result = invoke("run", "--config", "job.toml", "--log-format", "json")
    line = json.loads(result.stderr)
    assert (result.exit_code, line["level"]) == (2, "error")
    assert mentions(line["message"], "colour", "job.toml")


def test_an_output_that_cannot_be_written_is_found_before_training(invoke, tiny, tmp_path):
    (tmp_path / "file").touch()
    result = invoke("run", "--local", "--config", tiny / "tiny.toml", "--output", "file")
    assert (result.exit_code, "Cannot write file/" in result.stderr) == (2, True)


def test_check_labels_the_demo_and_writes_nothing(invoke, tmp_path):
    result = invoke("check", "--demo", "--preset", "mlp")
    assert result.exit_code == 0, result.output
    assert all(
        text in result.stdout for text in ("synthetic patients", "45 fits", "course-1-mlp_grave", "runs/synthetic-mlp-")
    )
    assert list(tmp_path.iterdir()) == []


def test_check_shows_each_fact_with_its_source(invoke, tmp_path, monkeypatch):
    frame = registry().rename(columns={"time": "intxrel"})
    frame = frame.assign(rel=1 * (frame.status == 1), trm=1 * (frame.status == 2), kps=frame.kps.replace(70, 99))
    frame.to_csv("study.csv", index=False)
    (tmp_path / "codes.csv").write_text(
        "Variable,Description,Value,Label\ndisease,Disease,10,AML\n,,20,ALL\n,,50,Unknown\n"
    )
    (tmp_path / "study.toml").write_text('train = "study.csv"\ndictionary = "codes.csv"\nwhere = ["age>=20", "age<70"]')
    monkeypatch.setenv("HCT_TEST_WHERE", "yeartx>=2016")
    command = ["check", "--config", "study.toml", "--event-column", "rel", "--features", "age,kps,disease"]
    text = invoke(*command).stdout
    for facts in (
        ("outcome", "relapse", "death", "[convention]"),
        ("unit", "months", "[convention]"),
        ("disease", "category [dictionary]", "10=AML", "20=ALL", "50 [dictionary]"),
        ("kps", "--as-number", "--as-label"),
        ("kps=99", "--missing"),
        ("test", "with outcomes", len(frame.query("20 <= age < 70 and yeartx >= 2016"))),
    ):
        assert mentions(text, *facts), facts
    assert not any(mentions(text, declared, "--as-number") for declared in ("age", "disease"))
    plan = json.loads(invoke(*command, "--log-format", "json").stdout)
    assert (plan["study"]["causes"], plan["study"]["sources"]["time_unit"]) == (["rel", "trm"], "convention")
    assert plan["flow"][-1]["remaining"] == plan["patients"] == len(frame.query("20 <= age < 70 and yeartx < 2016"))


def test_score_by_hand(invoke, tmp_path):
    (tmp_path / "truth.csv").write_text("who,t,e,g\n1,1,1,a\n2,2,1,a\n3,3,0,a\n4,1,1,b\n5,2,1,b\n6,3,0,b\n")
    (tmp_path / "guess.csv").write_text("who,prediction\n6,1\n5,3\n4,2\n3,1\n2,2\n1,3\n")
    command = ["score", "--solution", "truth.csv", "--submission", "guess.csv", "--json"]
    command += ["--id-column", "who", "--time-column", "t", "--event-column", "e", "--group-column", "g"]
    result = json.loads(invoke(*command).stdout)
    assert [group["concordance"] for group in result["groups"]] == pytest.approx([1, 2 / 3])
    assert result["score"] == pytest.approx(5 / 6 - 1 / 6)
    assert result["score_small_groups_pooled"] == pytest.approx(10 / 12)

    (tmp_path / "guess.csv").write_text("who,prediction\n7,1\n5,3\n4,2\n3,1\n2,2\n1,3\n")
    refused = invoke(*command)
    assert (refused.exit_code, "guess.csv" in refused.stderr) == (2, True)


def test_score_of_the_second_place(invoke, reference_data):
    folder = reference_data / "competition"
    files = ["--solution", folder / "train.csv", "--submission", folder / "second_place_oof.csv"]
    assert "Score: 0.6933614224\n" in invoke("score", *files).stdout


def test_help_loads_nothing_heavy():
    code = """
import sys
from job.cli.main import main
for command in ([], ["run"], ["check"], ["score"], ["status"]):
    assert main([*command, "--help"], standalone_mode=False) == 0
heavy = {"ray", "pandas", "numpy", "tensorflow", "keras", "xgboost", "catboost", "lightgbm", "lifelines"}
sys.exit(", ".join(heavy & sys.modules.keys()) or 0)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
