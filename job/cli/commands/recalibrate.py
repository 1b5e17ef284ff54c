"""`hct-job recalibrate`."""

from typing import Any

import click

from hct.options import KindOptions
from job.cli.options import command_line, flags_of
from job.config.settings import Measured, Recalibrating


@click.command()
@click.option("--run", required=True, metavar="URL", help="A run's folder, or an output folder for its latest run.")
@click.option("--input", "source", required=True, metavar="URL", help="Other patients, with features and outcomes.")
@click.option("--output", required=True, metavar="URL", help="The folder of runs, for the new one.")
@flags_of(Recalibrating, Measured, KindOptions)
def recalibrate(run: str, source: str, output: str, **flags: Any) -> None:
    """Fit a stored run's probabilities to a local or recent cohort, as a new run. Needs no Ray.

    Without a model of the whole course, the order of the patients stays as it is. The new run becomes the latest only
    in a folder that has none.
    """
    from job.cli.models import model_of
    from job.cli.summary import print_result
    from job.config.sources import from_flags
    from job.recalibrating import recalibrate_run

    asked = from_flags(Recalibrating, flags)
    model = model_of(run, flags)
    command = command_line("recalibrate", {"run": model.run, "input": source, "output": output, **flags})
    print_result(*recalibrate_run(model, source, output, asked, command), "text")
