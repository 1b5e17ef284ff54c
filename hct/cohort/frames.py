"""From scikit-learn's X and y to patients and outcomes. Their types are trusted: nothing is guessed from values."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hct.arrays import Texts
from hct.cohort import Cohort, Feature, Outcomes, Patients, Study, conventions
from hct.cohort.history import Event, History
from hct.cohort.horizons import choose_horizons, horizon_of
from hct.cohort.parsing import Table, parse_patients
from hct.cohort.parsing.columns import keys
from hct.cohort.parsing.features import describe_feature, read_feature
from hct.cohort.parsing.giveaways import giveaway
from hct.cohort.parsing.groupings import group_names
from hct.cohort.parsing.leaks import Leak, refuse_leaks
from hct.cohort.parsing.spelling import name_key
from hct.cohort.parsing.studies import choose_landmarks, shown_groups
from hct.cohort.patients import Step
from hct.cohort.study import EVERYONE, EventColumns, FollowUp
from hct.cohort.twins import with_twins
from hct.errors import InputError
from hct.options import StudyOptions

Features = pd.DataFrame | NDArray[Any]
Targets = pd.DataFrame | NDArray[Any]

MAX_CAUSES = 20  # a higher code, such as 99, is not a cause's number


def as_cohort(
    X: Features,
    y: Targets,
    groups: ArrayLike | None,
    history: pd.DataFrame | None,
    options: StudyOptions,
    uncensored: bool,
) -> Cohort:
    """The dtypes of X say which features are quantities and which are categories."""
    frame, outcomes = _as_frame(X), as_outcomes(y, X)
    _check_outcomes(outcomes, uncensored)
    described = {str(name): _as_feature(str(name), column) for name, column in frame.items()}
    features = pd.DataFrame({name: values for name, (_, values) in described.items()})
    reasons = {
        name: giveaway(features[name], outcomes)
        for name in described
        if name_key(name) not in keys(options.allow_leaky)
    }
    refuse_leaks("X", {name: Leak(reason) for name, reason in reasons.items() if reason})

    group_column, names = _as_groups(groups, frame)
    count = int(outcomes.cause.max())
    follow_up = FollowUp(
        time_column=_unused("duration", frame),
        event_column=_unused("event", frame),
        time_unit=options.time_unit,
        causes=tuple(f"cause{number}" for number in range(1, count + 1)) if count > 1 else (),
        history=tuple(_as_event(str(name)) for name in (() if history is None else history.columns)),
    )
    entry = horizon_of(options.entry, options.time_unit) if options.entry else None
    if entry and (early := np.count_nonzero(outcomes.time <= entry.time)):
        raise InputError(f"{early:,} times in `y` end by the `entry`. Remove those patients from both `X` and `y`.")
    study = Study(
        **dict(follow_up),
        id_column=_unused("row", frame),
        group_column=group_column,
        groups=shown_groups(names),
        features=tuple(feature for feature, _ in described.values()),
        entry=entry,
        horizons=choose_horizons(outcomes, options.horizons, options.time_unit, entry.time if entry else 0),
        landmarks=choose_landmarks(outcomes, follow_up, entry, options.landmarks),
    )
    if bool(study.landmarks) != bool(study.intermediate_events):
        raise InputError("`landmarks` and a `history` of events before the outcome need each other. Give both.")
    ids = np.arange(len(frame)).astype(str).astype(object)
    patients = Patients(ids, features, names, history=_as_history(history, X, study))
    return with_twins(Cohort(study, patients, outcomes, flow=(Step("Rows in the table", 0, len(frame)),)))


def as_patients(X: Features, groups: ArrayLike | None, study: Study, history: pd.DataFrame | None = None) -> Patients:
    """Columns are found by name. An array's, and all columns for a model of an array, are found by position."""
    names, frame = [feature.name for feature in study.features], _as_frame(X)
    by_position = names == [f"x{place}" for place in range(len(names))] and not set(names) <= set(frame.columns)
    if by_position or not isinstance(X, pd.DataFrame):
        if frame.shape[1] != len(names):
            raise InputError(f"`X` has {frame.shape[1]} features, and the model was trained with {len(names)}.")
        frame = frame.set_axis(names, axis="columns")
    if groups is not None and study.group_column and study.group_column not in names:
        frame[study.group_column] = _group_values(groups, len(frame))
    # scikit-learn's tools may repeat rows, so an ID column is no concern here.
    frame = frame.drop(columns=study.id_column, errors="ignore")
    patients = parse_patients(Table.from_frame(frame, "X"), study, group_required=False)
    return replace(patients, history=_as_history(history, X, study))


def as_outcomes(y: Targets, X: Features) -> Outcomes:
    columns: list[pd.Series | NDArray[Any]]
    if isinstance(y, pd.DataFrame) and {"event", "duration"} == set(y.columns):
        columns = [y["event"], y["duration"]]
    elif isinstance(y, np.ndarray) and y.dtype.names and len(y.dtype.names) == 2:
        columns = [y[name] for name in y.dtype.names]
    else:
        raise InputError(
            "`y` must be a DataFrame with just the columns `event` and `duration`, or a structured array of the event "
            "and the time, as `sksurv.util.Surv` makes. For delayed entry, keep the patients who had entered by one "
            "time, and give that time as the parameter `entry`."
        )
    if any(column.dtype.kind not in "biuf" for column in columns) or columns[1].dtype.kind == "b":
        raise InputError("`y` must hold the event as a number or a bool, and then the time as a number.")
    cause, time = (pd.Series(column).to_numpy(np.float64, na_value=np.nan) for column in columns)
    _check_rows(X, y, "y")
    if (other := ~np.isin(cause, np.arange(MAX_CAUSES + 1))).any():
        raise InputError(
            f"The event in `y` is {cause[other][0]:g} at position {other.argmax()}. It must be 0 for censoring, or 1, "
            "2 and so on for the causes. Remove the patients whose outcome is unknown from both `X` and `y`."
        )
    if (other := ~(np.isfinite(time) & (time >= 0))).any():
        raise InputError(f"The time in `y` is {time[other][0]:g} at position {other.argmax()}. It must be 0 or more.")
    return Outcomes(time, cause > 0, cause)


