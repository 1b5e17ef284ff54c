"""What a complete run or an external validation found, for the terminal."""

import click

from hct.results import Validation
from hct.results.scores import Scores
from job.cli.logs import json_line
from job.cli.progress import duration
from job.cli.terminal import number, say, show_table
from job.store.manifest import Manifest
from job.store.runs import MANIFEST, SCORES, SUMMARY, read_output
from job.store.storage import join, redact


def print_result(url: str, manifest: Manifest, log_format: str, in_full: bool = False) -> None:
    """The report's first screen, the score, and where the report is. `in_full` adds the members and the groups."""
    scores = read_scores(url, manifest)
    label = " on synthetic patients" if scores.synthetic else ""
    first_cause = next((f" for {name}" for name in scores.causes), "")
    headline = f"Score{first_cause}{label}: {number(scores.score)}"
    if log_format == "json":
        fields = scores.model_dump(include={"score", "concordance", "synthetic", "left_out", "unused_columns"})
        click.echo(json_line("info", headline, event="result", run_id=manifest.run_id, url=redact(url), **fields))
        return
    if manifest.parent:
        say(f"A recalibration of {manifest.parent}.")
    if in_full:
        _print_tables(scores, manifest)
    for line in read_output(url, manifest, SUMMARY).decode().splitlines() if SUMMARY in manifest.files else ():
        say(line)
    say(f"{headline} (cross-validated; concordance of all {scores.patients:,} patients: {number(scores.concordance)})")
    if scores.left_out:
        say(f"Rows left out for an unknown time or event: {scores.left_out:,}")
    timing = manifest.timing
    fits = manifest.fits
    took = duration(timing.startup + timing.fitting + timing.final)
    say(f"Took {took}: {fits.trained} fits trained, {fits.reused} reused.")
    say(f"Report: {join(url, 'report.html')}")


def read_scores(url: str, manifest: Manifest) -> Scores:
    return Scores.model_validate_json(read_output(url, manifest, SCORES))


def _print_tables(scores: Scores, manifest: Manifest) -> None:
    show_table(
        ["Member", "Score alone", "Weight", "Fits", "Seconds"],
        [
            [name, number(member.score), number(member.weight, 2), member.fits, number(member.seconds, 1)]
            for name, member in scores.members.items()
        ],
    )
    show_table(
        ["Group", "Patients", "Events", "Concordance"],
        [
            [f"{name} *" if group.pooled else name, group.patients, group.events, number(group.concordance)]
            for name, group in scores.groups.items()
        ],
    )
    if any(group.pooled for group in scores.groups.values()):
        say("* Too few events to stand alone in the score.")
    if scores.causes:
        show_table(
            ["Cause", "Events", "Concordance", "Score"],
            [[name, one.events, number(one.concordance), number(one.score)] for name, one in scores.causes.items()],
        )
    if scores.outside_unanswered:
        say(f"Left out of the external validation, because the model has no answer: {scores.outside_unanswered:,}")
    if scores.unused_columns:
        say(f"Unused columns: {', '.join(scores.unused_columns)}")
    names = {"".join(path.partition("/")[:2]) for path in (*manifest.files, MANIFEST)}  # a folder keeps its slash
    say(f"Files: {'  '.join(sorted(names))}")


def print_validation(validation: Validation, first_screen: bytes, synthetic: bool) -> None:
    """The report's first screen, the score, and who was left out."""
    for line in first_screen.decode().splitlines():
        say(line)
    first_cause = next((f" for {name}" for name in validation.cohort.study.causes), "")
    label = " (synthetic model)" if synthetic else ""
    score = validation.evaluations[0].score
    say(f"Score{first_cause}{label}: {number(None if score is None else score.value)}")
    for step in validation.cohort.flow[1:]:
        say(f"Rows left out: {step.removed:,} ({step.reason})" if step.removed else step.in_words())
    if validation.unanswered:
        say(f"Patients left out: {validation.unanswered:,} (The model has no answer for them)")
