"""`hct-job score`."""

import json
from typing import Any

import click

from hct.options import OutcomeOptions
from job.cli.options import flags_of
from job.config.settings import Reading


@click.command()
@click.option("--solution", required=True, metavar="URL", help="Patients with outcomes and groups.")
@click.option("--submission", required=True, metavar="URL", help="An ID and a prediction for each; higher is riskier.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@flags_of(OutcomeOptions, Reading)
def score(solution: str, submission: str, as_json: bool, **flags: Any) -> None:
    """Compute the competition's metric: the mean of the groups' concordances, less their standard deviation.

    Also gives the same with small groups pooled, which is the headline score of a run.
    """
    from hct.cohort.parsing import parse_scored
    from hct.cohort.parsing.columns import expected_columns
    from job.cli.scoring import print_score, score_submission
    from job.config.sources import from_flags
    from job.tables import read_table

    columns = from_flags(OutcomeOptions, flags)
    encoding = from_flags(Reading, flags).encoding
    tables = (
        read_table(solution, expected_columns(columns), encoding),
        read_table(submission, (columns.id_column or "ID", "prediction"), encoding),
    )
    result = score_submission(*parse_scored(*tables, columns))
    if as_json:
        click.echo(json.dumps(result.model_dump()))
    else:
        print_score(result)
