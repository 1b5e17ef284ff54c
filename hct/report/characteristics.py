"""Table 1: the patients' characteristics, for all of them and by group."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.cohort import Feature, Outcomes
from hct.disclosure import FEWEST_SHOWN
from hct.inspection.terms import in_bands
from hct.metrics.kaplan_meier import censoring_curve
from hct.report.tables import WITHHELD, Cell, Column, Row, Table, count_cell, text_cell
from hct.report.views import Subset, View
from hct.report.words import feature_title, number

MAX_FEATURES = 100
MAX_LEVELS = 30  # of one feature; the rarest are pooled
FEW_VALUES = 10  # a quantity with no more values than this is shown value by value


def table_one(view: View, ranked: Sequence[str]) -> Table:
    """The established scores, and the most important features, in the study's order."""
    cohort = view.cohort
    study = view.study
    shown = [view.everyone, *view.charted_groups]
    rows = [_row("Patients", "", "", [count_cell(view.rule, len(group)) for group in shown])]
    if cohort.years is not None:
        years = [text_cell(years_covered(view, cohort.years[group.rows]) or WITHHELD) for group in shown]
        rows.append(_row("Years of transplant", "", "", years))
    follow_up = [text_cell(_median_follow_up(view, cohort.outcomes.take(group.rows))) for group in shown]
    rows.append(_row(f"Median follow-up{f', {study.time_unit}' if study.time_unit else ''}", "", "", follow_up))
    features = {feature.name: feature for feature in study.features if feature.name in ranked[:MAX_FEATURES]}
    features |= {score.name: score for score in study.established if score.name in cohort.established}
    for name, feature in features.items():
        column = (cohort.patients.features if name in cohort.patients.features else cohort.established)[name]
        rows += [
            _row(level, name, feature_title(feature), cells) for level, cells in _describe(view, feature, column, shown)
        ]
    corner = Column("Characteristic", ("feature", "description", "level"))
    return Table(
        f"{view.prefix}cohort", corner, [Column(group.name, (group.name,)) for group in shown], rows, has_notes=False
    )


def years_covered(view: View, years: Floats) -> str | None:
    """For example "2008 to 2016". A year of few patients is not named."""
    counts = pd.Series(np.floor(years)).value_counts()
    named = counts[counts.map(view.rule.shows).astype(bool)]
    if 2 * named.sum() <= counts.sum():
        return None
    first = int(named.index.min())
    last = int(named.index.max())
    span = f"{first}" if first == last else f"{first} to {last}"
    return span if (first, last) == (counts.index.min(), counts.index.max()) else f"mostly {span}"


def quartiles(view: View, values: Floats) -> tuple[str, ...]:
    """The median, then the quartiles. Each needs enough patients on either side, or it is left out."""
    if not len(values) or not view.rule.shows(len(values) / 2):
        return ()
    shares = [0.5, 0.25, 0.75] if view.rule.shows(len(values) / 4) else [0.5]
    return tuple(_rounded(view, np.quantile(values, share)) for share in shares)


def is_continuous(feature: Feature, column: pd.Series) -> bool:
    """Whether a median describes the column."""
    return feature.is_quantity and column.nunique() > FEW_VALUES


def _median_follow_up(view: View, outcomes: Outcomes) -> str:
    """By reverse Kaplan-Meier (Schemper and Smith, 1996)."""
    if not view.rule.shows((~outcomes.event).sum()):
        return WITHHELD
    curve = censoring_curve(outcomes)
    past_half = curve.times[curve.values <= 0.5 + 1e-12]
    return _rounded(view, past_half[0]) if len(past_half) else "not reached"


def _describe(
    view: View, feature: Feature, column: pd.Series, shown: Sequence[Subset]
) -> Iterator[tuple[str, list[Cell]]]:
    counted: list[tuple[str, Bools]] = []  # each row's name, and its patients
    suspects = {suspect.code for suspect in view.cohort.suspect_codes if suspect.column == feature.name}
    if is_continuous(feature, column):
        is_suspect = column.isin([float(code) for code in suspects]).to_numpy()
        numbers = column.mask(is_suspect).to_numpy()
        yield "Median (quartiles)", [_median_cell(view, numbers[group.rows]) for group in shown]
        if is_suspect.any():
            counted.append((f"{', '.join(sorted(suspects))} (may mean unknown)", is_suspect))
    if feature.cuts or not is_continuous(feature, column):
        feature, values = in_bands(feature, column)
        named = _named_levels(view, feature, values)
        for value in named:
            words = feature.in_words(value)
            if words in suspects:
                words += " (may mean unknown)"
            counted.append((words, (values == value).to_numpy()))
        if (others := (values.notna() & ~values.isin(named)).to_numpy()).any():
            counted.append(("Rarer values, pooled", others))
    if column.isna().any():
        counted.append(("Missing", column.isna().to_numpy()))
    by_group = [_shares(view, [int(rows[group.rows].sum()) for _, rows in counted], len(group)) for group in shown]
    for place, (level, _) in enumerate(counted):
        yield level, [cells[place] for cells in by_group]


def _median_cell(view: View, numbers: Floats) -> Cell:
    median, *others = quartiles(view, numbers[~np.isnan(numbers)]) or (WITHHELD,)
    return _cell(median, " to ".join(others))


def _named_levels(view: View, feature: Feature, column: pd.Series) -> list[str | float]:
    """A rare value could identify a patient, unless a dictionary lists it. They come in the labels' order."""
    sizes = column.value_counts()
    places = {key: place for place, key in enumerate(feature.labels)}
    common = sizes[sizes >= (1 if view.rule.exact else FEWEST_SHOWN)].index.tolist()
    listed = [value for value in sizes[sizes > 0].index.tolist() if value in places and value not in common]

    def place(value: str | float) -> tuple[int, float, str]:
        as_number = pd.to_numeric(value, errors="coerce")
        return places.get(str(value), len(places)), np.inf if np.isnan(as_number) else float(as_number), str(value)

    return sorted([*common, *listed][:MAX_LEVELS], key=place)


def _row(level: str, name: str, title: str, cells: Sequence[Cell]) -> Row:
    return Row(level, cells, (name, title, level) if name else (level, "", ""), under=title, total=not name)


def _shares(view: View, counts: Sequence[int], whole: int) -> list[Cell]:
    """One feature's counts in one group."""
    cells = []
    for count in counts:
        share = view.rule.risk(count / whole, count, whole) if view.rule.shows_shares(counts, whole) else None
        # 11 of a whole that reads 11 would leave the others at 0 or 1.
        is_nearly_all = not view.rule.exact and FEWEST_SHOWN == view.rule.rounded(count) == view.rule.rounded(whole)
        cells.append(
            _cell(
                WITHHELD if is_nearly_all else view.rule.in_words(count),
                "" if share is None else number(share, view.percent),
            )
        )
    return cells


def _cell(text: str, aside: str) -> Cell:
    aside = aside and f"({aside})"
    return Cell(text, aside, text_cell(f"{text} {aside}".strip()).fields)


def _rounded(view: View, value: float) -> str:
    """By default without the digits that could be a date of birth."""
    if view.rule.exact:
        return f"{value:.1f}" if abs(value) >= 1 else f"{value:z.3g}"
    return f"{value:.0f}" if abs(value) >= 9.95 else f"{value:z.2g}"
