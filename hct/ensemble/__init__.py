"""From the members' predictions to a risk score and probabilities."""

from hct.ensemble.blend import Predictions
from hct.ensemble.combiner import Combiner, fit_combiner
from hct.ensemble.crossfit import CrossFitted, OutOfFold
from hct.ensemble.ensemble import Ensemble

__all__ = ["Combiner", "CrossFitted", "Ensemble", "OutOfFold", "Predictions", "fit_combiner"]
