"""What a patient's measurements say on a day: each value's level, trend and age, as the terms of a regression.

A result's age weakens its effect, and is a term itself where the next result is overdue: that may be news, as the day
of a planned visit is not. So may be that a value was never measured. How often it was is no term, since another
hospital has other habits.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort
from hct.cohort.clock import Clock
from hct.cohort.measurements import Measurements
from hct.course.hazards import Table
from hct.members.encoding import FEW_PATIENTS
from hct.record import Record
from hct.rounding import significant

# Each summary of a series, and the prior spread of its effect beside that of the last result.
SUMMARIES = {
    "last": 1.0,
    "recent mean": 1.0,
    "long mean": 1.0,
    "trend": 1.0,
    "first": 0.5,
    "highest": 0.5,
    "lowest": 0.5,
    "far above": 1.0,
    "far below": 1.0,
    "overdue": 3.0,
    "measured": 4.0,
}
MEASURED = list(SUMMARIES).index("measured")
# These times are in units of the time scale.
RECENT = 0.1  # in which a result's weight in the recent mean falls to 1/e
LONG = 0.5  # the same for the long mean and the trend
LASTING = 0.4  # the share of a result's effect that does not fade with its age

BEND = 0.5  # the normal score beyond which a level may have another slope
KNOTS = 25  # of the normal scores
SCHEDULE_KNOTS = 60
SCHEDULE_PATIENTS = 2_000  # who suffice to show it
LEAST_TAIL = 0.004  # of the results, which lie beyond each outer knot
USUAL = 0.9  # of the patients. A value that so many have on a day is expected of everyone
BLOCK_ROWS = 500_000


class NormalScores(Record):
    """Turns results into standard normal scores, so that neither the unit nor a long tail matters."""

    results: tuple[float, ...]
    scores: tuple[float, ...]

    @staticmethod
    def learn(results: Floats, patients: int) -> "NormalScores":
        """The outer knots leave out the extreme patients, since the bundle stores them."""
        if patients < 2 * FEW_PATIENTS:
            return NormalScores(results=(0.0,), scores=(0.0,))
        outer = ndtri(max(LEAST_TAIL, FEW_PATIENTS / patients))
        ordered = np.sort(results)
        knots = np.unique(np.quantile(ordered, ndtr(np.linspace(outer, -outer, KNOTS)), method="inverted_cdf"))
        ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, side="right")) / 2
        scores = ndtri(ranks / len(ordered))
        spread = np.interp(ordered, knots, scores)
        standard = (scores - spread.mean()) / max(spread.std(), 0.1)
        rounded, first = np.unique([significant(knot, 4) for knot in knots], return_index=True)
        return NormalScores(results=rounded.tolist(), scores=standard[first].tolist())

    def of(self, results: Floats) -> Floats:
        return np.asarray(np.interp(results, self.results, self.scores))


class Schedule(Record):
    """When a value was usually measured. Between two of these times, a patient had `step` results on average."""

    times: tuple[float, ...]
    step: float

    @staticmethod
    def learn(times: Floats, at_risk: Ints) -> "Schedule":
        """From the times of some patients' results, and how many of the patients were still followed at each."""
        if len(times) < SCHEDULE_KNOTS:
            return Schedule(times=(0.0,), step=0)
        middles = (np.arange(SCHEDULE_KNOTS) + 0.5) / SCHEDULE_KNOTS
        knots = np.quantile(times, middles, weights=1 / at_risk, method="inverted_cdf")
        return Schedule(times=knots.tolist(), step=significant((1 / at_risk).sum() / SCHEDULE_KNOTS, 3))

    def results_between(self, start: Floats, stop: Floats) -> Floats:
        """How many the usual patient had after the one time, up to and including the other."""
        places = np.arange(len(self.times))
        knots = np.interp(stop, self.times, places) - np.interp(start, self.times, places)
        return np.asarray(self.step * knots.clip(min=0))


