import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hct.cohort.parsing import Table, parse_cohort
from hct.cohort.parsing.columns import expected_columns
from hct.errors import InputError
from hct.options import StudyOptions
from job.tables import decode_table, read_chunks, read_table, table_bytes
from tests.job.tables.writers import rds_bytes, readstat_bytes, sas_bytes, sheet_of, workbook_bytes, zipped
from tests.messages import naming

FEATURES = ("dose", "code", "label")
COLUMNS = StudyOptions(features=FEATURES, allow_leaky=FEATURES, horizons=())
HEADER = "ID,efs,efs_time,dose,code,label"


def parse(data):
    return parse_cohort(
        decode_table(data.encode() if isinstance(data, str) else data, "t", expected_columns(COLUMNS)), COLUMNS
    )


@st.composite
def cohorts(draw):
    rows = draw(st.integers(1, 12))

    def column(values, **options):
        return draw(st.lists(values, min_size=rows, max_size=rows, **options))

    blank = st.just(np.nan)
    labels = st.sampled_from(["None", "N/A - pediatric", "+/-", 'a "b", c; d', "Très élevé", "x|y", "two\nlines"])
    frame = pd.DataFrame(
        {
            "ID": [f"{number:03d}" for number in column(st.integers(0, 10**6), unique=True)],
            "efs": [1.0, *column(st.sampled_from([0.0, 1.0, np.nan]))[1:]],
            "efs_time": [0.5, *column(st.integers(0, 9 * 10**4).map(lambda n: n / 1000) | blank)[1:]],
            "dose": [0.25, *column(st.floats(-99, 99) | blank)[1:]],
            "code": [2.0, *column(st.sampled_from([1.0, 2.0, 99.0, np.nan]))[1:]],
            "label": pd.array([draw(labels), *column(labels | st.none())[1:]], dtype="str"),
            "race_group": pd.array(column(st.sampled_from(["1", "2", "+", None])), dtype="str"),
        }
    )
    # More than two events without a time would be refused.
    is_undated = (frame.efs == 1) & frame.efs_time.isna()
    return frame.assign(efs=frame.efs.mask(is_undated & (is_undated.cumsum() > 2), 0))


@st.composite
def text_files(draw, frame):
    separator = draw(st.sampled_from(",;\t|"))
    mark, blank = draw(st.sampled_from(".,")), draw(st.sampled_from(["", "NA", " "]))
    case, pad = draw(st.sampled_from([str, str.upper, str.lower])), draw(st.sampled_from(["", " ", "\xa0"]))
    whole = draw(st.booleans())

    def cell(value):
        if pd.isna(value):
            return blank
        if isinstance(value, str):
            return pad + case(value) + pad
        return str(int(value)) if whole and value.is_integer() else repr(value).replace(".", mark)

    rows = [[cell(value) for value in row] for row in sheet_of(frame[draw(st.permutations(list(frame)))])]
    for position in draw(st.lists(st.integers(0, len(rows)), max_size=3)):
        rows.insert(position, draw(st.sampled_from([[], ["  "], [""] * 3, [""] * 7])))
    title = draw(st.sampled_from([[], [["Transplants, 2008; final"]], [["Exported", "today"], []]]))
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=separator,
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).writerows(title + rows)
    data = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))
    return gzip.compress(data) if draw(st.booleans()) else data


def assert_reads_as(data, frame, exact=True):
    read, kept = parse(data), frame.dropna(subset=["efs", "efs_time"])
    assert read.patients.ids.tolist() == kept.ID.tolist()
    assert read.outcomes.time.tolist() == kept.efs_time.tolist()
    assert read.outcomes.event.tolist() == (kept.efs == 1).tolist()
    np.testing.assert_allclose(read.patients.features.dose, kept.dose, rtol=0 if exact else 1e-15)
    direct = parse_cohort(Table.from_frame(frame), COLUMNS)
    pd.testing.assert_frame_equal(read.patients.features, direct.patients.features, check_exact=exact)
    assert (read.study, read.left_out) == (direct.study, len(frame) - len(kept))
    assert read.patients.groups.tolist() == kept.race_group.fillna("Not recorded").tolist()


@settings(max_examples=50)
@given(cohorts(), st.data())
def test_a_cohort_reads_back_from_any_text_form(frame, data):
    assert_reads_as(data.draw(text_files(frame)), frame)


