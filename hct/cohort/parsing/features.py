"""A feature: its kind, its labels, and its values."""

import logging
import re
from collections.abc import Collection, Mapping
from itertools import compress

import numpy as np
import pandas as pd

from hct.arrays import Floats
from hct.cohort import Feature
from hct.cohort.conventions import KNOWN_FEATURES, KNOWN_QUANTITIES, YEAR_COLUMNS
from hct.cohort.dictionary import Kind
from hct.cohort.features import FEW_VALUES, is_measured
from hct.cohort.parsing.limits import MAX_LEVELS
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.table import Cells
from hct.cohort.parsing.values import commonest_spellings, read_labels, with_codes
from hct.cohort.spelling import keys, label_key, name_key, quoted
from hct.cohort.study import YEARS, Source
from hct.disclosure import FEWEST_SHOWN
from hct.errors import setting
from hct.options import StudyOptions

FREE_TEXT_LEVELS = 50  # more labels than this, most of them used once, are names, dates or notes
_STORED_DATE = r"\d{4}-\d\d-\d\d( 00:00:00)?"
_SERIAL_DATE = r"4\d{4}"  # Excel's, for the years 2009 to 2036

Values = Floats | pd.Categorical

log = logging.getLogger(__name__)


def describe_feature(name: str, cells: Cells, missing: Collection[str], options: StudyOptions) -> Feature:
    """A column of the training table. This alone decides whether it holds a quantity, a category, or may be either."""
    entry = cells.entry
    kind, source = _kind(cells, missing, options)
    is_certain = source != "values"
    labels = dict(entry.labels)
    if kind == "number":
        advice = "" if source == "option" else f" If the column holds categories, pass {setting('as_label', name)}."
        # A dictionary may list a quantity's groups under its name: 7 for "70+". True labels are like "90 or older".
        labels = {code: words for code, words in labels.items() if code in words or len(cells.values) <= FEW_VALUES}
        values = read_numbers(with_codes(cells, labels), missing).numbers(advice)
        known = values[~np.isnan(values)]
        is_certain = is_certain or is_measured(known) or bool(((known >= YEARS[0]) & (known <= YEARS[1])).all())
        levels = [f"{value:.10g}" for value in np.unique(known)[: FEW_VALUES + 1]]
    else:
        categories = read_labels(with_codes(cells, labels), missing)
        _check_levels(cells, categories, source)
        if source != "option":
            labels |= _labels_for_dates(cells, labels)
        levels = list(categories.categories)
        # The bundle stores these, so the rare ones are left out.
        spellings = commonest_spellings(with_codes(cells, labels), missing, FEWEST_SHOWN)
        labels |= {key: text for key, text in spellings.items() if text != key and key not in labels}
        labels = {key: labels.get(key, key) for key in entry.order if key in spellings} | labels
    feature = Feature(
        name=name,
        kind=kind,
        declared=is_certain,
        source=source,
        description=entry.description,
        unit=entry.unit,
        labels=labels,
        cuts=_cuts(cells, kind, stated_for(name, options.cut)),
    )
    return _with_reference(feature, cells, levels, stated_for(name, options.reference))


def stated_for(name: str, assignments: Mapping[str, str]) -> str | None:
    return next((value for column, value in assignments.items() if name_key(column) == name_key(name)), None)


def read_feature(cells: Cells, feature: Feature, missing: Collection[str]) -> Values:
    """Read a column of a later table as the training table's was read."""
    codes = {label_key(words): code for code, words in feature.labels.items()} if cells.entry.labels else {}
    for code, words in cells.entry.labels.items():
        if code in feature.labels and codes.get(label_key(words), code) != code:
            raise cells.error(
                f"the code {code} is labelled {quoted(words)} here, and was {quoted(feature.in_words(code))} in "
                "training. Recode the column as in training."
            )
    cells = with_codes(cells, feature.labels)
    if feature.kind == "label":
        return read_labels(cells, missing)
    reading = read_numbers(cells, missing)
    if reading.is_word.sum() > 1 and not reading.is_number.any():  # a column of labels, and no slip or code for unknown
        advice = f"Give the numbers, as in training, or train with a {setting('dictionary')} that has these labels."
        cells.refuse(reading.is_word, "not a number", advice)
    return reading.numbers()


