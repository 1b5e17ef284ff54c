"""Several outcomes from one model."""

import io

import numpy as np
import pandas as pd
import pytest

from hct import SurvivalEnsemble
from hct.cohort.parsing import Table
from hct.cohort.splits import stratified_folds
from hct.errors import InputError
from hct.metrics import aalen_johansen, kaplan_meier
from hct.options import MethodOptions
from hct.presets import make_spec
from hct.report import Provenance, report_files
from hct.synthetic import TRUE_FEATURES, true_incidence, true_survival
from hct.training import train
from job.predicting import Model
from tests.courses import cohort_of, every_outcome, model_of, slim_history, trained, transplants
from tests.messages import mentions, naming

NEW = transplants(300, 1)
BASELINE = NEW[["ID", "race_group", *TRUE_FEATURES]]
PAIRS = {"relapse": ("intxrel", "rel"), **{name: (f"intx{name}", name) for name in ("agvhd24", "platelet")}}
TIMES = np.array([0.05, 0.5, 1, 2, 3.3, 5, 6, 6.01, 9, 12, 18, 24, 40])


@pytest.fixture(scope="module")
def model():
    return Model("", every_outcome().bundle)


def curves(model, table, at=None, times=TIMES):
    answers = model.bundle.answer(model.told(at=at).read(Table.from_frame(table)), times)
    return {name: values[answers.answered] for name, values in answers.outcomes().items()}


@pytest.mark.parametrize("table", [NEW, BASELINE, NEW.drop(columns=["rel", "intxrel"])], ids=["known", "none", "part"])
@pytest.mark.parametrize("at", [None, "1d", "30d", "100d", "6m", "2y"])
def test_the_outcomes_agree_on_every_day(model, table, at):
    day = model.told(at=at).day or 0
    found, tiny = curves(model, table, at, TIMES if table is NEW else TIMES[day <= TIMES]), 1e-12
    assert len(found["os"]) > 50
    assert found["dfs"] + found["relapse"] + found["nrm"] == pytest.approx(1, abs=tiny)
    assert (found["grfs"] <= found["dfs"] + tiny).all() and (found["dfs"] <= found["os"] + tiny).all()
    assert (found["nrm"] <= 1 - found["os"] + tiny).all() and (found["grfs"] <= 1 - found["cgvhd"] + tiny).all()
    for name, sign in {"os": -1, "dfs": -1, "grfs": -1, "relapse": 1, "nrm": 1, "cgvhd": 1}.items():
        assert (sign * np.diff(found[name]) >= -tiny).all() and found[name].min() >= 0 and found[name].max() <= 1


@pytest.mark.parametrize("table", [NEW, BASELINE], ids=["known", "none"])
def test_day_0_has_one_answer(model, table):
    pd.testing.assert_frame_equal(model.predict(table, at="0d"), model.predict(table))


def test_without_a_history_a_later_day_is_the_first_curve_given_that_the_patient_is_alive(model):
    first, later = (curves(model, BASELINE, at, [6, 12, 24])["os"] for at in (None, "6m"))
    assert later == pytest.approx(first / first[:, :1], abs=0.005)


def test_an_unknown_relapse_is_averaged_over_the_patients_own_chance_of_it(model):
    first, later = (curves(model, BASELINE, at, [6]) for at in (None, "6m"))
    assert 1 - later["relapse"] == pytest.approx(first["dfs"] / first["os"], abs=0.005)
    assert later["relapse"].std() > 0.03


def test_a_prediction_does_not_depend_on_the_other_patients(model):
    mixed = NEW.assign(rel=NEW.rel.where(NEW.index % 3 > 0), visit=NEW.intxsurv.clip(upper=20) * 0.7)
    together = model.predict(mixed, at_column="visit").select_dtypes("number")
    for row in range(6):
        alone = model.predict(mixed[row : row + 1], at_column="visit").select_dtypes("number")
        assert alone.iloc[0].to_numpy() == pytest.approx(together.iloc[row].to_numpy(), abs=1e-7, nan_ok=True)


