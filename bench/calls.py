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
from hct.cohort.conventions import KNOWN_FEATURES
from hct.evaluation import evaluate, evaluation_times
from hct.synthetic import HISTORY, TRUE_FEATURES, synthetic_table


def timed(call: Callable[[], object], repeat: int = 1) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=repeat))


def estimator(parameters: str, *files: str) -> dict[str, float]:
    """The files hold the training, the external and the new patients, and then the measurements of each, if any."""
    model = SurvivalEnsemble(**json.loads(parameters))
    tables = [pd.read_csv(file, index_col="ID") for file in files]
    training, external, new = (_arguments(model, *tables[place::3]) for place in range(3))
    del new["y"]
    day = {"at": 5} if model.landmarks else {}
    has_outcomes = bool(getattr(model, "outcomes", ()))  # the release has none
    probabilities = model.predict_outcomes if has_outcomes else model.predict_survival_function
    external.pop("history", None)  # the release scores only the day of the transplant
    return {
        "`fit`": timed(lambda: model.fit(**training)),
        "`predict`": timed(lambda: model.predict(**new, **day), 3 if len(new["X"]) == 1 else 1),
        "`predict_outcomes`, or the survival function": timed(lambda: probabilities(**new, **day, times=[12, 24])),
        "`score`": timed(lambda: model.score(**external)),
    }


def _arguments(
    model: SurvivalEnsemble, table: pd.DataFrame, measurements: pd.DataFrame | None = None
) -> dict[str, pd.DataFrame]:
    y = pd.DataFrame({"event": table["dead"], "duration": table["intxsurv"]})
    arguments = {"X": table[list(KNOWN_FEATURES)], "y": y}
    if model.landmarks:
        columns = {name: both.split(":") for name, both in HISTORY.items() if name != "death"}
        onsets = {name: table[time].where(table[flag] == 1, np.inf) for name, (time, flag) in columns.items()}
        arguments["history"] = pd.DataFrame(onsets)
    if measurements is not None:
        arguments["measurements"] = measurements
    return arguments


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
    call = {one.__name__: one for one in (estimator, evaluation, own_times)}[sys.argv[1]]
    Path("seconds.json").write_text(json.dumps(call(*sys.argv[2:])))
