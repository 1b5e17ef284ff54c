"""The prognosis on later days."""

from collections.abc import Sequence

from hct.cohort.spelling import capitalized
from hct.evaluation import Evaluation, Performance
from hct.report.layout import Part, sentences
from hct.report.measurements import value_details, values_in_words
from hct.report.performance import brier_cell, named_groups
from hct.report.tables import (
    WITHHELD,
    Cell,
    Column,
    Row,
    Table,
    count_cell,
    estimate_cell,
    estimate_column,
    number_cell,
)
from hct.report.views import View
from hct.results import Validation
from hct.results.scores import LandmarkScores, Rival

LANDMARKS_IN_BRIEF = 2


def landmark_parts(view: View, found: Sequence[Validation], outside: Sequence[Validation] = ()) -> list[Part]:
    """The short section, for the first cause."""
    if not found:
        return []
    by_heading = {"External validation": outside, "Cross-validation": found} if outside else {"": found}
    rows = [
        Row(capitalized(view.when(validation.landmark.time)), _gains(view, validation.scores[0]), under=heading)
        for heading, validations in by_heading.items()
        for validation in validations
    ]
    headings = ["Patients", "Concordance", "Gain over the day-0 model", "Gain over landmark Cox"]
    if view.study.measuring:
        headings.append("Gain from the measurements")
    gains = Table("", Column("Predicted at"), [Column(heading) for heading in headings], rows)
    lead = (
        f"For patients who are still {view.study.at_risk_in_words} on a later day, the model also uses what has "
        f"{'happened and been measured' if view.study.measuring else 'happened'} by then. The risks are those of "
        f"{view.event}, and times count from the transplant."
    )
    has_events = _has_events(view)
    lead = sentences(
        lead,
        has_events and "A patient who has had several events is in the row of each.",
        view.study.measuring and "Landmark Cox has each value's last result.",
        values_in_words(view, found),
    )
    is_graded = any(event.name.startswith("agvhd") and event.name[-1].isdigit() for event in view.study.history)
    note = "Acute GVHD is dated by its onset, and graded by its later maximum, which flatters the first weeks."
    tables = [
        gains,
        *(
            _histories(view, validation, brief=True)
            for validation in found[:LANDMARKS_IN_BRIEF]
            if validation.horizons and has_events
        ),
    ]
    return [Part(lead=lead, tables=tables, note=note if is_graded else "")]


def landmark_details(views: Sequence[View], found: Sequence[Validation]) -> list[Part]:
    parts = value_details(views[0], found)
    for view in views:
        for validation in found:
            tables = [_models(view, validation)]
            if validation.horizons and _has_events(view):
                tables.append(_histories(view, validation, brief=False))
            title = view.titled(f"At {view.when(validation.landmark.time)}")
            parts.append(Part(view.placed(title), tables=tables))
    return parts


def _has_events(view: View) -> bool:
    """Whether any can come before the outcome."""
    return any(event.name not in view.study.events for event in view.study.intermediate_events)


def _gains(view: View, scores: LandmarkScores) -> list[Cell]:
    concordance = view.concordance(scores.updated.overall)
    rivals = [scores.day_0, scores.cox, scores.unmeasured] if view.study.measuring else [scores.day_0, scores.cox]
    gains = (rival.concordance_gain if concordance and rival else None for rival in rivals)
    return [
        count_cell(view.rule, scores.updated.overall.patients),
        estimate_cell(concordance),
        *(estimate_cell(gain, "+.3f") for gain in gains),
    ]


def _histories(view: View, found: Validation, brief: bool) -> Table:
    horizon = found.horizons[-1]
    rows = []
    for history in found.scores[view.cause - 1].histories:
        predicted = next((at.expected.value for at in history.horizons if at.horizon == horizon), None)
        at = view.calibration(history, horizon)
        predicted = predicted if view.rule.shows(history.patients) else None
        cells = [count_cell(view.rule, history.patients), number_cell(predicted, view.percent, WITHHELD)]
        rows.append(Row(history.name, [*cells, estimate_cell(at.observed if at else None, view.percent, WITHHELD)]))
    when = view.when(horizon)
    columns = (
        Column("Patients", ("patients",)),
        Column(f"Predicted risk by {when}", ("predicted",)),
        estimate_column("Observed", "observed"),
    )
    corner = Column(f"History at {view.when(found.landmark.time)}", ("history",))
    context = view.context(horizon)
    file = "" if brief else f"{view.prefix}histories"
    return Table(file, corner, columns, rows, context=(*context, ("landmark", found.landmark.name)))


def _models(view: View, found: Validation) -> Table:
    scores = found.scores[view.cause - 1]
    horizon = max(found.horizons, default=None)

    def row(model: str, name: str, performance: Performance, rival: Rival | None = None) -> Row:
        at = view.calibration(performance, horizon)
        concordance = view.concordance(performance)
        cells = [
            count_cell(view.rule, performance.patients),
            estimate_cell(concordance, ".3f", WITHHELD),
            brier_cell(view, concordance and performance.integrated_brier, performance.patients),
            estimate_cell(at.observed_over_expected if at else None, ".2f", WITHHELD),
        ]
        if rival:
            cells += [
                estimate_cell(concordance and gain, "+.3f") for gain in (rival.concordance_gain, rival.brier_gain)
            ]
        else:
            cells += [Cell(), Cell()]
        return Row(name, cells, (model, name), model)

    def rows_of(model: str, evaluation: Evaluation, rival: Rival | None = None) -> list[Row]:
        groups = named_groups(View(found, view.cause).groups, evaluation.groups)
        return [row(model, view.everyone.name, evaluation.overall, rival), *(row(model, *group) for group in groups)]

    rows = rows_of("Updated", scores.updated)
    rivals = {"Day-0 model": scores.day_0, "Landmark Cox": scores.cox, "Without measurements": scores.unmeasured}
    for model, rival in rivals.items():
        if rival:
            rows += rows_of(model, rival.evaluation, rival)
    columns = (
        Column("Patients", ("patients",)),
        estimate_column("Concordance", "concordance"),
        estimate_column("Integrated Brier score", "integrated_brier"),
        estimate_column(
            f"Observed over expected{f', {view.when(horizon)}' if horizon else ''}", "observed_over_expected"
        ),
        estimate_column("The update's gain in concordance", "gain"),
        estimate_column("Its fall in Brier score", "brier_gain"),
    )
    context = (*view.context(), ("landmark", found.landmark.name))
    return Table(f"{view.prefix}landmarks", Column("Model", ("model", "group")), columns, rows, context=context)
