"""Every command and the estimator, on a small and a large generated study, each beside a baseline.

REFERENCE_DATA=DIR RELEASE_PYTHON=OTHER/.venv/bin/python python bench/commands.py [NAME ...]

The names are those of `PARTS`, `SIZES` and `CASES`; where none of a kind is given, all of that kind are run. A cell has
the seconds, and in brackets how many times as long that is as its column's baseline. BENCH_SEED draws other patients.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import pandas as pd
from harness import RELEASE_PYTHON, WORK, Measured, interpreter, print_table, python, run, script

from hct.cohort.conventions import KNOWN_FEATURES
from hct.synthetic import history_table, measurement_table

FOLDER = "commands"
SEED = int(os.environ.get("BENCH_SEED", "8200"))
METHOD = {"preset": "fast", "folds": 2}  # short fits leave more of the time to what is done around them
LANDMARKS = ("--landmarks", "100d,1y")
DAY = "150d"
REQUESTS = 11


@dataclass(frozen=True)
class Size:
    """The numbers of patients in each table."""

    training: int
    external: int  # for evaluate, recalibrate and score
    new: int
    explained: int
    requested: int


SIZES = {"small": Size(500, 300, 1, 1, 1), "large": Size(5_000, 5_000, 50_000, 30, 100)}


@dataclass(frozen=True)
class Case:
    """What a model is trained for, and by which program."""

    name: str
    outcome: str
    has_landmarks: bool = False
    has_measurements: bool = False
    is_release: bool = False

    @property
    def baseline(self) -> "Case":
        """The release knows one outcome, and no measurements."""
        return replace(self, is_release=True) if self.outcome == "death" else CASES["landmarks"]

    @property
    def heading(self) -> str:
        return f"`{self.name}`, beside {'the release' if self.baseline.is_release else f'`{self.baseline.name}`'}"


CASES = {
    case.name: case
    for case in (
        Case("one", "death"),
        Case("landmarks", "death", has_landmarks=True),
        Case("all", "all", has_landmarks=True),
        Case("measured", "all", has_landmarks=True, has_measurements=True),
    )
}

Seconds = dict[str, float]  # by what was timed


@cache
def tables(size: str, role: str) -> tuple[Path, Path]:
    """The patients and their measurements. `role` is a field of `Size`, and each has patients of its own."""
    place = list(vars(SIZES[size])).index(role)
    rows = getattr(SIZES[size], role)
    # Those who are asked about are alive on the day. Three times as many leave enough.
    is_asked_about = role not in ("training", "external")
    drawn = {"rows": 3 * rows + 20 if is_asked_about else rows, "seed": SEED + place, "first_id": place * 10**6}
    patients = history_table(**drawn)
    if is_asked_about:
        patients = patients.query("intxsurv > 6")[:rows]
    measurements = measurement_table(**drawn)
    paths = WORK / FOLDER / f"{size}-{role}.csv", WORK / FOLDER / f"{size}-{role}-measurements.csv"
    patients.to_csv(paths[0], index=False)
    measurements[measurements["ID"].isin(patients["ID"])].to_csv(paths[1], index=False)
    return paths


@dataclass(frozen=True)
class Trial:
    """One case at one size. The model is trained once, for all that need it."""

    case: Case
    size: str

    def name(self, what: str) -> str:
        return f"{FOLDER}/{self.size}-{self.case.name}-{what}"

    def job(self, what: str, *words: object) -> Measured:
        return python(self.name(what), "-m", "job", *words, release=self.case.is_release)

    def inputs(self, flag: str, role: str) -> list[object]:
        patients, measurements = tables(self.size, role)
        return [flag, patients, *(["--measurements", measurements] if self.case.has_measurements else [])]

    def study(self) -> list[object]:
        landmarks = LANDMARKS if self.case.has_landmarks else ()
        method = [f"--{name}={value}" for name, value in METHOD.items()]
        return [*self.inputs("--train", "training"), "--outcome", self.case.outcome, *landmarks, *method]

    def trained(self) -> Measured:
        return run(self.name("run"), *self.study(), release=self.case.is_release)

    def apply(self, what: str, command: str, role: str, output: str, *options: object) -> Measured:
        """A command that takes the trained model and a table."""
        given = ("--run", self.trained().run, *self.inputs("--input", role), "--output", output)
        return self.job(what, command, *given, *options)


def training(trial: Trial) -> Seconds:
    return {"`check`": trial.job("check", "check", *trial.study()).seconds, "`run`": trial.trained().seconds}


def predict(trial: Trial) -> Seconds:
    later = ("--at", DAY) if trial.case.has_landmarks else ()
    done = {"`predict`": trial.apply("predict", "predict", "new", "out.parquet")}
    if later:
        done["`predict --at`"] = trial.apply("at", "predict", "new", "out.parquet", *later)
    done["`predict --explain`"] = trial.apply("explain", "predict", "explained", "out.parquet", "--explain", *later)
    return {what: one.seconds for what, one in done.items()}


def external(trial: Trial) -> Seconds:
    return {
        "`evaluate`": trial.apply("evaluate", "evaluate", "external", "out.html").seconds,
        "`recalibrate`": trial.apply("recalibrate", "recalibrate", "external", "runs").seconds,
    }


def score(trial: Trial) -> Seconds:
    """It takes no model, so one case stands for all."""
    if trial.case.has_landmarks:
        return {}
    solution, _ = tables(trial.size, "external")
    submission = WORK / FOLDER / f"{trial.size}-submission.csv"
    pd.read_csv(solution, index_col="ID")["age_at_hct"].rename("prediction").to_csv(submission)
    words = ("--solution", solution, "--submission", submission, "--time-column", "intxsurv", "--event-column", "dead")
    return {"`score`": trial.job("score", "score", *words).seconds}


def store(trial: Trial) -> Seconds:
    """On a copy of the folder of runs. None of them reads a patient, so one size and case stand for all."""
    if trial.size != "small" or trial.case.has_landmarks:
        return {}
    runs = trial.trained().folder / "copy"
    shutil.copytree(trial.trained().run.parent, runs)
    commands = (
        ("status", "--run", runs),
        ("promote", "--run", runs / "run"),
        ("prune", "--output", runs, "--keep", 1),
    )
    return {f"`{name}`": trial.job(name, name, *words).seconds for name, *words in commands}


def serve(trial: Trial) -> Seconds:
    request = json.dumps(_request(trial)).encode()
    words = ["-m", "job", "serve", "--run", str(trial.trained().run), "--port", "0"]
    started = time.perf_counter()
    command = [*interpreter(release=trial.case.is_release), *words]
    with subprocess.Popen(command, cwd=WORK, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            answered = []
            for _ in range(1 + REQUESTS):
                with urlopen(f"{url}predict", request) as answer:
                    answer.read()
                answered.append(time.perf_counter())
        finally:
            server.terminate()
    waits = pd.Series(answered).diff().dropna()
    return {"`serve`, to its first answer": answered[0] - started, "`serve`, a request": median(waits)}


def _request(trial: Trial) -> dict[str, object]:
    patients, measurements = map(pd.read_csv, tables(trial.size, "requested"))
    if not trial.case.has_landmarks:
        return {"patients": _rows(patients[["ID", *KNOWN_FEATURES]])}
    rows = _rows(patients)
    if trial.case.has_measurements:
        by_id = measurements.set_index("ID")
        rows = [row | {"measurements": _rows(by_id.loc[[row["ID"]]])} for row in rows]
    return {"patients": rows, "at": DAY}


def _rows(table: pd.DataFrame) -> list[dict[str, object]]:
    return json.loads(table.to_json(orient="records"))


def tune(trial: Trial) -> Seconds:
    """Two trials of one member. Most of that is Ray's start, so it is timed for the simplest case alone."""
    if trial.case.has_landmarks:
        return {}
    words = ("--local", "--member", "cox", "--trials", 2, "--budget", 600)
    return {"`tune`": trial.job("tune", "tune", *trial.study(), *words).seconds}


