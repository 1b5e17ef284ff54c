"""`hct-job tune`."""

import math
import time
from typing import Any

import click

from job.cli.logs import configure_logging
from job.cli.options import Grouped, flags_of
from job.config.settings import Settings


@click.command(cls=Grouped)
@click.option("--member", required=True, metavar="NAME", help="The member to tune. `hct-job check` lists them.")
@click.option("--budget", required=True, type=float, metavar="SECONDS", help="How long this command may search.")
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Stop at N trials, counting the stored ones.")
@click.option("--trial-folds", type=click.IntRange(1), metavar="N", help="Score trials on the first N folds only.")
@click.option("--write", metavar="URL", help="The TOML file to write.  [default: tuned.toml beside the trials]")
@flags_of(Settings)
def tune(
    member: str, budget: float, trials: int | None, trial_folds: int | None, write: str | None, **flags: Any
) -> None:
    """Search one member's parameters, and write a configuration file for `run`.

    Finished trials are stored under --output. The same command again continues from them.
    """
    if not 0 < budget < math.inf:
        raise click.BadParameter("give a number of seconds above 0.", param_hint="--budget")
    deadline = time.monotonic() + budget
    from job.cli.tuned import print_tuned
    from job.compute.tuning.pipeline import tune_member
    from job.compute.tuning.search import plan_search
    from job.config.sources import load_settings

    settings = load_settings(flags)
    configure_logging(settings.log_format)
    search = plan_search(settings, member, trial_folds)
    print_tuned(search, tune_member(search, trials, deadline, write))
