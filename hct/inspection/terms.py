"""How a column enters a regression that people will read: as categories, or as a quantity."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hct.arrays import Bools, Floats
from hct.cohort import Feature
from hct.cohort.clock import DAYS

MOST_CATEGORIES = 30  # the rarer ones share one term
MISSING = "Missing"
OTHER = "All other categories"


@dataclass(frozen=True)
class Categories:
    """A term for each category but the first, which is the reference. Blanks are a category of their own."""

    values: tuple[tuple[str | float, ...], ...]  # those of each category; none for the blanks
    names: tuple[str, ...]

    @staticmethod
    def of(feature: Feature, column: pd.Series, event: Bools) -> "Categories":
        """Unless stated, the reference is the commonest category with events. The rest are in the labels' order."""
        counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        common = counts.index[counts > 0].tolist()
        listed = list(feature.labels.values())

        def place(value: str | float) -> tuple[int, str | float]:
            words = feature.in_words(value)
            return listed.index(words) if words in listed else len(listed), value

        common.sort(key=lambda value: not feature.is_reference(value))
        separate = common[:MOST_CATEGORIES]
        rest = common[MOST_CATEGORIES:]
        with_events = set(column[event].dropna().unique())
        reference = next((value for value in separate if value in with_events or feature.is_reference(value)), None)
        separate.sort(key=lambda value: (value != reference, place(value)))
        found: list[tuple[tuple[str | float, ...], str]]
        found = [((value,), feature.in_words(value)) for value in separate]
        if rest:
            found.append((tuple(rest), OTHER))
        if column.isna().any():
            found.append(((), MISSING))
        return Categories(tuple(values for values, _ in found), tuple(name for _, name in found))

    @property
    def terms(self) -> tuple[str, ...]:
        return self.names[1:]

    def holders(self, column: pd.Series) -> Bools:
        """[patients, categories]"""
        place, distinct = pd.factorize(column, use_na_sentinel=False)
        held: Bools = np.column_stack([distinct.isin(values) if values else distinct.isna() for values in self.values])
        return held[place]

    def design(self, column: pd.Series) -> Floats:
        """[patients, terms]"""
        return self.holders(column)[:, 1:].astype(np.float64)


@dataclass(frozen=True)
class Quantity:
    """A straight line, in standard deviations. A blank takes the median, and has a term of its own."""

    median: float
    spread: float
    step: float  # the change that its hazard ratio is given for
    terms: tuple[str, ...]

    @staticmethod
    def of(feature: Feature, column: pd.Series) -> "Quantity":
        """The step is 1, unless the values are so large or small that its hazard ratio would be unreadable."""
        spread = float(column.std())
        step = 1.0 if 0.1 <= spread < 50 else 10.0 ** np.floor(np.log10(spread))
        unit = feature.unit or "units"
        if step == 1 and unit.lower() in (*DAYS, "units"):
            unit = unit[:-1]
        slope = f"per {step:g} {unit}"
        terms = (slope, MISSING) if column.isna().any() else (slope,)
        return Quantity(float(column.median()), spread, step, terms)

    def holders(self, column: pd.Series) -> Bools:
        """[patients, terms]"""
        return np.column_stack([column.notna(), column.isna()])[:, : len(self.terms)]

    def design(self, column: pd.Series) -> Floats:
        """[patients, terms]"""
        scaled = (column.fillna(self.median) - self.median) / self.spread
        return np.column_stack([scaled, column.isna()]).astype(np.float64)[:, : len(self.terms)]


Coding = Categories | Quantity


def coding_of(feature: Feature, column: pd.Series, event: Bools) -> Coding:
    """Categories are right for codes and for quantities alike, so a number that may be either gets them."""
    if feature.is_quantity and feature.reference is None and column.nunique() > 2:
        return Quantity.of(feature, column)
    return Categories.of(feature, column, event)


def in_bands(feature: Feature, column: pd.Series) -> tuple[Feature, pd.Series]:
    """A quantity that has cuts, as a category. Any other feature stays as it is."""
    if not feature.cuts:
        return feature, column
    banded = feature.model_copy(update={"kind": "label", "labels": {name: name for name in feature.band_names}})
    return banded, pd.Series(feature.banded(column), index=column.index)
