"""How far the fitting stage has come."""

import logging
import sys
import time
from collections.abc import Callable, Sequence

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from hct.members.fitting import Fit
from job.store.checkpoints import Checkpoint

QUIET_SECONDS = 15.0

log = logging.getLogger(__name__)


class Progress:
    """A bar on a terminal, and a log line now and then anywhere else. A JSON log has a line for each fit."""

    def __init__(self, fits: Sequence[Fit], reused: int, log_format: str) -> None:
        self._done = reused
        self._total = reused + len(fits)
        self._costs = {fit.key: fit.cost for fit in fits}
        self._told = -float("inf")  # when the last line was logged
        self._tells_every_fit = log_format != "text"
        self._bar = Bar(
            TextColumn("Fitting"),
            BarColumn(),
            TextColumn("{task.description}"),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            refresh_per_second=2,
            transient=True,
            disable=log_format != "text" or not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task(f"{self._done}/{self._total} fits", total=sum(self._costs.values()))

    def __enter__(self) -> Callable[[Fit, Checkpoint, float], None]:
        self._bar.start()
        return self.add

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def add(self, fit: Fit, checkpoint: Checkpoint, seconds_left: float) -> None:
        result = checkpoint.result
        now = time.monotonic()
        self._done += 1
        state = f"{self._done}/{self._total} fits, about {duration(seconds_left)} left"
        self._bar.update(self._task, advance=self._costs[fit.key], description=state)
        is_due = self._tells_every_fit or now - self._told > QUIET_SECONDS or self._done == self._total
        if self._bar.disable and is_due:
            self._told = now
            fields = {"event": "fit", **fit.key._asdict(), "seconds": result.seconds, "device": result.device}
            fields |= {"node": checkpoint.placement.node, "done": self._done, "total": self._total}
            log.info("%s: %.1f s on %s. %s.", fit, result.seconds, result.device, state, extra={"fields": fields})


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
