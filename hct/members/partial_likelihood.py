"""Cox's partial likelihood with Breslow's rule for ties, and the ridge regression that maximizes it.

SciPy's L-BFGS takes time in proportion to the table. lifelines' Newton steps grow with the square of its width.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from hct.arrays import Floats, Floats32
from hct.cohort import Outcomes
from hct.members.targets import Labels
from hct.metrics.cox import RiskSets


@dataclass(frozen=True)
class PartialLikelihood:
    sets: RiskSets
    event: Floats  # the weight of each patient's event; 0 if censored

    @staticmethod
    def of(labels: Labels, early: float = 0) -> "PartialLikelihood":
        """An event's weight is the number at risk to the power `early`.

        0 is Cox's own likelihood; 0.5 gives the weights of Tarone and Ware's test, and 1 those of Gehan's. Early
        events are in more comparable pairs, so they count for more in the concordance too. The weights are scaled to
        sum to the effective number of events.
        """
        sets = RiskSets(Outcomes(np.abs(labels.y), labels.event))
        weight = labels.event * np.append(0.0, sets.at_risk(np.ones(len(labels.y))))[sets.reached] ** early
        return PartialLikelihood(sets, labels.weight * weight * weight.sum() / (weight @ weight or 1))

    def expected(self, log_hazard: Floats) -> tuple[Floats, float]:
        """Each patient's expected number of events, and the log likelihood."""
        log_hazard = np.maximum(log_hazard - log_hazard.max(), -600)  # so that no risk set's sum underflows to 0
        hazard = np.exp(log_hazard)
        events = np.bincount(self.sets.reached, self.event)[1:]
        at_risk = self.sets.at_risk(hazard)
        expected = hazard * self.sets.while_at_risk(events / at_risk)
        return expected, float(self.event @ log_hazard - events @ np.log(at_risk))

    def fit(self, x: Floats32, variances: Floats, start: Floats | None = None) -> Floats:
        """The coefficients of greatest posterior density, for centred terms and normal priors of these variances."""
        # Each coefficient is measured in about its standard error, which takes far fewer steps.
        scale = (np.einsum("ij,ij->j", x, x) * self.event.mean() + 1 / variances) ** -0.5

        def loss(scaled: Floats) -> tuple[float, Floats]:
            coefficients = scaled * scale
            expected, log_likelihood = self.expected((x @ coefficients.astype(np.float32)).astype(np.float64))
            slope = coefficients / variances - (self.event - expected).astype(np.float32) @ x
            return float(coefficients**2 @ (0.5 / variances)) - log_likelihood, slope * scale

        first = np.zeros(len(scale)) if start is None else start / scale
        if not len(first):
            return first
        return np.asarray(
            scipy.optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options={"ftol": 1e-8}).x * scale
        )
