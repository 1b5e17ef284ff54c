import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import parse_external
from hct.errors import InputError
from job.tables import decode_dictionary, decode_table, frame_chunks, read_chunks
from tests.job.tables.studies import cohort_in, features_in
from tests.job.tables.writers import rds_bytes, readstat_bytes, sheet_of, workbook_bytes
from tests.messages import mentions, naming
from tests.runs import job
from tests.studies import registry

WEBSITE = ["Variable / Field Name", "Field Type", "Field Label", "Choices, Calculations, OR Slider Labels"]
WEBSITE += ["Text Validation Type OR Show Slider Number"]
API = ["field_name", "field_type", "field_label", "select_choices_or_calculations"]
API += ["text_validation_type_or_show_slider_number"]
DONORS = {1: "Sibling", 2: "Unrelated", 9: "Unknown"}
FIELDS = [
    ["age", "text", "Age", "", "number"],
    ["donor", "radio", "<b>Donor</b>", "1, Sibling | 2, Unrelated | 9, <i>Unknown</i>", ""],
    ["cmv", "yesno", "CMV", "", ""],
    ["tbi", "truefalse", "TBI", "", ""],
    ["ill", "checkbox", "Illness", "1, Cardiac | 2, Renal", ""],
    ["dead", "yesno", "Died", "", ""],
]
FEATURES = "age,donor,cmv,tbi,ill___1"


def export(rows=300):
    rng = np.random.default_rng(1)
    flags = {name: rng.integers(0, 2, rows) for name in ("cmv", "tbi", "ill___1", "ill___2")}
    return registry(rows)[["id", "age", "time", "dead"]].assign(donor=rng.choice(list(DONORS), rows), **flags)


RAW = export()
FIRST = RAW.index < 40
LABELS = RAW.assign(
    donor=RAW.donor.map(DONORS),
    tbi=RAW.tbi.map({0: "False", 1: "True"}),
    **{name: RAW[name].map({0: "No", 1: "Yes"}) for name in ("cmv", "dead")},
    **{name: RAW[name].map({0: "Unchecked", 1: "Checked"}) for name in ("ill___1", "ill___2")},
)


def csv(frame):
    return frame.to_csv(index=False).encode()


def dictionary(*more, headings=WEBSITE):
    return csv(pd.DataFrame([*FIELDS, *more], columns=headings))


def trained(frame, described=None, features=FEATURES, **options):
    return cohort_in(csv(frame), described, features=features, **options)


def with_box(code, field="ill"):
    """The first patients have this box ticked, and no other."""
    cleared = {f"{field}___{number}": RAW[f"ill___{number}"].mask(FIRST, 0) for number in (1, 2)}
    return RAW.assign(**cleared, **{f"{field}___{code}": FIRST.astype(int)})


@pytest.mark.parametrize("code", ["NI", "UNK", "NASK", "ASKU", "MSK", "OTH"])
@pytest.mark.parametrize("column", ["age", "donor", "cmv"])
def test_a_missing_data_code_is_unknown_in_training_and_later(column, code):
    coded = RAW.assign(**{column: RAW[column].astype(object).mask(FIRST, code)})
    expected = trained(RAW.assign(**{column: RAW[column].mask(FIRST)}), dictionary()).patients.features
    pd.testing.assert_frame_equal(trained(coded, dictionary()).patients.features, expected)
    pd.testing.assert_frame_equal(features_in(csv(coded), trained(RAW, dictionary()).study), expected)


def test_a_missing_data_code_in_the_outcome_leaves_the_patient_out():
    cohort = trained(RAW.assign(dead=RAW.dead.astype(object).mask(FIRST, "NASK")), dictionary())
    assert (len(cohort), cohort.left_out) == (260, 40)


def test_without_the_dictionary_the_advice_makes_the_code_unknown():
    coded = RAW.assign(donor=RAW.donor.astype(object).mask(FIRST, "NI"))
    with pytest.raises(InputError, match="donor=ni"):
        trained(coded)
    assert trained(coded, missing="donor=ni").patients.features.donor.isna().tolist() == FIRST.tolist()


@pytest.mark.parametrize(
    "described",
    [
        None,
        b"Field name,Variable,Type\nregion,region,Categorical\n",
        dictionary(["region", "text", "Region", "", ""]),
        dictionary(["region", "radio", "Region", "NI, Northern Ireland | INV, Inverness", ""]),
        dictionary(["region", "radio", "Region", "1, NI | 2, INV", ""]),
        dictionary(["region", "radio", "Region", "NI | INV", ""]),
    ],
    ids=["none", "another kind", "free text", "a code", "a label", "no codes"],
)
def test_a_real_value_that_reads_like_a_missing_data_code_is_kept(described):
    frame = RAW.assign(region=np.where(FIRST, "NI", "INV"))
    cohort = trained(frame, described, features="age,region")
    for features in (cohort.patients.features, features_in(csv(frame), cohort.study)):
        assert sorted(features.region.value_counts()) == [40, 260]


@pytest.mark.parametrize("field", ["ill", "q7"])
@pytest.mark.parametrize("code", ["unk", "ni", "nask"])
@pytest.mark.parametrize("described", [None, dictionary(["q7", *FIELDS[4][1:]])], ids=["alone", "described"])
def test_a_ticked_missing_data_code_makes_the_choices_unknown(logged, field, code, described):
    frame, name = with_box(code, field), f"{field}___1"
    expected = frame[name].mask(FIRST)
    study = trained(frame.drop(columns=f"{field}___{code}"), described, features=name).study
    for features in (trained(frame, described, features=name).patients.features, features_in(csv(frame), study)):
        assert features[name].astype(float).equals(expected)
    assert all("40 rows" in message for message in logged("WARNING")) and logged("WARNING")


