"""What raises the risk: effects on the model's predictions, hazard ratios, and feature importance."""

from collections.abc import Sequence

import numpy as np

from hct.cohort import Feature
from hct.cohort.parsing.spelling import means_unknown
from hct.evaluation import Estimate
from hct.inspection.effects import Effect, EffectPoint
from hct.inspection.hazard_ratios import HazardRatio, HazardRatios
from hct.inspection.importance import Importance
from hct.report.characteristics import feature_title
from hct.report.charts import Axis, Chart, Series, Strip
from hct.report.layout import Part, sentences
from hct.report.privacy import SMALLEST, WITHHELD, is_small
from hct.report.tables import Cell, Column, Row, Table, absent, number_cell
from hct.report.views import View
from hct.report.words import listed, number

CHARTED_FEATURES = 20

_EVENTS_PER_TERM = 10  # the usual rule of thumb for a Cox model


def effect_part(view: View, effects: Sequence[Effect]) -> Part:
    study, title = view.study, view.titled("Effects on the predicted risk")
    corner = Column("Feature", ("feature", "description", "level"))
    places = [study.horizon_times.index(time) for time in view.horizons]  # the main one first, beside its dots
    horizons = [study.horizons[at] for at in places]
    columns = [Column(f"Risk by {study.time_in_words(one.time)}", (f"risk_{one.name}",)) for one in horizons]
    if view.horizon is None or not effects:
        empty = Table("effects", corner, columns, (), context=view.context(), has_notes=False)
        return Part(title, "Effects need probabilities, and a feature with two common values.", tables=[empty])
    risks = [risk_at(view, point) for effect in effects for point in effect.points]
    axis = Axis.over(0, max(risks), f"Risk by {study.time_in_words(view.horizon)}", percent=True)
    rows, charts = [], []
    for effect in effects:
        name = feature_title(feature_named(view, effect.feature))
        for point in effect.points:
            strip = Strip(axis, Estimate(value=risk_at(view, point), low=None, high=None))
            cells = [Cell(strip=strip), *(number_cell(point.risks[view.cause - 1][at], ".1%") for at in places)]
            level = _marked(view, effect.feature, point.label)
            rows.append(Row(level, cells, (effect.feature, name, level), under=name))
        if effect.kind == "range":
            x, y = np.array([(point.value, risk_at(view, point)) for point in effect.points]).T
            charts.append(Chart(name, Axis.over(x[0], x[-1]), axis, [Series("points", x, y)]))
    lead = (
        f"The mean predicted risk of {view.event} in a sample of the patients, if each had this value and was "
        "otherwise unchanged. These are associations that the model has learned. They are not what changing a "
        f"treatment would do. The dots show the risk by {study.time_in_words(view.horizon)}."
    )
    table = Table("effects", corner, [Column("", axis=axis), *columns], rows, context=view.context(), has_notes=False)
    return Part(title, lead, charts=charts, tables=[table])


def hazard_ratio_parts(view: View, model: HazardRatios) -> list[Part]:
    shown = [ratio for one in model.features for ratio in one.ratios if not is_small(ratio.patients)]
    axis = Axis.of_ratios(ratio.hazard_ratio for ratio in shown if ratio.hazard_ratio)
    rows, tests = [], [Row("The whole model", (Cell(), _p_cell(model.proportional_p)), ("", "All"), total=True)]
    for one in model.features:
        feature = feature_named(view, one.feature)
        name = feature_title(feature)
        for ratio in one.ratios:
            level = _marked(view, one.feature, ratio.level) if _may_be_named(feature, ratio) else "A rare value"
            cells = (*_ratio_cells(ratio, axis), Cell(fields=(name,)))
            rows.append(Row(level, cells, (one.feature, level), name, remark=ratio.note))
        tests.append(Row(name, (_p_cell(one.p), _p_cell(one.proportional_p)), (one.feature, name)))
    columns = (
        Column("", axis=axis),
        Column("Hazard ratio", ("hazard_ratio", "low", "high")),
        Column("p", ("p",)),
        Column("", ("description",), on_page=False),
    )
    left_out = [feature_title(feature_named(view, name)) for name in model.left_out]
    lead = sentences(
        f"From one multivariable Cox model for {view.event}, without a penalty, on all patients of the cohort. Each "
        "ratio is adjusted for the other features in the table. Above 1, the event comes sooner than at the reference."
        if rows
        else "There are too few events to estimate a hazard ratio.",
        bool(view.study.causes) and "These are cause-specific ratios: competing events count as censoring.",
        model.clusters is not None and f"The intervals allow for clustering by {view.study.cluster_column}.",
        model.events < _EVENTS_PER_TERM * model.terms
        and f"With under {_EVENTS_PER_TERM} events for each ratio, the estimates are unsteady.",
        bool(left_out)
        and "There are more features than the model can hold. They were chosen by importance, and the intervals do not "
        f"allow for that choice. Left out: {listed(left_out, 10)}.",
    )
    ratios = Table("hazard_ratios", Column("Feature", ("feature", "level")), columns, rows, context=view.context())
    parts = [Part(view.titled("Hazard ratios"), lead, tables=[ratios])]
    if rows:
        columns_of_tests = (Column("p, no effect", ("p",)), Column("p, proportional hazards", ("proportional_p",)))
        corner = Column("Feature", ("feature", "description"))
        table = Table("proportional_hazards", corner, columns_of_tests, tests, context=view.context())
        parts.append(Part(view.titled("Test of proportional hazards"), _proportionality(view, model), tables=[table]))
    return parts


