"""From scikit-learn's X and y to a table and a history, which then go through the same door as the job's."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hct.arrays import Bools, Floats
from hct.checks.histories import are_strays, check_history
from hct.cohort import Cohort, Outcomes, Patients, Study, conventions
from hct.cohort.history import DEATH, Event, History
from hct.cohort.parsing.cohorts import history_of, parse_patients, training_cohort
from hct.cohort.parsing.laboratory import with_measurements
from hct.cohort.parsing.named_outcomes import describe_outcomes
from hct.cohort.parsing.selection import Criteria, Selection
from hct.cohort.parsing.table import Table
from hct.cohort.spelling import keys
from hct.cohort.study import EventColumns, FollowUp
from hct.errors import InputError
from hct.options import MeasurementLayout, StudyOptions

Features = pd.DataFrame | NDArray[Any]
Targets = pd.DataFrame | NDArray[Any]

MAX_CAUSES = 20  # a higher code, such as 99, is not a cause's number

log = logging.getLogger(__name__)


def as_cohort(
    X: Features,
    y: Targets,
    groups: ArrayLike | None,
    history: pd.DataFrame | None,
    measurements: pd.DataFrame | None,
    options: StudyOptions,
    uncensored: bool,
) -> Cohort:
    """The dtypes of X say which features are quantities and which are categories."""
    frame = _as_frame(X)
    duration, cause = _duration_and_cause(y, X)
    if cause.all() and cause.max(initial=0) > 1 and not uncensored:
        raise InputError(
            "No event in `y` is 0, which stands for censoring. If 1 means censored and 2 an event, as in R, subtract "
            "1. If these are causes and nobody is censored, state that with `uncensored=True`."
        )
    events = _as_events(history, X)
    if events and measurements is None and not (options.landmarks or options.outcome):
        raise InputError(
            "A `history` is learned from for later days or other outcomes. Give `landmarks` or `outcomes`."
        )
    features = tuple(frame.columns)
    numbers = tuple(frame.select_dtypes("number").columns)
    labels = tuple(name for name in features if name not in numbers)
    options = options.model_copy(update={"features": features, "as_number": numbers, "as_label": labels})
    taken = keys((*features, *events))
    follow_up = _follow_up(events, int(cause.max(initial=1)), taken, options)
    for number, ending in enumerate(follow_up.history[len(events) :], 1):
        events[ending.name] = _as_ending(duration, cause == number)
    group = None
    if groups is not None:
        values = _group_values(groups, len(frame))
        same = (name for name in features if _group_values(frame[name], len(frame)).equals(values))
        if (group := next(same, _unused("group", taken))) not in features:
            frame[group] = values
    id_column = _unused("row", taken | keys(map(str, () if measurements is None else measurements)))
    table = Table.from_frame(frame, "`X`, `y` and `history`" if history is not None else "`X` and `y`")
    rows = Selection.of(_with_measurements(table, X, measurements, id_column), id_column)
    rows = replace(rows, history=History(events), is_training=True)
    return training_cohort(rows, follow_up, Criteria(id_column), group, options)


def as_patients(
    X: Features,
    groups: ArrayLike | None,
    study: Study,
    history: pd.DataFrame | None = None,
    measurements: pd.DataFrame | None = None,
) -> Patients:
    """Columns are found by name. An array's, and all columns for a model of an array, are found by position."""
    names = [feature.name for feature in study.features]
    frame = _as_frame(X)
    by_position = names == [f"x{place}" for place in range(len(names))] and not set(names) <= set(frame.columns)
    if by_position or not isinstance(X, pd.DataFrame):
        if frame.shape[1] != len(names):
            raise InputError(f"`X` has {frame.shape[1]} features, and the model was trained with {len(names)}.")
        frame = frame.set_axis(names, axis="columns")
    if groups is not None and study.group_column and study.group_column not in names:
        frame[study.group_column] = _group_values(groups, len(frame))
    # scikit-learn's tools may repeat rows, so an ID column is no concern here.
    table = Table.from_frame(frame.drop(columns=study.id_column, errors="ignore"), "X")
    table = _with_measurements(table, X, measurements, study.id_column)
    study = study.with_layout(MeasurementLayout(measurement_time="time"))
    if not study.has_course:
        return parse_patients(table, study, group_required=False)
    events = _as_events(history, X)
    known = history_of(Table.from_frame(frame[[]]), study).events
    if others := [name for name in events if name not in known]:
        listed = ", ".join(event.name for event in study.intermediate_events)
        raise InputError(f"`history` has the event {others[0]!r}, and the model knows {listed}.")
    return parse_patients(table, study, group_required=False, history=History({**known, **events}))


