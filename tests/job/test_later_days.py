"""The commands on a run with landmarks, and on its recalibration."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from hct.results.later_days import NO_EVENT, NOT_KNOWN
from job import load_model
from tests.messages import mentions
from tests.releases.frozen import frozen
from tests.runs import FEATURES, job, patients, stored_run

LOCAL = patients(700, 1)
TIMES = LOCAL.filter(like="intx").columns
FRAIL = LOCAL.assign(**{name: LOCAL[name] / 2 for name in TIMES})  # everything comes twice as soon


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOCAL.to_csv("local.csv", index=False)
    FRAIL.to_csv("frail.csv", index=False)


def test_the_run_holds_each_landmarks_predictions_and_reports_them():
    run = stored_run("updated") / json.loads((stored_run("updated") / "latest.json").read_text())["run_id"]
    later, oof = pd.read_parquet(run / "landmarks.parquet"), pd.read_parquet(run / "oof.parquet")
    assert later["landmark"].unique().tolist() == ["100d", "1y"]
    assert {"ID", "fold", "prediction", "event_free_24", "caution"} <= set(later) & set(oof)
    assert later["fold"].tolist() == oof.set_index("ID")["fold"][later["ID"]].tolist()
    assert "Updated prognosis" in (run / "report.html").read_text()
    assert pd.read_csv(run / "tables/histories.csv")["history"].str.contains("elapse").any()


def test_predict_and_evaluate_on_a_day_that_is_no_landmark():
    words = ["--run", stored_run("updated"), "--input", "local.csv", "--at", "150d", "--output"]
    job("predict", *words, "p.parquet", "--horizons", "1y,3y")
    expected = load_model(stored_run("updated")).curves("local.csv", [12, 36], at="150d")
    found = pd.read_parquet("p.parquet")[["event_free_1y", "event_free_3y"]]
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), nan_ok=True)
    assert found.notna().all(axis=1).sum() == pytest.approx((LOCAL.intxsurv > 4.93).sum(), abs=3)
    job("evaluate", *words, "e.json")
    [scores] = json.loads(Path("e.json").read_text())["landmarks"]
    assert scores["landmark"]["name"] == "150d" and scores["day_0"]["concordance_gain"]["low"] > 0
    assert "not at 40y" in job("predict", *words[:-2], "40y", "--output", "late.csv", code=2)


@pytest.mark.parametrize("study", ["updated", "competing"])
def test_a_recalibration_is_a_run_like_any_other_and_moves_later_days_too(study):
    parent = stored_run(study)
    log = job("recalibrate", "--run", parent, "--input", "frail.csv", "--output", "local", "--run-id", "ours")
    assert f"A recalibration of {parent}" in log and f"A recalibration of {parent}" in job("status", "--run", "local")
    for day in (None, "90d"):
        before, after = (load_model(run).curves(LOCAL, [12], at=day).mean().item() for run in (parent, "local"))
        assert after < before - 0.05
    table = pd.read_csv("local/ours/tables/recalibration.csv")
    assert len(table["group"].unique()) == 1 + LOCAL.race_group.nunique()
    assert abs(table["after_observed_over_expected"][0] - 1) < abs(table["before_observed_over_expected"][0] - 1) / 2
    assert not set(pd.read_parquet("local/ours/oof.parquet")["ID"]) & set(map(str, range(1_500)))
    assert "trained on" in job("evaluate", "--run", "local", "--input", "frail.csv", "--output", "e.json", code=2)
    pd.concat([patients(1_500, 0)[:63], patients(60, 2)]).to_csv("mixed.csv", index=False)
    assert mentions(
        job("evaluate", "--run", "local", "--input", "mixed.csv", "--output", "e.json"), "training", 63, 123
    )
    job("recalibrate", "--run", parent, "--input", "frail.csv", "--output", "local", "--run-id", "ours")
    job("recalibrate", "--run", parent, "--input", "local.csv", "--output", "local", "--run-id", "ours", code=2)


def test_without_the_history_a_recalibration_refuses_later_days():
    FRAIL[["ID", *FEATURES, "race_group", "dead", "intxsurv"]].to_csv("bare.csv", index=False)
    job("recalibrate", "--run", stored_run("updated"), "--input", "bare.csv", "--output", "local")
    words = ["predict", "--run", "local", "--input", "local.csv", "--output", "p.csv"]
    assert mentions(job(*words, "--at", "100d", code=2), "recalibration", "history")
    job(*words)


def test_an_unknown_history_is_not_evaluated_as_none():
    LOCAL.drop(columns=["rel", "intxrel"]).to_csv("bare.csv", index=False)
    log = job("evaluate", "--run", stored_run("updated"), "--input", "bare.csv", "--output", "e.json")
    assert mentions(log, "bare.csv", "intxrel", "unknown")
    histories = {one["name"] for one in json.loads(Path("e.json").read_text())["landmarks"][0]["histories"]}
    assert NOT_KNOWN in histories and not histories & {NO_EVENT, "Relapse"}


def test_other_patients_who_are_numbered_and_sorted_alike_are_not_taken_for_the_training_patients():
    training = patients(1_500, 0)
    alike = LOCAL.sort_values("age_at_hct").assign(ID=training.sort_values("age_at_hct").ID.to_numpy()[:1400:2])
    alike.to_csv("alike.csv", index=False)
    job("evaluate", "--run", stored_run("plain"), "--input", "alike.csv", "--output", "e.json")
    assert json.loads(Path("e.json").read_text())["trained_on"] == 0


def test_a_recalibration_replaces_the_latest_run_only_when_it_is_promoted():
    output = shutil.copytree(stored_run("plain"), "runs")
    assert "hct-job promote" in job(
        "recalibrate", "--run", output, "--input", "frail.csv", "--output", output, "--run-id", "r"
    )
    assert load_model(output).bundle.recipe.parent is None
    job("promote", "--run", "runs/r")
    assert load_model(output).bundle.recipe.parent is not None


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_of_an_earlier_format_can_be_recalibrated(version):
    later = frozen(version) / "later.csv"
    job("recalibrate", "--run", frozen(version) / "output/formula", "--input", later, "--output", "local")
    assert load_model("local").predict(later)["event_free_12"].notna().any()


def test_every_command_gives_every_outcome():
    run, new = stored_run("every"), ["--input", "frail.csv", "--output"]
    names = ["os", "dfs", "relapse", "nrm"]
    job("predict", "--run", run, *new, "p.parquet", "--at", "100d")
    job("evaluate", "--run", run, *new, "e.json")
    log = job("recalibrate", "--run", run, *new, "local", "--run-id", "r")
    assert mentions(log, "hazard", "death after relapse")
    assert list(json.loads(Path("e.json").read_text())["outcomes"]) == names
    scores = json.loads(Path("local/r/scores.json").read_text())["outcomes"]
    ratios = [
        scores[name]["evaluation"]["overall"]["horizons"][-1]["observed_over_expected"]["value"] for name in names
    ]
    assert ratios == pytest.approx([1, 1, 1, 1], abs=0.1)
    before, after = (load_model(one).predict(LOCAL, at="100d").dropna(subset="os_12") for one in (run, "local"))
    assert after.os_12.mean() < before.os_12.mean() - 0.05
    assert (after.dfs_12 + after.relapse_12 + after.nrm_12).to_numpy() == pytest.approx(1)
    FRAIL.drop(columns=["platelet", "intxplatelet"]).to_csv("frail.csv", index=False)
    assert mentions(job("recalibrate", "--run", run, *new, "other", code=2), "Error:", "intxplatelet", "platelet")
