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
        self._done, self._total = reused, reused + len(fits)
        self._cost_done, self._cost = 0.0, sum(fit.cost for fit in fits)
        self._began, self._told, self._every_fit = float("inf"), -float("inf"), log_format != "text"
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
        self._task = self._bar.add_task(f"{self._done}/{self._total} fits", total=self._cost)

    def __enter__(self) -> Callable[[Fit, Checkpoint], None]:
        self._bar.start()
        return self.add

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def add(self, fit: Fit, checkpoint: Checkpoint) -> None:
        result, now = checkpoint.result, time.monotonic()
        self._began = min(self._began, now - result.seconds)
        self._done += 1
        self._cost_done += fit.cost
        left = max(0.0, (now - self._began) * (self._cost / self._cost_done - 1))
        state = f"{self._done}/{self._total} fits, about {duration(left)} left"
        self._bar.update(self._task, completed=self._cost_done, description=state)
        if self._bar.disable and (self._every_fit or now - self._told > QUIET_SECONDS or self._done == self._total):
            self._told = now
            fields = {"event": "fit", **fit.key._asdict(), "seconds": result.seconds, "device": result.device}
            fields |= {"node": checkpoint.placement.node, "done": self._done, "total": self._total}
            log.info("%s: %.1f s on %s. %s.", fit, result.seconds, result.device, state, extra={"fields": fields})


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
