"""The learners of small cohorts, and what keeps wide tables cheap."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from hct.cohort import Outcomes
from hct.members import Member
from hct.members.encoding import fit_encoder
from hct.members.learner import Task
from hct.members.partial_likelihood import PartialLikelihood
from hct.members.probes import draw_probes
from hct.members.targets import TARGETS
from hct.metrics import concordance


def normal(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def follow_up(log_hazard):
    onset = np.random.default_rng(1).exponential(np.exp(-np.asarray(log_hazard)))
    return Outcomes(np.minimum(onset, 1.5), onset < 1.5)


def fit(features, outcomes, learner, target="cox", **params):
    """The member, its fit, and the encoder."""
    member, encoder = Member(name="m", learner=learner, target=target, params=params), fit_encoder(features)
    task = Task(encoder.encode(features), TARGETS[target].labels(outcomes), 0)
    return member, member.implementation.fit(member.typed_params, task), encoder


def risk(features, outcomes, new, learner, target="cox", **params):
    member, fitted, encoder = fit(features, outcomes, learner, target, **params)
    return member.load(fitted.model, 1)(encoder.encode(new))


def test_the_partial_likelihood_by_hand_with_tied_times():
    outcomes = Outcomes([1, 1, 2, 3], [1, 1, 0, 1])
    expected, log_likelihood = PartialLikelihood.of(TARGETS["cox"].labels(outcomes)).expected(np.log([1.0, 2, 3, 4]))
    assert log_likelihood == approx(np.log(1 / 10 * 2 / 10 * 4 / 4))
    assert expected == approx([0.2, 0.4, 0.6, 0.8 + 1])
    gehan = PartialLikelihood.of(TARGETS["cox"].labels(outcomes), early=1)
    assert gehan.event == approx(np.array([4, 4, 0, 1]) * 9 / 33)


@pytest.mark.parametrize("learner", ["additive", "forest"])
def test_an_interaction_that_cox_cannot_see_is_found(learner):
    x, new = normal(1000, 3), normal(1000, 3, seed=2)
    outcomes, later = follow_up(x.x0 * x.x1), follow_up(new.x0 * new.x1)
    found, cox = (risk(x, outcomes, new, name) for name in (learner, "cox"))
    assert concordance(later, found) > 0.62 > 0.55 > concordance(later, cox)
    assert risk(x, outcomes, x, learner).mean() == approx(0, abs=1e-5)


def test_the_additive_model_shrinks_useless_columns_more_than_ridge_does():
    x, new = normal(300, 20), normal(500, 20, seed=2)
    additive, ridge = (np.std(risk(x, follow_up(x.x0), new, name) - new.x0) for name in ("additive", "cox"))
    assert additive < 0.85 * ridge


@pytest.mark.parametrize(("learner", "target"), [("cox", "cox"), ("additive", "cox"), ("pairwise", "event")])
def test_the_last_of_many_columns_counts_as_much_as_the_first(learner, target):
    x, new = normal(300, 200), normal(300, 200, seed=2)
    found = risk(x, follow_up(2 * (x.x0 + x.x199)), new, learner, target)
    assert min(np.corrcoef(found, new[name])[0, 1] for name in ("x0", "x199")) > 0.3


@pytest.mark.parametrize("learner", ["cox", "additive", "forest"])
def test_a_constant_table_gives_a_constant_risk(learner):
    x = pd.DataFrame({"a": np.ones(40), "b": pd.Categorical(["x"] * 40)})
    assert risk(x, follow_up(np.zeros(40)), x, learner) == approx(0, abs=1e-6)


def test_boosting_gets_a_tree_for_every_few_events():
    x = normal(600, 2)
    outcomes = follow_up(x.x0)
    size = fit(x, outcomes, "xgboost", trees=500, events_per_tree=4, depth=2, adapt=False)[1].size
    assert size == f"{outcomes.event.sum() // 4} trees of depth 2"


def test_a_probe_differs_from_its_patient_in_its_own_feature_only():
    x = normal(60, 2).assign(code=np.arange(60.0) % 3, label=pd.Categorical(["a", "b", None] * 20))
    encoder = fit_encoder(x)
    probes = draw_probes(encoder, list(x), encoder.encode(x), len(x), np.random.default_rng(0))
    mixed = x.iloc[probes.sample[probes.position]].reset_index(drop=True)
    for j, name in enumerate(x):
        own = probes.feature == j
        mixed.loc[own, name] = x[name].to_numpy()[probes.sample[probes.donor[own]]]
    expected, before = encoder.encode(mixed), probes.rows.take(probes.position)
    assert np.array_equal(probes.inputs.numbers, expected.numbers)
    assert np.array_equal(probes.inputs.codes, expected.codes)
    assert ((expected.numbers != before.numbers).any(axis=1) | (expected.codes != before.codes).any(axis=1)).all()
    assert set(probes.feature) == {0, 1, 2, 3}


def test_the_probes_of_a_wide_table_are_never_all_in_memory():
    x = normal(100, 600)
    encoder = fit_encoder(x)
    encoded = encoder.encode(x)
    tracemalloc.start()
    probes = draw_probes(encoder, list(x), encoded, len(x), np.random.default_rng(0))
    sizes = [batch.numbers.nbytes for batch in probes.batches()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == 4 * 600 * len(probes.position) > 5 * peak


PREDICT = """
import sys
from pathlib import Path
import pandas as pd
from hct.members.encoding import Encoder
from hct.members import Member

encoded = Encoder.model_validate_json(Path("encoder").read_text()).encode(pd.read_csv("x.csv"))
for learner in ("denoiser", "forest"):
    Member(name="m", learner=learner, target="cox").load(Path(learner).read_bytes(), 1)(encoded)
print(sorted({"tensorflow", "keras", "sklearn", "lifelines", "xgboost", "lightgbm", "catboost"} & set(sys.modules)))
"""


def test_networks_and_forests_predict_each_row_alone_and_without_their_training_libraries(tmp_path, pytestconfig):
    x = normal(100, 3)
    for learner in ("denoiser", "forest"):
        member, fitted, encoder = fit(x, follow_up(x.x0), learner)
        (tmp_path / learner).write_bytes(fitted.model)
        predict = member.load(fitted.model, 1)
        assert predict(encoder.encode(x[7:8])) == approx(predict(encoder.encode(x))[7], abs=1e-12)
    (tmp_path / "encoder").write_text(encoder.model_dump_json())
    x.to_csv(tmp_path / "x.csv", index=False)
    script = (
        f"import os; os.chdir({str(tmp_path)!r}); import sys; sys.path[0] = {str(pytestconfig.rootpath)!r}{PREDICT}"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
