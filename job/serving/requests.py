"""From the JSON of `POST /predict` to the table that a file would give."""

from typing import Any

import pandas as pd

from hct.cohort import Study
from hct.cohort.parsing import Table, with_measurements
from hct.cohort.parsing.measurements import measuring_of
from hct.cohort.parsing.selection import Selection
from hct.cohort.parsing.values import read_ids
from hct.cohort.spelling import keys, name_key, quoted
from hct.errors import InputError, spelled

MAX_PATIENTS = 1_000  # in one request
MEASUREMENTS = "measurements"

Row = dict[str, Any]


def read_request(request: object, study: Study) -> tuple[Table, float | str | None]:
    """The patients with their measurements, and the day that is asked for."""
    if not (isinstance(request, dict) and request.keys() <= {"patients", "at"} and _are_rows(request.get("patients"))):
        raise InputError('Send {"patients": [{"COLUMN": VALUE}]}, and optionally "at".')
    at = request.get("at")
    if isinstance(at, bool | dict | list):
        raise InputError('Give "at" as a time, such as "100d".')
    if at is not None and not study.has_course:
        raise InputError('This model knows only the day of the transplant. Leave out "at".')
    patients = [dict(row) for row in request["patients"]]
    if not 0 < len(patients) <= MAX_PATIENTS:
        raise InputError(f"Send from 1 to {MAX_PATIENTS:,} patients.")
    measurements = [row.pop(MEASUREMENTS, None) or [] for row in patients]
    if any(row.keys() != patients[0].keys() for row in patients):
        raise InputError("Give every patient the same columns, with null where a value is unknown.")
    table = Table.from_frame(_frame(patients), "patients")
    return _measured(table, measurements, study) if any(measurements) else table, at


def _are_rows(rows: object) -> bool:
    return isinstance(rows, list) and all(isinstance(row, dict) and row for row in rows)


def _frame(rows: list[Row]) -> pd.DataFrame:
    if any(isinstance(value, dict | list) for row in rows for value in row.values()):
        raise InputError("Send a number, a text or null as each value.")
    return pd.DataFrame(rows, dtype=object)


def _measured(table: Table, by_patient: list[list[Row]], study: Study) -> Table:
    """A value that a row lacks was not measured. A name that training did not have may be a misspelling."""
    with spelled(lambda key, _: f'"{key}"'):
        measuring = measuring_of(study)
    if not all(map(_are_rows, by_patient)):
        raise InputError(f'Give "{MEASUREMENTS}" as a list, as in [{{"{measuring.time_column}": 1, ...}}].')
    table = Selection.of(table, study.id_column).table
    ids = read_ids(table, study.id_column)
    frame = _frame(
        [row | {study.id_column: patient} for patient, rows in zip(ids, by_patient, strict=True) for row in rows]
    )
    known = keys((study.id_column, *measuring.columns, *measuring.unused))
    names = [*frame.columns, *frame.get(measuring.name_column or "", pd.Series()).dropna().astype(str)]
    if others := [name for name in names if name_key(name) not in known]:
        raise InputError(f"The measurements have {quoted(others[0])}. The model knows {', '.join(measuring.columns)}.")
    frame = frame.assign(**{name: None for name in measuring.names if name_key(name) not in keys(frame.columns)})
    return with_measurements(table, Table.from_frame(frame, MEASUREMENTS), study.id_column)
