"""The points of a calibration plot and of a decision curve, at one horizon."""

import numpy as np

from hct.arrays import Floats, Ints
from hct.cohort import Outcomes
from hct.evaluation.censoring import FollowUp, banded_status
from hct.evaluation.intervals import estimate
from hct.evaluation.records import CalibrationBin, NetBenefit

MIN_BIN = 20


def calibration_bins(
    outcomes: Outcomes,
    event_free: Floats,
    horizon: float,
    bins: int = 10,
    seed: int = 0,
    *,
    cause: int | None = None,
    clusters: Ints | None = None,
) -> tuple[CalibrationBin, ...]:
    """Compare predicted and observed risk among patients of similar predicted risk.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up.
    event_free : array of float
        The predicted probability of not having had the event by `horizon`. With a `cause`, 1 minus its cumulative
        incidence.
    horizon : float
        In the unit of `outcomes.time`.
    bins : int, default 10
        The most quantile bins. Equal predictions share one, and each has at least MIN_BIN patients unless there are
        fewer in all.
    seed : int, default 0
        Changes nothing: these intervals need no random draws.
    cause : int, optional
        With competing events, the cause that was predicted. By default it is an event of any cause.
    clusters : array of int, optional
        Patients with the same number, such as a centre's, count together in the intervals.

    Returns
    -------
    tuple of CalibrationBin
        The lowest predicted risk first. The observed risk is 1 - Kaplan-Meier, or Aalen-Johansen with a `cause`.
    """
    risk = 1 - event_free
    order = np.argsort(risk, kind="stable")
    count = max(1, min(bins, len(risk) // MIN_BIN))
    cuts = [0]
    for cut in np.searchsorted(risk[order], risk[order[np.arange(1, count) * len(risk) // count - 1]], side="right"):
        if min(cut - cuts[-1], len(risk) - cut) >= MIN_BIN:
            cuts.append(cut)
    found = []
    for rows in np.split(order, cuts[1:]):
        follow_up = FollowUp(outcomes.take(rows), cause)
        events = int((follow_up.has_event & (outcomes.time[rows] <= horizon)).sum())
        observed = estimate(follow_up.observed_risk(horizon), "logit", None if clusters is None else clusters[rows])
        found.append(CalibrationBin(patients=len(rows), events=events, expected=risk[rows].mean(), observed=observed))
    return tuple(found)


def decision_curve(
    outcomes: Outcomes, event_free: Floats, horizon: float, thresholds: Floats, *, cause: int | None = None
) -> tuple[NetBenefit, ...]:
    """Compute the net benefit of acting on the patients whose predicted risk reaches each threshold.

    True and false positives are counted with censoring weights, which stay defined where a Kaplan-Meier curve
    of the few patients above a high threshold would not be.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up.
    event_free : array of float
        The predicted probability of not having had the event by `horizon`. With a `cause`, 1 minus its cumulative
        incidence.
    horizon : float
        In the unit of `outcomes.time`.
    thresholds : array of float
        Risks from 0 to below 1.
    cause : int, optional
        With competing events, the cause that was predicted. Acting on a patient who has another is a false positive.

    Returns
    -------
    tuple of NetBenefit
        One for each threshold. Higher is better, and acting on nobody gives 0.

    References
    ----------
    Vickers and Elkin, "Decision curve analysis", Medical Decision Making, 2006.
    """
    if not ((thresholds >= 0) & (thresholds < 1)).all():
        raise ValueError(f"thresholds must be from 0 to below 1, got {thresholds}")
    banded = banded_status(FollowUp(outcomes, cause), event_free, horizon)
    points = []
    for threshold in thresholds:
        treated = 1 - event_free >= threshold
        model = None
        treat_all = None
        if banded is not None:
            status = banded.status
            benefit = status.weights * (status.cases - status.controls * threshold / (1 - threshold))
            model = (benefit * treated).mean()
            treat_all = benefit.mean()
        points.append(NetBenefit(threshold=threshold, treated=int(treated.sum()), model=model, treat_all=treat_all))
    return tuple(points)
