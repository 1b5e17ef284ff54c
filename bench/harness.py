"""What the benchmarks share: the reference data, and whole commands with their time and memory measured."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

from hct.cohort import Outcomes
from hct.cohort.conventions import KNOWN_FEATURES
from hct.metrics import strata, stratified_score
from hct.results.scores import Scores
from hct.synthetic import synthetic_table
from job.store.manifest import Manifest

DATA = Path(os.environ["REFERENCE_DATA"]).resolve()
COMPETITION = DATA / "competition"
WORK = Path(os.environ.get("BENCH_FOLDER", "runs/bench")).resolve()  # what is here is not measured again
JOB = (sys.executable, "-m", "job")
RELEASE_PYTHON = os.environ.get("RELEASE_PYTHON")  # of an environment that holds the release to compare with


@dataclass(frozen=True)
class Measured:
    """A finished command, and the folder that it ran in."""

    folder: Path
    seconds: float
    gigabytes: float  # the peak of all its processes together, if that was watched

    @property
    def run(self) -> Path:
        return self.folder / "runs" / "run"

    @property
    def scores(self) -> Scores:
        return Scores.model_validate_json((self.run / "scores.json").read_bytes())

    @property
    def manifest(self) -> Manifest:
        return Manifest.model_validate_json((self.run / "manifest.json").read_bytes())

    @property
    def oof(self) -> pd.DataFrame:
        """Of a run or of a script, in the order of the training table."""
        return pd.read_parquet(next(self.folder.rglob("oof.parquet")))


def measure(name: str, command: Sequence[object], *, memory: bool = False) -> Measured:
    folder = WORK / name
    record = folder / "measured.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)  # a resumed run would look quick
        folder.mkdir(parents=True)
        started, peak = time.perf_counter(), 0
        with (folder / "log").open("w") as log:
            process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=subprocess.STDOUT)
            while memory and process.poll() is None:
                peak = max(peak, _resident_bytes(process))
                time.sleep(0.2)
            if process.wait():
                raise SystemExit(f"{name} failed: see {folder / 'log'}")
        record.write_text(json.dumps({"seconds": time.perf_counter() - started, "gigabytes": peak / 1e9}))
    return Measured(folder, **json.loads(record.read_text()))


def interpreter(*, release: bool) -> list[str]:
    """This checkout's Python, or the release's, whose actors must not find this checkout through PYTHONPATH."""
    return ["env", "-u", "PYTHONPATH", RELEASE_PYTHON] if release else [sys.executable]


def python(name: str, *arguments: object, memory: bool = False, release: bool = False) -> Measured:
    return measure(f"release-{name}" if release else name, [*interpreter(release=release), *arguments], memory=memory)


def run(name: str, *options: object, memory: bool = False, release: bool = False) -> Measured:
    return python(name, "-m", "job", "run", "--local", "--run-id", "run", *options, memory=memory, release=release)


def competition_run(preset: str, folds: str, *options: object, release: bool = False) -> Measured:
    """`folds` names one of the published splits."""
    files = {"--train": "train.csv", "--test": "test.csv", "--fold-file": f"{folds}.csv"}
    inputs = [part for flag, file in files.items() for part in (flag, COMPETITION / file)]
    return run(
        "".join(map(str, (preset, "-", folds, *options))), "--preset", preset, *inputs, *options, release=release
    )


def synthetic_file(rows: int) -> Path:
    path = WORK / f"synthetic-{rows}.csv"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        synthetic_table(rows, seed=rows).to_csv(path, index=False)
    return path


def synthetic_run(rows: int) -> Measured:
    return run(f"fast-{rows}", "--preset", "fast", "--train", synthetic_file(rows), memory=True)


def script(name: str, file: str, *arguments: object, release: bool = False) -> Measured:
    return python(name, Path(__file__).with_name(file).resolve(), *arguments, release=release)


def peer(model: str, name: str, features: pd.DataFrame, outcomes: Outcomes, folds: pd.Series) -> Measured:
    """One of `peers.MODELS`, cross-validated."""
    path = WORK / f"{name}.parquet"
    WORK.mkdir(parents=True, exist_ok=True)
    features.assign(time=outcomes.time, event=outcomes.event, fold=folds.to_numpy()).to_parquet(path, index=False)
    return script(f"{name}-{model}", "peers.py", model, path)


def competition_peer(model: str) -> Measured:
    """On folds7.csv."""
    table = competition().merge(pd.read_csv(COMPETITION / "folds7.csv"), on="ID")
    return peer(model, "folds7", table[list(KNOWN_FEATURES)], outcomes_of(table), table["fold"])


def competition() -> pd.DataFrame:
    return pd.read_csv(COMPETITION / "train.csv")


def outcomes_of(table: pd.DataFrame, time: str = "efs_time", event: str = "efs") -> Outcomes:
    return Outcomes(table[time].to_numpy(float), table[event].to_numpy(bool))


def score_of(table: pd.DataFrame, risk: pd.Series) -> float | None:
    outcomes = outcomes_of(table)
    return stratified_score(outcomes, risk.to_numpy(float), strata(outcomes, table["race_group"].to_numpy(object)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )


def _resident_bytes(process: psutil.Process) -> int:
    """Pages that processes share count once for each, so this errs on the high side."""
    total = 0
    with suppress(psutil.Error):
        for one in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += one.memory_info().rss
    return total
