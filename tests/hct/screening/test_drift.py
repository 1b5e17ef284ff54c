import numpy as np
import pytest

from hct.cohort.parsing import Table, parse_cohort, parse_patients
from hct.options import StudyOptions
from hct.screening.drift import DriftCounter, Profile, profile
from hct.synthetic import synthetic_table


@pytest.fixture(scope="module")
def cohort():
    return parse_cohort(Table.from_frame(synthetic_table(2_000, seed=1)), StudyOptions())


def drifted(training, *chunks):
    counter = DriftCounter(profile(training))
    for chunk in chunks:
        counter.add(chunk)
    return {drift.column: drift.distance for drift in counter.drifted()}


def patients_of(frame, cohort):
    return parse_patients(Table.from_frame(frame), cohort.study)


@pytest.mark.parametrize(("trained_on", "rows"), [(2_000, 1), (2_000, 3), (2_000, 30), (2_000, 300), (40, 1_000)])
def test_the_same_population_raises_no_alarm(cohort, trained_on, rows):
    new = patients_of(synthetic_table(rows, seed=rows + 1), cohort)
    assert drifted(cohort.patients.take(slice(trained_on)), new) == {}


def test_other_units_codes_labels_and_blanks_are_found_in_any_chunks(cohort):
    frame = synthetic_table(200, seed=2)
    frame = frame.assign(
        age_at_hct=frame.age_at_hct * 365,
        karnofsky_score=frame.karnofsky_score / 10,
        graft_type="Cord",
        donor_age=np.nan,
    )
    new = patients_of(frame, cohort)
    found = drifted(cohort.patients, new)
    assert set(found) == {"age_at_hct", "karnofsky_score", "graft_type", "donor_age"}
    assert found["graft_type"] == pytest.approx(1)
    assert drifted(cohort.patients, new.take(slice(7)), new.take(slice(7, None))) == found


def test_a_small_shift_is_not_drift_however_certain(cohort):
    frame = synthetic_table(5_000, seed=3)
    assert drifted(cohort.patients, patients_of(frame.assign(age_at_hct=frame.age_at_hct + 3), cohort)) == {}


def test_a_profile_survives_json_and_cannot_link_one_column_to_another(cohort):
    stored = profile(cohort.patients)
    assert Profile.model_validate_json(stored.model_dump_json()) == stored
    shuffled = cohort.patients.take(np.arange(len(cohort)))
    shuffled.features["age_at_hct"] = shuffled.features["age_at_hct"].to_numpy()[::-1]
    assert profile(shuffled) == stored
