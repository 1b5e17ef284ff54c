"""Every learner and target through folds, combining and the bundle."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from hct.bundle import INDEX, RECIPE, Bundle
from hct.cohort import Outcomes
from hct.ensemble.crossfit import OutOfFold
from hct.errors import InputError
from hct.members.fitting import fit_member, prepare_fold
from hct.members.learners import LEARNERS
from hct.members.targets import TARGETS
from hct.options import MethodOptions
from hct.presets import make_spec
from hct.synthetic import TRUE_FEATURES, synthetic_table
from tests.training import MEMBERS, cohort_of, train_on

NAMES = [member.name for member in MEMBERS]


@pytest.fixture(scope="module")
def cohort():
    return cohort_of(synthetic_table(1800, seed=0))


@pytest.fixture(scope="module")
def new():
    return cohort_of(synthetic_table(300, seed=1)).patients


@pytest.fixture(scope="module")
def results(cohort):
    return train_on(cohort)


def with_outcomes_shuffled(cohort, rows):
    order = np.arange(len(cohort))
    order[rows] = np.random.default_rng(0).permutation(order[rows])
    return replace(cohort, outcomes=cohort.outcomes.take(order))


def test_these_members_cover_every_learner_and_target():
    assert {member.learner for member in MEMBERS} == set(LEARNERS)
    assert {member.target for member in MEMBERS} == set(TARGETS)


def test_every_member_learns_and_the_importances_find_the_true_features(results):
    scores = results.scores
    assert all(member.score > 0.52 for member in scores.members.values()), scores.members
    assert scores.score > max(member.score for member in scores.members.values()) - 0.01
    assert {one.feature for one in scores.importances[:4]} < set(TRUE_FEATURES)


def test_the_outcomes_of_a_fold_change_no_members_prediction_for_it(cohort, results):
    fold = results.oof["fold"].to_numpy() == 0
    changed = train_on(with_outcomes_shuffled(cohort, fold)).oof
    pd.testing.assert_frame_equal(changed.loc[fold, NAMES], results.oof.loc[fold, NAMES], check_exact=True)
    assert (changed.loc[~fold, NAMES] != results.oof.loc[~fold, NAMES]).any().all()


def test_the_outcomes_of_a_fold_steer_neither_its_combiner_nor_its_calibration(cohort, results):
    folds = results.oof["fold"].to_numpy()

    def second_stage(cohort):
        oof = OutOfFold(cohort, folds, {name: results.oof[name].to_numpy() for name in NAMES}, seed=0)
        fitted = oof.cross_fit(MEMBERS, "stacker")
        return np.column_stack([fitted.risk(), fitted.probabilities([12.0])[:, 0]])

    moved = np.abs(second_stage(with_outcomes_shuffled(cohort, folds == 1)) - second_stage(cohort))
    assert moved[folds == 1].max() < 1e-6 < 1e-2 < moved[folds != 1].max(axis=0).min()


@pytest.mark.parametrize("member", MEMBERS, ids=NAMES)
def test_other_held_out_rows_change_no_prediction(cohort, results, member):
    folds = results.oof["fold"].to_numpy()
    features = cohort.patients.features.copy()
    features.loc[np.flatnonzero(folds == 0)[1:], ["age_at_hct", "karnofsky_score"]] = 500.0
    changed = replace(cohort, patients=replace(cohort.patients, features=features))
    first, second = (fit_member(member, prepare_fold(one, folds, 0, 0), 0) for one in (cohort, changed))
    assert first.held_out[0] == second.held_out[0]


def test_shuffled_outcomes_score_as_chance(cohort):
    scores = train_on(with_outcomes_shuffled(cohort, slice(None))).scores
    assert scores.concordance == approx(0.5, abs=0.03)


def test_a_reloaded_bundle_gives_the_same(results, new):
    bundle = Bundle.load(results.bundle.files().__getitem__)
    pd.testing.assert_frame_equal(bundle.predict(new), results.bundle.predict(new), rtol=0, atol=1e-9)
    pd.testing.assert_frame_equal(bundle.predict(new.take(slice(1))), bundle.predict(new)[:1], rtol=0, atol=1e-6)


def test_a_member_without_weight_is_scored_but_not_bundled(cohort):
    members = [member for member in MEMBERS if member.name in ("pairwise_event", "lightgbm_timing", "lightgbm_km")]
    results = train_on(cohort, members, combiner="formula")
    assert results.scores.members["lightgbm_km"].weight == 0 and results.scores.members["lightgbm_km"].score > 0.55
    assert {path.split("-")[0] for path in results.bundle.models} == {"pairwise_event", "lightgbm_timing"}


def test_a_changed_or_newer_bundle_is_refused(results):
    files = results.bundle.files()
    for path in (RECIPE, next(iter(results.bundle.models))):
        with pytest.raises(InputError, match=f"{path} does not match its checksum"):
            Bundle.load((files | {path: files[path] + b" "}).__getitem__)
    with pytest.raises(InputError, match=r"format_version 99.*Upgrade"):
        Bundle.load({INDEX: json.dumps({"format_version": 99, "later": 1}).encode()}.__getitem__)


@pytest.mark.parametrize("features", [("dri_score",), ("age_at_hct",)])
@pytest.mark.parametrize("censoring", [True, False])
def test_a_tiny_cohort_with_one_feature_runs_to_the_end(features, censoring):
    cohort = cohort_of(synthetic_table(30, seed=0), features)
    if not censoring:
        cohort = replace(cohort, outcomes=Outcomes(cohort.outcomes.time, np.ones(30, dtype=bool)))
    oof = train_on(cohort, folds=2).oof
    assert np.isfinite(oof.drop(columns="ID").to_numpy()).all()


@pytest.mark.parametrize("preset", ["fast", "standard", "best", "mlp", "factorized"])
def test_every_preset_learns(preset):
    rows = 8000 if preset == "mlp" else 600  # the published MLP is not sized to the cohort: 4 epochs in batches of 512
    settings, cohort = make_spec(MethodOptions(preset=preset)), cohort_of(synthetic_table(rows, seed=0))
    scores = train_on(cohort, settings.members, combiner=settings.combiner, folds=2).scores
    assert scores.concordance > 0.58
