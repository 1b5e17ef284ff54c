"""Writes the runs of `format2.tar.xz`. Run it in an empty folder, with the Python of release 0.2.0, commit 6d5fe52.

The patients are synthetic.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hct import SurvivalEnsemble
from hct.synthetic import TRUE_FEATURES, competing_table, synthetic_table

# The options of each run, and the table that it predicts.
RUNS = {
    "stacker": ("--config stacker.toml", "later.csv"),
    "formula": ("--config formula.toml", "later.csv"),
    "relapse": ("--config relapse.toml", "registry_later.csv"),
    "dates": ("--config dates.toml", "registry_later.csv"),
}
# A feature to vary in each run.
VARIED = {"stacker": "dri_score", "formula": "conditioning_intensity", "relapse": "condint", "dates": "condint"}
ESTIMATORS = ("frame", "array")
TIMES = [3, 12, 30]

SMALL_TREES = "trees = 25, learning_rate = 0.2, depth = 2, adapt = false"
FEATURES = f"features = {[*TRUE_FEATURES, 'race_group', 'cmv_status']}"
FILES = {
    "stacker.toml": f"""# Every learner, fitted on each fold and joined by the stacker.
train = "train.csv"
test = "later.csv"
preset = "mlp"
folds = 2
repeats = 1
{FEATURES}

[members]
mlp = {{ params = {{ layers = [8], batch = 32 }} }}
pairwise_event = {{ learner = "pairwise", target = "event" }}
catboost_event = {{ learner = "catboost", target = "event", params = {{ {SMALL_TREES} }} }}
tabm_event = {{ learner = "tabm", target = "event", params = {{ heads = 2, layers = [8], bins = 4, embedding = 2 }} }}
denoiser_event = {{ learner = "denoiser", target = "event", repeats = 2, params = {{ layers = [8], bins = 4 }} }}
lightgbm_timing = {{ learner = "lightgbm", target = "joint_timing", params = {{ {SMALL_TREES}, inputs = "ordinal" }} }}
xgboost_cox = {{ learner = "xgboost", target = "cox", params = {{ {SMALL_TREES}, inputs = "one_hot_labels" }} }}
additive = {{ learner = "additive", target = "cox", params = {{ waves = 20 }} }}
forest = {{ learner = "forest", target = "cox", params = {{ trees = 15 }} }}
cox = {{ learner = "cox", target = "cox" }}
""",
    "formula.toml": f"""# Refitted on all rows, and joined by the risk formula.
train = "train.csv"
preset = "fast"
folds = 2
combiner = "formula"
{FEATURES}

[members.lightgbm_timing]
params = {{ {SMALL_TREES} }}
""",
    "relapse.toml": """# The default preset on a registry's codes. Nothing declares `kps`, `disease` or `donorage`.
train = "registry.csv"
dictionary = "dictionary.csv"
id_column = "pseudoid"
time_column = "intxrel"
event_column = "rel"
group_column = "sex"
features = ["age", "sex", "kps", "hctci", "condint", "disease", "donorage"]
where = ["age>=1"]
test_where = ["yeartx>=2018"]
compare_with = ["hctci"]
subgroups = ["condint"]
missing = { kps = 99 }
folds = 2

[members]
additive = { params = { waves = 20 } }
forest = { params = { trees = 15 } }
xgboost_cox = { params = { trees = 25, learning_rate = 0.2 } }
""",
    "dates.toml": f"""# Follow-up from dates, causes in words, and kinds that the user states.
train = "registry.csv"
id_column = "pseudoid"
start_column = "transplanted"
end_column = "last_seen"
event_column = "status"
events = ["Relapse=relapse", "Died=death"]
censored = ["Well"]
features = ["age", "kps", "hctci", "condint", "disease"]
as_label = ["condint", "disease"]
as_number = ["kps"]
missing = {{ kps = 99, hctci = 99, condint = 99 }}
horizons = ["100d", "1y"]
preset = "fast"
folds = 2

[members.lightgbm_timing]
params = {{ {SMALL_TREES} }}
""",
    "dictionary.csv": """Variable,Description,Type,Value,Label
