"""Concordances set against each other: across strata, between groups, and between two risks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.evaluation.bootstrap import LEVEL, Bootstrap, Statistic, interval, upper_quantile
from hct.evaluation.discrimination import harrell
from hct.evaluation.records import Comparison, Estimate, Gap, PairedDifference


@dataclass(frozen=True)
class Replicated:
    """A value, and how far each resample moves it; None when too few patients inform that."""

    value: float
    deviations: Floats | None  # [schemes, replicates]


def replicate(statistic: Statistic, bootstrap: Bootstrap) -> Replicated:
    influence = statistic.influence
    return Replicated(statistic.value, None if influence is None else bootstrap.deviations(influence))


def score_estimate(outcomes: Outcomes, risk: Floats, strata: Ints, bootstrap: Bootstrap) -> Estimate | None:
    """`hct.metrics.stratified_score`, with an interval that allows for its bias.

    Noise adds to the spread between strata and so lowers the score, most of all when they are truly equal. The upper
    end reaches at least as far as that case needs; the plain interval would cover it only about three times in four.
    """
    parts = _by_stratum(outcomes, risk, strata, bootstrap)
    if (score := _score(parts)) is None:
        return None
    plain, (_, deviations) = interval(score.value, score.deviations, "linear"), _stack(parts)
    if deviations is None or plain.high is None:
        return plain
    shortfall = upper_quantile(deviations.std(axis=0) - deviations.mean(axis=0))
    return Estimate(value=score.value, low=plain.low, high=min(max(plain.high, score.value + shortfall), 1.0))


def gaps(concordances: Mapping[str, Replicated]) -> tuple[Gap | None, Gap | None]:
    """The gap between the best and the worst group and, if only other pairs differ beyond noise, the clearest one's.

    The best minus the worst of several noisy figures is above 0 even when the groups are equal. So each pair's interval
    is a multiple of its own standard error, and the multiple is large enough to cover all pairs at once in 95% of
    resamples: the bootstrap's form of Tukey's simultaneous intervals.
    """
    if len(concordances) < 2:
        return None, None
    names = sorted(concordances, key=lambda name: concordances[name].value)
    values, deviations = _stack([concordances[name] for name in names])
    differences = values[:, None] - values  # [better, worse]
    if deviations is None:
        difference = Estimate(value=differences[-1, 0], low=None, high=None)
        return Gap(worst=names[0], best=names[-1], difference=difference, beyond_noise=False), None
    reach = np.max([_simultaneous_reach(scheme) for scheme in deviations.swapaxes(0, 1)], axis=0)
    lows, highs = (differences - reach).clip(min=-1), (differences + reach).clip(max=1)

    def between(better: int, worse: int) -> Gap:
        difference = Estimate(value=differences[better, worse], low=lows[better, worse], high=highs[better, worse])
        return Gap(worst=names[worse], best=names[better], difference=difference, beyond_noise=lows[better, worse] > 0)

    widest, clearest = between(-1, 0), between(*divmod(int(lows.argmax()), len(names)))
    return widest, clearest if clearest.beyond_noise and not widest.beyond_noise else None


def paired_difference(
    outcomes: Outcomes, risk: Floats, baseline: Floats, strata: Ints, seed: int, *, clusters: Ints | None = None
) -> PairedDifference:
    """Measure how much better one risk orders the patients than another, with both scored on the same resamples.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up. With competing events, pass `outcomes.subdistribution(cause)`.
    risk, baseline : array of float
        Two risks for each patient. Higher means an earlier event.
    strata : array of int
        Each patient's stratum for the score, from `hct.metrics.strata`.
    seed : int
        Seeds the resamples.
    clusters : array of int, optional
        Patients with the same number, such as a centre's, are resampled together.

    Returns
    -------
    PairedDifference
        The gain in pooled concordance and in the score, with 95% intervals. Positive favours `risk`.
    """
    return gain_over(outcomes, risk, baseline, strata, Bootstrap.draw(len(outcomes), seed, clusters))


def gain_over(
    outcomes: Outcomes, risk: Floats, baseline: Floats, strata: Ints, bootstrap: Bootstrap
) -> PairedDifference:
    own, base = (_concordance(outcomes, each, bootstrap) for each in (risk, baseline))
    own_score, base_score = (_score(_by_stratum(outcomes, each, strata, bootstrap)) for each in (risk, baseline))
    return PairedDifference(
        baseline_concordance=None if base is None else base.value,
        baseline_score=None if base_score is None else base_score.value,
        concordance=_difference(own, base),
        score=_difference(own_score, base_score),
    )


def compare(outcomes: Outcomes, risk: Floats, established: Floats, known: Ints, bootstrap: Bootstrap) -> Comparison:
    """Against an established score, on all patients and on the rows whose score is `known`."""

    def gain(rows: Ints) -> Estimate | None:
        some, resamples = outcomes.take(rows), bootstrap.take(rows)
        return _difference(*(_concordance(some, each[rows], resamples) for each in (risk, established)))

    own = harrell(outcomes, established)
    if own is not None and not np.ptp(established):
        own = Statistic(own.value, None)  # equal risks give 0.5 by definition, and not as an estimate
    return Comparison(
        concordance=bootstrap.estimate(own, "logit"),
        gain=gain(np.arange(len(outcomes))),
        unknown=len(outcomes) - len(known),
        gain_where_known=gain(known) if len(known) else None,
    )


def _simultaneous_reach(deviations: Floats) -> Floats:
    """From [groups, replicates] to half the width of each pair's interval, [groups, groups]."""
    errors, largest = np.zeros((len(deviations), len(deviations))), np.zeros(deviations.shape[1])
    for row, own in enumerate(deviations):
        moves = own - deviations
        errors[row] = np.maximum(moves.std(axis=1), 1e-12)
        largest = np.maximum(largest, (moves / errors[row, :, None]).max(axis=0))
    return float(np.quantile(largest, LEVEL)) * errors


def _concordance(outcomes: Outcomes, risk: Floats, bootstrap: Bootstrap) -> Replicated | None:
    statistic = harrell(outcomes, risk)
    return None if statistic is None else replicate(statistic, bootstrap)


def _by_stratum(outcomes: Outcomes, risk: Floats, strata: Ints, bootstrap: Bootstrap) -> list[Replicated]:
    members = (strata == stratum for stratum in np.unique(strata))
    found = (_concordance(outcomes.take(rows), risk[rows], bootstrap.take(rows)) for rows in members)
    return [part for part in found if part is not None]


def _score(parts: Sequence[Replicated]) -> Replicated | None:
    if not parts:
        return None
    values, deviations = _stack(parts)
    score = float(values.mean() - values.std())
    if deviations is None:
        return Replicated(score, None)
    replicates = values[:, None, None] + deviations
    return Replicated(score, replicates.mean(axis=0) - replicates.std(axis=0) - score)


def _difference(first: Replicated | None, second: Replicated | None) -> Estimate | None:
    if first is None or second is None:
        return None
    values, deviations = _stack([first, second])
    return interval(values[0] - values[1], None if deviations is None else deviations[0] - deviations[1], "linear")


def _stack(parts: Sequence[Replicated]) -> tuple[Floats, Floats | None]:
    """Values [parts] and deviations [parts, schemes, replicates], the latter only if every part has them."""
    deviations = [part.deviations for part in parts if part.deviations is not None]
    return np.array([part.value for part in parts]), np.stack(deviations) if len(deviations) == len(parts) else None
