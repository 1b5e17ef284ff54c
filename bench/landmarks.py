"""The updated prognosis beside the day-0 model and landmark Cox: overall survival over the 24 months after each day.

    python -m bench.landmarks DATA [STUDY ...]

The run has the landmarks 100d and 1y. Landmark Cox for day 150 comes from a second run on the same folds.
"""

import json
import logging
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from hct.cohort import Cohort, Outcomes
from hct.cohort.horizons import horizon_of
from hct.cohort.parsing import parse_cohort
from hct.cohort.splits import stratified_folds
from hct.evaluation import observed_risk
from hct.members.fitting import fit_here
from hct.metrics import concordance
from hct.options import MethodOptions, StudyOptions
from hct.presets import make_spec
from hct.tracks import Trained, plan_tracks
from hct.training import train
from job.tables import read_table

DAYS = ("100d", "150d", "1y")
EBMT4 = {
    "features": "year,agecl,proph,match",
    "history": ["death=srv:srv.s", "relapse=rel:rel.s", "recovery=rec:rec.s", "adverse_event=ae:ae.s"],
    "outcome": "death",
    "time_unit": "days",
}


def cohort_of(data: Path, study: str, landmarks: str) -> Cohort:
    if study == "ebmt4":
        return parse_cohort(read_table(str(data / "public/ebmt4.RData")), StudyOptions(**EBMT4, landmarks=landmarks))
    about = json.loads((data / "registry/studies.json").read_text())[study]
    columns = {"id_column": about["id"], "group_column": about["group"], "features": about["features"]}
    options = StudyOptions(**columns, outcome="death", landmarks=landmarks)
    return parse_cohort(read_table(str(data / f"registry/{study}.csv")), options)


def held_out(trained: Trained, cohort: Cohort, folds: np.ndarray, day: float, until: float) -> np.ndarray:
    """[2, patients]: the risk score, and the risk by `until`."""
    found = np.empty((2, len(cohort)))
    for fold in np.unique(folds):
        forecast = trained.without(fold).forecast(cohort.patients.take(folds == fold).on(day), [until])
        found[:, folds == fold] = forecast.risks[:, 0], forecast.probabilities[:, 1, 0]
    return found


def over_expected(cohort: Cohort, risk: np.ndarray, until: float, rows: np.ndarray) -> str:
    observed, expected = observed_risk(cohort, until, rows=rows), risk[rows].mean()
    if observed is None or observed.low is None:
        return f"too few ({rows.sum()})"
    return f"{observed.value / expected:.2f} ({observed.low / expected:.2f} to {observed.high / expected:.2f})"


def measure(data: Path, study: str) -> list[float]:
    """Prints the study's rows, and gives its gains over landmark Cox."""
    seconds = []
    for landmarks in ("", "", "100d,1y"):  # the first run loads the libraries
        cohort, started = cohort_of(data, study, landmarks), time.process_time()
        spec = make_spec(MethodOptions()).for_cohort(cohort)
        folds = stratified_folds(cohort, spec.folds, spec.seed)
        results = train(cohort, spec, folds)
        seconds.append(time.process_time() - started)
    unit, gains = cohort.study.time_unit, []
    for name, track in zip(DAYS, plan_tracks(cohort_of(data, study, ",".join(DAYS)), spec, folds)[2:], strict=True):
        day, parts = horizon_of(name, unit).time, track.data()
        until, alive = day + horizon_of("24m", unit).time, cohort.outcomes.time > day
        at_risk = cohort.take(alive)
        updated, cox = (
            held_out(one, at_risk, folds[alive], day, until)
            for one in (results.trained[1], track.finish(parts, fit_here(track.fits(), parts)))
        )
        ends = at_risk.outcomes
        window = Outcomes(ends.time.clip(max=until), ends.event & (ends.time <= until))
        scores = [concordance(window, risk) for risk in (results.cross_fitted.risk()[alive], cox[0], updated[0])]
        relapsed = at_risk.patients.history.events["relapse"].status(day) == 1
        ratios = [
            over_expected(replace(at_risk, clusters=None), updated[1], until, rows) for rows in (alive[alive], relapsed)
        ]
        gains.append(scores[2] - scores[1])
        print(f"| {study} | {name} | {' | '.join(f'{one:.4f}' for one in scores)} | {' | '.join(ratios)} |", flush=True)
    print(f"{study}: the run takes {seconds[2] / seconds[1]:.1f} times the CPU time of one without landmarks.")
    return gains


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Study | Day | Day 0 | Landmark Cox | Updated | Observed/expected | After relapse |")
    gains = [
        gain for name in sys.argv[2:] or ("CK1803", "HS1502", "ebmt4") for gain in measure(Path(sys.argv[1]), name)
    ]
    print(f"Over landmark Cox: {np.mean(gains):+.4f} on average, and {min(gains):+.4f} at least.")
