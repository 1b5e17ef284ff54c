"""What raises the risk: effects on the model's predictions, hazard ratios, and feature importance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from hct.cohort import Feature
from hct.cohort.conventions import trait
from hct.cohort.spelling import capitalized, means_unknown
from hct.evaluation import Estimate
from hct.inspection.effects import FEATURES, Effect, EffectPoint
from hct.inspection.hazard_ratios import HazardRatio, HazardRatios
from hct.inspection.importance import Importance
from hct.report.charts import Axis, Strip
from hct.report.layout import Part, sentences
from hct.report.tables import WITHHELD, Cell, Column, Row, Table, absent, count_cell, number_cell, p_cell
from hct.report.views import View
from hct.report.words import feature_title, in_a_sentence, listed, number

CHARTED_FEATURES = 20
FEATURES_IN_BRIEF = 5

_EVENTS_PER_TERM = 10  # the usual rule of thumb for a Cox model
_IMPRECISE = "imprecise"
_AS_IN_R = "The test is that of R's cox.zph, without any category that has no event or no finite estimate."
_ASSOCIATION = "These are associations that the model has learned, and not what changing a treatment would do."


@dataclass(frozen=True)
class Contrast:
    """Two values of a feature, the one of higher risk first."""

    feature: Feature
    levels: tuple[str, ...]  # as in "at 60 years" or "with a sibling"
    risks: tuple[float, ...]
    beyond_noise: float  # what is left of their difference after half the width of its interval

    @property
    def rank(self) -> float:
        """The larger difference comes first, and one that could be noise after all that are clear."""
        difference = self.risks[0] - self.risks[1]
        return difference if self.beyond_noise > 0 else self.beyond_noise / difference


def largest_contrasts(view: View, effects: Sequence[Effect]) -> list[Contrast]:
    """Each feature's pair of known values that differ most, by `Contrast.rank`."""
    found = []
    for effect in effects if view.horizon is not None else ():
        feature = feature_named(view, effect.feature)
        known = [
            (_level_in_words(feature, point.label), risk)
            for point in effect.points
            if (risk := _risk(view, point)).low is not None
            and not (means_unknown(point.label) or _is_suspect(view, feature.name, point.label))
        ]
        pairs = [
            Contrast(feature, (first, second), (high.value, low.value), high.value - low.value - _noise(high, low))
            for (first, high), (second, low) in permutations(known, 2)
            if high.value > low.value
        ]
        if pairs:
            found.append(max(pairs, key=lambda contrast: contrast.rank))
    return sorted(found, key=lambda contrast: -contrast.rank)


def contrast_parts(views: Sequence[View], effects: Sequence[Effect]) -> list[Part]:
    tables = []
    for view in views[:2]:
        rows = [
            Row(
                feature_title(contrast.feature),
                [
                    Cell(number(risk, view.percent), level)
                    for risk, level in zip(contrast.risks, contrast.levels, strict=True)
                ],
                tag="could be noise" if contrast.beyond_noise <= 0 else "",
            )
            for contrast in largest_contrasts(view, effects)[:FEATURES_IN_BRIEF]
        ]
        if rows and view.horizon is not None:
            tables.append(
                Table("", Column(f"Risk of {view.by(view.horizon)}"), (Column("Higher"), Column("Lower")), rows)
            )
    lead = sentences(
        "The features whose values make the largest clear difference in predicted risk, other things equal.",
        len(views[0].study.features) > FEATURES and f"The {FEATURES} that the model leans on most were tried.",
        _ASSOCIATION,
    )
    return [Part(lead=lead if tables else "No feature has two common values with a probability.", tables=tables)]


