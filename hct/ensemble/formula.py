"""The risk formula of the 4th place solution: a patient's expected rank."""

import numpy as np
import pandas as pd

from hct.arrays import Floats, Texts
from hct.record import Record


def expected_rank(p: Floats, r: Floats, s0: Floats | float) -> Floats:
    """Event-free patients, a share s0, tie at the bottom; the others lie above them in order of timing r."""
    return (1 - p) * s0 / 2 + p * (s0 + (1 - s0) * r)


class Formula(Record):
    """s0, the mean of 1 - p in the training cohort. It is never taken from the file being scored."""

    by_group: dict[str, float]
    overall: float  # for a group that training did not see

    def risk(self, p: Floats, r: Floats, groups: Texts) -> Floats:
        codes, names = pd.factorize(groups)
        return expected_rank(p, r, np.array([self.by_group.get(name, self.overall) for name in names])[codes])


def fit_formula(p: Floats, groups: Texts) -> Formula:
    codes, names = pd.factorize(groups, sort=True)
    means = np.bincount(codes, 1 - p) / np.bincount(codes)
    return Formula(by_group=dict(zip(names, means.tolist(), strict=True)), overall=float(1 - p.mean()))
