"""`hct-job predict`."""

import logging
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import click

from hct.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PROGRESS_ROWS = 200_000

log = logging.getLogger(__name__)


@click.command()
@click.option("--run", required=True, metavar="URL", help="A run's folder, or an output folder for its latest run.")
@click.option("--input", "source", required=True, metavar="URL", help="Patients, with the model's features.")
@click.option("--output", required=True, metavar="URL", help="The predictions: a .csv or .parquet file.")
@click.option("--explain", is_flag=True, help="Add each patient's five main drivers. For up to 2,000 patients.")
def predict(run: str, source: str, output: str, explain: bool) -> None:
    """Score new patients with a stored run. Needs no Ray."""
    from job.predicting import check_output, load_model
    from job.store import storage
    from job.tables.writing import SUFFIXES, write_frames

    suffix = PurePosixPath(output.partition("?")[0] if "://" in output else output).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"--output {storage.redact(output)} must end in {' or '.join(SUFFIXES)}.")
    check_output(output, source, run)
    model = load_model(run)
    done = 0

    def counted() -> Iterator["pd.DataFrame"]:
        nonlocal done
        for frame in model.predict_chunks(source, explain):
            yield frame
            done += len(frame)
            if done % PROGRESS_ROWS < len(frame) and done >= PROGRESS_ROWS:
                log.info("%s patients so far.", f"{done:,}")

    with storage.open_url(output, "wb") as file:
        write_frames(counted(), file, suffix)
    origin = " from a synthetic model" if model.bundle.synthetic else ""
    log.info("Wrote predictions%s for %s patients to %s.", origin, f"{done:,}", storage.redact(output))
