import numpy as np
import pandas as pd
import pytest

from hct.cohort import Outcomes
from hct.cohort.conventions import KNOWN_FEATURES
from hct.cohort.parsing import Table, parse_cohort
from hct.metrics import aalen_johansen, kaplan_meier
from hct.options import StudyOptions
from hct.synthetic import (
    TRUE_FEATURES,
    competing_table,
    history_table,
    synthetic_table,
    true_event_free,
    true_incidence,
    true_survival,
)

TIMES = [0, 3, 6, 12, 24]


def test_a_seed_gives_one_table_in_the_competitions_layout():
    table = synthetic_table(500, seed=1, first_id=10)
    pd.testing.assert_frame_equal(table, synthetic_table(500, seed=1, first_id=10))
    assert not table.efs_time.equals(synthetic_table(500, seed=2).efs_time)
    assert list(table) == ["ID", *KNOWN_FEATURES, "efs", "efs_time"]
    assert table.ID.tolist() == list(range(10, 510))
    assert 0.4 < table.efs.mean() < 0.6
    assert table.isna().any().sum() > 40


def test_true_curves_match_kaplan_meier_in_each_third_of_risk():
    table = synthetic_table(30_000, seed=3)
    curves = true_event_free(table, TIMES)
    outcomes = Outcomes(table.efs_time.to_numpy(), table.efs.to_numpy() == 1)
    for rows in np.array_split(np.argsort(curves[:, 3]), 3):
        observed = kaplan_meier(outcomes.take(rows))(np.array(TIMES, dtype=float))
        assert observed == pytest.approx(curves[rows].mean(axis=0), abs=0.015)


def test_curves_cross_so_hazards_are_not_proportional():
    curves = true_event_free(synthetic_table(2_000, seed=4), [3, 36])
    early, late = (curves[:1_000] < curves[1_000:]).T
    assert (early != late).mean() > 0.2


def test_only_the_named_features_move_the_curves():
    table = synthetic_table(200, seed=5)
    curves = true_event_free(table, TIMES)
    moving = {
        name
        for name in KNOWN_FEATURES
        if not np.array_equal(true_event_free(table.assign(**{name: table[name].array[::-1]}), TIMES), curves)
    }
    assert moving == set(TRUE_FEATURES)


def test_parsed_features_give_the_same_curves():
    table = synthetic_table(200, seed=6)
    cohort = parse_cohort(Table.from_frame(table), StudyOptions())
    assert np.array_equal(true_event_free(cohort.patients.features, TIMES), true_event_free(table, TIMES))


def test_columns_and_labels_are_the_competitions(reference_data):
    real = pd.read_csv(reference_data / "competition/train.csv")
    made = synthetic_table(2_000, seed=7)
    assert list(made) == list(real)
    labelled = made.select_dtypes("category")
    assert len(labelled.columns) == 35
    for name, column in labelled.items():
        assert set(column.dropna()) <= set(real[name]), name


def test_true_incidences_match_what_happens_in_each_third_of_risk():
    table = competing_table(30_000, seed=3)
    curves = true_incidence(table, [2])  # nobody is censored by then, so shares need no estimator
    assert not (table.rel & table.trm).any()
    assert curves.sum(axis=1) == pytest.approx(1)
    for cause, flag in enumerate(("rel", "trm"), start=1):
        for rows in np.array_split(np.argsort(curves[:, cause, 0]), 3):
            happened = (table[flag] & (table.intxrel <= 2)).to_numpy()[rows]
            assert happened.mean() == pytest.approx(curves[rows, cause].mean(), abs=0.005)


@pytest.mark.parametrize("at", [2.0, 12.0])
def test_true_conditional_curves_match_what_happens_to_each_third_of_risk(at):
    table, times = history_table(40_000, seed=6), np.array([at + 3, at + 18])
    alive, in_remission = table[table.intxsurv > at], table[table.intxrel > at]
    survival, incidence = true_survival(alive, times, at), true_incidence(in_remission, times, at)
    for rows in np.array_split(np.argsort(survival[:, 1]), 3):
        observed = kaplan_meier(Outcomes(alive.intxsurv, alive.dead).take(rows))(times)
        assert observed == pytest.approx(survival[rows].mean(axis=0), abs=0.015)
    cause = in_remission.rel + 2 * in_remission.trm
    for rows in np.array_split(np.argsort(incidence[:, 2, 1]), 3):
        observed = aalen_johansen(Outcomes(in_remission.intxrel, cause > 0, cause).take(rows), 2)(times)
        assert observed == pytest.approx(incidence[rows, 2].mean(axis=0), abs=0.015)
