"""`hct-job predict`."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from hct.options import KindOptions
from job.cli.options import flags_of
from job.config.settings import Measured, Reading

if TYPE_CHECKING:
    import pandas as pd

PROGRESS_ROWS = 200_000

log = logging.getLogger(__name__)


@click.command()
@click.option("--run", required=True, metavar="URL", help="A run's folder, or an output folder for its latest run.")
@click.option("--input", "source", required=True, metavar="URL", help="Patients, with the model's features.")
@click.option("--output", required=True, metavar="URL", help="The predictions: a .csv or .parquet file.")
@click.option("--explain", is_flag=True, help="Add each patient's five main drivers. For up to 2,000 patients.")
@click.option(
    "--vary", metavar="COLUMN", help="Each patient under each category of this feature. Association, not cause."
)
@click.option("--horizons", metavar="1y,3y", help="Other horizons than the run's. They count from the transplant.")
@click.option("--at", metavar="150d", help="For patients who are free of the outcome on this day, given their history.")
@click.option("--at-column", metavar="COLUMN", help="The same, each patient at a time of their own.")
@flags_of(Measured, KindOptions, Reading)
def predict(run: str, source: str, output: str, explain: bool, vary: str | None, **flags: Any) -> None:
    """Score new patients with a stored run. Needs no Ray."""
    from job.cli.models import model_of
    from job.store import storage
    from job.store.destinations import check_output
    from job.tables.writing import SUFFIXES, write_frames

    suffix = check_output(output, [source, flags["measurements"]], SUFFIXES)
    model = model_of(run, flags).told(**{key: flags[key] for key in ("horizons", "at", "at_column")})
    done = 0
    noun = "patients" if vary is None else "pairs of a patient and a category"

    def counted() -> Iterator["pd.DataFrame"]:
        nonlocal done
        for frame in model.predict_chunks(source, explain, vary=vary):
            yield frame
            done += len(frame)
            if done % PROGRESS_ROWS < len(frame) and done >= PROGRESS_ROWS:
                log.info("%s %s so far.", f"{done:,}", noun)

    with storage.open_url(output, "wb") as file:
        write_frames(counted(), file, suffix)
    origin = " from a synthetic model" if model.bundle.synthetic else ""
    whom = "1 patient" if done == 1 else f"{done:,} {noun}"
    log.info("Wrote predictions%s for %s to %s.", origin, whom, storage.redact(output))
