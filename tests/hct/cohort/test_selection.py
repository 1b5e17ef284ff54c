from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import parse_external, parse_held_back, parse_patients
from hct.errors import InputError
from tests.studies import coded, parse, registry, table_of

pytestmark = pytest.mark.usefixtures("flags")

FRAME = registry().assign(
    kps=lambda frame: frame.kps.mask(frame.index < 20, 99),
    donor=["Sibling", "Unrelated, matched", "Cord"] * 100,
    day=pd.date_range("2012-01-01", periods=300, freq="W").strftime("%d/%m/%Y"),
)
DICTIONARY = [*coded("disease", "", {10: "AML", 20: "ALL", 50: "MDS"}), ("kps", "", "Continuous", 99, "Missing")]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("disease=10", FRAME.disease == 10),
        ("Disease == 10.0, 20", FRAME.disease <= 20),
        ("disease!=aml", FRAME.disease != 10),
        ("donor='unrelated, matched'", FRAME.index % 3 == 1),
        ("donor=Sibling,Cord", FRAME.index % 3 != 1),
        (["yeartx>=2012", "age<60.5"], (FRAME.yeartx >= 2012) & (FRAME.age < 60.5)),
        ("yeartx>2012 and disease=10,20; age<=70", (FRAME.yeartx > 2012) & (FRAME.disease <= 20) & (FRAME.age <= 70)),
        ("kps>=90", FRAME.kps.isin([90, 100])),
        ("kps!=70", FRAME.kps.isin([80, 90, 100])),
        ("day<2014-01-01", FRAME.index <= 104),
    ],
)
def test_where_keeps_the_rows_that_meet_it_and_counts_the_others(where, expected):
    cohort = parse(FRAME, DICTIONARY, where=where)
    assert cohort.patients.ids.tolist() == FRAME.id[expected].tolist()
    assert sum(step.removed for step in cohort.flow) == (~expected).sum()
    assert (cohort.flow[0].remaining, cohort.flow[-1].remaining, cohort.left_out) == (300, len(cohort), 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "len(disease)"}, "not a condition"),
        ({"where": "disease!=10 or age>5"}, "must meet every condition"),
        ({"where": "illness=10"}, "no column 'illness'.*--where"),
        ({"where": "disease!=AML"}, "no row has 'aml'"),
        ({"where": "age>200"}, "no row is left"),
        ({"where": "age>old"}, "needs one number"),
        ({"where": "donor>1"}, "needs numbers"),
        ({"test_where": "yeartx>=2030"}, "holds back no row"),
        ({"test_where": "yeartx>=2000"}, "holds back every row"),
        ({"compare_with": "dead"}, "Remove it from --compare-with"),
        ({"subgroups": "age"}, "the limit is 100.*--subgroups"),
        ({"where": "disease=10", "fold_by": "disease"}, "needs at least two"),
    ],
)
def test_bad_selections(options, message):
    with pytest.raises(InputError, match=message):
        parse(FRAME, **options)


def test_rows_that_are_not_selected_are_not_read_and_patients_keep_their_numbers():
    frame = FRAME.drop(columns="id").assign(dead=FRAME.dead.mask(FRAME.disease == 50, 7))
    assert parse(frame, where="disease<50").patients.ids.astype(int).tolist() == list(
        FRAME.index[FRAME.disease < 50] + 1
    )


def test_rows_held_back_are_an_external_cohort_and_teach_nothing():
    later = FRAME.yeartx >= 2016
    options = {"features": "age,donor", "compare_with": "hctci", "subgroups": "disease", "where": "age>20"}
    frame = FRAME.assign(donor=FRAME.donor.mask(later, "Haplo"))
    cohort = parse(frame, test_where="yeartx>=2016", **options)
    assert dict(cohort.study) | {"test_where": (), "words": ANY} == dict(parse(frame[~later], **options).study)
    patients, external = parse_held_back(table_of(frame), cohort.study)
    held = FRAME[later & (FRAME.age > 20)]
    assert patients.ids.tolist() == held.id.tolist() and cohort.years.max() == 2015
    assert (external.established.hctci.tolist(), external.years.tolist()) == (held.hctci.tolist(), held.yeartx.tolist())
    assert external.take(np.arange(5)).subgroups["disease"].tolist() == held.disease[:5].astype(str).tolist()


def test_new_patients_outside_the_cohort_are_marked():
    study = parse(FRAME, where="disease=10 and yeartx<2016").study
    new = FRAME[:3].assign(disease=[10, 20, None], yeartx=2020)
    assert parse_patients(table_of(new), study).outside_cohort.tolist() == [False, True, False]


def test_a_later_table_is_selected_like_the_cohort_unless_it_holds_only_other_patients():
    study = parse(FRAME, where="disease=10").study
    assert len(parse_external(table_of(FRAME), study)) == (FRAME.disease == 10).sum()
    assert len(parse_external(table_of(FRAME.assign(disease=20)), study)) == 300


@pytest.mark.parametrize("blank", ["form=", "form=''"])
def test_where_selects_blanks(blank):
    frame = pd.concat([FRAME, FRAME[["id"]].assign(form="labs")])
    assert len(parse(frame, where=blank)) == len(FRAME)
