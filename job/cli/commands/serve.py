"""`hct-job serve`."""

from functools import partial
from typing import Any

import click

from hct.options import KindOptions
from job.cli.options import flags_of


@click.command()
@click.option(
    "--run", required=True, metavar="URL", help="A run's folder, or an output folder to follow its latest run."
)
@click.option(
    "--port", default=8000, show_default=True, type=click.IntRange(0, 65535), metavar="N", help="0 takes a free one."
)
@flags_of(KindOptions)
def serve(run: str, port: int, **flags: Any) -> None:
    """A calculator in the browser, on 127.0.0.1 only. POST /predict gives the same to programs.

    It stores and logs no patient's values. Ctrl-C ends it.
    """
    from job.config.sources import from_flags
    from job.predicting import load_model
    from job.serving.server import serve_run

    load = partial(load_model, **dict(from_flags(KindOptions, flags)))
    serve_run(run, load, port, lambda url: click.echo(f"The calculator is at {url}"))