def _check_outcomes(outcomes: Outcomes, uncensored: bool) -> None:
    if not (outcomes.cause == 1).any():
        raise InputError(f"`y` has no events of the first cause among {len(outcomes):,} patients.")
    if outcomes.event.all() and outcomes.cause.max() > 1 and not uncensored:
        raise InputError(
            "No event in `y` is 0, which stands for censoring. If 1 means censored and 2 an event, as in R, subtract "
            "1. If these are causes and nobody is censored, state that with `uncensored=True`."
        )


def _check_rows(X: Features, other: Targets, name: str) -> None:
    """Rows are matched by position, so an index must not say otherwise."""
    if len(other) != len(X):
        raise InputError(f"`X` has {len(X):,} patients, and `{name}` has {len(other):,}.")
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.DataFrame)):
        return
    if not X.index.equals(other.index) and X.index.isin(other.index).all():
        raise InputError(
            f"`{name}` has the index of `X` in another order. Pass `{name}.loc[X.index]` or, if the rows are in the "
            "same order as they stand, reset both indexes."
        )


def _as_feature(name: str, column: pd.Series) -> tuple[Feature, Any]:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        if (np.abs(values) > 1e30).any():
            raise InputError(f"`X` holds an infinite or absurdly large number in {name!r}. NaN stands for unknown.")
        return Feature(name=name, kind="number", declared=True, source="option"), values
    # Labels are compared as the job compares them, so that either can use the other's model.
    cells = Table.from_frame(column.to_frame(name), "X").cells(name)
    feature = describe_feature(name, cells, (), StudyOptions(as_label=(name,)))
    return feature, read_feature(cells, feature, ())


def _as_event(name: str) -> EventColumns:
    known = conventions.endpoint(name_key(name))
    return EventColumns(name=name, time_column=name, words=known.event if known else name)


def _as_history(history: pd.DataFrame | None, X: Features, study: Study) -> History:
    """An event that the frame lacks is unknown."""
    if history is None:
        return History({one.name: Event.at(np.full(len(X), np.nan)) for one in study.history})
    if not isinstance(history, pd.DataFrame) or any(dtype.kind not in "iuf" for dtype in history.dtypes):
        raise InputError("`history` must be a DataFrame of times: inf where an event has not happened, NaN if unknown.")
    _check_rows(X, history, "history")
    names, history = [one.name for one in study.history], history.rename(columns=str)
    if others := [name for name in history.columns if name not in names]:
        raise InputError(f"`history` has the event {others[0]!r}, and the model knows {', '.join(names) or 'none'}.")
    times = history.reindex(columns=names).to_numpy(np.float64, na_value=np.nan)
    if (times < 0).any():
        raise InputError("`history` holds a negative time. Times are counted from the transplant.")
    return History({name: Event.at(own) for name, own in zip(names, times.T, strict=True)})


def _as_frame(X: Features) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        if len(times := X.select_dtypes(["datetime", "datetimetz", "timedelta"]).columns):
            raise InputError(f"`X` holds dates or durations in {times[0]!r}. Turn them into numbers, such as years.")
        frame = X.rename(columns=str).reset_index(drop=True)
        if len(keys(frame.columns)) < frame.shape[1]:
            raise InputError("Two columns of `X` have the same name, letter case aside. Rename or remove one.")
        return frame
    try:
        numbers = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("`X` must be a DataFrame or a dense numeric array. Categories need a DataFrame.") from error
    if numbers.ndim != 2:
        raise InputError(f"`X` must have a row for each patient and a column for each feature, not {numbers.shape}.")
    return pd.DataFrame(numbers).add_prefix("x")


def _as_groups(groups: ArrayLike | None, frame: pd.DataFrame) -> tuple[str | None, Texts]:
    """The name of the group column, which is a feature's if one holds the same values; and each patient's group."""
    if groups is None:
        return None, np.full(len(frame), EVERYONE, dtype=object)
    values = _group_values(groups, len(frame))
    same = (str(name) for name, column in frame.items() if _group_values(column, len(frame)).equals(values))
    name = next(same, _unused("group", frame))
    return name, group_names(Table.from_frame(values.to_frame(name), "groups"), name, {}, {})


def _group_values(groups: ArrayLike, patients: int) -> pd.Series:
    values = np.asarray(groups, dtype=object)
    if values.shape != (patients,):
        raise InputError(f"`groups` needs one entry for each of {patients:,} patients, not the shape {values.shape}.")
    return pd.Series(values, dtype="string")


def _unused(name: str, frame: pd.DataFrame) -> str:
    while name in keys(frame.columns):
        name += "_"
    return name
