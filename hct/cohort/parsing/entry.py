"""Refusing rows that are not one patient each, followed from the transplant: survivors, late entry, split rows."""

import logging

import numpy as np
import pandas as pd

from hct.arrays import Ints
from hct.cohort import Outcomes
from hct.cohort.conventions import TIME_COLUMN
from hct.cohort.parsing.evidence import LEAST_PATIENTS, Evidence, OtherTime, far_fewer
from hct.cohort.parsing.spelling import name_key, quoted
from hct.cohort.parsing.values import row_numbers
from hct.cohort.study import FollowUp
from hct.errors import InputError, setting

FIRST_DAYS = 21  # a cohort in which nothing ends this early is still an ordinary one
FIRST_COMPETITION_DAYS = 150  # the competition's table has few events in its first months

log = logging.getLogger(__name__)


def check_entry(evidence: Evidence, entry: float | None) -> None:
    """`entry` is None if it was not stated, and 0 if all were said to be followed from the transplant."""
    table, follow_up = evidence.table, evidence.follow_up
    as_it_is = f"If every patient was followed from the transplant, state that with {setting('entry', '0')}."
    for other in filter(lambda one: _is_entry(one, evidence.outcomes), evidence.times):
        if patient := _continued_in(evidence, other):
            raise InputError(
                f"{table.name}: a patient has several rows. Within each {quoted(patient)}, {quoted(other.name)} starts "
                f"where {quoted(follow_up.time_column)} ended. Give each patient one row, with the last time, and "
                f"state what changes on the way as an event, with {setting('history')}."
            )
        if entry != 0 and np.nanmax(other.values) > (entry or 0):
            day = f"{entry or np.nanquantile(other.values, 0.75):.3g}"
            selecting = setting("where", f"{other.name}<={'DATE' if follow_up.dates else day}")
            raise InputError(
                f"{table.name}: every patient lived to reach the time in {quoted(other.name)}, far beyond chance, so "
                "that seems to be when each entered the study. Those who died earlier are missing. Keep those who had "
                f"entered by one time, and count from it, as with {setting('entry', day)} {selecting}. {as_it_is}"
            )
    if entry != 0 and (found := _first_time_of_survivors(evidence.outcomes, follow_up, entry or 0)):
        start, events = found
        raise InputError(
            f"{table.name}: hardly any follow-up ends before {start:.3g} {follow_up.time_unit or 'units of time'}, and "
            f"{events:,} events come in the same span after it. These seem to be survivors, whose figures do not hold "
            f"from the transplant. State the time that all had to reach with {setting('entry')}. {as_it_is}"
        )


def check_one_row_each(evidence: Evidence, features: pd.DataFrame, exempt: set[str]) -> None:
    """Refuse a patient's visits as patients, and point out a column of counts. `features` are of the same rows."""
    outcomes = evidence.outcomes
    ending = pd.factorize(outcomes.time + 1j * outcomes.cause)[0]
    profile = pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]
    is_tally = bool(far_fewer(_pairs(profile, ending), _pairs(profile) * _pairs(ending) / max(_pairs(0 * ending), 1)))
    for cells in evidence.columns:
        if name_key(cells.name) in exempt:
            continue
        numbers = row_numbers(cells)
        if is_tally and (numbers % 1 == 0).all() and numbers.min() >= 0 and len(cells.values) > 2:
            log.warning(
                "%s: no two rows are equal, as in a table of counts. If %s counts patients, repeat each row that "
                "often: every row is taken as one patient.",
                evidence.table.name,
                quoted(cells.name),
            )
        if not len(outcomes) / 20 < len(cells.values) < 0.9 * len(outcomes) or cells.is_blank().any():
            continue
        shared = _pairs(cells.codes[outcomes.event])
        is_patient = shared >= LEAST_PATIENTS and _pairs(cells.codes, ending) >= 0.95 * _pairs(cells.codes)
        follows_time = np.isfinite(numbers).all() and _correlation(numbers, outcomes.time) > 0.8
        if is_patient and not follows_time and _pairs(cells.codes, profile) < 0.95 * _pairs(cells.codes):
            raise cells.error(
                "a patient has several rows: those with the same value here have the same outcome, and other features. "
                f"Keep each patient's row from the day of the transplant, as with {setting('where')}. If these are "
                f"several transplants of one patient, give {setting('fold_by', cells.name)}."
            )


def _is_entry(other: OtherTime, outcomes: Outcomes) -> bool:
    """Never blank and always earlier; and not follow-up itself, rounded down or in a longer unit."""
    if not other.is_never_later or other.earlier.mean() < 0.97 or np.nanmin(other.values) < 0:
        return False
    share = other.values[other.earlier] / outcomes.time[other.earlier]
    return bool(share.max() > 0.8 and _correlation(other.values[other.earlier], outcomes.time[other.earlier]) < 0.95)


def _continued_in(evidence: Evidence, start: OtherTime) -> str | None:
    """The column of the patient's ID, if rows start where another of the same patient stops."""
    later = start.values > 0
    for cells in evidence.columns:
        if len(cells.values) > len(later) / 20:
            stops = cells.codes + 1j * evidence.outcomes.time
            if np.isin((cells.codes + 1j * start.values)[later], stops).mean() >= 0.9:
                return cells.name
    return None


def _first_time_of_survivors(outcomes: Outcomes, follow_up: FollowUp, entry: float) -> tuple[float, int] | None:
    """A time before which nearly nothing ends, and after which events come at once, at their full rate."""
    times, events = np.sort(outcomes.time) - entry, np.sort(outcomes.time[outcomes.event]) - entry
    step = np.diff(np.unique(times)).min(initial=np.inf)  # times in whole years start at 1
    first_days = FIRST_COMPETITION_DAYS if name_key(follow_up.time_column) == TIME_COLUMN else FIRST_DAYS
    for strays, start in enumerate(times[: len(times) // 200 + 1]):
        if start <= max(1.5 * step, first_days * follow_up.day, entry / 4):
            continue
        first, second, third = np.diff(events.searchsorted(start * np.array([1, 1.4, 2, 4]), side="left"))
        is_sudden = first / 0.4 >= 0.7 * second / 0.6 and first + second >= 0.9 * third / 2
        if is_sudden and first + second >= max(12, 20 * strays, len(events) / 12):
            return start + entry, int(first + second)
    return None


def _pairs(*values: Ints) -> int:
    """How many pairs of rows agree in all of these."""
    sizes = np.unique(np.column_stack(values), axis=0, return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())


def _correlation(one: np.typing.ArrayLike, other: np.typing.ArrayLike) -> float:
    return abs(float(np.corrcoef(pd.Series(one).rank(), pd.Series(other).rank())[0, 1]))
