"""Learning what measurements add to the course, from each training patient as known on several days.

This is a landmark supermodel (van Houwelingen, Scandinavian Journal of Statistics, 2007), fitted by ridge Poisson
regression with the course's own hazards as its offset. No value's later course is modelled, so nothing is sampled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import scipy

from hct.arrays import Bools, Floats, Floats32, Ints
from hct.cohort import Cohort
from hct.cohort.measurements import Measurements
from hct.course.hazards import Hazard, Hazards
from hct.course.measured import EARLY, MeasuredEffect, MeasuredEffects, Strength, lead_of, time_terms
from hct.course.paths import Exposure, Paths
from hct.course.summaries import SUMMARIES, Summaries

LANDMARKS = 12_000  # pairs of a patient and a day, to aim for
FEWEST_DAYS, MOST_DAYS = 3, 24  # for each patient
AT_THE_START = 0.05  # of the days. The others come as the endings do
LEAST_EVENTS = 20  # of a transition, for measurements to move it
SIGNIFICANCE = 0.03  # of the test that any value does. Otherwise the course is left as it is
FALSE_DISCOVERIES = 0.1  # the share of noise to expect among the values that are then used
EVENT_WEIGHT = 2  # an event counts so much in all. It follows several days, whose measurements differ

# Prior standard deviations of log hazard ratios. The first two are only where empirical Bayes starts.
SUMMARY_SD = 0.15
FEATURE_SD = 0.2
TOGETHER = 3  # times a feature's, for the course's log hazard ratio as one term
TIME_SDS = (2.0, 2.0, 2.0, 0.3, 0.5)  # of the `time_terms`
FAINT = 0.2  # degrees of freedom, which draw each prior towards a third of its start where the data say nothing
POOLING = 4  # degrees of freedom, by which each value's prior is drawn towards that of all values

# What may take the place of the usual `Strength`: first in the time after the day, and then in the day.
FADINGS = [{"lasting": lasting, "fading": time} for lasting, time in product((0, 0.2, 0.4, 0.7, 1), (0.3, 1, 3))]
STARTS = [{"at_start": share} for share in (0, 0.3, 0.6, 1, 1.5)]
MOST_ROUNDS = 20
CONVERGED = 0.02  # a rise of the log likelihood that is not worth another round


@dataclass(frozen=True)
class Landmarks:
    """Patients on days on which they were at risk and had been measured, in the order of the patients."""

    patient: Ints
    day: Floats
    known: Measurements
    start: float  # the first day

    @staticmethod
    def of(cohort: Cohort) -> "Landmarks":
        """The days are staggered from patient to patient, so that a last result comes at every age."""
        study, ends, measurements = cohort.study, cohort.ends, cohort.patients.measurements
        assert measurements is not None
        days = int(np.clip(LANDMARKS / len(cohort), FEWEST_DAYS, MOST_DAYS))
        stagger = np.arange(len(cohort)) * scipy.constants.golden % 1
        shares = ((np.arange(days) + stagger[:, None]) / days - AT_THE_START).ravel().clip(min=0)
        day = np.quantile(ends.time[ends.event], shares)
        # Early days are needed too, even if hardly anyone comes to an end on them.
        evenly = study.start + 2 * shares * (np.median(ends.time[ends.event]) - study.start)
        day = np.where(shares < 0.5, np.minimum(day, evenly), day)
        patient = np.repeat(np.arange(len(cohort)), days)
        known = measurements.take(patient).as_of(day, study.clock)
        chosen = study.clock.is_after(ends.time[patient], day) & (known.counts > 0)
        return Landmarks(patient[chosen], day[chosen], known.take(chosen), study.start)


@dataclass(frozen=True)
class Later:
    """The follow-up after each landmark that is at risk of one transition, in pieces."""

    landmark: Ints
    lead: Floats  # from the day, in units of the time scale
    expected: Floats  # events, by the course alone
    is_event: Bools
    events: int  # each counted once

    @staticmethod
    def of(landmarks: Landmarks, exposure: Exposure, expected: Floats, knots: Floats, time_scale: float) -> "Later":
        """`expected` are the events of each piece of the exposure."""
        first = exposure.patient.searchsorted(landmarks.patient)
        counts = exposure.patient.searchsorted(landmarks.patient, side="right") - first
        landmark = np.repeat(np.arange(len(first)), counts)
        piece = np.arange(len(landmark)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        is_later = (exposure.stop[piece] > landmarks.day[landmark]) & (expected[piece] > 0)
        landmark, piece = landmark[is_later], piece[is_later]
        day, step, is_event = landmarks.day[landmark], exposure.step[piece], exposure.is_event[piece]
        share = ((exposure.stop[piece] - day) / exposure.length[piece]).clip(max=1)
        lead = lead_of(knots[step], knots[step + 1], day) / time_scale
        return Later(landmark, lead, expected[piece] * share, is_event, len(np.unique(piece[is_event])))


def later_follow_up(
    landmarks: Landmarks, paths: Paths, hazards: Hazards, design: Floats, time_scale: float
) -> list[Later]:
    """By transition."""
    found = []
    for transition, hazard in zip(hazards.states.transitions, hazards.by_transition, strict=True):
        exposure = paths.at_risk(transition)
        expected = hazard.expected(exposure, design)
        found.append(Later.of(landmarks, exposure, expected, np.array(hazards.states.knots), time_scale))
    return found


def fit_measured_effects(cohort: Cohort, scores: Floats, hazards: Hazards) -> MeasuredEffects | None:
    """`hazards` were fitted to the same cohort and scores. None without measurements."""
    ends = cohort.ends
    if cohort.study.measuring is None or not len((landmarks := Landmarks.of(cohort)).day):
        return None
    time_scale = float(f"{max(np.median(ends.time[ends.event]) - cohort.study.start, hazards.states.knots[1]):.2g}")
    summaries, known = Summaries.learn(cohort, landmarks.known, landmarks.day, landmarks.patient, time_scale)
    design = hazards.design(cohort.patients.columns, scores)
    later = later_follow_up(landmarks, Paths.of(cohort, hazards.states), hazards, design, time_scale)
    effects = [
        _fit(summaries, landmarks, known.terms, design, hazard, follow_up)
        for hazard, follow_up in zip(hazards.by_transition, later, strict=True)
    ]
    return MeasuredEffects(
        summaries=summaries,
        first_day=landmarks.start,
        last_day=float(f"{landmarks.day.max():.2g}"),
        by_transition=effects,
    )


def _fit(
    summaries: Summaries, landmarks: Landmarks, terms: Floats, design: Floats, hazard: Hazard, later: Later
) -> MeasuredEffect | None:
    """`terms` has a row for each landmark, and `design` one for each patient."""
    if later.events < LEAST_EVENTS:
        return None
    at_risk, landmark = np.unique(later.landmark, return_inverse=True)
    patient = landmarks.patient[at_risk]
    day = (landmarks.day[later.landmark] - landmarks.start) / summaries.time_scale
    terms = terms[at_risk]
    spreads = np.array(list(SUMMARIES.values()))
    value_of_series = np.array(summaries.value_of_series)

    def regression(series: Bools, features: Floats) -> _Regression:
        x = np.column_stack([(terms[:, series] * spreads).reshape(len(terms), -1), features]).astype(np.float32)
        values = np.unique(value_of_series[series], return_inverse=True)[1]
        groups = np.append(np.repeat(values, len(spreads)), np.full(features.shape[1], values.max() + 1))
        return _Regression(x, patient, groups, day, landmark, later)

    # Once the measurements are known, the features may matter less: each one, and all together.
    together = TOGETHER * hazard.arrays.coefficients[0]
    features = np.column_stack([design[patient], design[patient] @ together])
    tested = regression(value_of_series >= 0, features[:, -1:])
    discoveries = scipy.stats.false_discovery_control(tested.p_values())
    if discoveries.min() > SIGNIFICANCE:
        return None
    is_used = discoveries[value_of_series] < FALSE_DISCOVERIES
    beta, of_time, strength = regression(is_used, features).solve()
    # An export may cover the sick, or even the dead. So to have been measured at all must say nothing.
    of_time -= tested.level_alone()
    of_used, of_features, of_together = np.split(beta, [is_used.sum() * len(spreads), -1])
    of_summaries = np.zeros(terms.shape[1:])
    of_summaries[is_used] = of_used.reshape(-1, len(spreads)) * spreads
    by_value = summaries.by_value(np.einsum("psk,sk->ps", terms, of_summaries))
    return MeasuredEffect(
        of_summaries=of_summaries.tolist(),
        of_design=(of_features + of_together * together).tolist(),
        of_time=of_time.tolist(),
        strength=strength,
        covariance=(by_value.T @ by_value / len(by_value)).tolist(),
    )


@dataclass(frozen=True)
class _Regression:
    """log hazard ratio = strength(day, lead) * x[landmark] . beta + in_time . gamma"""

    x: Floats32  # [landmarks, terms]
    patient: Ints  # [landmarks]
    groups: Ints  # [terms]: those of a value share a prior, and so do the features', which come last
    day: Floats  # [pieces], from the start and in units of the time scale
    landmark: Ints  # [pieces]
    later: Later

    @cached_property
    def in_time(self) -> Floats:
        """[pieces, time terms]."""
        return np.column_stack(time_terms(self.day, self.later.lead))

    @cached_property
    def weight(self) -> float:
        """Of each piece."""
        return float(EVENT_WEIGHT * self.later.events / self.later.is_event.sum())

    def p_values(self) -> Floats:
        """For each value, of the global score test that none of its terms matters (Goeman, JRSS B, 2006)."""
        strengths = self._strengths(Strength())
        expected = self.later.expected * self.later.is_event.sum() / self.later.expected.sum()
        scores = self._scores_by_patient(strengths, expected).astype(np.float64)
        p_values = []
        for value in range(self.groups[-1]):
            of_value = scores[:, self.groups == value]
            variance = of_value.T @ of_value
            scale = np.sum(variance**2) / (np.trace(variance) + 1e-12) + 1e-12
            p_values.append(
                scipy.special.chdtrc(np.trace(variance) / scale + 1e-6, np.sum(of_value.sum(axis=0) ** 2) / scale)
            )
        return np.array(p_values)

    def solve(self) -> tuple[Floats, Floats, Strength]:
        """By Newton's method. The priors and the strength are chosen anew after each of the first few steps."""
        weight = self.weight
        variances = np.append(np.full(self.groups[-1], SUMMARY_SD**2), FEATURE_SD**2)
        strength = Strength()
        coefficients = np.zeros(self.x.shape[1] + self.in_time.shape[1])
        for round_ in range(MOST_ROUNDS):
            if round_ in (2, 3):  # the first two rounds bring the coefficients near
                changes = FADINGS if round_ == 2 else STARTS
                strength, coefficients = self._likeliest_strength(strength, changes, coefficients, weight)
            strengths = self._strengths(strength)
            expected = self._expected(strengths, coefficients)
            gradient = weight * self._sums(strengths, self.later.is_event - expected)
            information = weight * self._information(strengths, expected)
            if round_ in (1, 2, 3):
                excess = weight * self._overcounting(strengths, expected)
                linear = gradient + information @ coefficients
                variances = self._likeliest_variances(variances, information, linear, excess)
            precision = self._precision(variances)
            step = scipy.linalg.solve(information + np.diag(precision), gradient - precision * coefficients)
            before = weight * self._log_likelihood(expected) - precision @ coefficients**2 / 2
            for _ in range(MOST_ROUNDS):
                moved = coefficients + step
                after = weight * self._log_likelihood(self._expected(strengths, moved)) - precision @ moved**2 / 2
                if after >= before:
                    break
                step /= 2
            coefficients = moved
            if round_ >= 3 and after - before < CONVERGED:
                break
        beta, gamma = np.split(coefficients, [self.x.shape[1]])
        return beta, gamma, strength

    def level_alone(self) -> Floats:
        """The coefficients of the time terms, without any other."""
        gamma = np.zeros(len(TIME_SDS))
        precision = np.power(TIME_SDS, -2.0)
        for _ in range(MOST_ROUNDS):
            expected = self.weight * self.later.expected * np.exp(self.in_time @ gamma)
            gradient = (self.weight * self.later.is_event - expected) @ self.in_time - precision * gamma
            information = self.in_time.T @ (self.in_time * expected[:, None])
            step = scipy.linalg.solve(information + np.diag(precision), gradient)
            gamma += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-3:
                break
        return gamma

    def _precision(self, variances: Floats) -> Floats:
        return 1 / np.append(variances[self.groups], np.square(TIME_SDS))

    def _predictor(self, coefficients: Floats) -> Floats:
        return np.asarray(self.x @ coefficients[: self.x.shape[1]].astype(np.float32), dtype=np.float64)

    def _expected(self, strengths: Floats, coefficients: Floats) -> Floats:
        log_ratio = (
            strengths * self._predictor(coefficients)[self.landmark] + self.in_time @ coefficients[self.x.shape[1] :]
        )
        return np.asarray(self.later.expected * np.exp(log_ratio.clip(-30, 30)))

    def _log_likelihood(self, expected: Floats) -> float:
        return float(np.log(expected[self.later.is_event]).sum() - expected.sum())

    def _by_landmark(self, values: Floats) -> Floats32:
        return np.bincount(self.landmark, values, len(self.x)).astype(np.float32)

    def _sums(self, strengths: Floats, values: Floats) -> Floats:
        """Of each term over the pieces, weighted by these values."""
        return np.append(self._by_landmark(strengths * values) @ self.x, values @ self.in_time)

    def _information(self, strengths: Floats, expected: Floats) -> Floats:
        weighted = self.x * np.sqrt(self._by_landmark(strengths**2 * expected))[:, None]
        with_time = np.array([self._sums(strengths, expected * term) for term in self.in_time.T])
        return np.block([[weighted.T @ weighted, with_time[:, : self.x.shape[1]].T], [with_time]])

    def _scores_by_patient(self, strengths: Floats, expected: Floats) -> Floats32:
        """[patients, terms]: each one's part of the log likelihood's gradient."""
        residuals = self._by_landmark(strengths * (self.later.is_event - expected))
        return np.add.reduceat(self.x * residuals[:, None], np.flatnonzero(np.diff(self.patient, prepend=-1)))

    def _overcounting(self, strengths: Floats, expected: Floats) -> Floats:
        """By group: how many times a patient's evidence counts, since a term is much the same on all their days."""
        by_patient = self._scores_by_patient(strengths, expected)
        if_independent = self._by_landmark(strengths**2 * expected) @ self.x**2
        return np.bincount(self.groups, (by_patient**2).sum(axis=0)) / (np.bincount(self.groups, if_independent) + 1e-9)

    def _likeliest_variances(self, variances: Floats, information: Floats, linear: Floats, excess: Floats) -> Floats:
        """By empirical Bayes, so that noise gets a narrow prior (MacKay, Neural Computation, 1992).

        Evidence that counts `excess` times makes noise look larger by that much, which is allowed for.
        """
        for _ in range(4):
            precision = self._precision(variances)
            covariance = scipy.linalg.inv(information + np.diag(precision))
            terms = slice(len(self.groups))
            squares = np.bincount(self.groups, (covariance @ linear)[terms] ** 2)
            determined = (1 - np.diag(covariance) * precision)[terms]
            freedom = np.bincount(self.groups, determined * (1 + (excess[self.groups] - 1) * (1 - determined)))
            of_all_values = (squares[:-1].sum() + FAINT * (SUMMARY_SD / 3) ** 2) / (freedom[:-1].sum() + FAINT)
            of_features = (squares[-1] + FAINT * (FEATURE_SD / 3) ** 2) / (freedom[-1] + FAINT)
            variances = np.append((squares[:-1] + POOLING * of_all_values) / (freedom[:-1] + POOLING), of_features)
        return variances

    def _likeliest_strength(
        self, strength: Strength, changes: Sequence[Mapping[str, float]], coefficients: Floats, weight: float
    ) -> tuple[Strength, Floats]:
        """Each is judged at the same mean effect, and with a level of its own for each stretch of lead and of day."""
        is_event = self.later.is_event
        predictor = self._predictor(coefficients)[self.landmark]
        now = self._strengths(strength)
        base = self._expected(now, coefficients) / np.exp((now * predictor).clip(-30, 30))
        of_lead = np.searchsorted(np.quantile(self.later.lead[is_event], (0.25, 0.5, 0.75)), self.later.lead)
        stretch = 2 * of_lead + (self.day < EARLY)
        events = np.bincount(stretch, is_event)

        def scale(strengths: Floats) -> float:
            return float(now[is_event].mean() / (strengths[is_event].mean() + 1e-9))

        def merit(other: Strength) -> float:
            strengths = self._strengths(other)
            log_ratio = (scale(strengths) * strengths * predictor).clip(-30, 30)
            totals = np.bincount(stretch, base * np.exp(log_ratio))
            log_likelihood = log_ratio[is_event].sum() - scipy.special.xlogy(events, totals).sum()
            return float(weight * log_likelihood + (other == strength))  # a change must earn its place

        best = max((strength.model_copy(update=change) for change in changes), key=merit)
        beta, gamma = np.split(coefficients, [self.x.shape[1]])
        return best, np.append(beta * scale(self._strengths(best)), gamma)

    def _strengths(self, strength: Strength) -> Floats:
        return strength.at(self.day, self.later.lead)
