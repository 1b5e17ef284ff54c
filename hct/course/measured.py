"""How measurements move the hazards of the course. For a patient on day s, at a later time t:

    log hazard ratio = strength(s, t - s) * (sum of each value's effect + correction by the features) + level(s, t - s)

The course alone is right for a patient of whom no measurement is known. So a value that is not known counts with the
effect to expect of it, given the others. The correction and the level hold where all are known, and count by the share
of the effects' variance that the known values explain. With none known, nothing moves.
"""

from dataclasses import dataclass

import numpy as np

from hct.arrays import Bools, Floats, Ints, Rows
from hct.cohort.measurements import Measurements
from hct.course.hazards import Table
from hct.course.summaries import Summaries
from hct.record import Record

LARGEST_LOG_RATIO = 6.0
EARLY = 0.25  # of the time scale: how long the first days last


class Strength(Record):
    """How an effect fades after the day, and how it differs on the first days. Times are in units of the time scale."""

    lasting: float = 0.4  # the share that does not fade
    fading: float = 1.0  # the time in which the rest falls to 1/e
    at_start: float = 1.0  # a result from before the transplant may say less than a later one, or nothing

    def at(self, day: Floats, lead: Floats) -> Floats:
        on_the_day = 1 + (self.at_start - 1) * np.exp(-day / EARLY)
        return np.asarray(on_the_day * (self.lasting + (1 - self.lasting) * np.exp(-lead / self.fading)))


class MeasuredEffect(Record):
    """On one transition."""

    of_summaries: Table  # [series, summaries]
    of_design: tuple[float, ...]  # of the features' terms and the members' scores
    of_time: tuple[float, ...]  # of the `time_terms`
    strength: Strength
    covariance: Table  # of the values' effects, among the training patients

    def given(self, by_value: Floats, patterns: Bools, place: Ints) -> tuple[Floats, Floats]:
        """Each patient's expected sum of the effects `by_value`, and the share of its variance that is explained.

        `patterns` are the distinct sets of unknown values, and `place` says which one each patient has.
        """
        covariance = np.array(self.covariance) + 1e-9 * np.eye(len(self.covariance))
        with_sum = covariance.sum(axis=1)
        weights = np.zeros(patterns.shape)
        for of_pattern, is_known in zip(weights, ~patterns, strict=True):
            of_pattern[is_known] = np.linalg.solve(covariance[np.ix_(is_known, is_known)], with_sum[is_known])
        explained = weights @ with_sum / with_sum.sum()
        return (weights[place] * by_value).sum(axis=1), explained[place]


@dataclass(frozen=True)
class Movement:
    """Of one hazard, for some patients on their days. Times are in units of the time scale."""

    effect: MeasuredEffect
    day: Floats  # from the first
    score: Floats
    explained: Floats

    def log_ratio(self, patient: Rows, lead: Floats) -> Floats:
        """For each of these patients, so long after their day."""
        terms = time_terms(self.day[patient], lead)
        level = sum(weight * term for weight, term in zip(self.effect.of_time, terms, strict=True))
        log_ratio = (
            self.effect.strength.at(self.day[patient], lead) * self.score[patient] + self.explained[patient] * level
        )
        return np.asarray(log_ratio.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO))


class MeasuredEffects(Record):
    summaries: Summaries
    first_day: float
    last_day: float  # that was learned from. Later days have its level
    by_transition: tuple[MeasuredEffect | None, ...]  # None where the measurements showed no effect

    def movements(self, measurements: Measurements, design: Floats, day: Floats) -> list[Movement | None]:
        """By transition."""
        summaries = self.summaries
        known = summaries.of(measurements.as_of(day, summaries.clock), day)
        has_none = np.isnan(known.ages).all(axis=1, keepdims=True)
        is_unknown = measurements.is_withheld | summaries.is_lacking(known.ages, day) | has_none
        patterns, place = np.unique(is_unknown, axis=0, return_inverse=True)
        scaled_day = (np.minimum(day, self.last_day) - self.first_day) / summaries.time_scale

        def movement(effect: MeasuredEffect) -> Movement:
            by_value = summaries.by_value(np.einsum("psk,sk->ps", known.terms, np.array(effect.of_summaries)))
            expected, explained = effect.given(by_value, patterns, place)
            return Movement(effect, scaled_day, expected + explained * (design @ effect.of_design), explained)

        return [movement(effect) if effect else None for effect in self.by_transition]

    def ratios(self, measurements: Measurements, design: Floats, day: Floats, knots: Floats) -> list[Floats | float]:
        """By transition: what each hazard is multiplied by, as [steps, patients]."""
        lead = lead_of(knots[:-1, None], knots[1:, None], day) / self.summaries.time_scale
        movements = self.movements(measurements, design, day)
        return [np.exp(one.log_ratio(slice(None), lead)) if one else 1.0 for one in movements]


def lead_of(start: Floats, stop: Floats, day: Floats) -> Floats:
    """From the day to the middle of what is left of a step."""
    return np.asarray((np.maximum(start, day) + np.maximum(stop, day)) / 2 - day)


def time_terms(day: Floats, lead: Floats) -> list[Floats]:
    """A constant, two terms of the time after the day, and two of the day. Both are in units of the time scale."""
    return [np.ones(lead.shape), np.exp(-lead / 0.3), np.exp(-lead), np.log1p(day / EARLY), np.exp(-day / EARLY)]
