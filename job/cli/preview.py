"""A cohort and a plan, in words."""

from collections import Counter

import click

from job.cli.logs import json_line
from job.cli.terminal import say, show_table
from job.config.plan import Plan
from job.store.storage import redact


def print_plan(plan: Plan, complete: bool) -> None:
    settings, cohort, test = plan.settings, plan.inputs.cohort, plan.inputs.test
    fits = Counter(fit.key.member for fit in plan.fits)
    if settings.log_format == "json":
        fields = {"event": "plan", "run_id": plan.run_id, "url": redact(plan.url), "complete": complete, "fits": fits}
        fields |= {"synthetic": cohort.synthetic, "patients": len(cohort), "left_out": cohort.left_out}
        click.echo(json_line("info", cohort.in_words(), **fields, unused_columns=cohort.unused_columns))
        return
    say(f"Cohort: {cohort.in_words()}")
    for kind in ("number", "label"):
        names = [feature.name for feature in cohort.study.features if feature.kind == kind]
        say(f"{kind.capitalize()}s: {', '.join(names) or 'none'}")
    say(f"Unused columns: {', '.join(cohort.unused_columns) or 'none'}")
    if test is not None:
        say(f"Test: {len(test):,} patients, {'with' if plan.inputs.external else 'without'} outcomes.")
    patients, events = Counter(cohort.patients.groups), Counter(cohort.patients.groups[cohort.outcomes.event])
    show_table(["Group", "Patients", "Events"], [[name, patients[name], events[name]] for name in sorted(patients)])
    say(
        f"Plan: preset {settings.preset}, {plan.spec.folds} folds, {len(plan.fits)} fits, seed {settings.seed}, "
        f"combined by the {plan.spec.combiner}. "
        f"Horizons: {', '.join(one.name for one in cohort.study.horizons) or 'none'}."
    )
    show_table(
        ["Member", "Learner", "Target", "Device", "Threads", "Fits"],
        [[one.name, one.learner, one.target, one.device, one.threads, fits[one.name]] for one in plan.spec.members],
        text_columns=4,
    )
    say(f"Run: {plan.url}" + (" (already complete)" if complete else ""))
