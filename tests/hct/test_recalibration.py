import numpy as np
import pytest

from hct.errors import InputError
from hct.members import Member
from hct.recalibration import recalibrate
from tests.registries import registry_cohort, registry_table, true_risk
from tests.training import train_on

COX = Member(name="cox", learner="cox", target="cox")
FURTHER = registry_table([2_000], 99)


@pytest.fixture(scope="module")
def bundle():
    return train_on(registry_cohort(registry_table([4_000], 0)), [COX]).bundle


def risks(bundle, hazard_ratio):
    """Of further patients by 12 months, after each of some recalibrations on 300."""
    local = (registry_cohort(registry_table([300], seed, hazard_ratio)) for seed in range(1, 13))
    further = registry_cohort(FURTHER).patients
    return np.array([recalibrate(bundle, one, "parent").bundle.probabilities(further, [12])[:, 1, 0] for one in local])


def test_a_doubled_hazard_is_followed(bundle):
    truth = 1 - (1 - true_risk(FURTHER, 12)) ** 2
    assert 0.95 < np.mean(truth.mean() / risks(bundle, 2).mean(axis=1)) < 1.05


def test_a_model_that_fits_is_hardly_harmed(bundle):
    truth = true_risk(FURTHER, 12)

    def brier(risk):
        return np.mean((risk - truth) ** 2 + truth * (1 - truth))

    assert brier(risks(bundle, 1)) < 1.005 * brier(
        bundle.probabilities(registry_cohort(FURTHER).patients, [12])[:, 1, 0]
    )


def test_each_cause_gets_its_own_level_and_the_order_stays():
    bundle = train_on(registry_cohort(registry_table([3_000], 0), competing=True), [COX]).bundle
    local = registry_cohort(registry_table([1_000], 1, hazard_ratio=[2, 1]), competing=True)
    found = recalibrate(bundle, local, "parent")
    assert np.exp([shift.level for shift in found.shifts.values()]) == pytest.approx([2, 1], rel=0.15)
    assert found.bundle.answer(local.patients).risk().tolist() == bundle.answer(local.patients).risk().tolist()
    before, after = (
        one.main.evaluations[0].overall.horizons[1].observed_over_expected for one in (found.before, found.after)
    )
    assert before.low > 1.3 and after.low < 1 < after.high


@pytest.mark.parametrize(("patients", "slope"), [(60, 1), (3_000, 0.5)])
def test_the_slope_moves_only_as_far_as_the_events_support(bundle, patients, slope):
    table = registry_table([patients], 2)
    half = table.index % 2 == 0  # their features say nothing
    table.loc[half, ["age", "stage", "marker"]] = table.loc[half, ["age", "stage", "marker"]].to_numpy()[::-1]
    (shift,) = recalibrate(bundle, registry_cohort(table), "parent").shifts.values()
    assert shift.slope == pytest.approx(slope, abs=0.12)


def test_a_handful_of_events_is_refused(bundle):
    with pytest.raises(InputError, match="at least 20 events"):
        recalibrate(bundle, registry_cohort(registry_table([22], 3)), "parent")
