"""`SurvivalEnsemble` among scikit-learn's and scikit-survival's tools."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sksurv.metrics import as_integrated_brier_score_scorer, concordance_index_censored, integrated_brier_score
from sksurv.util import Surv

from hct import SurvivalEnsemble
from hct.errors import InputError
from hct.synthetic import TRUE_FEATURES, competing_table, synthetic_table, true_incidence

TABLE = synthetic_table(700, seed=0)
X, Y = TABLE[[*TRUE_FEATURES, "cmv_status", "race_group"]], Surv.from_dataframe("efs", "efs_time", TABLE)
TIMES = [6.0, 12.0, 24.0]


def small(**params):
    members = {"lightgbm_timing": {"params": {"trees": 20, "depth": 2, "adapt": False}}}
    return SurvivalEnsemble(**{"preset": "fast", "folds": 2, "members": members} | params)


@pytest.fixture(scope="module")
def model():
    return small().fit(X[:500], Y[:500], groups=X.race_group[:500])


def test_scikit_survivals_metrics(model):
    risk, curves = model.predict(X[500:]), model.predict_survival_function(X[500:], TIMES)
    harrell = concordance_index_censored(Y["efs"][500:], Y["efs_time"][500:], risk)[0]
    assert model.score(X[500:], Y[500:]) == approx(harrell) and harrell > 0.58
    brier = integrated_brier_score(Y, Y[500:], curves, TIMES)
    assert brier < integrated_brier_score(Y, Y[500:], np.tile(curves.mean(axis=0), (200, 1)), TIMES)
    scorer = as_integrated_brier_score_scorer(small(), TIMES).fit(X, Y)
    assert -scorer.score(X, Y) == approx(
        integrated_brier_score(Y, Y, scorer.estimator_.predict_survival_function(X, TIMES), TIMES)
    )


def test_a_clone_and_a_dataframe_of_outcomes_give_the_same(model):
    y = pd.DataFrame({"duration": TABLE.efs_time, "event": TABLE.efs})
    again = clone(model).fit(X[:500], y[:500], groups=X.race_group[:500].tolist())
    assert again.predict(X[X.columns[::-1]]).tolist() == model.predict(X).tolist()
    assert again.feature_names_in_.tolist() == list(X)
    assert len(again.scores_.groups) == 6


def test_a_pipeline_on_arrays_in_cross_validation_and_a_grid_search():
    numbers, pipeline = X.select_dtypes("number"), make_pipeline(SimpleImputer(), small())
    scores = cross_val_score(pipeline, numbers, Y, cv=2, error_score="raise")
    search = GridSearchCV(pipeline, {"survivalensemble__combiner": [None, "formula"]}, cv=2).fit(numbers, Y)
    default, formula = search.cv_results_["mean_test_score"]
    assert default == approx(scores.mean()) and default != formula and min(default, formula) > 0.55


def test_permutation_importance_finds_a_true_feature(model):
    drops = permutation_importance(model, X, Y, n_repeats=2, random_state=0).importances_mean
    assert X.columns[drops.argmax()] in TRUE_FEATURES and drops.max() > 0.02


def test_dtypes_say_what_is_a_category():
    codes = X.assign(
        code=(TABLE.year_hct % 3).astype("category"), text=TABLE.year_hct.astype(str), flag=TABLE.ID % 2 == 0
    )
    features = {one.name: one for one in small().fit(codes, Y).bundle_.study.features}
    assert {features[name].kind for name in ("code", "text", "flag", "dri_score")} == {"label"}
    assert features["karnofsky_score"].kind == "number" and features["karnofsky_score"].declared


def test_competing_events():
    table = competing_table(1500, seed=0)
    y = pd.DataFrame({"event": table.rel + 2 * table.trm, "duration": table.intxrel})
    model, truth = small().fit(table[list(TRUE_FEATURES)], y), true_incidence(table, TIMES)
    curves = model.predict_cumulative_incidence(table, TIMES)
    assert curves.sum(axis=1) == approx(1)
    assert np.abs(curves - truth).mean() < 0.6 * np.abs(truth.mean(axis=0) - truth).mean()
    assert model.predict_survival_function(table, TIMES) == approx(curves[:, 0])
    assert np.corrcoef(model.predict(table), truth[:, 1, 1])[0, 1] > 0.7


def test_a_patient_whom_the_model_cannot_speak_for_gets_no_number(model):
    new = X[:2].assign(age_at_hct=[40, 744])
    with pytest.warns(UserWarning, match="1 of 2 patients"):
        assert np.isnan(model.predict(new)).tolist() == [False, True]
    with pytest.warns(UserWarning, match="1 of 2 patients"):
        assert np.isnan(model.predict_survival_function(new, [12])[:, 0]).tolist() == [False, True]
    assert model.cautions(new)[0] is None and "age_at_hct" in model.cautions(new)[1]


def test_saving_and_loading(model, tmp_path):
    small(folds=3).fit(X, Y).save(tmp_path)
    model.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"parameters.json", *model.bundle_.files()}
    assert not [path for path in tmp_path.iterdir() if path.read_bytes().startswith(pickle.PROTO)]
    for copy in (SurvivalEnsemble.load(tmp_path), pickle.loads(pickle.dumps(model))):
        assert copy.predict_survival_function(X, TIMES).tolist() == model.predict_survival_function(X, TIMES).tolist()
        assert copy.get_params()["members"] == model.members


def test_saving_overwrites_nothing_else_and_loading_needs_a_bundle(model, tmp_path):
    (tmp_path / "recipe.json").write_text("a run's")
    with pytest.raises(InputError, match="holds other files"):
        model.save(tmp_path)
    with pytest.raises(InputError, match=r"no .*index\.json"):
        SurvivalEnsemble.load(tmp_path)


def frame(event, duration):
    return pd.DataFrame({"event": event, "duration": duration})


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"preset": "quick"}, (X, Y), "`preset` is 'quick'"),
        ({"random_state": -1}, (X, Y), "`random_state` is -1"),
        ({"folds": 50}, (X[:30], Y[:30]), "`folds`"),
        ({"horizons": [9999]}, (X, Y), "9,?999"),
        ({"members": {"typo": {}}}, (X, Y), "no member 'typo'"),
        ({}, (X, TABLE.efs_time), "`event` and `duration`"),
        ({}, (X, Y[:5]), "`y` has 5"),
        ({}, (X, frame(TABLE.efs * 99, TABLE.efs_time)), "event in `y` is 99"),
        ({}, (X, frame(TABLE.efs, -TABLE.efs_time)), "time in `y`"),
        ({}, (X, frame(0, TABLE.efs_time)), "no events"),
        ({}, (X, frame(TABLE.efs + 1, TABLE.efs_time)), "subtract 1"),
        ({}, (X, frame(TABLE.efs, TABLE.efs_time)[::-1]), "another order"),
        ({}, (X, frame(TABLE.efs, TABLE.efs_time).assign(entry=1)), "delayed entry"),
        ({}, (X, Y, ["a"]), "`groups` needs"),
        ({}, (X.to_numpy(), Y), "Categories need a DataFrame"),
        ({}, (X.assign(seen=pd.Timestamp("2020-01-01")), Y), "dates"),
        ({}, (X.assign(copy=TABLE.efs_time), Y), "allow_leaky="),
    ],
)
def test_errors_speak_of_parameters(params, arguments, message):
    with pytest.raises(InputError, match=message) as refusal:
        small(**params).fit(*arguments)
    assert "--" not in str(refusal.value)


def test_a_bootstrap_sample_is_trained_on_whole_and_its_copies_share_a_fold():
    rows = np.random.default_rng(0).integers(600, size=600)
    scores = small(members={"lightgbm_timing": {"params": {"trees": 200}}}).fit(X.iloc[rows], Y[rows]).scores_
    assert scores.patients == 600 and scores.concordance < 0.7


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_seeds_and_frames_are_taken_as_scikit_learn_takes_them(seed):
    numbers = X.select_dtypes("number")
    model = small(random_state=seed).fit(numbers.to_numpy(), Y)
    assert model.predict(numbers).tolist() == model.predict(numbers.to_numpy()).tolist()


def test_each_patients_function_is_their_curve_and_asks_the_model_nothing_more(model, monkeypatch):
    functions, expected = model.predict_survival_function(X[:20]), model.predict_survival_function(X[:20], [0.3, 7, 50])
    monkeypatch.setattr(type(model.bundle_), "answer", None)
    assert np.array([function([0.3, 7, 50]) for function in functions]) == approx(expected, abs=1e-6)


def test_predicting_needs_a_fit_and_the_features(model):
    with pytest.raises(NotFittedError):
        small().predict(X)
    with pytest.raises(InputError, match="no column 'donor_age'"):
        model.predict(X.drop(columns="donor_age"))
    with pytest.raises(InputError, match="has 2 features"):
        model.predict(np.ones((3, 2)))


def test_the_docstrings_example_runs_and_loads_nothing_of_the_job():
    code = """
import doctest, sys, hct.estimator
tried = doctest.testmod(hct.estimator)
assert tried.attempted and not tried.failed
sys.exit(", ".join({"ray", "job", "fsspec"} & sys.modules.keys()) or 0)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