def _kind(cells: Cells, missing: Collection[str], options: StudyOptions) -> tuple[Kind, Source]:
    key = name_key(cells.name)
    if key in keys(options.as_label):
        return "label", "option"
    if key in keys((*options.as_number, *options.cut)):
        return "number", "option"
    entry = cells.entry
    reading = read_numbers(with_codes(cells, entry.labels), missing)
    values = set(compress(reading.cells.keys, reading.is_number | reading.is_word) if entry.labels else ())
    if _is_scale(entry.labels) and not reading.is_word.any():
        return "number", "dictionary"
    if len(entry.labels) > 1 and values <= entry.labels.keys():  # named codes, whatever the type is called
        return "label", "dictionary"
    if entry.kind == "label" and entry.labels and len(values - entry.labels.keys()) > FEW_VALUES:
        raise cells.error(
            f"{entry.source} gives it {len(entry.labels)} categories, and it has {len(values):,} values. State which "
            f"is right with {setting('as_number', cells.name)} or {setting('as_label', cells.name)}."
        )
    if entry.kind:
        return entry.kind, "dictionary"
    is_numeric = reading.is_numeric()
    # Another table may use one of the competition's names in another way, so the values must agree with the name.
    if key in (*KNOWN_QUANTITIES, *YEAR_COLUMNS):
        return ("number", "convention") if is_numeric else ("label", "values")
    if key in KNOWN_FEATURES and np.count_nonzero(reading.is_number) <= FEW_VALUES:
        return "label", "convention"
    return "number" if is_numeric else "label", "values"


def _is_scale(labels: Mapping[str, str]) -> bool:
    """Whether categories are labelled with their codes, as in 0, 1, 2 and 3+."""
    return len(labels) > 2 and all(
        re.fullmatch(rf"(>= ?|≥ ?)?{re.escape(code)}( ?\+| or (more|higher))?", words) for code, words in labels.items()
    )


def _check_levels(cells: Cells, labels: pd.Categorical, source: Source) -> None:
    levels = len(labels.categories)
    if levels > MAX_LEVELS:
        raise cells.error(
            f"{levels:,} different labels, and the limit is {MAX_LEVELS:,}. Turn them into plain numbers or fewer "
            f"labels, or leave the column out of {setting('features')}."
        )
    if source == "option":
        return
    if levels > max(FREE_TEXT_LEVELS, (labels.codes >= 0).sum() / 2):
        way_out = f"{setting('as_number', cells.name)} or " if source == "dictionary" else ""
        raise cells.error(
            f"most patients have a label of their own. The date of a later event belongs in {setting('history')}. "
            f"Turn other dates or measurements into plain numbers, leave the column out of {setting('features')}, or "
            f"pass {way_out}{setting('as_label', cells.name)}."
        )


def _labels_for_dates(cells: Cells, labels: Mapping[str, str]) -> dict[str, str]:
    """New labels for the codes whose labels have become dates. Where the values themselves have, it refuses."""
    dated = {code: words for code, words in labels.items() if re.fullmatch(f"{_STORED_DATE}|{_SERIAL_DATE}", words)}
    cause = "as when a spreadsheet has turned 8/8 or 1-2 into a date"
    way_out = f"Export the labels again as text or, if they are right, pass {setting('as_label', cells.name)}."
    if any(value in dated.values() or re.fullmatch(_STORED_DATE, value) for value in cells.keys):
        raise cells.error(f"some of its labels are dates or their serial numbers, {cause}. {way_out}")
    for code in sorted(dated.keys() & cells.keys):
        log.warning(
            "%s, column %s: the code %s is shown in place of its label %s, which looks like a date, %s. %s",
            cells.table.name, quoted(cells.name), code, quoted(dated[code]), cause, way_out,
        )  # fmt: skip
    return {code: f"code {code}" for code in dated}


def _cuts(cells: Cells, kind: Kind, stated: str | None) -> tuple[float, ...]:
    if stated is None:
        return ()
    parts = [part.strip() for part in stated.split(",")]
    if kind == "label" or not all(re.fullmatch(r"-?\d+(\.\d+)?", part) for part in parts):
        raise cells.error(f"{setting('cut')} needs a quantity and its limits, as in age=40,60.")
    return tuple(sorted(set(map(float, parts))))


def _with_reference(feature: Feature, cells: Cells, levels: list[str], stated: str | None) -> Feature:
    if stated is None:
        return feature
    if not feature.cuts and feature.kind == "number" and len(levels) > FEW_VALUES:
        raise cells.error(f"a quantity has no reference level. Make bands of it with {setting('cut')}.")
    words = {level: feature.in_words(level) for level in feature.band_names or levels}
    found = {label_key(name): level for level, name in words.items()} | {label_key(level): level for level in words}
    if label_key(stated) not in found:
        listed = f" Its bands are: {', '.join(words)}." if feature.cuts else " Give a level by its code or label."
        raise cells.error(f"no patient has {quoted(stated)}, which is in {setting('reference')}.{listed}")
    return feature.model_copy(update={"reference": found[label_key(stated)]})
