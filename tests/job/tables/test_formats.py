"""One table gives one cohort, whichever program saved it."""

import bz2
import gzip
import io
import lzma
import traceback
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hct.cohort.parsing import Table, parse_cohort
from hct.cohort.parsing.columns import expected_columns
from hct.cohort.parsing.numbers import read_numbers
from hct.errors import InputError
from hct.options import StudyOptions
from job.errors import StorageError
from job.tables import decode_table, read_chunks, read_table
from tests.job.tables.writers import rds_bytes, readstat_bytes, sas_bytes, sheet_of, workbook_bytes, zipped
from tests.messages import naming

OPTIONS = StudyOptions(time_column="time", event_column="dead", features=("age", "disease", "donor"))
DISEASES = {10: "AML", 20: "ALL", 50: "MDS"}


def patients(rows=60):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"P{row:04d}" for row in range(rows)],
            "age": np.where(np.arange(rows) == 7, np.nan, random.uniform(18, 75, rows).round(1)),
            "disease": random.choice(list(DISEASES), rows).astype(float),
            "donor": random.choice(["Apparenté", "Sibling", "Unrelated"], rows),
            "time": random.exponential(20, rows).round(2),
            "dead": random.integers(0, 2, rows).astype(float),
        }
    )


def csv_bytes(frame, encoding="utf-8", **options):
    return frame.to_csv(index=False, **options).encode(encoding)


def stata_bytes(frame, **options):
    buffer = io.BytesIO()
    frame.to_stata(buffer, write_index=False, **options)
    return buffer.getvalue()


def parse(data, encoding="utf-8"):
    return parse_cohort(decode_table(data, "t", expected_columns(OPTIONS), encoding), OPTIONS)


def assert_same(read, clean):
    assert read.patients.ids.tolist() == clean.patients.ids.tolist()
    assert read.outcomes.time.tolist() == clean.outcomes.time.tolist()
    assert read.outcomes.event.tolist() == clean.outcomes.event.tolist()
    pd.testing.assert_frame_equal(read.patients.features, clean.patients.features)


