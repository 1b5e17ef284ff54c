"""Which measured values matter."""

from collections.abc import Sequence

import numpy as np

from hct.report.layout import Part
from hct.report.tables import Column, Row, Table, number_cell
from hct.report.views import View
from hct.report.words import listed
from hct.results import Validation

NAMED = 4  # values, in the short section
CLEAR = 0.3  # a direction
NEGLIGIBLE = 0.1  # of the spread of the patients' risks


def values_in_words(view: View, landmarks: Sequence[Validation]) -> str:
    """By how far each moves the patients' risks, on average over the landmarks."""
    if view.study.measuring is None or not landmarks:
        return ""
    changes: dict[str, list[float]] = {}
    directions: dict[str, list[float]] = {}
    for importance in (importance for found in landmarks for importance in found.scores[0].values):
        changes.setdefault(importance.feature, []).append(importance.risk_change)
        directions.setdefault(importance.feature, []).append(importance.direction)
    means = {name: float(np.mean(found)) for name, found in changes.items()}
    titles = {value.name: value.title for value in view.study.measuring.values}
    for name, direction in directions.items():
        if abs(np.mean(direction)) > CLEAR:
            titles[name] = f"{'higher' if np.mean(direction) > 0 else 'lower'} {titles[name]}"
    ranked = [titles[name] for name in sorted(means, key=means.__getitem__, reverse=True) if means[name] >= NEGLIGIBLE]
    if not ranked:
        return "No measured value moves the risk much on its own."
    return f"On later days, the risk goes most with {listed(ranked[:NAMED])}."


def value_details(view: View, landmarks: Sequence[Validation]) -> list[Part]:
    if view.study.measuring is None:
        return []
    titles = {value.name: value.title for value in view.study.measuring.values}
    columns = (
        Column("Change in risk, in standard deviations", ("risk_change",)),
        Column("Concordance lost", ("concordance_drop",)),
    )
    tables = []
    for found in landmarks:
        if not view.concordance(found.scores[0].updated.overall):
            continue
        rows = [
            Row(
                titles[importance.feature],
                (number_cell(importance.risk_change, ".2f"), number_cell(importance.concordance_drop, ".3f")),
                (importance.feature,),
            )
            for importance in sorted(found.scores[0].values, key=lambda importance: -importance.risk_change)
        ]
        corner = Column(f"At {view.when(found.landmark.time)}", ("value",))
        context = (*view.context(), ("landmark", found.landmark.name))
        tables.append(Table(f"{view.prefix}measurements", corner, columns, rows, context=context))
    lead = (
        "What happens when the model does without one value, and has all the others. The change in risk is the mean "
        "for a patient, in standard deviations between patients. Related values stand in for each other, so each "
        "looks small."
    )
    return [Part(view.placed("Measured values"), lead, tables=tables)] if tables else []
