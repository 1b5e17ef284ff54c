"""How well the model ranks patients: overall, by group, by subgroup, and beside other models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hct.cohort import Study
from hct.cohort.spelling import capitalized
from hct.evaluation import Estimate, GroupPerformance, Performance
from hct.metrics import MIN_EVENTS
from hct.report.charts import Axis, Strip
from hct.report.layout import Part, sentences
from hct.report.tables import (
    WITHHELD,
    Cell,
    Column,
    Row,
    Table,
    absent,
    count_cell,
    estimate_cell,
    estimate_column,
    number_cell,
)
from hct.report.views import Subset, View
from hct.report.words import feature_title, number, with_interval

COX = "Penalized Cox model"
MAX_SUBGROUPS = 30
GROUPS_IN_BRIEF = 8
FINE_DIGITS = 1_000  # patients; among fewer, a third decimal could tell the number of events

Named = tuple[str, Performance]


def established_title(study: Study, name: str) -> str:
    return next(feature_title(score) for score in study.established if score.name == name)


def listed_groups(view: View) -> list[Named]:
    return [(view.everyone.name, view.evaluation.overall), *named_groups(view.groups, view.evaluation.groups)]


def brier_cell(view: View, brier: Estimate | None, patients: int) -> Cell:
    return estimate_cell(brier, ".3f" if view.rule.exact or patients >= FINE_DIGITS else ".2f")


def side_by_side(views: Mapping[str, View], file: str = "") -> Table:
    """One cause's concordance and calibration for each group, in several validations."""
    first = next(iter(views.values()))
    found = [dict(listed_groups(view)) for view in views.values()]
    largest = sorted(found[0], key=lambda name: -found[0][name].patients)[: None if file else 1 + GROUPS_IN_BRIEF]
    worst = first.evaluation.gap and first.groups[first.evaluation.gap.worst].name
    columns = []
    rows = []
    for heading in views:
        key = heading.lower().replace("-", "_")
        patients, concordance, ratio = (
            f"{heading}: {measure}" if len(views) > 1 else capitalized(measure)
            for measure in ("patients", "concordance", "observed over expected")
        )
        columns += [
            Column(patients, (f"{key}_patients",)),
            estimate_column(concordance, f"{key}_concordance"),
            estimate_column(ratio, f"{key}_observed_over_expected"),
        ]
    for name in (name for name in found[0] if name in largest or name == worst):
        cells = []
        for view, groups in zip(views.values(), found, strict=True):
            if name in groups:
                cells += _in_brief(view, groups[name], first.horizon)
            else:
                cells += [count_cell(view.rule, 0), Cell(), Cell()]
        rows.append(Row(name, cells, tag="lowest" if name == worst else "", total=name == first.everyone.name))
    return Table(file, Column(first.about or "Group", ("group",)), columns, rows, context=first.context())


def ranking_parts(views: Sequence[View]) -> list[Part]:
    parts = []
    for view in views:
        tables = [_ranking_table(view, listed_groups(view), "performance"), *_subgroup_tables(view)]
        parts.append(
            Part(view.placed(view.titled("Concordance")), _equity(view), tables=tables, note=_ranking_note(view))
        )
    return parts


def comparison_table(views: Sequence[View]) -> Table:
    columns = (
        estimate_column("Its concordance", "concordance"),
        estimate_column("Gain of this model", "gain"),
        Column("Patients without the score", ("without_score",)),
        estimate_column("Gain among the others", "gain_where_known"),
    )
    has_unknown = any(comparison.unknown for view in views for comparison in view.evaluation.comparisons.values())
    shown = [replace(column, on_page=has_unknown or at < 2) for at, column in enumerate(columns)]
    corner = Column("In external validation, against" if views[0].is_external else "Compared with", ("cause", "other"))
    return Table(f"{views[0].prefix}comparisons", corner, shown, [row for view in views for row in _comparisons(view)])


def named_groups(subsets: Mapping[str, Subset], found: Sequence[GroupPerformance]) -> list[Named]:
    by_name = {group.name: group for group in found}
    return [(subset.name, by_name[name]) for name, subset in subsets.items() if name in by_name]


def _in_brief(view: View, performance: Performance, horizon: float | None) -> list[Cell]:
    at = view.calibration(performance, horizon)
    return [
        count_cell(view.rule, performance.patients),
        estimate_cell(view.concordance(performance), ".3f", WITHHELD),
        estimate_cell(at.observed_over_expected if at else None, ".2f", WITHHELD) if horizon else Cell(),
    ]