def as_main_outcome(y: Targets, X: Features, history: pd.DataFrame | None, study: Study) -> Outcomes:
    """`y`, unless it is death and the main outcome needs the history. Where unknown, that is censored at 0."""
    duration, cause = _duration_and_cause(y, X)
    needed = {event.name for event in study.outcome_events if event.name != DEATH and not event.flag_column}
    if history is not None and len(study.endings) == 1:
        whole = History(_as_events(history, X) | {study.endings[0]: _as_ending(duration, cause == 1)})
        table = Table.from_frame(pd.DataFrame(index=range(len(X))), "`y` and `history`")
        check_history(Selection(table, history=whole).dataset(study.for_cohort))
    if not needed:
        cause = np.where(np.isnan(duration), 0, cause)
        return Outcomes(np.nan_to_num(duration), cause > 0, cause)
    if absent := needed - (events := _as_events(history, X)).keys():
        raise InputError(f"The main outcome needs a `history` with {', '.join(sorted(absent))}.")
    return History(events | {DEATH: _as_ending(duration, cause == 1)}).outcomes(study.cause_events, study.clock)[0]


def _duration_and_cause(y: Targets, X: Features) -> tuple[Floats, Floats]:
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
    check_rows(X, y, "y")
    if (other := ~np.isin(cause, np.arange(MAX_CAUSES + 1))).any():
        raise InputError(
            f"The event in `y` is {cause[other][0]:g} at position {other.argmax()}. It must be 0 for censoring, or 1, "
            "2 and so on for the causes. Remove the patients whose outcome is unknown from both `X` and `y`."
        )
    if (other := ~np.isfinite(time)).any():
        raise InputError(f"The time in `y` is {time[other][0]:g} at position {other.argmax()}. It must be 0 or more.")
    return _without_strays(time, "y", "duration"), cause


def check_rows(X: Features, other: Any, name: str) -> None:
    """Rows are matched by position, so an index must not say otherwise."""
    if len(other) != len(X):
        raise InputError(f"`X` has {len(X):,} patients, and `{name}` has {len(other):,}.")
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.DataFrame | pd.Series)):
        return
    if not X.index.equals(other.index) and X.index.isin(other.index).all():
        raise InputError(
            f"`{name}` has the index of `X` in another order. Pass `{name}.loc[X.index]` or, if the rows are in the "
            "same order as they stand, reset both indexes."
        )


def _with_measurements(table: Table, X: Features, measurements: pd.DataFrame | None, id_column: str) -> Table:
    """The patients are numbered, and each row of the measurements goes to every patient with its label."""
    if measurements is None:
        return table
    if not (isinstance(X, pd.DataFrame) and isinstance(measurements, pd.DataFrame)):
        raise InputError("`X` and `measurements` must be DataFrames, since the index says whose each measurement is.")
    labels = measurements.index.unique()
    # Row numbers on either side would match the wrong patients, and still match.
    is_numbered = isinstance(measurements.index, pd.RangeIndex) and len(measurements) > len(X)
    is_shifted = (
        X.index.equals(pd.RangeIndex(len(X))) and 0 not in labels and len(X) in labels and len(labels) <= len(X)
    )
    if is_numbered or is_shifted:
        raise InputError(
            "The index of `X` or of `measurements` seems to number the rows. Both must hold the patients' IDs: use "
            "`set_index`."
        )
    patients = pd.DataFrame({"label": X.index.to_flat_index().astype(object), "number": np.arange(1, len(X) + 1)})
    rows = pd.DataFrame({"label": measurements.index.to_flat_index().astype(object), "row": range(len(measurements))})
    rows = rows.merge(patients, on="label", how="left")
    others = -1 - pd.factorize(rows["label"])[0]
    ids = np.where(rows["number"].isna(), others, rows["number"]).astype(np.int64)
    frame = measurements.iloc[rows["row"]].reset_index(drop=True).assign(**{id_column: ids})
    results = replace(Table.from_frame(frame, "`measurements`"), rows=rows["row"].to_numpy() + 1)
    return with_measurements(Selection.of(table, id_column).table, results, id_column)


