import numpy as np
import pandas as pd
import pytest
from hct.cohort.repeats import without_training_patients

from hct.cohort.parsing import parse_external
from tests.studies import parse, registry, same_outcomes, table_of

CLEAN = registry().drop(columns="id")
LARGE = registry(3_000).drop(columns="id")
CUT = LARGE.assign(time=np.ceil(LARGE.time).clip(upper=24), dead=LARGE.dead * (LARGE.time <= 24))


def copied(frame, copies):
    return frame.loc[frame.index.repeat(copies)]


@pytest.mark.parametrize(
    "copies", [3, np.arange(300) % 3 + 1, 1 + (np.arange(300) < 5), 1 + 40 * (np.arange(300) == 7)]
)
def test_each_patient_counts_once_and_every_row_is_traced(copies):
    frame = copied(CLEAN, copies)
    cohort = parse(frame)
    assert same_outcomes(cohort.outcomes, parse(CLEAN).outcomes)
    assert cohort.repeats.patient.tolist() == frame.index.tolist()
    assert cohort.flow[-1].removed == len(frame) - 300
    assert len(parse_external(table_of(frame), cohort.study)) == 300


@pytest.mark.parametrize("features", ["disease", "disease,kps", "disease,kps,hctci,yeartx", "age,kps"])
def test_equal_rows_of_a_coarse_table_are_different_patients(features):
    assert len(parse(CUT, features=features)) == len(CUT)
    assert len(parse(copied(CUT, 2), features=features)) == len(CUT)


def test_censoring_that_follows_from_the_year_is_no_sign_of_repeats():
    end = 12.0 * (2019 - LARGE.yeartx)
    frame = LARGE.assign(
        time=np.minimum(LARGE.time * 4, end), dead=(LARGE.time * 4 < end).astype(int), age=LARGE.age.round()
    )
    assert parse(frame, features="age,disease,kps,yeartx").repeats is None


def test_uneven_copies_of_a_coarse_table_keep_its_share_of_events():
    cohort = parse(copied(CUT, np.arange(len(CUT)) % 3 + 1), features="disease,kps,hctci,yeartx")
    assert len(cohort) == pytest.approx(len(CUT), rel=0.1)
    assert cohort.outcomes.event.mean() == pytest.approx(CUT.dead.mean(), abs=0.03)


def test_training_patients_are_found_under_other_ids():
    cohort, new = parse(CLEAN), registry(50, seed=1).drop(columns="id")
    external = parse_external(table_of(pd.concat([new, CLEAN[:100]])), cohort.study)
    assert same_outcomes(without_training_patients(external, cohort, by_id=True).outcomes, parse(new).outcomes)
