"""Speed, size and accuracy beside an earlier release, each with its target.

REFERENCE_DATA=DIR RELEASE_PYTHON=OTHER/.venv/bin/python python bench/release.py [NAME ...]

The names are those of `BENCHMARKS`; without any, all are run. Without RELEASE_PYTHON only this checkout is measured.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import neutral
import numpy as np
import pandas as pd
import registry
from harness import (
    COMPETITION,
    RELEASE_PYTHON,
    WORK,
    Measured,
    competition_run,
    print_table,
    run,
    script,
    synthetic_file,
)

BRIEF_FITS = """
preset = "fast"
members.pairwise_event.params = { rounds = 0, bins = 2, prior_sd = 0.1 }
members.lightgbm_timing.params = { trees = 20, adapt = false }
"""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: str = ""
    digits: int = 4  # after the decimal point


def standard(release: bool) -> Iterator[Figure]:
    done = competition_run("standard", "folds7", release=release)
    yield Figure("`standard` on folds7, score", done.scores.score, "At least 0.6963")
    yield Figure("`standard` on folds7, seconds", done.seconds, "1.4 times sooner", 0)


def calls(release: bool) -> Iterator[Figure]:
    def seconds(name: str, *arguments: object) -> float:
        done = script(f"{name}-{len(str(arguments))}", "calls.py", name, *arguments, release=release)
        return json.loads((done.folder / "seconds.json").read_text())

    yield Figure("6 causes, 100 groups, 12 horizons, seconds", seconds("evaluation"), "5 times sooner", 1)
    growth = seconds("own_times", 2_000) / seconds("own_times", 200)
    yield Figure("Curves at ten times the patients' own times, times as long", growth, "At most 12", 1)


def serial(release: bool) -> Iterator[Figure]:
    """What comes before the first fit and after the last. The fits themselves are kept short."""
    train, config = synthetic_file(300_000), WORK / "brief.toml"
    config.write_text(BRIEF_FITS)
    timing = run("serial", "--train", train, "--config", config, release=release).manifest.timing
    yield Figure("The driver alone, 300,000 rows, seconds", timing.startup + timing.final, "2 times less", 1)


def lone_fit(release: bool) -> Iterator[Figure]:
    """A run that is resumed with only its longest fit left."""
    done = script("lone-fit", "lone_fit.py", COMPETITION / "train.csv", release=release)
    yield Figure(
        "A lone long fit, seconds", json.loads((done.folder / "seconds.json").read_text()), "1.5 times sooner", 1
    )


def small(release: bool) -> Iterator[Figure]:
    done = next(one for one in registry.endpoints() if one.study == "LK1901").run(release=release)
    yield Figure("`standard` on 155 patients, seconds", done.seconds, digits=1)


def best(release: bool) -> Iterator[Figure]:
    done = competition_run("best", "folds10", release=release)
    yield Figure("`best` on folds10, score", done.scores.score, "At least 0.6970")
    yield Figure("`best` on folds10, seconds", done.seconds, "At most 1,200", 0)


def tables(release: bool) -> Iterator[Figure]:
    mean, on_small, least = neutral.summary(neutral.gains(release=release))
    yield Figure("15 tables, mean gain over Cox", mean, "No loss beyond 0.001")
    yield Figure("Those under 1,000 rows", on_small, "At least 0.004")
    yield Figure("The worst table", least, "At least -0.010")


def studies(release: bool) -> Iterator[Figure]:
    for endpoint in registry.endpoints():
        if len(endpoint.table()) >= registry.LARGE:
            scores = endpoint.run(release=release).scores
            brier = scores.cross_validation.overall.integrated_brier.value
            yield Figure(f"{endpoint.name}, concordance", scores.concordance, "No loss beyond 0.001")
            yield Figure(f"{endpoint.name}, Brier score", brier, "No worse", 5)


def wide(release: bool) -> Iterator[Figure]:
    yield Figure("500 x 1,000, GB", _wide_run(1000, release).gigabytes, "Under 2", 2)


def columns(release: bool) -> Iterator[Figure]:
    narrow, broad = (_wide_run(count, release).seconds for count in (100, 1000))
    yield Figure("500 x 100, seconds", narrow, digits=1)
    yield Figure("Ten times the columns, times as long", broad / narrow, "At most 12", 1)


def rows(release: bool) -> Iterator[Figure]:
    few, many = (
        run(f"standard-{count}", "--train", synthetic_file(count), release=release).seconds for count in (2880, 28_800)
    )
    yield Figure("2,880 synthetic rows, seconds", few, digits=1)
    yield Figure("Ten times the rows, times as long", many / few, "At most 12", 1)


def _wide_run(count: int, release: bool) -> Measured:
    path, names = WORK / f"wide-{count}.csv", [f"x{j}" for j in range(count)]
    if not path.exists():
        _write_wide(path, names)
    return run(f"wide-{count}", "--train", path, "--features", ",".join(names), memory=True, release=release)


def _write_wide(path: Path, names: list[str]) -> None:
    """500 patients with continuous columns, which cost the most. The first five bear on the hazard."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, len(names))).round(3), columns=names)
    onset, end = 12 * rng.exponential(np.exp(-table[names[:5]].sum(axis=1) / 2)), rng.uniform(6, 60, len(table))
    path.parent.mkdir(parents=True, exist_ok=True)
    table.assign(efs=(onset < end).astype(int), efs_time=np.minimum(onset, end)).to_csv(path, index_label="ID")


BENCHMARKS: dict[str, Callable[[bool], Iterator[Figure]]] = {
    one.__name__: one for one in (standard, calls, serial, lone_fit, small, wide, columns, rows, studies, tables, best)
}


def compared(name: str) -> Iterator[tuple[str, ...]]:
    now = list(BENCHMARKS[name](False))
    before = [one.value for one in BENCHMARKS[name](True)] if RELEASE_PYTHON else [np.nan] * len(now)
    for figure, then in zip(now, before, strict=True):
        ratio = f"{then / figure.value:.1f}" if " times " in figure.target else ""
        cells = (f"{then:.{figure.digits}f}", f"{figure.value:.{figure.digits}f}", ratio)
        yield figure.name, *(cell.replace("nan", "") for cell in cells), figure.target


if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        raise SystemExit(f"No benchmark is named {min(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    print_table(("", "The release", "Now", "Ratio", "Target"), (row for name in names for row in compared(name)))
