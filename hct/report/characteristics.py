"""Table 1: the patients' characteristics, for all of them and by group."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints
from hct.cohort import Cohort, Feature, Outcomes
from hct.metrics.kaplan_meier import censoring_curve
from hct.report.privacy import SMALLEST, WITHHELD, Count, cross_table, total_of
from hct.report.subsets import Subset
from hct.report.tables import Cell, Column, Row, Table, text_cell
from hct.report.words import capital, in_a_sentence

MAX_LEVELS = 30  # of one feature; the rarest are pooled
FEW_VALUES = 10  # a quantity with no more values than this is shown value by value

_MEDIAN = "Median (quartiles)"


@dataclass(frozen=True)
class Columns:
    """The columns of Table 1."""

    everyone: Subset
    groups: Sequence[Subset]  # those with a column
    others: Sequence[Subset]  # those without

    @property
    def shown(self) -> list[Subset]:
        return [self.everyone, *self.groups]

    def counted(self, level: Ints, levels: int) -> list[tuple[Cell, ...]]:
        """A row of cells for each level, from each patient's level."""
        by_group = [np.bincount(level[group.rows], minlength=levels) for group in self.groups]
        rest = np.bincount(level, minlength=levels) - sum(by_group)
        rest_size = total_of(group.size for group in self.others) if self.groups else self.everyone.size
        sizes = [*(group.size for group in self.groups), rest_size]
        found = cross_table(np.stack([*by_group, rest], axis=1), sizes, self.everyone.size)
        return [tuple(_share(cell, one.size) for cell, one in zip(row, self.shown, strict=False)) for row in found]


def table_one(cohort: Cohort, columns: Columns, features: Sequence[Feature], file: str) -> Table:
    study, shown = cohort.study, columns.shown
    rows = [_row("Patients", "", "", tuple(text_cell(one.size) for one in shown))]
    if cohort.years is not None:
        years = tuple(text_cell(years_covered(cohort.years[one.rows]) or WITHHELD) for one in shown)
        rows.append(_row("Years of transplant", "", "", years))
    follow_up = tuple(text_cell(median_follow_up(cohort.outcomes.take(one.rows)) or WITHHELD) for one in shown)
    rows.append(_row(f"Median follow-up{f', {study.time_unit}' if study.time_unit else ''}", "", "", follow_up))
    for feature in features:
        table = cohort.patients.features if feature.name in cohort.patients.features else cohort.established
        suspects = {one.code for one in cohort.suspect_codes if one.column == feature.name}
        title = feature_title(feature)
        levels = _describe(feature, table[feature.name], suspects, columns)
        rows += [_row(level, feature.name, title, cells) for level, cells in levels]
    headings = tuple(Column(one.name, (one.name,)) for one in shown)
    corner = Column("Characteristic", ("feature", "description", "level"))
    return Table(file, corner, headings, tuple(rows), has_notes=False)


def in_brief(cohort: Cohort, feature: Feature, table: Table) -> str | None:
    """A feature's median or commonest level among all patients, quoted from Table 1."""
    commonest = [feature.in_words(value) for value in cohort.patients.features[feature.name].mode().head(1)]
    for row in table.rows:
        cell = row.cells[0]
        if row.keys[0] == feature.name and cell.aside and row.name == _MEDIAN:
            return f"{row.under}: median {cell.text}"
        if row.keys[0] == feature.name and cell.aside and row.name in commonest:
            return f"{row.under}: {in_a_sentence(row.name)} in {cell.aside.strip('()')}"
    return None


def feature_title(feature: Feature) -> str:
    title = capital(feature.description) or feature.name
    return title if feature.unit.casefold() in title.casefold() else f"{title} ({feature.unit})"


def median_follow_up(outcomes: Outcomes) -> str | None:
    """By reverse Kaplan-Meier (Schemper and Smith, 1996). None if fewer than 11 patients are censored."""
    if (~outcomes.event).sum() < SMALLEST:
        return None
    curve = censoring_curve(outcomes)
    past_half = curve.times[curve.values <= 0.5 + 1e-12]
    return _rounded(past_half[0]) if len(past_half) else "not reached"


