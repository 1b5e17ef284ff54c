"""Permutation importance of the whole ensemble, by original column, on held-out rows.

Each fit predicts some of its held-out rows again with one column shuffled among them. The ensemble's risk for
those probes then needs only the combiner, and no model is loaded twice.
"""

from collections.abc import Sequence

import numpy as np

from hct.arrays import Floats
from hct.cohort import Outcomes
from hct.members.probes import Probes
from hct.metrics import concordance
from hct.record import Record


class Importance(Record):
    feature: str
    concordance_drop: float | None  # pooled concordance lost when the column is shuffled
    risk_change: float  # mean absolute change of the risk score, in its standard deviations


def shuffled_risks(probes: Probes, features: int, held_out_risk: Floats, probe_risk: Floats) -> Floats:
    """[sample, features]: each drawn patient's risk with each column shuffled."""
    risks = np.repeat(held_out_risk[probes.sample, None], features, axis=1)
    risks[probes.position, probes.feature] = probe_risk
    return risks


def importances(features: Sequence[str], outcomes: Outcomes, risk: Floats, shuffled: Floats) -> tuple[Importance, ...]:
    """The most important column first."""
    intact = concordance(outcomes, risk)
    spread = risk.std() or 1.0
    found = []
    for feature, column in zip(features, shuffled.T, strict=True):
        broken = concordance(outcomes, column)
        drop = None if intact is None or broken is None else intact - broken
        found.append(Importance(feature=feature, concordance_drop=drop, risk_change=abs(column - risk).mean() / spread))
    return tuple(sorted(found, key=lambda one: (-(one.concordance_drop or 0), -one.risk_change)))