def test_a_patient_who_has_relapsed_still_gets_survival():
    later, table = every_outcome().landmark_table, transplants(2_000, 0)
    at_a_year = later[later.landmark == "1y"].set_index(later[later.landmark == "1y"].ID.astype(int))
    assert len(at_a_year) == (table.intxsurv > 12.017).sum()
    relapsed = at_a_year.loc[table.ID[(table.rel == 1) & (table.intxrel < 12) & (table.intxsurv > 12.017)]]
    assert (relapsed.dfs_24 == 0).all() and relapsed.relapse_24.to_numpy() == pytest.approx(1)
    assert relapsed.os_24.mean() == pytest.approx(true_survival(table.loc[relapsed.index], [24], 12).mean(), abs=0.05)


def test_a_horizon_that_has_passed_is_a_matter_of_record(model):
    alive = NEW[NEW.intxsurv > 12.1]
    found = model.predict(alive, at="1y")
    assert found.relapse_6.tolist() == (alive.rel * (alive.intxrel <= 6.016)).tolist() != found.relapse_12.tolist()
    unknown = model.predict(alive.drop(columns=["rel", "intxrel"]), at="1y")
    assert unknown.relapse_6.isna().all() and (unknown.os_6 == 1).all() and unknown.relapse_12.notna().all()


def test_a_relapse_without_a_time_is_called_so(model):
    relapsed = NEW[(NEW.intxsurv > 12.1) & (NEW.rel == 1)].head(1).assign(intxrel=np.nan)
    assert mentions(model.predict(relapsed, at="1y").caution.iloc[0], "relapse", "time", "missing")


def test_a_relapse_can_come_later_than_any_did_in_training():
    table = transplants(100, 1)
    found = model_of(table, "all", landmarks="100d").predict(table[table.intxrel > 25], at="2y", horizons="60")
    assert found.relapse_60.min() > 1e-4


def test_the_mean_predictions_are_the_observed_ones():
    for scores in every_outcome().scores.outcomes.values():
        for evaluation in (scores.evaluation, *(one.updated for one in scores.landmarks)):
            ratio = evaluation.overall.horizons[-1].observed_over_expected
            assert abs(ratio.value - 1) < 0.05 or ratio.low < 1 < ratio.high


def test_severe_gvhd_cannot_stand_without_gvhd(model):
    one = NEW[NEW.intxrel > 6][:1].assign(agvhd34=1, intxagvhd34=1.0)
    both, unknown, without = (
        model.predict(table, at="100d").iloc[0]
        for table in (
            one.assign(agvhd24=1, intxagvhd24=1.0),
            one.assign(agvhd24=None),
            one.assign(agvhd24=0, intxagvhd24=6),
        )
    )
    assert unknown.os_24 == pytest.approx(both.os_24) and both.grfs_24 == 0
    assert np.isnan(without.os_24) and "cannot be" in without.caution


def test_gvhd_of_an_unknown_grade_is_severe_as_often_as_in_training(model):
    table = NEW[(NEW.agvhd24 == 1) & (NEW.intxagvhd24 < 2) & (NEW.intxrel > 2.5)].assign(agvhd34=None)
    assert curves(model, table, 2.5, [2.5])["grfs"].mean() == pytest.approx(0.65, abs=0.06)


def test_the_curves_approach_the_true_ones_as_the_rows_grow():
    new, errors = slim_history(1_000, seed=5), []
    truth = np.column_stack([true_survival(new, [24]), true_incidence(new, [24])[:, :, 0]])
    for rows in (400, 2_000, 10_000):
        model = model_of(slim_history(rows, seed=0), "all", landmarks=(), horizons="24")
        found = curves(model, new.assign(ID=new.index), times=[24])
        assert len(found["os"]) == len(new) or rows < 10_000
        if len(found["os"]) == len(new):
            errors.append(np.abs(np.column_stack(list(found.values())) - truth).mean())
    assert len(errors) > 1 and np.all(np.diff(errors) < 0) and errors[-1] < 0.03


def test_a_patient_whose_relapse_is_unknown_still_counts_for_survival():
    table = slim_history(3_000, seed=0)
    is_unknown = table.index % 5 < 2
    results = trained(cohort_of(table.assign(rel=table.rel.mask(is_unknown, 99)), "all", landmarks=(), horizons="24"))
    counts = {name: one.evaluation.overall.patients for name, one in results.scores.outcomes.items()}
    assert (len(results.oof), counts["os"], counts["dfs"]) == (3_000, 3_000, 3_000 - is_unknown.sum())
    assert results.oof.os_24.mean() == pytest.approx(
        kaplan_meier(results.cross_validation.cohort.outcomes)([24])[0], abs=0.015
    )
    assert results.oof.relapse_24.mean() == pytest.approx(true_incidence(table, [24])[:, 1].mean(), abs=0.03)


