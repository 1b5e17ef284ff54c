"""The gate on real registries: how often it holds a sound night, and whether it holds each damaged export.

The options go to `hct-job run`, as in `python bench/nights.py --preset fast --folds 3 --outcome all`. Before them, the
word `damaged` or the names of studies choose a part.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, JOB, WORK, print_table

from job.errors import HELD
from job.store.decisions import read_journal

NIGHTS = 20  # after the first, which has no run to be compared with
CORRECTED = 0.003  # of each feature's values, on each night
STUDIES = json.loads((DATA / "registry/studies.json").read_text())
PARTS = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
OPTIONS = sys.argv[1 + len(PARTS) :]
HAS_HISTORY = any(word.startswith("--outcome") for word in OPTIONS)
TIMES = {  # a flag -> the names that its time has
    "dead": ["intxsurv"],
    "rel": ["intxrel"],
    "agvhd24": ["intxagvhd24", "intxagvhd"],
    **{flag: [f"intx{flag}"] for flag in ("agvhd34", "cgvhd", "anc", "platelet")},
}


def registry(name: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns that a run reads, and the time of each flag among them."""
    table, study = pd.read_csv(DATA / f"registry/{name}.csv"), STUDIES[name]
    flags = table.columns.intersection(list(TIMES) if HAS_HISTORY else ["dead"])
    events = {flag: time for flag in flags for time in TIMES[flag] if time in table}
    return table[[study["id"], *events, *events.values(), *study["features"].split(",")]], events


def night(name: str, output: Path, table: pd.DataFrame, *more: str) -> str:
    """The first reason to hold it, or nothing."""
    study, train = STUDIES[name], output.with_suffix(".parquet")
    output.parent.mkdir(parents=True, exist_ok=True)
    table.to_parquet(train, index=False)
    roles = ("id", "group") if HAS_HISTORY else ("id", "group", "time", "event")
    columns = [f"--{role}-column={study[role]}" for role in roles]
    words = ["run", "--local", f"--train={train}", f"--output={output}", "--keep=1", f"--features={study['features']}"]
    done = subprocess.run([*JOB, *words, *columns, *more, *OPTIONS], capture_output=True, text=True)
    if done.returncode == HELD:
        return read_journal(str(output)).of_kind("held")[-1].reasons[0]
    return f"Refused. {done.stderr.splitlines()[-1]}" if done.returncode else ""


def exports(name: str) -> Iterator[pd.DataFrame]:
    """The registry as it stood on 21 evenly spaced days, up to a year after its last transplant."""
    table, events = registry(name)
    rng = np.random.default_rng(0)
    transplanted = table["yeartx"] + rng.random(len(table))
    for today in np.linspace(transplanted.quantile(0.5), transplanted.max() + 1, NIGHTS + 1):
        for column in set(STUDIES[name]["features"].split(",")) - {"yeartx"}:
            table[column] = table[column].mask(rng.random(len(table)) < CORRECTED, rng.permutation(table[column]))
        followed, seen = (today - transplanted) * 12, table.copy()
        for flag, time in events.items():
            seen.loc[(seen[time] > followed) & (seen[flag] == 1), flag] = 0
            seen[time] = seen[time].clip(upper=followed)
        yield seen[followed > 0]


def sound(name: str) -> tuple[object, ...]:
    tables = list(exports(name))
    reasons = list(filter(None, (night(name, WORK / "nights" / name, table) for table in tables)))
    return name, f"{len(tables[0]):,} to {len(tables[-1]):,}", f"{len(reasons)} of {NIGHTS}", " ".join(reasons)


def damaged() -> Iterator[tuple[object, ...]]:
    """RT1802 up to 2016 is live. Each export is the whole study, with one fault."""
    whole, _ = registry("RT1802")
    rng = np.random.default_rng(0)
    live = WORK / "nights" / "live"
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
    if HAS_HISTORY:
        relapse = whole["rel"]
        cases["A blank for every relapse of 0"] = (whole.assign(rel=relapse.mask(relapse == 0)),)
        cases["The new year's relapses lost"] = (whole.assign(rel=relapse.mask(is_new & (relapse == 1), 0)),)
    for number, (fault, arguments) in enumerate(cases.items()):
        output = shutil.copytree(live, live.with_name(f"damaged-{number}"))
        if "folder" in fault:
            shutil.rmtree(output / read_journal(str(output)).pointer)
        yield fault, night("RT1802", output, *arguments) or "It went live."


if __name__ == "__main__":
    shutil.rmtree(WORK / "nights", ignore_errors=True)
    parts = PARTS or ["damaged", "CK1803", "RT1802"]
    if "damaged" in parts:
        print_table(["Export", "Why it was held"], damaged())
    print_table(["Table", "Rows", "Nights held", "Reasons"], (sound(name) for name in parts if name != "damaged"))
