import numpy as np
import pytest

from hct.cohort.parsing import parse_patients
from hct.cohort.patients import SuspectCode
from hct.errors import InputError
from hct.synthetic import synthetic_table
from tests.studies import coded, parse, registry, table_of
from tests.training import cohort_of

pytestmark = pytest.mark.usefixtures("flags")

CLEAN = registry(600)
DISEASES = coded("disease", "Disease", {10: "AML", 20: "ALL", 50: "MDS", 99: "Missing"})
# Ten patients have 99 in every column: as a code for unknown, but for a real haemoglobin.
WITH_99 = CLEAN.assign(
    **{name: CLEAN[name].mask(CLEAN.index < 10, 99) for name in ("age", "kps", "disease")},
    hb=np.where(CLEAN.index < 10, 99, np.random.default_rng(0).integers(70, 150, len(CLEAN))),
)
FEATURES = "age,kps,disease,hb"


def test_kinds_come_from_the_option_then_the_dictionary_then_the_name():
    dictionary = [*DISEASES, *coded("hctci", "", {0: "None", 6: "6+"}), ("age", "Age, years", "Continuous")]
    study = parse(CLEAN, dictionary, features="age,hctci,kps,disease,yeartx", as_number="hctci").study
    assert [(one.kind, one.declared, one.source) for one in study.features] == [
        ("number", True, "dictionary"),
        ("number", True, "option"),
        ("number", False, "values"),
        ("label", True, "dictionary"),
        ("number", True, "convention"),
    ]
    assert (study.features[0].unit, study.features[1].in_words(6.0), study.features[3].title) == (
        "years",
        "6+",
        "Disease",
    )
    with pytest.raises(InputError, match="both --as-label and --as-number"):
        parse(CLEAN, as_number="kps", as_label="KPS")


def test_categories_that_are_labelled_with_their_numbers_are_a_scale():
    dictionary = coded("hctci", "", {0: "0", 1: "1", 2: "2", 6: "6+"}) + coded(
        "disease", "", {10: "1", 20: "2", 50: "3"}
    )
    assert [one.kind for one in parse(CLEAN, dictionary, features="hctci,disease").study.features] == [
        "number",
        "label",
    ]


def test_the_competitions_columns_are_known():
    assert {one.source for one in cohort_of(synthetic_table(200, seed=0), None).study.features} == {"convention"}


@pytest.mark.parametrize(
    ("dictionary", "missing", "unknown"),
    [
        (
            [*DISEASES, *[(name, "", "Continuous", 99, "Missing") for name in ("age", "kps", "hb")]],
            (),
            "age kps disease",
        ),
        ((), "*=99", "kps disease"),
    ],
)
def test_codes_for_unknown_spare_a_real_measurement(dictionary, missing, unknown):
    cohort = parse(WITH_99, dictionary, features=FEATURES, missing=missing)
    for features in (cohort.patients.features, parse_patients(table_of(WITH_99), cohort.study).features):
        assert features.isna().sum().to_dict() == {name: 10 * (name in unknown.split()) for name in features}


def test_a_spike_among_measurements_is_the_dictionarys_code():
    frame = CLEAN.assign(age=(CLEAN.age * 2).mask(CLEAN.index < 40, 99))
    assert parse(frame, [("age", "", "Continuous", 99, "Missing")]).patients.features.age.isna().sum() >= 40


def test_undeclared_codes_are_pointed_out_and_their_group_is_not_a_race():
    cohort = parse(WITH_99, features="age,kps,hb", group_column="disease")
    assert set(cohort.suspect_codes) == {SuspectCode(name, "99", 10) for name in ("age", "kps", "disease")}
    unknown = [name for name in ("10", "99", "Not recorded", "Unknown", "Other") if cohort.study.is_unknown_group(name)]
    assert unknown == ["99", "Not recorded", "Unknown"]
    assert parse(WITH_99, features="kps,hb", missing="kps=99").suspect_codes == ()


def test_two_codes_in_one_entry_are_refused():
    with pytest.raises(InputError, match="one code at a time"):
        parse(WITH_99, missing=["kps=98,99"])


def test_groups_and_subgroups_are_in_words_and_later_tables_may_hold_the_words():
    cohort = parse(WITH_99, DISEASES, group_column="disease", subgroups="disease")
    assert set(cohort.patients.groups) == set(cohort.subgroups["disease"]) == {"AML", "ALL", "MDS", "Not recorded"}
    later = parse_patients(table_of(CLEAN[:2].assign(disease=["all", "50"])), cohort.study)
    assert (later.features.disease.tolist(), later.groups.tolist()) == (["20", "50"], ["ALL", "MDS"])
    with pytest.raises(InputError, match="10 is labelled 'ALL' here, and was 'AML'"):
        parse_patients(table_of(CLEAN, coded("disease", "", {10: "ALL", 20: "AML"})), cohort.study)


