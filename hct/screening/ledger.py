"""A ledger has each patient's ID, outcome and history, and a digest of each value. It tells who was trained on."""

import io
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.cohort import Cohort, Outcomes, Study
from hct.cohort.spelling import label_key, means_unknown
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.cohort.twins import DEPENDENCE, equal_rows, profiles
from hct.disclosure import FEWEST_SHOWN

ID, TIME, CAUSE = "(id)", "(time)", "(cause)"
RESULTS = "the number of measurements"
OUTCOME = ""  # the main outcome's name among the events. A name and TIME or CAUSE make a column's name
ROUNDING = 0.005  # by which a time may differ between two exports, if one writes only two decimals
TRAINED_ON = "In the training table too"
CORRECTED = 0.1  # of a patient's values, which may differ between two exports
RARE = 0.1  # equal rows by chance, below which an equal row in another table is taken for the same patient


@dataclass(frozen=True)
class Recorded:
    """What a ledger says of one event, or of the main outcome, for each patient."""

    time: Floats  # its onset, or how long it was looked for; NaN where that is not known
    cause: Floats  # 0 where it has not come, and NaN where that is not known

    def known(self) -> Outcomes:
        rows = ~np.isnan(self.time) & ~np.isnan(self.cause)
        return Outcomes(self.time[rows], self.cause[rows] > 0)


def ledger(cohort: Cohort) -> pd.DataFrame:
    """A row for each ID. A digest of 0 stands for an unknown value. Each event has a time and a cause."""
    study, patients = cohort.study, cohort.patients
    values = {str(name): column for name, column in patients.features.items()}
    if study.group_column:
        values.setdefault(study.group_column, group_codes(study, patients.groups))
    columns = {name.casefold(): digests(column) for name, column in values.items()}
    events = {TIME: cohort.outcomes.time, CAUSE: cohort.outcomes.cause}
    for one in study.events_in_use:
        if study.events != (one.name,):  # the main outcome says all of its only event
            event = patients.history.events[one.name]
            name = f"the event {one.name}".casefold()
            events[name + TIME] = np.where(np.isfinite(event.until), event.until, np.nan)
            events[name + CAUSE] = np.where(event.is_unknown, np.nan, event.is_dated | event.is_undated)
    return pd.DataFrame(events | columns | _of_measurements(cohort), index=pd.Index(patients.ids, dtype="str", name=ID))


def _of_measurements(cohort: Cohort) -> dict[str, np.typing.NDArray[np.uint64]]:
    """Each patient's number of results, and a digest of each value's first. They do not tell who a patient is."""
    measuring, measurements = cohort.study.measuring, cohort.patients.measurements
    if measuring is None or measurements is None:
        return {}
    counts = np.zeros(len(cohort), dtype=np.uint64)
    firsts = {}
    for place, series in zip(measuring.value_of_series, measurements.series(), strict=True):
        if (name := f"the first result of {measuring.names[place]}".casefold()) in firsts:
            continue
        first = series.take(np.diff(series.patient, prepend=-1) != 0)
        firsts[name] = np.zeros(len(cohort), dtype=np.uint64)
        firsts[name][first.patient] = pd.util.hash_array(first.results.astype(np.float32)) % 2**16 + 1
        counts += np.bincount(series.patient, minlength=len(cohort)).astype(np.uint64)
    return firsts | {RESULTS: counts}


def group_codes(study: Study, names: Iterable[str]) -> pd.Series:
    """The groups as the table has them, so that new labels change nothing."""
    return pd.Series(list(names)).replace({name: code for code, name in study.group_labels.items()})


def decode_ledger(parquet: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(parquet)).set_index(ID)


def recorded_events(rows: pd.DataFrame) -> dict[str, Recorded]:
    """The main outcome and each event of a ledger, by name."""
    columns = rows.select_dtypes(exclude=np.uint32).columns  # a feature may be called anything
    names = [column.removesuffix(CAUSE) for column in columns if column.endswith(CAUSE)]
    return {
        name: Recorded(rows[name + TIME].to_numpy(np.float64), rows[name + CAUSE].to_numpy(np.float64))
        for name in names
    }


def trained_on(new: pd.DataFrame, training: pd.DataFrame, has_ids: bool) -> Bools:
    """Which patients of a ledger the training ledger holds too.

    IDs alone cannot tell, since two files may both count from 1, so the values must agree as well. Under another ID,
    the values and the outcome must be equal where chance makes that rare.
    """
    both = pd.concat([training, new])
    values = both[digested(training, new)]
    cause = both[CAUSE].to_numpy()
    equal, by_chance = equal_rows(values, Outcomes(both[TIME].astype(np.float32), cause > 0, cause))
    old, now = slice(len(training)), slice(len(training), None)
    is_rare = by_chance[now] < RARE
    seen = np.isin(equal[now], equal[old]) & is_rare
    seen &= seen.sum() > DEPENDENCE * by_chance[now][is_rare].sum()
    if not has_ids:
        return seen
    place, profile = training.index.get_indexer(new.index), profiles(values)
    if are_same_patients(training, new):
        # Some values may have been corrected since. Another patient under an old ID differs in many.
        was, has = values[old].to_numpy()[place], values[now].to_numpy()
        is_known = (was > 0) & (has > 0)
        is_alike = (is_known & (was != has)).sum(axis=1) <= np.maximum(1, CORRECTED * is_known.sum(axis=1))
        return np.asarray(seen | ((place >= 0) & is_alike))
    agrees = (place >= 0) & (profile[now] == profile[place])
    agreeing_by_chance = np.mean(np.bincount(profile[old], minlength=profile.max() + 1)[profile[now]]) / len(training)
    expected = agreeing_by_chance * (place >= 0).sum()
    return np.asarray(seen | (agrees & (agrees.sum() > expected + 4 * np.sqrt(expected))))


def are_same_patients(before: pd.DataFrame, now: pd.DataFrame) -> bool:
    """Of the IDs that two ledgers share. If they were dealt out anew, most columns differ, and most outcomes."""
    ids = before.index.intersection(now.index)
    if len(ids) < FEWEST_SHOWN:
        return False
    before, now = before.loc[ids], now.loc[ids]
    changed = [((before[name] != now[name]) & (before[name] > 0)).mean() for name in digested(before, now)]
    same_times = np.isclose(before[TIME], now[TIME])[before[CAUSE] > 0]
    return bool(same_times.sum() > len(same_times) / 2 or np.median(changed or [1]) < 0.2)


def digests(column: pd.Series) -> np.typing.NDArray[np.uint32]:
    """The same for a code, whether it was read as a number or as a label."""
    place, distinct = pd.factorize(column)
    numbers = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").to_numpy(np.float64)
    fraction, exponent = np.frexp(numbers)  # about six digits count
    hashes = pd.util.hash_array(np.ldexp(fraction.round(6), exponent)).astype(np.uint32) | 1
    hashes[np.isin(numbers, np.array(USUAL_UNKNOWN_CODES, dtype=np.float64))] = 0
    for at in np.flatnonzero(np.isnan(numbers)).tolist():
        hashes[at] = 0 if means_unknown(distinct[at]) else zlib.crc32(label_key(distinct[at]).encode()) | 1
    return np.append(hashes, np.uint32(0))[place]


def digested(one: pd.DataFrame, other: pd.DataFrame) -> list[str]:
    """The columns of digests that both have."""
    return [name for name in one.select_dtypes(np.uint32) if name in other.select_dtypes(np.uint32)]  # type: ignore[misc]
