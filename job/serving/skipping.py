"""The model's answer where fields were skipped.

A blank in a table is the registry's blank, and the model has learned how such patients fare. A skipped field only means
that the user does not know. So the answer is averaged over the values that the training patients were known to have.
The bundle holds each column's distribution and no patient's row, so each field is averaged on its own. It also lists
the pairs of values that training hardly ever had, and a value that makes such a pair with an entered one is left out.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from hct.arrays import Bools, Floats
from hct.bundle import Answers, Bundle
from hct.cohort import Feature, Patients
from hct.cohort.spelling import means_unknown
from hct.inspection.explain import explain
from hct.members.averaging import Unknown, replaced
from hct.screening.cautions import Concern
from hct.screening.drift import Marginal
from hct.screening.varying import HARDLY_ANY
from job.serving.relations import Relations


@dataclass(frozen=True)
class Skipped:
    """What becomes of some patients' blank fields."""

    averaged: list[Unknown]
    inapplicable: dict[str, Bools]  # by column, the patients who keep the blank: a sibling has no unrelated donor's age


def skipped_of(bundle: Bundle, relations: Relations, patients: Patients) -> Skipped:
    """The patients are the few scenarios of one entry."""
    marginals = {marginal.name: marginal for marginal in bundle.profile.marginals}
    cells = {name: marginal.cells(patients.columns) for name, marginal in marginals.items()}
    is_blank = {name: cells[name] == len(marginal.shares) - 1 for name, marginal in marginals.items()}

    averaged = []
    inapplicable = {}
    for feature in bundle.study.features:
        name = feature.name
        marginal = marginals[name]
        if not is_blank[name].any() or not (known := _known_shares(bundle, feature, marginal)).any():
            continue
        weights = np.zeros((len(patients), len(known)))
        for row in np.flatnonzero(is_blank[name]):
            related = relations.get(name, {}).items()
            given = [chances[cells[other][row]] for other, chances in related if not is_blank[other][row]]
            weights[row] = _weights(marginal, known, given)
        inapplicable[name] = is_blank[name] & ~weights.any(axis=1)
        for shares in map(np.array, dict.fromkeys(map(tuple, weights[weights.any(axis=1)]))):
            rows = (weights == shares).all(axis=1)
            values = tuple(np.compress(shares > 0, marginal.labels or marginal.numbers).tolist())
            averaged.append(Unknown(name, rows, values, shares[shares > 0] / shares.sum()))
    return Skipped(averaged, inapplicable)


def answer_skipping(bundle: Bundle, patients: Patients, times: Floats, skipped: Skipped) -> Answers:
    """As `Bundle.answer`, but the blanks are averaged over, and no patient is refused for having many."""
    screening = bundle.screen(patients)
    is_settled = defaultdict(lambda: np.zeros(len(patients), dtype=bool), skipped.inapplicable)
    for one in skipped.averaged:
        is_settled[one.column] = is_settled[one.column] | one.rows
    unusable = [replace(one, rows=one.rows & ~is_settled[one.column]) for one in screening.unknown]
    unknown = (*skipped.averaged, *(one for one in unusable if one.rows.any()))
    findings = tuple(finding for finding in screening.findings if finding.concern is not Concern.BLANK)
    screening = replace(screening, unknown=unknown, findings=findings)
    return Answers(bundle.recipe, patients.ids, screening, bundle.forecast(patients, times, screening))


def effects_skipping(bundle: Bundle, patient: Patients, events: Collection[str], skipped: Skipped) -> dict[str, float]:
    """How far each entered feature, measured value and event moves one patient's risk, as in `predict --explain`.

    A skipped field is held at its commonest value, so it has no effect of its own.
    """
    followed = tuple(event.name for event in bundle.events) if patient.day is not None else ()

    def risks(mixed: Patients) -> Floats:
        held = {
            unknown.column: replaced(
                mixed.features[unknown.column], unknown.values, np.full(len(mixed), unknown.shares.argmax())
            )
            for unknown in skipped.averaged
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


def _known_shares(bundle: Bundle, feature: Feature, marginal: Marginal) -> Floats:
    """A level such as "Not reported", or a code such as 99, is the registry's blank by another name, and gets none."""
    words = [feature.in_words(value) for value in marginal.labels or marginal.numbers]
    is_unknown = [means_unknown(one) or (feature.name, one) in bundle.recipe.suspect_codes for one in words]
    return np.where(is_unknown, 0, marginal.shares[:-2])


def _weights(marginal: Marginal, known: Floats, given: Sequence[Floats]) -> Floats:
    """Of a skipped field's values for one patient; all 0 if it stays blank.

    `given` has the chances of the field's cells given each entered value. Entered fields often say the same thing, so
    their evidence is not multiplied: each value is held down by the field that speaks most against it.
    """
    support = np.ones_like(known)
    for chances in given:
        recorded = chances[:-2]
        if recorded[known > 0].sum() <= HARDLY_ANY * known.sum():  # such patients had no known value
            return recorded if recorded.sum() > chances[-1] else np.zeros_like(known)  # "Not reported", or a blank
        ratios = np.divide(recorded, known, out=np.zeros_like(known), where=known > 0)
        support = np.minimum(support, ratios / ratios.max())
    return known * support if support[known > 0].any() else known  # entries that contradict each other tell nothing
