"""The default preset on CIBMTR's published studies, beside Cox and a random survival forest on the same folds.

uv pip install -c constraints.txt -e '.[bench]'; REFERENCE_DATA=DIR python bench/registry.py
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import DATA, Measured, outcomes_of, peer, print_table, run
from peers import TIMES

from hct.cohort import Outcomes
from hct.evaluation import integrated_brier
from hct.metrics import concordance

FOLDER = DATA / "registry"
FEW_VALUES = 20  # the peers take a column with no more values as categories
LARGE = 1000  # patients


@dataclass(frozen=True)
class Trial:
    name: str
    ours: Measured
    outcomes: Outcomes
    cox: Measured
    forest: Measured

    def concordance(self, model: Measured) -> float:
        return concordance(self.outcomes, model.oof["prediction"].to_numpy(float))


@dataclass(frozen=True)
class Endpoint:
    """One outcome of one study."""

    study: str
    columns: dict[str, str]  # the study's entry in studies.json
    time: str
    event: str

    @property
    def name(self) -> str:
        return f"{self.study}, {'overall' if self.event == self.columns['event'] else 'event-free'}"

    def table(self) -> pd.DataFrame:
        return pd.read_csv(FOLDER / f"{self.study}.csv", dtype={self.columns["id"]: "str"})

    def run(self, *, release: bool = False) -> Measured:
        roles = {"id": self.columns["id"], "time": self.time, "event": self.event, "group": self.columns["group"]}
        options = [part for role, column in roles.items() for part in (f"--{role}-column", column)]
        unknown = [f"{self.event}=99", *(f"{self.time}={at!r}" for at in set(self.table()[self.time]) if at < 0)]
        options += [part for code in unknown for part in ("--missing", code)]
        options += ["--train", FOLDER / f"{self.study}.csv", "--features", self.columns["features"]]
        return run(f"{self.study}-{self.event}", *options, release=release)


def endpoints() -> Iterator[Endpoint]:
    for name, study in json.loads((FOLDER / "studies.json").read_text()).items():
        yield Endpoint(name, study, study["time"], study["event"])
        if {"dfs", "intxrel"} <= set(pd.read_csv(FOLDER / f"{name}.csv", nrows=0)):
            yield Endpoint(name, study, "intxrel", "dfs")


def trial(endpoint: Endpoint) -> Trial:
    ours, study, name = endpoint.run(), endpoint.columns, f"{endpoint.study}-{endpoint.event}"
    kept = endpoint.table().set_index(study["id"]).loc[ours.oof[study["id"]]].reset_index()
    features, outcomes = kept[study["features"].split(",")], outcomes_of(kept, endpoint.time, endpoint.event)
    features = features.astype({column: "str" for column in features if features[column].nunique() <= FEW_VALUES})
    cox, forest = (peer(model, name, features, outcomes, ours.oof["fold"]) for model in ("cox", "forest"))
    return Trial(endpoint.name, ours, outcomes, cox, forest)


def row(one: Trial) -> tuple[object, ...]:
    ours, cox, forest = (one.concordance(model) for model in (one.ours, one.cox, one.forest))
    overall = one.ours.scores.cross_validation.overall
    brier = overall.integrated_brier.value / integrated_brier(one.outcomes, TIMES, one.cox.oof.to_numpy()[:, :-1])
    ratio = next(at.observed_over_expected.value for at in overall.horizons if at.horizon == 12)
    figures = (f"{ours - cox:+.4f}", f"{brier - 1:+.2%}", f"{ratio:.3f}", round(one.ours.seconds))
    return one.name, f"{len(one.outcomes):,}", ours, cox, forest, *figures


def main() -> None:
    done = list(map(trial, endpoints()))
    header = ("Study", "Patients", "hct-job", "Cox", "Forest", "Minus Cox", "Brier against Cox", "O/E", "Seconds")
    print_table(header, map(row, done))
    gains = [one.concordance(one.ours) - one.concordance(one.cox) for one in done if len(one.outcomes) >= LARGE]
    print(f"\nOver Cox, from {LARGE:,} patients: {np.mean(gains):+.4f} on average, {min(gains):+.4f} at least.")


if __name__ == "__main__":
    main()
