"""`hct-job prune`."""

import click


@click.command()
@click.option("--output", required=True, metavar="URL", help="The folder of runs.")
@click.option("--keep", required=True, type=click.IntRange(min=1), metavar="N", help="How many runs to keep.")
@click.option("--dry-run", is_flag=True, help="Name the runs that would be deleted, and change nothing.")
def prune(output: str, keep: int, dry_run: bool) -> None:
    """Delete all but the N newest complete runs, and as many of those that have been the latest.

    The latest run and the one before it stay. So do recalibrations and their parents, unfinished runs, searches and
    files that hct-job did not write.
    """
    from job.cli.terminal import say
    from job.store import pruning

    count = 0
    for run_id in pruning.prune(output, keep, dry_run=dry_run):
        say(f"{'Would delete' if dry_run else 'Deleted'} {run_id}.")
        count += 1
    if not count:
        say("There is nothing to delete.")
