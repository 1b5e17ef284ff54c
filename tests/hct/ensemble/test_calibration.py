import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hct.cohort import Outcomes
from hct.ensemble.calibration import Calibration, fit_calibration
from hct.errors import FitError, InputError
from hct.metrics.kaplan_meier import kaplan_meier
from hct.synthetic import synthetic_table, true_event_free

pytestmark = pytest.mark.filterwarnings("error")

TIMES = np.arange(1.0, 25)


def demo(rows, seed):
    """Signals that determine the generator's curves, outcomes, and those curves."""
    table = synthetic_table(rows, seed)
    early, year, ever = (1 - true_event_free(table, [5, 12, 1e9])).T
    outcomes = Outcomes(table["efs_time"].to_numpy(), table["efs"].to_numpy(bool))
    return np.column_stack([year, ever, early / ever]), outcomes, true_event_free(table, TIMES)


def test_curves_converge_on_the_true_ones():
    signals, _, truth = demo(2000, 0)
    errors = [
        np.abs(fit_calibration(*demo(rows, 1)[:2]).hazards(signals).event_free(TIMES) - truth).mean()
        for rows in (300, 3000, 30000)
    ]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.01


def test_curves_can_cross():
    rng = np.random.default_rng(0)
    kind = rng.random(4000) < 0.5
    time = np.where(kind, 10 * rng.weibull(0.7, 4000), 10 * rng.weibull(3, 4000))
    calibration = fit_calibration(kind[:, None].astype(float), Outcomes(time, np.ones(4000, bool)))
    expected = np.exp(-(np.array([0.5, 1.4]) ** np.array([[0.7], [3]])))
    assert calibration.hazards(np.array([[1.0], [0.0]])).event_free(np.array([5, 14])) == pytest.approx(
        expected, abs=0.03
    )


def test_times_in_whole_years_do_not_flatten_the_effects():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=8000)
    time = 12 * np.ceil(rng.exponential(np.exp(-signal)))
    calibration = fit_calibration(signal[:, None], Outcomes(np.minimum(time, 60), time <= 60))
    new = np.array([[-1.0], [0.0], [1.0]])
    assert calibration.hazards(new).event_free(np.array([12, 24])) == pytest.approx(
        np.exp(-np.exp(new) * [1, 2]), abs=0.03
    )


def test_a_constant_signal_gives_kaplan_meier_with_events_at_time_zero():
    rng = np.random.default_rng(0)
    outcomes = Outcomes(np.floor(rng.exponential(8, 2000)), rng.random(2000) < 0.7)
    times = np.arange(13.0)
    curve = fit_calibration(np.ones((2000, 2)), outcomes).hazards(np.array([[1.0, 7.0]])).event_free(times)[0]
    assert curve[0] < 0.95
    assert curve == pytest.approx(kaplan_meier(outcomes)(times), abs=1e-6)


def test_noise_on_a_small_cohort_moves_the_curves_little():
    spreads = []
    for seed in range(10):
        signals = np.random.default_rng(seed).normal(size=(155, 4))
        spreads.append(fit_calibration(signals, demo(155, seed)[1]).hazards(signals).event_free(np.array([12])).std())
    assert np.mean(spreads) < 0.05


def test_a_start_does_not_change_the_result():
    signals, outcomes, _ = demo(2000, 0)
    cold = fit_calibration(signals, outcomes).hazards(signals).event_free(TIMES)
    starts = [
        fit_calibration(signals[300:], outcomes.take(slice(300, None))),
        fit_calibration(-signals, outcomes),
        fit_calibration(signals[:50, :1], outcomes.take(slice(50))),
    ]
    for start in starts:
        assert fit_calibration(signals, outcomes, start).hazards(signals).event_free(TIMES) == pytest.approx(
            cold, abs=1e-6
        )


def test_a_stored_calibration_gives_a_patient_alone_the_same_curve():
    signals, outcomes, _ = demo(500, 0)
    calibration = fit_calibration(signals, outcomes)
    stored = Calibration.model_validate_json(calibration.model_dump_json())
    assert stored.hazards(signals[:1]).event_free(TIMES)[0] == pytest.approx(
        calibration.hazards(signals).event_free(TIMES)[0], abs=1e-12
    )


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([1, 2, 12, 155, 600]),
    columns=st.integers(1, 4),
    kind=st.sampled_from(["noise", "constant", "collinear", "perfect", "skewed"]),
    step=st.sampled_from([0.001, 5, 1000]),
    censored=st.sampled_from([0, 0.5, 0.98]),
)
def test_curves_are_probabilities_that_never_rise(seed, rows, columns, kind, step, censored):
    rng = np.random.default_rng(seed)
    time = (rng.exponential(10, rows) / step).round() * step
    event = np.append(True, rng.random(rows - 1) >= censored)
    noise = rng.normal(size=(rows, columns))
    signals = {
        "noise": noise,
        "constant": np.zeros_like(noise),
        "collinear": np.repeat(noise[:, :1], columns, axis=1),
        "perfect": np.repeat(-time[:, None], columns, axis=1),
        "skewed": np.exp(20 * noise),
    }[kind]
    new = np.vstack([signals, rng.choice([-1e300, 1e300], (8, columns))])
    curves = fit_calibration(signals, Outcomes(time, event)).hazards(new).event_free(np.arange(80.0))
    assert ((curves >= 0) & (curves <= 1)).all()
    assert (np.diff(curves) <= 0).all()


def test_what_cannot_be_answered_is_refused():
    signals, outcomes, _ = demo(200, 0)
    calibration = fit_calibration(signals, outcomes)
    assert calibration.hazards(signals).event_free(np.array([])).shape == (200, 0)
    with pytest.raises(FitError, match="finite"):
        calibration.hazards(signals * np.nan).event_free(np.array([12]))
    with pytest.raises(InputError, match="calibrated"):
        fit_calibration(signals, Outcomes(outcomes.time, np.zeros(200, bool)))


def test_the_earliest_and_latest_event_times_are_not_stored():
    time = np.append(np.arange(1.0, 50), [0.123, 107.891])
    knots = fit_calibration(time[:, None], Outcomes(time, np.ones(51, bool))).cumulative_hazard.x
    assert (knots[1], knots[-1]) == (0.13, 110)
