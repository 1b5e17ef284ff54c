"""A registry's export is mostly the same patients again, so two runs are compared one patient at a time.

A run keeps a ledger beside `oof.parquet`: each patient's ID, outcome, and a digest of each value. Filling in an unknown
value, a longer follow-up and a new event are no change. The reasons go into the report, so they quote shares.
"""

import io
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Ints
from hct.cohort import Cohort, Study
from hct.cohort.parsing.spelling import label_key, means_unknown
from hct.cohort.study import USUAL_UNKNOWN_CODES
from hct.disclosure import FEWEST_SHOWN
from job.store import runs

ID, TIME, CAUSE = "(id)", "(time)", "(cause)"
# The shares that a night may change. Twice as much may change since the anchor.
CHANGED_VALUES = 0.04
CHANGED_OUTCOMES = 0.025
VANISHED = 0.04
FEW = 4  # patients, whose correction is never suspect


def ledger(cohort: Cohort) -> pd.DataFrame:
    """A row for each ID. A digest of 0 stands for an unknown value, or for an event that has not come."""
    study, patients = cohort.study, cohort.patients
    values = {str(name): column for name, column in patients.features.items()}
    if study.group_column:
        codes = {name: code for code, name in study.group_labels.items()}
        values.setdefault(study.group_column, pd.Series(patients.groups).replace(codes))
    for event in study.intermediate_events:
        if study.landmarks or event.name in study.time_dependent:
            onset = patients.history.events[event.name].onset
            values[f"the event {event.name}"] = pd.Series(np.where(np.isfinite(onset), onset, np.nan))
    columns = {name.casefold(): _digests(column) for name, column in values.items()}
    ids = pd.Index(patients.ids, dtype="str", name=ID)
    return pd.DataFrame({TIME: cohort.outcomes.time, CAUSE: cohort.outcomes.cause, **columns}, index=ids)


def read_ledger(url: str, name: str = runs.LEDGER) -> pd.DataFrame | None:
    """A run of format 1 or 2 has none."""
    manifest = runs.read_manifest(url)
    if name not in manifest.files:
        return None
    return pd.read_parquet(io.BytesIO(runs.read_output(url, manifest, name))).set_index(ID)


@dataclass(frozen=True)
class Change:
    """From an earlier ledger to the present one."""

    before: pd.DataFrame
    now: pd.DataFrame
    since: str  # the earlier run, in words
    leeway: float = 1.0

    @property
    def shared(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        ids = self.before.index.intersection(self.now.index)
        return self.before.loc[ids], self.now.loc[ids]

    @property
    def has_same_patients(self) -> bool:
        """Not if the IDs are new, or were dealt out anew: most columns then differ, and most outcomes too."""
        before, now = self.shared
        if len(before) < FEWEST_SHOWN:
            return False
        had = before[CAUSE] > 0
        changed = [((before[name] != now[name]) & (before[name] > 0)).mean() for name in self._columns()]
        return bool(np.isclose(before[TIME], now[TIME])[had].mean() > 0.5 or np.median(changed or [1]) < 0.2)

    def values(self) -> Iterator[str]:
        before, now = self.shared
        for name in self._columns():
            old, new = before[name].to_numpy(), now[name].to_numpy()
            for what, rows in (("has changed", (new != old) & (new > 0)), ("has become unknown", new == 0)):
                if share := self._suspect(rows[old > 0], CHANGED_VALUES, old[old > 0]):
                    yield f"Since {self.since}, {name} {what} for {share} who had a value. Check its codes."
                    break

    def lost_columns(self) -> Iterator[str]:
        for name in self.before.columns.difference(self.now.columns):
            yield f"Since {self.since}, {name} has gone from the table, or can no longer be read."

    def outcomes(self, study: Study) -> Iterator[str]:
        before, now = self.shared
        had, slack = (before[CAUSE] > 0).to_numpy(), 2 * study.day + 0.01 * before[TIME].to_numpy()
        moved = (now[TIME] - before[TIME]).to_numpy()
        outcome = f"{study.event_name or 'the event'} ({study.event_column})"
        for what, rows in (
            (
                f"{outcome} has come undone or changed its cause for {{}} who had it",
                (before[CAUSE] != now[CAUSE]).to_numpy()[had],
            ),
            (f"the time of {outcome} has moved for {{}} who had it", (np.abs(moved) > slack)[had]),
            (f"follow-up ({study.time_column}) has shrunk for {{}} without an event", (moved < -slack)[~had]),
            (
                f"{outcome} has appeared within the known follow-up of {{}} without it",
                (now[CAUSE] > 0).to_numpy()[~had] & (moved <= 0)[~had],
            ),
        ):
            if share := self._suspect(rows, CHANGED_OUTCOMES):
                yield f"Since {self.since}, {what.replace('{}', share)}."

    def vanished(self, present: Collection[str], study: Study) -> Iterator[str]:
        """`present` are the IDs that count as still there."""
        is_gone, group = ~self.before.index.isin(present), (study.group_column or "").casefold()
        if share := self._suspect(is_gone, VANISHED):
            yield f"Since {self.since}, {share} have vanished ({study.id_column}). Rows may be missing."
        elif share := self._suspect(is_gone[self.before[CAUSE] > 0], VANISHED):
            yield f"Since {self.since}, {share} with an event ({study.event_column}) have vanished."
        elif group in self.before and self._suspect(is_gone, VANISHED, self.before[group].to_numpy()):
            yield f"Since {self.since}, most patients of one group of {group} have vanished."

    def _columns(self) -> list[str]:
        return [name for name in self.before.columns[2:] if name in self.now]

    def _suspect(self, rows: Bools, limit: float, levels: Ints | None = None) -> str | None:
        """Who the rows are, in words, if they are too many: among all, or among those of one level."""
        if rows.sum() > max(FEW, self.leeway * limit * len(rows)):
            return f"{rows.mean():.0%} of the patients"
        if levels is not None and rows.any():
            by_level = pd.Series(rows).groupby(levels).agg(["sum", "size"])
            if ((by_level["sum"] >= FEWEST_SHOWN) & (by_level["sum"] > by_level["size"] / 2)).any():
                return "most of one category's patients"
        return None


def _digests(column: pd.Series) -> np.typing.NDArray[np.uint32]:
    """The same for a code, whether it was read as a number or as a label."""
    place, distinct = pd.factorize(column)
    numbers = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").to_numpy(np.float64)
    fraction, exponent = np.frexp(numbers)  # about six digits count
    digests = pd.util.hash_array(np.ldexp(fraction.round(6), exponent)).astype(np.uint32) | 1
    digests[np.isin(numbers, np.array(USUAL_UNKNOWN_CODES, dtype=np.float64))] = 0
    for at in np.flatnonzero(np.isnan(numbers)).tolist():
        digests[at] = 0 if means_unknown(distinct[at]) else zlib.crc32(label_key(distinct[at]).encode()) | 1
    return np.append(digests, np.uint32(0))[place]
