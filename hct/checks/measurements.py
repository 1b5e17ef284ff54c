"""Refusing measurements of other patients, on another clock, in another unit, or that tell the future."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints
from hct.checks.clocks import are_in_larger_unit
from hct.checks.evidence import rank_correlation
from hct.cohort import Cohort, Patients, Study
from hct.cohort.features import without_extremes
from hct.cohort.history import DEATH
from hct.cohort.horizons import follow_up_limit
from hct.cohort.measurements import RESULT_QUANTILES, MeasuredValue, Measurements, Measuring
from hct.cohort.spelling import quoted
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError, setting

DAYS_TO_REPORT = 7  # a result may be dated so long after the sample was taken, and so after a death
MANY_AFTER_DEATH = 0.05  # of the dead. Fewer are slips, which do no harm: a result after the end is never used
UNITS_APART = 4  # the least ratio of two units that the results alone can show, such as 10 for g/dL and g/L
STATED_UNITS_APART = 1.5  # the same where a column names two units, which may be two spellings of one
JUDGED_RESULTS = 200_000  # of a value, which suffice to see its shape


def check_ids_match(name: str, patients_name: str, measured: Sequence[str], ids: Sequence[str]) -> None:
    """Either table may hold many patients that the other lacks, but not both."""
    common = set(measured) & set(ids)
    others = {_loosely(one): one for one in measured if one not in common}
    if alike := [one for one in ids if one not in common and _loosely(one) in others]:
        raise InputError(
            f"{name}: {len(alike):,} IDs differ from those of {patients_name} only in letter case or leading zeros, "
            f"as {quoted(others[_loosely(alike[0])])} does from {quoted(alike[0])}. Write them alike in both tables."
        )
    if len(ids) >= FEWEST_SHOWN and len(common) < min(len(set(measured)), len(ids)) / 2:
        raise InputError(
            f"The IDs of {name} mostly do not match those of {patients_name}: they have {len(common):,} in common, "
            f"of {len(set(measured)):,} and {len(ids):,}. Give both tables the same IDs."
        )


def check_measurements(name: str, study: Study, patients: Patients) -> None:
    """Those against follow-up apply as far as the patients' history has it, and those against training once it is."""
    measuring, measurements = study.measuring, patients.measurements
    assert measuring is not None
    assert measurements is not None
    has_any = measurements.counts > 0
    last_time = np.full(len(patients), np.nan)
    last_time[has_any] = measurements.time[measurements.stops[has_any] - 1]
    _check_clock(name, study, measuring, patients, last_time)
    _check_not_after_death(name, study, patients, last_time)
    patient, row = measurements.take(slice(np.cumsum(measurements.counts).searchsorted(JUDGED_RESULTS) + 1)).rows()
    for value, series in _numbers(measuring, measurements):
        is_known = ~np.isnan(series[row])
        results = series[row[is_known]].astype(np.float64)
        _check_one_unit(name, value, results, patient[is_known])
        _check_unit_of_training(name, value, results, patient[is_known])


def check_no_foresight(name: str, cohort: Cohort) -> None:
    """A table in counting-process form, or one that was joined with the outcomes, holds columns from the future."""
    measuring, measurements, ends = cohort.study.measuring, cohort.patients.measurements, cohort.ends
    assert measuring is not None
    assert measurements is not None
    patient, row = measurements.take(slice(np.cumsum(measurements.counts).searchsorted(JUDGED_RESULTS) + 1)).rows()
    for place, series in zip(measuring.value_of_series, measurements.results, strict=True):
        is_known = ~np.isnan(series[row])
        own, results, time = patient[is_known], series[row[is_known]], measurements.time[row[is_known]]
        is_last = np.diff(own, append=-1) != 0
        if is_last.sum() < FEWEST_SHOWN:
            continue
        is_first = np.diff(own, prepend=-1) != 0
        clock, end = cohort.study.clock, ends.time[own]
        if clock.is_same(results.astype(np.float64), end)[is_last].mean() > 0.5:
            problem = "its last result is the end of follow-up"
        elif rank_correlation(results[is_first].astype(np.float64), (end - time)[is_first]) > 0.95:
            problem = "it tells how long follow-up will last"
        elif any(_marks_the_end(results == one, is_last, ends.event[own]) for one in (results.min(), results.max())):
            problem = "it marks the last row of the patients who have the outcome"
        else:
            continue
        raise InputError(
            f"{name}, {quoted(measuring.names[place])}: {problem}, which was not known on the day of the result. "
            f"Remove it, or leave it out of {setting('measured')}."
        )


def check_one_stated_unit(name: str, value: MeasuredValue, results: Floats, units: pd.Categorical) -> None:
    medians = pd.Series(np.abs(results)).groupby(pd.Series(units), observed=True).median().dropna()
    if not value.is_one_unit and medians.max() > STATED_UNITS_APART * medians.min():
        raise _two_units(name, value, f"it is given in {' and '.join(map(quoted, medians.index[:5]))}")


def with_usual_results(cohort: Cohort) -> Measuring:
    """That of an accepted training cohort, with what later results are held against."""
    measuring, measurements = cohort.study.measuring, cohort.patients.measurements
    assert measuring is not None
    assert measurements is not None
    patient, row = measurements.as_of(cohort.ends.time, cohort.study.clock).rows()
    values = []
    for place, value in enumerate(measuring.values):
        series = measurements.results[measuring.first_series[place]]
        results = pd.Series(series[row], dtype=np.float64)
        by_patient = results.groupby(patient).agg(["min", "max"]).dropna()
        lowest = without_extremes(by_patient["min"].to_numpy())
        highest = without_extremes(by_patient["max"].to_numpy())
        quantiles: tuple[float, ...] = ()
        if len(lowest) and not value.labels:
            exact = results.clip(lowest[0], highest[-1]).quantile(RESULT_QUANTILES)
            quantiles = tuple(float(f"{one:.3g}") for one in exact)
        share = round(len(by_patient) / len(cohort), 2)
        values.append(value.model_copy(update={"share": share, "quantiles": quantiles}))
    longest = float(f"{follow_up_limit(cohort.ends):.2g}")
    return measuring.model_copy(update={"values": tuple(values), "longest_follow_up": longest})


