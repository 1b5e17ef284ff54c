"""Refusing measurements of other patients, on another clock, or that tell the future."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.special import bdtrc

from hct.arrays import Floats
from hct.checks.clocks import are_in_larger_unit
from hct.checks.evidence import rank_correlation
from hct.checks.measurement_units import check_units, with_usual_results
from hct.cohort import Cohort, Patients, Study
from hct.cohort.history import DEATH
from hct.cohort.horizons import follow_up_limit
from hct.cohort.measurements import Measurements, Measuring, Series
from hct.cohort.spelling import label_key, name_key, quoted
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError, setting
from hct.rounding import significant

DAYS_TO_REPORT = 7  # a result may be dated so long after the sample was taken, and so after a death
MANY_AFTER_DEATH = 0.05  # of the dead. Fewer are slips, which do no harm: a result after the end is never used
JUDGED_RESULTS = 200_000  # rows, which suffice to see what a value is like
SUREST_SIGN = 0.85  # the share of patients whom a real result foretells an event for, where some are censored


def check_ids_match(name: str, patients_name: str, measured: Sequence[str], ids: Sequence[str]) -> None:
    """Either table may hold many patients that the other lacks, but not both."""
    common = set(measured) & set(ids)
    strangers = [one for one in measured if one not in common]
    patients = {_loosely(one): one for one in ids} if strangers else {}
    # Where two patients' IDs differ only in such a way, that tells patients apart.
    if len(patients) == len(ids) and (alike := [one for one in strangers if _loosely(one) in patients]):
        raise InputError(
            f"{name}: {len(alike):,} IDs differ from those of {patients_name} only in letter case, leading zeros or a "
            f"stray character, as {quoted(alike[0])} does from {quoted(patients[_loosely(alike[0])])}. Write them "
            "alike in both tables or, if they are other patients, remove their rows."
        )
    if len(ids) >= FEWEST_SHOWN and len(common) < min(len(set(measured)), len(ids)) / 2:
        raise InputError(
            f"The IDs of {name} mostly do not match those of {patients_name}: they have {len(common):,} in common, "
            f"of {len(set(measured)):,} and {len(ids):,}. Give both tables the same IDs."
        )


def check_measurements(name: str, study: Study, patients: Patients) -> None:
    """Against follow-up as far as the patients' history has it, and against training once there has been one."""
    measuring, measurements = _measured(study, patients)
    _check_clock(name, study, measuring, patients, measurements.last_time)
    _check_not_after_death(name, study, patients, measurements.last_time)
    for place, series in zip(measuring.value_of_series, measurements.series(JUDGED_RESULTS), strict=True):
        check_units(name, measuring.values[place], series)


def check_no_foresight(name: str, cohort: Cohort, allowed: Collection[str]) -> None:
    """A table in counting-process form, or one that was joined with the outcomes, holds columns from the future."""
    measuring, measurements = _measured(cohort.study, cohort.patients)
    for place, series in zip(measuring.value_of_series, measurements.series(JUDGED_RESULTS), strict=True):
        value = measuring.names[place]
        if name_key(value) not in allowed and (future := next(_foretold(series, cohort), None)):
            raise InputError(
                f"{name}, {quoted(value)}: it tells {future}, which was not known on the day of the result. Remove it, "
                f"or leave it out of {setting('measured')}. If it was known, give {setting('allow_leaky', value)}."
            )


def as_in_training(cohort: Cohort) -> Measuring:
    """That of an accepted training cohort, with what later measurements are held against."""
    measuring, measurements = _measured(cohort.study, cohort.patients)
    known = measurements.as_of(cohort.ends.time, cohort.study.clock)
    values = tuple(
        with_usual_results(value, series, len(cohort)) for value, series in measuring.with_first_series(known.series())
    )
    first_times = known.first_time_after(0, cohort.study.clock)
    first_time = np.nanmedian(first_times) if np.isfinite(first_times).sum() >= FEWEST_SHOWN else 0
    times = {"longest_follow_up": follow_up_limit(cohort.ends), "first_time": first_time}
    return measuring.model_copy(update={"values": values} | {key: significant(times[key], 2) for key in times})


def _measured(study: Study, patients: Patients) -> tuple[Measuring, Measurements]:
    assert study.measuring is not None
    assert patients.measurements is not None
    return study.measuring, patients.measurements


def _loosely(one: str) -> str:
    """Without letter case, spaces, leading zeros, and marks at either end other than a minus sign."""
    return re.sub(r"\s|(?<!\d)0+(?=\d)|^[^\w-]+|\W+$", "", label_key(one))


def _check_clock(name: str, study: Study, measuring: Measuring, patients: Patients, last_time: Floats) -> None:
    problem = None
    otherwise = ""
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
            otherwise = " If they are right, bring the last contact up to date."
        elif are_in_larger_unit(last_time[rows], end[rows]):
            problem = "the results end at a small part of each patient's follow-up"
    if problem:
        raise InputError(
            f"{name}, column {quoted(measuring.time_column)}: {problem}, as if the times were on another clock. Give "
            f"them from the transplant, in {study.time_unit or 'the unit of follow-up'}.{otherwise}"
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


def _foretold(series: Series, cohort: Cohort) -> Iterator[str]:
    """What a series gives away, in words."""
    if series.patients < FEWEST_SHOWN:
        return
    end = cohort.ends.time[series.patient]
    if _tells(series, np.where(series.is_last, end, np.nan)) or _tells(series, end - series.time):
        yield "how long follow-up will last"
    if _tells(series, np.where(series.is_last, np.nan, np.diff(series.time, append=0))):
        yield "when the next result will come"
    for columns in cohort.study.events_in_use:
        event = cohort.patients.history.events[columns.name]
        onset = event.onset[series.patient]
        is_ahead = cohort.study.clock.is_after(onset, series.time)
        if _tells(series, np.where(is_ahead & np.isfinite(onset), onset - series.time, np.nan)):
            yield f"when {columns.words} will come"
        # The sign may be the lowest result, the highest, or to have one at all.
        for is_sign in (series.results == series.results.min(), series.results == series.results.max(), is_ahead):
            marked = np.unique(series.patient[is_ahead & is_sign])
            had_it = event.is_dated[marked].sum()
            surest = max(SUREST_SIGN, event.is_dated.mean())
            if had_it > 0.98 * len(marked) and bdtrc(had_it - 1, len(marked), surest) < 0.01:
                yield f"who will come to {columns.words}, by its results or by who has any"


def _tells(series: Series, future: Floats) -> bool:
    """Whether the results are in nearly the order of something to come, as their times are far from being."""
    rows = np.flatnonzero(~np.isnan(future))[:5_000]
    if len(np.unique(series.patient[rows])) < 2 * FEWEST_SHOWN:
        return False
    unexplained = 1 - rank_correlation(series.results[rows], future[rows])
    unexplained_by_time = 1 - np.nan_to_num(rank_correlation(series.time[rows], future[rows]))
    return bool(unexplained < min(0.02, unexplained_by_time / 10))
