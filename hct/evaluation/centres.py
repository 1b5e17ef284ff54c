"""Each centre's observed risk against what its patients would have at the other centres of the same cohort.

The limits are those of a funnel plot (Spiegelhalter, Statistics in Medicine, 2005): they lie around the expected risk,
and hold the observed risk of 95% of the centres that do not differ. They assume that, within a centre, censoring says
nothing about a patient's risk. What the features miss of a centre's case mix counts as the centre's own doing.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import betainc, expit, logit

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Outcomes
from hct.disclosure import FEWEST_SHOWN, Disclosure
from hct.metrics import aalen_johansen, kaplan_meier
from hct.metrics.kaplan_meier import censoring_curve
from hct.record import Record

FALSE_ALARMS = 0.05  # the share of centres that chance alone flags, half on each side
LEAST_COMPLETE = 0.9  # of the follow-up that a centre could have had by the horizon, the share that it must have
# Follow-up could have lasted for as long as it did for this share of a year's patients. Where it ends only because the
# data were cut off, a centre then has at least 95% of it, even if the years are not known.
FOLLOWED = 0.9
# In setting the level that all are compared with, no centre counts as further from it than so many standard errors
# (Huber, Annals of Mathematical Statistics, 1964). One large centre of high risk would make all others look good.
FURTHEST = 2.0
_TIE_BREAK = 1e-6  # where all centres are further than that, the level lies midway
_SMALLEST_RISK = 1e-6

Verdict = Literal["as expected", "higher risk", "lower risk"]


class Standing(Record):
    """One risk at one centre and horizon. The counts are exact."""

    events: int  # by the horizon
    observed: float | None  # None if follow-up ends before the horizon
    expected: float
    low: float
    high: float
    effective_patients: float  # as many alike and fully followed patients would be as precise
    verdict: Verdict | None

    @property
    def is_flagged(self) -> bool:
        return self.verdict in ("higher risk", "lower risk")


class Centre(Standing):
    """One centre at one horizon. Its own standing is that of the first cause."""

    name: str
    patients: int
    complete: float  # the share that it has of the follow-up that it could have had by the horizon
    note: str  # why there is no verdict
    any_event: Standing | None = None  # with competing events. A cause is rare where patients die of another first


class CentreComparison(Record):
    """All centres at one horizon, in order of name. Those that are too small to be named come last."""

    horizon: float
    centres: tuple[Centre, ...]


def compare_centres(
    cohort: Cohort, horizons: Sequence[float], probabilities: Floats, learned_from: Ints | int
) -> tuple[CentreComparison, ...]:
    """Compare the centres with each other.

    Parameters
    ----------
    cohort : Cohort
        The patients, with their `centres`.
    horizons : sequence of float
        In the unit of the follow-up times.
    probabilities : array of float, [patients, 1 + causes, horizons]
        Event-free, then each cause's cumulative incidence, from a model that did not learn from these patients. They
        are moved to the level of this cohort's typical centre, so what all share, such as progress, flags none.
    learned_from : int, or an array with an entry for each patient
        How many patients that model did learn from. The error of its case mix widens the limits of a large centre.

    Returns
    -------
    tuple of CentreComparison
        One for each horizon; none if the cohort has no centres.
    """
    if cohort.centres is None:
        return ()
    members = _members(cohort)
    outcomes = cohort.outcomes
    times = np.array(horizons, dtype=np.float64)
    learned = np.broadcast_to(learned_from, len(cohort))
    of_first = _standings(outcomes, members, times, probabilities[:, 1], learned)
    of_any = None
    if cohort.study.causes:
        of_any = _standings(Outcomes(outcomes.time, outcomes.event), members, times, 1 - probabilities[:, 0], learned)
    possible = np.minimum(_possible_follow_up(cohort)[:, None], times) - cohort.study.start
    followed = np.minimum(outcomes.time[:, None] - cohort.study.start, possible)

    def centre(name: str, when: int) -> Centre:
        rows = members[name]
        first = of_first[name][when]
        could_have = possible[rows, when].sum()
        complete = followed[rows, when].sum() / could_have if could_have > 0 else 1.0
        note = _why_no_verdict(cohort, name, len(rows), complete, first.observed)
        unjudged = {"verdict": None} if note else {}
        any_event = of_any[name][when].model_copy(update=unjudged) if of_any else None
        fields = dict(first) | unjudged
        return Centre(**fields, name=name, patients=len(rows), complete=complete, note=note, any_event=any_event)

    return tuple(
        CentreComparison(horizon=time, centres=tuple(centre(name, when) for name in members))
        for when, time in enumerate(horizons)
    )


def _members(cohort: Cohort) -> dict[str, Ints]:
    """Each centre's rows. The name of a small centre could identify its patients."""
    assert cohort.centres is not None
    rule = Disclosure(cohort.study.exact_counts)
    codes, names = pd.factorize(cohort.centres, sort=True)
    members = dict(zip(names, np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1]), strict=True))
    small = sorted((rows for rows in members.values() if not rule.shows(len(rows))), key=len, reverse=True)
    named = {name: rows for name, rows in members.items() if rule.shows(len(rows))}
    return named | {f"Small centre {number}": rows for number, rows in enumerate(small, start=1)}