@settings(max_examples=10)
@given(cohorts())
def test_a_cohort_reads_back_from_binary_formats(frame):
    assert_reads_as(frame.to_parquet(), frame)
    assert_reads_as(frame.astype({"label": "category", "code": "Int8"}).set_index("ID").to_parquet(), frame)
    assert_reads_as(sas_bytes(frame), frame)
    assert_reads_as(readstat_bytes("sav", frame), frame)
    assert_reads_as(readstat_bytes("dta", frame), frame)
    # openpyxl writes 16 significant digits.
    assert_reads_as(workbook_bytes([["Notes"]], [["A title"], [], *sheet_of(frame)]), frame, exact=False)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "is empty"),
        (HEADER, "no patients"),
        (f"Title\n\n{HEADER}\n1,1,1,1,1,a\n\n  \n2,1,-1,1,1,a\n", naming("negative", "row 7")),
        (f"Title\n{HEADER}\n1,1,1,1,1,a\n\n2,1,1,1,1,a,b\n", naming("row 5", "row 2", 6, 7)),
        (f"{HEADER}\n1,1,1,1,1,a\n2,1,", naming("row 3", 6, 3)),
        (f'{HEADER}\n1,1,1,1,1,"a\n2,1,1,1,1,b\n3,1,1,1,1,c\n', naming("row 2", "quote", "open")),
        (f"{HEADER}\n1,1,1,1,1,a\nTotal,,1,1,1,\n", naming("total", "row 3", "remove")),
        (f"{HEADER}\n1,1,1,1,1,é\n".encode("cp1252"), naming("row 2", "UTF-8")),
        ((f"{HEADER}\n" + "1,1,1,1,1,a\n" * 20_000 + "1,1,1,1,1,é\n").encode("cp1252"), naming("row 20002", "UTF-8")),
        (HEADER.encode("utf-16"), "not UTF-8"),
        (gzip.compress((f"{HEADER}\n" + "1,1,1,1,1,a\n" * 40_000).encode())[:-20], "gzip"),
        (b"PAR1 and no more", "readable Parquet"),
        (b"PK\x03\x04 and no more", "readable xlsx"),
        (sas_bytes(pd.DataFrame({"ID": np.arange(12.0)}))[:-4096], "SAS"),
        (workbook_bytes([["T"], HEADER.split(","), [], [1, 7, 1, 1, 1, "a"]]), r"row 4 \('7'\)"),
        (workbook_bytes([HEADER.split(",")], [HEADER.split(",")]), "no patients"),
        ("," * 2_000 + "ID\n", "2,001 columns"),
    ],
    ids=lambda value: repr(value)[:24].replace("\\", "") if isinstance(value, str) else "bytes",
)
def test_bad_files_are_refused_with_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse(data)


@pytest.mark.parametrize(
    ("limit", "write", "message"),
    [
        ("MAX_ROWS", lambda frame: frame.to_csv().encode(), "3,000 rows"),
        ("MAX_ROWS", lambda frame: frame.to_parquet(), "3,000 rows"),
        ("MAX_BYTES", lambda frame: gzip.compress(frame.to_csv(index=False).encode()), "GiB unpacked"),
        ("MAX_ROWS", lambda frame: readstat_bytes("sav", frame), "3,000 rows"),
        ("MAX_ROWS", rds_bytes, "3,000 rows"),
        ("MAX_BYTES", lambda frame: zipped({"t.csv": frame.to_csv(index=False)}), "GiB unpacked"),
        ("MAX_BYTES", lambda frame: gzip.compress(readstat_bytes("dta", frame)), "GiB unpacked"),
        ("MAX_R_BYTES", rds_bytes, naming("MiB", "R")),
        ("MAX_WORKBOOK_BYTES", lambda frame: workbook_bytes([["ID"]]), naming("MiB", "workbook")),
    ],
)
def test_limits(monkeypatch, tmp_path, limit, write, message):
    (tmp_path / "t").write_bytes(write(pd.DataFrame({"ID": ["same"] * 5_000})))
    monkeypatch.setattr(f"hct.cohort.parsing.limits.{limit}", 3_000)
    with pytest.raises(InputError, match=message):
        read_table(str(tmp_path / "t"), ["ID"])


def test_a_stored_number_is_never_ambiguous():
    frame = pd.DataFrame([[1, 1, "2,5", 1.234, 1, "a"], [2, 0, "3,5", 2.345, 1, "a"]], columns=HEADER.split(","))
    assert parse(frame.to_parquet()).patients.features.dose.tolist() == [1.234, 2.345]
    with pytest.raises(InputError, match="thousands separator"):
        parse(frame.astype(str).to_parquet())


def test_a_file_past_the_limit_is_not_read(monkeypatch, tmp_path):
    (tmp_path / "t.csv").write_text("ID\n" * 100)
    monkeypatch.setattr("hct.cohort.parsing.limits.MAX_BYTES", 100)
    monkeypatch.delattr("job.store.storage.read_bytes")
    with pytest.raises(InputError, match=naming("t.csv", "GiB")):
        read_table(str(tmp_path / "t.csv"))


def test_chunks_keep_order_and_row_numbers(monkeypatch, tmp_path):
    monkeypatch.setattr("job.tables.delimited.BLOCK_BYTES", 256)
    lines = ["Title", "row,x", *(["", " ", f"{row},a"][min(row % 7, 2)] for row in range(3, 500))]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    chunks = list(read_chunks(str(tmp_path / "t.csv"), ["row"], rows=100))
    expected = [row for row in range(3, 500) if row % 7 > 1]
    assert len(chunks) > 2
    assert [int(cell) for chunk in chunks for cell in chunk.data["row"].to_pylist()] == expected
    assert [row for chunk in chunks for row in chunk.rows] == expected
    assert [chunk.start for chunk in chunks[1:]] == np.cumsum(list(map(len, chunks)))[:-1].tolist()


def test_ids_that_a_format_hides_are_found():
    frame = pd.DataFrame({"x": [1, 2]}, index=pd.RangeIndex(10, 12, name="ID"))
    assert decode_table(frame.to_parquet(), "t").data["ID"].to_pylist() == [10, 11]

    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"], workbook.active["A2"] = "ID", 7
    workbook.active["A2"].number_format = "000"
    workbook.save(buffer)
    assert decode_table(buffer.getvalue(), "t").data["ID"].to_pylist() == ["007"]


def test_text_that_a_spreadsheet_would_run_stays_text():
    frame = pd.DataFrame({"=id": ["=1+1", "+/-", "@a", "-5", "007"], "risk": [-0.1, 1 / 3, 0, 1, 2]})
    assert table_bytes(frame, ".csv").decode().splitlines() == [
        "'=id,risk", "'=1+1,-0.1", "'+/-,0.3333333333333333", "'@a,0.0", "-5,1.0", "007,2.0",
    ]  # fmt: skip
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(table_bytes(frame, ".parquet"))), frame)
