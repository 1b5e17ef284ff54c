"""Concordances set against each other: across strata, between groups, and between two risks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.evaluation.accuracy import mean_brier
from hct.evaluation.censoring import FollowUp
from hct.evaluation.discrimination import harrell
from hct.evaluation.intervals import LEVEL, Part, Statistic, estimate, interval, joint_deviations, upper_quantile
from hct.evaluation.records import Comparison, Estimate, Gap, PairedDifference


@dataclass(frozen=True)
class Concordances:
    """One risk's concordance among all patients, and in each stratum that has comparable pairs."""

    pooled: Statistic | None
    strata: Sequence[Part]

    @staticmethod
    def of(outcomes: Outcomes, risk: Floats, strata: Ints) -> "Concordances":
        pooled = harrell(outcomes, risk)
        members = [np.flatnonzero(strata == one) for one in np.unique(strata)]
        found = [pooled] if len(members) == 1 else [harrell(outcomes.take(rows), risk[rows]) for rows in members]
        return Concordances(pooled, [Part(rows, one) for rows, one in zip(members, found, strict=True) if one])

    @property
    def score(self) -> float | None:
        return float(_score(_values(self.strata))) if self.strata else None


def score_estimate(concordances: Concordances, clusters: Ints | None, seed: int) -> Estimate | None:
    """`hct.metrics.stratified_score`, with an interval that allows for its bias.

    Noise adds to the spread between strata and so lowers the score, most of all when they are truly equal. The upper
    end reaches at least as far as that case needs; the plain interval would cover it only about three times in four.
    """
    if (score := concordances.score) is None:
        return None
    if (deviations := joint_deviations(concordances.strata, clusters, seed)) is None:
        return interval(score, None, "linear")
    reach = upper_quantile(np.abs(_score_deviations(concordances, deviations)))
    shortfall = upper_quantile(deviations.std(axis=1) - deviations.mean(axis=1))
    return Estimate(value=score, low=score - reach, high=min(score + max(reach, shortfall), 1.0))


def gaps(concordances: Mapping[str, Part], clusters: Ints | None, seed: int) -> tuple[Gap | None, Gap | None]:
    """The gap between the best and the worst group and, if only other pairs differ beyond noise, the clearest one's.

    The best minus the worst of several noisy figures is above 0 even when the groups are equal. So each pair's interval
    is a multiple of its own standard error, and the multiple is large enough to cover all pairs at once in 95% of
    cohorts, as in Tukey's simultaneous intervals.
    """
    if len(concordances) < 2:
        return None, None
    names = sorted(concordances, key=lambda name: concordances[name].statistic.value)
    parts = [concordances[name] for name in names]
    values = _values(parts)
    deviations = joint_deviations(parts, clusters, seed)
    differences = values[:, None] - values  # [better, worse]
    if deviations is None:
        difference = Estimate(value=differences[-1, 0], low=None, high=None)
        return Gap(worst=names[0], best=names[-1], difference=difference, beyond_noise=False), None
    reach = np.max([_simultaneous_reach(scheme) for scheme in deviations], axis=0)
    lows = (differences - reach).clip(min=-1)
    highs = (differences + reach).clip(max=1)

    def between(better: int, worse: int) -> Gap:
        difference = Estimate(value=differences[better, worse], low=lows[better, worse], high=highs[better, worse])
        return Gap(worst=names[worse], best=names[better], difference=difference, beyond_noise=lows[better, worse] > 0)

    widest = between(-1, 0)
    clearest = between(*divmod(int(lows.argmax()), len(names)))
    return widest, clearest if clearest.beyond_noise and not widest.beyond_noise else None


def paired_difference(
    outcomes: Outcomes, risk: Floats, baseline: Floats, strata: Ints, seed: int, *, clusters: Ints | None = None
) -> PairedDifference:
    """Measure how much better one risk orders the patients than another, on the same patients.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up. With competing events, pass `outcomes.subdistribution(cause)`.
    risk, baseline : array of float
        Two risks for each patient. Higher means an earlier event.
    strata : array of int
        Each patient's stratum for the score, from `hct.metrics.strata`.
    seed : int
        Seeds the draws for the score's interval.
    clusters : array of int, optional
        Patients with the same number, such as a centre's, count together in the intervals.

    Returns
    -------
    PairedDifference
        The gain in pooled concordance and in the score, with 95% intervals. Positive favours `risk`.
    """
    return gain_over(
        Concordances.of(outcomes, risk, strata), Concordances.of(outcomes, baseline, strata), clusters, seed
    )


