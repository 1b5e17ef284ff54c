"""The job on Azure's and on Google's storage, through their emulators."""

import os
import signal
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.deploy.servers import azurite, fake_gcs
from tests.deploy.trial import DRIVER, FITS, RUN_ID, Trial
from tests.messages import mentions

RUN = ("run", "--local")
NO_GCS = pytest.mark.skipif("FAKE_GCS_SERVER" not in os.environ, reason="FAKE_GCS_SERVER is not set")


@pytest.fixture(scope="module", params=["az", pytest.param("gs", marks=NO_GCS)])
def cloud(request, tmp_path_factory, minio):
    """Holds the same tables as MinIO."""
    serve = azurite if request.param == "az" else fake_gcs
    with serve(tmp_path_factory.mktemp(request.param)) as (credentials, fs):
        fs.mkdir("hct")
        for name in ("train", "test"):
            fs.pipe_file(f"hct/data/{name}.csv", minio.fs.cat_file(f"hct/data/{name}.csv"))
            credentials[f"HCT_{name.upper()}"] = f"{request.param}://hct/data/{name}.csv"
        yield SimpleNamespace(scheme=request.param, fs=fs, credentials=credentials)


@pytest.fixture
def trial(tmp_path, cloud, config):
    with Trial(tmp_path, cloud, config) as trial:
        trial.output = trial.env["HCT_OUTPUT"] = f"{cloud.scheme}://hct/{tmp_path.name}"
        trial.url = f"{trial.output}/{RUN_ID}"
        yield trial


def test_a_run_resumes_predicts_and_is_pruned(trial, cloud, reference):
    trial.run(*DRIVER, *RUN, code=-signal.SIGKILL, TRIAL_KILL="create_bytes:outputs.zip")
    trial.fs.rm_file(min(trial.stored_fits()))
    trial.run("hct-job", *RUN)
    assert trial.assert_same_as(reference)["fits"] == {"trained": 1, "reused": FITS - 1}
    assert not trial.stored_fits()

    source, output = cloud.credentials["HCT_TEST"], f"{trial.url}/new.parquet"
    trial.run("hct-job", "predict", "--run", trial.output, "--input", source, "--output", output)
    pd.testing.assert_frame_equal(trial.table("new.parquet"), reference.table("predictions.parquet"), atol=1e-6)

    assert "passed the checks" in trial.run("hct-job", *RUN, "--run-id=next", "--repeats=1", "--keep=1")
    assert trial.latest() == "next" and trial.fs.exists(f"{trial.url}/manifest.json")  # the one before it is spared
    trial.run("hct-job", *RUN, "--run-id=third", "--repeats=1", "--seed=1", "--keep=1")
    assert [path.rpartition("/")[2] for path in trial.fs.find(trial.url)] == ["new.parquet"]


def test_two_copies_at_once_leave_one_result(trial, reference):
    for copy in [trial.start("hct-job", *RUN) for _ in range(2)]:
        copy.finish()
    trial.assert_same_as(reference)
    assert len(trial.fs.glob(f"{trial.output}/_decisions/*.json")) == 1
    assert not trial.stored_fits()


@pytest.mark.parametrize("setting", ["train", "output"])
def test_a_missing_container_is_named_at_once(trial, cloud, setting):
    [line] = trial.run("hct-job", *RUN, f"--{setting}={cloud.scheme}://absent/x", code=2).splitlines()
    assert mentions(line, "absent", "container" if cloud.scheme == "az" else "bucket", "not exist")
