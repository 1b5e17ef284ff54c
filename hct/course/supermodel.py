"""The regression behind `landmarking`: how terms that are known on a day move one hazard after it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import scipy
from scipy.sparse import csr_array

from hct.arrays import Bools, Floats, Floats32, Ints
from hct.course.measured import EARLY, Strength, time_terms

EVENT_WEIGHT = 2  # an event counts so much in all. It follows several days, whose measurements differ

# Prior standard deviations of log hazard ratios. The first two are only where empirical Bayes starts.
SUMMARY_SD = 0.15
FEATURE_SD = 0.2
TIME_SDS = (2.0, 2.0, 2.0, 0.3, 0.5)  # of the `time_terms`
FAINT = 0.2  # degrees of freedom, which draw each prior towards a third of its start where the data say nothing
POOLING = 4  # degrees of freedom, by which each value's prior is drawn towards that of all values

# What may take the place of the usual `Strength`: first in the time after the day, and then in the day.
FADINGS = [{"lasting": lasting, "fading": time} for lasting, time in product((0, 0.2, 0.4, 0.7, 1), (0.3, 1, 3))]
STARTS = [{"at_start": share} for share in (0, 0.3, 0.6, 1, 1.5)]
MOST_ROUNDS = 20
CONVERGED = 0.02  # a rise of the log likelihood that is not worth another round


@dataclass(frozen=True)
class Later:
    """The follow-up after each landmark that is at risk of one transition, in pieces."""

    landmark: Ints
    lead: Floats  # from the day, in units of the time scale
    expected: Floats  # events, by the course alone
    is_event: Bools
    events: int  # each counted once


@dataclass(frozen=True)
class LandmarkDesign:
    """A row for each landmark: the summaries, and then the features. Those are kept once for each patient."""

    summaries: Floats32  # [landmarks, summaries]
    features: Floats32  # [patients, features]
    patient: Ints  # [landmarks], in rising order

    def __len__(self) -> int:
        return len(self.summaries)

    @property
    def terms(self) -> int:
        return int(self.summaries.shape[1] + self.features.shape[1])

    def squared(self) -> "LandmarkDesign":
        return LandmarkDesign(self.summaries**2, self.features**2, self.patient)

    def predictor(self, beta: Floats) -> Floats:
        """[landmarks]."""
        of_summaries, of_features = np.split(beta.astype(np.float32), [self.summaries.shape[1]])
        by_patient = self.features @ of_features
        return np.asarray(self.summaries @ of_summaries + by_patient[self.patient], dtype=np.float64)

    def sums(self, weights: Floats32) -> Floats32:
        """Of each term over the landmarks, with these weights."""
        return np.append(weights @ self.summaries, self._by_patient(weights).sum(axis=1) @ self.features)

    def sums_by_patient(self, weights: Floats32) -> Floats32:
        """The same as [patients, terms]."""
        by_patient = self._by_patient(weights)
        return np.column_stack([by_patient @ self.summaries, by_patient.sum(axis=1)[:, None] * self.features])

    def cross_products(self, weights: Floats32) -> Floats32:
        """The same for the product of each two terms, as [terms, terms]."""
        by_patient = self._by_patient(weights)
        summaries = self.summaries * np.sqrt(weights)[:, None]
        features = self.features * np.sqrt(by_patient.sum(axis=1))[:, None]
        mixed = (by_patient @ self.summaries).T @ self.features
        return np.block([[summaries.T @ summaries, mixed], [mixed.T, features.T @ features]])

    def _by_patient(self, weights: Floats32) -> csr_array:
        """[patients, landmarks]: each landmark's weight, in its patient's row."""
        firsts = self.patient.searchsorted(np.arange(len(self.features) + 1))
        return csr_array((weights, np.arange(len(self)), firsts), (len(self.features), len(self)))


@dataclass(frozen=True)
class Supermodel:
    """log hazard ratio = strength(day, lead) * x[landmark] . beta + in_time . gamma"""

    x: LandmarkDesign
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
        coefficients = np.zeros(self.x.terms + self.in_time.shape[1])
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
        beta, gamma = np.split(coefficients, [self.x.terms])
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
        return self.x.predictor(coefficients[: self.x.terms])

    def _expected(self, strengths: Floats, coefficients: Floats) -> Floats:
        log_ratio = (
            strengths * self._predictor(coefficients)[self.landmark] + self.in_time @ coefficients[self.x.terms :]
        )
        return np.asarray(self.later.expected * np.exp(log_ratio.clip(-30, 30)))

    def _log_likelihood(self, expected: Floats) -> float:
        return float(np.log(expected[self.later.is_event]).sum() - expected.sum())

    def _by_landmark(self, values: Floats) -> Floats32:
        return np.bincount(self.landmark, values, len(self.x)).astype(np.float32)

    def _sums(self, strengths: Floats, values: Floats) -> Floats:
        """Of each term over the pieces, weighted by these values."""
        return np.append(self.x.sums(self._by_landmark(strengths * values)), values @ self.in_time)

    def _information(self, strengths: Floats, expected: Floats) -> Floats:
        of_terms = self.x.cross_products(self._by_landmark(strengths**2 * expected))
        with_time = np.array([self._sums(strengths, expected * term) for term in self.in_time.T])
        return np.block([[of_terms, with_time[:, : self.x.terms].T], [with_time]])

    def _scores_by_patient(self, strengths: Floats, expected: Floats) -> Floats32:
        """[patients, terms]: each one's part of the log likelihood's gradient."""
        residuals = self._by_landmark(strengths * (self.later.is_event - expected))
        return self.x.sums_by_patient(residuals)

    def _overcounting(self, strengths: Floats, expected: Floats) -> Floats:
        """By group: how many times a patient's evidence counts, since a term is much the same on all their days."""
        by_patient = self._scores_by_patient(strengths, expected)
        if_independent = self.x.squared().sums(self._by_landmark(strengths**2 * expected))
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
        beta, gamma = np.split(coefficients, [self.x.terms])
        return best, np.append(beta * scale(self._strengths(best)), gamma)

    def _strengths(self, strength: Strength) -> Floats:
        return strength.at(self.day, self.later.lead)