def gain_over(model: Concordances, baseline: Concordances, clusters: Ints | None, seed: int) -> PairedDifference:
    score = None
    if model.score is not None and baseline.score is not None:
        reach = None
        if (deviations := joint_deviations([*model.strata, *baseline.strata], clusters, seed)) is not None:
            first, second = np.split(deviations, [len(model.strata)], axis=1)
            reach = upper_quantile(np.abs(_score_deviations(model, first) - _score_deviations(baseline, second)))
        score = interval(model.score - baseline.score, reach, "linear")
    return PairedDifference(
        baseline_concordance=None if baseline.pooled is None else baseline.pooled.value,
        baseline_score=baseline.score,
        concordance=_difference(model.pooled, baseline.pooled, clusters),
        score=score,
    )


def concordance_gain(outcomes: Outcomes, risk: Floats, baseline: Floats, clusters: Ints | None) -> Estimate | None:
    return _difference(harrell(outcomes, risk), harrell(outcomes, baseline), clusters)


def brier_gain(
    outcomes: Outcomes, cause: int, times: Floats, incidence: Floats, baseline: Floats, clusters: Ints | None
) -> Estimate | None:
    """How much lower the integrated Brier score is than a baseline's. Both are [patients, times]."""
    follow_up = FollowUp(outcomes, cause)
    return _difference(
        mean_brier(follow_up, times, 1 - baseline), mean_brier(follow_up, times, 1 - incidence), clusters
    )


def compare(outcomes: Outcomes, risk: Floats, established: Floats, known: Ints, clusters: Ints | None) -> Comparison:
    """Against an established score, on all patients and on the rows whose score is `known`."""

    def gain(rows: Ints) -> Estimate | None:
        their_clusters = None if clusters is None else clusters[rows]
        return concordance_gain(outcomes.take(rows), risk[rows], established[rows], their_clusters)

    of_score = harrell(outcomes, established)
    if of_score is not None and not np.ptp(established):
        of_score = Statistic(of_score.value, None)  # equal risks give 0.5 by definition, and not as an estimate
    return Comparison(
        concordance=estimate(of_score, "logit", clusters),
        gain=gain(np.arange(len(outcomes))),
        unknown=len(outcomes) - len(known),
        gain_where_known=gain(known) if len(known) else None,
    )


def _simultaneous_reach(deviations: Floats) -> Floats:
    """From [groups, replicates] to half the width of each pair's interval, [groups, groups]."""
    errors = np.zeros((len(deviations), len(deviations)))
    largest = np.zeros(deviations.shape[1])
    for row, of_group in enumerate(deviations):
        moves = of_group - deviations
        errors[row] = np.maximum(moves.std(axis=1), 1e-12)
        largest = np.maximum(largest, (moves / errors[row, :, None]).max(axis=0))
    return float(np.quantile(largest, LEVEL)) * errors


def _values(parts: Sequence[Part]) -> Floats:
    return np.array([part.statistic.value for part in parts])


def _score(concordances: Floats) -> Floats:
    """The strata are on the last axis."""
    return np.asarray(concordances.mean(axis=-1) - concordances.std(axis=-1))


def _score_deviations(concordances: Concordances, deviations: Floats) -> Floats:
    """From the strata's [schemes, strata, replicates] to the score's [schemes, replicates]."""
    values = _values(concordances.strata)
    return _score(values + deviations.swapaxes(1, 2)) - _score(values)


def _difference(first: Statistic | None, second: Statistic | None, clusters: Ints | None) -> Estimate | None:
    if first is None or second is None:
        return None
    influence = None if first.influence is None or second.influence is None else first.influence - second.influence
    return estimate(Statistic(first.value - second.value, influence), "linear", clusters)
