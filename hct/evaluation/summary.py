"""Every metric, for a whole cohort and for each of its groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Floats, Rows, Texts
from hct.cohort import Outcomes
from hct.cohort.horizons import follow_up_limit
from hct.evaluation import accuracy, comparing, discrimination
from hct.evaluation.bootstrap import Bootstrap, Statistic, interval
from hct.evaluation.censoring import FollowUp
from hct.evaluation.records import AtHorizon, Evaluation, GroupPerformance, Performance
from hct.metrics import MIN_EVENTS, strata

BRIER_TIMES = 22  # every month from 3 to 24 at the default horizons


@dataclass(frozen=True)
class _Sample:
    """Patients with their predictions and resamples."""

    outcomes: Outcomes
    risk: Floats
    at_horizons: Floats  # [patients, horizons], event-free
    curves: Floats  # [patients, Brier times], event-free
    bootstrap: Bootstrap

    def take(self, rows: Rows) -> "_Sample":
        return _Sample(
            self.outcomes.take(rows),
            self.risk[rows],
            self.at_horizons[rows],
            self.curves[rows],
            self.bootstrap.take(rows),
        )


@dataclass(frozen=True)
class _Times:
    """The times at which all groups are judged."""

    horizons: tuple[float, ...]
    brier: Floats
    uno_until: float


def evaluation_times(outcomes: Outcomes, horizons: tuple[float, ...]) -> Floats:
    """The ascending times at which `evaluate` needs probabilities: the horizons, and the Brier score's grid."""
    return np.union1d(_times(outcomes, horizons).brier, horizons)


def evaluate(
    outcomes: Outcomes,
    groups: Texts,
    risk: Floats,
    times: Floats,
    event_free: Floats,
    horizons: tuple[float, ...],
    cox_risk: Floats | None,
    seed: int,
) -> Evaluation:
    """Judge held-out predictions: `risk` for the order, and `event_free` [patients, times] at `evaluation_times`.

    The intervals reflect which patients happened to be evaluated; they hold the predictions fixed.
    """
    plan = _times(outcomes, horizons)
    bootstrap = Bootstrap.draw(len(outcomes), seed)
    at_horizons, curves = (_columns(event_free, times, wanted) for wanted in (np.array(horizons), plan.brier))
    sample = _Sample(outcomes, risk, at_horizons, curves, bootstrap)
    stratum = strata(outcomes, groups)
    codes, names = pd.factorize(groups, sort=True)

    by_group, standing = [], {}
    for code, name in enumerate(names):
        rows = np.flatnonzero(codes == code)
        part = sample.take(rows)
        performance, concordance = _performance(part, plan)
        pooled = performance.events < MIN_EVENTS
        by_group.append(GroupPerformance(**dict(performance), name=name, pooled=pooled, stratum=stratum[rows[0]]))
        if concordance is not None and not pooled:
            standing[name] = comparing.replicate(concordance, part.bootstrap)

    return Evaluation(
        score=comparing.score_estimate(outcomes, risk, stratum, bootstrap),
        overall=_performance(sample, plan)[0],
        groups=tuple(by_group),
        gap=comparing.gap(standing),
        gain_over_cox=None
        if cox_risk is None
        else comparing.paired_difference(outcomes, risk, cox_risk, stratum, seed),
        brier_span=(plan.brier[0], plan.brier[-1]) if len(plan.brier) else None,
        uno_until=plan.uno_until,
    )


def _times(outcomes: Outcomes, horizons: tuple[float, ...]) -> _Times:
    """A later cohort's follow-up may not reach all of a model's horizons; the summaries end at the last it does."""
    follow_up = FollowUp(outcomes)
    reached = [horizon for horizon in horizons if follow_up.status(horizon) is not None]
    if not reached:
        return _Times(horizons, np.empty(0), follow_up_limit(outcomes))
    return _Times(horizons, np.linspace(min(reached) / 2, max(reached), BRIER_TIMES), max(reached))


def _columns(event_free: Floats, times: Floats, wanted: Floats) -> Floats:
    if not np.isin(wanted, times).all():
        raise ValueError(f"no probabilities at times {np.setdiff1d(wanted, times)}: predict at evaluation_times()")
    return event_free[:, np.searchsorted(times, wanted)]


def _performance(sample: _Sample, plan: _Times) -> tuple[Performance, Statistic | None]:
    """The metrics, and Harrell's concordance again in the form that comparisons need."""
    follow_up, estimate = FollowUp(sample.outcomes), sample.bootstrap.estimate
    concordance = discrimination.harrell(sample.outcomes, sample.risk)
    performance = Performance(
        patients=len(sample.outcomes),
        events=int(sample.outcomes.event.sum()),
        concordance=estimate(concordance, "logit"),
        uno_concordance=estimate(discrimination.uno(follow_up, sample.risk, plan.uno_until), "logit"),
        integrated_brier=estimate(accuracy.mean_brier(follow_up, plan.brier, sample.curves), "logit"),
        horizons=tuple(
            _at_horizon(follow_up, horizon, event_free, sample.bootstrap)
            for horizon, event_free in zip(plan.horizons, sample.at_horizons.T, strict=True)
        ),
    )
    return performance, concordance


def _at_horizon(follow_up: FollowUp, horizon: float, event_free: Floats, bootstrap: Bootstrap) -> AtHorizon:
    auc = brier = slope = None
    if (status := follow_up.status(horizon)) is not None:
        auc = discrimination.auc(follow_up, status, -event_free)
        brier = accuracy.brier(follow_up, status, event_free)
        slope = accuracy.calibration_slope(follow_up.outcomes, event_free, horizon)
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
