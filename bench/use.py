"""A model in use: the calculator, centres, recalibration and pruning.

REFERENCE_DATA=DIR python bench/use.py [NAME ...]

The names are those of `BENCHMARKS`; without any, all are run.
"""

import json
import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch
from urllib.request import urlopen

import numpy as np
import pandas as pd
from browser import new_tab
from harness import DATA, WORK, Measured, print_table, run

from hct.bundle import Bundle
from hct.cohort import Cohort
from hct.cohort.parsing import Table, parse_external
from hct.members import Member
from hct.recalibration import recalibrate
from hct.results import validate_externally
from hct.training import train
from job import load_model
from job.store import storage
from job.store.pruning import prune
from tests.job.store.folders import night
from tests.registries import registry_cohort, registry_table
from tests.runs import serving
from tests.training import spec_of, train_on

STUDIES = json.loads((DATA / "registry/studies.json").read_text())
COX = Member(name="cox", learner="cox", target="cox")

Rows = Iterator[tuple[str, str]]


def study_run(name: str, suffix: str = "", *more: object) -> Measured:
    study = STUDIES[name]
    columns = ["--id-column", study["id"], "--group-column", study["group"], "--features", study["features"]]
    return run(f"use-{name}{suffix}", "--train", DATA / f"registry/{name}.csv", "--outcome", "death", *columns, *more)


def calculator() -> Rows:
    folder = study_run("CK1803", "-all", "--outcome", "all", "--landmarks", "100d,1y").run
    model, table = load_model(folder), pd.read_csv(DATA / "registry/CK1803.csv", nrows=20)
    names = [feature.name for feature in model.bundle.study.features]
    filled = {f"a{place}": str(table[name][0]).removesuffix(".0") for place, name in enumerate(names)}
    cases = {  # each adds to the one before
        "with every other field skipped": {},
        "the same on day 150, with every event unknown": {"day": "150"},
        "the same with a second scenario": {"compare": True, "second-had0": "yes", "second-onset0": "90"},
        "with every field filled, on day 0": filled | {"day": "", "compare": False},
        "the same on day 150": {"day": "150"},
        "until the drivers have followed the answer": {"explain": True},
    }
    with serving(folder, WORK) as url, new_tab() as tab:
        tab.show(url)
        for what, more in cases.items():
            tab.fill(more)
            seconds = []
            for age in range(52, 73):
                started = time.perf_counter()
                tab.fill({f"a{names.index('age')}": str(age)})
                seconds.append(time.perf_counter() - started)
            assert tab.value("document.getElementById('figures') !== null"), what
            yield f"Calculator, a change: {what}", f"{1000 * statistics.median(seconds):.0f} ms"

        def ask(row: dict[str, object]) -> float:
            with urlopen(f"{url}predict", json.dumps({"patients": [row]}).encode()) as answer:
                return json.load(answer)["predictions"][0]["event_free_12"]

        with ThreadPoolExecutor(20) as clients:
            started = time.perf_counter()
            answers = list(clients.map(ask, json.loads(table.to_json(orient="records"))))
        seconds, right = time.perf_counter() - started, np.isclose(answers, model.predict(table)["event_free_12"])
        yield "20 clients at once", f"{right.sum()} right answers in {seconds:.1f} s"


def centres() -> Rows:
    """Cox's model is trained by centre on each of 20 registries of 150, with unequal case mix and follow-up."""
    flagged, found = [], []
    for seed in range(20):
        sizes = np.append(100, np.random.default_rng(seed).integers(15, 150, 149))
        ratios = np.append(2.0, np.ones(149))[:, None]
        cohort = registry_cohort(registry_table(sizes, seed, ratios, unequal=True))
        folds = pd.factorize(cohort.centres)[0] % 5
        results = train(cohort, spec_of([COX], folds=5).for_cohort(cohort), folds)
        first, *others = results.cross_validation.centres[1].centres
        found += [first.verdict == "higher risk"] * bool(first.verdict)
        flagged += [one.verdict != "as expected" for one in others if one.verdict]
    yield "Centres that do not differ and are flagged", f"{np.mean(flagged):.1%} of {len(flagged):,}"
    yield "Centres of 100 patients with a doubled hazard that are found", f"{sum(found)} of {len(found)}"
    plain, by_centre = study_run("RT1802"), study_run("RT1802", "-centres", "--centre-column", "pseudoccn")
    yield "`RT1802` with `--centre-column`, time added", f"{by_centre.seconds / plain.seconds - 1:+.0%}"


def at_a_year(bundle: Bundle, cohort: Cohort) -> tuple[float, float]:
    """Observed over expected, and the Brier score."""
    overall = validate_externally(bundle, cohort).main.evaluations[0].overall
    at = next(one for one in overall.horizons if one.horizon == 12)
    return at.observed_over_expected.value, at.brier.value


def recalibration() -> Rows:
    bundle = train_on(registry_cohort(registry_table([4_000], 0)), [COX]).bundle
    for what, ratio in (("A doubled hazard", 2), ("The same hazard", 1)):
        further = registry_cohort(registry_table([20_000], 999, ratio))
        local = (registry_cohort(registry_table([300], seed, ratio)) for seed in range(1, 41))
        after = np.mean([at_a_year(recalibrate(bundle, one, "").bundle, further) for one in local], axis=0)
        yield f"{what}, 300 patients, mean of 40", _change(at_a_year(bundle, further), after)
    for name in ("CK1803", "RT1802"):
        bundle = load_model(study_run(name, "-earlier", "--where", "yeartx<=2015").run).bundle
        table, study = pd.read_csv(DATA / f"registry/{name}.csv"), bundle.study.model_copy(update={"where": ()})
        one, next_ = (parse_external(Table.from_frame(table[table["yeartx"] == year]), study) for year in (2016, 2017))
        after = at_a_year(recalibrate(bundle, one, "").bundle, next_)
        yield f"`{name}`, recalibrated on 2016, in 2017", _change(at_a_year(bundle, next_), after)


def _change(before: tuple[float, float], after: tuple[float, float]) -> str:
    return f"Observed over expected {before[0]:.2f} to {after[0]:.2f}; Brier score {after[1] / before[1] - 1:+.2%}"


def pruning() -> Rows:
    seconds = []
    for count in (50, 500):
        with tempfile.TemporaryDirectory() as output:
            for number in range(count):
                night(output, f"run{number}")
            started = time.perf_counter()
            list(prune(output, 1))
            seconds.append(time.perf_counter() - started)
            for number in range(count):  # as a bucket that keeps empty folders
                Path(output, f"run{number}").mkdir(exist_ok=True)
            with patch.object(storage, "read_optional", wraps=storage.read_optional) as reads:
                list(prune(output, 1))
        yield f"Pruning {count} runs, and the reads of the next `prune`", f"{seconds[-1]:.2f} s, {reads.call_count}"
    yield "Ten times the runs, times as long", f"{seconds[1] / seconds[0]:.1f}"


BENCHMARKS = {one.__name__: one for one in (calculator, centres, recalibration, pruning)}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_table(("", "Measured"), (row for name in sys.argv[1:] or BENCHMARKS for row in BENCHMARKS[name]()))
