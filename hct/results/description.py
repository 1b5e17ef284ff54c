"""What a run says of its training patients that no fit bears on."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from hct.arrays import Rows
from hct.cohort import Cohort
from hct.inspection.effects import FEATURES, FeatureValues
from hct.inspection.hazard_ratios import HazardRatios, hazard_ratios, ratios_of_every_feature
from hct.screening.drift import Profile, profile
from hct.screening.overlap import Fingerprint, fingerprint
from hct.screening.varying import Gaps, find_gaps


class RatioTable:
    """One table of hazard ratios. It waits for a ranking of the features only if some must be left out."""

    def __init__(self, cohort: Cohort, cause: int) -> None:
        self._cohort = cohort
        self._cause = cause

    @cached_property
    def of_every_feature(self) -> HazardRatios | None:
        return ratios_of_every_feature(self._cohort, self._cause)

    def given(self, ranked: Sequence[str]) -> HazardRatios:
        """`ranked` has the most important feature first, or is empty if that is not known."""
        return self.of_every_feature or hazard_ratios(self._cohort, self._cause, ranked or None)


class Description:
    """Each part is worked out once, when it is first asked for. The `steps` ask ahead of time, while others fit."""

    def __init__(self, cohort: Cohort) -> None:
        study = cohort.study
        self.cohort = cohort
        # The patients whose main outcome is known.
        self.is_known: Rows = cohort.for_outcome(study)[1] if study.outcomes else slice(None)
        self.known = cohort.take(self.is_known) if study.outcomes else cohort
        self.values = FeatureValues(self.known)
        self.ratios_by_cause = [RatioTable(self.known, cause) for cause in range(1, study.cause_count + 1)]

    @cached_property
    def ratios_by_outcome(self) -> dict[str, RatioTable]:
        """Of each of several outcomes but the main one."""
        study = self.cohort.study
        tables = {}
        for outcome in study.outcomes:
            if set(outcome.cause_events) != set(study.cause_events):
                cohort, is_known = self.cohort.for_outcome(outcome)
                tables[outcome.name] = RatioTable(cohort if np.all(is_known) else cohort.take(is_known), 1)
        return tables

    @cached_property
    def profile(self) -> Profile:
        return profile(self.cohort.patients)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return fingerprint(self.cohort)

    @cached_property
    def gaps(self) -> tuple[Gaps, ...]:
        return find_gaps(self.cohort.patients, self.profile)

    def steps(self) -> list[Callable[[], object]]:
        tables = [*self.ratios_by_cause, *self.ratios_by_outcome.values()]
        features = self.cohort.study.features
        # Which of a wider table's features are tried depends on the fits.
        tried = features if len(features) <= FEATURES else ()
        return [
            lambda: self.gaps,
            lambda: self.fingerprint,
            *(partial(getattr, table, "of_every_feature") for table in tables),
            *(partial(self.values.reaches, feature.name) for feature in tried),
        ]
