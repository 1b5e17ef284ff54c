"""Learning what measurements add to the course, from each training patient as known on several days.

This is a landmark supermodel (van Houwelingen, Scandinavian Journal of Statistics, 2007), fitted by ridge Poisson
regression with the course's own hazards as its offset. No value's later course is modelled, so nothing is sampled.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort
from hct.cohort.measurements import Measurements
from hct.course.hazards import Hazard, Hazards
from hct.course.measured import MeasuredEffect, MeasuredEffects, lead_of
from hct.course.paths import Exposure, Paths
from hct.course.summaries import SUMMARIES, Summaries
from hct.course.supermodel import LandmarkDesign, Later, Supermodel
from hct.rounding import significant

LANDMARKS = 12_000  # pairs of a patient and a day, to aim for
FEWEST_DAYS = 3  # for each patient
MOST_DAYS = 24
AT_THE_START = 0.05  # of the days. The others come as the endings do
TOGETHER = 3  # times a feature's prior spread, for the course's log hazard ratio as one term
LEAST_EVENTS = 20  # of a transition, for measurements to move it
SIGNIFICANCE = 0.03  # of the test that any value does. Otherwise the course is left as it is
FALSE_DISCOVERIES = 0.1  # the share of noise to expect among the values that are then used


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
        study = cohort.study
        ends = cohort.ends
        measurements = cohort.patients.measurements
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


def _after(landmarks: Landmarks, exposure: Exposure, expected: Floats, knots: Floats, time_scale: float) -> Later:
    """`expected` are the events of each piece of the exposure."""
    first = exposure.patient.searchsorted(landmarks.patient)
    counts = exposure.patient.searchsorted(landmarks.patient, side="right") - first
    landmark = np.repeat(np.arange(len(first)), counts)
    place_among_patients_pieces = np.arange(len(landmark)) - (np.cumsum(counts) - counts)[landmark]
    piece = first[landmark] + place_among_patients_pieces
    is_later = (exposure.stop[piece] > landmarks.day[landmark]) & (expected[piece] > 0)
    landmark = landmark[is_later]
    piece = piece[is_later]
    day = landmarks.day[landmark]
    step = exposure.step[piece]
    is_event = exposure.is_event[piece]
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
        found.append(_after(landmarks, exposure, expected, np.array(hazards.states.knots), time_scale))
    return found


def fit_measured_effects(cohort: Cohort, scores: Floats, hazards: Hazards) -> MeasuredEffects | None:
    """`hazards` were fitted to the same cohort and scores. None without measurements."""
    ends = cohort.ends
    if cohort.study.measuring is None or not len((landmarks := Landmarks.of(cohort)).day):
        return None
    time_scale = significant(max(np.median(ends.time[ends.event]) - cohort.study.start, hazards.states.knots[1]), 2)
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
        last_day=significant(landmarks.day.max(), 2),
        by_transition=effects,
    )


def _fit(
    summaries: Summaries, landmarks: Landmarks, terms: Floats, design: Floats, hazard: Hazard, later: Later
) -> MeasuredEffect | None:
    """`terms` has a row for each landmark, and `design` one for each patient."""
    if later.events < LEAST_EVENTS:
        return None
    at_risk, landmark = np.unique(later.landmark, return_inverse=True)
    patients, patient = np.unique(landmarks.patient[at_risk], return_inverse=True)
    day = (landmarks.day[later.landmark] - landmarks.start) / summaries.time_scale
    terms = terms[at_risk]
    spreads = np.array(list(SUMMARIES.values()))
    value_of_series = np.array(summaries.value_of_series)

    def regression(series: Bools, features: Floats) -> Supermodel:
        of_series = (terms[:, series] * spreads).reshape(len(terms), -1)
        x = LandmarkDesign(of_series.astype(np.float32), features.astype(np.float32), patient)
        values = np.unique(value_of_series[series], return_inverse=True)[1]
        groups = np.append(np.repeat(values, len(spreads)), np.full(features.shape[1], values.max() + 1))
        return Supermodel(x, groups, day, landmark, later)

    # Once the measurements are known, the features may matter less: each one, and all together.
    together = TOGETHER * hazard.arrays.coefficients[0]
    features = np.column_stack([design, design @ together])[patients]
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