def _follow_up(earlier: Collection[str], cause_count: int, taken: set[str], options: StudyOptions) -> FollowUp:
    """The `earlier` events, which are those of `history`, and then an ending for each cause of `y`."""
    time = _unused("duration", taken)
    flag = _unused("event", taken)
    causes = tuple(f"cause{number}" for number in range(1, cause_count + 1))
    endings = {f"{time}:{cause}": "the event" for cause in causes}
    if options.outcome:
        if cause_count > 1 or DEATH in earlier:
            raise InputError("With `outcomes`, the one event of `y` is death, and `history` holds all the others.")
        endings = {DEATH: DEATH}
    history = list(map(_as_columns, earlier))
    history += [EventColumns(name=name, time_column=time, flag_column=flag, words=endings[name]) for name in endings]
    first, *competing = endings
    follow_up = FollowUp(
        history=tuple(history),
        outcome=(first,),
        competing=tuple(competing),
        time_column=time,
        time_unit=options.time_unit,
        late_events=options.late_events,
        causes=causes if competing else (),
        sources={"event_column": "convention"},
    )
    return follow_up.with_outcomes(describe_outcomes(options.outcome, history)) if options.outcome else follow_up


def _without_strays(times: Floats, argument: str, column: str) -> Floats:
    """As in a table, a stray negative time is unknown."""
    if (negative := times < 0).any():
        problem = f"The time in `{argument}` is negative in {column!r}, first at position {negative.argmax()}"
        if not are_strays(negative, column):
            raise InputError(f"{problem}. Correct those times ({negative.sum():,}), or leave the patients out.")
        log.warning("%s. Those times (%d) are read as unknown.", problem, negative.sum())
    return np.where(negative, np.nan, times)


def _as_ending(duration: Floats, has_come: Bools) -> Event:
    return Event.recorded(has_come.astype(np.float64), duration, duration, written=duration)


def _as_columns(name: str) -> EventColumns:
    known = conventions.endpoint(name)
    return EventColumns(name=name, time_column=name, words=known.event if known else name)


def _as_events(history: pd.DataFrame | None, X: Features) -> dict[str, Event]:
    if history is None:
        return {}
    if not isinstance(history, pd.DataFrame) or any(dtype.kind not in "iuf" for dtype in history.dtypes):
        raise InputError("`history` must be a DataFrame of times: inf where an event has not happened, NaN if unknown.")
    check_rows(X, history, "history")
    events = {}
    for name, onset in zip(map(str, history.columns), history.to_numpy(np.float64, na_value=np.nan).T, strict=True):
        happened = np.where(np.isnan(onset), np.nan, onset < np.inf)
        time = _without_strays(onset, "history", name)
        events[name] = Event.recorded(happened, time, time, written=time)
    return events


def _as_frame(X: Features) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        if len(times := X.select_dtypes(["datetime", "datetimetz", "timedelta"]).columns):
            raise InputError(f"`X` holds dates or durations in {times[0]!r}. Turn them into numbers, such as years.")
        frame = X.rename(columns=str).reset_index(drop=True)
        if len(keys(frame.columns)) < frame.shape[1]:
            raise InputError("Two columns of `X` have the same name, letter case aside. Rename or remove one.")
        return frame.astype({name: np.float64 for name, dtype in frame.dtypes.items() if dtype == np.float32})
    try:
        numbers = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("`X` must be a DataFrame or a dense numeric array. Categories need a DataFrame.") from error
    if numbers.ndim != 2:
        raise InputError(f"`X` must have a row for each patient and a column for each feature, not {numbers.shape}.")
    return pd.DataFrame(numbers).add_prefix("x")


def _group_values(groups: ArrayLike, patients: int) -> pd.Series:
    values = np.asarray(groups, dtype=object)
    if values.shape != (patients,):
        raise InputError(f"`groups` needs one entry for each of {patients:,} patients, not the shape {values.shape}.")
    return pd.Series(values, dtype="string")


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name
