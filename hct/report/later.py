"""The prognosis on later days, and each centre against its expectation."""

from collections.abc import Sequence

import numpy as np

from hct.evaluation import Estimate, Performance
from hct.evaluation.centres import LEAST_COMPLETE, Centre, CentreComparison
from hct.report.charts import Axis, Chart, Series
from hct.report.layout import Part, sentences
from hct.report.performance import brier_cell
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
    text_cell,
)
from hct.report.views import View
from hct.report.words import capital, level_name
from hct.results import OnDay, Validation
from hct.results.scores import LandmarkScores

LANDMARKS_IN_BRIEF = 3
MOST_NAMED = 12  # centres in the short report


def landmark_parts(view: View, found: Sequence[Validation], outside: Sequence[Validation] = ()) -> list[Part]:
    """The short section, for the first cause."""
    if not found:
        return []
    rows = [
        Row(capital(view.when(one.landmark.time)), _gains(view, one.scores[0]), under=where * bool(outside))
        for where, some in (("External validation", outside), ("Cross-validation", found))
        for one in some
    ]
    headings = ("Patients", "Concordance", "Gain over the day-0 model", "Gain over landmark Cox")
    gains = Table("", Column("Predicted at"), [Column(heading) for heading in headings], rows)
    lead = (
        f"For patients who are still {view.study.at_risk_in_words} on a later day, the model also uses what has "
        f"happened by then. The risks are those of {view.event}, and times count from the transplant."
    )
    is_graded = any(one.name.startswith("agvhd") and one.name[-1].isdigit() for one in view.study.history)
    note = "Acute GVHD is dated by its onset, and graded by its later maximum, which flatters the first weeks."
    tables = [gains, *(_histories(view, one, brief=True) for one in found[:LANDMARKS_IN_BRIEF] if one.horizons)]
    return [Part(lead=lead, tables=tables, note=note * is_graded)]


def landmark_details(views: Sequence[View], found: Sequence[Validation]) -> list[Part]:
    return [
        Part(
            view.titled(f"At {view.when(one.landmark.time)}") + ", in external validation" * bool(view.prefix),
            tables=[_models(view, one), *([_histories(view, one, brief=False)] if one.horizons else [])],
        )
        for view in views
        for one in found
    ]


def centre_parts(view: View) -> list[Part]:
    found = next((one for one in view.validation.centres if one.horizon == view.horizon), None)
    if found is None:
        return []
    lead = sentences(
        f"Each centre's observed risk of {view.by(found.horizon)}, against what a model that never saw that centre "
        f"predicts for its patients. Of {found.judged:,} centres with a verdict, {found.flagged:,} lie outside their "
        f"limits. Chance alone would put about {found.by_chance:.1f} there.",
    )
    flagged = [one for one in found.centres if one.verdict not in (None, "as expected")]
    table = _centre_table(view, found, sorted(flagged, key=lambda one: -one.patients)[:MOST_NAMED], "")
    note = (
        f"A centre with under {LEAST_COMPLETE:.0%} of follow-up complete gets no verdict. Whatever the features miss "
        "of a centre's patients counts as its own doing. Verdicts rest on the exact counts."
    )
    return [Part(lead=lead, charts=[_funnel(view, found)], tables=[table], note=note)]


def centre_details(main: View, day: OnDay) -> list[Part]:
    """For the main outcome, and then for each other."""
    others = [(f"{main.prefix}{name}_centres", View(own, 1)) for name, own in day.outcomes.items()][1:]
    parts = []
    for file, view in [(f"{main.prefix}centres", main), *others]:
        title = sentences(others and f"Risk of {view.event}", main.prefix and "in external validation")
        tables = [_centre_table(view, one, one.centres, file) for one in view.validation.centres]
        parts += [Part(capital(title), tables=tables)] if tables else []
    return parts


def _gains(view: View, scores: LandmarkScores) -> list[Cell]:
    own = view.concordance(scores.updated.overall)
    gains = (rival.concordance_gain if own and rival else None for rival in (scores.day_0, scores.cox))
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
        cells = [count_cell(view.rule, history.patients), number_cell(predicted, view.percent)]
        rows.append(Row(history.name, [*cells, estimate_cell(at.observed if at else None, view.percent, WITHHELD)]))
    when = view.when(horizon)
    columns = (
        Column("Patients", ("patients",)),
        Column(f"Predicted by {when}", ("predicted",)),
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
    for model, rival in (("Updated", None), ("Day-0 model", scores.day_0), ("Landmark Cox", scores.cox)):
        if evaluation := rival.evaluation if rival else scores.updated if model == "Updated" else None:
            rows.append(
                row(
                    model,
                    view.everyone.name,
                    evaluation.overall,
                    (rival.concordance_gain, rival.brier_gain) if rival else (),
                )
            )
            groups = evaluation.groups if len(evaluation.groups) > 1 else ()
            rows += [row(model, level_name(one.name, view.study.group_title, view.study), one) for one in groups]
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


def _observed(view: View, centre: Centre) -> float | None:
    share = np.nan if centre.observed is None else float(view.rule.share(centre.observed, centre.patients))
    return None if np.isnan(share) else share


def _centre_table(view: View, found: CentreComparison, centres: Sequence[Centre], file: str) -> Table:
    rows = []
    for one in centres:
        limits = (one.expected, one.low, one.high) if view.rule.shows(one.patients) else (None,) * 3
        cells = [
            count_cell(view.rule, one.patients),
            text_cell(view.name_of(found.horizon)),
            *(number_cell(value, ".1%", WITHHELD) for value in (_observed(view, one), *limits)),
            text_cell(one.verdict or ""),
        ]
        rows.append(Row(one.name, cells, remark=one.note))
    headings = ("Patients", "Horizon", "Observed", "Expected", "Low", "High", "Verdict")
    columns = [Column(name, (name.lower(),), on_page=name != "Horizon") for name in headings]
    return Table(file, Column(f"Centre, by {view.when(found.horizon)}", ("centre",)), columns, rows)


def _funnel(view: View, found: CentreComparison) -> Chart:
    """Each centre has its own limits, since its patients' risks and follow-up are its own."""
    judged = sorted((one for one in found.centres if one.verdict), key=lambda one: one.effective_patients)
    sizes = np.array([float(f"{one.effective_patients:.2g}") for one in judged])
    sizes = np.maximum(view.rule.rounded(sizes), 1.0)
    observed, low, high = (
        np.array([np.nan if value is None else value - one.expected for one in judged for value in [part(one)]])
        for part in (lambda one: _observed(view, one), lambda one: one.low, lambda one: one.high)
    )
    reach = float(np.nanmax(np.abs([0.05, *observed, *low, *high])))
    series = [Series("guide", sizes, low, "95% limits"), Series("guide", sizes, high)]
    for style, verdict in enumerate(("as expected", "higher risk", "lower risk")):
        rows = np.array([one.verdict == verdict for one in judged], dtype=bool) & ~np.isnan(observed)
        series.append(Series("points", sizes[rows], observed[rows], capital(verdict) * bool(rows.any()), style))
    across = Axis.over(0, sizes.max(initial=10), "Patients, allowing for censoring")
    note = "A centre whose events are withheld is not drawn." * bool(np.isnan(observed).any())
    return Chart("Observed minus expected risk", across, Axis.over(-reach, reach, "", percent=True), series, note)
