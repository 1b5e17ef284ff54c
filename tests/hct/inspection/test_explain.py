from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from hct.cohort import Feature, Patients
from hct.cohort.parsing import Table, parse_cohort
from hct.inspection.explain import _references, drivers, explain
from hct.options import StudyOptions
from hct.screening.drift import profile
from hct.synthetic import TRUE_FEATURES, synthetic_table, true_event_free
from tests.studies import study_of


@pytest.fixture(scope="module")
def patients():
    return parse_cohort(Table.from_frame(synthetic_table(500, seed=1)), StudyOptions()).patients


def true_risk(patients):
    return 1 - true_event_free(patients.features, [9])


def test_effects_add_up_to_the_risk_and_fall_on_the_features_that_matter(patients):
    some, scored = patients.take(slice(20)), []
    found = explain(lambda rows: scored.append(len(rows)) or true_risk(rows), some, profile(patients))
    assert found.baseline + found.effects.sum(axis=1) == pytest.approx(true_risk(some))
    assert set(some.features.columns[np.abs(found.effects).max(axis=(0, 2)) > 1e-12]) == set(TRUE_FEATURES)
    assert sum(scored) <= 1_000 * 20


def test_a_patients_effects_do_not_depend_on_the_others(patients, monkeypatch):
    training = profile(patients)
    alone = explain(true_risk, patients.take(slice(3, 4)), training)
    monkeypatch.setattr("hct.inspection.explain.CELLS_PER_CALL", 3 * 115 * 57)
    among = explain(true_risk, patients.take(slice(5)), training)
    assert among.effects[3] == pytest.approx(alone.effects[0], abs=1e-12)


def test_an_additive_model_gets_each_terms_distance_from_the_mean(patients):
    def risk(rows):
        return (rows.features.age_at_hct / 10 + 2 * (rows.features.graft_type == "bone marrow")).to_numpy()[:, None]

    narrow = parse_cohort(
        Table.from_frame(synthetic_table(500, seed=1)), StudyOptions(features=("age_at_hct", "graft_type"))
    ).patients
    features = narrow.features
    effects = explain(risk, narrow.take(slice(10)), profile(narrow)).effects[:, :, 0]
    marrow = features.graft_type == "bone marrow"
    assert effects[:, 0] == pytest.approx(((features.age_at_hct - features.age_at_hct.mean()) / 10)[:10], abs=0.05)
    assert effects[:, 1] == pytest.approx((2 * (marrow - marrow.mean()))[:10], abs=0.05)


@pytest.mark.parametrize(("triple", "tolerance"), [(0, 1e-9), (1, 0.03)])
def test_the_effects_are_the_shapley_values_over_all_orders(triple, tolerance):
    """Exactly where features interact in pairs, and nearly where three do."""
    names = ("age_at_hct", "donor_age", "comorbidity_score", "karnofsky_score")
    cohort = parse_cohort(
        Table.from_frame(synthetic_table(500, seed=1).dropna(subset=list(names))), StudyOptions(features=names)
    )
    training, first = profile(cohort.patients), cohort.patients.take(slice(1))

    def risk(rows):
        a, b, c, d = (rows.features.to_numpy() / [40, 40, 3, 90]).T
        return (a * b - np.sin(c * d) + a**2 + triple * a * c * d)[:, None]

    def worth(own):
        return risk(replace(first, features=references.assign(**first.features.iloc[0][list(own)]))).mean()

    references, orders = _references(first.features, training, 50), list(permutations(names))
    gains = [[worth(one[: one.index(name) + 1]) - worth(one[: one.index(name)]) for name in names] for one in orders]
    assert explain(risk, first, training).effects[0, :, 0] == pytest.approx(np.mean(gains, axis=0), abs=tolerance)


def test_drivers_come_largest_first_for_each_cause_with_the_value_in_words():
    features = pd.DataFrame({"age": [61.5, np.nan], "graft": pd.Categorical(["1", "2"])})
    described = (Feature(name="age", kind="number"), Feature(name="graft", kind="label", labels={"1": "Marrow"}))
    study = study_of(described, causes=("relapse", "nrm"))
    first = np.array([[0.1, -0.3], [0.2, 0.0]])
    patients, effects = Patients(np.arange(2), features, np.arange(2)), np.stack([first, first[:, ::-1]], axis=2)
    found = drivers(study, patients, effects, events=(), others=["nrm"])
    assert found.iloc[:, :6].to_dict("list") == {
        "driver_1": ["graft", "age"],
        "driver_1_value": ["Marrow", "(missing)"],
        "driver_1_effect": [-0.3, 0.2],
        "driver_2": ["age", "graft"],
        "driver_2_value": ["61.5", "2"],
        "driver_2_effect": [0.1, 0.0],
    }
    assert found.driver_nrm_1.tolist() == ["age", "graft"]
