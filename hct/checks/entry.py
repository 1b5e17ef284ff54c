"""Refusing patients who were not all followed from the transplant: survivors, and late entry."""

import numpy as np

from hct.checks.evidence import Evidence, OtherTime, far_fewer, rank_correlation
from hct.cohort import Outcomes, Study
from hct.cohort.conventions import TIME_COLUMN
from hct.cohort.history import DEATH
from hct.cohort.spelling import name_key
from hct.cohort.study import PACE_QUANTILES
from hct.errors import setting

FIRST_DAYS = 27  # a cohort in which nothing ends this early is still an ordinary one
FIRST_SHARE = 0.01  # of the longest follow-up, in place of that where the unit is not known
FIRST_COMPETITION_DAYS = 150  # the competition's table has few events in its first months
LATEST_ONSET_DAYS = 120  # before which chronic GVHD, unlike relapse or death, may set in all at once
FEW_EVENTS = 7  # that training predicts for the first days, and that chance withholds from one table in 1,000


def check_entry(evidence: Evidence, study: Study, explained: set[str]) -> None:
    """`explained` are the keys of the columns whose part is known."""
    is_from_transplant = study.entry is None and study.sources.get("entry") == "option"
    as_it_is = f"If every patient was followed from the transplant, state that with {setting('entry', '0')}."
    if not is_from_transplant:
        _check_late_entry(evidence, study, explained, as_it_is)
    if not (is_from_transplant and evidence.is_training):
        _check_survivors(evidence, study, as_it_is)


def _check_late_entry(evidence: Evidence, study: Study, explained: set[str], as_it_is: str) -> None:
    for other in evidence.times:
        is_late = name_key(other.name) not in explained and _is_entry(other, evidence)
        if is_late and study.clock.is_after(np.nanmax(other.values), study.start):
            day = f"{study.start or np.nanquantile(other.values, 0.75):.3g}"
            selecting = setting("where", f"{other.name}<={'DATE' if study.dates else day}")
            raise evidence.refusal(
                other.name,
                "every patient lived to reach its time, far beyond chance, so that seems to be when each entered the "
                "study. Those who died earlier are missing",
                options=f"Count from one time, and leave out those who had died or not yet entered by then, as with "
                f"{setting('entry', day)} {selecting}. {as_it_is}",
            )


def _check_survivors(evidence: Evidence, study: Study, as_it_is: str) -> None:
    first_days = FIRST_COMPETITION_DAYS if name_key(study.time_column) == TIME_COLUMN else FIRST_DAYS
    may_set_in_late = study.competing and "relapse" not in (event.words for event in study.outcome_events)
    if may_set_in_late and DEATH in evidence.history.events:
        start = _first_time_of_survivors(evidence.outcomes, study, max(first_days, LATEST_ONSET_DAYS))
        start = start or _first_time_of_survivors(evidence.deaths, study, first_days)
    else:
        start = _first_time_of_survivors(evidence.outcomes, study, first_days)
    if start is None:
        return
    if pace := study.pace:
        expected = len(evidence.outcomes) * pace.share * np.interp(start, pace.times, PACE_QUANTILES, left=0)
        if expected < FEW_EVENTS:
            return
    digit = 10 ** np.floor(np.log10(start) - 1)
    entering = setting("entry", f"{start // digit * digit:g}")
    raise evidence.refusal(
        study.time_column,
        f"hardly any follow-up ends before {start:.3g} {study.time_unit or 'units of time'}, and then events come at "
        "their full rate. These seem to be survivors, whose figures do not hold from the transplant",
        options=f"State the time that all had to reach, as with {entering}. {as_it_is}",
    )


def _is_entry(other: OtherTime, evidence: Evidence) -> bool:
    """Always earlier than follow-up; and not follow-up itself, rounded down or in a longer unit.

    An event that nearly everyone has, such as engraftment, is blank or equals follow-up for those who died without it.
    """
    outcomes = evidence.outcomes
    if other.earlier.mean() < 0.97 or np.nanmin(other.values) < 0:
        return False
    # Where just one arm of a study enters late, that singles the column out, and less evidence will do.
    is_of_one_arm = any((flag.has == (other.values > 0)).mean() >= 0.99 for flag in evidence.flags)
    is_never_later = far_fewer(other.later.sum(), other.later_by_chance)
    if not (is_never_later or (is_of_one_arm and other.later_by_chance > 5 and not other.later.any())):
        return False
    is_first_to_end = outcomes.time <= np.median(other.values[other.values > 0])
    if (~other.earlier & is_first_to_end).sum() > max(2, is_first_to_end.sum() / 4):
        return False
    values = other.values[other.earlier]
    time = outcomes.time[other.earlier]
    return bool((values / time).max() > 0.8 and rank_correlation(values, time) < 0.95)


def _first_time_of_survivors(outcomes: Outcomes, study: Study, first_days: float) -> float | None:
    """A time before which nearly nothing ends, and after which events come at once, at their full rate."""
    times = np.sort(outcomes.time) - study.start
    events = np.sort(outcomes.time[outcomes.event]) - study.start
    step = np.diff(np.unique(times)).min(initial=np.inf)  # times in whole years start at 1
    ordinary_start = first_days * study.clock.day or FIRST_SHARE * times[-1]
    for strays, start in enumerate(times[: len(times) // 200 + 1]):
        if start <= max(1.5 * step, ordinary_start, study.start / 4):
            continue
        edges = start * np.array([1, 1.4, 2, 4])
        counts = np.diff(events.searchsorted(edges))
        first_rate, second_rate, third_rate = counts / np.diff(edges)
        soon = counts[:2].sum()
        # A hazard that only rises from the transplant would be clearly higher in the later spans.
        is_sudden = first_rate >= 0.7 * second_rate and soon / start >= 0.9 * third_rate
        # Graft failure is dated to day 28 by convention. Coarse rounding gives as many ties.
        is_by_convention = start > 3 * step and (events == start).sum() > soon / 2
        if is_sudden and not is_by_convention and soon >= max(12, 20 * strays, len(events) / 12):
            return float(start + study.start)
    return None
