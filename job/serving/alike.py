"""What happened to the cross-validated patients whose prediction was like a new patient's."""

import io
from functools import cache

import pandas as pd

from hct.cohort import Horizon, Outcomes
from hct.disclosure import Disclosure
from hct.errors import InputError
from hct.evaluation import CalibrationBin, Estimate, calibration_bins
from hct.screening.ledger import CAUSE, ID, TIME
from job.predicting import Model
from job.store import runs

PATIENTS_PER_BIN = 100


class Alike:
    """The bins are fixed, and their figures rounded, so that no sequence of questions tells of a single patient."""

    def __init__(self, model: Model) -> None:
        self._study, manifest = model.bundle.study, runs.read_manifest(model.run)

        def read(name: str) -> pd.DataFrame | None:
            try:
                return pd.read_parquet(io.BytesIO(runs.read_output(model.run, manifest, name)))
            except InputError:  # an older run has none, and a shared one may have been stripped
                return None

        self._oof, self._later, self._ledger = read(runs.OOF), read(runs.LANDMARKS), read(runs.LEDGER)
        self._bins = cache(self._find_bins)

    def observed(self, risk: float, cause: int, horizon: Horizon, day: float | None) -> tuple[str, Estimate] | None:
        """How many they are, and their observed risk. On a later day, only at a landmark."""
        study, rule = self._study, Disclosure()
        landmark = next(
            (one.name for one in study.landmarks if day is not None and study.clock.is_same(one.time, day)), None
        )
        bins = self._bins(cause, horizon, landmark) if day is None or landmark else ()
        if not bins or (nearest := min(bins, key=lambda one: abs(one.expected - risk))).observed is None:
            return None
        seen, patients = nearest.observed, nearest.patients
        share = rule.risk(seen.value, nearest.events, patients)
        if share is None or seen.low is None or seen.high is None or abs(nearest.expected - risk) > 0.1:
            return None
        low, high = rule.rounded_risk(seen.low), rule.rounded_risk(seen.high)
        return rule.in_words(patients), Estimate(value=share, low=low, high=high)

    def _find_bins(self, cause: int, horizon: Horizon, landmark: str | None) -> tuple[CalibrationBin, ...]:
        rows = (
            self._oof if landmark is None or self._later is None else self._later[self._later["landmark"] == landmark]
        )
        if self._ledger is None or rows is None or (landmark and self._later is None):
            return ()
        ends = self._ledger.set_index(ID).loc[rows[self._study.id_column]]
        columns = self._study.probability_columns(horizon)
        free = 1 - rows[columns[cause]] if self._study.causes else rows[columns[0]]
        outcomes, count = Outcomes(ends[TIME], ends[CAUSE] > 0, ends[CAUSE]), min(10, len(rows) // PATIENTS_PER_BIN)
        return calibration_bins(outcomes, free.to_numpy(), horizon.time, count, cause=cause) if count > 1 else ()
