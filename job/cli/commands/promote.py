"""`hct-job promote`."""

import click


@click.command()
@click.option("--run", "url", required=True, metavar="URL", help="The folder of a complete run.")
def promote(url: str) -> None:
    """Make a complete run the latest: an override of a held run, or a rollback.

    The choice holds. Repeating the run that it replaced does not bring that one back.
    """
    from job.cli.terminal import say
    from job.store import promotion, storage

    before = promotion.promote(url).live
    output, run_id = storage.split(url)
    replaced = f", in place of {before.run.run_id}" if before and before.run.run_id != run_id else ""
    say(f"Run {run_id} is now the latest in {output}{replaced}.")
