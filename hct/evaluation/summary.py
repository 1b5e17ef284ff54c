"""Every metric, for a whole cohort and for each of its groups."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Rows, Texts
from hct.cohort import Outcomes
from hct.cohort.horizons import follow_up_limit
from hct.evaluation import accuracy, comparing, discrimination
from hct.evaluation.bootstrap import Bootstrap, interval
from hct.evaluation.censoring import FollowUp
from hct.evaluation.comparing import Replicated
from hct.evaluation.records import AtHorizon, Evaluation, GroupPerformance, Performance
from hct.metrics import MIN_EVENTS, strata

BRIER_TIMES = 22  # every month from 3 to 24 at the default horizons


@dataclass(frozen=True)
class _Sample:
    """Patients with their predictions and resamples."""

    outcomes: Outcomes
    ranked: Outcomes  # as Harrell's concordance compares them
    risk: Floats
    at_horizons: Floats  # [patients, horizons], free of the event
    curves: Floats  # [patients, Brier times], free of the event
    bootstrap: Bootstrap

    def take(self, rows: Rows) -> "_Sample":
        predictions = self.risk[rows], self.at_horizons[rows], self.curves[rows]
        return _Sample(self.outcomes.take(rows), self.ranked.take(rows), *predictions, self.bootstrap.take(rows))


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
        Seeds the resamples.
    cause : int, optional
        With competing events, the cause that was predicted. By default it is an event of any cause.
    clusters : array of int, optional
        Patients with the same number, such as a centre's, are resampled together.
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
    plan, ranked = _plan(outcomes, horizons, cause), ranked_outcomes(outcomes, cause)
    bootstrap = Bootstrap.draw(len(outcomes), seed, clusters)
    at_horizons, curves = (_columns(event_free, times, wanted) for wanted in (np.array(horizons), plan.brier))
    sample = _Sample(outcomes, ranked, risk, at_horizons, curves, bootstrap)
    stratum = strata(ranked, groups)
    by_group, comparable = _by_group(sample, plan, groups, unknown)
    gap, clearest_gap = comparing.gaps(comparable)
    return Evaluation(
        score=comparing.score_estimate(ranked, risk, stratum, bootstrap),
        overall=_performance(sample, plan)[0],
        groups=by_group,
        gap=gap,
        clearest_gap=clearest_gap,
        subgroups={name: _by_group(sample, plan, labels, unknown)[0] for name, labels in (subgroups or {}).items()},
        gain_over_cox=None if cox_risk is None else comparing.gain_over(ranked, risk, cox_risk, stratum, bootstrap),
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
    return _Plan(cause, horizons, np.linspace(min(reached) / 2, max(reached), BRIER_TIMES), max(reached))


def _columns(event_free: Floats, times: Floats, wanted: Floats) -> Floats:
    if not np.isin(wanted, times).all():
        raise ValueError(f"no probabilities at times {np.setdiff1d(wanted, times)}: predict at evaluation_times()")
    return event_free[:, np.searchsorted(times, wanted)]


def _by_group(
    sample: _Sample, plan: _Plan, groups: Texts, unknown: Collection[str]
) -> tuple[tuple[GroupPerformance, ...], dict[str, Replicated]]:
    """Each group's metrics, and the concordances of the groups that can be compared with each other."""
    stratum = strata(sample.ranked, groups)
    codes, names = pd.factorize(groups, sort=True)
    found, comparable = [], {}
    for code, name in enumerate(names):
        rows = np.flatnonzero(codes == code)
        performance, concordance = _performance(sample.take(rows), plan)
        pooled = performance.events < MIN_EVENTS
        group = GroupPerformance(
            **dict(performance), name=name, pooled=pooled, stratum=stratum[rows[0]], unknown=name in unknown
        )
        found.append(group)
        if concordance is not None and not (group.pooled or group.unknown):
            comparable[name] = concordance
    return tuple(found), comparable


def _performance(sample: _Sample, plan: _Plan) -> tuple[Performance, Replicated | None]:
    """The metrics, and Harrell's concordance again in the form that comparisons need."""
    follow_up, estimate = FollowUp(sample.outcomes, plan.cause), sample.bootstrap.estimate
    concordance = discrimination.harrell(sample.ranked, sample.risk)
    performance = Performance(
        patients=len(sample.outcomes),
        events=int(follow_up.own.sum()),
        concordance=estimate(concordance, "logit"),
        uno_concordance=estimate(discrimination.uno(follow_up, sample.risk, plan.uno_until), "logit"),
        integrated_brier=estimate(accuracy.mean_brier(follow_up, plan.brier, sample.curves), "logit"),
        horizons=tuple(
            _at_horizon(follow_up, plan.cause, horizon, event_free, sample.bootstrap)
            for horizon, event_free in zip(plan.horizons, sample.at_horizons.T, strict=True)
        ),
    )
    return performance, None if concordance is None else comparing.replicate(concordance, sample.bootstrap)


def _at_horizon(
    follow_up: FollowUp, cause: int | None, horizon: float, event_free: Floats, bootstrap: Bootstrap
) -> AtHorizon:
    auc = brier = slope = None
    if (status := follow_up.status(horizon)) is not None:
        auc = discrimination.auc(follow_up, status, -event_free)
        brier = accuracy.brier(follow_up, status, event_free)
        slope = accuracy.calibration_slope(follow_up.outcomes, event_free, horizon, cause)
    observed, expected = follow_up.observed_risk(horizon), accuracy.expected_risk(event_free)
    return AtHorizon(
        horizon=horizon,
        auc=bootstrap.estimate(auc, "logit"),
        brier=bootstrap.estimate(brier, "logit"),
        observed=bootstrap.estimate(observed, "logit"),
        expected=interval(expected.value, comparing.replicate(expected, bootstrap).deviations, "logit"),
        observed_over_expected=bootstrap.estimate(accuracy.ratio(observed, expected), "log"),
        calibration_slope=bootstrap.estimate(slope, "linear"),
    )
