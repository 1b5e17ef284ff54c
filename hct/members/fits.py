"""The finished fits of a cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats, Ints
from hct.members.fitting import FitKey, FitResult, FoldData
from hct.members.member import Member


@dataclass(frozen=True)
class Fits:
    members: Sequence[Member]
    folds: Ints  # each patient's
    data: Sequence[FoldData]  # by fold
    results: Mapping[FitKey, FitResult]

    def of(self, member: Member, fold: int | None = None) -> list[FitResult]:
        """In a fixed order, so that sums do not depend on which fit finished first."""
        keys = sorted(key for key in self.results if key.member == member.name and fold in (None, key.fold))
        return [self.results[key] for key in keys]

    def mean(self, part: Callable[[FitResult], Floats], fold: int) -> dict[str, Floats]:
        """Each member's mean over its repeats in one fold."""
        return {one.name: np.mean([part(fit) for fit in self.of(one, fold)], axis=0) for one in self.members}

    def out_of_fold(self) -> dict[str, Floats]:
        """Each member's prediction for each patient, from the fits that did not see that patient."""
        predictions = {member.name: np.empty(len(self.folds)) for member in self.members}
        for fold in range(self.folds.max() + 1):
            for name, values in self.mean(lambda fit: fit.held_out, fold).items():
                predictions[name][self.folds == fold] = values
        return predictions