@dataclass(frozen=True)
class Summarised:
    """Some patients on their days."""

    terms: Floats  # [patients, series, summaries]. Without a result, all but "measured" are 0
    ages: Floats  # [patients, series]: the time since the last result, or NaN


class Summaries(Record):
    clock: Clock
    time_scale: float  # the median time to an ending
    value_of_series: tuple[int, ...]
    scores: tuple[NormalScores, ...]  # by series
    schedules: tuple[Schedule, ...]  # by series
    oldest: tuple[float, ...]  # by series: an age that hardly any training patient's last result had
    most_missed: tuple[float, ...]  # by series: the same for the usual results since then
    usual_from: tuple[float | None, ...]  # by series: the day from which nearly all training patients had a result
    means: Table = ()  # [series, summaries]

    @staticmethod
    def learn(
        cohort: Cohort, known: Measurements, day: Floats, patient: Ints, time_scale: float
    ) -> tuple["Summaries", Summarised]:
        """From some of the cohort's patients, each as `known` on several days. Gives their own summaries too."""
        assert cohort.study.measuring is not None
        results, times = known.last()
        schedules = _schedules(cohort, day.max())
        scores = []
        oldest = []
        most_missed = []
        usual_from = []
        for last, time, schedule in zip(results.T, times.T, schedules, strict=True):
            has_result = ~np.isnan(last)
            scores.append(NormalScores.learn(last[has_result], len(np.unique(patient[has_result]))))
            oldest.append(_rarely_exceeded((day - time)[has_result]))
            most_missed.append(_rarely_exceeded(schedule.results_between(time, day)[has_result]))
            usual_from.append(_usual_from(day, has_result))
        summaries = Summaries(
            clock=cohort.study.clock,
            time_scale=time_scale,
            value_of_series=cohort.study.measuring.value_of_series.tolist(),
            scores=scores,
            schedules=schedules,
            oldest=oldest,
            most_missed=most_missed,
            usual_from=usual_from,
        )
        raw = summaries._uncentred(known, day)
        counts = (~np.isnan(raw.ages)).sum(axis=0).clip(min=1)
        means = raw.terms.sum(axis=0) / counts[:, None]
        means[:, MEASURED] = raw.terms[:, :, MEASURED].mean(axis=0)
        summaries = summaries.model_copy(update={"means": tuple(map(tuple, means.tolist()))})
        return summaries, summaries._centred(raw)

    def of(self, known: Measurements, day: Floats) -> Summarised:
        """`known` holds nothing later than each patient's day. Copies of a patient are summarised once."""
        keys = np.column_stack([known.starts, known.stops, day])
        _, distinct, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        found = self._centred(self._uncentred(known.take(distinct), day[distinct]))
        return Summarised(found.terms[place], found.ages[place])

    def by_value(self, by_series: Floats | Bools) -> Floats:
        """From [patients, series] to the sum over each value's series."""
        firsts = np.flatnonzero(np.diff(self.value_of_series, prepend=-1))
        return np.add.reduceat(by_series, firsts, axis=1, dtype=np.float64)

    def is_lacking(self, ages: Floats, day: Floats) -> Bools:
        """[patients, values]: without a result, on a day by which nearly all training patients had one."""
        usual_from = np.array([np.inf if one is None else one for one in self.usual_from])
        return self.by_value(np.isnan(ages) & (day[:, None] >= usual_from)) > 0

    def is_stale(self, last_times: Floats, day: Floats) -> Bools:
        """[patients, values]: with a last result that is clearly older, or more overdue, than in training."""
        is_old = day[:, None] - last_times > np.array(self.oldest) + RECENT * self.time_scale
        missed = [
            schedule.results_between(last, day) for schedule, last in zip(self.schedules, last_times.T, strict=True)
        ]
        return self.by_value(is_old | (np.column_stack(missed) > np.array(self.most_missed) + 1)) > 0

    def _centred(self, raw: Summarised) -> Summarised:
        terms = raw.terms - np.array(self.means)
        terms[:, :, :MEASURED] *= raw.terms[:, :, [MEASURED]]
        return replace(raw, terms=terms)

    def _uncentred(self, known: Measurements, day: Floats) -> Summarised:
        terms = np.zeros((len(known), len(self.scores), len(SUMMARIES)))
        ages = np.full(terms.shape[:2], np.nan)
        today = self.clock.whole_days(day)
        block_of = np.cumsum(known.counts) // BLOCK_ROWS
        bounds = [*np.flatnonzero(np.diff(block_of, prepend=-1)), len(known)]
        for first, stop in pairwise(bounds):
            for place, series in enumerate(known.take(slice(first, stop)).series()):
                if not len(series.results):
                    continue
                last = series.take(series.is_last)
                patient = first + last.patient
                ages[patient, place] = today[patient] - last.time
                freshness = LASTING + (1 - LASTING) * np.exp(-ages[patient, place] / self.time_scale)
                of_results = _summarise(
                    self.scores[place].of(series.results), series.time / self.time_scale, series.patient
                )
                overdue = np.log1p(self.schedules[place].results_between(last.time, today[patient]))
                terms[patient, place] = np.column_stack(
                    [freshness[:, None] * of_results, overdue, np.ones(len(patient))]
                )
        return Summarised(terms, ages)


