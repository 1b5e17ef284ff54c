"""The anchor is the last run that a person promoted, or else the first.

Each run carries it on, so that slow decay shows however many runs have been pruned. It carries the rows of its own
patients only. Whoever has left, and may have withdrawn consent, is in nothing but the totals.
"""

from dataclasses import dataclass

import pandas as pd

from hct.cohort import Study
from hct.record import Record
from hct.screening.ledger import CAUSE, recorded_events
from job.gate.events import LifeTable


class Totals(Record):
    counts: dict[str, dict[int, int]]  # by each event's cause, and by group: a ledger's column -> a value -> a count
    life_tables: dict[str, LifeTable]  # by event


@dataclass(frozen=True)
class Anchor:
    ledger: pd.DataFrame  # of those who are still there
    totals: Totals

    @staticmethod
    def of(ledger: pd.DataFrame, study: Study) -> "Anchor":
        events = recorded_events(ledger)
        causes = [name + CAUSE for name in events]
        counted = ledger.columns.intersection([*causes, (study.group_column or "").casefold()])
        counts = {name: ledger[name].value_counts().to_dict() for name in counted}
        life_tables = {name: LifeTable.of(event) for name, event in events.items()}
        return Anchor(ledger, Totals(counts=counts, life_tables=life_tables))
