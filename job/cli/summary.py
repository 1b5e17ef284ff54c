"""What a complete run found, and where its files are."""

import click

from hct.results.scores import Scores
from job.cli.logs import json_line
from job.cli.progress import duration
from job.cli.terminal import number, say, show_table
from job.store.manifest import Manifest
from job.store.runs import MANIFEST, SCORES, read_output
from job.store.storage import redact


def print_result(url: str, manifest: Manifest, log_format: str) -> None:
    scores = Scores.model_validate_json(read_output(url, manifest, SCORES))
    label = " on synthetic patients" if scores.synthetic else ""
    headline = f"Score{label}: {number(scores.score)}"
    if log_format == "json":
        fields = scores.model_dump(include={"score", "concordance", "synthetic", "left_out", "unused_columns"})
        click.echo(json_line("info", headline, event="result", run_id=manifest.run_id, url=redact(url), **fields))
        return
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
            [name + " *" * group.pooled, group.patients, group.events, number(group.concordance)]
            for name, group in scores.groups.items()
        ],
    )
    if any(group.pooled for group in scores.groups.values()):
        say("* Too few events to stand alone in the score.")
    say(f"{headline} (cross-validated; concordance of all {scores.patients:,} patients: {number(scores.concordance)})")
    if outside := scores.outside_validation:
        score = number(outside.score.value if outside.score else None)
        say(f"Score on the test file's {outside.overall.patients:,} patients with outcomes: {score}")
    if scores.left_out:
        say(f"Rows left out for an unknown time or event: {scores.left_out:,}")
    if scores.unused_columns:
        say(f"Unused columns: {', '.join(scores.unused_columns)}")
    timing, fits = manifest.timing, manifest.fits
    took = duration(timing.startup + timing.fitting + timing.final)
    say(f"Took {took}: {fits.trained} fits trained, {fits.reused} reused.")
    names = {name.partition("/")[0] + "/" * ("/" in name) for name in (*manifest.files, MANIFEST)}
    say(f"Files in {url}")
    say(f"  {'  '.join(sorted(names))}")
