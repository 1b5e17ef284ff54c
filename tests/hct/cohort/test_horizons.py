import numpy as np
import pytest

from hct.cohort import Outcomes
from hct.cohort.horizons import bare_horizon, choose_horizons
from hct.errors import InputError


def chosen(outcomes, asked):
    return tuple(horizon.time for horizon in choose_horizons(outcomes, asked))


def followed(*spans):
    time = np.concatenate([np.full(count, time, float) for count, time in spans])
    return Outcomes(time, time < 5)


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(50, 1), (10, 25)], (6, 12, 24)),
        ([(50, 1), (1, 13), (9, 25)], (6, 12)),
        ([(50, 1), (10, 24)], (6, 12, 24)),
        ([(50, 1)], ()),
        ([(9, 99)], ()),
    ],
)
def test_a_default_needs_ten_patients_followed_beyond_it(spans, expected):
    assert chosen(followed(*spans), None) == expected


def test_no_default_comes_before_the_first_event():
    assert chosen(Outcomes(np.repeat([12.0, 24.0, 36.0], 20), np.ones(60, dtype=bool)), None) == (12, 24)


def test_asked_horizons_are_sorted_and_distinct():
    assert chosen(followed((20, 40)), (36, 1.5, 36)) == (1.5, 36)


@pytest.mark.parametrize(
    ("horizon", "message"),
    [(41, "time 41.*below 40"), (np.inf, "finite"), (0, "after 0"), (-1, "after 0"), (np.nan, "after 0")],
)
def test_an_unsupported_horizon_is_refused(horizon, message):
    with pytest.raises(InputError, match=message):
        choose_horizons(followed((20, 40)), (12, horizon))


def test_columns_are_short_and_distinct():
    names = [bare_horizon(horizon).name for horizon in (12.0, 1.5, 365.2501, 365.2502)]
    assert names == ["12", "1.5", "365.2501", "365.2502"]


@pytest.mark.parametrize("day", [14, 28, 30, 100, 180])
@pytest.mark.parametrize(
    ("unit", "days", "decimals"),
    [
        ("days", 1, 0),
        ("weeks", 7, 2),
        ("months", 30.4, 2),
        ("months", 30.4, 6),
        ("months", 365.25 / 12, 2),
        ("months", 365.25 / 12, 6),
        ("years", 365, 6),
        ("years", 365.25, 3),
    ],
)
def test_a_horizon_in_days_includes_that_day_and_not_the_next(day, unit, days, decimals):
    times = np.round(np.arange(1, 400) / days, decimals)
    [horizon] = choose_horizons(Outcomes(times, times > 0), (f"{day}d",), unit)
    assert (times <= horizon.time).sum() == day
