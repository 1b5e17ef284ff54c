"""Describing the columns of a training table: its groups, features, established scores and subgroups."""

from collections.abc import Iterable, Mapping

import pandas as pd

from hct.cohort import Feature, Study
from hct.cohort.parsing.columns import (
    baseline_columns,
)
from hct.cohort.parsing.features import describe_feature, with_spellings
from hct.cohort.parsing.groupings import group_names
from hct.cohort.parsing.spelling import name_key
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.unknowns import EVERY_COLUMN, codes_for, unknown_codes
from hct.cohort.study import EVERYONE, NOT_RECORDED, Source
from hct.disclosure import FEWEST_SHOWN
from hct.errors import setting
from hct.options import OutcomeOptions, StudyOptions


def describe_groups(table: Table, study: Study, options: OutcomeOptions) -> Study:
    if study.group_column is None:
        return study
    entry = table.entry(study.group_column)
    study = with_codes(study, {study.group_column: unknown_codes(table.cells(study.group_column), options.missing)})
    return study.model_copy(update={"group_labels": dict(entry.labels), "group_description": entry.description})


def fact_sources(study: Study, options: StudyOptions) -> dict[str, Source]:
    sources = dict(study.sources)
    sources["horizons"] = "convention" if options.horizons is None else "option"
    if options.outcome_name:
        sources["outcome_name"] = "option"
    for name, codes in study.missing.items():
        outcome = study.event_column if name in study.competing_columns else name
        stated = {code for column in (name, outcome, EVERY_COLUMN) for code in codes_for(options.missing, column)}
        sources.setdefault(f"missing.{name_key(name)}", "option" if stated & set(codes) else "dictionary")
    return sources


def with_codes(study: Study, more: Mapping[str, tuple[str, ...]]) -> Study:
    """A column that has several parts, such as the group and a feature, is listed once."""
    by_key = {name_key(name): (name, codes) for name, codes in (*more.items(), *study.missing.items())}
    return study.model_copy(update={"missing": {name: codes for name, codes in by_key.values() if codes}})


def describe_columns(table: Table, study: Study, names: list[str], options: StudyOptions) -> tuple[Study, pd.DataFrame]:
    """The study with its features, established scores, subgroups and clusters; and the features' values."""
    established = baseline_columns(table, study, options.compare_with, "compare_with")
    subgroups = baseline_columns(table, study, options.subgroups, "subgroups")
    clusters = [options.fold_by] if options.fold_by else []
    table.require(clusters, f"Correct the name given to {setting('fold_by')}.")
    cells = {name: table.cells(name) for name in (*names, *established, *subgroups, *clusters)}
    study = with_codes(study, {name: unknown_codes(column, options.missing) for name, column in cells.items()})
    read = {
        name: describe_feature(name, cells[name], codes_for(study.missing, name), options)
        for name in dict.fromkeys((*names, *established))
    }
    as_groups = [
        Feature(
            name=name, kind="label", description=table.entry(name).description, labels=dict(table.entry(name).labels)
        )
        for name in subgroups
    ]
    described = {
        "features": tuple(read[name][0] for name in names),
        "established": tuple(read[name][0] for name in established),
        "subgroups": tuple(as_groups),
        "cluster_column": options.fold_by,
    }
    return study.model_copy(update=described), pd.DataFrame({name: read[name][1] for name in names})


def spell_labels(table: Table, study: Study) -> Study:
    def spelled(features: Iterable[Feature]) -> tuple[Feature, ...]:
        return tuple(with_spellings(one, table.cells(one.name), codes_for(study.missing, one.name)) for one in features)

    sizes = pd.Series(group_names(table, study)).value_counts()
    public = (EVERYONE, NOT_RECORDED, *study.group_labels.values())
    groups = sorted(str(name) for name, size in sizes.items() if size >= FEWEST_SHOWN or name in public)
    described = {field: spelled(getattr(study, field)) for field in ("features", "established", "subgroups")}
    return study.model_copy(update={**described, "groups": tuple(groups)})
