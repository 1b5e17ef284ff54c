"""The values of a table of measurements: which a study uses, and what each cell of one means.

`<0.1` and `>500` count as their limits, "not detected" as 0, results of one day as their mean, and a blank as not
measured.
"""

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hct.arrays import Floats, Ints
from hct.checks.measurement_units import check_stated_units
from hct.cohort import Study
from hct.cohort.measurements import MeasuredValue, Measurements, Measuring, Series, Tally, ValueTally
from hct.cohort.parsing.laboratory import Laboratory
from hct.cohort.parsing.limits import MAX_MEASURED_LABELS, MAX_MEASURED_VALUES
from hct.cohort.parsing.numbers import Reading, read_numbers
from hct.cohort.parsing.table import Cells, Table, matches
from hct.cohort.parsing.times import holds_written_dates
from hct.cohort.parsing.unknowns import EVERY_COLUMN, suspect_codes, unknown_codes
from hct.cohort.parsing.values import read_labels
from hct.cohort.spelling import keys, name_key, quoted
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError, setting
from hct.options import MeasurementLayout, StudyOptions

UNIT_COLUMNS = ("unit", "units", "uom")
_NONE_FOUND = r"(?i)^(not detect(ed|able)|undetect(ed|able)|none detected|neg(ative)?\.?)$"
_MARKED = r"^([<>≤≥=\s]*-?[\d.,]+) ?(%|[HL]{1,2}|\*|!)$"  # a percentage, or a result that is flagged as high or low
_WITH_UNIT = r"^[<>≤≥=\s]*-?\d[\d.,]* ?[^\d.,\s]"
_LIMIT = r"^(<|>|≤|≥)=? ?(-?[\d.,]+(?:[eE][+-]?\d+)?)$"

log = logging.getLogger(__name__)


def for_patients(options: StudyOptions, table: Table) -> StudyOptions:
    """Without what they say of columns that only the measurements can have."""
    if table.measurements is None:
        if given := [key for key in (*MeasurementLayout.model_fields, "measured", "one_unit") if getattr(options, key)]:
            raise InputError(f"{setting(given[0])} describes a table of measurements. Give {setting('measurements')}.")
        return options
    missing = {name: codes for name, codes in options.missing.items() if name == EVERY_COLUMN or table.has(name)}
    return options.model_copy(update={"missing": missing, "allow_leaky": tuple(filter(table.has, options.allow_leaky))})


def describe_measuring(table: Table, study: Study, options: StudyOptions) -> tuple[Measuring, dict[str, str]]:
    """Of a training table's patients. Also gives the reason for each value that is left out."""
    assert table.measurements is not None
    measuring = Measuring().laid_out(options)
    laboratory = Laboratory.of(table, study, measuring)
    names = laboratory.names
    source = laboratory.table.name
    named = [name for name in (*options.missing, *options.allow_leaky) if name != EVERY_COLUMN and not table.has(name)]
    if absent := [name for name in (*options.measured, *options.one_unit, *named) if name_key(name) not in names]:
        raise InputError(f"{source} has no value {quoted(absent[0])}. Its values are: {', '.join(names.values())}")
    asked = keys(options.measured)
    outcome_columns = keys((*study.outcome_columns, *(name for one in study.history for name in one.columns)))
    values = []
    left_out = {}
    for key, name in names.items():
        if asked and key not in asked:
            continue
        found = "it is a column of the outcome" if key in outcome_columns else _describe(laboratory, name, options)
        if isinstance(found, MeasuredValue):
            values.append(found)
        elif asked:
            raise InputError(f"{source}: {quoted(name)} cannot be in {setting('measured')}, since {found}.")
        else:
            left_out[name] = found
        if len(values) > MAX_MEASURED_VALUES:
            raise InputError(
                f"{source} has more than {MAX_MEASURED_VALUES} values, which is the limit. Choose some with "
                f"{setting('measured')}."
            )
    if not values:
        reasons = "".join(f" {quoted(name)}: {reason}." for name, reason in list(left_out.items())[:10])
        raise InputError(f"{source} has no value to learn from for these patients.{reasons}")
    measuring = measuring.model_copy(update={"values": tuple(values), "date_order": laboratory.date_order})
    used = keys((study.id_column, *measuring.columns))
    unused = (name for name in (*laboratory.table.names, *names.values()) if name and name_key(name) not in used)
    if left_out:
        log.info("%s: these are not used as measured values, and `check` says why: %s.", source, ", ".join(left_out))
    return measuring.model_copy(update={"unused": tuple(dict.fromkeys(unused))}), left_out


def measuring_of(study: Study) -> Measuring:
    """How to read the measurements that a trained model is given."""
    if study.measuring is None:
        raise InputError(f"The model was trained without measurements. Leave {setting('measurements')} out.")
    return study.measuring