def _standings(
    outcomes: Outcomes, members: dict[str, Ints], times: Floats, risks: Floats, learned_from: Ints
) -> dict[str, list[Standing]]:
    """For the first cause of these outcomes, by centre and horizon. `risks` are [patients, horizons]."""
    observed = np.array([_observed(outcomes.take(rows), times) for rows in members.values()])
    risks = np.column_stack([_at_typical_level(*pair, members) for pair in zip(risks.T, observed.T, strict=True)])
    lost = ~outcomes.event[:, None] & (outcomes.time[:, None] < times)
    cases = (outcomes.cause == 1)[:, None] & (outcomes.time[:, None] <= times)
    still_to_come = _risk_still_to_come(outcomes, times)
    expected, of_outcomes, of_model = np.empty((3, len(members), len(times)))
    for at, rows in enumerate(members.values()):
        expected[at] = risks[rows].mean(axis=0)
        binomial = (risks[rows] * (1 - risks[rows])).mean(axis=0)
        unseen = _unseen_variance(outcomes.take(rows), lost[rows], still_to_come[rows])
        of_outcomes[at] = (binomial + unseen) / len(rows)
        of_model[at] = binomial / learned_from[rows].mean()
    variance = _against_typical_level(of_outcomes, ~np.isnan(observed), members) + of_model
    effective = expected * (1 - expected) / variance
    low, high = funnel_limits(expected, effective)

    def standing(rows: Ints, at: int, when: int) -> Standing:
        cell = (at, when)
        is_known = not np.isnan(observed[cell])
        return Standing(
            events=int(cases[rows, when].sum()),
            observed=observed[cell] if is_known else None,
            expected=expected[cell],
            low=low[cell],
            high=high[cell],
            effective_patients=effective[cell],
            verdict=_verdict(observed[cell], low[cell], high[cell]) if is_known else None,
        )

    return {
        name: [standing(rows, at, when) for when in range(len(times))]
        for at, (name, rows) in enumerate(members.items())
    }


def _at_typical_level(risks: Floats, observed: Floats, members: dict[str, Ints]) -> Floats:
    """The patients' risks at one horizon, with their odds multiplied by the factor that balances the centres."""
    log_odds = logit(risks.clip(_SMALLEST_RISK, 1 - _SMALLEST_RISK))
    sizes = np.array([len(rows) for rows in members.values()])
    by_centre = log_odds[np.concatenate(list(members.values()))]
    observed = observed.clip(_SMALLEST_RISK, 1 - _SMALLEST_RISK)

    def imbalance(shift: float) -> float:
        expected = np.add.reduceat(expit(by_centre + shift), sizes.cumsum() - sizes) / sizes
        z = (observed - expected) * np.sqrt(sizes)  # but for a factor that all centres share
        risk = expected @ sizes / sizes.sum()
        furthest = FURTHEST * np.sqrt(risk * (1 - risk))
        return float(np.nansum(z.clip(-furthest, furthest) + _TIE_BREAK * z))

    shift = 0.0 if np.isnan(observed).all() else brentq(imbalance, -30, 30)
    return np.asarray(expit(log_odds + shift).clip(_SMALLEST_RISK, 1 - _SMALLEST_RISK))


