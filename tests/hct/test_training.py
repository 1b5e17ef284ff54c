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
from hct.members.encoding import fit_encoder
from hct.members.fitting import prepare_fold
from hct.members.learners import LEARNERS
from hct.members.targets import TARGETS
from hct.options import MethodOptions
from hct.presets import make_spec
from hct.synthetic import TRUE_FEATURES, synthetic_table
from hct.training import cross_validate, train
from tests.messages import naming
from tests.training import FEATURES, MEMBERS, cohort_of, spec_of, train_on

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


def with_fold_replaced(cohort, rows):
    """Other patients take the place of all these rows but the first, which keeps its features and not its outcome."""
    table = synthetic_table(len(cohort), seed=0)
    others = synthetic_table(len(cohort), seed=5).assign(
        ID=table.ID, efs=1 - table.efs, efs_time=2 * table.efs_time + 1
    )
    for name in FEATURES:
        is_number = others[name].dtype == float
        others[name] = 3 * others[name] + 7 if is_number else others[name].astype("str") + " elsewhere"
    table = table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
    table.loc[rows[1:], list(FEATURES)] = others.loc[rows[1:], list(FEATURES)]
    table.loc[rows, ["efs", "efs_time"]] = others.loc[rows, ["efs", "efs_time"]]
    return cohort_of(table)


def members_that_the_fold_steers(cohort, members, prepare=prepare_fold):
    """Those whose model, or whose prediction for an unchanged patient, moves when their held-out fold is replaced."""
    folds = np.arange(len(cohort)) % 3
    changed = with_fold_replaced(cohort, np.flatnonzero(folds == 0))
    first, second = (
        cross_validate(one, spec_of(members), folds, [prepare(one, folds, 0, 0)]) for one in (cohort, changed)
    )
    rows = first.data[0].train

    def answers(fits, member):
        (fit,) = fits.of(member)
        return np.append(member.load(fit.model, 1)(rows), fit.held_out[0])

    if first.data[0].encoder != second.data[0].encoder:
        return list(members)
    return [one for one in members if not np.allclose(answers(first, one), answers(second, one), rtol=0, atol=1e-9)]


def test_no_column_and_no_outcome_of_a_fold_steers_its_own_fits(cohort):
    assert members_that_the_fold_steers(cohort, MEMBERS) == []


def encoded_by_all_rows(cohort, folds, fold, seed):
    everyone = prepare_fold(cohort, folds, -1, seed)
    own = prepare_fold(cohort, folds, fold, seed)
    return replace(
        own,
        encoder=everyone.encoder,
        train=everyone.train.take(folds != fold),
        probes=everyone.probes,
        imputations=everyone.imputations,
        held_out=everyone.train.take(folds == fold),
    )


def with_one_held_out_outcome(cohort, folds, fold, seed):
    rows = np.flatnonzero(folds != fold)
    rows[0] = np.flatnonzero(folds == fold)[0]
    return replace(prepare_fold(cohort, folds, fold, seed), outcomes=cohort.outcomes.take(rows))


@pytest.mark.parametrize("leak", [encoded_by_all_rows, with_one_held_out_outcome])
def test_that_check_finds_a_planted_leak(cohort, leak):
    members = [member for member in MEMBERS if member.name == "pairwise_event"]
    assert members_that_the_fold_steers(cohort, members, leak) == members


def test_the_outcomes_of_a_fold_steer_neither_its_combiner_nor_its_calibration(cohort, results):
    folds = results.oof["fold"].to_numpy()

    def second_stage(cohort):
        oof = OutOfFold(cohort, folds, {name: results.oof[name].to_numpy() for name in NAMES}, seed=0)
        fitted = oof.cross_fit(MEMBERS, "stacker")
        return np.column_stack([fitted.risk(), fitted.probabilities([12.0])[:, 0]])

    moved = np.abs(second_stage(with_outcomes_shuffled(cohort, folds == 1)) - second_stage(cohort))
    assert moved[folds == 1].max() < 1e-6 < 1e-2 < moved[folds != 1].max(axis=0).min()


def test_shuffled_outcomes_score_as_chance(cohort):
    scores = train_on(with_outcomes_shuffled(cohort, slice(None))).scores
    assert scores.concordance == approx(0.5, abs=0.03)


def test_a_reloaded_bundle_gives_the_same(results, new):
    bundle = Bundle.load(results.bundle.files().__getitem__)
    pd.testing.assert_frame_equal(bundle.predict(new), results.bundle.predict(new), rtol=0, atol=1e-9)
    pd.testing.assert_frame_equal(bundle.predict(new.take(slice(1))), bundle.predict(new)[:1], rtol=0, atol=1e-6)


def test_a_refit_bundles_one_fit_on_all_rows_and_leaves_cross_validation_as_it_is(cohort, results, new):
    members, folds = [member for member in MEMBERS if member.name == "pairwise_event"], results.oof["fold"].to_numpy()
    refit = train(cohort, spec_of(members, refit=True), folds)
    assert refit.oof["pairwise_event"].equals(results.oof["pairwise_event"])
    assert refit.bundle.recipe.encoders == (fit_encoder(cohort.patients.features),)
    assert len(refit.bundle.models) == 1
    predictions = [one.bundle.answer(new).forecast.members["pairwise_event"] for one in (refit, results)]
    assert np.corrcoef(predictions)[0, 1] > 0.98


def test_a_member_without_weight_is_scored_but_not_bundled(cohort):
    members = [member for member in MEMBERS if member.name in ("pairwise_event", "lightgbm_timing", "lightgbm_km")]
    results = train_on(cohort, members, combiner="formula")
    assert results.scores.members["lightgbm_km"].weight == 0 and results.scores.members["lightgbm_km"].score > 0.55
    assert {path.split("-")[0] for path in results.bundle.models} == {"pairwise_event", "lightgbm_timing"}


def test_a_changed_or_newer_bundle_is_refused(results):
    files = results.bundle.files()
    for path in (RECIPE, next(iter(results.bundle.models))):
        with pytest.raises(InputError, match=naming(path, "checksum")):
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
    assert np.isfinite(oof.drop(columns=["ID", "caution"]).to_numpy()).all()


@pytest.mark.parametrize("preset", ["fast", "standard", "best", "mlp", "factorized"])
def test_every_preset_learns(preset):
    rows = 8000 if preset == "mlp" else 600  # the published MLP is not sized to the cohort: 4 epochs in batches of 512
    settings, cohort = make_spec(MethodOptions(preset=preset)), cohort_of(synthetic_table(rows, seed=0))
    scores = train_on(cohort, settings.for_cohort(cohort).members, combiner=settings.combiner, folds=2).scores
    assert scores.concordance > 0.58
