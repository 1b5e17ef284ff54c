"""A registry's export is mostly the same patients again, so two runs are compared one patient at a time.

A run keeps a ledger beside `oof.parquet`: each patient's ID, outcome, and a digest of each value. Filling in an unknown
value, a longer follow-up and a new event are no change. The reasons go into the report, so they quote shares.
"""

import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Ints
from hct.cohort import Study
from hct.cohort.clock import Clock
from hct.disclosure import FEWEST_SHOWN
from hct.screening.ledger import CAUSE, ID, TIME, are_same_patients, digests
from job.store import runs

# The shares that a night may change. Twice as much may change since the anchor.
CHANGED_VALUES = 0.04
CHANGED_OUTCOMES = 0.025
VANISHED = 0.04
FEW = 4  # patients, whose correction is never suspect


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
        return are_same_patients(self.before, self.now)

    def values(self, study: Study) -> Iterator[str]:
        before, now = self.shared
        for name in self._columns():
            old, new = before[name], now[name]
            if old.dtype == new.dtype == np.float64:  # an event's onsets
                had, levels, is_lost = old.notna().to_numpy(), None, new.isna().to_numpy()
                has_changed = ~_clock(study).is_same(old.to_numpy(), new.to_numpy()) & ~is_lost
            else:  # format 3 kept digests of the onsets too
                digest = new.to_numpy() if new.dtype == np.uint32 else digests(new)
                had, is_lost = old.to_numpy() > 0, digest == 0
                levels, has_changed = old.to_numpy()[had], (digest != old.to_numpy()) & ~is_lost
            for what, rows in (("has changed", has_changed), ("has become unknown", is_lost)):
                if share := self._suspect(rows[had], CHANGED_VALUES, levels):
                    yield f"Since {self.since}, {name} {what} for {share} who had a value. Check its codes."
                    break

    def lost_columns(self) -> Iterator[str]:
        for name in self.before.columns.difference(self.now.columns):
            yield f"Since {self.since}, {name} has gone from the table, or can no longer be read."

    def outcomes(self, study: Study) -> Iterator[str]:
        before, now = self.shared
        had, clock = (before[CAUSE] > 0).to_numpy(), _clock(study)
        old, new = before[TIME].to_numpy(), now[TIME].to_numpy()
        outcome = f"{study.event_name or 'the event'} ({study.event_column})"
        for what, rows in (
            (
                f"{outcome} has come undone or changed its cause for {{}} who had it",
                (before[CAUSE] != now[CAUSE]).to_numpy()[had],
            ),
            (f"the time of {outcome} has moved for {{}} who had it", ~clock.is_same(old, new)[had]),
            (f"follow-up ({study.time_column}) has shrunk for {{}} without an event", clock.is_after(old, new)[~had]),
            (
                f"{outcome} has appeared within the known follow-up of {{}} without it",
                (now[CAUSE] > 0).to_numpy()[~had] & clock.is_by(new, old)[~had],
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


def _clock(study: Study) -> Clock:
    """Times of an unknown unit may be rounded anew too. Their horizons are those of months."""
    return Clock(unit=study.time_unit or "months")
