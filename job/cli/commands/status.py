"""`hct-job status`."""

import json

import click


@click.command()
@click.option("--run", "url", required=True, metavar="URL", help="A run's folder, or an output folder.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each run.")
def status(url: str, as_json: bool) -> None:
    """Show the progress or the result of a run.

    For an output folder: its latest run, since when and why, and any runs that are unfinished or newer.
    """
    from job.cli.standing import print_statuses
    from job.store.status import find_statuses

    statuses = find_statuses(url)
    if not as_json:
        print_statuses(statuses)
        return
    for found in statuses:
        click.echo(json.dumps(found.model_dump(mode="json", exclude={"url", "manifest"})))
