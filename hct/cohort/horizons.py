"""The times at which probabilities are reported."""

from collections.abc import Iterable

import numpy as np

from hct.cohort import Horizon, Outcomes
from hct.cohort.study import DAYS
from hct.errors import InputError, setting
from hct.options import TimeUnit

DEFAULT_HORIZONS = (6.0, 12.0, 24.0)  # months
MIN_FOLLOWED = 10


def follow_up_limit(outcomes: Outcomes) -> float:
    """Follow-up supports the times below this one: at least MIN_FOLLOWED patients are followed beyond each."""
    return float(np.sort(outcomes.time)[-MIN_FOLLOWED]) if len(outcomes) >= MIN_FOLLOWED else 0.0


def check_supported(times: Iterable[float], limit: float) -> None:
    """Refuse times at or past a `follow_up_limit`."""
    for time in times:
        if time >= limit:
            raise InputError(
                f"Follow-up does not support a prediction at time {time:g}: fewer than {MIN_FOLLOWED} training "
                f"patients were followed beyond it. Ask for times below {limit:g}, in the unit of the time column."
            )


def choose_horizons(
    outcomes: Outcomes, asked: tuple[float | str, ...] | None, unit: TimeUnit | None = None
) -> tuple[Horizon, ...]:
    """The horizons asked for, ascending and distinct; without any, the defaults that follow-up supports, if any."""
    limit = follow_up_limit(outcomes)
    if asked is None:
        first = outcomes.time[outcomes.event].min(initial=np.inf)  # times in whole years say nothing of month 6
        defaults = (
            horizon_of(months if unit in (None, "months") else f"{months:g}m", unit) for months in DEFAULT_HORIZONS
        )
        return tuple(horizon for horizon in defaults if first <= horizon.time < limit)
    check_supported((time for time in asked if not isinstance(time, str)), limit)
    by_time = {horizon.time: horizon for horizon in (horizon_of(one, unit) for one in reversed(asked))}
    check_supported(by_time, limit)
    return tuple(by_time[time] for time in sorted(by_time))


def horizon_of(asked: float | str, unit: TimeUnit | None) -> Horizon:
    """From a bare number, or from a number with the first letter of its own unit, such as `100d`."""
    if not isinstance(asked, str):
        if not asked > 0:
            raise InputError(f"The horizon {asked:g} is not a time after 0. Give horizons such as 6,12,24.")
        return bare_horizon(asked)
    if unit is None:
        raise InputError(
            f"The horizon {asked} needs the unit of the time column, which is not known. State it with "
            f"{setting('time_unit')}: days, weeks, months or years."
        )
    days = next(days for name, days in DAYS.items() if name[0] == asked[-1])
    return Horizon(time=round(float(asked[:-1]) * days / DAYS[unit], 10), name=asked)


def bare_horizon(time: float) -> Horizon:
    """A horizon in the time column's own unit, which is named by its number: 12, or 1.5."""
    return Horizon(time=time, name=np.format_float_positional(float(time), trim="-"))
