"""Refusing times that are in another unit than the other times, than their event allows, or than in training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from hct.arrays import Bools, Floats
from hct.checks.evidence import SIGNIFICANCE, Evidence, far_fewer
from hct.checks.origin import Dataset
from hct.cohort import conventions
from hct.cohort.clock import DAYS, Clock, resolution_of
from hct.cohort.features import without_extremes
from hct.cohort.history import DEATH, Event
from hct.cohort.spelling import quoted
from hct.cohort.study import PACE_QUANTILES, EventColumns, Pace
from hct.disclosure import FEWEST_SHOWN
from hct.errors import setting
from hct.rounding import significant

NEAREST_UNITS = 4  # a week and a month differ by a little more, and any other two units by far more
MOST = 0.6  # of the onsets
FAR = 3  # a ratio of times, or of early rates, that is not put down to another cohort's risk
LIFETIME = 120  # years
MOST_AT_ONCE = 1 / 3  # of the endings, in the first unit of rounding


@dataclass(frozen=True)
class End:
    """Of each patient's follow-up: death or the last contact or, in a history without death, the outcome."""

    column: str
    time: Floats
    is_death: Bools
    latest: Floats  # after which no event can come


def pace_of(onsets: Floats, patients: int) -> Pace | None:
    """To two digits, and without the extreme patients, since the bundle stores it."""
    if len(onsets) < FEWEST_SHOWN:
        return None
    times = np.quantile(without_extremes(onsets), PACE_QUANTILES)
    return Pace(share=significant(len(onsets) / patients, 2), times=tuple(significant(time, 2) for time in times))


def check_lifetime(data: Dataset) -> None:
    """A later table is held against the pace of training instead."""
    time, _ = data.time_and_cause
    if data.is_training and (time > LIFETIME * DAYS["years"] * (data.clock.day or np.inf)).any():
        raise data.refusal(
            data.follow_up.time_column,
            f"follow-up cannot be in {data.clock.unit}: that would be more than {LIFETIME} years for some patients",
            options=f"State its unit with {setting('time_unit')}.",
        )


def check_resolution(evidence: Evidence) -> None:
    """For a course. Where much happens within one unit of rounding, the order of events is lost."""
    times = evidence.outcomes.time[evidence.outcomes.event]
    resolution = resolution_of(times)
    if resolution > 1.5 * evidence.clock.day and (share := (times <= resolution).mean()) > MOST_AT_ONCE:
        raise evidence.refusal(
            evidence.follow_up.time_column,
            f"its times are rounded to {resolution:g} ({evidence.clock.unit or 'in their unit'}), and {share:.0%} of "
            "the events fall in the first such step, so the course cannot tell what came before what",
            repair=f"Give finer times, or model one outcome without {setting('landmarks')}.",
        )


def check_event_clocks(data: Dataset, events: Sequence[EventColumns], end: End) -> None:
    """Each against what is expected of it, and then against follow-up. If most disagree with that, it is at fault."""
    timed = {}
    for columns in events:
        event = data.event(columns)
        # Patients may have been chosen by their events, so only times that training hardly had are a sign.
        _check_pace(data, columns.time_column, columns.pace, event.dated_onsets, patients=None)
        if columns.time_column != end.column:
            _check_usual_days(data, columns)
            timed[columns.time_column] = event
    shorter = [name for name, event in timed.items() if _event_is_in_larger_unit(event, end.time, data.clock)]
    longer = [name for name, event in timed.items() if _is_in_smaller_unit(event, end.latest, data.clock)]
    repair = f"Give all times in {data.follow_up.time_unit or 'one unit'}."
    for names in (shorter, longer):
        if len(names) > max(1, len(timed) / 2):
            problem = f"it is in another unit than the events in {', '.join(map(quoted, names))}"
            raise data.refusal(end.column, problem, repair=repair)
    if shorter:  # a lone event that is longer is refused for coming after the end
        problem = f"its times are far below those of {quoted(end.column)}, so one of the two is in another unit"
        raise data.refusal(shorter[0], problem, repair=repair)


def are_in_larger_unit(times: Floats, end: Floats) -> bool:
    """Whether they keep below a small part of each patient's follow-up, as they would not if they were shuffled."""
    if len(np.unique(end)) < FEWEST_SHOWN:
        return False
    part = np.quantile(times / end, 0.99)
    beyond_by_chance = np.sort(end * part).searchsorted(times).mean()
    # The first condition alone is rare in an ordinary study, so the second need not be as sure as elsewhere.
    return bool(part < 1 / NEAREST_UNITS and far_fewer(0.01 * len(times), beyond_by_chance, significance=1e-3))


