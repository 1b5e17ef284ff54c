"""What sorts patients without being learned from: their groups, clusters and years of transplant."""

import numpy as np
import pandas as pd

from hct.arrays import Floats, Ints, Texts
from hct.cohort import Cohort, Study
from hct.cohort.conventions import YEAR_COLUMNS
from hct.cohort.parsing.dates import calendar_years
from hct.cohort.parsing.limits import MAX_GROUPS
from hct.cohort.parsing.spelling import label_key, name_key
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.times import follow_up_dates
from hct.cohort.parsing.unknowns import codes_for
from hct.cohort.parsing.values import read_groups, read_labels, row_numbers
from hct.cohort.study import EVERYONE
from hct.errors import setting


def group_names(table: Table, study: Study) -> Texts:
    if study.group_column is None or not table.has(study.group_column):
        return np.full(len(table), EVERYONE, dtype=object)
    names = {label_key(name): name for name in study.groups} | study.group_labels
    return read_groups(table.cells(study.group_column), codes_for(study.missing, study.group_column), names)


def read_clusters(table: Table, study: Study) -> Ints | None:
    """Patients whose cluster is unknown may share one, so they stay together."""
    if study.cluster_column is None or not table.has(study.cluster_column):
        return None
    labels = read_labels(table.cells(study.cluster_column), codes_for(study.missing, study.cluster_column))
    return pd.factorize(labels.codes)[0].astype(np.int64)


def read_years(table: Table, study: Study) -> Floats | None:
    if study.dates and not (dates := follow_up_dates(table, study)).are_serial:
        return calendar_years(dates.days[0])
    described = (name for name in table.names if name_key(table.entry(name).description) in YEAR_COLUMNS)
    if name := next(filter(table.has, (*YEAR_COLUMNS, *described)), None):
        years = row_numbers(table.cells(name))
        if (is_year := (years >= 1950) & (years <= 2100)).any():
            return np.where(is_year, years, np.nan)
    return None


def check_groupings(table: Table, cohort: Cohort) -> None:
    study = cohort.study
    groupings = [(name, "subgroups", labels) for name, labels in cohort.subgroups.items()]
    for name, option, labels in [(study.group_column, "group_column", cohort.patients.groups), *groupings]:
        if name and (count := len(set(labels))) > MAX_GROUPS:
            raise table.cells(name).error(
                f"{count:,} groups, and the limit is {MAX_GROUPS}. Merge some, or change {setting(option)}."
            )
    if study.cluster_column and cohort.clusters is not None and not cohort.clusters.any():
        raise table.cells(study.cluster_column).error(
            f"every patient has the same value, and {setting('fold_by')} needs at least two."
        )