def _loosely(one: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", one.casefold())


def _numbers(measuring: Measuring, measurements: Measurements) -> list[tuple[MeasuredValue, np.ndarray]]:
    values = (measuring.values[place] for place in measuring.value_of_series)
    return [(value, series) for value, series in zip(values, measurements.results, strict=True) if not value.labels]


def _check_clock(name: str, study: Study, measuring: Measuring, patients: Patients, last_time: Floats) -> None:
    problem = None
    is_later = last_time > 0
    if measuring.longest_follow_up and (last_time > 1.5 * measuring.longest_follow_up).sum() > is_later.sum() / 2:
        problem = f"most patients have results long after {measuring.longest_follow_up:g}, where training ended"
    if patients.history.events:
        end, cause = patients.history.first_of([[one] for one in study.endings], study.clock)
        rows = is_later & (end > 0)
        # Values may be measured after a relapse, but not long after the last contact.
        censored = rows & (cause == 0)
        judged = censored if censored.sum() >= FEWEST_SHOWN else rows
        if judged.sum() >= FEWEST_SHOWN and (last_time > 2 * end)[judged].mean() > 0.25:
            problem = "many patients have results long after their follow-up ends"
        elif are_in_larger_unit(last_time[rows], end[rows]):
            problem = "the results end at a small part of each patient's follow-up"
    if problem:
        raise InputError(
            f"{name}, column {quoted(measuring.time_column)}: {problem}, as if the times were on another clock. Give "
            f"them from the transplant, in {study.time_unit or 'the unit of follow-up'}."
        )


def _check_not_after_death(name: str, study: Study, patients: Patients, last_time: Floats) -> None:
    """An outcome that nobody has named may be death."""
    named = next((one.name for one in study.history if DEATH in (one.name, one.words)), None)
    unnamed = None if study.outcome_name or study.event_name else study.outcome[0]
    death = patients.history.events.get(named or unnamed or "")
    if death is None:
        return
    dead = death.is_dated & ~np.isnan(last_time)
    after = study.clock.is_after(last_time, death.onset + DAYS_TO_REPORT * study.clock.day).sum()
    if after >= 3 and after > MANY_AFTER_DEATH * dead.sum():
        event = "death" if named else "the event, which may be death"
        otherwise = "" if named else " If life goes on after the event, remove those rows: none is used."
        raise InputError(
            f"{name}: {after:,} of {dead.sum():,} patients have results after {event}. Check that the IDs are those of "
            f"the same patients, and that the times count from the transplant.{otherwise}"
        )


def _check_one_unit(name: str, value: MeasuredValue, results: Floats, patient: Ints) -> None:
    """Two units show as two copies of one distribution, or as jumps of one size from a result to the next."""
    is_positive = results > 0
    if value.is_one_unit or is_positive.sum() <= 0.9 * len(results):
        return
    logs, own = np.log(results[is_positive]), patient[is_positive]
    if (groups := _two_groups(logs)) and max(spreads := [np.std(one) for one in groups]) < 2 * min(spreads):
        ratio = np.exp(np.median(groups[1]) - np.median(groups[0]))
        raise _two_units(name, value, f"its results fall into two groups, one {ratio:.3g} times the other")
    jumps = np.abs(np.diff(logs))[np.diff(own) == 0]
    # A jump between units is as spread as the changes within one, which lie on both sides of 0.
    if (groups := _two_groups(jumps)) and 0.5 < np.std(groups[1]) / np.sqrt(np.mean(groups[0] ** 2) + 1e-9) < 1.5:
        ratio = np.exp(np.median(groups[1]))
        raise _two_units(name, value, f"its results often jump to {ratio:.3g} times the last one, or back")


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


def _check_unit_of_training(name: str, value: MeasuredValue, results: Floats, patient: Ints) -> None:
    """One patient's results may be extreme, and get a caution. Those of most patients are not."""
    if not value.quantiles or len(np.unique(patient)) < FEWEST_SHOWN:
        return
    _, low, usual, high, _ = value.quantiles
    median = float(pd.Series(results).groupby(patient).median().median())
    if usual > 0 and (median > max(high, UNITS_APART * usual) or 0 < median < min(low, usual / UNITS_APART)):
        raise InputError(
            f"{name}, {quoted(value.name)}: its usual result is {median:.3g} here and was {usual:g} in training, as "
            "if it were in another unit. Give it in the unit of training."
        )


def _marks_the_end(is_marked: Bools, is_last: Bools, has_ended: Bools) -> bool:
    is_end = is_last & has_ended
    is_repeated = not is_last.all()
    return bool(
        is_repeated and (is_marked & is_end).sum() > max(FEWEST_SHOWN, 0.95 * is_marked.sum(), is_end.sum() / 4)
    )


def _two_units(name: str, value: MeasuredValue, sign: str) -> InputError:
    return InputError(
        f"{name}, {quoted(value.name)}: {sign}, as if it were in two units. Convert it to one. If it is in one "
        f"already, state that in training with {setting('one_unit', value.name)}."
    )
