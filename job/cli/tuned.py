"""What `tune` prints at the end."""

import json

import click

from job.cli.logs import json_line
from job.cli.terminal import say, show_table
from job.compute.tuning.pipeline import Tuned
from job.compute.tuning.search import Search
from job.store.redaction import redact

WARNING = (
    "The gain is optimistic: the best trial was picked on the folds that scored it. "
    "Confirm it on another split, with another --seed or --fold-file."
)


def print_tuned(search: Search, tuned: Tuned) -> None:
    start, best = tuned.start, tuned.best
    assert start.score is not None and best.score is not None
    objective = search.objective
    gain = objective.gain(start.score, best.score)
    label = " on synthetic patients" if search.plan.inputs.cohort.synthetic else ""
    headline = (
        f"{objective.name.capitalize()}{label}: {start.score:.5f} before, {best.score:.5f} "
        f"after {tuned.trial_count} trials, a gain of {gain:.5f}."
    )
    if search.plan.settings.log_format == "json":
        scores = {"objective": objective.name, "before": start.score, "after": best.score, "gain": gain}
        found = {
            "member": best.member.name,
            "params": best.member.params,
            "trials": tuned.trial_count,
            "url": redact(tuned.url),
        }
        click.echo(json_line("info", headline, event="result", warning=WARNING, **scores, **found))
        return
    if best is not start:
        before, after = (trial.member.spelled_out().params for trial in (start, best))
        rows = [[name, json.dumps(before[name]), json.dumps(value)] for name, value in after.items()]
        rows.append(["(seconds of fitting)", f"{start.seconds:.1f}", f"{best.seconds:.1f}"])
        show_table([search.member.name, "Before", "After"], rows)
    say(headline)
    say("No trial beat the current parameters." if best is start else WARNING)
    say(f"Configuration for `hct-job run --config`: {tuned.url}")
