"""The one rule for small counts, which could identify a patient. A figure is the true one, rounded, or it is withheld.

A count of 10 or fewer is withheld, and any other is rounded to the nearest 5, but never to below 11. A risk or a share
is the true estimate in whole percent, and is withheld unless 11 patients had the event and 11 did not.

Zero is withheld too. Otherwise a withheld count would be known to be at least 1, and rounded counts beside it could
leave no other value.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

FEWEST_SHOWN = 11  # patients. What fewer have in common is not stored, logged or shown
ROUNDED_TO = 5


@dataclass(frozen=True)
class Disclosure:
    """The rule, or with `exact` its absence. Code that shows a count asks this, and never which of the two it is."""

    exact: bool = False

    def shows(self, count: float) -> bool:
        """Whether a count may be shown, and with it any figure that rests on so many patients or events."""
        return self.exact or count >= FEWEST_SHOWN

    def shows_risk(self, events: int, patients: int) -> bool:
        """Whether a risk may be shown. One near 100% tells of the few without the event."""
        return self.shows(events) and self.shows(patients - events)

    def shows_shares(self, counts: Sequence[int], whole: int) -> bool:
        """Whether the shares of some parts of a whole may be shown.

        What they leave of 100% is a withheld count's share, so a percent must then be no finer than a rounded count.
        """
        return all(map(self.shows, counts)) or whole >= 100 * ROUNDED_TO

    def rounded(self, counts: ArrayLike) -> NDArray[np.int64]:
        """The counts as they are shown. A withheld one is 0."""
        true = np.asarray(counts, dtype=np.int64)
        if self.exact:
            return true
        nearest = (true + ROUNDED_TO // 2) // ROUNDED_TO * ROUNDED_TO
        return np.where(true < FEWEST_SHOWN, 0, np.maximum(nearest, FEWEST_SHOWN))

    def rounded_risk(self, risk: float) -> float:
        """A risk that may be shown, or an end of its interval, with the digits that it may have."""
        return risk if self.exact else round(100 * risk) / 100

    def risk(self, estimate: float | None, events: int, patients: int) -> float | None:
        """A risk as it is shown, or None. So many of the patients had the event by the risk's time."""
        return self.rounded_risk(estimate) if estimate is not None and self.shows_risk(events, patients) else None

    def in_words(self, count: int) -> str:
        """For example "1,735" or "<11"."""
        return f"{self.rounded(count):,}" if self.shows(count) else f"<{FEWEST_SHOWN}"
