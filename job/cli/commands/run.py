"""`hct-job run`."""

import logging
import time
from functools import partial
from typing import Any

import click

from job.cli.logs import configure_logging
from job.cli.options import flags_of
from job.config.settings import Settings
from job.errors import HELD

log = logging.getLogger(__name__)


@click.command()
@flags_of(Settings)
def run(**flags: Any) -> None:
    """Train, evaluate and publish.

    With --local, on a Ray of its own; otherwise on the cluster it runs in. The same command again resumes the run,
    or finds it complete.
    """
    started = time.monotonic()
    from job.cli.progress import Progress
    from job.cli.summary import print_result
    from job.config.sources import load_settings
    from job.pipeline import passed, run_job

    settings = load_settings(flags)
    configure_logging(settings.log_format)
    url, manifest = run_job(settings, started, partial(Progress, log_format=settings.log_format))
    print_result(url, manifest, settings.log_format)
    if not passed(manifest, settings.min_score):
        log.error("The score %s is below --min-score %s. latest.json is unchanged.", manifest.score, settings.min_score)
        raise click.exceptions.Exit(HELD)
