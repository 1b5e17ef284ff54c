"""The runs of format 3, with their later days, must open and give the results that they gave then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from hct import SurvivalEnsemble
from hct.cohort.clock import Clock
from job import load_model
from job.cli.main import main
from tests.releases.freeze_format3 import QUESTIONS, RUNS, estimator_results
from tests.releases.frozen import frozen
from tests.releases.test_frozen import assert_predicts_as_then, figures, read_json

ON_DAY_100 = 344


@pytest.fixture(autouse=True)
def in_a_copy_of_the_frozen_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(frozen(3), tmp_path / "frozen"))


@pytest.fixture(autouse=True)
def with_the_clock_of_then(monkeypatch):
    """Times within half a day are now the same day, and one patient relapsed at 3.29 months, which is day 100."""
    monkeypatch.setattr(Clock, "tolerance", 1e-9)


def job(words):
    result = CliRunner().invoke(main, words.split())
    assert result.exit_code == 0, result.output
    return result.output


def test_the_archive_holds_format_3():
    models = [Path("estimator"), *(Path("output", name, "model") for name in RUNS)]
    assert {read_json(model / "index.json")["format_version"] for model in models} == {3}


@pytest.mark.parametrize("name", RUNS)
def test_status(name):
    assert name in job(f"status --run output/{name}")


@pytest.mark.parametrize("name", QUESTIONS)
def test_predict(name):
    job(f"predict {QUESTIONS[name]} --input later.csv --output now.csv")
    assert_predicts_as_then(f"expected/{name}.csv")


@pytest.mark.parametrize(
    ("run", "day"), [*((run, None) for run in RUNS), ("death", "100d"), ("relapse", "150d"), ("recalibrated", "150d")]
)
def test_predict_from_python(run, day):
    predictions = load_model(f"output/{run}").predict(pd.read_csv("later.csv"), at=day)
    predictions.to_csv("now.csv", index=False)
    assert_predicts_as_then(f"expected/{run}_{day}.csv" if day else f"expected/{run}.csv")


@pytest.mark.parametrize("name", QUESTIONS)
def test_evaluate(name):
    job(f"evaluate {QUESTIONS[name]} --input later.csv --output now.json")
    now = dict(figures(read_json("now.json")))
    # A history was then one set of events, and is now all who have had an event.
    then = {path: value for path, value in figures(read_json(f"expected/{name}.json")) if "/histories/" not in path}
    assert {path: now.get(path) for path in then} == pytest.approx(then, abs=1e-4)


def test_a_relapse_on_day_100_is_known_on_that_day(monkeypatch):
    monkeypatch.undo()
    predictions = load_model(frozen(3) / "output/death").predict(frozen(3) / "later.csv", at="100d")
    difference = (predictions.event_free_12 - pd.read_csv(frozen(3) / "expected/death_100d.csv").event_free_12).dropna()
    assert predictions.ID[difference.index[difference.abs() > 1e-5]].tolist() == [str(ON_DAY_100)]
    assert difference.min() < -0.1


def test_the_recalibration_differs_from_its_parent():
    parent = pd.read_csv("expected/death.csv")
    recalibrated = pd.read_csv("expected/recalibrated.csv")
    assert recalibrated.event_free_12.mean() > parent.event_free_12.mean() + 0.02


@pytest.mark.filterwarnings("ignore:The model cannot speak for")
def test_a_saved_estimator():
    model = SurvivalEnsemble.load("estimator")
    assert list(model.landmarks) == [3.3, 12]
    with np.load("expected/estimator.npz") as then:
        for key, now in estimator_results(model).items():
            np.testing.assert_allclose(now, then[key], rtol=0, atol=1e-5, err_msg=key)