def test_an_event_that_is_never_recorded_for_a_disease_is_not_predicted_for_it():
    table = slim_history(1_500, seed=0)
    table = table.assign(disease=np.where(table.index % 3, "malignant", "other"))
    table["rel"] = table.rel.where(table.disease == "malignant", 99)
    results = trained(cohort_of(table, "all", features=(*TRUE_FEATURES, "disease"), landmarks=(), horizons="24"))
    found = Model("", results.bundle).predict(table[table.disease == "other"])
    assert found.relapse_24.max() < 1e-9 and found.caution.str.contains(naming("record", "relapse")).all()
    assert found.os_24.mean() == pytest.approx(true_survival(table, [24]).mean(), abs=0.05)


def test_the_first_outcome_gives_the_usual_columns():
    table = slim_history(800, seed=0)
    partly_known = table.assign(rel=table.rel.mask(table.index < 30, 99))
    results = trained(cohort_of(partly_known, ["nrm", "os", "gfs=agvhd24+death"], landmarks="100d", horizons="12"))
    oof = results.oof
    assert (len(oof), results.scores.cross_validation.overall.patients) == (800, 770)
    assert oof.incidence_nrm_12.equals(oof.nrm_12) and (oof.gfs_12 < oof.os_12).all()
    observed = aalen_johansen(results.cross_validation.cohort.outcomes, 1)([12])[0]
    assert results.scores.events == table.trm[30:].sum() and oof.nrm_12.mean() == pytest.approx(observed, abs=0.02)


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("grfs", {}, "agvhd34=TIME:FLAG"),
        (["a=relapse", "a=death"], {}, "two definitions"),
        (["os", "event_free=relapse"], {}, "another name"),
        ("all", {"no_competing_event": True}, "need death"),
        (["dfs", "os"], {"entry": "100d", "landmarks": ()}, "must be os"),
    ],
)
def test_bad_outcomes(outcome, options, message):
    with pytest.raises(InputError, match=message):
        cohort_of(slim_history(400, seed=0), outcome, **options)


def test_survivors_get_the_course_from_their_entry():
    table = slim_history(2_500, seed=0)
    oof = trained(cohort_of(table, "all", entry="6m", landmarks=(), horizons="12,24")).oof
    survivors = table.set_index("ID").loc[oof.ID.astype(int)]
    assert oof.os_24.mean() == pytest.approx(true_survival(survivors, [24], 6).mean(), abs=0.025)
    assert oof.relapse_12.mean() == pytest.approx(((survivors.rel == 1) & (survivors.intxrel <= 12)).mean(), abs=0.03)


def test_no_patient_of_a_fold_steers_its_hazards(monkeypatch):
    """The members' scores are held fixed, as the stacker's own test of this covers them."""
    table = slim_history(900, seed=0)
    monkeypatch.setattr(
        "hct.training.scores_of", no_scores := lambda combiners, members, groups: np.empty((len(groups), 0))
    )
    monkeypatch.setattr("hct.models.course.scores_of", no_scores)
    is_changed = (table.index % 2 == 0) & (table.intxsurv > 14) & (table.intxsurv < 30) & (table.dead == 0)
    one, other = (
        trained(cohort_of(own, "all", landmarks=())).oof for own in (table, table.assign(dead=table.dead | is_changed))
    )
    moved = (one.os_24 - other.os_24).abs()
    assert moved[one.fold == 0].max() == 0 and moved[one.fold == 1].min() > 0.005


def test_the_bundle_holds_no_single_patients_value():
    table = slim_history(600, seed=0).astype({"dri_score": object})
    table.loc[table.intxsurv.idxmax(), ["dri_score", "age_at_hct"]] = "One of a kind", 88.8765
    files = trained(cohort_of(table, "all", landmarks="100d")).bundle.files()
    text = b"".join(files.values()).lower()
    assert b"one of a kind" not in text and b"88.8765" not in text and f"{table.age_at_hct.min()},".encode() not in text


