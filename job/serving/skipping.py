"""The model's answer where fields were skipped.

A blank in a table is the registry's blank, and the model has learned how such patients fare. A skipped field only means
that the user does not know. So the answer is averaged over the values that the training patients were known to have.
The bundle holds each column's distribution and no patient's row, so each field is averaged on its own.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from hct.arrays import Floats
from hct.bundle import Answers, Bundle
from hct.cohort import Patients
from hct.cohort.spelling import means_unknown
from hct.inspection.explain import explain
from hct.members.averaging import Unknown, replaced
from hct.screening.cautions import Concern


def answer_skipping(bundle: Bundle, patients: Patients, times: Floats) -> Answers:
    """As `Bundle.answer`, but every blank is averaged over, and no patient is refused for having many."""
    screening = bundle.screen(patients)
    unknown = {unusable.column: unusable for unusable in screening.unknown}
    for skipped in _skipped(bundle, patients):
        rows = skipped.rows
        if skipped.column in unknown:
            rows = rows | unknown[skipped.column].rows
        unknown[skipped.column] = replace(skipped, rows=rows)
    findings = tuple(finding for finding in screening.findings if finding.concern is not Concern.BLANK)
    screening = replace(screening, unknown=tuple(unknown.values()), findings=findings)
    return Answers(bundle.recipe, patients.ids, screening, bundle.forecast(patients, times, screening))


def effects_skipping(bundle: Bundle, patient: Patients, events: Collection[str]) -> dict[str, float]:
    """How far each entered feature, measured value and event moves one patient's risk, as in `predict --explain`.

    A skipped field is held at its commonest value, so it has no effect of its own.
    """
    skipped = _skipped(bundle, patient)
    followed = tuple(event.name for event in bundle.events) if patient.day is not None else ()

    def risks(mixed: Patients) -> Floats:
        held = {
            unknown.column: replaced(
                mixed.features[unknown.column], unknown.values, np.full(len(mixed), unknown.shares.argmax())
            )
            for unknown in skipped
        }
        return bundle.forecast(replace(mixed, features=mixed.features.assign(**held)), np.empty(0)).risks

    without_group = replace(patient, groups=np.array([""], dtype=object))
    effects = explain(risks, without_group, bundle.profile, followed).effects[0, :, 0].tolist()
    measured = bundle.study.measuring.names if bundle.study.measuring else ()
    names = [*patient.features.columns, *followed, *measured]
    entered = {*patient.features.dropna(axis="columns").columns, *events}
    if patient.measurements is not None:
        entered.update(compress(measured, ~patient.measurements.is_withheld[0]))
    return {name: effect for name, effect in zip(names, effects, strict=True) if name in entered}


def _skipped(bundle: Bundle, patients: Patients) -> list[Unknown]:
    """A level such as "Not reported" is the registry's blank by another name, and gets no weight."""
    skipped = []
    for feature, marginal in zip(bundle.study.features, bundle.profile.marginals, strict=True):
        is_blank = marginal.cells(patients.columns) == len(marginal.shares) - 1
        if not is_blank.any():
            continue
        values = marginal.labels or marginal.numbers
        is_known = [not means_unknown(feature.in_words(value)) for value in values]
        shares = np.where(is_known, marginal.shares[:-2], 0)
        if shares.any():
            skipped.append(Unknown(marginal.name, is_blank, values, shares / shares.sum()))
    return skipped
