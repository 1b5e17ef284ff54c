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
        course, study = self.course, self.study
        day = np.broadcast_to(study.day_of(patients.day), len(patients))[:, None]
        in_window = day + np.minimum(course.window, course.limit - day) * RISK_TIMES
        every_time = np.column_stack([in_window, np.broadcast_to(times, (len(patients), times.shape[-1]))])
        event_sets = list(dict.fromkeys(self._earlier_events(one) for one in (study, *study.outcomes)))
        scores = scores_of(course.combiners, members, patients.groups)
        chances = integrate(course.hazards, course.measured, patients, scores, study, event_sets, every_time)

        def of(outcome: Definition) -> Forecast:
            free, *ended = chances[event_sets.index(self._earlier_events(outcome))]
            by_ending = dict(zip(study.endings, ended, strict=True))
            came = (1 - free - sum(ended)).clip(min=0)
            causes = []
            for names in outcome.cause_events:
                by_endings = sum(by_ending.get(name, 0.0) for name in names)
                causes.append(by_endings if by_ending.keys() >= set(names) else by_endings + came)
            curves = np.stack([free, *(causes if outcome.competing else [1 - free])], axis=1)
            return Forecast(curves[:, 1:, : len(RISK_TIMES)].mean(axis=2), curves[:, :, len(RISK_TIMES) :])

        outcomes = {one.name: of(one) for one in study.outcomes}
        main = outcomes[study.outcomes[0].name] if outcomes else of(study)
        return Forecast(main.risks, main.probabilities, outcomes=outcomes)

    def _earlier_events(self, outcome: Definition) -> frozenset[str]:
        return frozenset(outcome.events) - set(self.study.endings)
