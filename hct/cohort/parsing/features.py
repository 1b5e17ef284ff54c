"""A feature: its kind, its labels, and its values."""

import logging
import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from hct.arrays import Floats
from hct.cohort import Feature
from hct.cohort.competition import KNOWN_FEATURES, KNOWN_QUANTITIES
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.dictionary import Kind
from hct.cohort.parsing.columns import keys
from hct.cohort.parsing.limits import MAX_LEVELS
from hct.cohort.parsing.numbers import FEW_NUMBERS, Reading, read_numbers
from hct.cohort.parsing.spelling import label_key, name_key, quoted
from hct.cohort.parsing.table import Cells
from hct.cohort.parsing.values import commonest_spellings, distinct_numbers, read_labels
from hct.cohort.study import Source
from hct.disclosure import FEWEST_SHOWN
from hct.errors import setting
from hct.options import KindOptions

FREE_TEXT_LEVELS = 50  # more labels than this, most of them used once, are names, dates or notes

Values = Floats | pd.Categorical

log = logging.getLogger(__name__)


def describe_feature(name: str, cells: Cells, missing: Collection[str], options: KindOptions) -> tuple[Feature, Values]:
    """Read a column of the training table, deciding once whether it holds numbers or labels."""
    entry = cells.table.entry(name)
    kind, source = _kind(cells, missing, options)
    feature = Feature(
        name=name,
        kind=kind,
        declared=source != "values",
        source=source,
        description=entry.description,
        unit=entry.unit,
        labels={} if entry.kind and source == "values" else dict(entry.labels),
    )
    as_label = setting("as_label", cells.name)
    if kind == "number":
        advice = "" if source == "option" else f" If the column holds categories, pass {as_label}."
        return feature, read_numbers(cells, missing).numbers(advice)
    labels = read_labels(cells, missing, feature.labels)
    levels = len(labels.categories)
    if levels > MAX_LEVELS:
        raise cells.error(
            f"{levels:,} different labels, and the limit is {MAX_LEVELS:,}. Turn them into plain numbers or fewer "
            f"labels, or leave the column out of {setting('features')}."
        )
    if source != "option" and levels > max(FREE_TEXT_LEVELS, (labels.codes >= 0).sum() / 2):
        way_out = f"{setting('as_number', cells.name)} or " if source == "dictionary" else ""
        raise cells.error(
            "most patients have a label of their own. Turn dates or measurements into plain numbers, leave the column "
            f"out of {setting('features')}, or pass {way_out}{as_label}."
        )
    return feature, labels


def read_feature(cells: Cells, feature: Feature, missing: Collection[str]) -> Values:
    """Read a column of a later table as the training table's was read."""
    own = cells.table.entry(cells.name).labels
    codes = {label_key(words): code for code, words in feature.labels.items()} if own else {}
    for code, words in own.items():
        if code in feature.labels and codes.get(label_key(words), code) != code:
            raise cells.error(
                f"the code {code} is labelled {quoted(words)} here, and was {quoted(feature.in_words(code))} in "
                "training. Recode the column as in training."
            )
    if feature.kind == "label":
        return read_labels(cells, missing, feature.labels)
    return read_numbers(cells, missing).numbers()


def with_spellings(feature: Feature, cells: Cells, missing: Collection[str]) -> Feature:
    """Add the labels as the table spells them. The bundle stores these, so the rare ones are left out."""
    if feature.kind != "label":
        return feature
    spellings = commonest_spellings(cells, missing, FEWEST_SHOWN)
    own = {key: text for key, text in spellings.items() if text != key and key not in feature.labels}
    coded = keys(feature.labels.values())
    return feature.model_copy(
        update={"labels": feature.labels | {key: text for key, text in own.items() if name_key(key) not in coded}}
    )


def _kind(cells: Cells, missing: Collection[str], options: KindOptions) -> tuple[Kind, Source]:
    key = name_key(cells.name)
    if key in keys(options.as_label):
        return "label", "option"
    if key in keys(options.as_number):
        return "number", "option"
    entry, reading = cells.table.entry(cells.name), read_numbers(cells, missing)
    if entry.kind == "label" and _are_fractions(reading):
        log.warning(
            "%s calls %s a category, but its values are fractions, so it is read as a quantity. %s overrules this.",
            entry.source.capitalize(),
            quoted(cells.name),
            setting("as_label", cells.name),
        )
        return "number", "values"
    if entry.kind:
        return "number" if _is_score(entry.labels) and not reading.is_word.any() else entry.kind, "dictionary"
    is_numeric = reading.is_numeric()
    # Another table may use one of the competition's names in its own way, so the values must agree with the name.
    if key in (*KNOWN_QUANTITIES, *YEAR_COLUMNS):
        return ("number", "convention") if is_numeric else ("label", "values")
    if key in KNOWN_FEATURES and np.count_nonzero(reading.is_number) <= FEW_NUMBERS:
        return "label", "convention"
    return "number" if is_numeric else "label", "values"


def _are_fractions(reading: Reading) -> bool:
    """Whether a column holds measurements. Published dictionaries may list a quantity's groups under its name."""
    fractions = np.count_nonzero(distinct_numbers(reading.cells) % 1 > 0)
    return bool(fractions > max(FREE_TEXT_LEVELS, len(reading.text) / 2) and not reading.is_word.any())


def _is_score(labels: Mapping[str, str]) -> bool:
    """Whether categories are labelled with their own numbers, as in 0, 1, 2 and 3+. They are then an ordered scale."""
    return len(labels) > 2 and all(
        re.fullmatch(rf"(>= ?|≥ ?)?{re.escape(code)}( ?\+| or (more|higher))?", words) for code, words in labels.items()
    )