def test_labels_are_stored_as_spelled_unless_they_are_rare():
    frame = CLEAN.assign(disease=["Kostmann", "all", *["ALL", "AML"] * 299])
    study = parse(frame, group_column="disease", subgroups="disease", compare_with="disease").study
    assert study.features[3].in_words("all") == "ALL"
    assert "kostmann" not in study.model_dump_json().lower()


def test_refusing_free_text_shows_none_of_it():
    with pytest.raises(InputError, match="a label of their own") as error:
        parse(CLEAN.assign(disease="Smith " + CLEAN.id))
    assert "smith" not in str(error.value).lower()


def test_a_dictionary_that_contradicts_the_table_or_itself_raises_a_question():
    groups = coded("age", "Age", {1: "Under 50", 2: "50 or older"})
    with pytest.raises(InputError, match=r"2 categories, and it has \d+ values.*--as-number age or --as-label age"):
        parse(CLEAN, groups)
    assert parse(CLEAN, groups, as_number="age").study.features[0].labels == {}
    filled_down = coded("hctci", "", {0: "Missing", 1: "Missing", 6: "6+", 99: "Missing"})
    with pytest.raises(InputError, match=r"whether the code 0, 1 means unknown.*--missing hctci=CODE"):
        parse(CLEAN, filled_down)
    assert parse(CLEAN, filled_down, missing="hctci=99").patients.features.hctci.notna().all()


def test_named_codes_are_categories_whatever_their_type_is_called():
    named = [("disease", "", "Continuous", code, label) for code, label in {10: "AML", 20: "ALL", 50: "MDS"}.items()]
    assert parse(CLEAN, named).study.features[3].kind == "label"


def test_a_stray_neighbour_does_not_make_the_code_for_unknown_a_score():
    frame = CLEAN.assign(hctci=CLEAN.hctci.mask(CLEAN.index < 60, 99).mask(CLEAN.index == 60, 98))
    cohort = parse(frame, [("hctci", "", "Continuous", 99, "Missing")])
    assert (cohort.patients.features.hctci.isna().sum(), cohort.suspect_codes) == (60, (SuspectCode("hctci", "98", 1),))


def test_a_label_that_is_shown_is_read_as_its_code():
    dictionary = coded("kps", "", {70: "<80", 80: "80-89", 90: "90-99", 100: "Best"})
    dictionary += coded("hctci", "", {**{number: number for number in range(6)}, 6: "6+"})
    new = CLEAN[:2].assign(kps=["90-99", "<80"], hctci=["6+", "2"])
    features = parse_patients(table_of(new), parse(CLEAN, dictionary).study).features
    assert (features.kps.tolist(), features.hctci.tolist()) == (["90", "70"], [6, 2])


@pytest.mark.parametrize(
    ("date", "dictionary"), [("2024-08-08 00:00:00", ()), ("44928", coded("disease", "", {10: "Other", 20: "44928"}))]
)
def test_values_that_a_spreadsheet_turned_into_dates_are_refused(date, dictionary):
    with pytest.raises(InputError, match="a spreadsheet has turned 8/8"):
        parse(CLEAN.assign(disease=[date, "Other"] * 300), dictionary)


@pytest.mark.parametrize("name", ["disease", "x7"])
@pytest.mark.parametrize("date", ["44928", "2023-01-02 00:00:00"])
def test_a_code_is_shown_for_a_label_that_became_a_date(caplog, name, date):
    frame, dictionary = CLEAN.rename(columns={"disease": name}), coded(name, "", {10: "0", 20: date, 50: "3+"})
    cohort = parse(frame, dictionary, features=name)
    assert cohort.patients.features[name].tolist() == CLEAN.disease.astype(str).tolist()
    assert cohort.study.features[0].labels == {"10": "0", "20": "code 20", "50": "3+"}
    assert date in caplog.text
    assert parse(frame, dictionary, features=name, as_label=name).study.features[0].in_words("20") == date


def test_references_and_bands():
    options = {"reference": ["disease=mds", "age=60 or more"], "cut": "age=60,40", "subgroups": "age"}
    cohort = parse(CLEAN, DISEASES, **options)
    age, _, _, disease = cohort.study.features
    assert (age.cuts, age.reference, disease.reference) == ((40, 60), "60 or more", "50")
    assert ((cohort.subgroups["age"] == "40 to under 60") == CLEAN.age.between(40, 60, inclusive="left")).all()
    for bad, message in (("disease=30", "no patient has '30'"), ("age=50", "--cut"), ("yeartx=2012", "not among")):
        with pytest.raises(InputError, match=message):
            parse(CLEAN, reference=bad)


def test_codes_match_in_exponent_notation():
    frame = registry()
    disease = parse(frame, coded("disease", "", {"1.0e+01": "AML", "2.0E+01": "ALL"})).study.features[3]
    assert disease.labels == {"10": "AML", "20": "ALL"}


def test_no_advice_calls_a_real_value_unknown():
    frame = registry().astype({"hctci": str})
    frame.loc[0, "hctci"] = "\N{FULLWIDTH DIGIT TWO}"
    with pytest.raises(InputError, match="hctci=CODE"):
        parse(frame)
