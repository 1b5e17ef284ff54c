import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import Table, parse_external, parse_folds
from hct.cohort.splits import stratified_folds
from hct.screening.ledger import ledger, trained_on
from tests.studies import parse, registry, table_of

CLEAN = registry().drop(columns="id")
LARGE = registry(3_000).drop(columns="id")
CUT = LARGE.assign(time=np.ceil(LARGE.time).clip(upper=24), dead=LARGE.dead * (LARGE.time <= 24))


@pytest.mark.parametrize("copies", [3, np.arange(300) % 3 + 1, 1 + 40 * (np.arange(300) == 7)])
def test_copies_are_kept_in_one_fold_and_one_cluster(copies):
    frame = CLEAN.loc[CLEAN.index.repeat(copies)]
    cohort = parse(frame)
    assert (len(cohort), cohort.copies) == (len(frame), len(frame) - 300)
    dealt = Table.from_frame(pd.DataFrame({"ID": cohort.patients.ids, "fold": np.arange(len(frame)) % 5}))
    for numbers in (stratified_folds(cohort, 5, seed=0), parse_folds(dealt, cohort), cohort.clusters):
        assert pd.Series(numbers).groupby(frame.index).nunique().max() == 1


@pytest.mark.parametrize("features", ["disease", "disease,kps", "disease,kps,hctci,yeartx", "age,kps"])
def test_equal_rows_of_a_coarse_table_are_different_patients(features):
    cohort = parse(CUT, features=features)
    assert (len(cohort), cohort.copies, cohort.clusters) == (len(CUT), 0, None)
    assert np.ptp(np.bincount(stratified_folds(cohort, 5, seed=0))) < 60


def test_training_patients_are_found_under_other_ids():
    cohort, new = parse(CLEAN), registry(50, seed=1).drop(columns="id")
    external = parse_external(table_of(pd.concat([new, CLEAN[:100]])), cohort.study)
    assert trained_on(ledger(external), ledger(cohort), has_ids=True).tolist() == [False] * 50 + [True] * 100
