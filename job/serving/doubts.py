"""What is unusual in an entry, and so may be a slip of the hand or a question that the model has hardly seen."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hct.bundle import Bundle
from hct.cohort import Patients
from hct.screening.cautions import Concern, Finding, Screening
from hct.screening.varying import unsupported
from job.serving.entries import NOT_SO_FAR, Entry
from job.serving.form import EventField, Form


def rare_values(bundle: Bundle, entry: Entry, patients: Patients, screening: Screening) -> Iterator[Finding]:
    """The entered values, and pairs of them, that few training patients had. Each is told once."""
    told = {frozenset(finding.columns) for finding in screening.reasons}
    for marginal in bundle.profile.marginals:
        values = {scenario.values.get(marginal.name) for scenario in entry.scenarios}
        if marginal.binned or values == {None}:
            continue
        is_compared = len(values) > 1
        for finding in unsupported(patients.columns, marginal.name, bundle.profile, bundle.recipe.gaps):
            if finding.concern is Concern.UNCHECKED_PAIRS and not is_compared:
                continue
            columns = frozenset(finding.columns)
            rows = finding.rows & [scenario.values.keys() >= columns for scenario in entry.scenarios]
            if (
                finding.concern is Concern.RARE and marginal.span
            ):  # the screening judges what lies beyond, such as next year
                rows &= patients.columns.numbers[marginal.name] <= marginal.span[1]
            if rows.any() and columns not in told:
                told.add(columns)
                yield replace(finding, rows=rows)


def unusual_onsets(form: Form, entry: Entry) -> Iterator[Finding]:
    """The events that began sooner or later than they did for nearly all training patients."""
    for event in form.events:
        reasons = [_unusual(form, event, scenario.onsets.get(event.event, NOT_SO_FAR)) for scenario in entry.scenarios]
        for reason in filter(None, reasons):
            yield Finding(np.array(reasons) == reason, reason)


def _unusual(form: Form, event: EventField, onset: float) -> str:
    if event.usual_onsets is None or onset == NOT_SO_FAR:
        return ""
    first, last = event.usual_onsets
    if first <= onset <= last:
        return ""
    return (
        f"{event.title} {form.day_in_words(onset)} is unusually {'early' if onset < first else 'late'}: in the model's "
        f"patients it nearly always began from {form.unit} {first:g} to {last:g}. Check the {form.unit}."
    )
