"""The course model's rival: for each day and outcome, a ridge Cox model of the patients at risk, with a flag for each
event so far (van Houwelingen's landmarking, Scandinavian Journal of Statistics, 2007). On day 0 it is plain Cox."""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats
from hct.cohort import Cohort, Outcomes, Patients, Study
from hct.cohort.study import Definition
from hct.course.hazards import Hazards, Table, Terms
from hct.ensemble.incidence import Baseline
from hct.members.partial_likelihood import PartialLikelihood
from hct.members.ridge import likeliest_prior
from hct.metrics.cox import RiskSets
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


def fit_landmark_cox(cohort: Cohort, hazards: Hazards, day: float) -> LandmarkCox:
    """It has the terms and the steps of the course."""
    x = _design(hazards.terms, cohort.study, cohort.patients, day).astype(np.float32)
    knots = np.array([day, *(knot for knot in hazards.states.knots if knot > day)])
    by_cause: dict[tuple[frozenset[str], tuple[str, ...]], tuple[Floats, Floats]] = {}

    def of(outcome: Definition) -> CoxOfOutcome:
        own, is_known = cohort.for_outcome(outcome)
        rows, fits = own.is_at_risk(day) if day else is_known, []
        for cause, names in enumerate(outcome.cause_events, 1):
            if (key := (frozenset(outcome.events), names)) not in by_cause:
                by_cause[key] = _fit(
                    x[rows], own.outcomes.take(rows).cause_specific(cause), len(hazards.terms.kept), knots
                )
            fits.append(by_cause[key])
        baseline = Baseline(times=knots.tolist(), cumulative_hazards=[fit[1].tolist() for fit in fits])
        return CoxOfOutcome(coefficients=[fit[0].tolist() for fit in fits], baseline=baseline)

    return LandmarkCox(day=day, main=of(cohort.study), outcomes={one.name: of(one) for one in cohort.study.outcomes})


@dataclass(frozen=True)
class LandmarkCoxModel:
    fitted: LandmarkCox
    terms: Terms
    study: Study

    def forecast(self, patients: Patients, times: Floats) -> Forecast:
        x = _design(self.terms, self.study, patients, self.fitted.day)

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


def _design(terms: Terms, study: Study, patients: Patients, day: float) -> Floats:
    events = study.intermediate_events if day else ()
    flags = [patients.history.events[one.name].status(day, study.clock) == 1 for one in events]
    return np.column_stack([terms.of(patients.columns), *flags])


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