def read_measurements(table: Table, study: Study) -> tuple[Measurements, Tally]:
    """Those of a table's patients, in its order. Without training's column of names, each value has a column."""
    measuring = measuring_of(study)
    assert table.measurements is not None
    if not table.measurements.has(measuring.name_column or ""):
        measuring = measuring.model_copy(update={"name_column": None, "value_column": None})
    laboratory = Laboratory.of(table, study, measuring)
    if not measuring.name_column:
        laboratory.table.require(measuring.names, "The model was trained with it; add it, with blanks if need be.")
    else:
        _refuse_other_spellings(laboratory)
    day, firsts = laboratory.days
    results = np.empty((len(measuring.value_of_series), len(firsts)), dtype=np.float32)
    tallies = {}
    for place, value in enumerate(measuring.values):
        cells, rows = laboratory.cells(value.name)
        series = _series(cells, value)
        is_known = ~np.isnan(series[0])
        known_days = day[rows[is_known]]
        counts = np.bincount(known_days, minlength=len(firsts))
        sums = [np.bincount(known_days, one[is_known], len(firsts)) for one in series]
        results[measuring.value_of_series == place] = sums / np.where(counts > 0, counts, np.nan)
        if (units := _stated_units(laboratory, value.name)) is not None:
            check_stated_units(laboratory.table.name, value, series[0], units, laboratory.patient[rows])
        is_limit = matches(cells.values, _LIMIT) | matches(cells.values, _NONE_FOUND)
        tallies[value.name] = ValueTally(
            patients=len(np.unique(laboratory.patient[firsts[counts > 0]])),
            results=int(is_known.sum()),
            limits=0 if value.labels else int(cells.counts[is_limit].sum()),
            repeats=int(is_known.sum() - (counts > 0).sum()),
            blanks=int((~is_known).sum()),
        )
    has_result = np.zeros(len(firsts), dtype=bool)
    for one in results:
        has_result |= ~np.isnan(one)
    firsts = firsts[has_result]
    bounds = laboratory.patient[firsts].searchsorted(np.arange(len(table) + 1))
    measurements = replace(
        Measurements.none(len(table), measuring),
        starts=bounds[:-1],
        stops=bounds[1:],
        time=laboratory.time[firsts],
        results=results if has_result.all() else results[:, has_result],
        has_untimed=np.isin(np.arange(len(table)), laboratory.untimed),
    )
    if absent := [name for name, tally in tallies.items() if not tally.results and len(table) >= FEWEST_SHOWN]:
        log.warning("%s has no result of %s. Check the names.", laboratory.table.name, ", ".join(absent))
    return measurements, Tally(len(laboratory.table), laboratory.strangers, len(laboratory.untimed), tallies)


def _describe(laboratory: Laboratory, name: str, options: StudyOptions) -> MeasuredValue | str:
    """A value, or the reason why this is none."""
    cells, rows = laboratory.cells(name)
    missing = unknown_codes(cells, options.missing, is_time=True)  # the codes for every feature are not for results
    reading = _as_numbers(cells, missing, none_found="")
    is_numeric = reading.is_numeric() or matches(reading.text, _WITH_UNIT).sum() > 2 * MAX_MEASURED_LABELS
    is_known = (reading.is_number | reading.is_word | matches(cells.values, _NONE_FOUND))[cells.codes]
    patient = laboratory.patient[rows[is_known]]
    if len(np.unique(patient)) < FEWEST_SHOWN:
        return f"fewer than {FEWEST_SHOWN} patients have a result"
    if holds_written_dates(reading):
        return "it holds dates"
    entry = cells.table.entry(name)
    value = MeasuredValue(
        name=name,
        description=entry.description,
        unit=entry.unit,
        missing=missing,
        is_one_unit=name_key(name) in keys(options.one_unit),
    )
    if is_numeric:
        results = _series(cells, value)[0][is_known]
        _warn_of_codes(cells, missing)
        if (units := _stated_units(laboratory, name)) is not None:
            check_stated_units(cells.table.name, value, results, units[is_known], patient)
            value = value.model_copy(
                update={"stated_units": tuple(units[is_known].remove_unused_categories().categories)}
            )
    else:
        labels = read_labels(cells, missing)[is_known]
        if len(labels.categories) > MAX_MEASURED_LABELS:
            return f"it holds more than {MAX_MEASURED_LABELS} different labels"
        if is_known.all() and not laboratory.measuring.name_column:
            _refuse_names_of_values(cells, labels, laboratory.days[0][rows])
        patients = pd.Series(patient).groupby(pd.Series(labels), observed=True).nunique()
        value = value.model_copy(update={"labels": tuple(patients.index[patients >= FEWEST_SHOWN])})
        if len(value.labels) < 2:
            return f"it has no two labels that {FEWEST_SHOWN} patients have"
        results = labels.codes.astype(np.float64)
    in_order = np.argsort(laboratory.days[0][rows[is_known]], kind="stable")
    series = Series(patient, laboratory.time[rows[is_known]], results).take(in_order)
    return _why_no_measurement(series, is_asked=bool(options.measured)) or value


