"""What a validation on a later day adds: the rivals' figures, and those of the patients with each history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hct.arrays import Floats, Texts
from hct.cohort import Cohort, Horizon
from hct.disclosure import FEWEST_SHOWN
from hct.evaluation import Evaluation
from hct.evaluation.comparing import brier_gain, concordance_gain
from hct.models import Forecast
from hct.results.scores import LandmarkScores, Rival

HISTORIES = 5  # the commonest, that are shown
USUAL = 0.75  # of the patients. An event that more have had is named by its lack
NO_EVENT, OTHERS = "No event so far", "Other or unknown"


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
        study, events = self.cohort.study, self.cohort.patients.history.events
        earlier = [one for one in study.intermediate_events if one.name not in study.events]
        statuses = {one.name: events[one.name].status(day.time, study.clock) for one in earlier}
        had = {name: np.where(status == 1, "yes", "no").astype(object) for name, status in statuses.items()}
        histories = _histories({one.words: statuses[one.name] for one in earlier}, len(self.cohort))
        found = self.evaluate(replace(self.cohort, subgroups={"": histories, **had}), updated)
        shown = (one for one in found.subgroups[""] if one.name != OTHERS)
        return LandmarkScores(
            landmark=day,
            updated=found.model_copy(update={"subgroups": {}}),
            day_0=self._rival(updated, day_0),
            cox=None if cox is None else self._rival(updated, cox),
            unmeasured=None if unmeasured is None else self._rival(updated, unmeasured),
            histories=tuple(sorted(shown, key=lambda one: -one.patients)),
            after_event={name: one for name in had for one in found.subgroups[name] if one.name == "yes"},
        )

    def _rival(self, updated: Forecast, rival: Forecast) -> Rival:
        outcomes, clusters, cause = self.cohort.outcomes, self.cohort.clusters, self.cause
        incidences = updated.probabilities[:, cause], rival.probabilities[:, cause]
        return Rival(
            evaluation=self.evaluate(replace(self.cohort, subgroups={}), rival),
            concordance_gain=concordance_gain(
                outcomes.subdistribution(cause), self.rank(updated), self.rank(rival), clusters
            ),
            brier_gain=brier_gain(outcomes, cause, self.times, *incidences, clusters),
        )


def _histories(statuses: Mapping[str, Floats], patients: int) -> Texts:
    """Each patient's events so far in words, if that set is common."""
    words, usual = np.full(patients, "", dtype=object), []
    for name, status in statuses.items():
        if (status == 1).mean() > USUAL:
            usual.append(name)
            words[status == 0] += f", no {name}"
        else:
            words[status == 1] += f", {name}"
    words[np.isnan([np.zeros(patients), *statuses.values()]).any(axis=0)] = None
    counts = pd.Series(words).value_counts()
    plain = f"Only {', '.join(usual)}" if usual else NO_EVENT
    common = map(str, counts[counts >= FEWEST_SHOWN].index[:HISTORIES])
    names = {text: text[2].upper() + text[3:] if text else plain for text in common}
    return np.array([names.get(text, OTHERS) for text in words], dtype=object)
