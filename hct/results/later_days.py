"""What a validation on a later day adds: the rivals' figures, and those of the patients with each history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hct.arrays import Bools, Floats, Texts
from hct.cohort import Cohort, Horizon
from hct.evaluation import Evaluation
from hct.evaluation.comparing import brier_gain, concordance_gain
from hct.models import Forecast
from hct.results.scores import LandmarkScores, Rival

USUAL = 0.75  # of the patients. An event that more have had is shown by its lack
NO_EVENT = "None of these"
NOT_KNOWN = "None of these on record, and some not known"
YES = "yes"
NO = "no"
OTHER = "other"


@dataclass(frozen=True)
class Judged:
    """One cause among the patients at risk on a day."""

    cohort: Cohort
    cause: int
    times: Floats
    evaluate: Callable[[Cohort, Forecast], Evaluation]
    rank: Callable[[Forecast], Floats]

    def scores(
        self, day: Horizon, updated: Forecast, day_0: Forecast, cox: Forecast | None, unmeasured: Forecast | None
    ) -> LandmarkScores:
        study = self.cohort.study
        events = self.cohort.patients.history.events
        earlier = [one for one in study.intermediate_events if one.name not in study.events]
        statuses = {one.name: events[one.name].status(day.time, study.clock) for one in earlier}
        had = {name: _labels({YES: status == 1, NO: status == 0}) for name, status in statuses.items()}
        rest = _without_finding(statuses, len(self.cohort))
        found = self.evaluate(replace(self.cohort, subgroups={"": rest, **had}), updated)
        groups = {(name, one.name): one for name, levels in found.subgroups.items() for one in levels}
        titles = {}
        for one in earlier:
            if _is_usual(statuses[one.name]):
                titles[one.name, NO] = f"No {one.words}"
            else:
                titles[one.name, YES] = one.words[0].upper() + one.words[1:]
        titles |= {("", NO_EVENT): NO_EVENT, ("", NOT_KNOWN): NOT_KNOWN}
        return LandmarkScores(
            landmark=day,
            updated=found.model_copy(update={"subgroups": {}}),
            day_0=self._rival(updated, day_0),
            cox=None if cox is None else self._rival(updated, cox),
            unmeasured=None if unmeasured is None else self._rival(updated, unmeasured),
            histories=tuple(groups[key].model_copy(update={"name": titles[key]}) for key in titles if key in groups),
            after_event={name: groups[name, YES] for name in had if (name, YES) in groups},
        )

    def _rival(self, updated: Forecast, rival: Forecast) -> Rival:
        outcomes = self.cohort.outcomes
        clusters = self.cohort.clusters
        cause = self.cause
        incidences = updated.probabilities[:, cause], rival.probabilities[:, cause]
        return Rival(
            evaluation=self.evaluate(replace(self.cohort, subgroups={}), rival),
            concordance_gain=concordance_gain(
                outcomes.subdistribution(cause), self.rank(updated), self.rank(rival), clusters
            ),
            brier_gain=brier_gain(outcomes, cause, self.times, *incidences, clusters),
        )


def _is_usual(status: Floats) -> bool:
    return bool((status == 1).mean() > USUAL)


def _without_finding(statuses: Mapping[str, Floats], patients: int) -> Texts:
    """Labels for the patients who are in no event's row, so that the rows cover everyone."""
    has_finding, has_unknown = np.zeros((2, patients), dtype=bool)
    for status in statuses.values():
        has_finding |= status == (0 if _is_usual(status) else 1)
        has_unknown |= np.isnan(status)
    return _labels({NO_EVENT: ~has_finding & ~has_unknown, NOT_KNOWN: ~has_finding & has_unknown})


def _labels(rows: Mapping[str, Bools]) -> Texts:
    return np.select(list(rows.values()), list(rows), OTHER).astype(object)
