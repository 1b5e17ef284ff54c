"""Competing events, from made-up member predictions to probabilities."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from hct.cohort import Outcomes
from hct.ensemble import Combiner, Ensemble
from hct.ensemble.ensemble import fit_ensemble
from hct.ensemble.stacker import Stacker
from hct.errors import InputError
from tests.messages import naming

pytestmark = pytest.mark.filterwarnings("error")


def fitted(risks, time, cause, causes=None):
    """An ensemble whose risk of cause k is `risks[k - 1]`, and its curves as a function of risks and times."""

    def named(risks):
        return {str(number): risk for number, risk in enumerate(risks, start=1)}

    def groups(risks):
        return np.full(len(risks[0]), "", dtype=object)

    combiners = {
        int(name): Combiner(event={}, timing={}, join=Stacker(intercept=0, surface=(), direct={name: 1}))
        for name in named(risks)
    }
    outcomes = Outcomes(time, cause > 0, cause)
    ensemble = fit_ensemble(combiners, named(risks), outcomes, groups(risks), causes or len(risks))
    stored = Ensemble.model_validate_json(ensemble.model_dump_json())
    return lambda risks, times, **more: stored.probabilities(named(risks), groups(risks), times, **more)


def constant_hazards(rows, seed):
    rng = np.random.default_rng(seed)
    risks = rng.normal(size=(2, rows)) / 2
    onsets = np.vstack([rng.uniform(0, 60, rows), rng.exponential([[20], [40]] * np.exp(-risks))])
    return risks, onsets.min(axis=0), onsets.argmin(axis=0)


def test_incidences_converge_on_the_true_ones():
    new, times = constant_hazards(500, 0)[0], np.array([3.0, 12, 24])
    hazards = np.exp(new) / [[20], [40]]
    ended = -np.expm1(-hazards.sum(axis=0)[:, None] * times)
    truth = np.stack([1 - ended, *((hazard / hazards.sum(axis=0))[:, None] * ended for hazard in hazards)], axis=1)
    errors = [np.abs(fitted(*constant_hazards(rows, 1))(new, times) - truth).mean() for rows in (200, 2000, 20000)]
    assert errors[0] > errors[1] > errors[2] and errors[2] < 0.006


def test_without_signal_the_curves_are_aalen_johansen_with_ties_and_events_at_time_zero():
    # At time 0, 10 of 100 relapse and 20 die. At 1, of 70, 7 relapse and 13 are censored. At 2, 25 of 50 die.
    time = np.repeat([0.0, 0, 1, 1, 2, 3], [10, 20, 7, 13, 25, 25])
    cause = np.repeat([1, 2, 1, 0, 2, 0], [10, 20, 7, 13, 25, 25])
    curves = fitted(np.zeros((2, 100)), time, cause)(np.zeros((2, 1)), [0, 1, 2])[0]
    assert curves == approx(np.array([[0.7, 0.63, 0.315], [0.1, 0.17, 0.17], [0.2, 0.2, 0.515]]), abs=1e-6)


def test_a_cause_without_a_model_still_takes_its_share():
    risks, time, cause = constant_hazards(2000, 0)
    cause[np.flatnonzero((cause == 2) & (time < 10))[:4]] = 3
    curves = fitted(risks, time, cause, causes=4)(risks, [12])
    assert curves[:, 3].mean() == approx(4 / 2000, rel=0.2)
    assert not curves[:, 4].any()


def test_an_answer_depends_on_no_other_time_and_no_other_patient():
    risks, time, cause = constant_hazards(3000, 0)
    curves = fitted(risks, time, cause)
    assert curves(risks[:, -1:], [12.345])[0, :, 0] == approx(curves(risks, [30, 12.345, 1])[-1, :, 1], abs=1e-12)
    assert curves(risks, []).shape == (3000, 3, 0)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([12, 155, 600]),
    causes=st.integers(2, 4),
    step=st.sampled_from([0.001, 5, 1000]),
    censored=st.sampled_from([0, 0.5, 0.95]),
    perfect=st.booleans(),
)
def test_probabilities_sum_to_one_and_no_incidence_falls(seed, rows, causes, step, censored, perfect):
    rng = np.random.default_rng(seed)
    time = (rng.exponential(10, rows) / step).round() * step
    cause = rng.integers(1, causes + 1, rows) * (rng.random(rows) >= censored)
    cause[:causes] = np.arange(1, causes + 1)
    risks = rng.normal(size=(causes, rows)) + perfect * 100 * (cause == np.arange(1, causes + 1)[:, None])
    new = np.hstack([risks, rng.choice([-1e30, 1e30], (causes, 8))])
    curves = fitted(risks, time, cause)(new, np.arange(60.0), extrapolate=True)
    assert curves.sum(axis=1) == approx(1, abs=1e-12)
    assert ((curves >= 0) & (curves <= 1)).all()
    assert (np.diff(curves[:, 1:]) >= 0).all() and (np.diff(curves[:, 0]) <= 0).all()


@pytest.mark.parametrize(("time", "message"), [(1000, naming("follow-up", 1000)), (-1, "time -1"), (np.nan, "nan")])
def test_a_time_that_cannot_be_answered_is_refused(time, message):
    risks, times, cause = constant_hazards(200, 0)
    with pytest.raises(InputError, match=message):
        fitted(risks, times, cause)(risks, [12, time])