def _comparisons(view: View) -> list[Row]:
    if view.concordance(view.evaluation.overall) is None:
        return []
    rows = []
    cause = view.cause_name
    for name, found in view.evaluation.comparisons.items():
        is_shown = view.rule.shows(len(view.cohort) - found.unknown)
        cells = [
            estimate_cell(found.concordance),
            estimate_cell(found.gain, "+.3f"),
            count_cell(view.rule, found.unknown),
        ]
        cells.append(estimate_cell(found.gain_where_known, "+.3f") if is_shown else absent(WITHHELD))
        is_chance = found.concordance and (found.concordance.low or 0) <= 0.5
        remark = "For this outcome the score is not shown to beat chance, so a gain over it proves little."
        rows.append(
            Row(
                established_title(view.study, name),
                cells,
                (cause, name),
                view.about,
                remark=remark if is_chance else "",
            )
        )
    if cox := view.evaluation.gain_over_cox:
        cells = [number_cell(cox.baseline_concordance), estimate_cell(cox.concordance, "+.3f"), Cell(), Cell()]
        rows.append(Row(COX, cells, (cause, COX), view.about))
    return rows


def _subgroup_tables(view: View) -> list[Table]:
    tables = []
    for feature in view.study.subgroups:
        if found := view.evaluation.subgroups.get(feature.name):
            order = feature.band_names or tuple(feature.labels.values())
            subsets = view.split(view.cohort.subgroups[feature.name], feature.title, order)
            largest = sorted(
                (group for group in found if view.rule.shows(group.patients)), key=lambda group: -group.patients
            )
            table = _ranking_table(view, named_groups(subsets, largest[:MAX_SUBGROUPS]), "subgroups")
            tables.append(
                replace(table, caption=feature_title(feature), context=(*table.context, ("column", feature.name)))
            )
    return tables


def _ranking_table(view: View, found: Sequence[Named], file: str) -> Table:
    estimates = [estimate for _, performance in found if (estimate := view.concordance(performance))]
    ends = [
        0.5,
        0.6,
        *(end for estimate in estimates for end in (estimate.value, estimate.low, estimate.high) if end is not None),
    ]
    axis = Axis.over(min(ends), max(ends), least_step=0.1)
    overall = view.concordance(view.evaluation.overall)

    def row(name: str, performance: Performance) -> Row:
        patients, concordance, ratio = _in_brief(view, performance, view.horizon)
        estimate = view.concordance(performance)
        is_few = performance.events < MIN_EVENTS
        strip = None
        if estimate:
            strip = Strip(axis, estimate, overall.value if overall else None, "hollow" if is_few else "point")
        cells = (
            Cell(strip=strip),
            concordance,
            patients,
            count_cell(view.rule, performance.events),
            estimate_cell(performance.uno_concordance) if estimate else absent(WITHHELD),
            brier_cell(view, performance.integrated_brier, performance.patients) if estimate else absent(WITHHELD),
            ratio,
        )
        return Row(name, cells, total=performance is view.evaluation.overall)

    when = view.when(view.horizon) if view.horizon else ""
    columns = (
        Column("", axis=axis),
        estimate_column("Concordance", "concordance"),
        Column("Patients", ("patients",)),
        Column("Events", ("events",)),
        estimate_column("Uno's concordance", "uno_concordance"),
        replace(estimate_column("Integrated Brier score", "integrated_brier"), on_page=bool(when)),
        replace(estimate_column(f"Observed over expected, {when}", "observed_over_expected"), on_page=bool(when)),
    )
    rows = [row(*pair) for pair in found]
    return Table(view.prefix + file, Column("Group", ("group",)), columns, rows, context=view.context())


def _equity(view: View) -> str:
    found = view.evaluation
    cox = view.evaluation.gain_over_cox
    if found.score is None or found.stratum_count < 2:
        return ""
    return sentences(
        "The equity score, the mean of the groups' concordances minus their standard deviation, is "
        f"{with_interval(found.score, '.4f')}.",
        any(group.pooled for group in found.groups) and f"Groups with under {MIN_EVENTS} events are pooled for it.",
        cox
        and cox.baseline_score is not None
        and f"The penalized Cox model scores {number(cox.baseline_score, '.4f')}.",
    )


def _ranking_note(view: View) -> str:
    span = view.evaluation.brier_span
    return sentences(
        f"The dashed line marks all patients. A group with under {MIN_EVENTS} events, or of unknown patients, is never "
        "named lowest. Uno's concordance corrects for censoring.",
        bool(view.study.causes) and "A patient who had a competing event counts as never having this one.",
        span
        and f"The integrated Brier score is the mean squared error of the probabilities up to {view.when(span[1])}.",
    )
