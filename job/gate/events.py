"""One event of the history against an earlier export: patient by patient, or by its hazard.

The main outcome is compared in the same way as each event. The reasons go into the report, so they quote no count.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr

from hct.arrays import Bools, Floats
from hct.cohort.clock import ROUNDING, Clock
from hct.cohort.horizons import follow_up_limit
from hct.record import Record
from hct.screening.ledger import Recorded
from job.gate.margins import has_more_blanks

EVENTS_IN_PERIOD = 10  # of a life table, at least
MOST_PERIODS = 48
BY_CHANCE = 1e-4  # the one-sided probability below which chance does not explain a difference


def contradictions(before: Recorded, now: Recorded, clock: Clock) -> Iterator[tuple[str, Bools]]:
    """Each way in which the same patients' records can disagree, and for whom of those at risk of it they do."""
    had = before.cause > 0
    was_free = before.cause == 0
    is_earlier = clock.is_clearly_after(before.time, now.time)
    is_later = clock.is_clearly_after(now.time, before.time)
    is_undated = np.isnan(now.time) & ~np.isnan(before.time)
    has_come = now.cause > 0
    yield "has come undone, changed its cause or become unknown for {} who had it", (now.cause != before.cause)[had]
    yield "has moved, or lost its time, for {} who had it", (has_come & (is_earlier | is_later | is_undated))[had]
    yield "has become unknown for {} without it", np.isnan(now.cause)[was_free]
    yield "has a shorter follow-up for {} without it", (~has_come & is_earlier)[was_free]
    yield "has appeared within the known follow-up of {} without it", (has_come & ~is_later)[was_free]


class LifeTable(Record):
    """An event's count and the time at risk of it, in periods with about as many events each."""

    patients: int
    unknown: float  # the share of them for whom the event, or its time, is not known
    ends: tuple[float, ...]  # of the periods
    events: tuple[int, ...]
    at_risk: tuple[float, ...]

    @staticmethod
    def of(recorded: Recorded) -> "LifeTable":
        known = recorded.known()
        limit = follow_up_limit(known)
        onsets = known.time[known.event & (known.time < limit)]
        periods = min(len(onsets) // EVENTS_IN_PERIOD, MOST_PERIODS)
        quantiles = [np.quantile(onsets, period / periods) for period in range(1, periods)]
        # Registries date many events to one day by convention. A period ends a little after it, however it is rounded.
        ends = {float(f"{1.02 * time + 2 * ROUNDING:.3g}") for time in (*quantiles, limit)}
        return LifeTable.in_periods(recorded, np.array(sorted(ends)))

    @staticmethod
    def in_periods(recorded: Recorded, ends: Floats) -> "LifeTable":
        known = recorded.known()
        events_so_far = np.sort(known.time[known.event]).searchsorted(ends, side="right")
        at_risk_so_far = [recorded.time_at_risk(end) for end in ends]
        return LifeTable(
            patients=len(recorded.time),
            unknown=1 - len(known) / len(recorded.time),
            ends=ends.tolist(),
            events=np.diff(events_so_far, prepend=0).tolist(),
            at_risk=np.diff(at_risk_so_far, prepend=0).tolist(),
        )

    def scaled(self, ratio: float) -> "LifeTable":
        """In another unit of time."""
        times = {name: tuple(ratio * time for time in getattr(self, name)) for name in ("ends", "at_risk")}
        return self.model_copy(update=times)

    def differences(self, recorded: Recorded, bounds: tuple[float, float]) -> Iterator[str]:
        """How these patients differ from the table's by more than chance. A hazard ratio within `bounds` passes.

        Each quarter of the periods is tried too, since events that have moved in time are as many as before.
        """
        now = LifeTable.in_periods(recorded, np.array(self.ends))
        if has_more_blanks(self.unknown, self.patients, now.unknown, now.patients):
            yield f"is unknown for {now.unknown:.0%}, against {self.unknown:.0%}"
        earlier, observed = np.array(self.events), np.array(now.events)
        share = np.array(now.at_risk) / np.add(now.at_risk, self.at_risk).clip(min=1e-9)
        periods = np.arange(len(self.ends))
        for part in (periods, *np.array_split(periods, min(4, len(periods)))):
            # Mantel and Haenszel's ratio of rates. If it is 1, each period's events divide as its time at risk does.
            ratio = observed[part] @ (1 - share[part]) / max(earlier[part] @ share[part], 1e-9)
            events = (earlier + observed)[part]
            expected = events @ share[part] / max(events.sum(), 1)
            as_few = bdtr(observed[part].sum(), events.sum(), expected)
            as_many = bdtr(earlier[part].sum(), events.sum(), 1 - expected)
            if (ratio < bounds[0] and as_few < BY_CHANCE) or (ratio > bounds[1] and as_many < BY_CHANCE):
                how = f"{ratio:.2g} times as often as" if ratio < 10 else "far more often than"
                yield f"comes, between the times {(0, *self.ends)[part[0]]:g} and {self.ends[part[-1]]:g}, {how}"
                return
