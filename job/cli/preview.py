"""A study, its cohort and a plan, in words: what `check` prints."""

from collections import Counter
from dataclasses import asdict

import click

from hct.cohort import Cohort, Feature, Study
from hct.cohort.measurements import Measuring, Tally
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.spelling import name_key
from hct.cohort.study import EventColumns, Source
from hct.results.validation import without_rare_names
from job.cli.logs import json_line
from job.cli.terminal import say, show_table
from job.config.plan import Plan
from job.store.storage import redact
from job.tables.redcap import MISSING_CODES

LABELS_SHOWN = 12
_SOURCES: dict[Source, str] = {
    "option": "settings",
    "dictionary": "dictionary",
    "convention": "convention",
    "values": "the values",
}


def print_plan(plan: Plan, complete: bool) -> None:
    settings = plan.settings
    cohort = plan.inputs.cohort
    fits = Counter(fit.key.member for fit in plan.fits)
    members = {fit.key.member: fit.member for fit in plan.fits}.values()
    if settings.log_format == "json":
        fields = {"event": "plan", "run_id": plan.run_id, "url": redact(plan.url), "complete": complete, "fits": fits}
        fields |= {"synthetic": cohort.synthetic, "patients": len(cohort), "left_out": cohort.left_out}
        fields |= {
            "unused_columns": cohort.unused_columns,
            "study": cohort.study.model_dump(mode="json"),
            "flow": [asdict(step) for step in cohort.flow],
            "unlisted_events": cohort.unlisted_events,
            "measurements": cohort.tally and asdict(cohort.tally),
            "suspect_codes": [asdict(code) for code in cohort.suspect_codes],
        }
        click.echo(json_line("info", cohort.in_words(), **fields))
        return
    say(f"Cohort: {cohort.in_words()}")
    _print_study(cohort)
    if cohort.tally and cohort.study.measuring:
        _print_measurements(cohort.tally, cohort.study.measuring)
    if (test := plan.inputs.test) is not None:
        say(f"Test: {len(test):,} patients, {'with' if plan.inputs.external else 'without'} outcomes.")
    groups = without_rare_names(cohort.patients.groups, cohort.study)
    patients = Counter(groups)
    events = Counter(groups[cohort.outcomes.event])
    show_table(["Group", "Patients", "Events"], [[name, patients[name], events[name]] for name in sorted(patients)])
    say(
        f"Plan: preset {settings.preset}, {plan.spec.folds} folds, {len(plan.fits)} fits, seed {settings.seed}, "
        f"combined by the {plan.spec.combiner}. "
        f"Horizons: {', '.join(horizon.name for horizon in cohort.study.horizons) or 'none'}."
    )
    for sentence in plan.spec.choice:
        say(sentence)
    show_table(
        ["Member", "Learner", "Target", "Device", "Threads", "Fits"],
        [
            [member.name, member.learner, member.target, member.device, member.threads, fits[member.name]]
            for member in members
        ],
        text_columns=4,
    )
    say(f"Run: {plan.url}" + (" (already complete)" if complete else ""))


def _print_study(cohort: Cohort) -> None:
    study = cohort.study
    if len(cohort.flow) > 1:
        steps = [[step.reason, step.removed or "", step.events or "", step.remaining] for step in cohort.flow]
        show_table(["Step", "Left out", "Events not counted", "Rows"], steps)
    say("Study, and where each fact comes from:")
    for name, value in _facts(cohort).items():
        if value:
            say(f"  {name}: {value}")
    say("Features:")
    for feature in study.features:
        say(f"  {_feature_line(feature, study)}")
    for kind in ("number", "label"):
        names = [feature.name for feature in study.features if feature.kind == kind]
        say(f"{kind.capitalize()}s: {', '.join(names) or 'none'}")
    if undeclared := [feature.name for feature in study.features if _may_be_a_code(feature, cohort)]:
        say(
            f"Not known to be quantities or codes: {', '.join(undeclared)}. A new patient with a value that training "
            "never saw gets no probability, unless you state the kind with --as-number, --as-label or --dictionary."
        )
    if cohort.suspect_codes:
        listed = ", ".join(
            f"{suspect.column}={suspect.code} ({suspect.patients:,} patients)" for suspect in cohort.suspect_codes
        )
        say(f"These look like codes for unknown, and were not declared with --missing or --dictionary: {listed}")
    if cohort.unlisted_events:
        say(f"These look like events, and are not in the history: {', '.join(cohort.unlisted_events)}")
    say(f"Unused columns: {', '.join(cohort.unused_columns) or 'none'}")


def _print_measurements(tally: Tally, measuring: Measuring) -> None:
    say(
        f"Measurements: {tally.rows:,} rows, with their times in {measuring.time_column}. Not used: "
        f"{tally.strangers:,} of patients who are not in the cohort, and {tally.untimed:,} without a time."
    )
    rows = [
        [value.name, ", ".join(value.labels) or "number", *asdict(tally.values[value.name]).values()]
        for value in measuring.values
    ]
    show_table(["Value", "Holds", "Patients", "Results", "Limits", "Repeats", "Blanks"], rows, text_columns=2)
    say("A limit such as <0.1 counts as 0.1, the repeats of one day as their mean, and a blank as not measured.")
    for name, reason in tally.left_out.items():
        say(f"{name} is no measured value, since {reason}.")


