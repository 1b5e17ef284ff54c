"""Real members, small enough to train in the test's own process."""

import numpy as np

from hct.cohort.parsing import Table, parse_cohort
from hct.members import Member
from hct.options import StudyOptions
from hct.presets import Spec
from hct.synthetic import TRUE_FEATURES
from hct.training import train

FEATURES = (*TRUE_FEATURES, "race_group", "cmv_status", "hla_high_res_8")
TREES = {"trees": 60, "learning_rate": 0.1, "depth": 3, "column_share": 0.8}
TABM = {"heads": 2, "layers": [16], "epochs": 6, "learning_rate": 0.01, "bins": 4, "embedding": 2}
MEMBERS = (
    Member(name="catboost_event", learner="catboost", target="event", params=TREES),
    Member(name="pairwise_event", learner="pairwise", target="event"),
    Member(name="tabm_event", learner="tabm", target="event", params=TABM),
    Member(name="denoiser_event", learner="denoiser", target="event", params={"layers": [16], "learning_rate": 0.01}),
    Member(name="lightgbm_timing", learner="lightgbm", target="joint_timing", params=TREES | {"inputs": "ordinal"}),
    Member(name="xgboost_timing", learner="xgboost", target="timing", params=TREES),
    Member(name="xgboost_cox", learner="xgboost", target="cox", params=TREES),
    Member(name="lightgbm_km", learner="lightgbm", target="kaplan_meier", params=TREES),
    Member(name="mlp", learner="mlp", target="log_rank", params={"layers": [16], "batch": 64}),
    Member(name="additive", learner="additive", target="cox"),
    Member(name="forest", learner="forest", target="cox", params={"trees": 20}),
    Member(name="cox", learner="cox", target="cox"),
)


def cohort_of(table, features=FEATURES):
    return parse_cohort(Table.from_frame(table), StudyOptions(features=features))


def spec_of(members=MEMBERS, combiner="stacker", folds=3, **more):
    return Spec(members=tuple(members), combiner=combiner, folds=folds, repeats=1, seed=0, **more)


def train_on(cohort, members=MEMBERS, combiner="stacker", folds=3, **options):
    spec = spec_of(members, combiner, folds).for_cohort(cohort)
    return train(cohort, spec, np.arange(len(cohort)) % folds, **options)
