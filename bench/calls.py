"""Calls that are timed inside one process. They use only what every release has.

python bench/calls.py NAME [ARGUMENT ...]    writes the seconds to seconds.json
"""

import json
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from hct import SurvivalEnsemble
from hct.cohort import Outcomes
from hct.evaluation import evaluate, evaluation_times
from hct.synthetic import TRUE_FEATURES, synthetic_table
from job import load_model


def timed(call: Callable[[], object], repeat: int = 1) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=repeat))


def one_patient(run: str, table: str) -> float:
    model, patient = load_model(run), pd.read_csv(table, nrows=1)
    return timed(lambda: model.predict(patient), 21)


def evaluation() -> float:
    """Of 30,000 patients, with 6 causes, 100 groups and 12 horizons."""
    rng, horizons = np.random.default_rng(0), tuple(np.arange(3.0, 39, 3))
    risks, groups = rng.normal(size=(6, 30_000)), rng.integers(100, size=30_000).astype(str).astype(object)
    ends = np.vstack([rng.uniform(6, 120, 30_000), rng.exponential(200 * np.exp(-risks / 2))])
    outcomes = Outcomes(ends.min(axis=0), ends.argmin(axis=0) > 0, ends.argmin(axis=0))
    times = evaluation_times(outcomes, horizons)

    def every_cause() -> None:
        for cause, risk in enumerate(risks, 1):
            free = np.exp(-np.outer(np.exp(risk / 2), times) / 300)
            evaluate(outcomes, groups, risk, times, free, horizons, None, 0, cause=cause)

    return timed(every_cause)


def own_times(patients: str) -> float:
    """Each patient's curve, called at their own time."""
    table = synthetic_table(2_000, seed=0)
    X, y = table[list(TRUE_FEATURES)], pd.DataFrame({"event": table["efs"], "duration": table["efs_time"]})
    model, rows = SurvivalEnsemble("fast", folds=3).fit(X, y), int(patients)
    times = y["duration"].clip(upper=60)[:rows]
    return timed(lambda: [at(time) for at, time in zip(model.predict_survival_function(X[:rows]), times, strict=True)])


if __name__ == "__main__":
    call = {one.__name__: one for one in (one_patient, evaluation, own_times)}[sys.argv[1]]
    Path("seconds.json").write_text(json.dumps(call(*sys.argv[2:])))
