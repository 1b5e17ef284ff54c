"""Damage to the table of measurements alone. Each export is judged against a stored run."""

import numpy as np
import pandas as pd
import pytest

from tests.job.gate.test_history import judged
from tests.reports import MARKUP
from tests.runs import FEATURES, measurements, patients, stored_run

KNOWN, RESULTS = patients(1_500, 0), measurements(1_500, 0)
LIVED_ON = KNOWN.ID[KNOWN.intxsurv > 45].to_numpy()
SWAPPED = RESULTS.assign(ID=RESULTS.ID.replace(dict(zip(LIVED_ON, np.roll(LIVED_ON, 1), strict=True))))
DAMAGED = {
    "another unit": RESULTS.assign(albumin=RESULTS.albumin / 10),
    "half of the rows lost": RESULTS[::2],
    "the later results lost": RESULTS[RESULTS.time < 2.5],
    "a value lost": RESULTS.drop(columns="ldh"),
    "the survivors' IDs swapped": SWAPPED,
    "the times halved": RESULTS.assign(time=RESULTS.time / 2),
    "the later results in other rows": RESULTS.assign(ldh=RESULTS.ldh.mask(RESULTS.time > 2, np.roll(RESULTS.ldh, 40))),
}
NEEDS_IDS = ("a value lost", "the survivors' IDs swapped", "the times halved", "the later results in other rows")


@pytest.fixture
def reasons(tmp_path):
    def of(results, table=KNOWN, shift=0):
        results.assign(ID=results.ID + shift).to_csv(tmp_path / "results.csv", index=False)
        study = {"outcome": "all", "landmarks": "100d", "measurements": str(tmp_path / "results.csv")}
        return judged(stored_run("measured"), table.assign(ID=table.ID + shift), tmp_path, features=FEATURES, **study)

    return of


@pytest.mark.parametrize("case", DAMAGED)
def test_it_is_held(reasons, case):
    assert reasons(DAMAGED[case])
    assert case in NEEDS_IDS or reasons(DAMAGED[case], shift=9_000_000)


def test_more_patients_and_another_order_of_rows_pass(reasons):
    table, results = pd.concat([KNOWN, patients(300, 1)]), pd.concat([RESULTS, measurements(300, 1)])
    assert not reasons(results[::-1], table)
    assert not reasons(RESULTS, shift=9_000_000)


def test_a_new_label_and_times_rounded_to_two_decimals_pass(reasons):
    added = measurements(300, 1)
    added[MARKUP] = added[MARKUP].mask(added.ID % 10 == 0, "low")
    assert not reasons(pd.concat([RESULTS, added]).round({"time": 2}), pd.concat([KNOWN, patients(300, 1)]))
