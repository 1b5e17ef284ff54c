"""Stored runs on synthetic patients with a history, and the calculator of one."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from click.testing import CliRunner

from hct.synthetic import history_table, measurement_table
from job.cli.main import main
from tests.reports import MARKUP
from tests.studies import slim

FEATURES = ["age_at_hct", "dri_score", "comorbidity_score", "conditioning_intensity"]
_FOLDER = tempfile.TemporaryDirectory()
STUDIES = {
    "plain": ["--outcome", "death"],
    "updated": ["--outcome", "death", "--landmarks", "100d,1y"],
    "competing": ["--outcome", "relapse", "--landmarks", "100d"],
    "every": ["--outcome", "all"],
    "measured": ["--outcome", "all", "--landmarks", "100d", "--measurements", Path(_FOLDER.name, "measurements.csv")],
}


def job(*words, code=0):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == code, result.output
    return result.output


def whole_patients(rows, seed):
    """With every feature. One label holds markup."""
    table = history_table(rows, seed, first_id=100_000 * seed)
    return table.assign(dri_score=table.dri_score.cat.rename_categories({"High": MARKUP}))


def patients(rows, seed):
    return slim(whole_patients(rows, seed))


def measurements(rows, seed):
    """Of `patients` with the same arguments. One value has labels, and markup in its name."""
    table = measurement_table(rows, seed, first_id=100_000 * seed)
    return table.assign(**{MARKUP: table.pop("sodium").gt(139).map({True: "raised", False: "normal"})})


@cache
def stored_run(name):
    """The output folder of one of `STUDIES`. Copy it to change it."""
    train, output = Path(_FOLDER.name, "train.csv"), Path(_FOLDER.name, name)
    patients(1_500, 0).to_csv(train, index=False)
    measurements(1_500, 0).to_csv(STUDIES["measured"][-1], index=False)
    config = Path(_FOLDER.name, "few_trees.toml")
    config.write_text("members.lightgbm_timing.params = { trees = 30, depth = 3, adapt = false }")
    method = ["--config", config, "--features", ",".join(FEATURES), "--preset", "fast", "--folds", 2]
    job("run", "--local", "--train", train, "--output", output, *method, *STUDIES[name])
    return output


@contextmanager
def serving(run, folder):
    """The calculator's address. It runs in `folder`, and logs to the file `log` there."""
    command = [sys.executable, "-m", "job", "serve", "--run", run, "--port", "0"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            line = server.stdout.readline()
            assert line, (folder / "log").read_text()
            yield line.split()[-1]
        finally:
            server.terminate()