@pytest.mark.parametrize(
    "write",
    [
        lambda frame: frame.to_parquet(),
        lambda frame: frame.astype({"ill___1": "category", "ill___unk": bool}).to_parquet(),
        lambda frame: workbook_bytes(sheet_of(frame)),
        lambda frame: readstat_bytes("sav", frame),
        rds_bytes,
        lambda frame: csv(frame.astype({"ill___unk": float}).rename(columns=str.upper)),
        lambda frame: csv(frame.assign(ill___unk=np.where(FIRST, "Checked", "Unchecked"))),
    ],
)
def test_boxes_are_read_in_every_format(write):
    features = cohort_in(write(with_box("unk")), features="ill___1").patients.features
    assert features.ill___1.equals(RAW.ill___1.mask(FIRST))


def test_boxes_are_read_in_every_chunk_and_reported_once(tmp_path, logged):
    with_box("unk").to_csv(tmp_path / "t.csv", index=False)
    chunks = list(read_chunks(str(tmp_path / "t.csv"), ["ill___1"], rows=25))
    assert np.concatenate([chunk.cells("ill___1").is_blank() for chunk in chunks]).tolist() == FIRST.tolist()
    assert len(logged("WARNING")) == 1


@pytest.mark.parametrize(
    "frame",
    [with_box("oth"), with_box("na"), with_box("msk").rename(columns={"ill___2": "ill___renal"})],
    ids=["other", "not applicable", "musculoskeletal"],
)
def test_a_box_that_may_be_a_choice_changes_nothing(frame):
    assert trained(frame).patients.features.ill___1.tolist() == frame.ill___1.tolist()


def test_a_projects_own_missing_data_code_raises_a_question(logged):
    frame = with_box("_999")
    assert trained(frame).patients.features.ill___1.notna().all()
    assert [mentions(message, "ill____999", "'ill___unk'", 40) for message in logged("WARNING")] == [True]
    assert trained(frame.rename(columns={"ill____999": "ill___unk"})).patients.features.ill___1.isna().sum() == 40


def test_markup_is_plain_text():
    label = '<div class="rich-text-field-label"><p>Dose<br />10<sup>6</sup>/kg</p></div>'
    choices = "1, <span style='color: red'>&lt;2</span> | 2, <CR or >PR | 3, A&nbsp;&amp; B"
    dose = decode_dictionary(dictionary(["dose", "radio", label, choices, ""]), "d").entries["dose"]
    assert (dose.description, dose.labels) == ("Dose 10^6/kg", {"1": "<2", "2": "<CR or >PR", "3": "A & B"})
    assert trained(RAW, dictionary()).patients.features.donor.isna().tolist() == (RAW.donor == 9).tolist()


def test_the_apis_dictionary_is_the_websites():
    as_json = pd.DataFrame(FIELDS, columns=API).to_json(orient="records").encode()
    expected = decode_dictionary(dictionary(), "d")
    assert decode_dictionary(dictionary(headings=API), "d") == decode_dictionary(as_json, "d") == expected


def test_choices_without_codes_matter_only_where_codes_are_used():
    described = dictionary(["title", "dropdown", "Title", "Mr. | Mrs. | Dr.", ""])
    frame = RAW.assign(title=RAW.index % 3)
    assert len(trained(frame, described)) == len(RAW)
    with pytest.raises(InputError, match=naming("'title'", "codes", "dictionary")):
        trained(frame, described, features="title")
    corrected = dictionary(["title", "dropdown", "Title", "0, Mr. | 1, Mrs. | 2, Dr.", ""])
    assert trained(frame, corrected, features="title").study.features[0].in_words("2") == "Dr."


@pytest.mark.parametrize(("training", "later"), [(RAW, LABELS), (LABELS, RAW)], ids=["raw", "labels"])
def test_both_exports_give_the_same_patients(training, later):
    cohort = trained(training, dictionary())
    assert cohort.outcomes.event.sum() == RAW.dead.sum()
    pd.testing.assert_frame_equal(features_in(csv(later), cohort.study), cohort.patients.features)


def test_labels_for_a_model_of_bare_codes_are_refused_with_advice_that_keeps_them():
    with pytest.raises(InputError, match=naming("numbers", "`dictionary`")) as refusal:
        features_in(csv(LABELS), trained(RAW).study)
    assert "missing" not in str(refusal.value)
    cohort = trained(RAW, features="cmv,ill___1")
    pd.testing.assert_frame_equal(features_in(csv(LABELS.assign(cmv=RAW.cmv)), cohort.study), cohort.patients.features)


def test_the_outcomes_of_an_export_of_labels_are_read_later():
    study = trained(RAW, dictionary()).study
    assert parse_external(decode_table(csv(LABELS), "t"), study).outcomes.event.sum() == RAW.dead.sum()


def test_a_data_frame_has_its_checkboxes_read():
    frame = pd.DataFrame({"ill___1": ["Checked", "Unchecked", "Unchecked"], "ill___unk": [0, 0, 1]})
    assert [text for chunk in frame_chunks(frame, (), 2) for text in chunk.cells("ill___1").texts()] == ["1", "0", ""]


def test_check_names_the_missing_data_codes_and_lists_only_a_fields_own(tmp_path):
    (tmp_path / "t.csv").write_bytes(csv(RAW))
    (tmp_path / "d.csv").write_bytes(dictionary())
    options = f"--time-column time --event-column dead --features {FEATURES}".split()
    printed = job("check", "--train", tmp_path / "t.csv", "--dictionary", tmp_path / "d.csv", *options)
    assert mentions(printed, "donor", "unknown: 9", "REDCap") and "nask" not in printed
