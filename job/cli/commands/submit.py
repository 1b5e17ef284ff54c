"""`hct-job submit`."""

from typing import Any

import click

from job.cli.logs import configure_logging, json_line
from job.cli.options import Grouped, flags_of
from job.config.settings import Settings


@click.command(cls=Grouped)
@click.option(
    "--address",
    metavar="URL",
    envvar=["HCT_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"],
    default="http://127.0.0.1:8265",
    show_default=True,
    help="The cluster's Jobs API. Its token comes from RAY_AUTH_TOKEN.",
)
@click.option("--no-wait", is_flag=True, help="Print the job's ID and return, leaving the job to run.")
@flags_of(Settings)
def submit(address: str, no_wait: bool, **flags: Any) -> None:
    """Send a run to a cluster through Ray's Jobs API, follow its log, and exit with its code.

    HCT_* variables and the --config file go along. Tables and credentials do not: the cluster's head reads the
    inputs and writes the output itself. Ctrl-C stops the job, and the same command resumes it.
    """
    from job.compute.entrypoint import entrypoint
    from job.compute.submitting import follow, submitted
    from job.config.sources import load_settings

    settings = load_settings(flags)
    configure_logging(settings.log_format)
    with submitted(address, entrypoint(flags, settings), settings.config) as job:
        if no_wait:
            click.echo(job.id)
            return
        raise click.exceptions.Exit(follow(job, _show_as_json if settings.log_format == "json" else click.echo))


def _show_as_json(line: str) -> None:
    """The job's own lines are JSON already, and those that Ray adds are not."""
    click.echo(line if line.startswith("{") else json_line("info", line))
