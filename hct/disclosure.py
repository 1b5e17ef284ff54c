"""The one rule for small counts, which could identify a patient.

A count of 10 or fewer is withheld, and any other is rounded to the nearest 5. Whatever follows from counts, such as a
percentage or an observed risk, is computed from the rounded ones, so it tells nothing that they do not.

Zero is withheld too. Otherwise a withheld count would be known to be at least 1, and rounded counts beside it could
leave no other value.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

FEWEST_SHOWN = 11  # patients. What fewer have in common is not stored, logged or shown
ROUNDED_TO = 5


@dataclass(frozen=True)
class Disclosure:
    """The rule, or with `exact` its absence. Code that shows a count asks this, and never which of the two it is."""

    exact: bool = False

    @property
    def slack(self) -> int:
        """How far a count that is shown can be from the true one."""
        return 0 if self.exact else ROUNDED_TO // 2

    def shows(self, count: float) -> bool:
        """Whether a count may be shown, and with it any figure that rests on so many patients or events."""
        return self.exact or count >= FEWEST_SHOWN

    def rounded(self, counts: ArrayLike) -> NDArray[np.int64]:
        """The counts to compute with. A withheld one is 0."""
        true = np.asarray(counts, dtype=np.int64)
        return true if self.exact else np.where(true < FEWEST_SHOWN, 0, (true + self.slack) // ROUNDED_TO * ROUNDED_TO)

    def share(self, shares: ArrayLike, patients: int) -> NDArray[np.float64]:
        """Shares of so many patients, such as observed risks, as one rounded count over another. NaN if withheld."""
        true = np.asarray(shares, dtype=np.float64)
        if self.exact:
            return true
        counts = self.rounded(np.rint(np.nan_to_num(true) * patients))
        return np.where(counts > 0, counts / max(int(self.rounded(patients)), 1), np.nan)

    def around(self, low: float, high: float, patients: int) -> tuple[float, float]:
        """The interval of such a share, rounded outwards."""
        step = 0 if self.exact else ROUNDED_TO / max(int(self.rounded(patients)), 1)
        return (low // step * step, min(1.0, -(-high // step) * step)) if step else (low, high)

    def largest_move(self, patients: int) -> float:
        """How far rounding can move such a share."""
        return (2 * self.slack + 0.5) / max(int(self.rounded(patients)), 1) * (not self.exact)

    def in_words(self, count: int) -> str:
        """For example "1,735" or "<11"."""
        return f"{self.rounded(count):,}" if self.shows(count) else f"<{FEWEST_SHOWN}"
