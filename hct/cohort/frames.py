"""From scikit-learn's X and y to patients and outcomes. They pass through the parser that reads the job's files."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hct.cohort import Cohort, Outcomes, Patients, Study
from hct.cohort.parsing import Table, parse_cohort, parse_patients
from hct.errors import InputError
from hct.options import StudyOptions

Features = pd.DataFrame | NDArray[Any]
Targets = pd.DataFrame | NDArray[Any]

MAX_CAUSES = 20  # a higher code, such as 99, is not a cause's number


def as_cohort(X: Features, y: Targets, groups: ArrayLike | None, options: StudyOptions) -> Cohort:
    """The dtypes of X say which features are quantities and which are categories."""
    frame = _as_frame(X)
    outcomes, features = as_outcomes(y, len(frame)), tuple(frame.columns)
    quantities = tuple(frame.select_dtypes("number").columns)
    id_column, time_column, event_column = (_unused(name, frame) for name in ("row", "duration", "event"))
    added: dict[str, ArrayLike] = {
        id_column: np.arange(len(frame)),
        time_column: outcomes.time,
        event_column: outcomes.event.astype(int),
    }
    group_column = None
    if groups is not None:
        values = _as_groups(groups, len(frame))
        same = (name for name in features if _as_groups(frame[name], len(frame)).equals(values))
        if (group_column := next(same, None)) is None:
            added[group_column := _unused("group", frame)] = values
    described = {
        "id_column": id_column,
        "time_column": time_column,
        "event_column": event_column,
        "group_column": group_column,
        "no_competing_event": True,  # y says so itself; its causes are put in below
        "features": features,
        "as_number": quantities,
        "as_label": tuple(name for name in features if name not in quantities),
    }
    table = Table.from_frame(pd.concat([frame, pd.DataFrame(added)], axis="columns"), "X")
    cohort = parse_cohort(table, options.model_copy(update=described))

    count = int(outcomes.cause.max())
    causes = tuple(f"cause{number}" for number in range(1, count + 1)) if count > 1 else ()
    kept = outcomes.take(cohort.patients.ids.astype(np.int64))
    return replace(cohort, outcomes=kept, study=cohort.study.model_copy(update={"causes": causes}))


def as_patients(X: Features, groups: ArrayLike | None, study: Study) -> Patients:
    """A DataFrame's columns are found by name, and an array's by position."""
    names, frame = [feature.name for feature in study.features], _as_frame(X)
    if not isinstance(X, pd.DataFrame):
        if frame.shape[1] != len(names):
            raise InputError(f"`X` has {frame.shape[1]} features, and the model was trained with {len(names)}.")
        frame = frame.set_axis(names, axis="columns")
    if groups is not None and study.group_column and study.group_column not in names:
        frame[study.group_column] = _as_groups(groups, len(frame))
    # scikit-learn's tools may repeat rows, so an ID column is no concern here.
    frame = frame.drop(columns=study.id_column, errors="ignore")
    return parse_patients(Table.from_frame(frame, "X"), study, group_required=False)


def as_outcomes(y: Targets, patients: int) -> Outcomes:
    columns: list[pd.Series | NDArray[Any]]
    if isinstance(y, pd.DataFrame) and {"event", "duration"} <= set(y.columns):
        columns = [y["event"], y["duration"]]
    elif isinstance(y, np.ndarray) and y.dtype.names and len(y.dtype.names) == 2:
        columns = [y[name] for name in y.dtype.names]
    else:
        raise InputError(
            "`y` must be a DataFrame with the columns `event` and `duration`, or a structured array of the event and "
            "the time, as `sksurv.util.Surv` makes."
        )
    if any(column.dtype.kind not in "biuf" for column in columns) or columns[1].dtype.kind == "b":
        raise InputError("`y` must hold the event as a number or a bool, and then the time as a number.")
    cause, time = (pd.Series(column).to_numpy(np.float64, na_value=np.nan) for column in columns)
    if len(time) != patients:
        raise InputError(f"`X` has {patients:,} patients, and `y` has {len(time):,}.")
    if (other := ~np.isin(cause, np.arange(MAX_CAUSES + 1))).any():
        raise InputError(
            f"The event in `y` is {cause[other][0]:g} at position {other.argmax()}. It must be 0 for censoring, or 1, "
            "2 and so on for the causes. Remove the patients whose outcome is unknown from both `X` and `y`."
        )
    if (other := ~(np.isfinite(time) & (time >= 0))).any():
        raise InputError(f"The time in `y` is {time[other][0]:g} at position {other.argmax()}. It must be 0 or more.")
    return Outcomes(time, cause > 0, cause)


def _as_frame(X: Features) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        if len(times := X.select_dtypes(["datetime", "datetimetz", "timedelta"]).columns):
            raise InputError(f"`X` holds dates or durations in {times[0]!r}. Turn them into numbers, such as years.")
        return X.rename(columns=str).reset_index(drop=True)
    try:
        numbers = np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("`X` must be a DataFrame or a dense numeric array. Categories need a DataFrame.") from error
    if numbers.ndim != 2:
        raise InputError(f"`X` must have a row for each patient and a column for each feature, not {numbers.shape}.")
    return pd.DataFrame(numbers).add_prefix("x")


def _as_groups(groups: ArrayLike, patients: int) -> pd.Series:
    values = np.asarray(groups, dtype=object)
    if values.shape != (patients,):
        raise InputError(f"`groups` needs one entry for each of {patients:,} patients, not the shape {values.shape}.")
    return pd.Series(values, dtype="string")


def _unused(name: str, frame: pd.DataFrame) -> str:
    taken = {column.strip().casefold() for column in frame.columns}
    while name in taken:
        name += "_"
    return name