intxrel,"Time to relapse, months",Continuous,,
age,Age at transplant,Continuous,,
sex,Sex,Categorical,1,Male
,,,2,Female
hctci,Comorbidity index,Categorical,0,0
,,,1,1
,,,2,2
,,,3,3+
,,,99,Missing
condint,Conditioning,Categorical,1,Myeloablative
,,,2,Reduced intensity
,,,3,Non-myeloablative
,,,99,Not reported
""",
}


def write_tables():
    table = synthetic_table(680, seed=7)[["ID", *TRUE_FEATURES, "race_group", "cmv_status", "efs", "efs_time"]]
    table[:480].to_csv("train.csv", index=False)
    table[:200].to_csv("shrunk.csv", index=False)
    unusual(table[480:], age_at_hct=744, karnofsky_score=20, dri_score="New").to_csv("later.csv", index=False)

    rng, table = np.random.default_rng(7), competing_table(800, seed=7)
    start = pd.Timestamp("2010-01-01") + pd.to_timedelta(rng.integers(0, 2000, len(table)), "D")
    registry = pd.DataFrame(
        {
            "pseudoid": table.ID,
            **table[["intxrel", "rel", "trm"]],
            "transplanted": start,
            "last_seen": start + pd.to_timedelta((table.intxrel * 30.4375).round(), "D"),
            "status": np.array(["Well", "Relapse", "Died"])[table.rel + 2 * table.trm],
            "yeartx": table.year_hct,
            "sex": rng.integers(1, 3, len(table)),
            "age": table.age_at_hct.round(1),
            "kps": table.karnofsky_score.fillna(99),
            "hctci": table.comorbidity_score.clip(upper=3).fillna(99),
            "condint": table.conditioning_intensity.astype(object).map({"MAC": 1, "RIC": 2, "NMA": 3}).fillna(99),
            "disease": rng.choice([10, 20, 40], len(table)),
            "donorage": table.donor_age.round(),
        }
    )
    registry[:600].to_csv("registry.csv", index=False)
    unusual(registry[600:], age=744, kps=20, disease=30, condint=4).to_csv("registry_later.csv", index=False)


def unusual(table, **values):
    """For each column, one patient gets a value that training never saw, and another a blank."""
    table = table.astype(dict.fromkeys(values, object))
    for row, (column, value) in enumerate(values.items()):
        table.loc[table.index[2 * row : 2 * row + 2], column] = [value, None]
    return table


def estimator_data(name, file):
    """X, y and the groups: a DataFrame with two causes, or an array with one."""
    table = pd.read_csv(file)
    if name == "frame":
        X = table[["age", "hctci", "condint", "donorage"]].astype({"condint": "category"})
        return X, pd.DataFrame({"event": table.rel + 2 * table.trm, "duration": table.intxrel}), table.sex
    y = pd.DataFrame({"event": table.rel + table.trm, "duration": table.intxrel})
    return table[["age", "hctci", "disease", "donorage"]].to_numpy(float), y, None


def estimator_results(model, name):
    X, y, _ = estimator_data(name, "registry_later.csv")
    risk, incidence = model.predict(X), model.predict_cumulative_incidence(X, TIMES)
    return {"risk": risk, "incidence": incidence, "score": model.score(X, y)}


def job(words, code=0):
    result = subprocess.run([sys.executable, "-m", "job", *words.split()], stdout=subprocess.PIPE, text=True)
    assert result.returncode == code, words
    return result.stdout


def freeze_runs():
    for name, (options, later) in RUNS.items():
        job(f"run --local --run-id {name} --output output {options}")
        job(f"predict --run output/{name} --input {later} --output expected/{name}.csv")
        job(f"predict --run output/{name} --input {later} --output expected/{name}_varied.csv --vary {VARIED[name]}")
        job(f"evaluate --run output/{name} --input {later} --output expected/{name}.json")


def freeze_nights():
    """The second night passes and is rolled back, the third is held, and the fourth stops before its last fit."""
    night = "run --local --config formula.toml --output nights --run-id"
    job(f"{night} first")
    job(f"{night} second --seed 1")
    job("promote --run nights/first")
    job(f"{night} third --train shrunk.csv", code=3)
    stop = "import job.store.publishing as p, os; p.publish = lambda *_, **__: os._exit(9); import job.__main__"
    assert subprocess.run([sys.executable, "-c", stop, *f"{night} fourth --seed 2".split()]).returncode == 9
    Path("nights/fourth/fits/pairwise_event-r0-f1.fit").unlink()
    Path("expected/nights.jsonl").write_text(job("status --run nights --json"))


def freeze_estimators():
    for name in ESTIMATORS:
        members = {"lightgbm_timing": {"params": {"trees": 25, "depth": 2, "adapt": False}}}
        model = SurvivalEnsemble("fast", folds=2, members=members, time_unit="months", horizons=["1y"])
        model.fit(*estimator_data(name, "registry.csv")).save(f"estimators/{name}")
        Path(f"estimators/{name}.pickle").write_bytes(pickle.dumps(model))
        np.savez(f"expected/{name}.npz", **estimator_results(model, name))


if __name__ == "__main__":
    for name, text in FILES.items():
        Path(name).write_text(text)
    write_tables()
    freeze_runs()
    freeze_nights()
    freeze_estimators()
