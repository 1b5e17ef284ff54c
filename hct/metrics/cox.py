"""Cox's proportional hazards model, with Efron's handling of tied times.

The formulas are those of Therneau and Grambsch, Modeling Survival Data (2000), written as matrix products. The
estimates equal R's `coxph` and lifelines', in a small part of lifelines' time.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes

MAX_STEPS = 40
TOLERANCE = 1e-7  # of twice the log likelihood that one more Newton step would gain


class RiskSets:
    """Who is at risk at each event: after their `entry`, if any, and up to their own time.

    A "slot" is one of the events, in order of time.
    """

    def __init__(self, outcomes: Outcomes, entry: Floats | None = None) -> None:
        self.outcomes = outcomes
        self.times, self.ties = np.unique(outcomes.time[outcomes.event], return_counts=True)
        self.slot_time: Ints = np.repeat(np.arange(len(self.times)), self.ties)
        self.first_slot: Ints = np.cumsum(self.ties) - self.ties
        # Efron: at each of d tied events, a further 1 / d of all of them has left the risk set.
        self.gone = (np.arange(len(self.slot_time)) - self.first_slot[self.slot_time]) / self.ties[self.slot_time]
        self.reached: Ints = np.searchsorted(self.times, outcomes.time, side="right")  # event times, by patient
        self.missed = None if entry is None else np.searchsorted(self.times, entry, side="right")

    def at_risk(self, weights: Floats) -> Floats:
        """For each event time, the total weight of the patients at risk."""
        leaving = np.bincount(self.reached, weights, len(self.times) + 1)
        if self.missed is not None:
            leaving = leaving - np.bincount(self.missed, weights, len(leaving))
        return np.cumsum(leaving[::-1], dtype=np.float64)[::-1][1:]

    def while_at_risk(self, values: Floats) -> Floats:
        """For each patient, the sum of the values, by event time, over the times at which they are at risk."""
        so_far = np.cumsum(np.concatenate([np.zeros((1, *values.shape[1:])), values]), axis=0)
        return so_far[self.reached] if self.missed is None else so_far[self.reached] - so_far[self.missed]

    def by_slot(self, weights: Floats, values: Floats) -> Floats:
        """[slots, columns]: the weighted sums of values [patients, columns] over each slot's risk set."""

        def by_time(time: Ints, weights: Floats) -> Floats:
            """[event times, columns]. A patient's `time` is numbered from 1, and 0 is before the first event."""
            table = csr_array((weights, (time, np.arange(len(weights)))), (len(self.times) + 1, len(weights)))
            return np.asarray(table @ values)[1:]

        leaving = by_time(self.reached, weights)
        if self.missed is not None:
            leaving -= by_time(self.missed, weights)
        tied = by_time(self.reached, weights * self.outcomes.event)
        at_risk = np.cumsum(leaving[::-1], axis=0)[::-1]
        sums: Floats = at_risk[self.slot_time] - self.gone[:, None] * tied[self.slot_time]
        return sums

    def by_patient(self, values: Floats) -> Floats:
        """[patients, columns]: the sums of values [slots, columns] over the slots at which each patient is at risk."""
        start = np.zeros((1, values.shape[1]))
        whole = self.while_at_risk(np.add.reduceat(values, self.first_slot))
        gone = np.concatenate([start, np.add.reduceat(values * self.gone[:, None], self.first_slot)])
        sums: Floats = whole - self.outcomes.event[:, None] * gone[self.reached]
        return sums