def test_many_events_are_followed_as_far_as_they_matter():
    table, rng = slim_history(600, seed=0), np.random.default_rng(0)
    onsets = {f"e{number}": rng.exponential(60, len(table)) for number in range(9)}
    table = table.assign(**{name: np.where(onset < table.intxsurv, onset, np.nan) for name, onset in onsets.items()})
    model = model_of(table, "all", history={name: name for name in onsets}, landmarks=())
    followed = {one.name for one in model.bundle.events if one.is_state}
    assert len(followed) == 7 and followed >= {"relapse", "agvhd24"}
    assert model.predict(BASELINE[:20], at="6m").os_24.between(0.1, 0.95).all()


def test_explanations_and_variants_cover_every_outcome(model):
    some = NEW[(NEW.cgvhd == 1) & (NEW.intxcgvhd < 6) & (NEW.intxrel > 6) & (NEW.agvhd34 == 0)][:2]
    found = model.predict(some, explain=True, at="6m")
    assert set(found.driver_grfs_1) == {"cgvhd"} and found.driver_nrm_1.notna().all()
    varied = model.predict(some[:1], vary="dri_score")
    assert np.ptp(varied.relapse_24.dropna()) > 0.1


def test_a_main_outcome_that_is_settled_before_every_horizon_gets_a_report():
    table = slim_history(400, 2)
    day = np.random.default_rng(0).integers(10, 30, len(table)) / 30.4
    table = table.assign(anc=(day < table.intxsurv).astype(int), intxanc=np.minimum(day, table.intxsurv))
    results = trained(cohort_of(table, "anc,os", landmarks=()))
    files = report_files(results, Provenance(run_id="r", command="", version="", input_hashes={}, libraries={}))
    assert not results.cross_validation.horizons
    assert set(pd.read_csv(io.BytesIO(files["tables/all_outcomes.csv"])).outcome) >= {"os"}


def test_the_report_shows_every_outcome_the_states_and_the_events():
    results = every_outcome()
    files = report_files(results, Provenance(run_id="r", command="", version="", input_hashes={}, libraries={}))
    table = pd.read_csv(io.BytesIO(files["tables/all_outcomes.csv"]), dtype={"landmark": str})
    first = table[(table.landmark == "0") & (table.horizon == 24)].set_index("outcome")
    for name in results.scores.outcomes:
        assert first.predicted[name] == pytest.approx(results.oof[f"{name}_24"].mean(), abs=0.005)
        assert first.observed[name] == pytest.approx(first.predicted[name], abs=0.03)
    assert files["report.html"].count(b'<g class="band') == 5
    effects = {one.name: one.with_event - one.without_event for one in results.event_effects}
    assert effects["relapse"] < -0.3 and effects["agvhd24"] < -0.05 and effects["platelet"] > 0


def test_the_estimator_equals_the_jobs_model_on_later_days_too():
    table, members = (
        slim_history(600, seed=0),
        {name: {"enabled": False} for name in ("pairwise_event", "lightgbm_timing")},
    )
    X, y = table[list(TRUE_FEATURES)], pd.DataFrame({"event": table.dead, "duration": table.intxsurv})
    H = pd.DataFrame({name: table[time].where(table[flag] == 1, np.inf) for name, (time, flag) in PAIRS.items()})
    estimator = SurvivalEnsemble(
        "fast", folds=2, members=members, outcomes=["all"], time_unit="months", horizons=[12, 24]
    )
    estimator.fit(X, y, history=H)
    cohort = cohort_of(table.drop(columns="race_group"), "all", landmarks=(), horizons="12,24")
    spec = make_spec(MethodOptions(preset="fast", folds=2, members=members)).for_cohort(cohort)
    job = Model("", train(cohort, spec, stratified_folds(cohort, 2, spec.seed)).bundle)
    alive = table.intxsurv > 5.1
    found = estimator.predict_outcomes(X[alive], [24], at=5, history=H[alive])
    expected = job.predict(table[alive], at=5)
    for name in ("os", "dfs", "relapse", "nrm"):
        assert found[name][:, 0] == pytest.approx(expected[f"{name}_24"].to_numpy(), abs=1e-6)
    assert estimator.score(X, y, at=5, history=H) > estimator.score(X, y) + 0.05
