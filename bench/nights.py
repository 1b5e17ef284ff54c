"""How often the gate holds an honest night: each table grows for 20 nights, in order of the year of transplant.

The arguments go to `hct-job run`, as in `python bench/nights.py --preset fast`.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pandas as pd
from harness import DATA, WORK, competition, print_table

from job.cli.main import main
from job.errors import HELD
from job.store.decisions import read_history

NIGHTS = 20  # after the first, which has no run to be compared with
FIRST_SHARE = 0.3


def nights(name: str, table: pd.DataFrame, year: str, options: list[str]) -> tuple[object, ...]:
    folder = WORK / f"nights-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    table, train, output = table.sort_values(year, kind="stable"), folder / "train.parquet", folder / "runs"
    sizes = np.linspace(FIRST_SHARE * len(table), len(table), NIGHTS + 1).astype(int)
    for size in sizes:
        table[:size].to_parquet(train, index=False)
        words = ["run", "--local", f"--train={train}", f"--output={output}", "--keep=1", *options, *sys.argv[1:]]
        with redirect_stdout(StringIO()):
            if main(words, standalone_mode=False) not in (None, HELD):
                raise SystemExit(f"{name} failed with {size} rows.")
    held = read_history(str(output)).of_kind("held")
    reasons = " ".join(reason for decision in held for reason in decision.reasons)
    return name, f"{sizes[0]:,} to {sizes[-1]:,}", f"{len(held)} of {NIGHTS}", reasons


def registry(name: str) -> tuple[object, ...]:
    study = json.loads((DATA / "registry/studies.json").read_text())[name]
    options = [f"--{role}-column={study[role]}" for role in ("id", "time", "event", "group")]
    return nights(
        name, pd.read_csv(DATA / f"registry/{name}.csv"), "yeartx", [*options, f"--features={study['features']}"]
    )


def rows() -> Iterator[tuple[object, ...]]:
    yield from map(registry, ("CK1803", "RT1802"))
    yield nights("competition", competition(), "year_hct", [])


if __name__ == "__main__":
    print_table(["Table", "Rows", "Nights held", "Reasons"], rows())
