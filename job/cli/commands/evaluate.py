"""`hct-job evaluate`."""

import logging

import click

log = logging.getLogger(__name__)


@click.command()
@click.option("--run", required=True, metavar="URL", help="A run's folder, or an output folder for its latest run.")
@click.option("--input", "source", required=True, metavar="URL", help="Patients, with features and outcomes.")
@click.option("--output", required=True, metavar="URL", help="The evaluation, as a JSON file.")
def evaluate(run: str, source: str, output: str) -> None:
    """Evaluate a stored run on a later cohort. Needs no Ray."""
    from job.evaluating import evaluate_model, summary
    from job.predicting import check_output, load_model
    from job.store import storage
    from job.store.runs import json_bytes

    check_output(output, source, run)
    evaluation = evaluate_model(load_model(run), source)
    storage.write_bytes(output, json_bytes(evaluation))
    click.echo(summary(evaluation))
    log.info("Wrote the evaluation to %s.", storage.redact(output))
