"""What a trained bundle says of patients unlike those that it learned from, and what it keeps of those."""

import copy
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hct.bundle import RECIPE
from hct.cohort.parsing import Table, parse_cohort, parse_patients
from hct.errors import InputError
from hct.members import Member
from hct.options import KindOptions, StudyOptions
from hct.screening.cautions import Concern
from tests.messages import mentions, naming
from tests.training import train_on

FEATURES = ("age", "hctci", "kps", "disease", "donor", "year", "ferritin")
USUAL = {"age": 62.0, "hctci": 2, "kps": 90, "disease": 50, "donor": "Sibling", "year": 2015, "ferritin": 400.0}
COX = (Member(name="cox", learner="cox", target="cox"),)


def registry(rows, seed):
    """Haploidentical donors are never used for disease 10. One patient is extreme, and one has a donor of their own."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.uniform(18, 75, rows).round(2),
            "hctci": rng.integers(0, 7, rows),
            "kps": rng.choice([70, 80, 90, 100], rows),
            "disease": rng.choice([10, 20, 50], rows),
            "donor": rng.choice(["Sibling", "Unrelated", "Haplo"], rows, p=[0.5, 0.3, 0.2]).astype(object),
            "year": rng.integers(2010, 2018, rows),
            "ferritin": rng.lognormal(6, 1, rows).round(1),
        }
    )
    table.loc[(table.disease == 10) & (table.donor == "Haplo"), "donor"] = "Sibling"
    table.loc[0, "age"], table.loc[1, "donor"] = 83.37, "Twin of the mayor"
    risk = table.age / 30 + table.hctci / 4 - table.kps / 40 + (table.disease == 50) + 0.7 * (table.donor == "Haplo")
    event, censoring = rng.exponential(50 * np.exp(-risk)), rng.uniform(12, 60, rows)
    return table.assign(time=np.minimum(event, censoring).round(3), dead=(event < censoring).astype(int))


def cohort_of(table, **options):
    roles = {"time_column": "time", "event_column": "dead", "time_unit": "months"}
    return parse_cohort(Table.from_frame(table), StudyOptions(features=FEATURES, **roles, **options))


@pytest.fixture(scope="module")
def table():
    return registry(600, seed=1)


@pytest.fixture(scope="module")
def results(table):
    return train_on(cohort_of(table), COX)


@pytest.fixture(scope="module")
def bundle(results):
    return results.bundle


@pytest.fixture(scope="module")
def told(bundle):
    return bundle.told(KindOptions(as_number="HCTCI,kps", as_label="disease"))


def patients(bundle, *changes):
    return parse_patients(Table.from_frame(pd.DataFrame([USUAL | change for change in changes])), bundle.study)


def predict(bundle, *changes):
    return bundle.predict(patients(bundle, *changes))


def concerns(bundle, change):
    """Each reason for caution about this patient, and the columns that it is about."""
    return [(reason.concern, *reason.columns) for reason in bundle.screen(patients(bundle, change)).reasons]


def test_patients_like_those_of_training_get_no_caution(bundle):
    found = predict(bundle, {}, {"hctci": 6}, {"kps": 70}, {"year": 2017}, {"year": 2019})
    assert found.caution.isna().all()
    assert found.event_free_12[1] < found.event_free_12[0] - 0.1
    assert found.event_free_12[4] == pytest.approx(found.event_free_12[3])


@pytest.mark.parametrize(("column", "unseen", "nearest"), [("hctci", 9, 6), ("kps", 30, 70), ("kps", 78, 80)])
def test_an_unseen_value_of_a_quantity_counts_as_the_nearest(told, column, unseen, nearest):
    found = predict(told, {column: unseen}, {column: nearest})
    assert found.event_free_12[0] == pytest.approx(found.event_free_12[1])
    assert re.match(f"{column} .* nearest", found.caution[0])


@pytest.mark.parametrize(("column", "value"), [("hctci", 9), ("kps", 30), ("disease", 40)])
def test_an_unseen_value_of_an_undeclared_number_gets_a_rank_and_no_prediction(bundle, column, value):
    answers = bundle.answer(patients(bundle, {column: value}))
    assert answers.table().drop(columns=["ID", "caution"]).isna().all(axis=None)
    assert f"as_number={column!r}" in answers.cautions[0]
    assert f"as_label={column!r}" in answers.cautions[0]
    assert answers.submission().prediction.notna().all()


@pytest.mark.parametrize(("column", "value"), [("disease", 40), ("disease", None), ("donor", "Cord"), ("kps", None)])
def test_an_unseen_category_or_blank_gets_the_average(told, table, column, value):
    counts = table[column].value_counts().loc[lambda counts: counts > 1]
    each = predict(told, *({column: level} for level in counts.index)).event_free_12
    found = predict(told, {column: value})
    assert found.event_free_12[0] == pytest.approx(np.average(each, weights=counts))
    assert "average" in found.caution[0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"age": 744}, (Concern.IMPOSSIBLE, "age")),
        ({"age": -5}, (Concern.IMPOSSIBLE, "age")),
        ({"age": 1}, (Concern.FAR, "age")),
        ({"kps": 900}, (Concern.IMPOSSIBLE, "kps")),
        ({"hctci": 99}, (Concern.IMPOSSIBLE, "hctci")),
        ({"year": 15}, (Concern.IMPOSSIBLE, "year")),
        ({"ferritin": -1}, (Concern.IMPOSSIBLE, "ferritin")),
        ({"ferritin": 1e7}, (Concern.FAR, "ferritin")),
        (dict.fromkeys(FEATURES), (Concern.BLANK,)),
        (dict.fromkeys(FEATURES[:4]), (Concern.BLANK,)),
    ],
)
def test_no_number_alone_or_among_others(told, change, reason):
    alone, among = predict(told, change), predict(told, {}, change, {})
    assert among.event_free_12.isna().tolist() == [False, True, False]
    assert alone.caution[0] == among.caution[1]
    assert concerns(told, change) == [reason] and mentions(alone.caution[0], "no prediction", *reason[1:])
    assert np.isnan(told.probabilities(patients(told, change), [3])).all()


def test_a_long_tail_is_predicted_with_a_caution(bundle, table):
    for column, value in (("ferritin", 5 * table.ferritin.max()), ("age", 88)):
        found = predict(bundle, {column: value})
        assert found.event_free_12.notna().all() and column in found.caution[0]
        assert concerns(bundle, {column: value}) == [(Concern.BEYOND, column)]


@pytest.mark.parametrize(
    ("kinds", "facts"),
    [
        ({"as_number": "donor"}, ("'donor'", "category", "as_number")),
        ({"as_label": "ferritin"}, ("'ferritin'", "quantity", "as_label")),
        ({"as_label": "kps", "as_number": "kps"}, ("'kps'", "as_label", "as_number")),
        ({"as_number": "height"}, ("'height'", "as_number", *FEATURES)),
    ],
)
def test_declarations_that_contradict_the_model_are_refused(bundle, kinds, facts):
    with pytest.raises(InputError, match=naming(*facts)):
        bundle.told(KindOptions(**kinds))


def test_a_patient_from_outside_the_selected_cohort_gets_a_caution(table):
    bundle = train_on(cohort_of(table.assign(graft=table.index % 2), where="graft=1"), COX, folds=2).bundle
    found = predict(bundle, {"graft": 1}, {"graft": 0})
    assert found.caution.isna().tolist() == [True, False]
    assert "graft=1" in found.caution[1]


def test_a_fold_that_never_saw_a_code_has_no_say_in_its_prediction(table):
    rare = table.copy()
    rare.loc[::30, "disease"] = 51  # all in the first fold, so that its training part has none
    results = train_on(cohort_of(rare), COX)
    bundle, new = results.bundle, patients(results.bundle, {"disease": 51})
    fits = [
        member.load(bundle.models[f"cox-r0-f{fold}.json"], 1)(bundle.recipe.encoders[fold].encode(new.features))
        for member, _, fold in bundle.recipe.fits()
    ]
    assert_allclose(bundle.answer(new).forecast.members["cox"], np.mean(fits[1:]))
    assert results.oof.caution[::30].str.contains("disease").all()
    assert results.oof.caution.notna().sum() <= 21


def test_the_bundle_holds_no_extreme_value_and_no_rare_label(bundle, table):
    files = bundle.files()
    assert not any(b"mayor" in raw for raw in files.values())
    numbers = []
    json.loads(files[RECIPE], parse_float=lambda text: numbers.append(float(text)))
    events = table.time[table.dead == 1]
    for extreme in (83.37, table.ferritin.max(), table.ferritin.min(), table.time.max(), events.max()):
        assert not np.isclose(numbers, extreme, rtol=0, atol=1e-6).any(), extreme
    for fold, encoder in enumerate(bundle.recipe.encoders):
        age, edges = encoder.numbers[0], json.loads(files[f"cox-r0-f{fold}.json"])["edges"][0]
        assert max(edges) * age.scale + age.mean < 76


def test_training_patients_are_noticed_and_others_are_not(bundle, table):
    others = registry(600, seed=2)
    assert bundle.overlap(cohort_of(table[::-1])) == 600
    assert bundle.overlap(cohort_of(others)) == 0
    assert bundle.overlap(cohort_of(pd.concat([table, others[:150]]))) == pytest.approx(600, abs=250)
    assert bundle.overlap(cohort_of(table[:400])) > 200


def test_a_bundle_can_be_copied_after_predicting(told):
    before = predict(told, {"hctci": 9})
    for twin in (copy.deepcopy(told), pickle.loads(pickle.dumps(told))):
        pd.testing.assert_frame_equal(predict(twin, {"hctci": 9}), before)


def test_varying_warns_of_pairs_that_training_lacked(bundle):
    _, found = bundle.vary(patients(bundle, {"disease": 10}, {}, {"age": 744}), "Donor")
    assert found.donor.tolist() == ["Haplo", "Sibling", "Unrelated"] * 3
    assert found.is_actual.tolist() == [False, True, False] * 3
    assert found.caution[:6].notna().tolist() == [True, *[False] * 5]
    assert mentions(found.caution[0], "donor", "disease")
    assert found.event_free_12[3] == pytest.approx(predict(bundle, {"donor": "Haplo"}).event_free_12[0])
    assert found.event_free_12[6:].isna().all()


def test_effects_have_the_true_direction_and_hide_rare_levels(results, table):
    effects = sorted(results.effects, key=lambda effect: FEATURES.index(effect.feature))
    risks = {one.feature: {point.label: point.risks[0][1] for point in one.points} for one in effects}
    assert np.all(np.diff(list(risks["age"].values())) > 0)
    assert risks["hctci"]["6"] > risks["hctci"]["0"] + 0.1
    assert risks["kps"]["70"] > risks["kps"]["100"] + 0.1
    assert list(risks["donor"]) == ["Haplo", "Sibling", "Unrelated"]
    assert risks["donor"]["Haplo"] > risks["donor"]["Sibling"]
    donors = effects[FEATURES.index("donor")].points
    mean = np.average([point.risks[0][1] for point in donors], weights=[point.patients for point in donors])
    assert mean == pytest.approx(1 - results.oof.event_free_12.mean(), abs=0.02)


def test_drivers_are_blank_for_a_patient_without_an_answer(bundle):
    new = patients(bundle, {"age": 744}, {"hctci": 6, "disease": 20, "age": 47})
    found = bundle.drivers(bundle.answer(new), new)
    assert found.iloc[0].isna().all()
    assert (found.driver_1[1], found.driver_1_value[1]) == ("hctci", "6")
    nobody = new.take(slice(1))
    assert bundle.drivers(bundle.answer(nobody), nobody).dtypes.equals(found.dtypes)
