"""The studies of `course.py`: the patients whose whole history is known, and the release's runs on them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, WORK, Measured, run
from study_columns import STUDIES as REGISTRY

from hct.cohort import Cohort
from hct.cohort.parsing import parse_cohort
from hct.options import StudyOptions
from job.tables import read_table

STUDIES = ("CK1803", "HS1502", "DS1302", "LY1901", "ebmt4")
LANDMARKS = "30d,100d,1y"
HORIZONS = "6,12,24,36"
FOLDS = 5
EBMT4 = {"death": "srv:srv.s", "relapse": "rel:rel.s", "recovery": "rec:rec.s", "adverse_event": "ae:ae.s"}
SEPARATE = {"os": "death", "relapse": "relapse", "dfs": "relapse+death", "grfs": "relapse+agvhd34+cgvhd+death"}


@dataclass(frozen=True)
class Prepared:
    """A study as both releases read it alike, in months."""

    name: str
    table: Path
    fold_file: Path
    features: str
    events: tuple[str, ...]

    @property
    def history(self) -> list[str]:
        return [f"{name}=intx_{name}:had_{name}" for name in self.events]

    @property
    def options(self) -> list[object]:
        history = [word for event in self.history for word in ("--history", event)]
        times = ["--time-unit", "months", "--horizons", HORIZONS, "--entry", "0"]
        return ["--train", self.table, "--fold-file", self.fold_file, "--features", self.features, *times, *history]

    def cohort(self, outcome: str = "all") -> Cohort:
        options = StudyOptions(
            features=self.features, history=self.history, outcome=outcome, time_unit="months", horizons=HORIZONS
        )
        return parse_cohort(read_table(str(self.table)), options)

    def separate_runs(self) -> dict[str, Measured]:
        """The release's: survival with its later days, relapse beside death without it, and the two composites."""
        runs = {}
        for name, outcome in SEPARATE.items():
            if set(outcome.split("+")) <= set(self.events):
                later = ["--landmarks", LANDMARKS] if name == "os" else []
                runs[name] = run(
                    f"course-{self.name}-{name}", *self.options, "--outcome", outcome, *later, release=True
                )
        return runs


@cache
def prepared(name: str) -> Prepared:
    if name == "ebmt4":
        path, unit, features = DATA / "public/ebmt4.RData", 365.25 / 12, "year,agecl,proph,match"
        options = StudyOptions(features=features, history=EBMT4, outcome="death", time_unit="days")
    else:
        path, unit = DATA / f"registry/{name}.csv", 1.0
        features = next(study.features for study in REGISTRY if study.name == name)
        options = StudyOptions(features=features, outcome="death")
    cohort = parse_cohort(read_table(str(path)), options)
    table, events = cohort.patients.features.copy(), cohort.patients.history.events
    end = events["death"].until
    is_whole = np.ones(len(table), dtype=bool)
    for event_name, event in events.items():
        is_whole &= ~np.isnan(event.onset) & ~(event.is_dated & (event.onset > end))
        table[f"intx_{event_name}"] = np.minimum(event.until, end) / unit
        table[f"had_{event_name}"] = event.is_dated.astype(int)
    table = table[is_whole].reset_index(drop=True).rename_axis("ID")
    folds = pd.Series(np.random.default_rng(0).permutation(len(table)) % FOLDS, name="fold").rename_axis("ID")
    WORK.mkdir(parents=True, exist_ok=True)
    study = Prepared(name, WORK / f"course-{name}.csv", WORK / f"course-{name}-folds.csv", features, tuple(events))
    table.to_csv(study.table)
    folds.to_csv(study.fold_file)
    return study