def importance_part(view: View, importances: Sequence[Importance]) -> Part:
    shown = importances[:CHARTED_FEATURES]
    drops = [one.concordance_drop or 0.0 for one in shown]
    axis, rows = Axis(min([0, *drops]), max([1e-3, *drops]), 0), []
    for one, drop in zip(shown, drops, strict=True):
        name = feature_title(feature_named(view, one.feature))
        bar = Cell(strip=Strip(axis, Estimate(value=drop, low=None, high=None), 0, "bar"))
        rows.append(Row(name, (bar, number_cell(one.concordance_drop, ".4f")), (one.feature, name)))
    lead = sentences(
        "The concordance that the model loses when one feature is shuffled among held-out patients. It shows what the "
        "model leans on, and not what causes an event. Related features share their credit, and values near 0 are "
        "noise.",
        len(shown) < len(importances) and f"These are the first {len(shown)} of {len(importances)} features.",
    )
    columns = (Column(""), Column("Concordance lost", ("concordance_drop",)))
    table = Table("importance", Column("Feature", ("feature", "description")), columns, rows, context=view.context())
    return Part(view.titled("Feature importance"), lead, tables=[table])


def feature_named(view: View, name: str) -> Feature:
    return next(feature for feature in view.study.features if feature.name == name)


def risk_at(view: View, point: EffectPoint) -> float:
    """At the main horizon."""
    return point.risks[view.cause - 1][view.study.horizon_times.index(view.horizons[0])]


def is_suspect(view: View, feature: str, level: str) -> bool:
    return any((one.column, one.code) == (feature, level) for one in view.cohort.suspect_codes)


def _marked(view: View, feature: str, level: str) -> str:
    return f"{level} (may mean unknown)" if is_suspect(view, feature, level) else level


def _may_be_named(feature: Feature, ratio: HazardRatio) -> bool:
    """A rare value could identify a patient, unless a dictionary lists it."""
    return ratio.patients >= SMALLEST or ratio.level in feature.labels.values() or means_unknown(ratio.level)


def _ratio_cells(ratio: HazardRatio, axis: Axis) -> tuple[Cell, Cell, Cell]:
    if ratio.reference:
        strip = Strip(axis, Estimate(value=1, low=None, high=None), 1, "hollow")
        return Cell(strip=strip), Cell("1", "(reference)", ("1",), reason="reference"), Cell()
    value, low, high = ratio.hazard_ratio, ratio.low, ratio.high
    if value is None or low is None or high is None:
        return Cell(), absent("not estimated"), Cell()
    if is_small(ratio.patients):
        return Cell(), absent(WITHHELD), Cell()
    decimals = 2 if high - low >= 0.03 else 3  # a quantity's ratio for one unit can be very near 1
    texts = [number(one, f".{decimals}f" if one >= 0.1 else ".2g") for one in (value, low, high)]
    cell = Cell(texts[0], f"({texts[1]} to {texts[2]})", tuple(f"{one:.6g}" for one in (value, low, high)))
    return Cell(strip=Strip(axis, Estimate(value=value, low=low, high=high), 1)), cell, _p_cell(ratio.p)


def _p_cell(p: float | None) -> Cell:
    return absent() if p is None else Cell("<0.001" if p < 0.001 else f"{p:.3f}", fields=(f"{p:.6g}",))


def _proportionality(view: View, model: HazardRatios) -> str:
    """A feature is named only if its test stands out among so many (Bonferroni)."""
    tested = {one.feature: one.proportional_p for one in model.features if one.proportional_p is not None}
    varying = [feature_title(feature_named(view, name)) for name, p in tested.items() if p < 0.05 / len(tested)]
    if varying:
        verdict = f"The effect changes over time for: {listed(varying, 10)}. Read those ratios as averages."
    elif model.proportional_p is None:
        verdict = "That could not be tested here."
    elif model.proportional_p < 0.05:
        verdict = "The whole model fails that test, though no single feature stands out. Read the ratios as averages."
    else:
        verdict = "The test finds no clear sign to the contrary."
    return f"A hazard ratio assumes that a feature's effect stays the same over time. {verdict}"