def _facts(cohort: Cohort) -> dict[str, str]:
    """By name; empty where a fact does not apply."""
    study = cohort.study
    events = Counter(cohort.outcomes.cause.tolist())
    dates = study.dates
    group = study.group_column
    has_columns = "event_column" in study.sources
    time = f"from {dates.start_column} to {dates.end_column}" if dates else study.time_column
    causes = {
        f"Cause {number}": f"{cause}, {events[number]:,} events of {study.cause_in_words(number)}"
        + _source(study, "causes")
        for number, cause in enumerate(study.causes, 1)
    }
    columns = {
        "Event column": study.event_column + _source(study, "event_column") + _unknown_codes(study, study.event_column),
        "Event codes": (_event_codes(study) if has_columns else "") + _source(study, "event_codes"),
    }
    return {
        "Outcome": (study.outcome_name or "not named; --outcome-name names it") + _source(study, "outcome_name"),
        "Time" if has_columns else "Follow-up": time
        + _source(study, "time_column")
        + _unknown_codes(study, study.time_column),
        "Order of dates": dates.order + _source(study, "dates") if dates and dates.order else "",
        "Unit": (study.time_unit or "not known; --time-unit states it") + _source(study, "time_unit"),
        "Horizons": (", ".join(map(study.time_in_words, study.horizon_times)) or "none") + _source(study, "horizons"),
        "Outcomes": "; ".join(f"{outcome.name} = {outcome.definition}" for outcome in study.outcomes),
        "Entry": study.condition,
        "Landmarks": ", ".join(study.time_in_words(landmark.time) for landmark in study.landmarks),
        **(columns if has_columns else {}),
        **{f"Event {event.name}": _event_line(event, cohort) for event in study.history if event.name.isidentifier()},
        "Time-dependent terms": ", ".join(study.time_dependent),
        **(causes or {"Competing events": "none" + _source(study, "causes")}),
        "Group": group + _source(study, "group_column") + _unknown_codes(study, group) if group else "none",
        "Folds by": study.cluster_column or "",
        "Compared with": "; ".join(_feature_line(feature, study) for feature in study.established),
        "Subgroups": ", ".join(feature.name for feature in study.subgroups),
    }


def _event_line(event: EventColumns, cohort: Cohort) -> str:
    recorded = cohort.patients.history.events[event.name]
    counts = (
        f"{recorded.is_dated.sum():,} patients, undated for {recorded.is_undated.sum():,}, "
        f"and unknown for {recorded.is_unknown.sum():,}"
    )
    return f"{counts}; from {' and '.join(event.columns)} [{_SOURCES[event.source]}]"


def _source(study: Study, fact: str) -> str:
    return f" [{_SOURCES[study.sources[fact]]}]" if fact in study.sources else ""


def _event_codes(study: Study) -> str:
    causes = zip(study.outcome_events, study.causes or ["an event"], strict=False)
    coded = [(event.codes, cause) for event, cause in causes if event.flag_column == study.event_column]
    meanings = dict.fromkeys(coded[0][0], "censoring")
    meanings |= {code: cause for codes, cause in coded for code, happened in codes.items() if happened}
    listed = "; ".join(f"{code} is {meaning}" for code, meaning in meanings.items())
    return listed or "1, yes or dead is an event; 0, no or alive is censoring"


def _feature_line(feature: Feature, study: Study) -> str:
    kind = "category" if feature.kind == "label" else "quantity" if feature.declared else "number"
    labels = [words if code == words.casefold() else f"{code}={words}" for code, words in feature.labels.items()]
    shown = ", ".join(labels[:LABELS_SHOWN]) + (", ..." if len(labels) > LABELS_SHOWN else "")
    return (
        f"{feature.name}{f' ({feature.description})' if feature.description else ''}: "
        f"{kind}{f' in {feature.unit}' if feature.unit and feature.kind == 'number' else ''} "
        f"[{_SOURCES[feature.source]}]{f'; {shown}' if shown else ''}{_unknown_codes(study, feature.name)}"
    )


def _unknown_codes(study: Study, column: str) -> str:
    codes = codes_for(study.missing, column)
    if sum(code in MISSING_CODES for code in codes) > len(MISSING_CODES) / 2:
        codes = (*(code for code in codes if code not in MISSING_CODES), "REDCap's missing data codes")
    return f"; unknown: {', '.join(codes)}{_source(study, f'missing.{name_key(column)}')}" if codes else ""


def _may_be_a_code(feature: Feature, cohort: Cohort) -> bool:
    return feature.kind == "number" and not feature.declared and cohort.patients.features[feature.name].nunique() > 2
