import json

import pandas as pd
import pytest

from hct.cohort.dictionary import Entry
from hct.errors import InputError
from job.tables import decode_dictionary, decode_table
from tests.job.tables.writers import readstat_bytes, sheet_of, workbook_bytes
from tests.messages import naming
from tests.studies import parse, registry

HEADINGS = ["Variable", "Description", "Type", "Value", "Label"]
ROWS = [
    ["Sex", "Sex - no. (%)", "Categorical", 1, "Male"],
    ["Sex", "Sex - no. (%)", "Categorical", 2, "Female"],
    ["Sex", "Sex - no. (%)", "Categorical", 99, "Not reported"],
    ["hb", "Hémoglobine, median (range)", "Continuous", 99, "Missing"],
    ["fu", "Follow-up (days)", "Continuous", None, None],
]
SOURCE = "the dictionary"
ENTRIES = {
    "sex": Entry(SOURCE, "Sex", "label", {"1": "Male", "2": "Female"}, unknown=("99",)),
    "hb": Entry(SOURCE, "Hémoglobine", "number", perhaps_unknown=("99",)),
    "fu": Entry(SOURCE, "Follow-up (days)", "number", unit="days"),
}


def as_json(rows):
    objects = [{key: cell for key, cell in zip(HEADINGS, row, strict=True) if cell is not None} for row in rows]
    return json.dumps(objects, ensure_ascii=False)


def entry(*rows):
    return decode_dictionary(as_json([["x", *row] for row in rows]).encode(), "d").entries["x"]


def test_the_same_rows_in_any_format_give_one_dictionary():
    frame = pd.DataFrame(ROWS, columns=HEADINGS)
    merged = frame.copy()
    merged.loc[1:2, ["Variable", "Description", "Type"]] = None  # a blank repeats the row above
    files = [
        (as_json(ROWS).encode(), "utf-8"),
        (as_json(ROWS).encode("utf-8-sig"), "utf-8"),
        (as_json(ROWS).encode("utf-16"), "utf-16"),
        (as_json(ROWS).encode("cp1252"), "cp1252"),
        (frame.rename(columns=str.upper).to_csv(index=False, sep=";").encode("cp1252"), "cp1252"),
        (f"[Draft] dictionary\n{frame.to_csv(index=False)}".encode(), "utf-8"),
        (frame.to_parquet(), "utf-8"),
        (workbook_bytes([["Data dictionary"], *sheet_of(merged)]), "utf-8"),
    ]
    for data, encoding in files:
        assert decode_dictionary(data, "d", encoding).entries == ENTRIES


def test_the_competitions_layout_gives_kinds_and_units():
    text = (
        "variable,description,type,values\n"
        "tbi,TBI,Categorical,\"['No TBI'\n 'TBI, single' 'TBI, fractionated' 'TBI, unknown dose' nan]\"\n"
        'efs_time,"Time to event-free survival, months",Numerical,\n'
        "graft,Graft,,1=Bone marrow; 2=Blood; 9=Unknown\n"
    )
    assert decode_dictionary(text.encode(), "d").entries == {
        "tbi": Entry(SOURCE, "TBI", "label"),
        "efs_time": Entry(SOURCE, "Time to event-free survival, months", "number", unit="months"),
        "graft": Entry(SOURCE, "Graft", "label", {"1": "Bone marrow", "2": "Blood"}, unknown=("9",)),
    }


def test_cells_that_were_filled_down_keep_their_labels_apart():
    assert entry(["", "Categorical", "5", "<60"], ["", "Categorical", "5", "60+"]).labels == {"5": "<60 or 60+"}
    labels = entry(["", "Categorical", 1, "NMA"], ["", "Categorical", 2, "NMA"]).labels
    assert labels == {"1": "NMA (code 1)", "2": "NMA (code 2)"}


def test_redcaps_dictionary():
    text = """Variable / Field Name,Field Type,Field Label,"Choices, Calculations, OR Slider Labels",Field Note
vital,radio,<b>Status</b>,"0, Dead | 1, Alive, well | 9, Unknown",
kps,text,Karnofsky,,999 if unknown
ill,checkbox,Illness,"1, Cardiac | 2, Diabetes",
fu,calc,Follow-up (months),"datediff([a],[b],'M')",
"""
    entries = decode_dictionary(text.encode(), "d").entries
    vital = entries["vital"]
    assert vital == Entry(SOURCE, "Status", "label", {"0": "Dead", "1": "Alive, well"}, unknown=vital.unknown)
    assert {"9", "unknown", "nask"} <= set(vital.unknown)
    assert (entries["kps"].perhaps_unknown, entries["fu"].unit) == (("999",), "months")
    assert entries["ill___2"].description == "Illness: Diabetes"


def test_a_cell_of_codes_is_read_or_else_refused_where_its_column_is_used():
    frame = registry()
    assert parse(frame, [("status", "", "", "0 - Dead, 1 - Alive")]).outcomes.event.sum() == frame.dead.sum()
    with pytest.raises(InputError, match=naming("'dead'", "codes", "dictionary")):
        parse(frame, [("dead", "", "", "0 - Dead, 1 - Alive")])
    recoded = frame.assign(dead=1 - frame.dead)
    assert parse(recoded, [("dead", "", "", "0, Dead | 1, Alive")]).outcomes.event.sum() == frame.dead.sum()


def test_labelled_codes_are_a_category_however_they_are_stored():
    coded = entry(["", "Num", 1, '1 "90-100"'], ["", "Num", 2, "2 “<90”"])
    assert (coded.kind, coded.labels) == ("label", {"1": "90-100", "2": "<90"})
    assert entry(["", "Num", None, None]).kind is None


def test_a_description_keeps_its_symbols_and_loses_control_characters():
    assert entry(["\x1b[32mCD34 dose,\n10⁶/kg", "", None, None]).description == "CD34 dose, 10⁶/kg"


@pytest.mark.parametrize(
    ("description", "unit"),
    [
        ("Age, median (range), yrs", "years"),
        ("Survival in weeks", "weeks"),
        ("Days from transplant to death", "days"),
        ("Year of transplant", ""),
        ("Follow-up, censored at 100 days", ""),
        ("Follow-up in days (months)", ""),
    ],
)
def test_a_unit_is_taken_only_where_the_description_states_it(description, unit):
    assert entry([description, "Continuous", None, None]).unit == unit


def test_a_dictionary_overrules_a_files_labels_and_keeps_the_rest():
    labels = {"sex": {1: "M", 2: "F", 3: "Other", 9: "Missing"}}
    table = decode_table(readstat_bytes("sav", pd.DataFrame({"sex": [1, 2]}), variable_value_labels=labels), "t")
    sex = table.described_by(decode_dictionary(as_json(ROWS).encode(), "d")).entry("SEX")
    assert (sex.labels, sex.unknown) == ({"1": "Male", "2": "Female", "3": "Other"}, ("99", "9"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (as_json(ROWS)[:-9].encode(), "not valid JSON"),
        (as_json(ROWS).encode("cp1252"), "encoding='windows-1252'"),
        (b'{"sex": {"1": "Male"}}', naming("list", "rows")),
        (f"// exported today\n{as_json(ROWS)}".encode(), "not valid JSON"),
        (b"[]", naming("dictionary", "Variable")),
        (b"id,age,sex\n1,50,2\n", naming("dictionary", "Variable")),
        (b"Variable,Type\n,Continuous\n", "describes no column"),
    ],
)
def test_what_is_not_a_dictionary_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        decode_dictionary(data, "d")
