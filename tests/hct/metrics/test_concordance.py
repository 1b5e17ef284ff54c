import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hct.cohort import Outcomes
from hct.metrics import MIN_EVENTS, concordance, strata, stratified_score
from hct.metrics.pairs import as_earlier, as_later

# Few distinct times and risks, so that most examples have ties of every kind.
patients = st.lists(
    st.tuples(st.integers(0, 6), st.booleans(), st.integers(-3, 3) | st.floats(-5, 5)), min_size=1, max_size=40
)


def unzip(rows):
    time, event, risk = zip(*rows, strict=True)
    return Outcomes(np.array(time, float), np.array(event, bool)), np.array(risk, float)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param([(1, True, 2), (2, True, 1)], 1.0, id="higher risk first"),
        pytest.param([(1, True, 1), (2, True, 2)], 0.0, id="lower risk first"),
        pytest.param([(1, True, 1), (2, True, 1)], 0.5, id="tied risks"),
        pytest.param([(1, True, 2), (1, False, 1)], 1.0, id="censored at the event's time"),
        pytest.param([(1, True, 2), (1, True, 1)], None, id="two events at one time"),
        pytest.param([(1, False, 2), (2, True, 1)], None, id="censored first"),
        pytest.param([(1, False, 2), (2, False, 1)], None, id="no events"),
        pytest.param([(0, True, 3), (1, True, 1), (2, False, 1), (3, True, 2)], 3.5 / 5, id="five pairs"),
    ],
)
def test_named_cases(rows, expected):
    assert concordance(*unzip(rows)) == expected


def test_no_patients_have_no_concordance():
    assert concordance(Outcomes(np.empty(0), np.empty(0, bool)), np.empty(0)) is None


@given(patients)
def test_equals_lifelines(rows):
    from lifelines.utils import concordance_index

    outcomes, risk = unzip(rows)
    try:
        expected = pytest.approx(concordance_index(outcomes.time, -risk, outcomes.event), abs=1e-12)
    except ZeroDivisionError:
        expected = None
    assert concordance(outcomes, risk) == expected


@given(patients)
def test_each_patients_pairs_equal_a_count_of_all_pairs(rows):
    outcomes, risk = unzip(rows)
    time, event, weights = outcomes.time, outcomes.event, np.linspace(1, 2, len(rows))
    comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    concordant = comparable * ((risk[:, None] > risk) + (risk[:, None] == risk) / 2)
    earlier, later = as_earlier(outcomes, risk), as_later(outcomes, risk, weights)
    assert earlier.comparable == pytest.approx(comparable.sum(axis=1))
    assert earlier.concordant == pytest.approx(concordant.sum(axis=1))
    assert later.comparable == pytest.approx(weights @ comparable)
    assert later.concordant == pytest.approx(weights @ concordant)


@pytest.mark.parametrize(("risk", "message"), [([1.0, np.nan], "position 1 is NaN"), ([1.0], "each of 2 patients")])
def test_unusable_risks_are_refused(risk, message):
    with pytest.raises(ValueError, match=message):
        concordance(Outcomes(np.array([1.0, 2.0]), np.array([True, True])), np.array(risk))


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([MIN_EVENTS, 50], [0, 1], id="all stand alone"),
        pytest.param([MIN_EVENTS - 1, 50, 1, 30], [2, 0, 2, 1], id="small groups are pooled"),
        pytest.param([50, MIN_EVENTS - 2, 30, 1], [0, 1, 1, 1], id="a small pool joins the smallest group"),
        pytest.param([0, 50], [0, 0], id="a group without events"),
        pytest.param([3, 4], [0, 0], id="all are small"),
    ],
)
def test_strata(events, expected):
    event = np.concatenate([np.arange(60) < count for count in events])
    groups = np.repeat(list("abcd")[: len(events)], 60).astype(object)
    assert strata(Outcomes(np.ones(len(event)), event), groups).tolist() == np.repeat(expected, 60).tolist()


def test_score_is_the_mean_less_the_population_deviation_of_the_strata_that_have_pairs():
    outcomes, risk = unzip([(1, True, 2), (2, True, 1), (1, True, 1), (2, True, 1), (1, False, 1)])
    assert stratified_score(outcomes, risk, np.array([0, 0, 1, 1, 2])) == 0.75 - 0.25
    assert stratified_score(outcomes, risk, np.arange(5)) is None


def test_second_place_scores_as_published(reference_data):
    folder = reference_data / "competition"
    table = pd.read_csv(folder / "train.csv").merge(pd.read_csv(folder / "second_place_oof.csv"), on="ID")
    outcomes = Outcomes(table["efs_time"].to_numpy(), table["efs"].to_numpy(bool))
    groups = strata(outcomes, table["race_group"].to_numpy(object))
    assert stratified_score(outcomes, table["prediction"].to_numpy(), groups) == pytest.approx(0.6933614224, abs=1e-10)
