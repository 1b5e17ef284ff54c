import numpy as np
import pandas as pd

from hct.cohort.splits import stratified_folds
from hct.synthetic import synthetic_table
from tests.training import cohort_of


def test_folds_share_out_each_groups_events_and_follow_the_seed():
    cohort = cohort_of(synthetic_table(503, seed=0))
    folds = stratified_folds(cohort, 7, seed=1)
    counts = pd.crosstab([cohort.patients.groups, cohort.outcomes.event], folds).to_numpy()
    assert counts.shape == (12, 7) and np.ptp(counts, axis=1).max() <= 1
    assert (folds == stratified_folds(cohort, 7, seed=1)).all()
    assert (folds != stratified_folds(cohort, 7, seed=2)).mean() > 0.7
