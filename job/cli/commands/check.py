"""`hct-job check`."""

from typing import Any

import click

from job.cli.logs import configure_logging
from job.cli.options import Grouped, flags_of
from job.config.settings import Settings


@click.command(cls=Grouped)
@flags_of(Settings)
def check(**flags: Any) -> None:
    """Validate the settings and inputs of a run, and print its cohort and plan. Trains and writes nothing."""
    from job.cli.preview import print_plan
    from job.config.inputs import fetch_files
    from job.config.plan import make_plan
    from job.config.sources import load_settings
    from job.outputs import describe_start
    from job.pipeline import find_complete
    from job.store.publishing import check_owner

    settings = load_settings(flags)
    configure_logging(settings.log_format)
    files = fetch_files(settings)
    plan = make_plan(settings, files)
    complete = find_complete(settings, files, plan.run_id) is not None
    if not complete:
        check_owner(plan.url, describe_start(plan))
    print_plan(plan, complete)
