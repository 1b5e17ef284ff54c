"""Refusing a measured value that is in two units, or in another than in training.

Blood counts fall tenfold after a transplant and recover, so results are compared with those of about the same time.
"""

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints
from hct.cohort.features import without_extremes
from hct.cohort.measurements import MeasuredValue, Series
from hct.cohort.spelling import quoted
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError, setting
from hct.rounding import significant

UNITS_APART = 4  # the least ratio of two units that the results alone can show, such as 10 for g/dL and g/L
STATED_UNITS_APART = 1.5  # the same where a column names two units, which may be two spellings of one
BANDS = 8  # of time, with equally many results
BAND_RESULTS = 150  # at least
SHARP = 10  # standard deviations. No change in a patient's state parts two groups of results so far


def check_units(name: str, value: MeasuredValue, series: Series) -> None:
    """A value that is often 0 or negative cannot be judged."""
    positive = series.take(series.results > 0)
    if value.labels or value.is_one_unit or positive.patients < FEWEST_SHOWN:
        return
    if len(positive.results) < 0.9 * len(series.results):
        return
    bands = _bands(positive)
    for find in (_ratio_of_groups, _ratio_of_jumps):
        ratios = [ratio for band in bands if (ratio := find(band))]
        if len(ratios) >= len(bands) / 2:
            raise _two_units(name, value, f"some of its results are {np.median(ratios):.3g} times the others")
    if (groups := _two_groups(logs := np.log(positive.results))) and _are_alike(*groups):
        gap = np.median(groups[1]) - np.median(groups[0])
        fewest = min(positive.take(side).patients for side in (logs <= groups[0][-1], logs > groups[0][-1]))
        if gap > SHARP * max(map(np.std, groups)) and fewest >= FEWEST_SHOWN:
            raise _two_units(name, value, f"some of its results are {np.exp(gap):.3g} times the others")
    _check_unit_of_training(name, value, positive)


def check_stated_units(name: str, value: MeasuredValue, results: Floats, units: pd.Categorical, patient: Ints) -> None:
    """Against those that training stated or, without any, against each other."""
    stated = pd.DataFrame({"unit": units, "result": np.abs(results), "patient": patient}).dropna()
    by_unit = stated.groupby("unit", observed=True).agg(usual=("result", "median"), patients=("patient", "nunique"))
    if value.stated_units and (others := [unit for unit in by_unit.index if unit not in value.stated_units]):
        raise InputError(
            f"{name}, {quoted(value.name)}: it is given in {quoted(others[0])}, and was in "
            f"{quoted(value.stated_units[0])} in training. Convert it, and write its unit as in training."
        )
    if value.stated_units or value.is_one_unit or len(by_unit) < 2:
        return
    least_ratio = STATED_UNITS_APART if by_unit["patients"].min() >= FEWEST_SHOWN else UNITS_APART
    if by_unit["usual"].max() > least_ratio * by_unit["usual"].min():
        raise _two_units(name, value, f"it is given in {' and '.join(map(quoted, by_unit.index[:5]))}")


def with_usual_results(value: MeasuredValue, series: Series, patients: int) -> MeasuredValue:
    """What the training patients' results were like: to three digits, and without the extreme patients."""
    value = value.model_copy(update={"results_each": significant(len(series.results) / patients, 2)})
    by_patient = pd.Series(series.results).groupby(series.patient).agg(["min", "max"])
    lowest = without_extremes(by_patient["min"].to_numpy())
    highest = without_extremes(by_patient["max"].to_numpy())
    if value.labels or not len(lowest):
        return value
    bands = _bands(series)
    usual = {
        "span": (lowest[0], highest[-1]),
        "usual_times": [np.median(band.time) for band in bands],
        "usual_results": [np.median(band.results).clip(lowest[0], highest[-1]) for band in bands],
    }
    return value.model_copy(update={key: tuple(significant(one, 3) for one in usual[key]) for key in usual})


def _bands(series: Series) -> list[Series]:
    count = int(np.clip(len(series.time) // BAND_RESULTS, 1, BANDS))
    band = np.quantile(series.time, np.arange(1, count) / count).searchsorted(series.time)
    return [series.take(band == number) for number in np.unique(band)]


def _ratio_of_groups(band: Series) -> float | None:
    """Of two copies of one distribution. Each patient counts once."""
    groups = _two_groups(np.log(band.results[band.is_last]))
    return float(np.exp(np.median(groups[1]) - np.median(groups[0]))) if groups and _are_alike(*groups) else None


def _ratio_of_jumps(band: Series) -> float | None:
    """Of jumps of one size from a result to the next, up and down. They show where patients differ too much."""
    jumps = np.diff(np.log(band.results))[~band.is_last[:-1]]
    if not (groups := _two_groups(np.abs(jumps))):
        return None
    changes, large = groups
    upwards = np.mean(jumps[np.abs(jumps) >= large[0]] > 0)
    is_of_one_size = _are_alike(np.append(changes, -changes), large)
    return float(np.exp(np.median(large))) if is_of_one_size and 0.25 < upwards < 0.75 else None


def _are_alike(logs: Floats, others: Floats) -> bool:
    return bool(np.std(others) / 2 < np.std(logs) < 2 * np.std(others))


def _two_groups(logs: Floats) -> tuple[Floats, Floats] | None:
    """The lower and the higher ones, if they are a unit apart with hardly any between. The cut is Otsu's."""
    ordered = np.sort(logs)
    fewest = max(FEWEST_SHOWN, len(ordered) // 100)
    if len(ordered) < 2 * fewest:
        return None
    below = np.arange(fewest, len(ordered) - fewest + 1)
    sums = np.cumsum(ordered - ordered.mean())[below - 1]
    low, high = np.split(ordered, [below[np.argmax(sums**2 / (below * (len(ordered) - below)))]])
    gap = np.median(high) - np.median(low)
    between = np.sum(np.abs(ordered - np.median(low) - gap / 2) < gap / 10)
    return (low, high) if gap > np.log(UNITS_APART) and between < min(len(low), len(high)) / 10 else None


def _check_unit_of_training(name: str, value: MeasuredValue, series: Series) -> None:
    """One patient's results may be extreme, and get a caution. Those of most patients are not."""
    if not value.usual_results or min(value.usual_results) <= 0:
        return
    ratios = series.results / np.interp(series.time, value.usual_times, value.usual_results)
    ratio = float(pd.Series(ratios).groupby(series.patient).median().median())
    if not 1 / UNITS_APART < ratio < UNITS_APART:
        raise InputError(
            f"{name}, {quoted(value.name)}: its results are {ratio:.3g} times those of training, as if they were in "
            "another unit. Give them in the unit of training. If they are in it, train with "
            f"{setting('one_unit', value.name)}."
        )


def _two_units(name: str, value: MeasuredValue, sign: str) -> InputError:
    return InputError(
        f"{name}, {quoted(value.name)}: {sign}, as if it were in two units. Convert it to one. If it is in one "
        f"already, state that in training with {setting('one_unit', value.name)}."
    )
