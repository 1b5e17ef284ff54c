"""Every metric, for a whole cohort and for each of its groups."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.cohort import Outcomes
from hct.cohort.horizons import follow_up_limit
from hct.evaluation import accuracy, comparing, discrimination
from hct.evaluation.censoring import FollowUp
from hct.evaluation.comparing import Concordances
from hct.evaluation.intervals import Part, Statistic, estimate
from hct.evaluation.records import AtHorizon, Evaluation, GroupPerformance, Performance
from hct.metrics import MIN_EVENTS, strata
from hct.rounding import significant

BRIER_TIMES = 22  # every month from 3 to 24 at the default horizons


@dataclass(frozen=True)
class _Sample:
    """Patients with their predictions."""

    outcomes: Outcomes
    ranked: Outcomes  # as Harrell's concordance compares them
    risk: Floats
    at_horizons: Floats  # [horizons, patients], free of the event
    curves: Floats  # [Brier times, patients], free of the event
    clusters: Ints | None

    def take(self, rows: Ints) -> "_Sample":
        predictions = self.risk[rows], self.at_horizons.take(rows, axis=1), self.curves.take(rows, axis=1)
        clusters = None if self.clusters is None else self.clusters[rows]
        return _Sample(self.outcomes.take(rows), self.ranked.take(rows), *predictions, clusters)


@dataclass(frozen=True)
class _Plan:
    """The cause and the times on which all groups are judged."""

    cause: int | None
    horizons: tuple[float, ...]
    brier: Floats
    uno_until: float


def evaluation_times(outcomes: Outcomes, horizons: tuple[float, ...]) -> Floats:
    """Return the ascending times at which `evaluate` needs probabilities: the horizons, and the Brier score's grid."""
    return np.union1d(_plan(outcomes, horizons, None).brier, horizons)


def ranked_outcomes(outcomes: Outcomes, cause: int | None) -> Outcomes:
    """The outcomes on which Harrell's concordance is that of one cause (Wolbers and others, Epidemiology, 2009)."""
    return outcomes if cause is None else outcomes.subdistribution(cause)


def evaluate(
    outcomes: Outcomes,
    groups: Texts,
    risk: Floats,
    times: Floats,
    event_free: Floats,
    horizons: tuple[float, ...],
    cox_risk: Floats | None,
    seed: int,
    *,
    cause: int | None = None,
    clusters: Ints | None = None,
    subgroups: Mapping[str, Texts] | None = None,
    unknown: Collection[str] = (),
) -> Evaluation:
    """Measure the discrimination and calibration of held-out predictions, overall and for each group.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up.
    groups : array of str
        Each patient's group.
    risk : array of float
        Each patient's risk score. Higher means an earlier event.
    times : array of float
        Ascending, and including `evaluation_times(outcomes, horizons)`.
    event_free : array of float, [patients, times]
        The predicted probability of not having had the event. With a `cause`, 1 minus its cumulative incidence.
    horizons : tuple of float
        The times at which to judge the probabilities.
    cox_risk : array of float, or None
        A baseline's risk scores, for `gain_over_cox`.
    seed : int
        Seeds the draws for the intervals of the score and the gaps.
    cause : int, optional
        With competing events, the cause that was predicted. By default it is an event of any cause.
    clusters : array of int, optional
        Patients with the same number, such as a centre's, count together in the intervals.
    subgroups : mapping of str to array of str, optional
        More ways to group the patients, by name.
    unknown : collection of str
        Group names that only mean "not known". Such a group is measured, and is never named worst or best.

    Returns
    -------
    Evaluation
        Values with 95% intervals. These reflect which patients happened to be evaluated, and hold the predictions
        fixed.
    """
    plan = _plan(outcomes, horizons, cause)
    at_horizons = _columns(event_free, times, np.array(horizons))
    curves = _columns(event_free, times, plan.brier)
    order = np.argsort(outcomes.time, kind="stable")  # every later sort and look-up by time is then quick
    sample = _Sample(outcomes, ranked_outcomes(outcomes, cause), risk, at_horizons, curves, clusters).take(order)
    stratum = strata(sample.ranked, groups[order])
    with ThreadPoolExecutor(1) as beside:
        of_cox = None if cox_risk is None else beside.submit(Concordances.of, sample.ranked, cox_risk[order], stratum)
        of_model = Concordances.of(sample.ranked, sample.risk, stratum)
        overall = beside.submit(_performance, sample, plan, of_model.pooled)
        by_group, comparable = _by_group(sample, plan, groups[order], unknown, of_model.strata)
    gap, clearest_gap = comparing.gaps(comparable, sample.clusters, seed)
    return Evaluation(
        score=comparing.score_estimate(of_model, sample.clusters, seed),
        overall=overall.result(),
        groups=by_group,
        gap=gap,
        clearest_gap=clearest_gap,
        subgroups={name: _by_group(sample, plan, one[order], unknown)[0] for name, one in (subgroups or {}).items()},
        gain_over_cox=None if of_cox is None else comparing.gain_over(of_model, of_cox.result(), sample.clusters, seed),
        brier_span=(plan.brier[0], plan.brier[-1]) if len(plan.brier) else None,
        uno_until=plan.uno_until,
    )


