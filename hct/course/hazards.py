"""The fitted hazards of the course, as the bundle stores them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from hct.arrays import Floats
from hct.cohort.features import Columns
from hct.course.paths import Exposure
from hct.course.states import States
from hct.members.encoding import Encoder, fit_encoder
from hct.members.learners.cox import linear_terms
from hct.members.ridge import supported
from hct.members.terms import quantile_edges
from hct.record import Record

BINS = 3  # straight pieces of a continuous feature

Table = tuple[tuple[float, ...], ...]


class Terms(Record):
    """How features become the centred terms of a regression."""

    encoder: Encoder
    edges: Table
    kept: tuple[int, ...]  # those that enough patients vary in
    means: tuple[float, ...]

    @staticmethod
    def learn(features: pd.DataFrame) -> "Terms":
        encoder = fit_encoder(features)
        encoded = encoder.encode(features)
        edges = quantile_edges(encoded.continuous, BINS)
        terms = linear_terms(encoded, edges)
        kept = supported(terms)
        means = terms[:, kept].mean(axis=0, dtype=np.float64)
        return Terms(encoder=encoder, edges=edges.tolist(), kept=kept.tolist(), means=means.tolist())

    def of(self, columns: Columns) -> Floats:
        """[patients, terms]."""
        edges = np.array(self.edges, dtype=np.float32).reshape(-1, BINS + 1)
        return np.asarray(linear_terms(self.encoder.encode(columns), edges)[:, list(self.kept)] - np.array(self.means))


class HazardArrays(NamedTuple):
    baseline: Floats
    shapes: Floats
    coefficients: Floats


class Hazard(Record):
    """One transition's: a patient's is the baseline of the step and the state, times their `relative` hazard."""

    baseline: Table  # [steps, sources], for each unit of time
    shapes: Table  # [steps, shapes]: how the effects change with time
    coefficients: Table  # [shapes, terms and then scores]

    @cached_property
    def arrays(self) -> HazardArrays:
        return HazardArrays(np.array(self.baseline), np.array(self.shapes), np.array(self.coefficients))

    def log_relative(self, design: Floats) -> Floats:
        """[steps, patients]."""
        by_shape = self.arrays.coefficients @ design.T
        return np.asarray((self.arrays.shapes @ by_shape).clip(-12, 12))

    def expected(self, exposure: Exposure, design: Floats) -> Floats:
        """The number of events in each piece of follow-up."""
        baseline = self.arrays.baseline[exposure.step, exposure.source]
        relative = np.exp(self.log_relative(design)[exposure.step, exposure.patient])
        return np.asarray(exposure.length * baseline * relative)


class Hazards(Record):
    states: States
    terms: Terms
    score_means: tuple[float, ...]  # of the members' scores
    score_scales: tuple[float, ...]
    by_transition: tuple[Hazard, ...]  # in the order of `States.transitions`

    def design(self, columns: Columns, scores: Floats) -> Floats:
        """[patients, terms and then scores]."""
        standard = (scores - np.array(self.score_means)) / np.array(self.score_scales)
        return np.column_stack([self.terms.of(columns), standard.clip(-4, 4)])
