"""How far from the training patients' values a quantity may lie."""

import re
from dataclasses import dataclass

import numpy as np

from hct.cohort.features import MOST_CODES
from hct.cohort.spelling import name_key
from hct.cohort.study import YEARS
from hct.screening.drift import Marginal

USUAL = 0.05  # of the training range; a value this close to it needs no caution
FAR = 2  # training ranges; a value further outside than this gets no prediction
LONG_TAIL = 20  # a laboratory value such as ferritin or bilirubin can be this many times the highest in training
LATER_YEARS = 5  # that need no caution
AGES = (0, 120)
YOUNGER, OLDER = 15, 25  # years outside the training ages. A model of adults cannot speak for a small child

_AGE = re.compile(r"(^|[^a-z]|dnr|don|donor|pt|patient|recipient)age(?!nt|.*(day|week|mo))")  # in years
# Scales with fixed ends, by the usual names of their columns.
_SCALES = (
    (re.compile(r"kps|karno|lansky"), (0, 100)),
    (re.compile(r"hct_?-?ci|comorbidity_(score|index)"), (0, 29)),
    (re.compile(r"^hla_match_\w+_(low|high)$"), (0, 2)),
    *((re.compile(rf"^hla_(low_res|high_res|nmdp)_{loci}$"), (0, loci)) for loci in (6, 8, 10)),
)

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Limits:
    usual: Bounds  # within these, no caution
    plausible: Bounds  # within these, a prediction
    possible: Bounds
    is_year: bool = False
    is_age: bool = False


def limits_of(marginal: Marginal) -> Limits | None:
    """None for a label, and for a number that training hardly ever had.

    A column's name counts only where the training values agree with it: an age in days is not held to 120.
    """
    if marginal.span is None:
        return None
    low, high = marginal.span
    name = name_key(marginal.name)
    width = high - low or max(abs(high), 1)
    usual = (low - USUAL * width, high + USUAL * width)

    def within(bounds: Bounds) -> bool:
        return bounds[0] <= low and high <= bounds[1]

    if within(YEARS):
        return Limits((min(low, usual[0]), high + LATER_YEARS), YEARS, YEARS, is_year=True)
    # A few small whole numbers under such a name are age groups, or the groups of a scale.
    if _AGE.search(name) and within(AGES) and (marginal.measured or len(marginal.seen) > MOST_CODES):
        return Limits(usual, (low - YOUNGER, high + OLDER), AGES, is_age=True)
    for pattern, scale in _SCALES:
        if pattern.search(name) and within(scale) and high > scale[1] / 10:
            return Limits(usual, scale, scale)

    possible = (-np.inf if marginal.negatives else 0, np.inf)
    lowest, highest = low - FAR * width, high + FAR * width
    if marginal.measured and not marginal.negatives:
        if _has_long_tail(marginal, low, high):
            highest = LONG_TAIL * high
        elif low > width / 2:  # values that keep well away from 0, as haemoglobin in g/L does, are not a tenth as large
            lowest = max(lowest, low / 4)
    return Limits(usual, (lowest, highest), possible)


def _has_long_tail(marginal: Marginal, low: float, high: float) -> bool:
    cumulative = np.cumsum(marginal.shares[:-2])
    median = marginal.numbers[np.searchsorted(cumulative, cumulative[-1] / 2)]
    return bool(high - median > 2 * (median - low))
