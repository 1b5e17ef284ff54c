"""What sorts patients without being learned from: their groups, clusters and years of transplant."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.cohort import Cohort, Feature, Study
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.parsing.dates import calendar_years
from hct.cohort.parsing.features import read_feature
from hct.cohort.parsing.limits import MAX_GROUPS
from hct.cohort.parsing.numbers import read_numbers
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import read_with_start
from hct.cohort.parsing.unknowns import Missing, codes_for
from hct.cohort.parsing.values import commonest_spellings, read_labels
from hct.cohort.spelling import label_key, name_key
from hct.cohort.study import EVERYONE, NOT_RECORDED, YEARS
from hct.errors import setting


def group_names(table: Table, column: str | None, missing: Missing, names: Mapping[str, str]) -> Texts:
    """Each row's group under one name: that which `names` gives to its code or label, or its commonest spelling."""
    if column is None or not table.has(column):
        return np.full(len(table), EVERYONE, dtype=object)
    cells = table.cells(column)
    codes = codes_for(missing, column)
    usual = {label_key(name): name for name in (NOT_RECORDED, *names.values())}
    spelled = commonest_spellings(cells, codes) | usual | dict(names)
    groups = [
        NOT_RECORDED if gone else spelled[key] for key, gone in zip(cells.keys, cells.unknown(codes), strict=True)
    ]
    return np.array(groups, dtype=object)[cells.codes]


def study_groups(table: Table, study: Study) -> Texts:
    names = {label_key(name): name for name in study.groups} | study.group_labels
    return group_names(table, study.group_column, study.missing, names)


def subgroup_names(table: Table, study: Study, subgroup: Feature) -> Texts:
    if not subgroup.cuts:
        return group_names(table, subgroup.name, study.missing, subgroup.labels)
    values = read_feature(table.cells(subgroup.name), subgroup, codes_for(study.missing, subgroup.name))
    return np.array([*subgroup.band_names, NOT_RECORDED], dtype=object).take(subgroup.banded(values).codes)


def read_clusters(table: Table, study: Study) -> Ints | None:
    """Patients whose cluster is unknown may share one, so they stay together."""
    if study.cluster_column is None or not table.has(study.cluster_column):
        return None
    labels = read_labels(table.cells(study.cluster_column), codes_for(study.missing, study.cluster_column))
    return pd.factorize(labels.codes)[0].astype(np.int64)


def read_centres(table: Table, study: Study) -> Texts | None:
    if study.centre_column is None or not table.has(study.centre_column):
        return None
    return group_names(table, study.centre_column, study.missing, table.entry(study.centre_column).labels)


def read_years(table: Table, study: Study) -> Floats | None:
    if study.dates and not (dates := read_with_start(table, study, study.time_column)).are_serial:
        return calendar_years(dates.days[0])
    described = (name for name in table.names if name_key(table.entry(name).description) in YEAR_COLUMNS)
    if name := next(filter(table.has, (*YEAR_COLUMNS, *described)), None):
        years = read_numbers(table.cells(name)).by_row
        if (is_year := (years >= YEARS[0]) & (years <= YEARS[1])).any():
            return np.where(is_year, years, np.nan)
    return None


def check_groupings(table: Table, cohort: Cohort) -> None:
    study = cohort.study
    groupings = [(name, "subgroups", labels) for name, labels in cohort.subgroups.items()]
    for name, option, labels in [(study.group_column, "group_column", cohort.patients.groups), *groupings]:
        if name and (count := len(set(labels))) > MAX_GROUPS:
            raise table.cells(name).error(
                f"{count:,} groups, and the limit is {MAX_GROUPS}. Merge some, or change {setting(option)}. "
                f"{setting('cut')} makes bands of a quantity, and {setting('centre_column')} compares centres."
            )
    if study.cluster_column and cohort.clusters is not None and not cohort.clusters.any():
        raise table.cells(study.cluster_column).error(
            f"every patient has the same value, and {setting('centre_column' if study.centre_column else 'fold_by')} "
            "needs at least two."
        )
