"""A ledger has each patient's ID, outcome and history, and a digest of each value. It tells who was trained on."""

import io
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.cohort import Cohort, Outcomes, Study
from hct.cohort.clock import ROUNDING, Clock
from hct.cohort.spelling import label_key, means_unknown
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.cohort.twins import DEPENDENCE, equal_rows, profiles
from hct.disclosure import FEWEST_SHOWN

ID = "(id)"
TIME = "(time)"
CAUSE = "(cause)"
# The columns on a patient's measurements. FIRST_RESULT and a value's name make a column's name.
RESULTS = "the number of measurements"
FIRST_RESULT = "the first result of "
ALL_RESULTS = "the measured numbers"
LAST_MEASURED = f"the last measurement{TIME}"
SHORT = 2**16  # different digests of a result
OUTCOME = ""  # the main outcome's name among the events. A name and TIME or CAUSE make a column's name
TRAINED_ON = "In the training table too"
CORRECTED = 0.1  # of a patient's values, which may differ between two exports
RARE = 0.1  # equal rows by chance, below which an equal row in another table is taken for the same patient


@dataclass(frozen=True)
class Recorded:
    """What a ledger says of one event, or of the main outcome, for each patient."""

    time: Floats  # its onset, or how long it was looked for; NaN where that is not known
    cause: Floats  # 0 where it has not come, and NaN where that is not known
    entry: Floats | float = 0.0  # from when each patient counts as at risk

    @property
    def is_known(self) -> Bools:
        return np.asarray(~np.isnan(self.time) & ~np.isnan(self.cause))

    def known(self) -> Outcomes:
        return Outcomes(self.time[self.is_known], self.cause[self.is_known] > 0)

    def time_at_risk(self, until: float) -> float:
        return float((np.minimum(self.time, until) - self.entry).clip(min=0)[self.is_known].sum())

    def since(self, before: "Recorded") -> "Recorded":
        """The follow-up that has been added to an earlier record of the same patients."""
        rows = before.is_known & (before.cause == 0) & self.is_known
        return Recorded(self.time[rows], self.cause[rows], entry=before.time[rows])


def ledger(cohort: Cohort) -> pd.DataFrame:
    """A row for each ID. A digest of 0 stands for an unknown value. Each event has a time and a cause."""
    study = cohort.study
    patients = cohort.patients
    values = {str(name): column for name, column in patients.features.items()}
    if study.group_column:
        values.setdefault(study.group_column, group_codes(study, patients.groups))
    columns = {name.casefold(): digests(column) for name, column in values.items()}
    events = {TIME: cohort.outcomes.time, CAUSE: cohort.outcomes.cause}
    for in_use in study.events_in_use:
        if study.events != (in_use.name,):  # the main outcome says all of its only event
            event = patients.history.events[in_use.name]
            name = f"the event {in_use.name}".casefold()
            events[name + TIME] = np.where(np.isfinite(event.until), event.until, np.nan)
            events[name + CAUSE] = np.where(event.is_unknown, np.nan, event.is_dated | event.is_undated)
    return pd.DataFrame(events | columns | _of_measurements(cohort), index=pd.Index(patients.ids, dtype="str", name=ID))


def _of_measurements(cohort: Cohort) -> dict[str, np.typing.NDArray[np.uint64] | Floats]:
    """What shows that a patient's results have changed. The digests are too short to tell who a patient is."""
    measuring = cohort.study.measuring
    measurements = cohort.patients.measurements
    if measuring is None or measurements is None:
        return {}
    counts = np.zeros(len(cohort), dtype=np.uint64)
    numbers = np.zeros(len(cohort), dtype=np.uint64)
    firsts = {}
    all_series = measurements.series()
    for value in measuring.values:
        indicators = list(islice(all_series, value.width))
        series = indicators[0]
        if value.labels:
            # By the label's text, since its place moves when another label becomes common enough to count.
            of_labels = _short_digests(np.array([label_key(label) for label in value.labels], dtype=object))
            of_results = np.select([indicator.results == 1 for indicator in indicators], list(of_labels), np.uint64(0))
        else:
            of_results = _short_digests(series.results.astype(np.float32))
            np.add.at(numbers, series.patient, of_results)
        is_first = np.diff(series.patient, prepend=-1) != 0
        first = np.zeros(len(cohort), dtype=np.uint64)
        first[series.patient[is_first]] = of_results[is_first]
        firsts[FIRST_RESULT + value.name.casefold()] = first
        counts += np.bincount(series.patient, minlength=len(cohort)).astype(np.uint64)
    return {**firsts, RESULTS: counts, ALL_RESULTS: numbers % SHORT, LAST_MEASURED: measurements.last_time}


