"""What a complete run or an external validation found, for the terminal."""

from collections.abc import Sequence

import click

from hct.evaluation import Estimate, Evaluation, Performance
from hct.results import OnDay
from hct.results.scores import CauseScores, Scores
from hct.results.validation import later_validations, main_validation
from job.cli.logs import json_line
from job.cli.progress import duration
from job.cli.terminal import number, say, show_table
from job.store.manifest import Manifest
from job.store.runs import MANIFEST, SCORES, SUMMARY, read_output
from job.store.storage import join, redact

ONE_STRATUM = "No two groups have enough events to be compared, so the score is just the concordance."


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
    timing, fits = manifest.timing, manifest.fits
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
            [name + " *" * group.pooled, group.patients, group.events, number(group.concordance)]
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
    if scores.cross_validation.stratum_count == 1:
        say(ONE_STRATUM)
    by_cause: dict[str, CauseScores | Scores] = {f" for {name}": one for name, one in scores.causes.items()}
    for name, one in (by_cause or {"": scores}).items():
        _say_gains(f"{name}, cross-validated", one.cross_validation)
        if external := one.outside_validation:
            patients = f"{external.overall.patients:,} patients with outcomes"
            say(f"Score{name} in external validation on {patients}: {_with_interval(external.score, 4)}")
            _say_gains(f"{name}, in external validation", external)
    if scores.outside_unanswered:
        say(f"Left out of the external validation, because the model has no answer: {scores.outside_unanswered:,}")
    if scores.unused_columns:
        say(f"Unused columns: {', '.join(scores.unused_columns)}")
    names = {name.partition("/")[0] + "/" * ("/" in name) for name in (*manifest.files, MANIFEST)}
    say(f"Files: {'  '.join(sorted(names))}")


def print_validation(days: Sequence[OnDay], synthetic: bool) -> None:
    """The headline figures with their 95% intervals, and who was left out."""
    validation = main_validation(days)
    study = validation.cohort.study
    if study.entry:
        say(f"Every figure holds {study.condition}.")
    for cause, evaluation in enumerate(validation.evaluations, start=1):
        name = f" for {study.cause_in_words(cause)}" if study.causes else ""
        say(f"Score{name}{' (synthetic model)' if synthetic else ''}: {_with_interval(evaluation.score)}")
        if evaluation.stratum_count == 1:
            say(ONE_STRATUM)
        say(_performance("Overall", evaluation.overall))
        for group in evaluation.groups if len(evaluation.groups) > 1 else ():
            say(_performance(f"  {group.name}", group))
        for column, groups in evaluation.subgroups.items():
            for group in groups:
                say(_performance(f"  {column} {group.name}", group))
        for at in evaluation.overall.horizons:
            when = study.time_in_words(at.horizon)
            say(f"Observed over expected risk at {when}: {_with_interval(at.observed_over_expected)}")
    for name, other in list(days[0].outcomes.items())[1:]:
        say(_performance(f"Outcome {name}", other.evaluations[0].overall))
    for scores in (one.scores[0] for one in later_validations(days)):
        say(_performance(f"At {study.time_in_words(scores.landmark.time)}, with the history", scores.updated.overall))
        say(f"  Gain over the day-0 model: {_with_interval(scores.day_0.concordance_gain)}")
    for centres in validation.centres:
        flagged = f"{centres.flagged} of {centres.judged} centres lie outside their limits"
        say(
            f"At {study.time_in_words(centres.horizon)}, {flagged}; chance alone would put {centres.by_chance:.1f} "
            "there."
        )
    for step in validation.cohort.flow[1:]:
        say(f"Rows left out: {step.removed:,} ({step.reason})" if step.removed else step.in_words())
    if validation.unanswered:
        say(f"Patients left out: {validation.unanswered:,} (The model has no answer for them)")


def _say_gains(where: str, evaluation: Evaluation) -> None:
    for name, comparison in evaluation.comparisons.items():
        say(f"Gain in concordance over {name}{where}: {_with_interval(comparison.gain)}")


def _performance(name: str, of: Performance) -> str:
    return f"{name}: {of.patients:,} patients, {of.events:,} events, concordance {_with_interval(of.concordance)}"


def _with_interval(estimate: Estimate | None, digits: int = 3) -> str:
    if estimate is None or estimate.low is None:
        return number(None if estimate is None else estimate.value, digits)
    return f"{number(estimate.value, digits)} ({number(estimate.low, digits)} to {number(estimate.high, digits)})"
