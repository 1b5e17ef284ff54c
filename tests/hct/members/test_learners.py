from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from pytest import approx
from scipy.special import expit

from hct.cohort import Outcomes
from hct.members import Member
from hct.members.encoding import fit_encoder
from hct.members.learner import Task, unpack_arrays
from hct.members.learners import denoiser
from hct.members.targets import TARGETS
from hct.members.terms import term_columns, unit_terms


def flags(rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).integers(2, size=(rows, 8)).astype(float), columns=list("abcdefgh"))


def fit(features, outcomes, **member):
    """The fit, and its predictions as a function of features."""
    member, encoder = Member(name="member", **member), fit_encoder(features)
    labels = TARGETS[member.target].labels(outcomes)
    fitted = member.implementation.fit(member.typed_params, Task(encoder.encode(features).take(labels.used), labels, 0))
    return fitted, lambda new: member.load(fitted.model, 1)(encoder.encode(new))


def events(chance):
    event = np.random.default_rng(1).random(len(chance)) < np.asarray(chance)
    return Outcomes(np.where(event, 1.0 + np.arange(len(event)) % 2, 3.0), event)


@pytest.mark.parametrize("learner", ["lightgbm", "xgboost", "catboost"])
def test_trees_stay_deep_only_where_the_rows_carry_it(learner):
    x = flags(3000)
    rich = expit(6 * (x.a * x.b * x.c - x.d * x.e * x.f + x.g * x.h * (1 - x.a)))
    params = {"trees": 120, "depth": 5, "learning_rate": 0.03, "column_share": 1}
    deep, shallow = (
        fit(x, events(chance), learner=learner, target="event", params=params)[0].size
        for chance in (rich, np.full(len(x), 0.5))
    )
    assert deep.endswith("depth 5") and shallow.endswith("depth 2")


def test_pairwise_finds_a_product_and_invents_none():
    x = flags(8000)

    def error(chance, rounds):
        predict = fit(x, events(chance), learner="pairwise", target="event", params={"rounds": rounds})[1]
        return np.abs(predict(x) - chance).mean()

    crossed, additive = expit(2 * (x.a - 0.5) * (x.b - 0.5) + x.c), expit(x.a - x.b)
    assert error(crossed, 3) < error(crossed, 0) / 3
    assert error(additive, 3) < error(additive, 0) + 0.001


def test_cox_with_a_wide_prior_is_plain_cox():
    x, rng = flags(1500), np.random.default_rng(2)
    onset = rng.exponential(np.exp(-x.a + 0.5 * x.b))
    outcomes = Outcomes(np.minimum(onset, 1.5), onset < 1.5)
    plain = CoxPHFitter().fit(x.assign(time=outcomes.time, event=outcomes.event), "time", "event")
    ours = fit(x, outcomes, learner="cox", target="cox", params={"prior_sd": 10})[1](x)
    assert ours == approx(plain.predict_log_partial_hazard(x).to_numpy(), abs=0.02)


def test_catboost_fits_the_mean_of_rows_that_are_all_alike():
    x, outcomes = pd.DataFrame({"a": np.ones(400)}), events(np.full(400, 0.3))
    predict = fit(x, outcomes, learner="catboost", target="event")[1]
    assert predict(pd.DataFrame({"a": [1.0, 2.0]})) == approx(outcomes.event.mean(), abs=1e-3)


def test_the_denoiser_hides_whole_columns():
    from hct.members.networks.training import ops

    columns, draws = np.array([0, 0, 0, 1, 1, 2]), np.random.default_rng(0).random((4000, 6))
    hidden = np.asarray(denoiser.hide(denoiser.Params(hidden_share=0.25), ops, columns, draws))
    assert np.corrcoef(hidden.T) == approx((columns[:, None] == columns).astype(float), abs=0.06)
    assert hidden.mean(axis=0) == approx(0.25, abs=0.03)


def test_the_denoiser_learns_to_restore_hidden_columns():
    x = flags(2000).assign(b=lambda x: x.a, age=np.linspace(0, 1, 2000))
    encoded = fit_encoder(x).encode(x)
    columns = term_columns(encoded, bins=2)
    assert columns.tolist() == [*np.repeat(range(8), 3), 8, 8, 8]

    params = {"layers": [32], "bins": 2, "epochs": 20, "learning_rate": 0.02, "adapt": False}
    fitted = fit(x, events(np.full(len(x), 0.5)), learner="denoiser", target="event", params=params)[0]
    weights = unpack_arrays(fitted.model)
    terms = unit_terms(encoded, encoded.continuous, weights["edges"])
    shown = (terms - weights["means"][: len(columns)]) * ~np.isin(columns, [1, 2])  # b and c are hidden
    before = shown @ weights["kernel0"][: len(columns)] + weights["bias0"]
    restored = (before * expit(before)) @ weights["kernel_terms"] + weights["bias_terms"]
    right = (restored[:, : len(columns)] > 0) == terms
    assert right[:, 4].mean() > 0.99 and right[:, 7].mean() < 0.6  # b is a copy of a; c is noise


def test_threads_that_share_a_model_get_the_answers_of_one():
    x = flags(2_000)
    member = {"learner": "lightgbm", "target": "event", "params": {"trees": 450, "adapt": False}}
    fitted, _ = fit(x, events(expit(2 * x.a - x.b * x.c)), **member)
    predict = Member(name="member", **member).load(fitted.model, 1)
    inputs = fit_encoder(x).encode(x)
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(predict, [inputs] * 12))
    np.testing.assert_array_equal(together, [predict(inputs)] * 12)
