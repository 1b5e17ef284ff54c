"""The second stage, scored without leaks: each fold's ensemble is fitted on the other folds."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from hct.arrays import Bools, Floats, Ints, Rows
from hct.cohort import Cohort
from hct.ensemble.blend import Predictions
from hct.ensemble.combiner import Combiner, fit_combiner
from hct.ensemble.ensemble import Ensemble, fit_ensemble
from hct.members import Member
from hct.options import Method
from hct.threads import each


@dataclass(frozen=True)
class OutOfFold:
    """Each member's prediction for each patient, from the fits that did not see that patient."""

    cohort: Cohort
    folds: Ints
    predictions: Predictions
    seed: int

    def held(self) -> Iterator[Bools]:
        return (self.folds == fold for fold in range(self.folds.max() + 1))

    def of(self, rows: Rows) -> Predictions:
        return {name: values[rows] for name, values in self.predictions.items()}

    def combiners(self, members: Sequence[Member], method: Method, rows: Rows) -> dict[int, Combiner]:
        """By cause, for the causes that have members, and events among these rows."""
        outcomes = self.cohort.outcomes.take(rows)
        groups = self.cohort.patients.groups[rows]
        combiners = {}
        for cause in sorted({member.cause for member in members} & set(np.unique(outcomes.cause).tolist())):
            of_cause = [member for member in members if member.cause == cause]
            incidence = outcomes.subdistribution(cause)
            combiner = fit_combiner(of_cause, self.of(rows), incidence, groups, method, self.seed)
            # How the parts disagree tells which fold's fits made them. Where folds are centres, a calibration would
            # read a centre's own risk from that, and no new patient's prediction has such a mark.
            is_by_patient = self.cohort.study.cluster_column is None
            combiners[cause] = combiner.model_copy(update={"signals_parts": is_by_patient})
        return combiners

    def risk(self, members: Sequence[Member], method: Method) -> Floats:
        """The cross-fitted risk that some members of one cause give, without the cost of calibrating it."""
        risk = np.empty(len(self.cohort))

        def fill(held: Bools) -> None:
            (combiner,) = self.combiners(members, method, ~held).values()
            risk[held] = combiner.risk(self.of(held), self.cohort.patients.groups[held])

        each(fill, self.held())
        return risk

    def cross_fit(self, members: Sequence[Member], method: Method) -> "CrossFitted":
        parts = [*(~held for held in self.held()), np.ones(len(self.cohort), dtype=bool)]
        combined = partial(self.combiners, members, method)

        def calibrated(rows: Bools, combiners: dict[int, Combiner], start: Ensemble | None = None) -> Ensemble:
            outcomes = self.cohort.outcomes.take(rows)
            groups = self.cohort.patients.groups[rows]
            return fit_ensemble(combiners, self.of(rows), outcomes, groups, self.cohort.study.cause_count, start)

        # The other calibrations start from the first, so that one is fitted beside their combiners.
        with ThreadPoolExecutor(1) as beside:
            fitting_first = beside.submit(lambda: calibrated(parts[0], combined(parts[0])))
            later = list(zip(parts[1:], each(combined, parts[1:]), strict=True))
        first = fitting_first.result()
        *others, final = each(lambda part: calibrated(*part, start=first), later)
        return CrossFitted(self, by_fold=(first, *others), final=final)


@dataclass(frozen=True)
class CrossFitted:
    """Answers for the training patients, from ensembles that were fitted on none of their own fold."""

    oof: OutOfFold
    by_fold: tuple[Ensemble, ...]
    final: Ensemble  # fitted on all folds, for new patients

    def risk(self, cause: int = 1) -> Floats:
        risk = np.empty(len(self.oof.cohort))
        groups = self.oof.cohort.patients.groups
        for held, ensemble in zip(self.oof.held(), self.by_fold, strict=True):
            risk[held] = ensemble.risk(self.oof.of(held), groups[held], cause)
        return risk

    def probabilities(self, times: Sequence[float] | Floats) -> Floats:
        """[patients, 1 + causes, times]: the event-free probability, then each cause's cumulative incidence."""
        cohort = self.oof.cohort
        found = np.empty((len(cohort), 1 + cohort.study.cause_count, len(times)))
        for held, ensemble in zip(self.oof.held(), self.by_fold, strict=True):
            groups = cohort.patients.groups[held]
            found[held] = ensemble.probabilities(self.oof.of(held), groups, times, extrapolate=True)
        return found