class Cox:
    """The model at one value of its coefficients. `x` is [patients, terms], and there is at least one event."""

    def __init__(self, sets: RiskSets, x: Floats, coefficients: Floats) -> None:
        self.sets = sets
        self.x = x
        self.coefficients = coefficients
        linear = x @ coefficients
        self._shift = linear.max()
        log_relative = (linear - self._shift).clip(min=-600)  # so that no risk set's sum is 0
        self._relative = np.exp(log_relative)
        self._steps = 1 / sets.by_slot(self._relative, np.ones((len(x), 1)))  # [slots, 1]: of the baseline hazard
        self._means = sets.by_slot(self._relative, x) * self._steps  # [slots, terms]
        self.log_likelihood = float(log_relative[sets.outcomes.event].sum() + np.log(self._steps).sum())

    def score(self, by_time: Floats | None = None) -> Floats:
        """The log likelihood's gradient; with `by_time`, a value for each event time, that for the terms times it."""
        weights = np.ones(len(self.sets.times)) if by_time is None else by_time
        of_events = np.append(0.0, weights)[self.sets.reached] * self.sets.outcomes.event
        score: Floats = of_events @ self.x - weights[self.sets.slot_time] @ self._means
        return score

    def information(self, by_time: Floats | None = None) -> Floats:
        """Minus the log likelihood's second derivatives, with each event weighted by `by_time`, 0 or more."""
        weights = np.ones_like(self._steps) if by_time is None else by_time[self.sets.slot_time, None]
        expected = self._relative[:, None] * self.sets.by_patient(weights * self._steps)
        of_patients = self.x * np.sqrt(expected.clip(min=0))
        of_means = self._means * np.sqrt(weights)
        information: Floats = of_patients.T @ of_patients - of_means.T @ of_means  # symmetric products cost half
        return information

    def score_residuals(self) -> Floats:
        """[patients, terms]: each patient's part of the score, from which robust errors follow (Lin and Wei, 1989)."""
        sets = self.sets
        event = sets.outcomes.event
        residuals = sets.by_patient(self._steps * self._means) - self.x * sets.by_patient(self._steps)
        residuals *= self._relative[:, None]
        mean_at_time = np.add.reduceat(self._means, sets.first_slot) / sets.ties[:, None]
        residuals[event] += self.x[event] - mean_at_time[sets.reached[event] - 1]
        return residuals

    def cumulative_hazard(self, times: Floats) -> Floats:
        """That of a patient whose terms are all 0."""
        so_far = np.cumsum(np.append(0.0, np.add.reduceat(self._steps[:, 0], self.sets.first_slot)))
        hazard: Floats = so_far[np.searchsorted(self.sets.times, times, side="right")] * np.exp(-self._shift)
        return hazard


def fit_cox(outcomes: Outcomes, x: Floats, ridge: float = 0.0, entry: Floats | None = None) -> tuple[Cox, Floats]:
    """Maximize the partial likelihood by Newton's method. Returns the model and its coefficients' covariance.

    `ridge` is the precision of a normal prior. Without one, a coefficient can have no finite estimate: it then grows
    until the likelihood is level, and has a huge variance. SciPy's minimizers do not stop cleanly on such a ridge.
    """

    def objective(model: Cox) -> float:
        return model.log_likelihood - ridge * float(model.coefficients @ model.coefficients) / 2

    sets = RiskSets(outcomes, entry)
    model = Cox(sets, x, np.zeros(x.shape[1]))
    for _ in range(MAX_STEPS):
        score = model.score() - ridge * model.coefficients
        covariance = inverse(model.information() + ridge * np.eye(x.shape[1]))
        step = covariance @ score
        if score @ step < TOLERANCE:
            last_step = np.where(np.abs(step) < 0.01, step, 0)  # a coefficient without a finite estimate stays
            return Cox(sets, x, model.coefficients + last_step), covariance
        step /= max(1.0, np.abs(x @ step).std() / 2, np.abs(step).max() / 5)  # a long step can overshoot far
        trials = (Cox(sets, x, model.coefficients + step / 2**halvings) for halvings in range(20))
        better = next((trial for trial in trials if objective(trial) > objective(model)), None)
        if better is None:
            break
        model = better
    return model, np.diag(np.full(x.shape[1], np.inf))


def inverse(information: Floats) -> Floats:
    """A direction in which the data say nothing gets a huge variance, where a pseudo-inverse would give it none."""
    values, vectors = np.linalg.eigh(information)
    covariance: Floats = (vectors / values.clip(min=1e-10)) @ vectors.T
    return covariance


@dataclass(frozen=True)
class ProportionalityTest:
    """Grambsch and Therneau's score test (Biometrika, 1994) for coefficients that change with time.

    Time is measured as 1 - Kaplan-Meier, and the test equals R's `cox.zph` with its defaults.
    """

    score: Floats
    variance: Floats

    @staticmethod
    def of(model: Cox, covariance: Floats) -> "ProportionalityTest":
        sets = model.sets
        surviving = 1 - sets.ties / sets.at_risk(np.ones(len(sets.outcomes)))
        time = 1 - np.cumprod(np.append(1.0, surviving[:-1]))
        crossed = model.information(time)
        score = model.score(time) - crossed @ covariance @ model.score()
        return ProportionalityTest(score, model.information(time**2) - crossed @ covariance @ crossed)

    def p(self, terms: Ints) -> float | None:
        """For some terms together. None if the times cannot tell, as when all events share one."""
        return chi_squared_p(self.score[terms], self.variance[np.ix_(terms, terms)])


def chi_squared_p(values: Floats, variance: Floats) -> float | None:
    """The p-value of normal `values` having the mean 0. None without any, or if their variance is singular."""
    if not len(values) or np.linalg.eigvalsh(variance)[0] < 1e-10:
        return None
    return float(chdtrc(len(values), values @ np.linalg.solve(variance, values)))
