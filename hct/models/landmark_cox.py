"""The course model's rival: for each day and outcome, a ridge Cox model of the patients at risk, with a flag for each
event so far and each measured value's last result (van Houwelingen, Scandinavian Journal of Statistics, 2007)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hct.arrays import Bools, Floats, Floats32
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


class _CauseFit(NamedTuple):
    coefficients: Floats
    cumulative_hazard: Floats  # Breslow's, at the knots


def fit_landmark_cox(cohort: Cohort, course: Course, day: float, ranked_by: Bools | None = None) -> LandmarkCox:
    """It has the terms and the steps of the course.

    The coefficients can be learned from some rows alone, `ranked_by`. The baseline hazards are always of all.
    """
    ranked_by = np.ones(len(cohort), dtype=bool) if ranked_by is None else ranked_by
    terms, flags = _design(course, cohort.study, cohort.patients, day)
    x = np.column_stack([terms, *flags]).astype(np.float32)
    knots = np.array([day, *(knot for knot in course.hazards.states.knots if knot > day)])
    # Outcomes share causes: relapse and non-relapse mortality have the same two.
    fitted: dict[tuple[frozenset[str], tuple[str, ...]], _CauseFit] = {}

    def of(outcome: Definition) -> CoxOfOutcome:
        with_outcome, is_known = cohort.for_outcome(outcome)
        rows = with_outcome.is_at_risk(day) if day else is_known
        fits = []
        for cause, names in enumerate(outcome.cause_events, 1):
            key = (frozenset(outcome.events), names)
            if key not in fitted:
                follow_up = with_outcome.outcomes.take(rows).cause_specific(cause)
                fitted[key] = _fit(x[rows], follow_up, terms.shape[1], knots, ranked_by[rows])
            fits.append(fitted[key])
        baseline = Baseline(times=knots.tolist(), cumulative_hazards=[fit.cumulative_hazard.tolist() for fit in fits])
        return CoxOfOutcome(coefficients=[fit.coefficients.tolist() for fit in fits], baseline=baseline)

    main = of(cohort.study)
    return LandmarkCox(day=day, main=main, outcomes={outcome.name: of(outcome) for outcome in cohort.study.outcomes})


@dataclass(frozen=True)
class LandmarkCoxModel:
    fitted: LandmarkCox
    course: Course
    study: Study

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        terms, flags = _design(self.course, self.study, patients, self.fitted.day)
        x = np.column_stack([terms, *flags])

        def of(cox: CoxOfOutcome) -> Forecast:
            log_hazard_ratios = np.array(cox.coefficients) @ x.T  # [causes, patients]
            last = times.max(initial=0) or cox.baseline.times[-1]
            curves = cox.baseline.proportional(log_hazard_ratios, np.append(times, last))
            # With competing events, a high hazard need not mean a high incidence.
            has_competing_events = len(log_hazard_ratios) > 1
            risks = curves[:, 1:, -1] if has_competing_events else log_hazard_ratios.T
            return Forecast(risks, curves[:, :, :-1])

        main = of(self.fitted.main)
        outcomes = {name: of(cox) for name, cox in self.fitted.outcomes.items()}
        return Forecast(main.risks, main.probabilities, outcomes=outcomes)


def _design(course: Course, study: Study, patients: Patients, day: float) -> tuple[Floats, list[Bools]]:
    """The terms of the features and the measurements, and the flags of the events."""
    terms = [course.hazards.terms.of(patients.columns)]
    if course.measured and patients.measurements:
        results, _ = patients.measurements.as_of(max(day, study.start), study.clock).last()
        for scores, last in zip(course.measured.summaries.scores, results.T, strict=True):
            terms += [np.where(np.isnan(last), 0, scores.of(last)), np.isnan(last).astype(np.float64)]
    events = study.intermediate_events if day else ()
    flags = [patients.history.events[event.name].status(day, study.clock) == 1 for event in events]
    return np.column_stack(terms), flags


def _fit(x: Floats32, outcomes: Outcomes, terms: int, knots: Floats, ranked_by: Bools) -> _CauseFit:
    coefficients = _coefficients(x[ranked_by], outcomes.take(ranked_by), terms)
    order = np.argsort(outcomes.time, kind="stable")
    time = outcomes.time[order]
    at_risk = np.exp(x @ coefficients)[order][::-1].cumsum()[::-1]
    jumps = outcomes.event[order] / at_risk[time.searchsorted(time)]
    return _CauseFit(coefficients, np.append(0, jumps.cumsum())[time.searchsorted(knots, side="right")])


def _coefficients(x: Floats32, outcomes: Outcomes, terms: int) -> Floats:
    """The first `terms` columns of `x` share a ridge that the data choose. The others are flags."""
    if not outcomes.event.any():
        return np.zeros(x.shape[1])
    likelihood = PartialLikelihood(RiskSets(outcomes), outcomes.event.astype(np.float64))
    expected = likelihood.expected(np.zeros(len(x)))[0]
    prior_sd = likeliest_prior(x[:, :terms], likelihood.event - expected, expected)
    variances = np.where(np.arange(x.shape[1]) < terms, prior_sd, FLAG_SD) ** 2
    return likelihood.fit(x - x.mean(axis=0), variances) if x.shape[1] else np.zeros(0)
