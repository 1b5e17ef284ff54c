"""The prognosis on later days."""

from collections.abc import Sequence

from hct.evaluation import Estimate, Performance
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
from hct.report.words import capital
from hct.results import Validation
from hct.results.scores import LandmarkScores

LANDMARKS_IN_BRIEF = 2


def landmark_parts(view: View, found: Sequence[Validation], outside: Sequence[Validation] = ()) -> list[Part]:
    """The short section, for the first cause."""
    if not found:
        return []
    rows = [
        Row(capital(view.when(one.landmark.time)), _gains(view, one.scores[0]), under=where * bool(outside))
        for where, some in (("External validation", outside), ("Cross-validation", found))
        for one in some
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
    has_events = any(one.name not in view.study.events for one in view.study.intermediate_events)
    lead = sentences(
        lead,
        has_events and "A patient who has had several events is in the row of each.",
        view.study.measuring and "Landmark Cox has each value's last result.",
        values_in_words(view, found),
    )
    is_graded = any(one.name.startswith("agvhd") and one.name[-1].isdigit() for one in view.study.history)
    note = "Acute GVHD is dated by its onset, and graded by its later maximum, which flatters the first weeks."
    tables = [
        gains,
        *(_histories(view, one, brief=True) for one in found[:LANDMARKS_IN_BRIEF] if one.horizons and has_events),
    ]
    return [Part(lead=lead, tables=tables, note=note if is_graded else "")]


def landmark_details(views: Sequence[View], found: Sequence[Validation]) -> list[Part]:
    return value_details(views[0], found) + [
        Part(
            view.titled(f"At {view.when(one.landmark.time)}") + ", in external validation" * bool(view.prefix),
            tables=[_models(view, one), *([_histories(view, one, brief=False)] if one.horizons else [])],
        )
        for view in views
        for one in found
    ]


def _gains(view: View, scores: LandmarkScores) -> list[Cell]:
    own = view.concordance(scores.updated.overall)
    rivals = [scores.day_0, scores.cox, scores.unmeasured] if view.study.measuring else [scores.day_0, scores.cox]
    gains = (rival.concordance_gain if own and rival else None for rival in rivals)
    return [
        count_cell(view.rule, scores.updated.overall.patients),
        estimate_cell(own),
        *(estimate_cell(one, "+.3f") for one in gains),
    ]


def _histories(view: View, found: Validation, brief: bool) -> Table:
    horizon, rows = found.horizons[-1], []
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
    corner, context = Column(f"History at {view.when(found.landmark.time)}", ("history",)), view.context(horizon)
    file = "" if brief else f"{view.prefix}histories"
    return Table(file, corner, columns, rows, context=(*context, ("landmark", found.landmark.name)))


def _models(view: View, found: Validation) -> Table:
    scores, horizon = found.scores[view.cause - 1], max(found.horizons, default=None)

    def row(model: str, name: str, own: Performance, gains: Sequence[Estimate | None] = ()) -> Row:
        at, concordance = view.calibration(own, horizon), view.concordance(own)
        cells = [
            count_cell(view.rule, own.patients),
            estimate_cell(concordance, ".3f", WITHHELD),
            brier_cell(view, concordance and own.integrated_brier, own.patients),
            estimate_cell(at.observed_over_expected if at else None, ".2f", WITHHELD),
            *(estimate_cell(concordance and gain, "+.3f") for gain in gains),
        ]
        return Row(name, [*cells, Cell(), Cell()][:6], (model, name), model)

    rows = []
    rivals = {"Day-0 model": scores.day_0, "Landmark Cox": scores.cox, "Without measurements": scores.unmeasured}
    for model, rival in (("Updated", None), *rivals.items()):
        if evaluation := rival.evaluation if rival else scores.updated if model == "Updated" else None:
            rows.append(
                row(
                    model,
                    view.everyone.name,
                    evaluation.overall,
                    (rival.concordance_gain, rival.brier_gain) if rival else (),
                )
            )
            rows += [row(model, *pair) for pair in named_groups(View(found, view.cause).groups, evaluation.groups)]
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
