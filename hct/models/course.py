"""The course model: every outcome on any day, from one set of hazards."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats, Texts
from hct.cohort import Patients, Study
from hct.cohort.study import Definition
from hct.course.hazards import Hazards
from hct.course.integration import integrate
from hct.course.measured import MeasuredEffects
from hct.ensemble import Predictions
from hct.ensemble.combiner import Combiner
from hct.models.protocol import Forecast
from hct.record import Record

RISK_TIMES = np.array([0.125, 0.375, 0.625, 0.875])  # as parts of the window


class Course(Record):
    combiners: tuple[Combiner, ...]  # each makes one score of some members' predictions, for the hazards to take
    hazards: Hazards
    measured: MeasuredEffects | None = None
    window: float  # a risk score is the mean cumulative incidence over so long after the day

    @property
    def limit(self) -> float:
        """Follow-up supports the times below this one."""
        return self.hazards.states.knots[-1]


def scores_of(combiners: tuple[Combiner, ...], members: Predictions, groups: Texts) -> Floats:
    """[patients, combiners]."""
    return np.column_stack([combiner.risk(members, groups) for combiner in combiners])


@dataclass(frozen=True)
class CourseHead:
    course: Course
    study: Study

    def forecast(self, members: Predictions, patients: Patients, times: Floats) -> Forecast:
        course = self.course
        study = self.study
        day = np.broadcast_to(study.day_of(patients.day), len(patients))[:, None]
        risk_times = day + np.minimum(course.window, course.limit - day) * RISK_TIMES
        asked_times = np.broadcast_to(times, (len(patients), times.shape[-1]))
        all_times = np.column_stack([risk_times, asked_times])
        event_sets = list(dict.fromkeys(self._intermediate_events(outcome) for outcome in (study, *study.outcomes)))
        scores = scores_of(course.combiners, members, patients.groups)
        curves = integrate(course.hazards, course.measured, patients, scores, study, event_sets, all_times)
        by_event_set = dict(zip(event_sets, curves, strict=True))

        def of(outcome: Definition) -> Forecast:
            probabilities = self._probabilities(outcome, by_event_set[self._intermediate_events(outcome)])
            at_risk_times, at_asked_times = np.split(probabilities, [len(RISK_TIMES)], axis=2)
            return Forecast(at_risk_times[:, 1:].mean(axis=2), at_asked_times)

        outcomes = {outcome.name: of(outcome) for outcome in study.outcomes}
        main = outcomes[study.outcomes[0].name] if outcomes else of(study)
        return Forecast(main.risks, main.probabilities, outcomes=outcomes)

    def _probabilities(self, outcome: Definition, curves: Floats) -> Floats:
        """[patients, 1 + causes, times], from what `integrate` gives for the outcome's intermediate events."""
        free, *ended = curves
        if not outcome.competing:
            return np.stack([free, 1 - free], axis=1)
        by_ending = dict(zip(self.study.endings, ended, strict=True))
        by_intermediate_events = (1 - free - sum(ended)).clip(min=0)
        incidences = []
        for names in outcome.cause_events:
            incidence = sum(by_ending[name] for name in names if name in by_ending)
            if any(name not in by_ending for name in names):
                incidence = incidence + by_intermediate_events
            incidences.append(incidence)
        return np.stack([free, *incidences], axis=1)

    def _intermediate_events(self, outcome: Definition) -> frozenset[str]:
        return frozenset(outcome.events) - set(self.study.endings)
