"""One transition's hazard, by ridge Poisson regression. For a patient i, in step k and state s:

    log hazard = baseline[k] + history[k, s] . gamma + sum over b of shape[k, b] * (x[i] . beta[b]) + offset[i, k]

The baseline is smooth from step to step. The shapes let a feature's effect change with time. A cell is one step in one
state, and a piece is one patient's follow-up in a cell.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from hct.arrays import Floats, Ints
from hct.course.paths import Exposure

BEND = 0.15  # the prior standard deviation of the baseline's change of slope, from one step to the next
SLOPE = 2.0  # the same of its slope, which only matters where nobody is at risk
HISTORY = 2.5  # the same of an earlier event's log hazard ratio
MOST_ITERATIONS = 30
CONVERGED = 0.02  # a rise of the log likelihood that is not worth another iteration


@dataclass(frozen=True)
class Solution:
    baseline: Floats  # [steps]
    gamma: Floats  # [history terms]
    beta: Floats  # [shapes, terms]
    merit: float = 0.0  # the log likelihood to expect for new patients: that of these, less the degrees of freedom


@dataclass(frozen=True)
class Regression:
    exposure: Exposure
    history: Floats  # [steps, sources, history terms]
    shapes: Floats  # [steps, shapes]
    x: Floats  # [patients, terms]
    prior_sds: Floats  # [shapes]
    offset: Floats  # [patients, steps]

    @staticmethod
    def without_covariates(exposure: Exposure, history: Floats, patients: int) -> "Regression":
        steps = len(history)
        return Regression(
            exposure,
            history,
            shapes=np.empty((steps, 0)),
            x=np.empty((patients, 0)),
            prior_sds=np.empty(0),
            offset=np.zeros((patients, steps)),
        )

    def log_baseline(self, solution: Solution) -> Floats:
        """[steps, sources]: the log hazard of a patient whose terms are all 0."""
        return solution.baseline[:, None] + self.history @ solution.gamma

    def expected(self, solution: Solution) -> Floats:
        """The number of events in each piece of the exposure."""
        pieces = self.exposure
        log_relative = self.x @ solution.beta.T @ self.shapes.T + self.offset
        log_hazard = self.log_baseline(solution)[pieces.step, pieces.source] + log_relative[pieces.patient, pieces.step]
        return np.asarray(pieces.length * np.exp(log_hazard.clip(-50, 30)))

    def by_patient(self, values: Floats) -> Floats:
        """[patients, steps], summed over the pieces."""
        return _cross_table(self.exposure.patient, self.exposure.step, values, self.offset.shape)

    def solve(self, start: Solution | None = None) -> Solution:
        """By Newton's method. `start` is the solution of the same exposure and history, with other terms."""
        baseline = start.baseline if start else self._crude_log_rates()
        gamma = start.gamma if start else np.zeros(self.history.shape[2])
        beta = np.zeros(self.shapes.shape[1] * self.x.shape[1])
        parameters = np.concatenate([baseline, gamma, beta])
        penalty = self._penalty()
        expected = self.expected(self._solution(parameters))
        objective = self._objective(parameters, expected, penalty)
        for _ in range(MOST_ITERATIONS):
            gradient = self._score(self.exposure.is_event - expected) - penalty @ parameters
            information = self._information(expected)
            move = np.linalg.solve(information + penalty, gradient)
            previous = objective
            for _ in range(MOST_ITERATIONS):  # halve the move until it does no harm
                expected = self.expected(self._solution(parameters + move))
                objective = self._objective(parameters + move, expected, penalty)
                if objective >= previous:
                    break
                move /= 2
            parameters = parameters + move
            if objective - previous < CONVERGED:
                break
        log_likelihood = objective + parameters @ penalty @ parameters / 2
        degrees_of_freedom = np.trace(np.linalg.solve(information + penalty, information))
        return replace(self._solution(parameters), merit=float(log_likelihood - degrees_of_freedom))

    def _crude_log_rates(self) -> Floats:
        """By step, each drawn to the overall rate by half an event."""
        pieces = self.exposure
        events = np.bincount(pieces.step, pieces.is_event, len(self.shapes))
        time_at_risk = np.bincount(pieces.step, pieces.length, len(self.shapes))
        overall = (events.sum() + 0.5) / (time_at_risk.sum() + 1e-9)
        return np.asarray(np.log((events + 0.5) / (time_at_risk + 0.5 / overall)))

    def _solution(self, parameters: Floats) -> Solution:
        baseline, gamma, beta = np.split(parameters, np.cumsum([len(self.shapes), self.history.shape[2]]))
        return Solution(baseline, gamma, beta.reshape(self.shapes.shape[1], self.x.shape[1]))

    def _objective(self, parameters: Floats, expected: Floats, penalty: Floats) -> float:
        """The penalized log likelihood."""
        log_likelihood = np.log(expected[self.exposure.is_event]).sum() - expected.sum()
        return float(log_likelihood - parameters @ penalty @ parameters / 2)

    def _penalty(self) -> Floats:
        """The prior's precision. The first step may stand apart from the others."""
        identity = np.eye(len(self.shapes))
        bends = np.diff(identity[1:], 2, axis=0) / BEND
        slopes = np.diff(identity, axis=0) / SLOPE
        slopes[0] /= 2
        of_baseline = bends.T @ bends + slopes.T @ slopes + 1e-4 * identity
        sds = np.append(np.full(self.history.shape[2], HISTORY), np.repeat(self.prior_sds, self.x.shape[1]))
        return np.asarray(scipy.linalg.block_diag(of_baseline, np.diag(sds**-2.0)))

    def _by_cell(self, values: Floats) -> Floats:
        """[steps, sources], summed over the pieces."""
        return _cross_table(self.exposure.step, self.exposure.source, values, self.history.shape[:2])

    def _score(self, residuals: Floats) -> Floats:
        """The log likelihood's gradient, from each piece's observed less expected events."""
        by_cell = self._by_cell(residuals)
        of_baseline = by_cell.sum(axis=1)
        of_gamma = np.tensordot(by_cell, self.history)
        of_beta = (self.by_patient(residuals) @ self.shapes).T @ self.x
        return np.concatenate([of_baseline, of_gamma, of_beta.ravel()])

    def _information(self, expected: Floats) -> Floats:
        """In blocks: the baseline, gamma, and each shape's beta. No piece's row of terms is ever written out."""
        pieces = self.exposure
        steps, sources, terms = self.history.shape
        by_cell = self._by_cell(expected)
        history = self.history.reshape(steps * sources, terms)
        baseline_with_gamma = np.einsum("ks,kst->kt", by_cell, self.history)
        blocks = [
            [np.diag(by_cell.sum(axis=1)), baseline_with_gamma],
            [baseline_with_gamma.T, history.T @ (history * by_cell.reshape(-1, 1))],
        ]
        if not self.x.size:
            return np.block(blocks)
        by_patient = self.by_patient(expected)
        first_pieces = pieces.patient.searchsorted(np.arange(len(self.x) + 1))
        cell = pieces.step * sources + pieces.source
        by_patient_and_cell = scipy.sparse.csr_array((expected, cell, first_pieces), (len(self.x), len(history)))
        x32 = self.x.astype(np.float32)
        for place, shape in enumerate(self.shapes.T):
            with_baseline = self.x.T @ by_patient * shape
            with_gamma = self.x.T @ (by_patient_and_cell @ (history * np.repeat(shape, sources)[:, None]))
            new_row = [with_baseline, with_gamma]
            for other_shape in self.shapes.T[: place + 1]:
                weights = (by_patient @ (shape * other_shape)).astype(np.float32)
                new_row.append(x32.T @ (x32 * weights[:, None]))
            for row, block in zip(blocks, new_row, strict=False):  # the matrix is symmetric
                row.append(block.T)
            blocks.append(new_row)
        return np.block(blocks)


def _cross_table(row: Ints, column: Ints, values: Floats, shape: tuple[int, ...]) -> Floats:
    """The sums of the values by their row and column."""
    rows, columns = shape
    return np.bincount(row * columns + column, values, rows * columns).reshape(shape).astype(np.float64)
