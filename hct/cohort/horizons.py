"""The times at which probabilities are reported."""

from collections.abc import Iterable

import numpy as np

from hct.arrays import Floats
from hct.cohort import Horizon, Outcomes
from hct.cohort.clock import DAYS, UNIT_LETTERS, Clock
from hct.errors import InputError, setting
from hct.options import TimeUnit

DEFAULT_HORIZONS = (6.0, 12.0, 24.0, 36.0, 60.0, 120.0, 180.0, 240.0)  # months: the first three after the entry
MIN_FOLLOWED = 10


def follow_up_limit(outcomes: Outcomes) -> float:
    """Follow-up supports the times below this one: at each, at least MIN_FOLLOWED patients are known to be event-free.

    A patient who is censored at a time is event-free at that time, so a study cut off at 24 supports the time 24.
    """
    ends = np.where(outcomes.event, outcomes.time, np.nextafter(outcomes.time, np.inf))
    return float(np.sort(ends)[-MIN_FOLLOWED]) if len(outcomes) >= MIN_FOLLOWED else 0.0


def check_times(times: Floats, entry: float, limit: float) -> None:
    """Refuse times that a cohort with this entry and `follow_up_limit` says nothing of."""
    if not (times >= 0).all():
        raise InputError(f"Cannot predict at time {times[~(times >= 0)][0]:g}. Ask for times of 0 or more.")
    if len(late := times[times >= limit]):
        raise InputError(
            f"Follow-up does not support a prediction at time {late[0]:g}: fewer than {MIN_FOLLOWED} training "
            f"patients were followed that long without an event. Ask for times below {limit:g}, in the unit of "
            "the time column."
        )
    if entry and len(early := times[times <= entry]):
        raise InputError(
            f"Every patient of this cohort was free of the outcome at time {entry:g}, so it says nothing of time "
            f"{early[0]:g}. Ask for later times, counted from the transplant."
        )


def choose_horizons(
    outcomes: Outcomes, asked: tuple[float | str, ...] | None, unit: TimeUnit | None = None, entry: float = 0.0
) -> tuple[Horizon, ...]:
    """The horizons asked for, ascending and distinct; without any, the defaults that follow-up supports, if any."""
    limit = follow_up_limit(outcomes)
    if asked is None:
        first = outcomes.time[outcomes.event].min(initial=np.inf)  # times in whole years say nothing of month 6
        months = DEFAULT_HORIZONS if unit in (None, "months") else tuple(f"{time:g}m" for time in DEFAULT_HORIZONS)
        defaults = (_at_cut_off(horizon_of(time, unit), limit, unit) for time in months)
        after_entry = [horizon for horizon in defaults if horizon.time > entry * 1.01][:3]
        return tuple(horizon for horizon in after_entry if first <= horizon.time < limit)
    return horizons_within(asked, unit, entry, limit)


def horizons_within(
    asked: Iterable[float | str], unit: TimeUnit | None, entry: float, limit: float
) -> tuple[Horizon, ...]:
    """A horizon in days or weeks includes the events of that very day, however a longer unit writes it."""
    horizons = []
    for horizon in days_within(asked, unit, entry, limit):
        asked_in = UNIT_LETTERS.get(horizon.name[-1])
        if unit and asked_in in ("days", "weeks") and DAYS[asked_in] < DAYS[unit]:
            time = min(Clock(unit=unit).latest_spelling(horizon.time), float(np.nextafter(limit, 0)))
            horizon = horizon.model_copy(update={"time": time})
        horizons.append(horizon)
    return tuple(sorted(horizons, key=lambda horizon: horizon.time))


def days_within(asked: Iterable[float | str], unit: TimeUnit | None, entry: float, limit: float) -> tuple[Horizon, ...]:
    """Ascending and distinct. Each must lie after the entry, and below a `follow_up_limit`."""
    horizons = [_at_cut_off(horizon_of(time, unit), limit, unit) for time in asked]
    check_times(np.array([horizon.time for horizon in horizons]), entry, limit)
    by_time = {horizon.time: horizon for horizon in reversed(horizons)}
    return tuple(by_time[time] for time in sorted(by_time))


def as_asked(horizon: Horizon, unit: TimeUnit | None) -> Horizon:
    """The time that its name says, without the rest of that day."""
    return horizon_of(horizon.name, unit) if horizon.name[-1].isalpha() else horizon


def _at_cut_off(horizon: Horizon, limit: float, unit: TimeUnit | None) -> Horizon:
    """A study cut off at day 365 supports the horizon 1y, which is a quarter of a day later."""
    if unit and horizon.name[-1].isalpha() and 0 <= (horizon.time - limit) * DAYS[unit] < 1:
        return horizon.model_copy(update={"time": float(np.nextafter(limit, 0))})
    return horizon


def main_horizon(times: tuple[float, ...], unit: TimeUnit | None) -> float:
    """The one that answers and charts use: nearest to a year, or the middle one if the unit is not known."""
    wanted = DAYS["years"] / DAYS[unit] if unit else times[len(times) // 2]
    return min(times, key=lambda time: abs(time - wanted))


def horizon_of(asked: float | str, unit: TimeUnit | None) -> Horizon:
    """From a bare number, or from a number with the first letter of its unit, such as `100d`."""
    if not isinstance(asked, str):
        if not 0 < asked < np.inf:
            raise InputError(f"The horizon {asked:g} is not a finite time after 0. Give horizons such as 6,12,24.")
        return bare_horizon(asked)
    if unit is None:
        raise InputError(
            f"The horizon {asked} needs the unit of the time column, which is not known. State it with "
            f"{setting('time_unit')}: days, weeks, months or years."
        )
    days = DAYS[UNIT_LETTERS[asked[-1]]]
    return Horizon(time=round(float(asked[:-1]) * days / DAYS[unit], 10), name=asked)


def entry_of(asked: float | str | None, unit: TimeUnit | None) -> Horizon | None:
    """None if every patient is at risk from the transplant."""
    return horizon_of(asked, unit) if asked else None


def bare_horizon(time: float) -> Horizon:
    """A horizon in the unit of the time column, which is named by its number: 12, or 1.5."""
    return Horizon(time=time, name=np.format_float_positional(float(time), trim="-"))
