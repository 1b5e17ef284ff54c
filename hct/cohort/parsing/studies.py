"""Describing the study of a training table: its features, groups, established scores, subgroups and times."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from hct.arrays import Texts
from hct.cohort import Feature, Horizon, Outcomes, Study
from hct.cohort.horizons import as_asked, choose_horizons, days_within, entry_of, follow_up_limit
from hct.cohort.parsing.baseline import no_features
from hct.cohort.parsing.columns import baseline_columns, choose_features, require_named
from hct.cohort.parsing.features import describe_feature, stated_for
from hct.cohort.parsing.groupings import group_names
from hct.cohort.parsing.selection import Criteria, Selection
from hct.cohort.parsing.table import Table
from hct.cohort.parsing.unknowns import EVERY_COLUMN, Missing, codes_for, unknown_codes
from hct.cohort.spelling import keys, label_key, name_key, quoted
from hct.cohort.study import EVERYONE, NOT_RECORDED, FollowUp, Source
from hct.disclosure import FEWEST_SHOWN
from hct.errors import InputError, setting
from hct.options import StudyOptions

log = logging.getLogger(__name__)


def describe_study(
    rows: Selection,
    outcomes: Outcomes,
    follow_up: FollowUp,
    criteria: Criteria,
    group: str | None,
    options: StudyOptions,
) -> Study:
    """There is a row for each of the outcomes."""
    table = rows.table
    reserved = keys((criteria.id_column, *follow_up.outcome_columns))
    listed = keys(options.features or ()) - keys(options.allow_leaky)
    time_dependent = tuple(event.name for event in follow_up.intermediate_events if event.name in listed)
    features = choose_features(table, options, reserved, group, time_dependent)
    if not features:
        raise no_features(rows, follow_up, outcomes, reserved, options)
    established = baseline_columns(table, reserved, options.compare_with, "compare_with")
    subgroups = baseline_columns(table, reserved, options.subgroups, "subgroups")
    cluster = _cluster_column(table, features, options)
    for option, usable in (("reference", features), ("cut", [*features, *subgroups])):
        if others := [name for name in getattr(options, option) if name_key(name) not in keys(usable)]:
            raise InputError(f"{setting(option)} names {quoted(others[0])}, which is not among {', '.join(usable)}.")
    used = filter(None, (group, *features, *established, *subgroups, cluster))
    unknowns = {name: unknown_codes(table.cells(name), options.missing) for name in used}
    missing = _merged(follow_up.missing, criteria.missing, unknowns)

    def described(names: Iterable[str]) -> tuple[Feature, ...]:
        return tuple(describe_feature(name, table.cells(name), codes_for(missing, name), options) for name in names)

    def as_groups(name: str) -> Feature:
        if stated_for(name, options.cut):
            return described([name])[0]
        about = table.entry(name)
        return Feature(name=name, kind="label", description=about.description, labels=dict(about.labels))

    about = table.entry(group or "")
    entry = entry_of(options.entry, follow_up.time_unit)
    horizons = _horizons(outcomes, follow_up, entry, options)
    words = {condition.text: condition.in_words(table) for condition in criteria.conditions}
    if cluster and table.entry(cluster).description:
        words[cluster] = table.entry(cluster).description
    revised = {
        "missing": missing,
        "outcome_name": options.outcome_name or follow_up.outcome_name,
        "sources": follow_up.sources | _sources(table, missing, options),
    }
    study = Study(
        **dict(follow_up) | revised,
        id_column=criteria.id_column,
        group_column=group,
        group_labels=dict(about.labels),
        group_description=about.description,
        groups=shown_groups(group_names(table, group, missing, about.labels), about.labels.values(), about.order),
        features=described(features),
        established=described(established),
        subgroups=tuple(map(as_groups, subgroups)),
        cluster_column=cluster,
        centre_column=options.centre_column,
        description=options.description or "",
        where=criteria.where,
        test_where=criteria.test_where,
        entry=entry,
        horizons=horizons,
        time_dependent=time_dependent,
        exact_counts=options.exact_counts,
        words=words,
    )
    return study.model_copy(update={"landmarks": _landmarks(table, outcomes, study, options)})


def shown_groups(groups: Texts, labels: Collection[str] = (), order: Iterable[str] = ()) -> tuple[str, ...]:
    """The groups whose names give nobody away, in the order of a factor or of the dictionary's labels."""
    public = (EVERYONE, NOT_RECORDED, *labels)
    names = sorted(name for name, size in Counter(groups).items() if size >= FEWEST_SHOWN or name in public)
    places = {key: place for place, key in enumerate((*order, *map(label_key, labels)))}
    return tuple(sorted(names, key=lambda name: places.get(label_key(name), len(places))))