def effect_part(view: View, effects: Sequence[Effect]) -> Part:
    study = view.study
    rows = []
    columns = [Column(f"Risk by {view.when(horizon.time)}", (f"risk_{horizon.name}",)) for horizon in study.horizons]
    estimates = [_risk(view, point) for effect in effects for point in effect.points]
    ends = [estimate.high or estimate.value for estimate in estimates]
    axis = Axis.over(0, max(ends, default=1), percent=True)
    places = {contrast.feature.name: place for place, contrast in enumerate(largest_contrasts(view, effects))}
    effects = sorted(effects, key=lambda effect: places.get(effect.feature, len(places)))
    for effect in effects:
        name = feature_title(feature_named(view, effect.feature))
        for point in effect.points:
            estimate = _risk(view, point)
            level = _marked(view, effect.feature, point.label)
            if effect.kind == "range":  # its patients are those who are nearest to it
                level = f"Around {level}"
            cells = [
                Cell(strip=Strip(axis, estimate)),
                *(number_cell(risk, view.percent, _IMPRECISE) for risk in point.risks[view.cause - 1]),
            ]
            ends_shown = Cell(
                fields=tuple("" if end is None else f"{end:.2f}" for end in (estimate.low, estimate.high))
            )
            rows.append(
                Row(
                    level,
                    [*cells, count_cell(view.rule, point.patients), ends_shown],
                    (effect.feature, name, level),
                    name,
                )
            )
    lead = sentences(
        f"Accumulated local effects on the predicted risk of {view.event}: only patients who have a value are asked "
        f"what a step away from it would change. {_ASSOCIATION}",
        view.horizon and f"Dots are the risk by {view.when(view.horizon)}.",
        "Bars are as wide as the interval of the observed risk among the patients with that value.",
        "A risk that the sample of patients does not give to about a point is left out as imprecise.",
        "The features are in the order of “What matters most”.",
        len(effects) > CHARTED_FEATURES and f"These are the first {CHARTED_FEATURES}; effects.csv has {len(effects)}.",
    )
    columns = [
        Column("", axis=axis),
        *columns,
        Column("Patients", ("patients",)),
        Column("", ("low", "high"), on_page=False),
    ]
    table = Table(
        "effects",
        Column("Feature", ("feature", "description", "level")),
        columns,
        rows,
        context=view.context(),
        has_notes=False,
        rows_on_page=sum(len(effect.points) for effect in effects[:CHARTED_FEATURES]),
    )
    return Part(view.titled("Effects on the predicted risk"), lead, tables=[table])