def _against_typical_level(variances: Floats, is_known: Bools, members: dict[str, Ints]) -> Floats:
    """[centres, horizons]: from the variance of each observed risk to that of its distance from the typical level.

    That level is a mean of the centres, this one among them, weighted by the roots of their sizes.
    """
    roots = is_known * np.sqrt([[len(rows)] for rows in members.values()])
    weights = roots / roots.sum(axis=0).clip(min=1)
    of_level = (weights**2 * variances).sum(axis=0)
    return np.asarray((1 - 2 * weights) * variances + of_level)


def _possible_follow_up(cohort: Cohort) -> Floats:
    """How long each patient could have been followed: to their event, or as long as most of their year's patients.

    A centre's follow-up over that is its completeness (Clark, Altman and De Stavola, Lancet, 2002).
    """
    outcomes = cohort.outcomes
    possible = np.empty(len(cohort))
    years = np.zeros(len(cohort)) if cohort.years is None else np.floor(np.nan_to_num(cohort.years))
    for year in np.unique(years):
        curve = censoring_curve(outcomes.take(years == year))
        possible[years == year] = curve.times[curve.values < FOLLOWED].min(initial=np.inf)
    return np.where(outcomes.event, outcomes.time, np.maximum(outcomes.time, possible))


def funnel_limits(expected: Floats | float, patients: Floats) -> tuple[Floats, Floats]:
    """The observed risks beyond which a binomial mid-p test rejects the expected risk, for any effective size.

    A normal approximation would flag small centres too often on one side, and an exact test too seldom on both.
    """

    def share_with_tail(tail: float) -> Floats:
        low = np.zeros(np.broadcast(expected, patients).shape)
        high = np.ones(np.broadcast(expected, patients).shape)
        for _ in range(40):
            middle = (low + high) / 2
            events = middle * patients
            others = (1 - middle) * patients
            at_least_as_many = (betainc(events, others + 1, expected) + betainc(events + 1, others, expected)) / 2
            low, high = np.where(at_least_as_many > tail, (middle, high), (low, middle))
        return np.asarray(low.round(10))

    return share_with_tail(1 - FALSE_ALARMS / 2), share_with_tail(FALSE_ALARMS / 2)


def _observed(outcomes: Outcomes, times: Floats) -> Floats:
    """The Aalen-Johansen estimate; NaN where the last patients were censored before the time."""
    last = outcomes.time.max()
    is_known = (times <= last) | outcomes.event[outcomes.time == last].all()
    return np.where(is_known, aalen_johansen(outcomes)(times), np.nan)


def _risk_still_to_come(outcomes: Outcomes, times: Floats) -> Floats:
    """[patients, times]: the whole cohort's risk by each time, among those still event-free when this patient left."""
    incidence = aalen_johansen(outcomes)
    event_free = kaplan_meier(outcomes)(outcomes.time)[:, None]
    rise = incidence(times) - incidence(outcomes.time)[:, None]
    return np.divide(rise, event_free, out=np.zeros_like(rise), where=event_free > 0).clip(0, 1)


def _unseen_variance(outcomes: Outcomes, lost: Bools, to_come: Floats) -> Floats:
    """[horizons]: what the outcomes of the censored add to a patient's variance (Robins and Rotnitzky, 1992)."""
    # The curve of censoring just before and after each patient's time; it ends at 0 if the last patient is censored.
    curve = censoring_curve(outcomes)
    before = curve(np.nextafter(outcomes.time, -np.inf))
    after = np.maximum(curve(outcomes.time), 1 / len(outcomes))
    return np.asarray((lost * to_come * (1 - to_come) / (before * after)[:, None]).mean(axis=0))


def _why_no_verdict(cohort: Cohort, name: str, patients: int, complete: float, observed: float | None) -> str:
    if cohort.study.is_unknown_group(name) and not name.lstrip("-").isdigit():  # 99 is a centre's number like any other
        return "These patients' centre is not known."
    if patients < FEWEST_SHOWN:
        return f"Fewer than {FEWEST_SHOWN} patients."
    if patients == len(cohort):
        return "There is no other centre to compare with."
    if complete < LEAST_COMPLETE:
        return f"Under {LEAST_COMPLETE:.0%} of the follow-up that was possible."
    if observed is None:
        return "No patient has been followed for so long."
    return ""


def _verdict(observed: float, low: float, high: float) -> Verdict:
    if round(observed, 10) > high:  # a sum of steps can pass an upper limit of 1 in its last digit
        return "higher risk"
    if observed < low:
        return "lower risk"
    return "as expected"
