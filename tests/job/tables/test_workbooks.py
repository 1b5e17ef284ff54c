import pandas as pd
import pytest

from hct.errors import InputError
from job.tables import decode_table
from tests.job.tables.studies import cohort_in
from tests.job.tables.writers import sheet_of, workbook_bytes
from tests.messages import naming
from tests.studies import registry, same_outcomes

PATIENTS = registry(120).drop(columns="status").sort_values("disease", ignore_index=True)
RENAMED = {name: f"c{place}" for place, name in enumerate(PATIENTS)}
OPTIONS = {"id_column": "c0", "features": "c1,c2,c3,c4", "time_column": "c6", "event_column": "c7"}
NAMINGS = pytest.mark.parametrize(("frame", "options"), [(PATIENTS, {}), (PATIENTS.rename(columns=RENAMED), OPTIONS)])


def assert_is_whole(data, frame=PATIENTS, **options):
    found, expected = cohort_in(data, **options), cohort_in(frame.to_csv(index=False).encode(), **options)
    assert len(found) == len(PATIENTS)
    assert same_outcomes(found.outcomes, expected.outcomes)
    pd.testing.assert_frame_equal(found.patients.features, expected.patients.features)


@NAMINGS
@pytest.mark.parametrize(("end", "start"), [(80, 80), (120, 0), (80, 40)], ids=["parts", "copies", "overlapping"])
@pytest.mark.parametrize("differing", [0, 1, 2])
def test_the_advice_for_several_sheets_keeps_every_patient_once(frame, options, end, start, differing):
    first, second = frame[:end], frame[start:]
    misnamed = first.rename(columns={name: f"{name} (old)" for name in frame.columns[:differing]})
    with pytest.raises(InputError, match=naming("'Sheet1'", "'Sheet2'", "gather", "hide")):
        cohort_in(workbook_bytes(sheet_of(misnamed), sheet_of(second)), **options)
    gathered = pd.concat([first, second]).drop_duplicates()
    assert_is_whole(workbook_bytes(sheet_of(gathered), sheet_of(second), hidden=["Sheet2"]), frame, **options)


def test_a_hidden_sheet_of_patients_is_named(logged):
    assert len(cohort_in(workbook_bytes(sheet_of(PATIENTS[:39]), sheet_of(PATIENTS[39:]), hidden=["Sheet1"]))) == 81
    assert ["hidden sheet 'Sheet1'" in message for message in logged("WARNING")] == [True]


def test_notes_an_empty_form_and_a_list_of_a_few_columns_are_no_rivals(logged):
    others = [["Notes"], ["age", "In years"]], [list(PATIENTS)], sheet_of(PATIENTS[["id", "age"]])
    assert_is_whole(workbook_bytes(*others, sheet_of(PATIENTS)))
    [note] = logged("INFO")
    assert "'Sheet4'" in note and not logged("WARNING")


def test_messages_name_the_sheet_if_there_are_several(tmp_path):
    assert decode_table(workbook_bytes([["Notes"]], sheet_of(PATIENTS)), "t", ["age"]).name == "t, sheet 'Sheet2'"
    PATIENTS.to_excel(tmp_path / "t.xlsx")
    assert decode_table((tmp_path / "t.xlsx").read_bytes(), "t", ["age"]).name == "t"


@NAMINGS
def test_a_merged_cell_has_its_value_in_every_row(monkeypatch, frame, options):
    monkeypatch.setattr("job.tables.workbooks.PIECE_ROWS", 32)
    merged = [f"E{rows.min() + 2}:E{rows.max() + 2}" for rows in PATIENTS.groupby("disease").groups.values()]
    assert_is_whole(workbook_bytes(sheet_of(frame), merged=merged), frame, **options)


def test_a_merged_cell_fills_its_own_rows_and_columns_and_no_others():
    rows = [["id", "a", "b"], [1, "x", None], [2, None, None], [3, None, "y"], [4, None, None]]
    table = decode_table(workbook_bytes(rows, merged=["B2:C3"]), "t", ["id"])
    assert table.data.to_pydict() == {"id": ["1", "2", "3", "4"], "a": ["x", "x", "", ""], "b": ["x", "x", "y", ""]}


def test_a_header_may_be_merged_over_two_rows_below_a_merged_title():
    names, *rows = sheet_of(PATIENTS)
    top = [["Transplants"], [*names[:6], "Outcome"], [*[None] * 6, *names[6:]]]
    merged = ["A1:H1", "G2:H2", *(f"{column}2:{column}3" for column in "ABCDEF")]
    assert_is_whole(workbook_bytes([*top, *rows], merged=merged))


def test_rows_that_are_merged_in_every_column_are_one():
    rows = [["id", "a"], [], [1, "x"], [], [2, "y"]]
    table = decode_table(workbook_bytes(rows, merged=["A1:A2", "B1:B2", "A3:A4", "B3:B4"]), "t", ["id", "a"])
    assert (table.cells("id").texts(), table.rows.tolist()) == (["1", "2"], [3, 5])
