"""`hct-job run`."""

import logging
import time
from functools import partial
from typing import Any

import click

from job.cli.logs import configure_logging
from job.cli.options import Grouped, flags_of
from job.config.settings import Settings
from job.errors import HELD

log = logging.getLogger(__name__)


@click.command(cls=Grouped)
@flags_of(Settings)
def run(**flags: Any) -> None:
    """Train, evaluate and publish.

    With --local, on a Ray of its own; otherwise on the cluster it runs in. The same command again resumes the run,
    or finds it complete. The run becomes the latest unless --min-score or the checks against the latest run hold it.
    """
    started = time.monotonic()
    from job.compute.cluster import HeadStart
    from job.config.inputs import fetch_files
    from job.config.sources import load_settings

    settings = load_settings(flags)
    configure_logging(settings.log_format)
    files = fetch_files(settings)
    with HeadStart() as head_start:
        head_start.begin(settings, len(files.contents["train"]))
        # These load while Ray starts.
        from job.cli.progress import Progress
        from job.cli.summary import print_result
        from job.pipeline import Command, run_job
        from job.store.decisions import promote_command

        watch = partial(Progress, log_format=settings.log_format)
        finished = run_job(settings, files, Command(started, watch, head_start))
    print_result(finished.url, finished.manifest, settings.log_format)
    run_id = finished.manifest.run_id
    state = finished.standing.state
    reasons = finished.standing.reasons
    extra = {"fields": {"event": state, "run_id": run_id, "reasons": reasons}}
    if state == "held":
        for reason in reasons:
            log.error("%s", reason)
        advice = f"To make it the latest all the same: {promote_command(finished.url)}"
        log.error("Run %s is complete but held, and latest.json is unchanged. %s", run_id, advice, extra=extra)
        raise click.exceptions.Exit(HELD)
    if state == "aside":
        log.info("Run %s does not become the latest. %s", run_id, " ".join(reasons), extra=extra)
    else:
        log.info("%s", " ".join([f"Run {run_id} is the latest.", *reasons]), extra=extra)
