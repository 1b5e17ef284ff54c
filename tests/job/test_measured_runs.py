"""The commands on a run that learned from measurements."""

import json
from pathlib import Path

import pandas as pd
import pytest

from job import load_model
from tests.courses import one_result_in_a_row
from tests.reports import MARKUP
from tests.runs import FEATURES, job, measurements, patients, stored_run

LOCAL, RESULTS = patients(600, 1), measurements(600, 1)
GIVEN = ["--input", "local.csv", "--measurements", "results.csv"]
STUDY = ["--train", "local.csv", "--features", ",".join(FEATURES), "--outcome", "death", "--preset", "fast"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOCAL.to_csv("local.csv", index=False)
    RESULTS.to_csv("results.csv", index=False)


def plan(*words):
    return json.loads(job("check", *STUDY, "--log-format", "json", *words).splitlines()[-1])


def test_check_counts_the_measurements_and_they_name_the_run():
    found = plan("--measurements", "results.csv")
    assert found["measurements"]["rows"] == len(RESULTS)
    assert found["measurements"]["values"]["ldh"]["patients"] == RESULTS.ID.nunique()
    assert [day["name"] for day in found["study"]["landmarks"]] == ["6", "12"]
    assert "albumin" in job("check", *STUDY, "--measurements", "results.csv")
    RESULTS[1:].to_csv("results.csv", index=False)
    assert len({found["run_id"], plan("--measurements", "results.csv")["run_id"], plan()["run_id"]}) == 3


@pytest.mark.parametrize("words", [["--measured", "ldh"], ["--test-measurements", "results.csv"]])
def test_an_option_about_measurements_is_not_ignored(words):
    assert "--measurements" in job("check", *STUDY, *words, code=2)


def test_a_model_without_measurements_refuses_them():
    assert "trained without" in job("predict", "--run", stored_run("plain"), *GIVEN, "--output", "p.csv", code=2)


def test_predict_reads_either_layout_in_any_format():
    run = stored_run("measured")
    expected = load_model(run).predict(LOCAL, at="150d", measurements=RESULTS)
    one_result_in_a_row(RESULTS).rename(columns={"time": "month"}).astype({"result": str}).to_parquet("long.parquet")
    long = ["--measurement-time", "month", "--measurement-name", "test", "--measurement-value", "result"]
    for given in (GIVEN, [*GIVEN[:3], "long.parquet", *long]):
        job("predict", "--run", run, *given, "--at", "150d", "--output", "p.parquet")
        assert pd.read_parquet("p.parquet").equals(expected)
    assert not expected.equals(load_model(run).predict(LOCAL, at="150d"))


def test_predict_keeps_the_measurements_and_takes_a_table_without_any():
    words = ["predict", "--run", stored_run("measured"), *GIVEN, "--at", "100d", "--output"]
    assert "would be lost" in job(*words, "results.csv", code=2)
    RESULTS[:0].to_csv("results.csv", index=False)
    job(*words, "p.csv")
    assert pd.read_csv("p.csv").dropna(subset="os_12").caution.str.contains("no measurement").all()


def test_evaluate_and_recalibrate_take_them():
    run = stored_run("measured")
    job("evaluate", "--run", run, *GIVEN, "--output", "e.json")
    assert json.loads(Path("e.json").read_text())["landmarks"][0]["unmeasured"]["concordance_gain"]["value"] > 0
    assert "needs --measurements" in job("recalibrate", "--run", run, *GIVEN[:2], "--output", "local", code=2)
    job("recalibrate", "--run", run, *GIVEN, "--output", "local")
    before, after = (load_model(one).predict(LOCAL, at="100d", measurements=RESULTS).os_24 for one in (run, "local"))
    assert before.corr(after) > 0.98


def test_the_report_shows_the_gain_and_which_values_matter():
    run = Path(load_model(stored_run("measured")).run)
    [scores] = json.loads((run / "scores.json").read_text())["landmarks"]
    models = pd.read_csv(run / "tables/landmarks.csv").query("group == 'All patients'").set_index("model")
    for model, rival in (("Without measurements", "unmeasured"), ("Landmark Cox", "cox")):
        assert models.gain[model] == pytest.approx(scores[rival]["concordance_gain"]["value"], abs=1e-3)
    assert pd.read_csv(run / "tables/measurements.csv").value.tolist()[-1] == MARKUP
    assert MARKUP not in (run / "report.html").read_text()
