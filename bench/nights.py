"""The gate on real registries: how often it holds a sound night, and whether it holds each damaged export.

The arguments go to `hct-job run`, as in `python bench/nights.py --preset fast --folds 3`.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, JOB, WORK, print_table

from job.errors import HELD
from job.store.decisions import read_history

NIGHTS = 20  # after the first, which has no run to be compared with
CORRECTED = 0.003  # of each feature's values, on each night
STUDIES = json.loads((DATA / "registry/studies.json").read_text())


def night(name: str, output: Path, table: pd.DataFrame, *more: str) -> str:
    """The first reason to hold it, or nothing."""
    study, train = STUDIES[name], output.with_suffix(".parquet")
    output.parent.mkdir(parents=True, exist_ok=True)
    table.to_parquet(train, index=False)
    columns = [f"--{role}-column={study[role]}" for role in ("id", "time", "event", "group")]
    words = ["run", "--local", f"--train={train}", f"--output={output}", "--keep=1", f"--features={study['features']}"]
    done = subprocess.run([*JOB, *words, *columns, *more, *sys.argv[1:]], capture_output=True, text=True)
    if done.returncode == HELD:
        return read_history(str(output)).of_kind("held")[-1].reasons[0]
    return f"Refused. {done.stderr.splitlines()[-1]}" if done.returncode else ""


def exports(name: str) -> Iterator[pd.DataFrame]:
    """The registry as it stood on 21 evenly spaced days, up to a year after its last transplant."""
    table, rng = pd.read_csv(DATA / f"registry/{name}.csv"), np.random.default_rng(0)
    transplanted = table["yeartx"] + rng.random(len(table))
    for today in np.linspace(transplanted.quantile(0.5), transplanted.max() + 1, NIGHTS + 1):
        for column in set(STUDIES[name]["features"].split(",")) - {"yeartx"}:
            table[column] = table[column].mask(rng.random(len(table)) < CORRECTED, rng.permutation(table[column]))
        followed, seen = (today - transplanted) * 12, table.copy()
        for time, flags in (("intxsurv", ["dead"]), ("intxrel", ["rel", "trm", "dfs"])):
            seen.loc[seen[time] > followed, flags] = 0
            seen[time] = seen[time].clip(upper=followed)
        columns = [STUDIES[name]["id"], "intxsurv", "dead", *STUDIES[name]["features"].split(",")]
        yield seen.loc[followed > 0, columns]


def sound(name: str) -> tuple[object, ...]:
    tables = list(exports(name))
    reasons = list(filter(None, (night(name, WORK / "nights" / name, table) for table in tables)))
    return name, f"{len(tables[0]):,} to {len(tables[-1]):,}", f"{len(reasons)} of {NIGHTS}", " ".join(reasons)


def damaged() -> Iterator[tuple[object, ...]]:
    """RT1802 up to 2016 is live. Each export is the whole study, with one fault."""
    whole, rng, live = pd.read_csv(DATA / "registry/RT1802.csv"), np.random.default_rng(0), WORK / "nights" / "live"
    whole = whole.drop(columns=["rel", "trm", "dfs", "intxrel"])
    night(
        "RT1802",
        live,
        whole[whole["yeartx"] < 2017].assign(drigp=lambda own: own["drigp"].mask(own.index % 5 == 0, 99)),
    )
    chance, is_new = rng.random(len(whole)), whole["yeartx"] == 2017

    def recoded(column: str, codes: dict[int, int]) -> pd.DataFrame:
        return whole.assign(**{column: whole[column].replace(codes)})

    def alive(rows: pd.Series) -> pd.DataFrame:
        return whole.assign(dead=whole["dead"].mask(rows, 0))

    cases = {
        "Sound: a new year, and unknown risks filled in": (whole,),
        "The comorbidity codes reversed": (recoded("hctcigp", {code: 5 - code for code in range(6)}),),
        "Two risk codes swapped": (recoded("drigp", {1: 4, 4: 1}),),
        "The Karnofsky codes swapped": (recoded("karnofcat", {1: 2, 2: 1}),),
        "One feature shuffled": (whole.assign(agegp=rng.permutation(whole["agegp"])),),
        "A fifth of the deaths lost": (alive(chance < 0.2),),
        "18% of the rows lost": (whole[chance > 0.18],),
        "All deaths after 24 months lost": (alive(whole["intxsurv"] > 24),),
        "Half of the new year's deaths missing": (alive(is_new & (chance < 0.5)),),
        "Race all unknown": (whole.assign(racegp=99),),
        "Two races swapped": (recoded("racegp", {2: 3, 3: 2}),),
        "Only the largest race left": (whole[whole["racegp"] == 1],),
        "A fifth of the deaths lost, with another --where": (alive(chance < 0.2), "--where=yeartx>=2014"),
        "The live run's folder deleted": (alive(chance < 0.2),),
    }
    for number, (fault, arguments) in enumerate(cases.items()):
        output = shutil.copytree(live, live.with_name(f"damaged-{number}"))
        if "folder" in fault:
            shutil.rmtree(output / read_history(str(output)).pointer)
        yield fault, night("RT1802", output, *arguments) or "It went live."


if __name__ == "__main__":
    shutil.rmtree(WORK / "nights", ignore_errors=True)
    print_table(["Export", "Why it was held"], damaged())
    print_table(["Table", "Rows", "Nights held", "Reasons"], map(sound, ("CK1803", "RT1802")))