WRITERS = {
    "sav": lambda frame: readstat_bytes("sav", frame),
    "zsav": lambda frame: readstat_bytes("sav", frame, compress=True),
    "dta": lambda frame: readstat_bytes("dta", frame),
    "old dta, single precision": lambda frame: stata_bytes(frame.astype({"age": "f4", "time": "f4"}), version=114),
    "xpt 5": lambda frame: readstat_bytes("xport", frame, file_format_version=5),
    "xpt 8": lambda frame: readstat_bytes("xport", frame),
    "sas7bdat": sas_bytes,
    "rds": lambda frame: gzip.compress(rds_bytes(frame.astype({"donor": "category"}))),
    "rds, xz": lambda frame: lzma.compress(rds_bytes(frame)),
    "RData": lambda frame: bz2.compress(rds_bytes(frame, "rda")),
    "zip": lambda frame: zipped({"study/t.csv": csv_bytes(frame), "__MACOSX/._t.csv": "x", "README.txt": "x"}),
    "zipped sav": lambda frame: zipped({"t.sav": readstat_bytes("sav", frame)}),
    "zipped xlsx": lambda frame: zipped({"t.xlsx": workbook_bytes(sheet_of(frame))}),
    "zipped rds": lambda frame: zipped({"t.rds": gzip.compress(rds_bytes(frame))}),
    "gzipped parquet": lambda frame: gzip.compress(frame.to_parquet()),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_cohort_of_the_csv(kind, tmp_path, monkeypatch):
    data = WRITERS[kind](patients())
    assert_same(parse(data), parse(csv_bytes(patients())))

    monkeypatch.setattr("job.tables.statistical.PIECE_CELLS", 6 * 20)
    (tmp_path / "t").write_bytes(data)
    chunks = list(read_chunks(str(tmp_path / "t"), ["id"], rows=15))
    assert [cell for chunk in chunks for cell in chunk.cells("id").texts()] == patients().id.tolist()
    assert [chunk.start for chunk in chunks[1:]] == np.cumsum(list(map(len, chunks)))[:-1].tolist() != []


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_was_cut_short_is_refused(kind):
    data = WRITERS[kind](patients())
    with pytest.raises(InputError, match=naming("copy", "again")):
        parse(data[: len(data) * 3 // 4 + 1])


@pytest.mark.parametrize(("encoding", "separator", "row"), [("windows-1252", ",", r"\d+"), ("utf-16", "\t", "1")])
def test_another_encoding_is_read_when_it_is_named(encoding, separator, row):
    data = csv_bytes(patients(), encoding, sep=separator)
    with pytest.raises(InputError, match=rf"row {row}\b.*UTF-8.*encoding='{encoding}'"):
        parse(data)
    titled = f"Greffes à Lyon\n{data.decode(encoding)}".encode(encoding)
    for file in (data, titled, zipped({"t.csv": data})):
        assert_same(parse(file, encoding), parse(csv_bytes(patients())))


def test_a_transport_file_takes_the_encoding_and_files_that_state_theirs_ignore_it():
    clean = parse(csv_bytes(patients()))
    latin = readstat_bytes("xport", patients()).replace("é".encode(), b"\xe9 ")
    with pytest.raises(InputError, match="encoding='windows-1252'"):
        parse(latin)
    assert_same(parse(latin, "latin-1"), clean)
    assert_same(parse(readstat_bytes("sav", patients()), "latin-1"), clean)


@pytest.mark.parametrize("name", ["ansi-ish", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match=f"encoding='{name}'"):
        parse(csv_bytes(patients()), name)


def test_sas_rows_marked_as_deleted_are_not_read():
    table = decode_table(sas_bytes(patients(15), deleted=(0, 6, 9)), "t")
    assert table.cells("id").texts() == patients(15).id.drop([0, 6, 9]).tolist()


def test_rows_that_sas_itself_deleted_are_not_read(reference_data):
    assert len(read_table(str(reference_data / "faults" / "deleted_rows.sas7bdat"))) == 32


@pytest.mark.parametrize("kind", ["sav", "dta", "rds"])
def test_a_file_brings_its_own_labels(kind):
    frame = patients()
    frame.loc[:2, "disease"] = 99.0
    diseases, ages = DISEASES | {99: "Not reported"}, {0: "Under 1", 90: "90 or older"}
    if kind == "rds":
        named = [{label: float(code) for code, label in labels.items()} for labels in (diseases, ages)]
        data = rds_bytes(frame, disease={"label": "Primary disease", "labels": named[0]}, age={"labels": named[1]})
    else:
        labels = {"disease": diseases, "age": ages}
        data = readstat_bytes(kind, frame, column_labels={"disease": "Primary disease"}, variable_value_labels=labels)

    cohort = parse(data)

    age, disease, _ = cohort.study.features
    assert (age.kind, disease.kind, disease.title) == ("number", "label", "Primary disease")
    assert [disease.in_words(code) for code in DISEASES] == list(DISEASES.values())
    assert cohort.patients.features.disease.isna().tolist() == (frame.disease == 99).tolist()


def test_user_missing_codes_are_blank():
    frame = pd.DataFrame({"hb": [9.5, 99.0, 997.0, -1.0]})
    spss = readstat_bytes("sav", frame, missing_ranges={"hb": [{"lo": 990, "hi": 999}, -1]})
    haven = rds_bytes(frame, hb={"na_values": -1.0, "na_range": [990.0, 999.0]})
    stata = readstat_bytes("dta", pd.DataFrame({"hb": [9.5, 99.0, "a", "b"]}), missing_user_values={"hb": ["a", "b"]})
    for data in (spss, haven, stata):
        assert decode_table(data, "t").cells("hb").texts() == ["9.5", "99", "", ""]
    for data in (spss, haven):  # a later table in another format is read by these
        assert "-1" in decode_table(data, "t").entry("hb").unknown


def counted_from(first_day, steps_in_a_day=1):
    """29 February 2020, a blank, and a number that is no date."""
    return pd.DataFrame({"day": [(date(2020, 2, 29) - first_day).days * steps_in_a_day, np.nan, 1e18]})


@pytest.mark.parametrize(
    ("writer", "shown", "frame"),
    [
        ("sav", "EDATE10", counted_from(date(1582, 10, 14), 86_400)),
        ("dta", "%tdDD/NN/CCYY", counted_from(date(1960, 1, 1))),
        ("dta", "%tc", counted_from(date(1960, 1, 1), 86_400_000)),
        ("xport", "DATE9.", counted_from(date(1960, 1, 1))),
        ("xport", "E8601DT19.", counted_from(date(1960, 1, 1), 86_400)),
        ("rds", "Date", counted_from(date(1970, 1, 1))),
        ("rds", "POSIXct", counted_from(date(1970, 1, 1), 86_400)),
    ],
)
def test_dates_stay_dates(writer, shown, frame):
    if writer == "rds":
        data = rds_bytes(frame, day={"class": shown})
    else:
        data = readstat_bytes(writer, frame, variable_format={"day": shown})
    cells = decode_table(data, "t").cells("day")
    assert cells.from_dates
    assert cells.texts()[:2] == ["2020-02-29 00:00:00", ""]
    assert not read_numbers(cells).is_number.any()


def test_a_time_in_r_is_on_the_day_of_its_own_zone():
    midnight_in_paris = counted_from(date(1970, 1, 1), 86_400) - 3_600
    data = rds_bytes(midnight_in_paris, day={"class": "POSIXct", "tzone": "Europe/Paris"})
    assert decode_table(data, "t").cells("day").texts()[0] == "2020-02-29 00:00:00"


@pytest.mark.parametrize("hours_east", [9, -5])
def test_a_time_in_r_without_a_zone_is_on_the_day_that_r_showed(hours_east):
    midnight = counted_from(date(1970, 1, 1), 86_400) - 3_600 * hours_east
    assert decode_table(rds_bytes(midnight, day={"class": "POSIXct"}), "t").cells("day").texts()[0][:10] == "2020-02-29"


def test_an_old_stata_file_takes_the_encoding():
    data = stata_bytes(pd.DataFrame({"city": ["Łódź".encode("windows-1250").decode("latin-1")]}), version=114)
    assert decode_table(data, "t", encoding="windows-1250").cells("city").texts() == ["Łódź"]


def test_a_factor_keeps_its_order_and_an_unused_matrix_is_no_obstacle():
    levels = ["Low", "Intermediate", "High"]
    frame = patients().assign(dri=pd.Categorical(levels * 20, levels), surv=[[1.0, 2.0]] * 60)
    table = decode_table(rds_bytes(frame.drop(columns="surv")), "t")
    table = replace(table, data=table.data.append_column("surv", pa.array(frame.surv)))
    [dri] = parse_cohort(table, OPTIONS.model_copy(update={"features": ("dri",)})).study.features
    assert list(dri.labels.values()) == levels


def test_spaces_between_the_columns_are_pointed_out():
    with pytest.raises(InputError, match=naming("one column", "spaces")):
        parse(csv_bytes(patients().select_dtypes("number"), sep=" "))


def test_a_difference_of_dates_in_r_brings_its_unit():
    frame = pd.DataFrame({"weeks": [2.0], "hours": [48.0]})
    table = decode_table(rds_bytes(frame, **{unit: {"class": "difftime", "units": unit} for unit in frame}), "t")
    assert [(table.cells(name).texts(), table.entry(name).unit) for name in frame] == [
        (["2"], "weeks"),
        (["2"], "days"),
    ]


def two_data_sets():
    one = readstat_bytes("xport", patients(), file_format_version=5)
    return one + one[3 * 80 :]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: zipped({"a.csv": "x", "b.csv": "x"}), naming("2 files", "a.csv", "b.csv")),
        (lambda: zipped({}), "0 files"),
        (lambda: zipped({"META-INF/manifest.xml": "", "content.xml": ""}), "OpenDocument"),
        (lambda: gzip.compress(gzip.compress(gzip.compress(b"x"))), "archive within archives"),
        (lambda: bytes.fromhex("d0cf11e0a1b11ae1"), "old Excel workbook"),
        (lambda: b"**COMPRESSED** **COMPRESSED**", "PROC CPORT"),
        (lambda: rds_bytes(patients()).replace(b"data.frame", b"data.table"), "0 data frames"),
        (two_data_sets, "holds 2 data sets"),
    ],
)
def test_a_file_that_is_not_one_table_is_refused(write, message):
    with pytest.raises(InputError, match=message):
        parse(write())


NO_HEADER = naming("header", "missing")


def headless(frame):
    return csv_bytes(frame, header=False)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (headless, NO_HEADER),
        (lambda frame: headless(frame.assign(dead=frame.dead.map({0: "alive", 1: "dead"}))), NO_HEADER),
        (lambda frame: headless(frame[["id", "donor"]]), NO_HEADER),
        (lambda frame: workbook_bytes(sheet_of(frame)[1:]), NO_HEADER),
        (lambda frame: pd.read_csv(io.BytesIO(headless(frame))).to_parquet(), NO_HEADER),
        (lambda frame: csv_bytes(frame).replace(b"P0003,", b"P0003,Doe,"), naming("row 5", 6, 7)),
        (lambda frame: csv_bytes(frame.assign(time=frame.id)), "column 'time'.* row 2"),
    ],
)
def test_no_error_shows_a_patient(write, message):
    with pytest.raises(InputError, match=message) as refusal:
        parse(write(patients()))
    assert "p00" not in "".join(traceback.format_exception(refusal.value, limit=0)).lower()


def test_a_message_quotes_slips_and_common_codes_but_not_notes():
    def message(*cells):
        column = Table.from_frame(pd.DataFrame({"age": [*cells, "40"]})).cells("age")
        with pytest.raises(InputError) as refusal:
            read_numbers(column).numbers()
        return str(refusal.value)

    assert "row 1 ('4o')" in message("4o")
    assert "row 1 ('pending')" in message(*["pending"] * 11, *"abcdef")
    assert "smith" not in message("asked Mrs Smith's daughter, who did not know").lower()


@pytest.mark.parametrize("kind", ["sav", "zip", "rds", "gzipped parquet"])
def test_a_failure_of_the_storage_is_not_called_a_damaged_file(kind, monkeypatch):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if size != 32:  # the signature
                raise StorageError("gone")
            return super().read(size)

    monkeypatch.setattr("job.store.storage.open_url", lambda *_: Failing(WRITERS[kind](patients())))
    with pytest.raises(StorageError):
        list(read_chunks("t", [], rows=10))
