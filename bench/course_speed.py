"""The time and memory of predictions with the course model. Run `course.py DS1302` first.

    python bench/course_speed.py

RSCRIPT names an Rscript with the package survival, for the comparison with its multi-state `coxph`.
"""

import logging
import os
import subprocess
import time

import numpy as np
import pandas as pd
from course_studies import LANDMARKS, prepared
from harness import WORK, print_table, python, run

from hct.synthetic import TRUE_FEATURES, history_table
from job import load_model

ROWS = 100_000
# Relapse, death without it and death after it, each with its own effects of the features. It gives ms for one patient.
R_PROGRAM = """
library(survival); arguments <- commandArgs(TRUE); d <- read.csv(arguments[1]); ill <- d$had_relapse == 1
end <- d$intx_death + 0.002
first <- cbind(d, t0 = 0, t1 = ifelse(ill, d$intx_relapse + 0.001, end), to = ifelse(ill, 1, 2 * d$had_death))
second <- cbind(d, t0 = d$intx_relapse + 0.001, t1 = end, to = 3 * d$had_death)[ill, ]
formula <- as.formula(paste("Surv(t0, t1, factor(to, 0:3)) ~", gsub(",", "+", arguments[2])))
fit <- coxph(formula, rbind(first, second), id = ID)
seconds <- function(row) system.time(survfit(fit, newdata = d[row, ], se.fit = FALSE))[["elapsed"]]
cat(1000 * median(sapply(1:9, seconds)))
"""


def predict(name: str, model: object, table: pd.DataFrame, *options: str) -> tuple[str, float, float]:
    path = WORK / f"{name}.parquet"
    table.assign(ID=np.arange(len(table))).to_parquet(path)
    words = ["predict", "--run", model, "--input", path, "--output", "predictions.parquet", *options]
    measured = python(name, "-m", "job", *words, memory=True)
    return name, measured.seconds, measured.gigabytes


def twelve_events() -> tuple[object, pd.DataFrame]:
    """A run whose history has twelve events beside death, and patients of whose history nothing is known."""
    table, rng, path = history_table(3_000, seed=0), np.random.default_rng(0), WORK / "twelve.csv"
    onsets = {f"event{number}": rng.exponential(20, len(table)) for number in range(9)}
    table.assign(**{name: np.where(own < table.intxsurv, own, np.nan) for name, own in onsets.items()}).to_csv(
        path, index=False
    )
    history = [word for name in onsets for word in ("--history", f"{name}={name}")]
    trained = run("course-twelve", "--train", path, "--features", ",".join(TRUE_FEATURES), "--outcome", "all", *history)
    return trained.run, history_table(ROWS, seed=1)[list(TRUE_FEATURES)]


def main() -> None:
    study = prepared("DS1302")
    trained = run("course-DS1302", *study.options, "--outcome", "all", "--landmarks", LANDMARKS).run
    table, rng = pd.read_csv(study.table), np.random.default_rng(0)
    many = table.sample(ROWS, replace=True, random_state=0)
    many["day"] = many.intx_death.clip(upper=24) * rng.uniform(0, 0.95, ROWS)
    twelve, unknown = twelve_events()
    rows = [
        predict("course-own-days", trained, many, "--at-column", "day"),
        predict("course-twelve-unknown", twelve, unknown, "--at", "6m"),
        predict("course-twelve-explained", twelve, unknown[:100], "--at", "6m", "--explain"),
    ]
    print_table(["Command", "Seconds", "GB"], rows)
    model, seconds = load_model(trained), []
    for row in range(30):
        started = time.perf_counter()
        model.predict(table[row : row + 1])
        seconds.append(time.perf_counter() - started)
    print(f"\nOne patient from a loaded model: {1000 * np.median(seconds):.1f} ms.")
    if rscript := os.environ.get("RSCRIPT"):
        (script := WORK / "one_patient.R").write_text(R_PROGRAM)
        print(f"R's survfit: {subprocess.check_output([rscript, script, study.table, study.features], text=True)} ms.")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
