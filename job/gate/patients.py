"""A registry's export is mostly the same patients again, so two runs are compared one patient at a time.

Filling in an unknown value, a longer follow-up and a new event are no change. Where patients cannot be matched, the
totals and each event's hazard are compared. The reasons go into the report, so they quote shares.
"""

from collections import Counter
from collections.abc import Collection, Iterator

import pandas as pd

from hct.arrays import Bools, Ints
from hct.cohort import Study
from hct.disclosure import FEWEST_SHOWN
from hct.formats.runs import comparable_ledger
from hct.screening.ledger import CAUSE, OUTCOME, TIME, Recorded, changed_measurements, digested, recorded_events
from job.gate.anchor import Anchor
from job.gate.events import contradictions
from job.gate.margins import CHANCE, HAZARD_RATIO

# The shares that a night may change. Twice as much may change since the anchor.
CHANGED_VALUES = 0.04
CHANGED_EVENTS = 0.025
VANISHED = 0.04
VANISHED_FROM_TOTALS = 0.2  # where patients cannot be matched, and a window of years may have moved on
FEW = 4  # patients, whose correction is never suspect
# Added patients are of a later year, and may be of another kind. A life table allows for neither.
RATIOS_OF_ADDED = (0.5, 2.0)
RATIOS_IN_NEW_FOLLOW_UP = (0.5, float("inf"))  # an event is often reported long before a survivor's next visit


class Change:
    """From an earlier run's patients to the present ledger. `since` is that run in words."""

    def __init__(self, earlier: Anchor, now: pd.DataFrame, study: Study, since: str, leeway: float = 1.0) -> None:
        self._before = earlier.ledger
        self._totals = earlier.totals
        self._now = comparable_ledger(now, earlier.ledger)
        self._shared = earlier.ledger.index.intersection(now.index)
        self._known = (self._before.loc[self._shared], self._now.loc[self._shared])  # before, and now
        self._study = study
        self._since = since
        self._leeway = leeway

    def lost_columns(self) -> Iterator[str]:
        lost = self._before.columns.difference(self._now.columns)
        for name in dict.fromkeys(column.removesuffix(TIME).removesuffix(CAUSE) for column in lost):
            yield f"Since {self._since}, {name} has gone from the table, or can no longer be read."

    def vanished(self, table_ids: Collection[str] | None) -> Iterator[str]:
        """With `table_ids`, whoever is among them counts as still there, though they are not in the cohort."""
        present = table_ids or self._now.index
        return self._losses(self._before[self._before.index.isin(present)], are_matched=True)

    def values(self) -> Iterator[str]:
        before, now = self._known
        for name in digested(before, now):
            had = before[name] > 0
            old, new = before[name][had].to_numpy(), now[name][had].to_numpy()
            for what, rows in (("has changed", (new != old) & (new > 0)), ("has become unknown", new == 0)):
                if share := self._suspect(rows, CHANGED_VALUES, old):
                    yield f"Since {self._since}, {name} {what} for {share} who had a value. Check its codes."
                    break

    def measurements(self) -> Iterator[str]:
        for what, rows in changed_measurements(*self._known, self._study.clock):
            if share := self._suspect(rows, CHANGED_VALUES):
                yield f"Since {self._since}, {what} for {share} who had one. Check the table of measurements."

    def events_of_known_patients(self, same_outcome: bool) -> Iterator[str]:
        for name, before, now in self._events_of_known_patients():
            if same_outcome or name != OUTCOME:
                for what, rows in contradictions(before, now, self._study.clock):
                    if share := self._suspect(rows, CHANGED_EVENTS):
                        yield f"Since {self._since}, {self._in_words(name)} {what.format(share)}."

    def hazards(self) -> Iterator[str]:
        """What has been added is judged by itself, or the rest would hide a fault in it."""
        longer = {name: now.since(before) for name, before, now in self._events_of_known_patients()}
        yield from self._hazards("those followed for longer", longer, RATIOS_IN_NEW_FOLLOW_UP)
        yield from self._hazards("the known patients", recorded_events(self._known[1]), (0, HAZARD_RATIO))
        yield from self._hazards("the added patients", recorded_events(self._now.drop(self._shared)), RATIOS_OF_ADDED)

    def margins(self) -> Iterator[str]:
        """These stand in for a comparison of each patient."""
        yield from self._losses(self._now, are_matched=False)
        yield from self._hazards("all patients", recorded_events(self._now), (1 / HAZARD_RATIO, HAZARD_RATIO))

    def _events_of_known_patients(self) -> list[tuple[str, Recorded, Recorded]]:
        before, now = map(recorded_events, self._known)
        return [(name, before[name], now[name]) for name in now if name in before]

    def _losses(self, remaining: pd.DataFrame, are_matched: bool) -> Iterator[str]:
        """Added patients can only raise a count. Without matching, chance may lower one, and unknowns be filled in."""
        limit = self._leeway * VANISHED if are_matched else VANISHED_FROM_TOTALS
        patients = sum(self._totals.counts[CAUSE].values())
        if (lost := patients - len(remaining)) > max(FEW, limit * patients):
            yield f"Since {self._since}, {lost / patients:.0%} of the patients have vanished. Rows may be missing."
            return
        for column in remaining.columns.intersection(list(self._totals.counts)):
            counts = Counter(self._totals.counts[column])
            if column.endswith(CAUSE) or not are_matched:
                del counts[0]  # those without the event, or of an unknown group
            losses = counts - Counter(remaining[column])
            by_chance = FEW if are_matched else CHANCE * (2 * counts.total()) ** 0.5
            if not column.endswith(CAUSE):
                if any(lost >= FEWEST_SHOWN and lost > counts[group] / 2 for group, lost in losses.items()):
                    yield f"Since {self._since}, most patients of one group of {column} have vanished."
            elif losses.total() > max(by_chance, limit * counts.total()):
                who = f"{losses.total() / counts.total():.0%} of the patients"
                yield f"Since {self._since}, {who} with {self._in_words(column.removesuffix(CAUSE))} have vanished."

    def _hazards(self, who: str, events: dict[str, Recorded], bounds: tuple[float, float]) -> Iterator[str]:
        for name, now in events.items():
            if name in self._totals.life_tables and len(now.time):
                for how in self._totals.life_tables[name].differences(now, bounds):
                    yield f"Among {who}, {self._in_words(name)} {how} in {self._since}. Check its codes and its times."

    def _in_words(self, name: str) -> str:
        return f"{self._study.event_name or 'the event'} ({self._study.event_column})" if name == OUTCOME else name

    def _suspect(self, rows: Bools, limit: float, levels: Ints | None = None) -> str | None:
        """Who the rows are, in words, if they are too many: among all, or among those of one level."""
        if rows.sum() > max(FEW, self._leeway * limit * len(rows)):
            return f"{rows.mean():.0%} of the patients"
        if levels is not None and rows.any():
            by_level = pd.Series(rows).groupby(levels).agg(["sum", "size"])
            if ((by_level["sum"] >= FEWEST_SHOWN) & (by_level["sum"] > by_level["size"] / 2)).any():
                return "most of one category's patients"
        return None