def _event_is_in_larger_unit(event: Event, end: Floats, clock: Clock) -> bool:
    rows = np.isfinite(event.until) & np.isfinite(end) & (event.until > 0) & (end > 0)
    is_written = False if event.written is None else np.isfinite(event.written)
    rows &= event.is_dated | ~clock.is_like(event.until, end) | is_written
    return are_in_larger_unit(event.until[rows], end[rows])


def _is_in_smaller_unit(event: Event, latest: Floats, clock: Clock) -> bool:
    """Far more of its onsets come after follow-up than mistakes would explain."""
    is_late = clock.is_clearly_after(event.onset, latest)[event.is_dated]
    return bool(is_late.sum() > max(FEWEST_SHOWN, len(is_late) / 5))


def _check_usual_days(data: Dataset, columns: EventColumns) -> None:
    """Onsets alone seldom show the unit of an early event, and in training there is no pace to hold them against."""
    known = conventions.endpoint(columns.name)
    onsets = data.event(columns).dated_onsets
    distinct = np.unique(onsets)
    if not (data.is_training and known and data.clock.unit) or data.follow_up.dates or len(distinct) < FEWEST_SHOWN:
        return
    earliest, latest = np.multiply(known.median_days, data.clock.day)
    is_early = np.median(distinct) < earliest  # as for the pace, many onsets at one early time count once
    if is_early or np.median(onsets) > latest:
        day = np.median(onsets) / data.clock.day
        raise data.refusal(
            columns.time_column,
            f"its median onset is day {day:.0f}, far too {'early' if is_early else 'late'} for {columns.words}, "
            "as if it were in another unit",
            repair=f"Give its times in {data.follow_up.time_unit}. If they are right, give the event another name.",
        )


def check_follow_up_clock(evidence: Evidence) -> None:
    onsets = evidence.outcomes.time[evidence.outcomes.cause == 1]
    column = evidence.follow_up.outcome_events[0].time_column
    _check_pace(evidence, column, evidence.follow_up.pace, onsets, len(evidence.outcomes))


def check_early_deaths(data: Dataset) -> None:
    """Of new patients. Late deaths are no sign there, since they may have been chosen as survivors."""
    follow_up = data.follow_up
    if follow_up.endings != (DEATH,) or follow_up.pace is None:
        return
    [columns] = follow_up.for_cohort.outcome_events
    onsets = data.event(columns).dated_onsets
    if len(onsets) and np.median(onsets) < np.median(follow_up.pace.times):
        _check_pace(data, columns.time_column, follow_up.pace, onsets, len(data.rows))


def _check_pace(data: Dataset, column: str, pace: Pace | None, onsets: Floats, patients: int | None) -> None:
    """Shorter or longer follow-up moves the onsets too, but leaves their early rate among the `patients` as it was."""
    if pace is None or data.follow_up.dates or not len(onsets):
        return
    early, usual = pace.times[1:3]
    # Many onsets at one time, such as those of a count that never fell, are a convention. They count once here.
    middle = np.median(np.unique(onsets))
    is_faster = middle * FAR < usual
    is_slower = middle > FAR * usual
    tails = [0]  # as places among PACE_QUANTILES, from either end
    if patients is not None:
        rate = data.clock.is_after(early, onsets).sum() / (patients * pace.share * PACE_QUANTILES[1])  # 1 in training
        is_faster &= rate > FAR
        is_slower &= rate < 1 / FAR
        tails.append(1)
    if not (is_faster or is_slower):
        return
    for tail in tails:
        if is_faster:
            beyond = data.clock.is_after(pace.times[tail], onsets)
        else:
            beyond = data.clock.is_after(onsets, pace.times[-1 - tail])
        if beyond.mean() > MOST and bdtrc(beyond.sum() - 1, len(onsets), PACE_QUANTILES[tail]) < SIGNIFICANCE:
            raise data.refusal(
                column,
                f"its times are not on the clock of the training table. Half of the events come by "
                f"{np.median(onsets):.4g} here, and came by {usual:g} there",
                repair=f"Give the times from the transplant, in {data.clock.unit or 'the unit of training'}, and "
                "the flags with the codes of training. If these patients were chosen by their outcome, give their "
                "whole cohort.",
            )
