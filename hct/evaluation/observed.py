"""What happened to a cohort's patients, allowing for its clusters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Rows, Texts
from hct.cohort import Cohort
from hct.evaluation.censoring import FollowUp
from hct.evaluation.intervals import estimate, few_clusters_factor
from hct.evaluation.records import Estimate
from hct.metrics import GroupTest, gray, log_rank


def observed_risk(cohort: Cohort, horizon: float, cause: int | None = 1, rows: Rows = slice(None)) -> Estimate | None:
    """Estimate the risk that some patients had, with the interval that `evaluate` gives for them.

    Parameters
    ----------
    cohort : Cohort
        The patients. If they have `clusters`, the interval allows for them.
    horizon : float
        In the unit of the cohort's times.
    cause : int or None, default 1
        With competing events, the one whose cumulative incidence is wanted. None is an event of any cause.
    rows : array of int or of bool, optional
        Which patients. By default, all.

    Returns
    -------
    Estimate or None
        Aalen-Johansen, which is 1 - Kaplan-Meier for a lone cause. None when their follow-up ends before `horizon`.
    """
    return observed_risks(cohort, [horizon], cause, rows)[0]


def observed_risks(cohort: Cohort, horizons: Sequence[float], cause: int | None, rows: Rows) -> list[Estimate | None]:
    outcomes = cohort.outcomes.take(rows)
    clusters = None if cohort.clusters is None else cohort.clusters[rows]
    if not len(outcomes):
        return [None] * len(horizons)
    follow_up = FollowUp(outcomes, cause)
    return [estimate(follow_up.observed_risk(horizon), "logit", clusters) for horizon in horizons]


def group_test(cohort: Cohort, labels: Texts, cause: int = 1) -> GroupTest | None:
    """Test whether groups differ over all of follow-up: by the log-rank test, or by Gray's where causes compete.

    Parameters
    ----------
    cohort : Cohort
        The patients. If they have `clusters`, the statistic is divided by the design effect where that is above 1.
    labels : array of str
        Each patient's group.
    cause : int, default 1
        With competing events, the one whose cumulative incidences are compared.

    Returns
    -------
    GroupTest or None
        None unless two groups were at risk at an event.
    """
    outcomes = cohort.outcomes
    test = gray(outcomes, labels, cause) if cohort.study.causes else log_rank(outcomes, labels)
    if test is None or cohort.clusters is None:
        return test
    effect = _design_effect(FollowUp(outcomes, cause), pd.factorize(labels)[0], pd.factorize(cohort.clusters)[0])
    return replace(test, chi_squared=test.chi_squared / max(effect, 1.0), allows_for_clusters=True)


def _design_effect(follow_up: FollowUp, groups: Ints, clusters: Ints) -> float:
    """How many times more the groups' contrasts vary over clusters than over patients (Rao and Scott, JASA, 1981)."""
    count = groups.max() + 1
    residuals = _residuals(follow_up)
    sizes = np.bincount(groups)
    residuals -= (np.bincount(groups, residuals) / sizes)[groups]  # a true difference between groups is no noise
    contrasts = np.eye(count) - sizes / sizes.sum()
    by_cluster = np.bincount(clusters * count + groups, residuals, (clusters.max() + 1) * count).reshape(-1, count)
    of_clusters = contrasts.T @ (by_cluster.T @ by_cluster) @ contrasts * few_clusters_factor(clusters) ** 2
    of_patients = (contrasts.T * np.bincount(groups, residuals**2)) @ contrasts
    return float(np.trace(np.linalg.pinv(of_patients, rcond=1e-10) @ of_clusters) / (count - 1))


def _residuals(follow_up: FollowUp) -> Floats:
    """Each patient's events less those expected. After a competing event they stay at risk, as in Gray's test."""
    ranks = follow_up.time_ranks
    has_event = follow_up.has_event
    rivals = follow_up.event_weights * follow_up.competing
    uncensored = follow_up.uncensored[:-1]
    rivals_then = np.bincount(ranks, rivals)
    at_risk = np.cumsum(np.bincount(ranks)[::-1])[::-1] + (np.cumsum(rivals_then) - rivals_then) * uncensored
    hazard = np.bincount(ranks, has_event) / at_risk
    weighted = np.cumsum(hazard * uncensored)
    residuals: Floats = has_event - np.cumsum(hazard)[ranks] - rivals * (weighted[-1] - weighted[ranks])
    return residuals
