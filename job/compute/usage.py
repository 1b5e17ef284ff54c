"""How well the fitting stage used its actors."""

import time
from dataclasses import dataclass

from job.store.manifest import Timing


@dataclass
class Usage:
    """Times are those of `time.monotonic`."""

    actors: int = 0  # stays 0 if the driver trains every fit itself
    threads: int = 0  # the most that the actors have had together
    busy: float = 0.0  # the fits' seconds times their threads
    began: float | None = None
    ended: float | None = None
    gathered: float = 0.0  # when all fits were at hand

    def add(self, seconds: float, threads: int) -> None:
        """Count a fit that has just ended."""
        self.ended = time.monotonic()
        self.began = min(self.ended - seconds, self.ended if self.began is None else self.began)
        self.busy += seconds * threads

    def timing(self, started: float) -> Timing:
        """The stages up to now. With nothing trained, start-up lasts until the stored fits were gathered."""
        began = self.began or self.gathered
        ended = self.ended or self.gathered
        available = self.threads * (ended - began)
        return Timing(
            startup=round(began - started, 3),
            fitting=round(ended - began, 3),
            final=round(time.monotonic() - ended, 3),
            actors=self.actors,
            busy_share=round(self.busy / available, 4) if available else None,
        )
