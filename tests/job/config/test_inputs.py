import hashlib

import numpy as np
import pandas as pd
import pytest

from hct.errors import InputError
from hct.synthetic import synthetic_table
from job.config.inputs import fetch_files, load_inputs
from job.config.settings import Settings
from job.config.sources import load_settings
from job.store import storage
from tests.messages import naming
from tests.studies import slim


def load(train, test, fold_file, demo):
    settings = Settings(train=train, test=test, fold_file=fold_file, demo=demo)
    return load_inputs(settings, fetch_files(settings))


def test_demo_is_synthetic_and_its_test_patients_are_new():
    settings = load_settings({"demo": True})
    inputs = load_inputs(settings, fetch_files(settings))
    assert (len(inputs.cohort), len(inputs.test), inputs.cohort.synthetic) == (4_000, 1_000, True)
    assert inputs.external is None
    assert not set(inputs.test.ids) & set(inputs.cohort.patients.ids)
    assert len(set(inputs.hashes.values())) == 4  # of the patients, the test patients, and the measurements of each


def test_train_test_and_folds_from_urls(tmp_path):
    train, test = synthetic_table(60, seed=1), synthetic_table(20, seed=2, first_id=60)
    test.loc[0, "efs_time"] = np.nan
    files = {
        "train": train.to_csv(index=False).encode(),
        "test": test.to_parquet(),
        "fold_file": train[["ID"]].assign(fold=train.ID % 3)[::-1].to_csv(index=False, sep=";").encode(),
    }
    urls = [f"memory://{tmp_path.name}/{role}" for role in files]
    for url, data in zip(urls, files.values(), strict=True):
        storage.write_bytes(url, data)
    inputs = load(*urls, False)
    assert inputs.hashes == {role: hashlib.sha256(data).hexdigest() for role, data in files.items()}
    assert inputs.folds.tolist() == (train.ID % 3).tolist()
    assert (len(inputs.test), len(inputs.external), inputs.cohort.synthetic) == (20, 19, False)


@pytest.mark.parametrize(
    ("train", "demo", "facts"),
    [
        (None, False, ("--train", "--demo", "nothing")),
        ("a.csv", True, ("--train", "--demo", "--test")),
        ("absent.csv", False, ("absent.csv", "no such")),
    ],
)
def test_bad_sources(train, demo, facts):
    with pytest.raises(InputError, match=naming(*facts)):
        load(train, None, None, demo)


@pytest.mark.parametrize("dropped", [[], ["ID"]])
def test_training_patients_are_no_outside_validation(tmp_path, caplog, dropped):
    train = slim(synthetic_table(60, seed=1)).drop(columns=dropped)
    new = slim(synthetic_table(20, seed=2)).drop(columns=dropped)  # other patients, under the same IDs
    train.to_csv(tmp_path / "train.csv", index=False)
    pd.concat([train[30:], new]).to_csv(tmp_path / "test.csv", index=False)

    def outside(test):
        return load(str(tmp_path / "train.csv"), str(tmp_path / test), None, False).external

    cohort = outside("test.csv")
    assert cohort.outcomes.time == pytest.approx(new["efs_time"].to_numpy())
    assert "30 patients" in caplog.text
    assert outside("train.csv") is None
