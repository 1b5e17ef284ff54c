import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

from hct.cohort import Outcomes
from hct.ensemble.blend import fit_blend
from hct.ensemble.combiner import fit_combiner, starting_mix
from hct.ensemble.formula import expected_rank, fit_formula
from hct.ensemble.stacker import fit_stacker, formula_weights, sample_pairs, surface_terms
from hct.members import Member
from hct.metrics import concordance


def patients(rows, seed=0):
    """The hazard follows p far more than the formula expects, and a direct risk knows something that p and r do not."""
    rng = np.random.default_rng(seed)
    p, r, known, noise = rng.uniform(size=rows), rng.uniform(size=rows), rng.normal(size=rows), rng.normal(size=rows)
    onset = rng.exponential(np.exp(-5 * p - 0.3 * r - 0.4 * known))
    return p, r, {"known": known, "backwards": -known - p + noise}, Outcomes(np.minimum(onset, 0.2), onset < 0.2)


def fitted(p, r, direct, outcomes):
    return fit_stacker((p, r), direct, np.ones(len(direct)), outcomes, np.zeros(len(p), dtype=np.int64), seed=0)


def test_the_formula_by_hand():
    formula = fit_formula(np.array([0.2, 0.6, 0.8]), np.array(["a", "a", "b"], dtype=object))
    risk = formula.risk(np.full(3, 0.5), np.full(3, 0.25), np.array(["a", "b", "new"], dtype=object))
    # s0 is 0.6, 0.2, and over all 7/15.
    assert risk == approx([0.15 + 0.5 * 0.7, 0.05 + 0.5 * 0.4, 7 / 60 + 0.5 * (7 / 15 + 2 / 15)])


def test_a_blend_weighs_members_by_their_errors_and_drops_a_useless_one():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    members = {name: y + sd * rng.normal(size=len(y)) for name, sd in {"a": 1, "b": 2, "useless": 12}.items()}
    assert fit_blend(members, y, np.ones(len(y))) == approx({"a": 0.8, "b": 0.2}, abs=0.02)
    few = fit_blend({name: members[name][:20] for name in "ab"}, y[:20], np.ones(20))
    assert 0.5 < few["a"] < 0.75


def test_the_stacker_starts_from_the_formula():
    p, r, *_ = patients(50)
    assert formula_weights(0.4) @ surface_terms(p, r) + 0.2 == approx(expected_rank(p, r, 0.4))


def test_the_stacker_beats_the_formula_on_new_patients_and_drops_a_harmful_member():
    stacker = fitted(*patients(30_000))
    p, r, direct, outcomes = patients(4000, seed=1)
    formula = concordance(outcomes, expected_rank(p, r, 0.5))
    truth = concordance(outcomes, 5 * p + 0.3 * r + 0.4 * direct["known"])
    assert formula + 0.02 < truth - 0.003 < concordance(outcomes, stacker.risk(p, r, direct))
    assert list(stacker.direct) == ["known"]


@pytest.mark.parametrize("seed", range(3))
def test_the_stacker_never_falls_though_the_data_do(seed):
    rng = np.random.default_rng(seed)
    p, r = rng.uniform(size=(2, 3000))
    outcomes = Outcomes(rng.exponential(np.exp(-2 * np.sin(7 * p + seed) + 2 * r * p)), np.ones(3000, dtype=bool))
    grid = np.meshgrid(*[np.linspace(0, 1, 41)] * 2)
    risk = fitted(p, r, {}, outcomes).risk(grid[0].ravel(), grid[1].ravel(), {}).reshape(41, 41)
    assert np.ptp(risk) > 1
    assert np.diff(risk, axis=0).min() > -1e-12 and np.diff(risk, axis=1).min() > -1e-12


def test_few_events_keep_the_stacker_near_its_start():
    def distance(rows):
        p, r, _, outcomes = patients(rows)
        start = expected_rank(p, r, 1 - p.mean())
        return 1 - np.corrcoef(start, fitted(p, r, {}, outcomes).risk(p, r, {}))[0, 1]

    assert distance(30) < distance(3000) / 4


def test_sampled_pairs_are_comparable_and_within_strata():
    rng = np.random.default_rng(0)
    outcomes = Outcomes(rng.integers(10, size=200).astype(float), rng.random(200) < expit(0.5))
    strata = rng.integers(3, size=200)
    earlier, later = sample_pairs(outcomes, strata, rng)
    assert len(earlier) > 1000
    assert outcomes.event[earlier].all() and (outcomes.time[earlier] < outcomes.time[later]).all()
    assert (strata[earlier] == strata[later]).all()


def hazard_members(**shares):
    return [Member(name=name, learner="cox", target="cox", share=share) for name, share in shares.items()]


def test_few_events_keep_the_mix_of_log_hazards_whatever_the_outcomes_say():
    _, _, direct, outcomes = patients(200)
    predictions = {"a": direct["known"], "b": 0.1 * direct["backwards"], "baseline": 2 * direct["known"]}
    members, groups = hazard_members(a=1, b=0.5, baseline=0), np.full(200, "", dtype=object)
    weights = fit_combiner(members, predictions, outcomes, groups, "stacker", 0).direct
    assert list(weights) == ["a", "b"] and weights["a"] == approx(2 * weights["b"])


def test_members_that_all_have_no_share_are_mixed_equally():
    direct = patients(50)[2]
    first, second = starting_mix(hazard_members(known=0, backwards=0), direct)
    assert first == second > 0
