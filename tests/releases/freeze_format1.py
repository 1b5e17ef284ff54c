"""Writes the runs of `format1.tar.xz`. Run it with the Python of release 0.1.0, commit fc35f27.

Its folder must hold the two `.toml` files of that archive. The patients are synthetic.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from hct.synthetic import TRUE_FEATURES, synthetic_table

REGISTRY = (
    "--train registry.csv --id-column pseudoid --time-column days --event-column dead --group-column sex "
    "--features age,kps,disease,agvhd24 --missing kps=99 --preset fast --folds 2"
)
# The options of each run, and the table that it predicts.
RUNS = {
    "stacker": ("--config stacker.toml", "later.csv"),
    "formula": ("--config formula.toml", "later.csv"),
    "registry": (REGISTRY, "registry_later.csv"),
}


def write_tables():
    table = synthetic_table(560, seed=7)[["ID", *TRUE_FEATURES, "race_group", "cmv_status", "efs", "efs_time"]]
    train, later = table[:480], table[480:]
    for name in ("comorbidity_score", "karnofsky_score"):
        later = later[later[name].isin(train[name])]
    train.to_csv("train.csv", index=False)
    later.to_csv("later.csv", index=False)

    # A registry's codes, with follow-up in days and a column from after the transplant: format 1 accepted both.
    rng = np.random.default_rng(7)
    registry = table.assign(
        pseudoid=table.ID,
        days=(table.efs_time * 30.4375).round(),
        dead=table.efs,
        sex=rng.integers(1, 3, len(table)),
        age=table.age_at_hct.round(1),
        kps=table.karnofsky_score.fillna(99),
        disease=rng.choice([10, 20, 40], len(table)),
        agvhd24=rng.integers(0, 2, len(table)),
    )[["pseudoid", "days", "dead", "sex", "age", "kps", "disease", "agvhd24"]]
    registry[:480].to_csv("registry.csv", index=False)
    registry.loc[later.index].to_csv("registry_later.csv", index=False)


def job(words):
    subprocess.run([sys.executable, "-m", "job", *words.split()], check=True)


if __name__ == "__main__":
    write_tables()
    for name, (options, later) in RUNS.items():
        job(f"run --local --run-id {name} --output output {options}")
        job(f"predict --run output/{name} --input {later} --output expected/{name}.csv")
        job(f"evaluate --run output/{name} --input {later} --output expected/{name}.json")
    job("run --local --run-id unfinished --output unfinished --config formula.toml")
    for path in Path("unfinished").glob("*/*"):
        if path.name != "fits":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    Path("unfinished/latest.json").unlink()
    Path("unfinished/unfinished/fits/pairwise_event-r0-f1.fit").unlink()