def estimator(trial: Trial) -> Seconds:
    case = trial.case
    parameters = METHOD | {"time_unit": "months"}
    if case.has_landmarks:
        parameters["landmarks"] = LANDMARKS[1].split(",")
    if case.outcome == "all":
        parameters["outcomes"] = ["all"]
    patients, measurements = zip(*(tables(trial.size, role) for role in ("training", "external", "new")), strict=True)
    files = (*patients, *(measurements if case.has_measurements else ()))
    arguments = ("estimator", json.dumps(parameters), *files)
    done = script(trial.name("estimator"), "calls.py", *arguments, release=case.is_release)
    seconds = json.loads((done.folder / "seconds.json").read_text())
    return {f"Estimator, {what}": value for what, value in seconds.items()}


Part = Callable[[Trial], Seconds]
PARTS: dict[str, Part] = {
    part.__name__: cache(part) for part in (training, predict, external, score, store, serve, tune, estimator)
}


def compared(part: Part, size: str, cases: list[Case]) -> Iterator[tuple[str, ...]]:
    cells: dict[str, dict[Case, str]] = {}
    for case in cases:
        for what, seconds in part(Trial(case, size)).items():
            baseline = part(Trial(case.baseline, size))[what]
            cells.setdefault(what, {})[case] = f"{seconds:.3g} ({seconds / baseline:.2f})"
    for what, by_case in cells.items():
        yield what, size, *(by_case.get(case, "") for case in cases)


def chosen(choices: dict[str, object]) -> list[str]:
    return [name for name in choices if name in sys.argv[1:]] or list(choices)


if __name__ == "__main__":
    known = [*PARTS, *SIZES, *CASES]
    if unknown := set(sys.argv[1:]) - set(known):
        raise SystemExit(f"Nothing is named {min(unknown)}. Choose from {', '.join(known)}.")
    if not RELEASE_PYTHON:
        raise SystemExit("Set RELEASE_PYTHON to the Python of an environment that holds the release.")
    for folder in (FOLDER, f"release-{FOLDER}"):
        shutil.rmtree(WORK / folder, ignore_errors=True)
    (WORK / FOLDER).mkdir(parents=True)
    columns = [CASES[name] for name in chosen(CASES)]
    rows = (row for name in chosen(PARTS) for size in chosen(SIZES) for row in compared(PARTS[name], size, columns))
    print_table(("Seconds", "Size", *(case.heading for case in columns)), rows)