def hazard_ratio_parts(view: View, model: HazardRatios) -> list[Part]:
    shown = [ratio for factor in model.features for ratio in factor.ratios if view.rule.shows(ratio.events)]
    axis = Axis.of_ratios(ratio.hazard_ratio for ratio in shown if ratio.hazard_ratio)
    rows = []
    tests = [Row("The whole model", (Cell(), p_cell(model.proportional_p)), ("", "All"), total=True)]
    features = {feature.name: feature for feature in view.study.features}
    titles = {
        factor.feature: feature_title(features[factor.feature])
        if factor.feature in features
        else capitalized(factor.title)
        for factor in model.features
    }
    for factor in model.features:
        name = titles[factor.feature]
        labels = features[factor.feature].labels.values() if factor.feature in features else None
        for ratio in factor.ratios:
            # A rare value could identify a patient, unless a dictionary lists it.
            is_named = (
                view.rule.shows(ratio.patients) or labels is None or ratio.level in labels or means_unknown(ratio.level)
            )
            level = _marked(view, factor.feature, ratio.level) if is_named else "A rare value"
            counts = (count_cell(view.rule, count) for count in (ratio.patients, ratio.events))
            cells = (*_ratio_cells(view, ratio, axis), Cell(fields=(name,)), *counts)
            remark = ratio.note if view.rule.shows(ratio.events) else ""
            rows.append(Row(level, cells, (factor.feature, level), name, remark=remark))
        tests.append(Row(name, (p_cell(factor.p), p_cell(factor.proportional_p)), (factor.feature, name)))
    columns = (
        Column("", axis=axis),
        Column("Hazard ratio", ("hazard_ratio", "low", "high")),
        Column("p", ("p",)),
        Column("", ("description",), on_page=False),
        Column("Patients", ("patients",)),
        Column("Events", ("events",)),
    )
    left_out = [feature_title(features[name]) if name in features else name for name in model.left_out]
    who = f"a random sample of {view.rule.in_words(model.patients)}" if model.is_sample else "all"
    lead = sentences(
        f"From one multivariable Cox model for {view.event}, without a penalty, on {who} patients of the cohort. Each "
        "ratio is adjusted for the other features in the table. Above 1, the event comes sooner than at the reference."
        if rows
        else "There are too few events to estimate a hazard ratio.",
        bool(view.study.causes) and "These are cause-specific ratios: competing events count as censoring.",
        model.clusters is not None and f"The intervals allow for patients of one {view.study.cluster_in_words}.",
        model.unknown_history
        and f"Patients whose later events are unknown are left out ({view.rule.in_words(model.unknown_history)}).",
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
        parts.append(Part(view.titled("Test of proportional hazards"), _proportionality(model, titles), tables=[table]))
    return parts


def importance_part(view: View, importances: Sequence[Importance]) -> Part:
    drops = [importance.concordance_drop or 0.0 for importance in importances]
    axis = Axis(min([0, *drops]), max([1e-3, *drops]), 0)
    rows = []
    for importance, drop in zip(importances, drops, strict=True):
        name = feature_title(feature_named(view, importance.feature))
        bar = Cell(strip=Strip(axis, Estimate(value=drop, low=None, high=None), 0, "bar"))
        rows.append(Row(name, (bar, number_cell(importance.concordance_drop, ".4f")), (importance.feature, name)))
    lead = sentences(
        "The concordance that the model loses when one feature is shuffled among held-out patients. It shows what the "
        "model leans on, and not what causes an event. Related features share their credit, and values near 0 are "
        "noise. The order differs from that of “What matters most”, since a rare value can change a patient's risk a "
        "lot, and the ranking of all patients little.",
        len(rows) > CHARTED_FEATURES and f"These are the first {CHARTED_FEATURES} of {len(rows)} features.",
    )
    columns = (Column(""), Column("Concordance lost", ("concordance_drop",)))
    corner = Column("Feature", ("feature", "description"))
    table = Table("importance", corner, columns, rows, context=view.context(), rows_on_page=CHARTED_FEATURES)
    return Part(view.titled("Feature importance"), lead, tables=[table])


def feature_named(view: View, name: str) -> Feature:
    return next(feature for feature in view.study.features if feature.name == name)


def _level_in_words(feature: Feature, level: str) -> str:
    """For example "at 60 years", "in 2008" or "with a sibling"."""
    kind = trait(feature.name, feature.description)
    if feature.is_quantity and kind == "period":
        return f"in {level}"
    if kind == "age" and not feature.unit and (feature.is_quantity or level in feature.labels.values()):
        return f"at age {level}"
    return f"at {level} {feature.unit}" if feature.is_quantity and feature.unit else f"with {in_a_sentence(level)}"


def _risk(view: View, point: EffectPoint) -> Estimate:
    """At the main horizon."""
    place = view.study.horizon_times.index(view.horizon or 0)
    risk = point.risks[view.cause - 1][place]
    assert risk is not None
    reach = point.reaches[view.cause - 1][place]
    if reach is None:
        return Estimate(value=risk, low=None, high=None)
    return Estimate(value=risk, low=max(0, risk - round(reach, 2)), high=min(1, risk + round(reach, 2)))


def _noise(*risks: Estimate) -> float:
    return math.hypot(*(((risk.high or 1) - (risk.low or 0)) / 2 for risk in risks))


def _is_suspect(view: View, feature: str, level: str) -> bool:
    return any((suspect.column, suspect.code) == (feature, level) for suspect in view.cohort.suspect_codes)


def _marked(view: View, feature: str, level: str) -> str:
    return f"{level} (may mean unknown)" if _is_suspect(view, feature, level) else level


def _ratio_cells(view: View, ratio: HazardRatio, axis: Axis) -> tuple[Cell, Cell, Cell]:
    if ratio.reference:
        strip = Strip(axis, Estimate(value=1, low=None, high=None), 1, "hollow")
        return Cell(strip=strip), Cell("1", "(reference)", ("1",), reason="reference"), Cell()
    value = ratio.hazard_ratio
    low = ratio.low
    high = ratio.high
    if not view.rule.shows(ratio.events):
        return Cell(), absent(WITHHELD), Cell()
    if value is None or low is None or high is None:
        return Cell(), absent("not estimated"), Cell()
    decimals = 2 if high - low >= 0.03 else 3  # a quantity's ratio for one unit can be very near 1
    texts = [number(figure, f".{decimals}f" if figure >= 0.1 else ".2g") for figure in (value, low, high)]
    cell = Cell(texts[0], f"({texts[1]} to {texts[2]})", tuple(f"{figure:.6g}" for figure in (value, low, high)))
    return Cell(strip=Strip(axis, Estimate(value=value, low=low, high=high), 1)), cell, p_cell(ratio.p)


def _proportionality(model: HazardRatios, titles: dict[str, str]) -> str:
    """A feature is named only if its test stands out among so many (Bonferroni)."""
    tested = {factor.feature: factor.proportional_p for factor in model.features if factor.proportional_p is not None}
    varying = [titles[name] for name, p in tested.items() if p < 0.05 / len(tested)]
    if varying:
        verdict = f"The effect changes over time for: {listed(varying, 10)}. Read those ratios as averages."
    elif model.proportional_p is None:
        verdict = "That could not be tested here."
    elif model.proportional_p < 0.05:
        verdict = "The whole model fails that test, though no single feature stands out. Read the ratios as averages."
    else:
        verdict = "The test finds no clear sign to the contrary."
    return f"A hazard ratio assumes that a feature's effect stays the same over time. {verdict} {_AS_IN_R}"
