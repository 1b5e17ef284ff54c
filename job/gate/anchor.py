"""The anchor is the last run that a person promoted, or else the first.

Each run carries it on, so that slow decay shows however many runs have been pruned. It carries the rows of its own
patients only. Whoever has left, and may have withdrawn consent, is in nothing but the totals.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.cohort import Outcomes, Study
from hct.record import Record
from hct.screening.ledger import CAUSE, TIME

PERIOD = 20  # patients at least, who share one time in the life table
MOST_PERIODS = 200


class Totals(Record):
    counts: dict[str, dict[int, int]]  # patients by cause, and by group: a column of the ledger -> a value -> a count
    life_table: tuple[tuple[float, int, int], ...]  # a period's mean time, a cause, and a count


@dataclass(frozen=True)
class Anchor:
    ledger: pd.DataFrame  # of those who are still there
    totals: Totals

    @staticmethod
    def of(ledger: pd.DataFrame, study: Study) -> "Anchor":
        counted = ledger.columns.intersection([CAUSE, (study.group_column or "").casefold()])
        counts = {name: Counter(ledger[name].tolist()) for name in counted}
        periods = int(np.clip(len(ledger) // PERIOD, 1, MOST_PERIODS))
        period = pd.qcut(ledger[TIME].rank(method="first"), periods, labels=False)
        times = ledger[TIME].groupby(period).transform("mean")
        ends = Counter(zip(times.tolist(), ledger[CAUSE].tolist(), strict=True))
        life_table = tuple((time, cause, count) for (time, cause), count in sorted(ends.items()))
        return Anchor(ledger, Totals(counts=counts, life_table=life_table))

    def only(self, ids: pd.Index) -> "Anchor":
        return Anchor(self.ledger[self.ledger.index.isin(ids)], self.totals)

    def with_losses(self) -> pd.DataFrame:
        """The ledger, with a blank row for each patient who has left. The causes and groups add up to the totals."""
        lost = {name: Counter(counts) - Counter(self.ledger[name]) for name, counts in self.totals.counts.items()}
        rows = pd.concat([self.ledger, pd.DataFrame({name: list(counts.elements()) for name, counts in lost.items()})])
        digests = self.ledger.select_dtypes(np.uint32).columns  # in which 0 is a blank
        return rows.fillna(dict.fromkeys(digests, 0)).astype(dict.fromkeys(digests, np.uint32))

    def outcomes(self) -> Outcomes:
        times, causes, counts = zip(*self.totals.life_table, strict=True)
        cause = np.repeat(causes, counts)
        return Outcomes(np.repeat(times, counts), cause > 0, cause)