def years_covered(years: Floats) -> str | None:
    """For example "2008 to 2016". None if fewer than 11 patients have a year."""
    known = years[~np.isnan(years)]
    if len(known) < SMALLEST:
        return None
    return " to ".join(dict.fromkeys(f"{int(year)}" for year in (known.min(), known.max())))


def quartiles(values: Floats) -> tuple[str, ...]:
    """The median, then the quartiles. Each needs 11 patients on either side, or it is left out."""
    shares = (0.5, 0.25, 0.75) if len(values) >= 4 * SMALLEST else (0.5,) if len(values) >= 2 * SMALLEST else ()
    return tuple(_rounded(np.quantile(values, share)) for share in shares)


def is_continuous(feature: Feature, column: pd.Series) -> bool:
    """Whether a median describes the column. It does not describe codes."""
    return feature.kind == "number" and column.nunique() > FEW_VALUES and bool(feature.is_quantity)


def _describe(
    feature: Feature, column: pd.Series, suspects: Collection[str], columns: Columns
) -> Iterator[tuple[str, tuple[Cell, ...]]]:
    """Each level with its cells. A continuous feature's only levels are its suspected codes for unknown."""
    codes, values = pd.factorize(column.astype(object) if feature.kind == "label" else column, sort=True)
    continuous, sizes = is_continuous(feature, column), np.bincount(codes[codes >= 0], minlength=len(values))
    if continuous:
        named = np.flatnonzero(np.isin(values, [float(code) for code in suspects])).tolist()
    else:
        named = _named_levels(feature, [_key(value) for value in values], sizes)
    others, missing = len(named), len(named) + 1
    place = np.full(len(values) + 1, others)
    place[named], place[-1] = np.arange(len(named)), missing  # the code of a blank is -1
    level = place[codes]

    names = [feature.in_words(values[at]) + " (may mean unknown)" * (_key(values[at]) in suspects) for at in named]
    rows = list(zip([*names, "Rarer values, pooled", "Missing"], columns.counted(level, missing + 1), strict=True))
    if continuous:
        numbers, known = column.to_numpy(), level == others
        found = (quartiles(numbers[one.rows[known[one.rows]]]) for one in columns.shown)
        yield _MEDIAN, tuple(_cell(one[0] if one else WITHHELD, " to ".join(one[1:])) for one in found)
    present = np.bincount(level, minlength=missing + 1) > 0
    present[others] &= not continuous
    yield from (row for row, has_patients in zip(rows, present, strict=True) if has_patients)


def _named_levels(feature: Feature, keys: Sequence[str], sizes: Ints) -> list[int]:
    """A rare value could identify a patient, unless a dictionary lists it. Numbers and codes come in their order."""
    safe = [at for at, key in enumerate(keys) if sizes[at] >= SMALLEST or key in feature.labels]
    listed = {key: place for place, key in enumerate(feature.labels)}
    numbers = pd.to_numeric(pd.Series(keys, dtype=object), errors="coerce").fillna(np.inf).tolist()
    commonest = sorted(safe, key=lambda at: -sizes[at])[:MAX_LEVELS]
    return sorted(commonest, key=lambda at: (numbers[at], listed.get(keys[at], len(listed)), keys[at]))


def _key(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _row(level: str, name: str, title: str, cells: tuple[Cell, ...]) -> Row:
    keys = (name, title, level) if name else (level, "", "")
    return Row(level, cells, keys, under=title, total=not name)


def _share(patients: Count, whole: Count) -> Cell:
    """The percentage follows from the counts that are shown, so it tells nothing more."""
    if patients.low == 0 and patients.high >= max(SMALLEST, whole.low):
        return _cell(WITHHELD, "")
    if patients.low < SMALLEST:
        return _cell(str(patients), "")
    low, high = round(100 * patients.low / whole.high), round(100 * min(1, patients.high / max(1, whole.low)))
    percent = "under 1%" if high == 0 else f"{low}%" if low == high else f"{low} to {high}%"
    return _cell(str(patients), percent)


def _cell(text: str, aside: str) -> Cell:
    aside = aside and f"({aside})"
    return Cell(text, aside, text_cell(f"{text} {aside}".strip()).fields)


def _rounded(value: float) -> str:
    """Without the digits that could be a date of birth."""
    return f"{value:.0f}" if abs(value) >= 9.95 else f"{value:z.2g}"
