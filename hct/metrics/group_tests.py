"""Do groups of patients differ in their outcome? The log-rank test, and Gray's test where causes compete."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from hct.arrays import Bools, Floats, Texts
from hct.cohort import Outcomes


@dataclass(frozen=True)
class GroupTest:
    """A test of all groups having the same curve. A small `p` says that they do not."""

    name: str
    chi_squared: float
    degrees_of_freedom: int
    allows_for_clusters: bool = False

    @property
    def p(self) -> float:
        return float(chdtrc(self.degrees_of_freedom, self.chi_squared))


def log_rank(outcomes: Outcomes, groups: Texts) -> GroupTest | None:
    """Compare the groups' Kaplan-Meier curves (Mantel, Cancer Chemotherapy Reports, 1966), as R's `survdiff` does.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up. An event of any cause counts, and the patients are taken to be independent.
    groups : array of str
        Each patient's group.

    Returns
    -------
    GroupTest or None
        None unless two groups were at risk at an event.
    """
    at_risk, events, _ = _life_tables(outcomes, groups, outcomes.event)
    everyone = at_risk.sum(axis=1)
    all_events = events.sum(axis=1)
    shares = at_risk / everyone[:, None]
    spread = all_events * _untied(all_events, everyone)
    variance = np.diag(spread @ shares) - (shares.T * spread) @ shares
    return _test("log-rank test", events.sum(axis=0) - all_events @ shares, variance)


def gray(outcomes: Outcomes, groups: Texts, cause: int = 1) -> GroupTest | None:
    """Compare the groups' cumulative incidences of one cause (Gray, Annals of Statistics, 1988), as R's `cuminc` does.

    Parameters
    ----------
    outcomes : Outcomes
        The patients' follow-up. They are taken to be independent.
    groups : array of str
        Each patient's group.
    cause : int, default 1
        A value of `outcomes.cause`.

    Returns
    -------
    GroupTest or None
        None unless two groups were at risk at an event of this cause.
    """
    at_risk, of_cause, competing = _life_tables(outcomes, groups, outcomes.cause == cause)  # each [times, groups]
    free = np.cumprod(1 - _ratio(of_cause + competing, at_risk), axis=0, dtype=np.float64)
    free_before = _before(free, 1)
    followed = _ratio(at_risk, free_before)  # the patients who would be at risk if nobody had had any event
    all_followed = followed.sum(axis=1, keepdims=True)
    incidence = np.cumsum(_ratio(of_cause, followed), axis=0)
    without_cause = followed * (1 - _before(incidence, 0))  # the risk set of the subdistribution hazard
    events = of_cause.sum(axis=1, keepdims=True)
    expected = events * _ratio(without_cause, without_cause.sum(axis=1, keepdims=True))
    score = (of_cause - expected).sum(axis=0)

    # The variance is that under a cumulative incidence which all groups share.
    rise = events / all_followed
    spared = 1 - np.cumsum(rise, axis=0)
    hazard = _ratio(rise, _before(spared, 1))
    carried = _ratio(spared, free)
    cause_variance = _ratio(rise, followed) * _untied(events, all_followed * free_before)
    competing_variance = _ratio(competing, followed**2) * _untied(competing, at_risk)
    variance = np.zeros((len(score), len(score)))
    for group, is_group in enumerate(np.eye(len(score))):
        # How an event in this group moves each group's score: at once, and through the later risk sets.
        at_once = followed * (is_group - followed[:, [group]] / all_followed)
        so_far = np.cumsum(at_once * hazard, axis=0)
        later = so_far[-1:] - so_far
        by_competing = -carried[:, [group]] * later
        by_cause = at_once + later + by_competing
        from_cause = (by_cause.T * cause_variance[:, group]) @ by_cause
        from_competing = (by_competing.T * competing_variance[:, group]) @ by_competing
        variance += from_cause + from_competing
    return _test("Gray's test", score, variance)


def _life_tables(outcomes: Outcomes, groups: Texts, is_of_cause: Bools) -> tuple[Floats, Floats, Floats]:
    """[event times, groups]: the patients at risk, their events of the cause, and their other events."""
    times = np.unique(outcomes.time[outcomes.event])
    codes, names = pd.factorize(groups)
    cells = np.searchsorted(times, outcomes.time, side="right") * len(names) + codes

    def count(patients: Bools | None) -> Floats:
        counts = np.bincount(cells, patients, (len(times) + 1) * len(names))
        return counts.reshape(len(times) + 1, len(names))[1:].astype(np.float64)

    at_risk = np.cumsum(count(None)[::-1], axis=0)[::-1]
    return at_risk, count(is_of_cause), count(outcomes.event & ~is_of_cause)


def _test(name: str, score: Floats, variance: Floats) -> GroupTest | None:
    """The scores sum to 0, and a group that was never at risk has none, so the variance is singular."""
    eigenvalues, eigenvectors = np.linalg.eigh(variance)
    informed = eigenvalues > 1e-10 * eigenvalues.max(initial=1)
    if not informed.any():
        return None
    chi_squared = (score @ eigenvectors[:, informed]) ** 2 @ (1 / eigenvalues[informed])
    return GroupTest(name, float(chi_squared), int(informed.sum()))


def _untied(events: Floats, at_risk: Floats) -> Floats:
    """The share of their variance that events keep when they are tied."""
    return 1 - _ratio((events - 1).clip(min=0), at_risk - 1)


def _before(curves: Floats, start: float) -> Floats:
    return np.insert(curves, 0, start, axis=0)[:-1]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where there is nobody to divide by."""
    ratio: Floats = np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)
    return ratio
