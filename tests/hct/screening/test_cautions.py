import numpy as np
import pandas as pd
import pytest

from hct.cohort import Feature, Patients
from hct.cohort.features import is_measured
from hct.members.encoding import fit_encoder
from hct.options import KindOptions
from hct.screening.cautions import Concern, Screen
from hct.screening.drift import profile
from tests.studies import study_of


def screened(train, new, **told):
    """The patients `new`, as judged by a model of `train` that was told nothing about its columns then."""
    train, new = (pd.DataFrame(frame) for frame in (train, new))
    kinds = {name: "number" if pd.api.types.is_numeric_dtype(column) else "label" for name, column in train.items()}
    types = {name: float if kind == "number" else "category" for name, kind in kinds.items()}
    features = tuple(
        Feature(name=name, kind=kind, declared=kind == "number" and is_measured(train[name].to_numpy(float)))
        for name, kind in kinds.items()
    )
    study = study_of(features)
    train, ids = train.astype(types), np.arange(len(train))
    screen = Screen(study, profile(Patients(ids, train, ids)), [fit_encoder(train)], KindOptions(**told))
    return screen(Patients(ids[: len(new)], new.astype(types), ids[: len(new)]))


@pytest.mark.parametrize(
    ("name", "low", "high", "value", "answered"),
    [
        ("age_days", 7_000, 27_000, 20_000, True),
        ("stage_score", 1, 90, 130, True),  # not an age
        ("donor_age", 18, 60, 130, False),
        ("age", 0, 18, 60, False),
        ("haemoglobin", 80, 160, 12, False),
        ("haemoglobin", 8, 16, 120, False),
        ("haemoglobin", 8, 16, 5, True),
        ("z_score", -2, 2, -4, True),
    ],
)
def test_other_units_get_no_answer_and_unusual_values_do(name, low, high, value, answered):
    assert screened({name: np.linspace(low, high, 200)}, {name: [value]}).answered.tolist() == [answered]


def test_a_rare_code_is_answered_with_a_caution():
    found = screened({"disease": [10] * 50 + [20] * 50 + [40]}, {"disease": [10, 40, 30]})
    assert found.answered.tolist() == [True, True, False]
    assert found.cautions[0] is None and "disease" in found.cautions[1]
    assert [(reason.concern, reason.columns) for reason in found.reasons if reason.rows[1]] == [
        (Concern.RARE, ("disease",))
    ]


def test_blanks_are_measured_against_a_sparse_training_table():
    rng = np.random.default_rng(0)
    train = pd.DataFrame(np.where(rng.random((300, 10)) < 0.6, np.nan, rng.random((300, 10)))).add_prefix("x")
    found = screened(train, pd.DataFrame([[0.5] * 4 + [np.nan] * 6, [0.5] + [np.nan] * 9], columns=train.columns))
    assert found.answered.tolist() == [True, False]
    assert [(reason.concern, reason.columns) for reason in found.reasons if reason.rows[0]] == [(Concern.BLANK, ())]


def test_every_held_out_row_of_the_benchmark_tables_is_answered_once_its_numbers_are_declared(reference_data):
    paths = sorted((reference_data / "benchmark").glob("*.folds.csv"))
    assert len(paths) == 15
    for path in paths:
        table = pd.read_csv(str(path).replace(".folds", "")).drop(columns=["time", "status"])
        folds = pd.read_csv(path).sort_values("ID").fold.to_numpy()
        for fold in set(folds):
            found = screened(table[folds != fold], table[folds == fold], as_number=list(table.select_dtypes("number")))
            assert found.answered.all(), path.name
