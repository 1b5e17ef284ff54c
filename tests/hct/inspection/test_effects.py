import numpy as np
import pandas as pd
import pytest

from hct.inspection.effects import FeatureValues, relative_effects
from tests.studies import parse, registry


def test_a_value_is_put_only_on_patients_who_could_have_it():
    """Early years had one donor type. For the other in those years the model says what no data support."""
    frame = registry(600)
    frame["donor"] = np.where((frame.yeartx >= 2014) & (frame.index % 4 > 0), "haplo", "sibling")
    cohort = parse(frame, features="yeartx,donor", as_number="yeartx")

    def probabilities(patients):
        year, is_haplo = patients.features["yeartx"].to_numpy(), (patients.features["donor"] == "haplo").to_numpy()
        risk = 0.2 + 0.1 * is_haplo + 0.6 * (is_haplo & (year < 2013))
        return np.tile(np.column_stack([1 - risk, risk])[:, :, None], len(cohort.study.horizons))

    predicted = probabilities(cohort.patients)
    effects = relative_effects(probabilities, FeatureValues(cohort), predicted[:, 1, -1], ["yeartx", "donor"])
    years, donors = effects.centred_on(predicted)
    assert np.ptp([point.risks[0][0] for point in years.points]) == pytest.approx(0)
    by_donor = pd.Series({point.label: point.risks[0][0] for point in donors.points})
    assert by_donor[["sibling", "haplo"]].tolist() == pytest.approx([0.2, 0.3])
    assert all(0 < point.reaches[0][0] < 0.2 for point in donors.points)


def test_an_effect_that_differs_between_patients_is_within_a_point_of_everybodys():
    rng = np.random.default_rng(0)
    frame = registry(6000)
    frame["donor"] = rng.choice(list("abcdefgh"), len(frame), p=[0.3, *[0.1] * 7])
    frame["weight"] = rng.uniform(40, 100, len(frame)).round(1)
    cohort = parse(frame, features="weight,donor", as_number="weight")
    horizons = cohort.study.horizon_times

    def probabilities(patients):
        change = 0.08 * np.sin(37 * patients.features["weight"].to_numpy())
        risk = 0.4 + change * (patients.features["donor"] != "a").to_numpy()
        return np.tile(np.column_stack([1 - risk, risk])[:, :, None], len(horizons))

    truth = pd.Series(probabilities(cohort.patients)[:, 1, 0]).groupby(cohort.patients.features["donor"]).mean()
    effects = relative_effects(probabilities, FeatureValues(cohort), rng.random(len(cohort)), ["donor"])
    (donors,) = effects.centred_on(probabilities(cohort.patients))
    assert {point.label: point.risks[0][0] for point in donors.points} == pytest.approx(dict(truth), abs=0.01)


def test_an_effect_is_withheld_at_a_horizon_for_which_too_few_were_asked():
    frame = registry(3000)
    frame["donor"] = np.resize(["a", "a", "b"], len(frame))
    frame["weight"] = np.random.default_rng(0).uniform(40, 100, len(frame)).round(1)
    cohort = parse(frame, features="weight,donor", as_number="weight", horizons="6,12,24")

    def probabilities(patients):
        """Only at 6 months does the effect differ between patients."""
        change = np.outer(0.2 * np.sin(37 * patients.features["weight"].to_numpy()), [1, 0, 0]) + 0.1
        risk = 0.4 + change * (patients.features["donor"] != "a").to_numpy()[:, None]
        return np.stack([1 - risk, risk], axis=1)

    effects = relative_effects(probabilities, FeatureValues(cohort), np.arange(len(cohort)), ["donor"])
    (donors,) = effects.centred_on(probabilities(cohort.patients))
    assert all([risk is None for risk in point.risks[0]] == [True, False, False] for point in donors.points)
