"""The estimator in this process and the job on Ray's actors give the same model."""

import tomllib

import pandas as pd
from pytest import approx

from hct import SurvivalEnsemble
from hct.cohort.conventions import KNOWN_FEATURES
from job import load_model


def test_the_same_table_preset_and_seed_give_the_same_risks_and_curves(tiny, tiny_run):
    config, run = tomllib.loads((tiny / "tiny.toml").read_text()), tiny_run[1]
    train, test = (pd.read_csv(tiny / name) for name in ("train.csv", "test.csv"))
    y = pd.DataFrame({"event": train["efs"], "duration": train["efs_time"]})
    method = {key: config[key] for key in ("preset", "folds", "repeats", "combiner", "members")}
    model = SurvivalEnsemble(**method).fit(train[list(KNOWN_FEATURES)], y, groups=train["race_group"])

    risks, curves = pd.read_csv(run / "submission.csv")["prediction"], load_model(run).curves(test, [1, 12, 30])
    for one in (model, SurvivalEnsemble.load(run / "model")):
        assert one.predict(test) == approx(risks.to_numpy(), abs=1e-6)
        assert one.predict_survival_function(test, [1, 12, 30]) == approx(curves.to_numpy(), abs=1e-6)
