import numpy as np
import pandas as pd
import pytest

from hct.cohort.parsing import parse_folds
from hct.cohort.splits import stratified_folds
from hct.errors import InputError
from hct.synthetic import synthetic_table
from tests.studies import parse, registry, table_of
from tests.training import cohort_of


def test_folds_share_out_each_groups_events_and_follow_the_seed():
    cohort = cohort_of(synthetic_table(503, seed=0))
    folds = stratified_folds(cohort, 7, seed=1)
    counts = pd.crosstab([cohort.patients.groups, cohort.outcomes.event], folds).to_numpy()
    assert counts.shape == (12, 7) and np.ptp(counts, axis=1).max() <= 1
    assert (folds == stratified_folds(cohort, 7, seed=1)).all()
    assert (folds != stratified_folds(cohort, 7, seed=2)).mean() > 0.7


@pytest.mark.parametrize(("centres", "expected"), [(40, 5), (3, 3), (300, 5)])
def test_a_cluster_stays_in_one_fold(centres, expected):
    centre = np.arange(300) % centres
    cohort = parse(registry().assign(centre=centre), fold_by="centre")
    folds = stratified_folds(cohort, 5, seed=0)
    assert pd.Series(folds).groupby(centre).nunique().max() == 1
    assert len(sizes := np.bincount(folds)) == expected and np.ptp(sizes) <= 300 / centres


def test_a_fold_file_may_not_split_a_cluster():
    frame = registry().assign(centre=np.arange(300) % 3, fold=np.arange(300) % 2)
    with pytest.raises(InputError, match="same 'centre' are in different folds"):
        parse_folds(table_of(frame[["id", "fold"]]), parse(frame, fold_by="centre"))
