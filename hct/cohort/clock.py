"""The study's clock. It alone decides whether two times are the same day."""

import numpy as np

from hct.arrays import Bools, Floats
from hct.options import TimeUnit
from hct.record import Record

DAYS: dict[TimeUnit, float] = {"days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
UNIT_LETTERS = {unit[0]: unit for unit in DAYS}  # as in 100d
ROUNDING = 0.005  # by which a time moves when it is written with two decimals
OTHER_MONTHS = 0.002  # the share by which months of 30.4 days differ from those of 30.44, and a little more
WITHIN_THE_DAY = 0.49  # days by which a time may move, and still be nearer to its own day than to the next
LEAST_TIMES = 10  # to show that they were rounded


class Clock(Record):
    """Times within half a day are the same day: day 100 is 3.285 months, and tables write it as 3.29.

    Without a unit, only equal times are. NaN is neither after another time nor the same.
    """

    unit: TimeUnit | None = None

    @property
    def day(self) -> float:
        """One day in the unit of time, or 0 if that is not known."""
        return 1 / DAYS[self.unit] if self.unit else 0.0

    @property
    def tolerance(self) -> float:
        return self.day / 2 + 1e-9

    def whole_days(self, time: Floats) -> Floats:
        """The last whole day that is by each time."""
        return np.floor((time + self.tolerance) / self.day) * self.day if self.day else time

    def latest_spelling(self, day: float) -> float:
        """How late a table may write this day: day 14 is 0.45996 months, and CIBMTR has 0.46053."""
        return day + min(ROUNDING + OTHER_MONTHS * day, WITHIN_THE_DAY * self.day)

    def is_after(self, time: Floats | float, other: Floats | float) -> Bools:
        return np.asarray(time > other + self.tolerance)

    def margin(self, time: Floats, other: Floats) -> Floats:
        """By which two columns, or two exports, may differ in writing one time."""
        rounding = np.where(_has_one_decimal(time) | _has_one_decimal(other), 10 * ROUNDING, ROUNDING)
        return self.tolerance + rounding + OTHER_MONTHS * np.abs(np.minimum(time, other))

    def is_clearly_after(self, time: Floats, other: Floats) -> Bools:
        """Of two recorded times."""
        return np.asarray(time > other + self.margin(time, other))

    def is_like(self, time: Floats, other: Floats) -> Bools:
        """Whether two recorded times could be one."""
        margin = self.margin(time, other)
        return np.isfinite(margin) & (time <= other + margin) & (other <= time + margin)

    def is_by(self, time: Floats | float, day: Floats | float) -> Bools:
        """On that day or before it."""
        return np.asarray(time <= day + self.tolerance)

    def is_same(self, time: Floats | float, other: Floats | float) -> Bools:
        return self.is_by(time, other) & self.is_by(other, time)


def _has_one_decimal(time: Floats) -> Bools:
    return np.isclose(time, np.round(time, 1), rtol=1e-6)


def resolution_of(times: Floats) -> float:
    """The unit that these times were rounded to, such as a whole month, or 0."""
    dated = times[np.isfinite(times)]
    gaps = np.diff(np.unique(dated.round(6)))
    if len(dated) < LEAST_TIMES or not len(gaps):
        return 0.0
    units = dated / gaps.min()
    return float(gaps.min()) if np.allclose(units, units.round(), rtol=0, atol=0.01) else 0.0
