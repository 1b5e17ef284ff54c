"""Each centre's observed risk against the risk that is predicted for its patients, as CIBMTR compares them yearly.

The limits are those of a funnel plot (Spiegelhalter, Statistics in Medicine, 2005): they lie around the expected risk,
and hold the observed risk of 95% of the centres that do not differ. They assume that, within a centre, censoring says
nothing about a patient's risk. What the features miss of a centre's case mix counts as the centre's own doing.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import betainc

from hct.arrays import Bools, Floats, Ints
from hct.cohort import Cohort, Outcomes
from hct.disclosure import FEWEST_SHOWN
from hct.metrics import aalen_johansen, kaplan_meier
from hct.metrics.kaplan_meier import censoring_curve
from hct.record import Record

FALSE_ALARMS = 0.05  # the share of centres that chance alone flags, half on each side
LEAST_COMPLETE = 0.9  # of a centre's patients, the share whose outcome at the horizon must be known

Verdict = Literal["as expected", "higher risk", "lower risk"]


class Centre(Record):
    """One centre at one horizon. The risks are those of the first cause, and the counts are exact."""

    name: str
    patients: int
    events: int  # by the horizon
    complete: float  # the share of patients whose outcome at the horizon is known
    observed: float | None  # None if follow-up ends before the horizon
    expected: float
    low: float
    high: float
    effective_patients: float  # as many alike and fully followed patients would be as precise: the funnel's x
    verdict: Verdict | None
    note: str  # why there is no verdict


class CentreComparison(Record):
    """All centres at one horizon, in order of name."""

    horizon: float
    centres: tuple[Centre, ...]

    @property
    def judged(self) -> int:
        return sum(centre.verdict is not None for centre in self.centres)

    @property
    def flagged(self) -> int:
        return sum(centre.verdict in ("higher risk", "lower risk") for centre in self.centres)

    @property
    def by_chance(self) -> float:
        """How many would be flagged on average if no centre differed."""
        return FALSE_ALARMS * self.judged


def compare_centres(
    cohort: Cohort, horizons: Sequence[float], risks: Floats, learned_from: Ints | int
) -> tuple[CentreComparison, ...]:
    """Compare every centre with its expectation.

    Parameters
    ----------
    cohort : Cohort
        The patients, with their `centres`.
    horizons : sequence of float
        In the unit of the follow-up times.
    risks : array of float, [patients, horizons]
        The predicted risk of the first cause, from a model that did not learn from these patients.
    learned_from : int, or an array with an entry for each patient
        How many patients that model did learn from. Its own error widens the limits of a large centre.

    Returns
    -------
    tuple of CentreComparison
        One for each horizon; none if the cohort has no centres.
    """
    if cohort.centres is None:
        return ()
    codes, names = pd.factorize(cohort.centres, sort=True)
    members = dict(zip(names, np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1]), strict=True))
    times, learned = np.array(horizons, dtype=np.float64), np.broadcast_to(learned_from, len(cohort))
    outcomes = cohort.outcomes
    by_then = outcomes.time[:, None] <= times  # [patients, horizons]
    lost = ~outcomes.event[:, None] & (outcomes.time[:, None] < times)
    cases = (outcomes.cause == 1)[:, None] & by_then
    still_to_come = _risk_still_to_come(outcomes, times)

    observed, expected, effective = np.empty((3, len(members), len(times)))
    for at, rows in enumerate(members.values()):
        own = outcomes.take(rows)
        observed[at], expected[at] = _observed(own, times), risks[rows].mean(axis=0)
        effective[at] = _effective_patients(own, risks[rows], lost[rows], still_to_come[rows], learned[rows].mean())
    low, high = funnel_limits(expected, effective)

    def centre(name: str, at: int, when: int) -> Centre:
        rows, cell = members[name], (at, when)
        complete = float((~lost[rows, when]).mean())
        note = _why_no_verdict(cohort, name, len(rows), complete, observed[cell])
        return Centre(
            name=name,
            patients=len(rows),
            events=int(cases[rows, when].sum()),
            complete=complete,
            observed=None if np.isnan(observed[cell]) else observed[cell],
            expected=expected[cell],
            low=low[cell],
            high=high[cell],
            effective_patients=effective[cell],
            verdict=None if note else _verdict(observed[cell], low[cell], high[cell]),
            note=note,
        )

    return tuple(
        CentreComparison(horizon=time, centres=tuple(centre(name, at, when) for at, name in enumerate(members)))
        for when, time in enumerate(horizons)
    )


def funnel_limits(expected: Floats | float, patients: Floats) -> tuple[Floats, Floats]:
    """The observed risks beyond which a binomial mid-p test rejects the expected risk, for any effective size.

    A normal approximation would flag small centres too often on one side, and an exact test too seldom on both.
    """

    def share_with_tail(tail: float) -> Floats:
        low, high = np.zeros(np.broadcast(expected, patients).shape), np.ones(np.broadcast(expected, patients).shape)
        for _ in range(40):
            middle = (low + high) / 2
            events, others = middle * patients, (1 - middle) * patients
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
    incidence, event_free = aalen_johansen(outcomes), kaplan_meier(outcomes)(outcomes.time)[:, None]
    rise = incidence(times) - incidence(outcomes.time)[:, None]
    return np.divide(rise, event_free, out=np.zeros_like(rise), where=event_free > 0).clip(0, 1)


def _effective_patients(outcomes: Outcomes, risks: Floats, lost: Bools, to_come: Floats, learned_from: float) -> Floats:
    """[horizons]: the binomial size that has the variance of observed minus expected, if the centre does not differ.

    That variance has three parts: the patients' own outcomes, the unseen outcomes of those who were censored (Robins
    and Rotnitzky, 1992), and the error of the model's level.
    """
    risks = risks.clip(1e-6, 1 - 1e-6)
    own = (risks * (1 - risks)).mean(axis=0)
    # The curve of censoring just before and after each patient's time; it ends at 0 if the last patient is censored.
    curve = censoring_curve(outcomes)
    before, after = curve(np.nextafter(outcomes.time, -np.inf)), np.maximum(curve(outcomes.time), 1 / len(outcomes))
    unseen = (lost * to_come * (1 - to_come) / (before * after)[:, None]).mean(axis=0)
    variance = (own + unseen) / len(outcomes) + own / learned_from
    return np.asarray(risks.mean(axis=0) * (1 - risks.mean(axis=0)) / variance)


def _why_no_verdict(cohort: Cohort, name: str, patients: int, complete: float, observed: float) -> str:
    if cohort.study.is_unknown_group(name) and not name.lstrip("-").isdigit():  # 99 is a centre's number like any other
        return "These patients' centre is not known."
    if patients < FEWEST_SHOWN:
        return f"Fewer than {FEWEST_SHOWN} patients."
    if complete < LEAST_COMPLETE or np.isnan(observed):
        return f"Follow-up is complete for under {LEAST_COMPLETE:.0%} of patients."
    return ""


def _verdict(observed: float, low: float, high: float) -> Verdict:
    return "higher risk" if round(observed, 10) > high else "lower risk" if observed < low else "as expected"
