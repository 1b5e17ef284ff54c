"""Writes the runs of `format3.tar.xz`. Run it in an empty folder, with the Python of commit 1720f3a.

The patients are synthetic.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hct import SurvivalEnsemble
from hct.synthetic import history_table

TRAINED = ("death", "relapse", "coded")
RUNS = (*TRAINED, "recalibrated")
# The options of `predict` and `evaluate`, by the name of their result in `expected/`.
QUESTIONS = {
    "death": "--run output/death",
    "death_100d": "--run output/death --at 100d",
    "relapse": "--run output/relapse",
    "relapse_150d": "--run output/relapse --at 150d",
    "coded": "--run output/coded",
    "recalibrated": "--run output/recalibrated",
    "recalibrated_150d": "--run output/recalibrated --at 150d",
}
TIMES = [6, 12, 30]

FEATURES = ["age_at_hct", "dri_score", "comorbidity_score"]
SMALL_TREES = {"trees": 15, "learning_rate": 0.2, "depth": 2, "adapt": False}
METHOD = """preset = "fast"
folds = 2

[members.lightgbm_timing]
params = { trees = 15, learning_rate = 0.2, depth = 2, adapt = false }
"""
FILES = {
    "death.toml": f"""# An outcome of the history, with later days.
train = "train.csv"
features = {FEATURES}
outcome = "death"
landmarks = ["100d", "1y"]
{METHOD}""",
    "relapse.toml": f"""# Two columns, a competing flag that the convention finds, and later days.
train = "train.csv"
features = {FEATURES}
time_column = "intxrel"
event_column = "rel"
landmarks = ["100d", "1y"]
{METHOD}""",
    "coded.toml": f"""# Coded causes and dates. The release hid `stay (day)` from the boosted trees by its name.
train = "coded.csv"
features = ["stay (day)", "dri_score", "conditioning_intensity"]
start_column = "transplanted"
end_column = "ended"
event_column = "status"
events = ["1=relapse", "2=nrm"]
{METHOD}""",
}


def write_tables():
    drawn = history_table(600, seed=7)
    history = ["dead", "intxsurv", "rel", "trm", "intxrel", "agvhd24", "intxagvhd24", "platelet", "intxplatelet"]
    table = drawn[["ID", *FEATURES, "conditioning_intensity", *history]].round(2)
    rng = np.random.default_rng(7)
    table["stay (day)"] = (10 + 4 * table.comorbidity_score.fillna(0) + rng.uniform(0, 10, len(table))).round()
    table["status"] = table.rel + 2 * table.trm
    table["transplanted"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(0, 2000, len(table)), "D")
    table["ended"] = table.transplanted + pd.to_timedelta((table.intxrel * 30.4375).round(), "D")
    table[:250].to_csv("train.csv", index=False)
    table[:250].drop(columns=history).to_csv("coded.csv", index=False)
    table[250:350].to_csv("later.csv", index=False)

    # Half of those who died at this centre are left out, so that a recalibration has something to correct.
    local = table[350:]
    local[(local.dead == 0) | (local.ID % 2 == 0)].to_csv("local.csv", index=False)


def estimator_data(file):
    """X, y and the history."""
    table = pd.read_csv(file)
    y = pd.DataFrame({"event": table.dead, "duration": table.intxsurv})
    relapse = table.intxrel.where(table.rel == 1, np.inf)
    gvhd = table.intxagvhd24.where(table.agvhd24 == 1, np.inf)
    return table[FEATURES], y, pd.DataFrame({"relapse": relapse, "agvhd24": gvhd})


def estimator_results(model):
    X, y, history = estimator_data("later.csv")
    return {
        "risk": model.predict(X),
        "survival": model.predict_survival_function(X, TIMES),
        "later_risk": model.predict(X, at=5, history=history),
        "later_survival": model.predict_survival_function(X, TIMES, at=5, history=history),
        "score": model.score(X, y),
    }


def job(words):
    subprocess.run([sys.executable, "-m", "job", *words.split()], stdout=subprocess.DEVNULL, check=True)


def freeze_runs():
    for name in TRAINED:
        job(f"run --local --run-id {name} --output output --config {name}.toml")
    job("recalibrate --run output/death --input local.csv --output output --run-id recalibrated")
    # A recalibration names its parent by an absolute path, which means nothing on another machine.
    manifest = Path("output/recalibrated/manifest.json")
    manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
    for name, options in QUESTIONS.items():
        job(f"predict {options} --input later.csv --output expected/{name}.csv")
        job(f"evaluate {options} --input later.csv --output expected/{name}.json")


def freeze_estimator():
    members = {"lightgbm_timing": {"params": SMALL_TREES}}
    model = SurvivalEnsemble("fast", folds=2, members=members, time_unit="months", landmarks=[3.3, 12])
    X, y, history = estimator_data("train.csv")
    model.fit(X, y, history=history).save("estimator")
    np.savez("expected/estimator.npz", **estimator_results(model))


if __name__ == "__main__":
    for name, text in FILES.items():
        Path(name).write_text(text)
    write_tables()
    freeze_runs()
    freeze_estimator()