def _summarise(scores: Floats, times: Floats, patient: Ints) -> Floats:
    """[patients, summaries]: all but the last two of SUMMARIES, for one series."""
    starts = np.flatnonzero(np.diff(patient, prepend=-1))
    counts = np.diff(starts, append=len(scores))
    last = scores[starts + counts - 1]
    time = times - np.repeat(times[starts + counts - 1], counts)  # from the last result, and so never positive

    def mean(values: Floats, weights: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts))

    recent_mean = mean(scores, np.exp(time / RECENT))
    weights = np.exp(time / LONG)
    long_mean = mean(scores, weights)
    mean_time = mean(time, weights)
    covariance = mean(time * scores, weights) - mean_time * long_mean
    variance = mean(time**2, weights) - mean_time**2
    slope = covariance / (variance + RECENT**2)  # results that lie close together say little of it
    level = (last + recent_mean) / 2
    of_results = [
        last,
        recent_mean,
        long_mean,
        slope * LONG,
        scores[starts],
        np.maximum.reduceat(scores, starts) - long_mean,
        np.minimum.reduceat(scores, starts) - long_mean,
        (level - BEND).clip(min=0),
        (-level - BEND).clip(min=0),
    ]
    return np.column_stack(of_results)


def _schedules(cohort: Cohort, last_day: float) -> list[Schedule]:
    sample = cohort.take(slice(None, None, math.ceil(len(cohort) / SCHEDULE_PATIENTS)))
    assert sample.patients.measurements is not None
    known = sample.patients.measurements.as_of(np.minimum(sample.ends.time, last_day), cohort.study.clock)
    ends = np.sort(sample.ends.time)
    schedules = []
    for series in known.series():
        at_risk = len(ends) - ends.searchsorted(series.time)
        is_shared = at_risk >= FEW_PATIENTS
        schedules.append(Schedule.learn(series.time[is_shared], at_risk[is_shared]))
    return schedules


def _rarely_exceeded(values: Floats) -> float:
    return significant(np.quantile(np.append(values, 0), 0.99), 2)


def _usual_from(day: Floats, has_result: Bools) -> float | None:
    """Judged on each tenth of the days, from the last one back."""
    usual_from = None
    for tenth in reversed(np.array_split(np.argsort(day, kind="stable"), min(10, len(day)))):
        if has_result[tenth].mean() < USUAL:
            return usual_from
        usual_from = significant(day[tenth[0]], 2)
    return 0.0
