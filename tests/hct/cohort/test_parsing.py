import logging

import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import Table, parse_cohort, parse_external, parse_folds, parse_patients, parse_scored
from hct.errors import InputError
from hct.options import StudyOptions

pytestmark = pytest.mark.usefixtures("flags")

BASE = {"ID": ["a", "b", "c", "d"], "efs": [1, 0, 1, 0], "efs_time": [1.5, 2, 0, 4], "x": [1, 2, 3, 4]}


def table(**columns):
    return Table.from_frame(pd.DataFrame({k: v for k, v in (BASE | columns).items() if v is not None}), "t.csv")


def cohort(options=None, **columns):
    return parse_cohort(table(**columns), StudyOptions(**{"features": ("x",)} | (options or {})))


def feature(values, **options):
    rows = np.arange(len(values))
    return cohort(options, ID=rows, efs=np.ones_like(rows), efs_time=np.ones_like(rows), x=values).patients.features.x


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"efs": None}, r"t.csv has no column 'efs'.*--event-column.*ID, efs_time, x"),
        ({"efs_time": None, "efs_tme": [1] * 4}, r"is it 'efs_tme'\?"),
        ({"ID": ["a", "b", " a", "d"]}, r"t.csv, column 'ID': a repeated ID in row 1 \('a'\), row 3"),
        ({"ID": ["a", None, "c", "d"]}, r"no ID in row 2"),
        ({"efs": [1, 0, 99, 0]}, r"column 'efs'.*row 3 \('99'\).*--missing efs=99"),
        ({"efs": [1, 2.0, 1, 0]}, r"--events.*--censored"),
        ({"efs": [0, 0, 0, 0]}, r"column 'efs': no events"),
        ({"efs": [None] * 4}, r"no patient has both"),
        (
            {"efs_time": [1, -9, 3, 4]},
            r"negative time in row 2.*--missing efs_time=-9 makes the time unknown for those patients \(1\)",
        ),
        ({"efs_time": [1, 2, np.inf, 4]}, r"infinite.*row 3"),
        ({"efs_time": pd.date_range("2020-01-01", periods=4)}, r"not a date"),
        ({"efs_time": pd.to_timedelta([1, 2, 3, 4], unit="D")}, r"neither numbers nor text"),
        ({"x": [1, "high", 3, 4]}, r"column 'x': not a number in row 2 \('high'\).*--missing x=high"),
        ({"x": ["1,234", "2,500", "7", "8"]}, r"decimal mark or a thousands separator in row 1"),
        ({"x": ["1,234.5", "2,500.5", "3,000.1", "8"]}, r"a thousands separator in row 1"),
        ({"X ": [1] * 4}, r"columns 4 and 5 are both named 'x'"),
    ],
)
def test_bad_tables_are_refused_by_column_and_row(columns, message):
    with pytest.raises(InputError, match=message):
        cohort(**columns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id_column": "pid"}, "no column 'pid'.*--id-column"),
        ({"group_column": "race"}, "no column 'race'.*--group-column"),
        ({"group_column": "EFS"}, "must be different columns"),
        ({"features": ("x", "y")}, "no column 'y'"),
        ({"features": ("x", "id")}, "'id' cannot be a feature"),
        ({"features": ("efs_time",), "allow_leaky": ("efs_time",)}, "'efs_time' cannot be a feature"),
        ({"missing": {"dfs": ("99",)}}, "no column 'dfs'.*--missing"),
        ({"features": None}, "none of the competition's features.*\n--features x$"),
        ({"group_column": "x", "group_as_feature": False}, "no feature is left"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        cohort(options)


def test_by_default_only_known_columns_are_features(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("hct"), "propagate", True)  # the command line turns it off
    parsed = cohort({"features": None}, **{" Age at HCT": [1, 2, 3, 4]})
    assert list(parsed.patients.features) == ["age_at_hct"]
    assert parsed.unused_columns == ("x",)
    assert "1 of the competition's 57 features (age_at_hct)" in caplog.text


def test_a_race_column_alone_does_not_make_a_known_table():
    with pytest.raises(InputError, match="--features x,race_group"):
        cohort({"features": None}, race_group=list("aabb"))


@pytest.mark.parametrize("words", [("Event", "Censoring"), ("YES", " no"), (True, False), ("1.0", "0,0")])
def test_events_in_words(words):
    assert cohort(efs=[*words, *words]).outcomes.event.tolist() == [True, False, True, False]


def test_unknown_outcomes_are_left_out_and_a_time_of_zero_is_not():
    parsed = cohort({"missing": {"EFS": ("99",)}}, efs=[99.0, 0, 1, None], efs_time=[1, "NA", 0, 4])
    assert (parsed.patients.ids.tolist(), parsed.outcomes.time.tolist(), parsed.left_out) == (["c"], [0], 3)
    assert parsed.study.missing == {"efs": ("99",)}


def test_ids_are_kept_as_written_or_numbered():
    assert cohort(ID=["007", "7", "1e3", "None"]).patients.ids.tolist() == ["007", "7", "1e3", "None"]
    assert cohort(ID=[1.0, 2.0, 3.0, 123456789012.0]).patients.ids.tolist() == ["1", "2", "3", "123456789012"]
    assert cohort(ID=None, efs=[None, 1, 0, 1]).patients.ids.tolist() == ["2", "3", "4"]


def test_labels_that_look_like_blanks_stay_labels():
    column = feature(["None", "N/A - pediatric", "n/a \u2013  Pediatric ", "+/-", "N/A", "NA", ""])
    assert column[:5].tolist() == ["none", "n/a - pediatric", "n/a - pediatric", "+/-", "n/a"]
    assert column[5:].isna().all()


def test_numbers_in_every_spelling():
    column = feature(["2", "2.0", " +2e0", "2,0", "\u22122", "NA", ".", "n/a", "99.0"], missing={"x": ("99",)})
    np.testing.assert_array_equal(column, [2, 2, 2, 2, -2, np.nan, np.nan, np.nan, np.nan])


def test_what_makes_a_column_of_labels():
    assert list(feature(["0", "1.0", "1", "3+"] * 5).cat.categories) == ["0", "1", "3+"]
    assert list(feature(["AML", "ALL", "AML", 9]).cat.categories) == ["9", "all", "aml"]
    assert list(feature([1, 2, 3, "other"], as_label=("X",)).cat.categories) == ["1", "2", "3", "other"]
    for stray in ([*[1, 2] * 50, "<1"], [*range(30), *["pending"] * 60]):
        with pytest.raises(InputError, match="not a number"):
            feature(stray)


def test_too_many_labels_or_groups():
    with pytest.raises(InputError, match="a label of their own"):
        feature([f"{age} years" for age in range(60)])
    with pytest.raises(InputError, match="1,001 different labels"):
        feature([f"c{code}" for code in range(1_001)] * 3)
    with pytest.raises(InputError, match="101 groups"):
        feature(np.arange(101), group_column="x")


def test_groups_are_merged_and_named():
    assert cohort(race_group=["White", "WHITE ", "White", None]).patients.groups.tolist() == [
        "White", "White", "White", "Not recorded",
    ]  # fmt: skip
    coded = cohort({"missing": {"race_group": ("99",)}}, race_group=["2", "2.0", "1", "99"])
    assert coded.patients.groups.tolist() == ["2", "2", "1", "Not recorded"]
    assert set(cohort().patients.groups) == {"All patients"}


def test_the_group_can_be_reported_on_without_being_a_feature():
    parsed = cohort({"features": ("x", "race_group"), "group_as_feature": False}, race_group=list("aabb"))
    assert (list(parsed.patients.features), parsed.patients.groups.tolist()) == (["x"], list("aabb"))


def test_later_tables_follow_the_schema():
    options = {"features": ("x", "y"), "missing": {"x": ("99",)}}
    study = cohort(options, y=["a", "b", "c", "2"], race_group=["White"] * 4).study
    study = study.model_copy(update={"groups": ("White",)})  # as it is stored once enough patients have it
    later = pd.DataFrame({"Y": [2.0, 3.0], "extra": 0, "x": [99, 5], "race_group": ["WHITE", "New"]})
    patients = parse_patients(Table.from_frame(later), study)
    assert patients.features.y.tolist() == ["2", "3"]
    np.testing.assert_array_equal(patients.features.x, [np.nan, 5])
    assert (patients.groups.tolist(), patients.ids.tolist()) == (["White", "New"], ["1", "2"])

    with pytest.raises(InputError, match="not a number in row 1"):
        parse_patients(Table.from_frame(later.assign(x="high")), study)
    ungrouped = Table.from_frame(later.drop(columns="race_group"))
    assert len(parse_patients(ungrouped, study, group_required=False)) == 2
    with pytest.raises(InputError, match="no column 'race_group'"):
        parse_patients(ungrouped, study)


def test_an_external_cohort_is_the_rows_with_outcomes():
    study = cohort().study
    external = parse_external(table(efs=[1, None, 0, 1]), study)
    assert external.patients.ids.tolist() == ["a", "c", "d"]
    assert parse_external(table(efs=None), study) is None
    assert parse_external(table(efs=[None] * 4), study) is None


def keyed(ids, name, values):
    return Table.from_frame(pd.DataFrame({"ID": list(ids), name: values}), "other.csv")


def test_folds_take_any_labels_and_ignore_rows_that_were_left_out():
    parsed = cohort(efs=[1, None, 1, 0])
    assert parse_folds(keyed("dcba", "Fold", [10, "2.0", 7, 2]), parsed).tolist() == [0, 0, 1]
    assert parse_folds(keyed("abcd", "site", ["west", None, "east", "West"]), parsed).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("ids", "folds", "message"),
    [
        ("abc", [0, 1, 0], "no fold for 1 of 4 patients, first the IDs 'd'"),
        ("abcd", [0, 1, None, 1], "no fold in row 3"),
        ("abcdd", [0, 1, 0, 1, 0], "repeated ID in row 4"),
        ("abcd", [3, 3, 3, 3], "same fold"),
    ],
)
def test_bad_folds(ids, folds, message):
    with pytest.raises(InputError, match=message):
        parse_folds(keyed(ids, "fold", folds), cohort())


def test_a_submission_is_matched_by_id():
    solution = table(ID=["=a", "2", "c", "d"], efs=[1, 0, None, 1], race_group=list("ggbb"))
    submission = keyed(["d", "c", "2.0", "'=a"], "prediction", [4, 3, 2, 1])
    outcomes, groups, risk = parse_scored(solution, submission, StudyOptions())
    assert (outcomes.time.tolist(), groups.tolist(), risk.tolist()) == ([1.5, 2, 4], list("ggb"), [1, 2, 4])


@pytest.mark.parametrize(
    ("ids", "risks", "message"),
    [
        ("abc", [1, 2, 3], "no prediction for 1 of 4"),
        ("abcde", [1, 2, 3, 4, 5], r"not in t.csv in row 5 \('e'\)"),
        ("abcd", [1, np.nan, 3, 4], "not a number in row 2"),
        ("abcd", [1, 2, -np.inf, 4], "infinite.*row 3"),
    ],
)
def test_bad_submissions(ids, risks, message):
    with pytest.raises(InputError, match=message):
        parse_scored(table(), keyed(ids, "prediction", risks), StudyOptions())
