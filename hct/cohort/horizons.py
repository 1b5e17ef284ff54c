"""The times at which event-free probabilities are reported."""

from collections.abc import Iterable

import numpy as np

from hct.cohort import Horizon, Outcomes
from hct.errors import InputError

DEFAULT_HORIZONS = (6.0, 12.0, 24.0)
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


def choose_horizons(outcomes: Outcomes, asked: tuple[float, ...] | None) -> tuple[Horizon, ...]:
    """The horizons asked for, ascending and distinct; without any, the defaults that follow-up supports, if any."""
    limit = follow_up_limit(outcomes)
    if asked is None:
        first = outcomes.time[outcomes.event].min(initial=np.inf)  # times in whole years say nothing of month 6
        return tuple(bare_horizon(horizon) for horizon in DEFAULT_HORIZONS if first <= horizon < limit)
    for horizon in asked:
        if not horizon > 0:
            raise InputError(f"The horizon {horizon:g} is not a time after 0. Give horizons such as 6,12,24.")
    check_supported(asked, limit)
    return tuple(map(bare_horizon, sorted(set(asked))))


def bare_horizon(time: float) -> Horizon:
    """A horizon in the time column's own unit, which is named by its number: 12, or 1.5."""
    return Horizon(time=time, name=np.format_float_positional(float(time), trim="-"))
