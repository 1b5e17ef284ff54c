"""The time outside the fits, and the other waits, beside an earlier release. About ten minutes on two idle cores.

REFERENCE_DATA=DIR RELEASE_PYTHON=OTHER/.venv/bin/python python bench/waiting.py [NAME ...]

The names are those of `BENCHMARKS`; without any, all are run. Everything is measured anew each time.
"""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from statistics import median

import numpy as np
import pandas as pd
from harness import COMPETITION, RELEASE_PYTHON, WORK, Measured, competition, print_table, python, run, synthetic_file

FOLDER = "waiting"
MANY_ROWS = 300_000
# `fast` in full fits for over five minutes at this size. This keeps its members and seven folds, still needs Ray, and
# gives the driver as much to combine and evaluate.
SHORTER_FITS = """
preset = "fast"
members.pairwise_event.params = { rounds = 0 }
members.lightgbm_timing.params = { trees = 200, adapt = false }
"""
PREDICTED_COPIES = 4  # of the competition table: 115,200 rows
LEAST_SCORE = 0.6963
NOISE = 1.02  # "no slower" allows for this much


@dataclass(frozen=True)
class Pair:
    """The same command, run by the release and by this checkout."""

    release: Measured
    now: Measured


Row = tuple[str, str, str, str, str, str]


def runs(name: str, *options: object) -> Pair:
    words = (*options, "--log-format", "json")
    return Pair(*(run(f"{FOLDER}/{name}", *words, release=release) for release in (True, False)))


def standard_runs() -> Pair:
    files = {"--train": "train.csv", "--test": "test.csv", "--fold-file": "folds7.csv"}
    inputs = [word for flag, file in files.items() for word in (flag, COMPETITION / file)]
    return runs("standard", "--preset", "standard", *inputs)


def sooner(name: str, before: float, now: float, bar: float | None = None) -> Row:
    """Without a bar, the row only informs."""
    cells = (name, f"{before:.2f}", f"{now:.2f}", f"{before / now:.2f}")
    if bar is None:
        return (*cells, "", "")
    if bar == 1:
        return (*cells, "No slower", verdict(now <= before * NOISE))
    return (*cells, f"{bar} times less", verdict(before / now >= bar))


def verdict(is_met: bool) -> str:
    return "Met" if is_met else "MISSED"


def outside_the_fits(table: str, pair: Pair, bar: float) -> Iterator[Row]:
    """The fits' stage and the whole are shown too, because work that is done beside the fits can slow them."""
    before = pair.release.manifest.timing
    now = pair.now.manifest.timing
    yield sooner(f"Outside the fits, {table}, s", before.startup + before.final, now.startup + now.final, bar)
    yield sooner("  before them", before.startup, now.startup)
    yield sooner("  after them", before.final, now.final)
    yield sooner("  the fits' stage", before.fitting, now.fitting)
    errors = [estimate_error(done) for done in (pair.release, pair.now)]
    cells = (f"{error:.2f}" for error in errors)
    yield ("  time left after a quarter, said over true", *cells, "", "Within 2 times", verdict(0.5 <= errors[1] <= 2))


def estimate_error(done: Measured) -> float:
    """The first estimate after a quarter of the run, over the time that the run then still took."""
    lines = [json.loads(line) for line in (done.folder / "log").read_text().splitlines() if line.startswith("{")]
    end = datetime.fromisoformat(lines[-1]["time"])
    for line in lines:
        left = (end - datetime.fromisoformat(line["time"])).total_seconds()
        said = re.search(r"about (\d+) (s|min) left", line["message"])
        if said and left <= 0.75 * done.seconds:
            return int(said[1]) * (60 if said[2] == "min" else 1) / left
    raise SystemExit(f"{done.folder / 'log'} has no estimate after a quarter of the run.")


def many_rows() -> Iterator[Row]:
    config = WORK / FOLDER / "shorter.toml"
    config.write_text(SHORTER_FITS)
    pair = runs("many-rows", "--train", synthetic_file(MANY_ROWS), "--config", config)
    yield from outside_the_fits(f"{MANY_ROWS:,} rows", pair, 1.8)
    yield sooner("  the whole run", pair.release.seconds, pair.now.seconds)


def standard() -> Iterator[Row]:
    pair = standard_runs()
    yield from outside_the_fits("the competition table", pair, 1.5)
    yield sooner("`standard` on folds7, s", pair.release.seconds, pair.now.seconds, 1)
    scores = [done.manifest.score or 0.0 for done in (pair.release, pair.now)]
    cells = (f"{score:.5f}" for score in scores)
    yield ("`standard` on folds7, score", *cells, "", f"At least {LEAST_SCORE}", verdict(scores[1] >= LEAST_SCORE))


def predict() -> Iterator[Row]:
    models = standard_runs()
    patients = pd.concat([competition().drop(columns=["efs", "efs_time"])] * PREDICTED_COPIES)
    patients["ID"] = np.arange(len(patients))
    for rows, repeats in ((len(patients), 1), (1, 5)):
        path = WORK / FOLDER / f"patients-{rows}.csv"
        patients[:rows].to_csv(path, index=False)
        seconds: dict[bool, list[float]] = {True: [], False: []}
        for repeat in range(repeats):
            for release, model in ((True, models.release), (False, models.now)):
                words = ("-m", "job", "predict", "--run", model.run, "--input", path, "--output", "predictions.parquet")
                seconds[release].append(python(f"{FOLDER}/predict-{rows}-{repeat}", *words, release=release).seconds)
        yield sooner(f"`predict` for {rows:,}, s", median(seconds[True]), median(seconds[False]), 1)


BENCHMARKS = {one.__name__: one for one in (many_rows, standard, predict)}

if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        raise SystemExit(f"No benchmark is named {min(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    if not RELEASE_PYTHON:
        raise SystemExit("Set RELEASE_PYTHON to the Python of an environment that holds the release.")
    for folder in (FOLDER, f"release-{FOLDER}"):
        shutil.rmtree(WORK / folder, ignore_errors=True)
    (WORK / FOLDER).mkdir(parents=True)
    header = ("", "The release", "Now", "Ratio", "Bar", "")
    print_table(header, (row for name in names for row in BENCHMARKS[name]()))
