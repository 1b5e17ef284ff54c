import numpy as np
import pandas as pd
import pytest

from hct.inspection.effects import FeatureValues, feature_effects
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
    years, donors = feature_effects(probabilities, FeatureValues(cohort), predicted, ["yeartx", "donor"])
    assert np.ptp([point.risks[0][0] for point in years.points]) == pytest.approx(0)
    by_donor = pd.Series({point.label: point.risks[0][0] for point in donors.points})
    assert by_donor[["sibling", "haplo"]].tolist() == pytest.approx([0.2, 0.3])
    assert all(0 < point.reaches[0][0] < 0.2 for point in years.points)
