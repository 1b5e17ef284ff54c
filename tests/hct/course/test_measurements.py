"""A prognosis that follows the measurements, against the true curves of synthetic patients."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import cross_val_score

from hct import SurvivalEnsemble
from hct.cohort import Outcomes
from hct.cohort.measurements import Measurements
from hct.cohort.parsing import Table
from hct.course.landmarking import fit_measured_effects
from hct.errors import InputError
from hct.metrics import concordance
from hct.models.course import scores_of
from hct.recalibration import recalibrate
from hct.synthetic import MEASURED, TRUE_FEATURES, measurement_table, true_incidence
from job.predicting import Model
from tests.courses import COX, cohort_of, one_result_in_a_row, slim_history, trained
from tests.messages import mentions, naming

TRAIN, TRAIN_RESULTS = slim_history(2_500, seed=0), measurement_table(2_500, seed=0)
NEW, RESULTS = slim_history(1_500, 1, first_id=10**6), measurement_table(1_500, 1, first_id=10**6)
FEW = TRAIN[:400]
FEW_RESULTS = TRAIN_RESULTS[TRAIN_RESULTS.ID.isin(TRAIN.ID[:450])]  # some are of patients outside the cohort
DAY = 5.0
FREE = NEW[NEW.intxrel > DAY + 0.1].reset_index(drop=True)
OUTCOMES = ["os_24", "dfs_24", "relapse_24", "nrm_24"]


@pytest.fixture(scope="module")
def results():
    return trained(cohort_of(TRAIN, "all", TRAIN_RESULTS, landmarks="100d"))


@pytest.fixture(scope="module")
def model(results):
    return Model("", results.bundle)


def test_the_default_landmarks_are_those_that_would_be_asked_for():
    unasked, asked = (
        cohort_of(TRAIN, "all", TRAIN_RESULTS, horizons="100d,180d,2y", landmarks=days) for days in ((), "100d,180d")
    )
    assert unasked.study.landmarks == asked.study.landmarks


def predict(model, measurements=RESULTS, patients=FREE, **asked):
    return model.predict(patients, **{"at": DAY, "measurements": measurements} | asked)


def test_it_comes_nearer_to_the_truth_than_any_model_without_measurements_could(model):
    truth = true_incidence(FREE, [24], DAY, RESULTS)[:, :, 0]
    best_without = true_incidence(FREE, [24], DAY)[:, :, 0]
    found = predict(model)[["dfs_24", "relapse_24", "nrm_24"]].to_numpy()
    assert np.abs(found - truth).mean() < 0.8 * np.abs(best_without - truth).mean()
    assert found.mean(axis=0) == pytest.approx(truth.mean(axis=0), abs=0.025)


def test_results_that_say_nothing_yet_cost_nothing_at_the_transplant(model):
    """The values drift apart only after it."""
    truth = true_incidence(NEW, [24])[:, 0, 0]
    errors = [np.abs(model.predict(NEW, measurements=one).dfs_24 - truth).mean() for one in (RESULTS, None)]
    assert errors[0] < errors[1] + 0.005


def test_the_outcomes_still_add_up(model):
    found = predict(model, patients=NEW[NEW.intxsurv > DAY + 0.1])
    assert (found.dfs_24 + found.relapse_24 + found.nrm_24).to_numpy() == pytest.approx(1)
    assert (found.os_24 >= found.dfs_24 - 1e-12).all() and (found.os_12 >= found.os_24).all()


def test_the_validation_shows_the_gain_and_which_values_give_it(results):
    [scores] = results.scores.landmarks
    assert scores.unmeasured.concordance_gain.low > 0 and scores.unmeasured.brier_gain.low > 0
    assert scores.cox.concordance_gain.value > 0
    directions = {value.feature: value.direction for value in scores.values}
    assert directions["ldh"] > 0.5 and directions["albumin"] < -0.5
    assert scores.values[-1].feature == "sodium" and scores.values[-1].risk_change < scores.values[0].risk_change / 3


def test_a_measurement_after_the_day_changes_nothing(model):
    is_later = RESULTS.time > DAY + 0.02
    futures = RESULTS[~is_later], RESULTS.assign(ldh=RESULTS.ldh.where(~is_later, 2 * RESULTS.ldh))
    assert all(predict(model, future).equals(predict(model)) for future in futures)
    assert not predict(model, RESULTS[RESULTS.time < DAY - 1]).equals(predict(model))


def test_neither_the_order_nor_the_layout_nor_other_patients_change_anything(model):
    expected = predict(model)
    shuffled = RESULTS.sample(frac=1, random_state=0)
    assert predict(model, shuffled[["sodium", "time", "albumin", "ID", "ldh"]]).equals(expected)
    long = one_result_in_a_row(shuffled).assign(test=lambda table: table.test.str.upper())
    assert predict(model, long, measurement_name="test", measurement_value="result").equals(expected)
    alone = predict(model, patients=FREE[7:8])
    assert alone[OUTCOMES].to_numpy() == pytest.approx(expected[OUTCOMES][7:8].to_numpy(), abs=1e-9)


def cross_fitted(measurements, **layout):
    """The predictions for a few of the training patients on two landmarks."""
    return trained(cohort_of(FEW, "death", measurements, horizons="24", **layout)).landmark_table


@pytest.fixture(scope="module")
def as_they_are():
    return cross_fitted(FEW_RESULTS)


def test_training_does_not_depend_on_the_order_or_the_layout(as_they_are):
    long = one_result_in_a_row(FEW_RESULTS).sample(frac=1, random_state=0)
    assert cross_fitted(long, measurement_name="test", measurement_value="result").equals(as_they_are)


def test_nothing_is_learned_from_the_fold_that_is_predicted(as_they_are):
    """All but one of the first fold's patients get other measurements, and that one's prediction stays."""
    kept = FEW.ID[::2][FEW.intxsurv > 12].iloc[0]
    is_changed = FEW_RESULTS.ID.isin(FEW.ID[::2]) & (kept != FEW_RESULTS.ID)
    changed = FEW_RESULTS.assign(ldh=FEW_RESULTS.ldh * np.where(is_changed, 1.5, 1))
    changed = changed[~is_changed | (np.arange(len(changed)) % 3 > 0)]
    first, second = (table.set_index("ID")["prediction"] for table in (as_they_are, cross_fitted(changed)))
    assert first[str(kept)].to_numpy() == pytest.approx(second[str(kept)].to_numpy(), abs=1e-12)
    is_other_fold = first.index.astype(int) % 2 == 1
    assert (first[is_other_fold] != second[is_other_fold]).mean() > 0.5


def with_other_measurements(model, measurements, patients=TRAIN):
    """The same course, with the effects that these measurements of the training patients show."""
    cohort = cohort_of(patients, "all", measurements, landmarks="100d")
    course = model.bundle.recipe.course
    members = model.bundle.answer(replace(cohort.patients, measurements=None)).forecast.members
    scores = scores_of(course.combiners, members, cohort.patients.groups)
    course = course.model_copy(update={"measured": fit_measured_effects(cohort, scores, course.hazards)})
    recipe = model.bundle.recipe.model_copy(update={"course": course, "study": cohort.study})
    return Model("", replace(model.bundle, recipe=recipe))


def test_values_that_are_pure_noise_cost_next_to_nothing(model):
    """Alone, and beside values that matter. New patients show it more exactly than a cross-validation."""

    def noise(table, seed):
        rng, patient = np.random.default_rng(seed), pd.factorize(table.ID)[0]
        values = {f"v{number}": rng.normal(size=2_500)[patient] + rng.normal(size=len(table)) for number in range(12)}
        return table.assign(**values)

    alive = NEW[NEW.intxsurv > DAY + 0.1]

    def score(fitted, measurements):
        return concordance(Outcomes(alive.intxsurv, alive.dead), predict(fitted, measurements, alive).prediction)

    beside = with_other_measurements(model, noise(TRAIN_RESULTS, 0))
    assert score(beside, noise(RESULTS, 1)) > score(model, RESULTS) - 0.005
    alone = with_other_measurements(model, noise(TRAIN_RESULTS, 0).drop(columns=list(MEASURED)), TRAIN[:300])
    assert score(alone, noise(RESULTS, 1)) > score(model, None) - 0.005
    assert not any(alone.bundle.recipe.course.measured.by_transition)


def test_an_export_that_covers_mostly_the_dead_does_not_raise_every_risk(model):
    covered = TRAIN.ID[(TRAIN.dead == 1) | (TRAIN.ID % 4 == 0)]
    found = predict(with_other_measurements(model, TRAIN_RESULTS[TRAIN_RESULTS.ID.isin(covered)]))
    assert found.os_24.mean() == pytest.approx(predict(model).os_24.mean(), abs=0.03)


def test_a_patient_with_none_gets_the_prognosis_without_measurements_and_a_caution(model):
    found = predict(model, RESULTS[FREE.ID[0] != RESULTS.ID])
    without = model.bundle.forecast(
        replace(model.told(at=DAY).read(Table.from_frame(FREE)), measurements=None), np.array([24.0])
    )
    assert found.os_24[0] == pytest.approx(without.probabilities[0, 0, 0], abs=1e-12)
    assert "no measurement" in found.caution[0] and not found.caution[1:].str.contains("no measurement").any()
    truth = true_incidence(FREE, [24], DAY)[:, 0, 0]
    assert predict(model, None).dfs_24.mean() == pytest.approx(truth.mean(), abs=0.025)


def test_a_value_that_was_not_measured_keeps_the_mean_risk_and_gets_a_caution(model):
    found = predict(model, RESULTS.assign(albumin=np.nan))
    assert found.nrm_24.mean() == pytest.approx(predict(model).nrm_24.mean(), abs=0.01)
    assert found.caution.str.contains(naming("albumin", "no result")).mean() > 0.99


def series(*ldh, times=(1, 3, 4.9)):
    return pd.DataFrame({"ID": FREE.ID[0], "time": times, "ldh": ldh, "albumin": 38.0, "sodium": 139.0})


def test_level_trend_and_age_all_count(model):
    def relapse(measurements, day=DAY):
        return predict(model, measurements, FREE[:1].drop(columns=list(FREE.filter(regex="intxsurv|dead"))), at=day)

    normal, high, rising, falling = (
        relapse(series(*ldh)).relapse_24[0] for ldh in ([220] * 3, [330] * 3, [220, 270, 330], [330, 270, 220])
    )
    assert high > normal + 0.1 and rising > falling + 0.02
    early = (0.2, 0.5, 1)
    old = (
        relapse(series(330, 330, 330, times=early)).relapse_24[0]
        - relapse(series(220, 220, 220, times=early)).relapse_24[0]
    )
    assert 0 < old < high - normal


@pytest.mark.parametrize("result", [22_000, 2.2, -9])
def test_a_result_far_outside_training_gets_a_caution(model, result):
    assert mentions(predict(model, series(220, 220, result), FREE[:1]).caution[0], "ldh", "range")
    assert pd.isna(predict(model, series(220, 220, 400), FREE[:1]).caution[0])


@pytest.mark.parametrize(("factor", "caution"), [(4.35, "begin late"), (1 / 12, "older")])
def test_without_follow_up_times_on_another_clock_get_a_caution(model, factor, caution):
    so_far, bare = RESULTS[RESULTS.time < DAY], FREE[["ID", *TRUE_FEATURES]]
    cautions = [predict(model, so_far.assign(time=so_far.time * one), bare).caution for one in (1, factor)]
    assert cautions[0].str.contains(caution).mean() < 0.02 and cautions[1].str.contains(caution).mean() > 0.85


def test_a_result_without_a_time_gets_a_caution(model):
    assert "has no time" in predict(model, series(220, 220, 420, times=(1, 3, None)), FREE[:1]).caution[0]


def test_an_old_result_gets_a_caution(model):
    patient = FREE[FREE.intxrel > 40][:1]
    found = predict(model, series(220, 220, 220).assign(ID=patient.ID.item()), patient, at=22)
    assert mentions(found.caution[0], "ldh", "older")


def test_each_measured_value_is_one_driver(model):
    found = predict(model, series(300, 380, 450), FREE[:1], explain=True).iloc[0]
    assert (found.driver_relapse_1, found.driver_relapse_1_value) == ("ldh", "450")
    assert found.driver_relapse_1_effect > 0


def test_a_recalibration_does_not_count_twice_what_the_measurements_explain(results):
    """The local patients are those with the worst LDH."""
    table, measurements = slim_history(4_000, 2, first_id=2 * 10**6), measurement_table(4_000, 2, first_id=2 * 10**6)
    late = measurements[measurements.time.between(0.7, 3.2)].groupby("ID").ldh.mean()
    local = table[~table.ID.isin(late.index[late < late.median()])]
    cohort = replace(cohort_of(local, "all", measurements, landmarks="100d"), study=results.bundle.study)
    shifted = recalibrate(results.bundle, cohort, "parent")
    assert shifted.shifts["relapse"].level > 0.1
    free = local[local.intxrel > DAY + 0.1]
    before, after = (predict(Model("", one), measurements, free) for one in (results.bundle, shifted.bundle))
    assert after.relapse_24.mean() == pytest.approx(before.relapse_24.mean(), abs=0.025)
    none = replace(cohort.patients, measurements=Measurements.none(len(cohort), cohort.study.measuring))
    with pytest.raises(InputError, match="needs `measurements`"):
        recalibrate(results.bundle, replace(cohort, patients=none), "parent")


class TestEstimator:
    X = TRAIN.set_index("ID")[list(TRUE_FEATURES)][:700].rename(index="p{}".format)
    y = pd.DataFrame({"event": TRAIN.rel + TRAIN.trm, "duration": TRAIN.intxrel})[:700].set_axis(X.index)
    M = TRAIN_RESULTS.merge(TRAIN[["ID", "intxrel"]]).query("time < intxrel").drop(columns="intxrel")
    M = M.set_index("ID").rename(index="p{}".format)

    @staticmethod
    def estimator():
        members = {"cox": {"learner": COX.learner, "target": COX.target}}
        return SurvivalEnsemble("fast", folds=2, members=members, time_unit="months", landmarks=[3.3])

    def test_it_needs_no_other_event_than_the_outcome(self, tmp_path):
        X, y, M = self.X, self.y, self.M
        fitted = self.estimator().fit(X, y, measurements=M)
        assert fitted.score(X, y, at=5, measurements=M) > fitted.score(X, y, at=5) + 0.02
        expected = fitted.predict_survival_function(X[:50], [12], at=5, measurements=M)
        fitted.save(tmp_path)
        rows = [3, 3, 40, 1]
        again = SurvivalEnsemble.load(tmp_path).predict_survival_function(
            X.iloc[rows], [12], at=5, measurements=M[::-1]
        )
        assert again == pytest.approx(expected[rows])
        with pytest.raises(InputError, match="must be DataFrames"):
            fitted.predict(X, at=5, measurements=M.to_numpy())
        with pytest.raises(InputError, match=naming("IDs", "match", 0)):
            fitted.predict(X.reset_index(drop=True), at=5, measurements=M)
        from_one = M[M.index.isin(X.index)].rename(index=lambda label: int(label[1:]) + 1)
        for numbered in (from_one, M.reset_index(drop=True)):
            with pytest.raises(InputError, match="number the rows"):
                fitted.predict(X.reset_index(drop=True), at=5, measurements=numbered)

    def test_scikit_learn_routes_the_measurements(self):
        with config_context(enable_metadata_routing=True):
            routed = self.estimator().set_fit_request(measurements=True).set_score_request(measurements=True, at=True)
            scores = cross_val_score(routed, self.X, self.y, cv=2, params={"measurements": self.M, "at": 5})
        by_hand = self.estimator().fit(self.X[350:], self.y[350:], measurements=self.M)
        assert scores[0] == by_hand.score(self.X[:350], self.y[:350], at=5, measurements=self.M)
