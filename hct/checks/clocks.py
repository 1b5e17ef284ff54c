"""Refusing times that are in another unit than follow-up, or than the training table."""

import numpy as np
from scipy.special import bdtrc

from hct.arrays import Floats
from hct.checks.evidence import SIGNIFICANCE, far_fewer
from hct.checks.origin import Origin
from hct.cohort import Outcomes
from hct.cohort.features import without_extremes
from hct.cohort.history import Event
from hct.cohort.study import PACE_QUANTILES, EventColumns, FollowUp, Pace
from hct.disclosure import FEWEST_SHOWN

NEAREST_UNITS = 4  # a week and a month differ by a little more, and any other two units by far more
MOST = 0.6  # of the onsets
FAR = 3  # a ratio of times, or of early rates, that is not put down to another cohort's risk


def pace_of(onsets: Floats, patients: int) -> Pace | None:
    """To two digits, and without the extreme patients, since the bundle stores it."""
    if len(onsets) < FEWEST_SHOWN:
        return None
    times = np.quantile(without_extremes(onsets), PACE_QUANTILES)
    return Pace(share=float(f"{len(onsets) / patients:.2g}"), times=tuple(float(f"{time:.2g}") for time in times))


def check_event_clock(origin: Origin, follow_up: FollowUp, columns: EventColumns, event: Event, end: Floats) -> None:
    """`end` is that of each patient's history. An event in a smaller unit comes after it, and is refused for that."""
    rows = np.isfinite(event.until) & np.isfinite(end) & (event.until > 0) & (end > 0)
    is_written = False if event.written is None else np.isfinite(event.written)
    rows &= event.is_dated | ~follow_up.clock.is_same(event.until, end) | is_written
    if len(np.unique(end[rows])) >= FEWEST_SHOWN:
        # In a larger unit, the times keep below a small part of follow-up, as they would not if they were shuffled.
        part = np.quantile(event.until[rows] / end[rows], 0.99)
        beyond_by_chance = np.sort(end[rows] * part).searchsorted(event.until[rows]).mean()
        if part < 1 / NEAREST_UNITS and far_fewer(0.01 * rows.sum(), beyond_by_chance):
            raise origin.refusal(
                columns.time_column,
                f"its times end at {part:.2g} times each patient's follow-up, as if they were in another unit",
                repair="Give them in the unit of follow-up.",
            )
    # Patients may have been chosen by their events, so only times that training hardly had are a sign.
    _check_pace(origin, follow_up, columns.time_column, columns.pace, event.onset[event.is_dated], patients=None)


def check_follow_up_clock(origin: Origin, follow_up: FollowUp, outcomes: Outcomes) -> None:
    onsets = outcomes.time[outcomes.cause == 1]
    column = follow_up.outcome_events[0].time_column
    _check_pace(origin, follow_up, column, follow_up.pace, onsets, len(outcomes))


def _check_pace(
    origin: Origin, follow_up: FollowUp, column: str, pace: Pace | None, onsets: Floats, patients: int | None
) -> None:
    """Shorter or longer follow-up moves the onsets too, but leaves their early rate among the `patients` as it was."""
    if pace is None or follow_up.dates or not len(onsets):
        return
    clock = follow_up.clock
    early, usual = pace.times[1:3]
    # Many onsets at one time, such as those of a count that never fell, are a convention. They count once here.
    middle = np.median(np.unique(onsets))
    is_faster, is_slower = middle * FAR < usual, middle > FAR * usual
    tails = [0]  # as places among PACE_QUANTILES, from either end
    if patients is not None:
        rate = clock.is_after(early, onsets).sum() / (patients * pace.share * PACE_QUANTILES[1])  # 1 in training
        is_faster, is_slower = is_faster and rate > FAR, is_slower and rate < 1 / FAR
        tails.append(1)
    for tail in tails if is_faster or is_slower else ():
        beyond = (
            clock.is_after(pace.times[tail], onsets) if is_faster else clock.is_after(onsets, pace.times[-1 - tail])
        )
        if beyond.mean() > MOST and bdtrc(beyond.sum() - 1, len(onsets), PACE_QUANTILES[tail]) < SIGNIFICANCE:
            raise origin.refusal(
                column,
                f"its times are not on the clock of the training table. Half of the events come by "
                f"{np.median(onsets):.4g} here, and came by {pace.times[2]:g} there",
                repair=f"Give the times from the transplant, in {follow_up.time_unit or 'the unit of training'}, and "
                "the flags with the codes of training.",
            )
