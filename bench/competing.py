"""Relapse and death without relapse on four registry studies, beside other models on the same folds.

REFERENCE_DATA=DIR python bench/competing.py [accuracy] [time] [synthetic]

The observed incidences and the Brier scores are computed by scikit-survival and hazardous, and not by this project.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import DATA, WORK, Measured, print_table, run
from hazardous import SurvivalBoost
from hazardous.metrics import brier_score_incidence
from lifelines import CoxPHFitter
from peers import design
from sksurv.nonparametric import cumulative_incidence_competing_risks

from hct import SurvivalEnsemble
from hct.arrays import Floats
from hct.cohort.conventions import KNOWN_FEATURES
from hct.synthetic import competing_table, true_incidence

FOLDER = DATA / "registry"
HORIZONS = np.array([6.0, 12, 24, 36])
FOLDS = 7
FEW_VALUES = 20  # the peers take a column with no more values as categories


@dataclass(frozen=True)
class Study:
    name: str
    x: pd.DataFrame
    y: pd.DataFrame  # `event` is 0, 1 for relapse or 2 for death without it
    folds: Floats
    options: tuple[object, ...]  # of hct-job, but for the outcome
    two_causes: tuple[str, ...]
    one_cause: tuple[str, ...]  # either event
    causes: tuple[str, str]  # as the output columns name them

    def job(self, preset: str, outcome: tuple[str, ...], name: str = "") -> Measured:
        return run(f"competing-{self.name}-{preset}{name}", "--preset", preset, *self.options, *outcome)


def load(name: str) -> Study:
    """The rows with a known outcome, and a fold file that all models use."""
    table = pd.read_csv(FOLDER / f"{name}.csv")
    if name == "EBMT2":
        about = {"id": "id", "features": "dissub,match,tcd,year,age"}
        time, event, causes = "time", table["status"].clip(upper=2), ("relapse", "nrm")
        columns = ("--time-unit", "months")
        coded = ("--event-column", "status", "--censored", "0", "--events")
        two, one = (*coded, "1=relapse,2=nrm,3=nrm,4=nrm,5=nrm,6=nrm"), (*coded, "1,2,3,4,5,6")
    else:
        about = json.loads((FOLDER / "studies.json").read_text())[name]
        table = table[(table["rel"] != 99) & (table["intxrel"] >= 0)].reset_index(drop=True)
        time, event, causes = "intxrel", table["rel"] + 2 * table["trm"], ("rel", "trm")
        columns = ("--group-column", about["group"])
        two, one = ("--event-column", "rel"), ("--event-column", "dfs")

    folds = np.random.default_rng(0).permutation(len(table)) % FOLDS
    train, fold_file = WORK / f"competing-{name}.csv", WORK / f"competing-{name}-folds.csv"
    WORK.mkdir(parents=True, exist_ok=True)
    table.to_csv(train, index=False)
    table[[about["id"]]].assign(fold=folds).to_csv(fold_file, index=False)
    options = ("--train", train, "--fold-file", fold_file, "--id-column", about["id"], "--time-column", time)
    options += ("--features", about["features"], "--horizons", "6,12,24,36", *columns)
    x = table[about["features"].split(",")]
    x = x.astype({column: "str" for column in x if x[column].nunique() <= FEW_VALUES})
    return Study(name, x, pd.DataFrame({"event": event, "duration": table[time]}), folds, options, two, one, causes)


def observed(y: pd.DataFrame) -> Floats:
    """[2, horizons]: the Aalen-Johansen estimate."""
    times, incidences = cumulative_incidence_competing_risks(y["event"].to_numpy(int), y["duration"].to_numpy(float))
    return incidences[1:, np.searchsorted(times, HORIZONS, side="right") - 1]


def aalen_johansen(x: pd.DataFrame, y: pd.DataFrame, new: pd.DataFrame) -> Floats:
    return np.tile(observed(y), (len(new), 1, 1))


def cause_specific_cox(x: pd.DataFrame, y: pd.DataFrame, new: pd.DataFrame) -> Floats:
    times = np.union1d(y["duration"][(y["event"] > 0) & (y["duration"] <= HORIZONS[-1])], HORIZONS)
    steps = []
    for cause in (1, 2):
        rows = x.assign(time=y["duration"], event=y["event"] == cause)
        model = CoxPHFitter(penalizer=0.05).fit(rows, "time", "event")
        steps.append(np.diff(model.predict_cumulative_hazard(new, times).to_numpy(), axis=0, prepend=0))
    total = np.sum(steps, axis=0)  # [times, patients]
    falls = -np.diff(np.exp(-total.cumsum(axis=0)), axis=0, prepend=1)
    incidences = (falls * steps / np.maximum(total, 1e-300)).cumsum(axis=1)
    return incidences[:, np.searchsorted(times, HORIZONS)].transpose(2, 0, 1)


def survival_boost(x: pd.DataFrame, y: pd.DataFrame, new: pd.DataFrame) -> Floats:
    model = SurvivalBoost(show_progressbar=False, random_state=0).fit(x, y)
    return model.predict_cumulative_incidence(new, HORIZONS)[:, 1:]


def peer(model: Callable[[pd.DataFrame, pd.DataFrame, pd.DataFrame], Floats], study: Study) -> Floats:
    """[patients, 2, horizons], cross-validated."""
    path = WORK / f"competing-{study.name}-{model.__name__}.npy"
    if not path.exists():
        found = np.empty((len(study.y), 2, len(HORIZONS)))
        for fold in range(FOLDS):
            train = pd.Series(study.folds != fold)
            x = design(study.x, train)
            found[~train] = model(x[train], study.y[train], x[~train])
        np.save(path, found)
    return np.load(path)


def ours(preset: str, study: Study) -> Floats:
    oof = study.job(preset, study.two_causes).oof
    return np.stack([oof[[f"incidence_{cause}_{time:g}" for time in HORIZONS]] for cause in study.causes], axis=1)


def brier(study: Study, incidences: Floats) -> Floats:
    """For each cause, the mean over the horizons."""
    return np.array([brier_score_incidence(study.y, study.y, incidences[:, k - 1], HORIZONS, k).mean() for k in (1, 2)])


def studies() -> Iterator[Study]:
    return map(load, ("CK1803", "HS1502", "RT1802", "EBMT2"))


def accuracy() -> None:
    rows, changes = [], []
    for study in studies():
        cox = brier(study, peer(cause_specific_cox, study))
        own = [ours(preset, study) for preset in ("standard", "fast")]
        rivals = [peer(model, study) for model in (aalen_johansen, survival_boost)]
        change = np.array([brier(study, found) / cox - 1 for found in (*own, *rivals)])  # [models, causes]
        off = np.array([np.abs(found.mean(axis=0) - observed(study.y)).max(axis=1) for found in own])
        changes.append(change)
        for k, cause in enumerate(("relapse", "death")):
            rows.append((f"{study.name}, {cause}", cox[k], *(f"{one:+.2%}" for one in change[:, k]), *off[:, k]))
    rows.append(("Mean", "", *(f"{one:+.2%}" for one in np.mean(changes, axis=(0, 2))), "", ""))
    models = ("standard", "fast", "Aalen-Johansen", "SurvivalBoost")
    print_table(("Study, cause", "Cox's Brier score", *models, "Furthest from observed: standard", "fast"), rows)


def time() -> None:
    def row(study: Study) -> tuple[object, ...]:
        two, one = study.job("standard", study.two_causes), study.job("standard", study.one_cause, "-one")
        return study.name, round(one.seconds, 1), round(two.seconds, 1), f"{two.seconds / one.seconds:.2f}"

    print_table(("Study", "Seconds, one cause", "Two causes", "Ratio"), map(row, studies()))


def synthetic() -> None:
    new, times = competing_table(2000, seed=0), np.linspace(3, 24, 22)

    def row(patients: int) -> tuple[object, ...]:
        table = competing_table(patients, seed=patients)
        y = pd.DataFrame({"event": table["rel"] + 2 * table["trm"], "duration": table["intxrel"]})
        model = SurvivalEnsemble(preset="fast").fit(table[list(KNOWN_FEATURES)], y)
        errors = np.abs(model.predict_cumulative_incidence(new, times) - true_incidence(new, times))
        return f"{patients:,}", *np.nanmean(errors, axis=(0, 2))[1:]

    print_table(("Patients", "Error, relapse", "Error, death"), map(row, (300, 3000, 30_000)))


if __name__ == "__main__":
    for part in (accuracy, time, synthetic):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
