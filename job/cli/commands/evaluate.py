"""`hct-job evaluate`."""

import logging
from typing import Any

import click

from hct.options import KindOptions
from job.cli.options import command_line, flags_of
from job.config.settings import Evaluating, Measured, Reading

log = logging.getLogger(__name__)


@click.command()
@click.option("--run", required=True, metavar="URL", help="A run's folder, or an output folder for its latest run.")
@click.option("--input", "source", required=True, metavar="URL", help="Patients, with features and outcomes.")
@click.option(
    "--output", required=True, metavar="URL", help="The evaluation: a report (.html), or its figures (.json)."
)
@flags_of(Evaluating, Measured, KindOptions, Reading)
def evaluate(run: str, source: str, output: str, **flags: Any) -> None:
    """Validate a stored run on an external cohort. Needs no Ray."""
    from hct.results.validation import main_validation
    from job.cli.models import model_of
    from job.cli.summary import print_validation
    from job.config.sources import from_flags
    from job.evaluating import ExternalEvaluation, evaluate_model, external_report
    from job.store import storage
    from job.store.destinations import check_output
    from job.store.runs import SUMMARY, json_bytes
    from job.tables.reading import decode_table, fetch

    inputs = [source, flags["measurements"]]
    suffix = check_output(output, inputs, (".html", ".htm", ".json", ""))
    selecting = from_flags(Evaluating, flags)
    model = model_of(run, flags)
    bundle = model.bundle
    data = fetch(source)
    table = decode_table(data, storage.redact(source), bundle.study.columns, model.encoding)
    days = evaluate_model(model, table, selecting)
    validation = main_validation(days)
    command = command_line("evaluate", {"run": model.run, "input": source, "output": output, **flags})
    files = external_report(model, days, command, data)
    if validation.centres and suffix:
        centres = storage.join(storage.split(output)[0], f"{storage.split(output)[1][: -len(suffix)]}.centres.csv")
        check_output(centres, inputs, (".csv",))
        storage.write_bytes(centres, files["tables/centres.csv"])
        log.info("Wrote the centres to %s.", storage.redact(centres))
    if suffix.startswith(".htm"):
        storage.write_bytes(output, files["report.html"])
    else:
        storage.write_bytes(output, json_bytes(ExternalEvaluation.of(days, bundle.synthetic)))
    print_validation(validation, files[SUMMARY], bundle.synthetic)
    log.info("Wrote the evaluation to %s.", storage.redact(output))
