"""The default preset on 15 tables of Burk and others' neutral comparison (arXiv:2406.04098), beside the paper's Cox.

REFERENCE_DATA=DIR python bench/neutral.py [TABLE ...]

For each of the paper's three folds, the job trains on the other two and predicts that one as a test file. A table's
figure is the mean of the three concordances.
"""

import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd
from harness import DATA, WORK, outcomes_of, print_table, run

from hct.metrics import concordance

FOLDER = DATA / "benchmark"
SMALL = 1000  # rows


def published() -> pd.DataFrame:
    """Each learner's concordance, by table."""
    return pd.read_csv(FOLDER / "published.csv", index_col="table")


def read_table(name: str) -> pd.DataFrame:
    """With each row's `ID` and `fold`."""
    table = pd.read_csv(FOLDER / f"{name}.csv").assign(ID=lambda rows: np.arange(1, len(rows) + 1))
    return table.merge(pd.read_csv(FOLDER / f"{name}.folds.csv"), on="ID")


def fold_concordance(name: str, table: pd.DataFrame, fold: int, release: bool) -> float:
    held, features = table["fold"] == fold, list(table.columns.drop(["ID", "fold", "time", "status"]))
    train, test = (WORK / f"{name}-{fold}-{part}.csv" for part in ("train", "test"))
    WORK.mkdir(parents=True, exist_ok=True)
    table.loc[~held, ["ID", "time", "status", *features]].to_csv(train, index=False)
    table.loc[held, ["ID", *features]].to_csv(test, index=False)
    # The paper used every column. The tables' units of time differ, so the horizon is a time of their own.
    options = ["--time-column", "time", "--event-column", "status", "--horizons", table.loc[~held, "time"].median()]
    options += ["--features", ",".join(features), "--allow-leaky", ",".join(features), *["--entry", 0] * (not release)]
    done = run(f"{name}-{fold}", "--train", train, "--test", test, *options, release=release)
    risk = pd.read_csv(done.run / "submission.csv")["prediction"].to_numpy(float)
    return concordance(outcomes_of(table[held], "time", "status"), risk)


def gains(names: Sequence[str] = (), *, release: bool = False) -> pd.DataFrame:
    """By table: its rows, the paper's Cox, the gain over it, and the gain of the paper's best learner on that table."""
    paper = published()
    found = {}
    for name in names or paper.index:
        table = read_table(name)
        ours = np.mean([fold_concordance(name, table, fold, release) for fold in sorted(set(table["fold"]))])
        cox = paper.loc[name, "CPH"]
        found[name] = {"rows": len(table), "cox": cox, "gain": ours - cox, "best": paper.loc[name].max() - cox}
    return pd.DataFrame.from_dict(found, orient="index")


def summary(found: pd.DataFrame) -> tuple[float, float, float]:
    """The mean gain, the mean gain on small tables, and the least gain."""
    return found["gain"].mean(), found.loc[found["rows"] < SMALL, "gain"].mean(), found["gain"].min()


if __name__ == "__main__":
    found = gains(sys.argv[1:])
    rows = [(one.Index, one.rows, one.cox, f"{one.gain:+.4f}", f"{one.best:+.4f}") for one in found.itertuples()]
    print_table(("Table", "Rows", "The paper's Cox", "hct-job's gain", "The best of its 21 learners"), rows)
    print("\nMean gain {:+.4f}; under 1,000 rows {:+.4f}; least {:+.4f}.".format(*summary(found)))