def _landmarks(table: Table, outcomes: Outcomes, study: Study, options: StudyOptions) -> tuple[Horizon, ...]:
    """Measurements are validated on later days unasked: at the first horizons that enough events follow."""

    def events_after(day: Horizon) -> int:
        return int((outcomes.cause[outcomes.time > day.time] == 1).sum())

    if table.measurements is not None and not options.landmarks:
        days = (as_asked(horizon, study.time_unit) for horizon in study.horizons[:-1][:2])
        return tuple(day for day in days if events_after(day) >= FEWEST_SHOWN)
    start = np.nextafter(study.start, 0)  # the entry itself may be a landmark
    landmarks = days_within(options.landmarks, study.time_unit, start, follow_up_limit(outcomes))
    if landmarks and not study.intermediate_events and table.measurements is None:
        raise InputError(
            f"{setting('landmarks')} needs events that can come before the outcome, or measurements. State them with "
            f"{setting('history', 'gvhd=TIME:FLAG')} or {setting('measurements')}."
        )
    if landmarks and (events := events_after(landmarks[-1])) < FEWEST_SHOWN:
        raise InputError(
            f"Only {events} events come after the landmark {landmarks[-1].name}, too few to learn a prognosis from. "
            f"Give earlier {setting('landmarks')}."
        )
    return landmarks


def _horizons(
    outcomes: Outcomes, follow_up: FollowUp, entry: Horizon | None, options: StudyOptions
) -> tuple[Horizon, ...]:
    horizons = choose_horizons(outcomes, options.horizons, follow_up.time_unit, entry.time if entry else 0)
    if not horizons and options.horizons is None:
        log.warning(
            "Follow-up in %s supports none of the default horizons, so no probabilities are given. If that is not its "
            "unit, state it with %s. Otherwise choose %s.",
            follow_up.time_unit or "the column's own unit",
            setting("time_unit"),
            setting("horizons"),
        )
    return horizons


def check_centre(table: Table, centre: str, features: Iterable[str]) -> str:
    require_named(table, centre_column=centre)
    if name_key(centre) in keys(features):
        raise InputError(
            f"{quoted(centre)} is a feature, so the model would expect of each centre what it observed there. Train "
            f"without it in {setting('features')}."
        )
    return centre


def _cluster_column(table: Table, features: list[str], options: StudyOptions) -> str | None:
    centre = options.centre_column
    cluster = options.fold_by
    require_named(table, fold_by=cluster)
    if centre and cluster and name_key(centre) != name_key(cluster):
        raise InputError(f"{setting('centre_column')} sets the folds, and so does {setting('fold_by')}. Give one.")
    return check_centre(table, centre, features) if centre else cluster


def _merged(*parts: Missing) -> dict[str, tuple[str, ...]]:
    """A column that has several parts, such as the group and a feature, is listed once: as the first part has it."""
    by_key = {name_key(name): (name, codes) for part in reversed(parts) for name, codes in part.items()}
    return {name: codes for name, codes in by_key.values() if codes}


def _sources(table: Table, missing: Mapping[str, tuple[str, ...]], options: StudyOptions) -> dict[str, Source]:
    sources: dict[str, Source] = {
        field: "convention" if getattr(options, field) is None else "option"
        for field in ("id_column", "group_column", "horizons", "entry")
    }
    if options.outcome_name:
        sources["outcome_name"] = "option"
    for name, codes in missing.items():
        entry = table.entry(name)
        stated = {*codes_for(options.missing, name), *options.missing.get(EVERY_COLUMN, ())}
        is_described = {*entry.unknown, *entry.perhaps_unknown} & set(codes)
        key = f"missing.{name_key(name)}"
        sources[key] = "option" if stated & set(codes) else "dictionary" if is_described else "convention"
    return sources