def _plan(outcomes: Outcomes, horizons: tuple[float, ...], cause: int | None) -> _Plan:
    """A later cohort's follow-up may not reach all of a model's horizons; the summaries end at the last it does."""
    follow_up = FollowUp(outcomes)
    reached = [horizon for horizon in horizons if follow_up.status(horizon) is not None]
    if not reached:
        # The limit is one patient's follow-up time, so only its first two digits are used and stored.
        until = Context(prec=2, rounding=ROUND_DOWN).create_decimal(str(follow_up_limit(outcomes)))
        return _Plan(cause, horizons, np.empty(0), float(until))
    # Before an entry or a landmark nothing can happen, and no prediction exists.
    half = min(reached) / 2
    first = min(outcomes.time.min(), min(reached))
    start = half if half > first else significant((first + min(reached)) / 2, 3)
    return _Plan(cause, horizons, np.linspace(start, max(reached), BRIER_TIMES), max(reached))


def _columns(event_free: Floats, times: Floats, wanted: Floats) -> Floats:
    if not np.isin(wanted, times).all():
        raise ValueError(f"no probabilities at times {np.setdiff1d(wanted, times)}: predict at evaluation_times()")
    return event_free.T[np.searchsorted(times, wanted)]


def _by_group(
    sample: _Sample, plan: _Plan, groups: Texts, unknown: Collection[str], measured: Sequence[Part] = ()
) -> tuple[tuple[GroupPerformance, ...], dict[str, Part]]:
    """Each group's metrics, and the concordances of the groups that can be compared with each other.

    Most groups are a stratum, whose concordance has been `measured` already.
    """
    stratum = strata(sample.ranked, groups)
    known = {part.rows.tobytes(): part.statistic for part in measured}
    codes, names = pd.factorize(groups, sort=True)
    found = []
    comparable = {}
    for code, name in enumerate(names):
        rows = np.flatnonzero(codes == code)
        in_group = sample.take(rows)
        concordance = known.get(rows.tobytes()) or discrimination.harrell(in_group.ranked, in_group.risk)
        performance = _performance(in_group, plan, concordance)
        pooled = performance.events < MIN_EVENTS
        group = GroupPerformance(
            **dict(performance), name=name, pooled=pooled, stratum=stratum[rows[0]], unknown=name in unknown
        )
        found.append(group)
        if concordance is not None and not (group.pooled or group.unknown):
            comparable[name] = Part(rows, concordance)
    return tuple(found), comparable


def _performance(sample: _Sample, plan: _Plan, concordance: Statistic | None) -> Performance:
    follow_up = FollowUp(sample.outcomes, plan.cause)
    clusters = sample.clusters
    return Performance(
        patients=len(sample.outcomes),
        events=int(follow_up.has_event.sum()),
        concordance=estimate(concordance, "logit", clusters),
        uno_concordance=estimate(discrimination.uno(follow_up, sample.risk, plan.uno_until), "logit", clusters),
        integrated_brier=estimate(accuracy.mean_brier(follow_up, plan.brier, sample.curves.T), "logit", clusters),
        horizons=tuple(
            _at_horizon(follow_up, horizon, event_free, clusters)
            for horizon, event_free in zip(plan.horizons, sample.at_horizons, strict=True)
        ),
    )


def _at_horizon(follow_up: FollowUp, horizon: float, event_free: Floats, clusters: Ints | None) -> AtHorizon:
    auc = None
    brier = None
    slope = None
    if (status := follow_up.status(horizon)) is not None:
        auc = discrimination.auc(follow_up, status, -event_free)
        brier = accuracy.brier(follow_up, status, event_free)
        slope = accuracy.calibration_slope(follow_up, event_free, horizon)
    observed = follow_up.observed_risk(horizon)
    expected = accuracy.expected_risk(event_free)
    return AtHorizon(
        horizon=horizon,
        events=int((follow_up.has_event & (follow_up.outcomes.time <= horizon)).sum()),
        auc=estimate(auc, "logit", clusters),
        brier=estimate(brier, "logit", clusters),
        observed=estimate(observed, "logit", clusters),
        expected=estimate(expected, "logit", clusters),
        observed_over_expected=estimate(accuracy.ratio(observed, expected), "log", clusters),
        calibration_slope=estimate(slope, "linear", clusters),
    )
