"""Table 1: the patients' characteristics, for all of them and by group."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats, Ints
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
    return tuple(_rounded(view, value) for value in np.quantile(values, shares))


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
    places, distinct = pd.factorize(column, use_na_sentinel=False)
    values = pd.Series(distinct)
    is_missing = values.isna().to_numpy()
    counted: list[tuple[str, Bools]] = []  # each row's name, and which of the values it counts
    suspects = {suspect.code for suspect in view.cohort.suspect_codes if suspect.column == feature.name}
    has_median = feature.is_quantity and values.count() > FEW_VALUES
    if has_median:
        is_suspect = values.isin([float(code) for code in suspects]).to_numpy()
        numbers = values.mask(is_suspect).to_numpy()[places]
        yield "Median (quartiles)", [_median_cell(view, numbers[group.rows]) for group in shown]
        if is_suspect.any():
            counted.append((f"{', '.join(sorted(suspects))} (may mean unknown)", is_suspect))
    if feature.cuts or not has_median:
        feature, levels = in_bands(feature, values)
        cells = levels.to_numpy(dtype=object)
        named = _named_levels(view, feature, cells[~is_missing], np.bincount(places)[~is_missing])
        is_pooled = ~is_missing
        for level in named:
            words = feature.in_words(level)
            if words in suspects:
                words += " (may mean unknown)"
            counted.append((words, cells == level))
            is_pooled &= cells != level
        if is_pooled.any():
            counted.append(("Rarer values, pooled", is_pooled))
    if is_missing.any():
        counted.append(("Missing", is_missing))
    by_group = []
    for group in shown:
        sizes = np.bincount(places[group.rows], minlength=len(values))
        by_group.append(_shares(view, [int(sizes[is_counted].sum()) for _, is_counted in counted], len(group)))
    for row, (words, _) in enumerate(counted):
        yield words, [of_group[row] for of_group in by_group]


def _median_cell(view: View, numbers: Floats) -> Cell:
    median, *others = quartiles(view, numbers[~np.isnan(numbers)]) or (WITHHELD,)
    return _cell(median, " to ".join(others))


def _named_levels(view: View, feature: Feature, levels: Iterable[str | float], counts: Ints) -> list[str | float]:
    """A rare value could identify a patient, unless a dictionary lists it. They come in the labels' order."""
    sizes: Counter[str | float] = Counter()
    for level, count in zip(levels, counts.tolist(), strict=True):  # a band is the level of many values
        sizes[level] += count
    places = {key: place for place, key in enumerate(feature.labels)}
    named = [level for level, size in sizes.most_common() if view.rule.shows(size) or level in places]

    def place(value: str | float) -> tuple[int, float, str]:
        as_number = pd.to_numeric(value, errors="coerce")
        return places.get(str(value), len(places)), np.inf if np.isnan(as_number) else float(as_number), str(value)

    return sorted(named[:MAX_LEVELS], key=place)


def _row(level: str, name: str, title: str, cells: Sequence[Cell]) -> Row:
    return Row(level, cells, (name, title, level) if name else (level, "", ""), under=title, total=not name)


def _shares(view: View, counts: Sequence[int], whole: int) -> list[Cell]:
    """One feature's counts in one group."""
    rule = view.rule
    shows_shares = rule.shows_shares(counts, whole)
    # 11 of a whole that reads 11 would leave the others at 0 or 1.
    whole_reads_fewest = not rule.exact and rule.rounded(whole) == FEWEST_SHOWN
    cells = []
    for count in counts:
        share = rule.risk(count / whole, count, whole) if shows_shares else None
        is_nearly_all = whole_reads_fewest and rule.rounded(count) == FEWEST_SHOWN
        cells.append(
            _cell(
                WITHHELD if is_nearly_all else rule.in_words(count),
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