def _short_digests(values: np.typing.NDArray[np.generic]) -> np.typing.NDArray[np.uint64]:
    return (pd.util.hash_array(values) % SHORT + 1).astype(np.uint64)


def changed_measurements(before: pd.DataFrame, now: pd.DataFrame, clock: Clock) -> Iterator[tuple[str, Bools]]:
    """Each way in which the same patients' measurements can disagree, and for whom of those at risk of it they do.

    Results are only added to. So each value's first stays, and so do all of a patient's results until there are more.
    """
    if ALL_RESULTS not in before or ALL_RESULTS not in now:
        return
    for name in before.columns.intersection(now.columns):
        if name.startswith(FIRST_RESULT):
            yield f"{name} has changed or gone", (now[name] != before[name])[before[name] > 0].to_numpy()
    was_measured = before[RESULTS] > 0
    yield f"{RESULTS} has fallen", (now[RESULTS] < before[RESULTS])[was_measured].to_numpy()
    has_as_many = was_measured & (now[RESULTS] == before[RESULTS])
    yield "a later result has changed", (now[ALL_RESULTS] != before[ALL_RESULTS])[has_as_many].to_numpy()
    # A measurement counts as of a whole day, so a rounded time can give the next one.
    has_moved = (now[LAST_MEASURED] - before[LAST_MEASURED]).abs() > clock.day + ROUNDING
    yield "the last measurement has moved", has_moved[has_as_many].to_numpy()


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
    seen = _in_rare_equal_rows(new, training)
    if not has_ids:
        return seen
    if are_same_patients(training, new):
        return seen | _alike_under_one_id(new, training)
    return seen | _equal_under_one_id(new, training)


def _in_rare_equal_rows(new: pd.DataFrame, training: pd.DataFrame) -> Bools:
    both = pd.concat([training, new])
    cause = both[CAUSE].to_numpy()
    outcomes = Outcomes(both[TIME].astype(np.float32), cause > 0, cause)
    equal, by_chance = equal_rows(both[digested(training, new)], outcomes)
    of_training, of_new = np.split(equal, [len(training)])
    by_chance = by_chance[len(training) :]
    is_rare = by_chance < RARE
    seen: Bools = np.isin(of_new, of_training) & is_rare
    seen &= seen.sum() > DEPENDENCE * by_chance[is_rare].sum()
    return seen


def _alike_under_one_id(new: pd.DataFrame, training: pd.DataFrame) -> Bools:
    """Some values may have been corrected since. Another patient under an old ID differs in many."""
    place = training.index.get_indexer(new.index)
    columns = digested(training, new)
    then = training[columns].to_numpy()[place]
    now = new[columns].to_numpy()
    is_known = (then > 0) & (now > 0)
    differences = (is_known & (then != now)).sum(axis=1)
    return np.asarray((place >= 0) & (differences <= np.maximum(1, CORRECTED * is_known.sum(axis=1))))


def _equal_under_one_id(new: pd.DataFrame, training: pd.DataFrame) -> Bools:
    """Where most shared IDs are those of other patients, more must agree in every value than chance explains."""
    place = training.index.get_indexer(new.index)
    profile = profiles(pd.concat([training, new])[digested(training, new)])
    of_training, of_new = np.split(profile, [len(training)])
    agrees = (place >= 0) & (of_new == of_training[place])
    chance = np.mean(np.bincount(of_training, minlength=profile.max() + 1)[of_new]) / len(training)
    expected = chance * (place >= 0).sum()
    return np.asarray(agrees & (agrees.sum() > expected + 4 * np.sqrt(expected)))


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


def digested(before: pd.DataFrame, now: pd.DataFrame) -> list[str]:
    """The columns of digests that both have."""
    return [name for name in before.select_dtypes(np.uint32) if name in now.select_dtypes(np.uint32)]  # type: ignore[misc]
