"""The direct model: one outcome, predicted at the transplant."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats
from hct.cohort import Patients
from hct.ensemble import Ensemble, Predictions
from hct.models.protocol import Forecast


@dataclass(frozen=True)
class Direct:
    ensemble: Ensemble

    def forecast(self, members: Predictions, patients: Patients, times: Floats) -> Forecast:
        ensemble = self.ensemble
        groups = patients.groups
        risks = [ensemble.risk(members, groups, cause) for cause in range(1, len(ensemble.causes) + 1)]
        return Forecast(np.column_stack(risks), ensemble.probabilities(members, groups, times, extrapolate=True))
