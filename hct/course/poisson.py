"""One transition's hazard, by ridge Poisson regression. For a patient i, in step k and state s:

    log hazard = baseline[k] + history[k, s] . gamma + sum over b of shape[k, b] * (x[i] . beta[b]) + offset[i, k]

The baseline is smooth from step to step. The shapes let a feature's effect change with time.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from hct.arrays import Floats
from hct.course.paths import Exposure

BEND = 0.15  # the prior standard deviation of the baseline's change of slope, from one step to the next
SLOPE = 2.0  # the same of its slope, which only matters where nobody is at risk
HISTORY = 2.5  # the same of an earlier event's log hazard ratio
MOST_STEPS = 30
CONVERGED = 0.02  # a rise of the log likelihood that is not worth another step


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

    def log_baseline(self, solution: Solution) -> Floats:
        """[steps, sources]: the log hazard of a patient whose terms are all 0."""
        return solution.baseline[:, None] + self.history @ solution.gamma

    def expected(self, solution: Solution) -> Floats:
        """The number of events in each piece of the exposure."""
        rows, own = self.exposure, self.x @ solution.beta.T @ self.shapes.T + self.offset
        log_hazard = self.log_baseline(solution)[rows.step, rows.source] + own[rows.patient, rows.step]
        return np.asarray(rows.length * np.exp(log_hazard.clip(-50, 30)))

    def by_patient(self, values: Floats) -> Floats:
        """[patients, steps], summed over the pieces."""
        rows = self.exposure
        cell = rows.patient * self.offset.shape[1] + rows.step
        return np.bincount(cell, values, self.offset.size).reshape(self.offset.shape).astype(np.float64)

    def solve(self, start: Solution | None = None) -> Solution:
        """By Newton's method. `start` is the solution of the same exposure and history, with other terms."""
        rows, steps = self.exposure, len(self.shapes)
        if start is None:
            events, time = (np.bincount(rows.step, values, steps) for values in (rows.is_event, rows.length))
            usual = (events.sum() + 0.5) / (time.sum() + 1e-9)
            start = Solution(np.log((events + 0.5) / (time + 0.5 / usual)), np.zeros(self.history.shape[2]), self.x[:0])
        solution = replace(start, beta=np.zeros((self.shapes.shape[1], self.x.shape[1])))
        penalty, values = self._penalty(), np.concatenate([solution.baseline, solution.gamma, solution.beta.ravel()])
        expected = self.expected(solution)
        best = self._objective(values, expected, penalty)
        for _ in range(MOST_STEPS):
            gradient = self._sums(rows.is_event - expected) - penalty @ values
            information = self._information(expected)
            move = np.linalg.solve(information + penalty, gradient)
            for _ in range(MOST_STEPS):
                expected = self.expected(self._solution(values + move))
                if (reached := self._objective(values + move, expected, penalty)) >= best:
                    break
                move /= 2
            values, rise, best = values + move, reached - best, reached
            if rise < CONVERGED:
                break
        freedom = np.trace(np.linalg.solve(information + penalty, information))
        return replace(self._solution(values), merit=float(best + values @ penalty @ values / 2 - freedom))

    def _solution(self, values: Floats) -> Solution:
        baseline, gamma, beta = np.split(values, np.cumsum([len(self.shapes), self.history.shape[2]]))
        return Solution(baseline, gamma, beta.reshape(self.shapes.shape[1], self.x.shape[1]))

    def _objective(self, values: Floats, expected: Floats, penalty: Floats) -> float:
        return float(np.log(expected[self.exposure.is_event]).sum() - expected.sum() - values @ penalty @ values / 2)

    def _penalty(self) -> Floats:
        """The first step may stand apart from the others."""
        identity = np.eye(len(self.shapes))
        bends, slopes = np.diff(identity[1:], 2, axis=0) / BEND, np.diff(identity, axis=0) / SLOPE
        slopes[0] /= 2
        ridge = np.append(np.full(self.history.shape[2], HISTORY), np.repeat(self.prior_sds, self.x.shape[1])) ** -2.0
        baseline = bends.T @ bends + slopes.T @ slopes + 1e-4 * identity
        return np.asarray(scipy.linalg.block_diag(baseline, np.diag(ridge)))

    def _by_cell(self, values: Floats) -> Floats:
        """[steps, sources]."""
        rows, shape = self.exposure, self.history.shape[:2]
        return np.bincount(rows.step * shape[1] + rows.source, values, shape[0] * shape[1]).reshape(shape).astype(float)

    def _sums(self, values: Floats) -> Floats:
        """Of each term over the pieces, weighted by these values."""
        by_cell, by_term = self._by_cell(values), (self.by_patient(values) @ self.shapes).T @ self.x
        return np.concatenate([by_cell.sum(axis=1), np.tensordot(by_cell, self.history), by_term.ravel()])

    def _information(self, expected: Floats) -> Floats:
        """No row is ever written out: the terms of a patient and those of a cell are summed apart."""
        rows, (steps, sources, terms) = self.exposure, self.history.shape
        weighted, by_patient = self._by_cell(expected), self.by_patient(expected)
        history = self.history.reshape(steps * sources, terms)
        with_baseline = np.einsum("ks,kst->kt", weighted, self.history)
        blocks = [
            [np.diag(weighted.sum(axis=1)), with_baseline],
            [with_baseline.T, history.T @ (history * weighted.reshape(-1, 1))],
        ]
        if not self.x.size:
            return np.block(blocks)
        starts = rows.patient.searchsorted(np.arange(len(self.x) + 1))
        cells = scipy.sparse.csr_array(
            (expected, rows.step * sources + rows.source, starts), (len(self.x), len(history))
        )
        single = self.x.astype(np.float32)
        for place, shape in enumerate(self.shapes.T):
            across = [
                self.x.T @ by_patient * shape,
                self.x.T @ (cells @ (history * np.repeat(shape, sources)[:, None])),
            ]
            for earlier in self.shapes.T[: place + 1]:
                weights = (by_patient @ (shape * earlier)).astype(np.float32)
                across.append(single.T @ (single * weights[:, None]))
            for row, block in zip(blocks, across, strict=False):
                row.append(block.T)
            blocks.append(across)
        return np.block(blocks)
