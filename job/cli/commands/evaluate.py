"""`hct-job evaluate`."""

import logging
import shlex
from collections.abc import Mapping
from typing import Any

import click

from hct.options import KindOptions
from job.cli.options import flags_of
from job.config.settings import Reading, Selecting, flag
from job.store.redaction import redact

log = logging.getLogger(__name__)


@click.command()
@click.option("--run", required=True, metavar="URL", help="A run's folder, or an output folder for its latest run.")
@click.option("--input", "source", required=True, metavar="URL", help="Patients, with features and outcomes.")
@click.option(
    "--output", required=True, metavar="URL", help="The evaluation: a report (.html), or its figures (.json)."
)
@flags_of(Selecting, KindOptions, Reading)
def evaluate(run: str, source: str, output: str, **flags: Any) -> None:
    """Validate a stored run on an external cohort. Needs no Ray."""
    from hct.cohort.parsing.columns import study_columns
    from job.cli.summary import print_validation
    from job.config.sources import from_flags
    from job.evaluating import ExternalEvaluation, evaluate_model, external_report
    from job.predicting import load_model
    from job.store import storage
    from job.store.destinations import check_output
    from job.store.runs import json_bytes
    from job.tables.reading import decode_table, fetch

    suffix = check_output(output, source, (".html", ".htm", ".json", ""))
    selecting, model = from_flags(Selecting, flags), load_model(run, **dict(from_flags(KindOptions, flags)))
    bundle, data = model.bundle, fetch(source)
    table = decode_table(data, storage.redact(source), study_columns(bundle.study), from_flags(Reading, flags).encoding)
    validation, landmarks = evaluate_model(model, table, selecting)
    if suffix in (".html", ".htm"):
        command = _command({"run": model.run, "input": source, "output": output, **flags})
        storage.write_bytes(output, external_report(model, validation, command, data))
    else:
        storage.write_bytes(output, json_bytes(ExternalEvaluation.of(validation, landmarks, bundle.synthetic)))
    print_validation(validation, bundle.synthetic)
    log.info("Wrote the evaluation to %s.", storage.redact(output))


def _command(given: Mapping[str, str | tuple[str, ...] | None]) -> str:
    """This command as it could be typed again, without any credentials that its URLs hold."""
    words = ["hct-job", "evaluate"]
    for key, values in given.items():
        for value in [values] if isinstance(values, str) else values or ():
            words += [flag(key), redact(value)]
    return shlex.join(words)