def _why_no_measurement(series: Series, is_asked: bool) -> str | None:
    """Exports also hold facts about the patient, and numbers of samples and visits."""
    results = series.results
    is_later_day = ~series.is_last[:-1] & (np.diff(series.time) > 0)
    changes = np.diff(results)[is_later_day]
    is_repeated = len(np.unique(series.patient[:-1][is_later_day])) >= FEWEST_SHOWN
    if results.min() == results.max() or (is_repeated and not changes.any()):
        return "it never changes within a patient. If it is known at the transplant, it belongs among the features"
    if is_asked:
        return None
    if is_repeated and len(changes) >= 50 and max(np.mean(changes > 0), np.mean(changes < 0)) > 0.99:
        return "it only counts time or visits"
    are_close = np.ptp(results) < max(2 * len(results), results.min())
    if len(results) >= 100 and are_close and (results % 1 == 0).all() and pd.Index(results).is_unique:
        return "it numbers the rows or the samples"
    return None


def _warn_of_codes(cells: Cells, missing: tuple[str, ...]) -> None:
    for suspect in suspect_codes(cells, missing, is_label=False):
        if 0 <= float(suspect.code) <= 100:  # as a chimerism often is
            continue
        advice = setting("missing", f"{cells.name}={suspect.code}")
        found = f"{suspect.code} in {quoted(cells.name)}"
        log.warning("%s: %s is read as a result. If it means unknown, give %s.", cells.table.name, found, advice)


def _as_numbers(cells: Cells, missing: Collection[str], none_found: str = "0") -> Reading:
    """A code for unknown stays one, even if it looks like a limit."""
    texts = pc.replace_substring_regex(cells.values, _MARKED, r"\1")
    texts = pc.replace_substring_regex(texts, _LIMIT, r"\2")
    texts = pc.replace_substring_regex(texts, _NONE_FOUND, none_found)
    return read_numbers(replace(cells, values=pc.if_else(cells.unknown(missing), "", texts)))


def _series(cells: Cells, value: MeasuredValue) -> Floats:
    """[series, rows]. A label that few or no training patients had is a result with none of the known labels."""
    if not value.labels:
        reading = _as_numbers(cells, value.missing)
        has_unit = reading.is_word & matches(reading.text, _WITH_UNIT)
        cells.refuse(has_unit, "a number with other text", "Write the number alone, and any unit in a column `unit`.")
        return reading.numbers()[None]
    labels = read_labels(cells, value.missing)
    place = labels.set_categories(value.labels).codes
    return np.where(labels.codes < 0, np.nan, place == np.arange(len(value.labels))[:, None])


def _refuse_names_of_values(cells: Cells, labels: pd.Categorical, day: Ints) -> None:
    """A patient does not have several labels of one value on most days."""
    if (pd.Series(labels.codes).groupby(day).nunique() > 1).mean() > 0.25:
        raise cells.error(
            "patients often have several of its labels on one day, as if it named the value in each row. If so, give "
            f"{setting('measurement_name', cells.name)} and {setting('measurement_value')}. Otherwise leave it out "
            f"of {setting('measured')}."
        )


def _refuse_other_spellings(laboratory: Laboratory) -> None:
    """A later table may have any other value. One whose name is nearly that of a known one may be that one."""
    measuring = laboratory.measuring
    for key in sorted(laboratory.names.keys() - keys((*measuring.names, *measuring.unused))):
        for name in measuring.names:
            is_part = name_key(name) in re.split(r"[\W_]+", key) or key.startswith(f"{name_key(name)}_")
            if is_part or sorted(key) == sorted(name_key(name)) or get_close_matches(key, [name_key(name)], cutoff=0.8):
                raise InputError(
                    f"{laboratory.table.name} has the value {quoted(laboratory.names[key])}, which training did not. "
                    f"If it is {quoted(name)}, give it that name. Otherwise remove its rows."
                )


def _stated_units(laboratory: Laboratory, name: str) -> pd.Categorical | None:
    """Of each of a value's rows, if the table has a column for that."""
    columns = UNIT_COLUMNS if laboratory.measuring.name_column else [f"{name}_{unit}" for unit in UNIT_COLUMNS]
    column = next(filter(laboratory.table.has, columns), None)
    return None if column is None else read_labels(laboratory.cells(name, column)[0])
