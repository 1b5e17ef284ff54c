"""The prognosis on later days, against the true curves of synthetic patients."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hct import SurvivalEnsemble
from hct.cohort.history import Event
from hct.errors import InputError
from hct.synthetic import TRUE_FEATURES, history_table, true_incidence, true_survival
from job.predicting import Model
from tests.courses import cohort_of, every_outcome, model_of, slim_history, trained
from tests.messages import mentions

NEW, DAY, TIMES = slim_history(1_500, seed=1, first_id=10**6), 5.0, [12.0, 24.0]
EVENTS = {"rel": "intxrel", "agvhd24": "intxagvhd24", "platelet": "intxplatelet"}


@pytest.fixture(scope="module")
def results():
    return trained(cohort_of(history_table(2_500, seed=0)), folds=3)


@pytest.fixture(scope="module")
def model(results):
    return Model("", results.bundle)


@pytest.fixture(scope="module")
def competing():
    return model_of(slim_history(2_500, seed=0), "relapse", landmarks="100d")


def as_known_on(table, day):
    """The export of that day."""
    table = table.copy()
    table["trm"] *= table["intxrel"] <= day
    for flag, time in (EVENTS | {"dead": "intxsurv"}).items():
        table[flag], table[time] = table[flag] * (table[time] <= day), table[time].clip(upper=day)
    return table


def with_another_future(table, day):
    """Whatever had not come by the day comes just after it, and then death."""
    table = as_known_on(table, day)
    for flag, time in (EVENTS | {"dead": "intxsurv"}).items():
        is_open = (table[flag] == 0) & (table[time] == day)
        table.loc[is_open, [flag, time]] = 1, day + (0.5 if flag == "dead" else 0.1)
    return table


def the_future_matters(model):
    on_the_day = NEW[[*EVENTS.values(), "intxsurv"]].sub(DAY).abs().lt(0.02).any(axis=1)
    is_clear = (NEW.intxsurv > DAY) & ~on_the_day
    futures = (NEW, as_known_on(NEW, DAY), with_another_future(NEW, DAY))
    first, *others = (model.predict(table[is_clear], at=DAY) for table in futures)
    assert first["prediction"].notna().mean() > 0.98
    return not all(map(first.equals, others))


def test_nothing_that_happens_after_the_day_changes_a_prediction(model):
    assert not the_future_matters(model)


def test_that_check_finds_a_planted_leak(model, monkeypatch):
    monkeypatch.setattr(
        Event, "status", lambda event, day, clock, own=Event.status: np.nan_to_num(own(event, day + 0.2, clock))
    )
    assert the_future_matters(model)


def test_the_error_against_the_true_curves_falls_as_the_cohort_grows(model):
    alive = NEW[NEW.intxsurv > DAY]
    truth = true_survival(alive, TIMES, DAY)
    small, large = (
        np.nanmean(np.abs(one.curves(alive, TIMES, at=DAY).to_numpy() - truth))
        for one in (model_of(slim_history(300, seed=0)), model)
    )
    assert large < 0.85 * small and large < 0.4 * np.abs(truth - truth.mean(axis=0)).mean()


def test_competing_causes_get_their_true_incidences(competing):
    model, free = competing, NEW[NEW.intxrel > DAY]
    found = model.incidences(free, TIMES, at=DAY).to_numpy().reshape(-1, 2, 2)
    truth = true_incidence(free, TIMES, DAY)[:, 1:]
    errors, spreads = (np.nanmean(np.abs(one - truth), axis=(0, 2)) for one in (found, truth.mean(axis=0)))
    assert (errors < 0.6 * spreads).all()
    assert model.predict(NEW[(NEW.rel == 1) & (NEW.intxrel < DAY)], at=DAY)["prediction"].isna().all()


def test_neighbouring_days_with_the_same_history_have_close_curves(model):
    settled = NEW[(NEW.intxsurv > 13) & ~NEW[list(EVENTS.values())].apply(lambda time: time.between(3, 12)).any(axis=1)]
    curves = [model.curves(settled[:100], [24], at=f"{day}d").to_numpy() for day in range(95, 365, 3)]
    assert np.nanmax(np.abs(np.diff(curves, axis=0))) < 0.03


def test_each_patient_can_have_a_day_of_their_own(model):
    some = NEW[NEW.intxsurv > 13][:4].assign(visit=[2, 9, 900, None])
    found = model.predict(some, at_column="visit")
    for row, day in enumerate((2, 9)):
        assert found["event_free_24"][row] == pytest.approx(model.predict(some, at=day)["event_free_24"][row])
    assert "after the last" in found["caution"][2] and "is blank" in found["caution"][3]
    assert found["prediction"][2:].isna().all() and found["event_free_6"][1] == 1


def test_a_horizon_in_days_ends_with_that_day():
    patients = NEW[:3].assign(
        intxrel=np.array([180.1, 180.9, 365]) * 12 / 365.25, rel=[1, 1, 0], intxplatelet=1, platelet=1
    )
    patients[["trm", "dead", "agvhd24", "agvhd34", "cgvhd"]] = 0
    patients[["intxsurv", "intxagvhd24", "intxagvhd34", "intxcgvhd"]] = 12
    model = Model("", every_outcome().bundle)
    for day in ("180d", "300d"):
        assert model.predict(patients, at=day, horizons="180d").relapse_180d.round(6).tolist() == [1, 0, 0]
    assert model.predict(patients[:1].assign(intxrel=6.02), at="300d", horizons="6").relapse_6.item() == 0


def test_no_effect_of_events_is_shown_for_a_horizon_on_the_landmark():
    assert not trained(cohort_of(slim_history(800, seed=0), landmarks="100d", horizons="100d")).event_effects


def test_who_gets_no_number(model):
    ended = model.predict(NEW[NEW.intxsurv < DAY - 0.1], at=DAY)
    assert ended["prediction"].isna().all()
    assert ended["caution"].str.contains("died|followed").all()
    with pytest.raises(InputError, match="not at 40y"):
        model.predict(NEW, at="40y")
    with pytest.raises(InputError, match="`landmarks`"):
        Model("", replace(model.bundle, recipe=model.bundle.recipe.model_copy(update={"course": None}))).predict(
            NEW, at=1
        )


def test_a_patient_who_died_at_an_unknown_time_or_left_early_gets_no_number(competing):
    one = NEW[(NEW.intxrel > 20) & (NEW.dead == 0)][:1]
    without_death = one.drop(columns=["dead", "intxsurv"])
    answered = {
        True: (
            one,
            without_death.assign(rel=1),
            one.drop(columns="dead"),
            one.drop(columns=["rel", "dead", "intxrel"]),
        ),
        False: (one.assign(dead=1, intxsurv=None), without_death.assign(intxrel=1), one.assign(rel=99)),
    }
    for expected, tables in answered.items():
        assert [competing.predict(table, at=DAY)["prediction"].notna().item() for table in tables] == [expected] * len(
            tables
        )


def test_an_unknown_history_is_cautioned_and_lies_between_both(model):
    one = as_known_on(NEW[NEW.intxrel > DAY][:1], DAY)
    tables = (one, one.assign(rel=None, intxrel=None), one.assign(rel=1, intxrel=DAY - 1))
    without, unknown, relapsed = (model.predict(table, at=DAY).iloc[0] for table in tables)
    assert without["event_free_24"] > unknown["event_free_24"] > relapsed["event_free_24"]
    assert mentions(unknown["caution"], "not known", "relapse")


def test_a_relapse_is_the_main_driver(model):
    relapsed = NEW[(NEW.rel == 1) & (NEW.intxrel < DAY) & (NEW.intxsurv > DAY)][:3]
    found = model.predict(relapsed, explain=True, at=DAY)
    assert set(found["driver_1"]) == {"relapse"} and found["driver_1_value"].str.match(r"at [\d.]+ months").all()


def test_each_landmark_is_validated_beside_day_0_and_landmark_cox(results):
    early, late = results.scores.landmarks
    assert (early.landmark.name, late.landmark.name) == ("100d", "1y")
    assert late.day_0.concordance_gain.low > 0.03 and abs(late.cox.concordance_gain.value) < 0.03
    assert len(late.updated.groups) == 6
    assert late.updated.overall.horizons[-1].observed_over_expected.value == pytest.approx(1, abs=0.1)


def test_the_estimator_takes_the_history_as_times():
    table = history_table(600, seed=0)
    history = pd.DataFrame({flag: table[time].where(table[flag] == 1, np.inf) for flag, time in EVENTS.items()})
    X, y = table[list(TRUE_FEATURES)], pd.DataFrame({"event": table.dead, "duration": table.intxsurv})
    model = SurvivalEnsemble("fast", folds=2, landmarks=[3.3, 12]).fit(X, y, history=history)
    curves, has_relapsed = model.predict_survival_function(X, [DAY, 24], at=DAY, history=history), history.rel <= DAY
    assert (curves[:, 0] == 1).all() and curves[has_relapsed, 1].mean() < curves[~has_relapsed, 1].mean() - 0.2
    known = history.where(history <= DAY, np.inf)
    assert model.predict(X, at=DAY, history=known).tolist() == model.predict(X, at=DAY, history=history).tolist()
    functions = model.predict_survival_function(X[:5], at=DAY, history=history[:5])
    assert [float(function(24)) for function in functions] == pytest.approx(curves[:5, 1])
    assert mentions(model.cautions(X[:1], at=DAY)[0], "not known", "relapse")
