"""The course model's rival: for each day and outcome, a ridge Cox model of the patients at risk, with a flag for each
event so far and each measured value's last result (van Houwelingen, Scandinavian Journal of Statistics, 2007)."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats
from hct.cohort import Cohort, Outcomes, Patients, Study
from hct.cohort.study import Definition
from hct.course.hazards import Table
from hct.ensemble.incidence import Baseline
from hct.members.partial_likelihood import PartialLikelihood
from hct.members.ridge import likeliest_prior
from hct.metrics.cox import RiskSets
from hct.models.course import Course
from hct.models.protocol import Forecast
from hct.record import Record

FLAG_SD = 1.0  # the prior standard deviation of an event's log hazard ratio


class CoxOfOutcome(Record):
    coefficients: Table  # [causes, terms and then flags]
    baseline: Baseline


class LandmarkCox(Record):
    day: float
    main: CoxOfOutcome
    outcomes: dict[str, CoxOfOutcome] = {}


def fit_landmark_cox(cohort: Cohort, course: Course, day: float) -> LandmarkCox:
    """It has the terms and the steps of the course."""
    terms, flags = _design(course, cohort.study, cohort.patients, day)
    x = np.column_stack([terms, *flags]).astype(np.float32)
    knots = np.array([day, *(knot for knot in course.hazards.states.knots if knot > day)])
    by_cause: dict[tuple[frozenset[str], tuple[str, ...]], tuple[Floats, Floats]] = {}

    def of(outcome: Definition) -> CoxOfOutcome:
        own, is_known = cohort.for_outcome(outcome)
        rows, fits = own.is_at_risk(day) if day else is_known, []
        for cause, names in enumerate(outcome.cause_events, 1):
            if (key := (frozenset(outcome.events), names)) not in by_cause:
                by_cause[key] = _fit(x[rows], own.outcomes.take(rows).cause_specific(cause), terms.shape[1], knots)
            fits.append(by_cause[key])
        baseline = Baseline(times=knots.tolist(), cumulative_hazards=[fit[1].tolist() for fit in fits])
        return CoxOfOutcome(coefficients=[fit[0].tolist() for fit in fits], baseline=baseline)

    return LandmarkCox(day=day, main=of(cohort.study), outcomes={one.name: of(one) for one in cohort.study.outcomes})


@dataclass(frozen=True)
class LandmarkCoxModel:
    fitted: LandmarkCox
    course: Course
    study: Study

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        terms, flags = _design(self.course, self.study, patients, self.fitted.day)
        x = np.column_stack([terms, *flags])

        def of(cox: CoxOfOutcome) -> Forecast:
            logs = np.array(cox.coefficients) @ x.T
            # With competing events, a high hazard need not mean a high incidence.
            last = times.max(initial=0) or cox.baseline.times[-1]
            curves = cox.baseline.proportional(logs, np.append(times, last))
            return Forecast(curves[:, 1:, -1] if len(logs) > 1 else logs.T, curves[:, :, :-1])

        main = of(self.fitted.main)
        return Forecast(
            main.risks, main.probabilities, outcomes={name: of(one) for name, one in self.fitted.outcomes.items()}
        )


def _design(course: Course, study: Study, patients: Patients, day: float) -> tuple[Floats, list[Bools]]:
    """The terms of the features and the measurements, and the flags of the events."""
    terms = [course.hazards.terms.of(patients.columns)]
    if course.measured and patients.measurements:
        results, _ = patients.measurements.as_of(max(day, study.start), study.clock).last()
        for scores, last in zip(course.measured.summaries.scores, results.T, strict=True):
            terms += [np.where(np.isnan(last), 0, scores.of(last)), 1.0 * np.isnan(last)]
    events = study.intermediate_events if day else ()
    flags = [patients.history.events[one.name].status(day, study.clock) == 1 for one in events]
    return np.column_stack(terms), flags


def _fit(x: np.typing.NDArray[np.float32], outcomes: Outcomes, terms: int, knots: Floats) -> tuple[Floats, Floats]:
    """The coefficients, and Breslow's cumulative hazard at the knots."""
    if not outcomes.event.any():
        return np.zeros(x.shape[1]), np.zeros(len(knots))
    likelihood = PartialLikelihood(RiskSets(outcomes), outcomes.event.astype(np.float64))
    expected = likelihood.expected(np.zeros(len(x)))[0]
    prior_sd = likeliest_prior(x[:, :terms], likelihood.event - expected, expected)
    variances = np.where(np.arange(x.shape[1]) < terms, prior_sd, FLAG_SD) ** 2
    coefficients = likelihood.fit(x - x.mean(axis=0), variances) if x.shape[1] else np.zeros(0)
    order = np.argsort(outcomes.time, kind="stable")
    time, at_risk = outcomes.time[order], np.exp(x @ coefficients)[order][::-1].cumsum()[::-1]
    steps = outcomes.event[order] / at_risk[time.searchsorted(time)]
    return coefficients, np.append(0, steps.cumsum())[time.searchsorted(knots, side="right")]
