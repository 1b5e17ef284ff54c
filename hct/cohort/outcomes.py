"""How each patient's follow-up ended."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hct.arrays import Bools, Floats, Ints, Rows
from hct.errors import InputError


@dataclass(frozen=True, init=False)
class Outcomes:
    """Right-censored follow-up, with an entry for each patient.

    Parameters
    ----------
    time : array of float
        The time to the event or to censoring: finite, and 0 or more.
    event : array of bool, or of 0 and 1
        Whether follow-up ended in an event of any cause.
    cause : array of int, optional
        With competing events, which one it was: 1, 2 and so on, and 0 exactly where `event` is false.

    Raises
    ------
    InputError
        If `event` holds any other code, or the arrays do not agree.
    """

    time: Floats
    event: Bools
    cause: Ints

    def __init__(self, time: ArrayLike, event: ArrayLike, cause: ArrayLike | None = None) -> None:
        times = np.asarray(time, dtype=np.float64)
        flags = np.asarray(event)
        if flags.dtype != bool and (other := flags[~np.isin(flags, (0, 1))]).size:
            raise InputError(
                f"`event` holds {other.tolist()[0]!r}, and must be true or false. For competing events, write "
                "Outcomes(time, event=codes > 0, cause=codes)."
            )
        if times.ndim != 1 or flags.shape != times.shape:
            raise InputError(f"`time` and `event` need an entry for each patient, not {times.shape} and {flags.shape}.")
        if not (np.isfinite(times) & (times >= 0)).all():
            raise InputError("Every `time` must be a finite number, 0 or more.")
        flags = flags.astype(bool, copy=False)
        causes = flags if cause is None else np.asarray(cause)
        if cause is not None and not (np.array_equal(np.sign(causes), flags) and (causes % 1 == 0).all()):
            raise InputError("`cause` must be 0 where `event` is false, and 1, 2 and so on where it is true.")
        object.__setattr__(self, "time", times)
        object.__setattr__(self, "event", flags)
        object.__setattr__(self, "cause", causes.astype(np.int64, copy=False))

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Rows) -> "Outcomes":
        return Outcomes(self.time[rows], self.event[rows], self.cause[rows])

    def cause_specific(self, cause: int) -> "Outcomes":
        """The other causes count as censoring. That is right for this cause's hazard, and wrong for its probability."""
        return Outcomes(self.time, self.cause == cause)

    def subdistribution(self, cause: int) -> "Outcomes":
        """Patients with another cause stay free of this one to the end, as in Fine and Gray's risk set (JASA, 1999).

        That is right for asking whether and how early this cause comes.
        """
        competing = self.event & (self.cause != cause)
        return Outcomes(np.where(competing, self.time.max(initial=0), self.time), self.cause == cause)
