"""Dates as statistical programs store them: a count from some first day."""

from datetime import date

import numpy as np
import pyarrow as pa

from hct.arrays import Floats

DAY = 86_400  # seconds
_FARTHEST = 10**7  # days; a stray number stays a date that no rule accepts, and does not overflow


def as_dates(days: Floats, first_day: date = date(1970, 1, 1)) -> pa.Array:
    """Null where `days` is NaN."""
    since_1970 = np.clip(np.nan_to_num(days), -_FARTHEST, _FARTHEST) + (first_day - date(1970, 1, 1)).days
    return pa.array(np.round(since_1970 * DAY).astype(np.int64), pa.timestamp("s"), mask=np.isnan(days))
