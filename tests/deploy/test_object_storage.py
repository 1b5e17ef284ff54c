"""Publishing, promoting and pruning on MinIO, full disks, and mistakes about storage."""

import itertools
import json
import shlex
import signal
import sys

import pandas as pd
import pytest
import tomli_w

from hct.errors import InputError
from job.store.destinations import check_output
from tests.deploy.trial import DRIVER, FITS, RUN_ID
from tests.job.nights import DAMAGED, FIRST, GROWN, SETTINGS
from tests.job.store import folders
from tests.job.store.folders import BAD
from tests.messages import mentions

RUN = ("run", "--local")


def test_the_driver_is_killed_at_each_step_of_publishing(trial, reference):
    """One command, killed again and again, each time a step later. Only the first attempt trains."""
    outputs = list(reference.manifest()["files"])
    steps = [
        ("create_bytes:outputs.zip", False),
        (f"create_bytes:{outputs[-1]}", False),
        ("create_bytes:manifest.json", False),
        ("create_bytes:000001.json", True),
        ("write_bytes:latest.json", True),
    ]
    for step, complete in steps:
        log = trial.run(*DRIVER, *RUN, code=-signal.SIGKILL, TRIAL_KILL=step)
        assert ("s on cpu" in log) == (step == steps[0][0]), step
        assert trial.latest() is None, step
        assert len(trial.stored_fits()) == FITS, step
        assert trial.fs.exists(f"{trial.url}/manifest.json") == complete, step
        if complete:
            trial.manifest()

    trial.run("hct-job", *RUN)
    assert trial.assert_same_as(reference)["fits"] == {"trained": 0, "reused": FITS}
    assert [path.rpartition("/")[2] for path in trial.fs.find(f"{trial.url}/fits")] == ["plan.json"]


def test_nights_in_a_row(trial):
    config = trial.folder / "nights.toml"
    config.write_text(tomli_w.dumps(SETTINGS | {"train": "s3://hct/data/tonight.csv"}))

    def night(table, code=0):
        trial.fs.pipe_file("hct/data/tonight.csv", table.to_csv(index=False).encode())
        trial.run("hct-job", *RUN, code=code, HCT_CONFIG=config, HCT_RUN_ID=None)
        return trial.latest()

    first, second = night(FIRST), night(GROWN)
    assert first != second
    held = ["18% of the rows lost", "two codes swapped", "late deaths lost"]
    assert {night(DAMAGED[fault][0], code=3) for fault in held} == {second}
    config.write_text(tomli_w.dumps(SETTINGS))
    assert mentions(trial.run("hct-job", *RUN, "--demo", HCT_CONFIG=config), "latest", "synthetic", "real")
    assert trial.latest() == second

    config.write_text(tomli_w.dumps(SETTINGS | {"train": "s3://hct/data/tonight.csv"}))
    trial.run("hct-job", "promote", "--run", f"{trial.output}/{first}")
    assert night(GROWN) == first
    prune = ("prune", "--output", trial.output, "--keep=1")
    trial.run(*DRIVER, *prune, code=-signal.SIGKILL, TRIAL_KILL="remove:/scores.json")
    # One run is half deleted: it has lost its plan of fits, and keeps the manifest by which the next prune finds it.
    assert len(trial.fs.glob(f"{trial.output}/*/manifest.json")) == 1 + len(trial.fs.glob(f"{trial.output}/*/fits/*"))
    trial.run("hct-job", *prune)
    left = {path.rpartition("/")[2] for path in trial.fs.ls(trial.output)}
    assert left == {first, second, RUN_ID, "latest.json", "_decisions"}  # RUN_ID is the demo, which is the newest


def test_no_file_is_lost_in_a_bucket(trial, minio, monkeypatch):
    for name, value in minio.credentials.items():
        monkeypatch.setenv(name, value)
    for name, reasons in {"a": (), "b": (), "x": BAD, "y": BAD, "z": BAD, "c": ()}.items():
        folders.night(trial.output, name, reasons=reasons)
    assert folders.pruned(trial.output, keep=3) == ["x"]

    trial.fs.pipe_file(f"{trial.output}/paper/scores.json", b"mine")
    with pytest.raises(InputError, match="holds files"):
        folders.start(trial.output, "paper")
    for path in ("latest.json", "_decisions/000001.json", "a/scores.json"):
        with pytest.raises(InputError, match="--output"):
            check_output(f"{trial.output}/{path}", ["new.csv"], (".json",))

    trial.fs.rm(f"{trial.output}/c/oof.parquet")
    with pytest.raises(InputError, match="Nothing is pruned"):
        folders.pruned(trial.output)
    assert "cannot be read" in trial.run("hct-job", "status", "--run", trial.output, code=2)


def test_many_promotions_at_once_lose_no_decision(trial, reference):
    names = ["a", "b", "c", "d"]
    for name, file in itertools.product(names, ["manifest.json", *reference.manifest()["files"]]):
        trial.fs.cp_file(f"{reference.url}/{file}", f"{trial.output}/{name}/{file}")
    for process in [trial.start("hct-job", "promote", "--run", f"{trial.output}/{name}") for name in names]:
        process.finish()
    paths = sorted(trial.fs.glob(f"{trial.output}/_decisions/*.json"))
    promoted = [json.loads(trial.fs.cat_file(path))["run"]["run_id"] for path in paths]
    assert (sorted(promoted), trial.latest()) == (names, promoted[-1])


@pytest.mark.parametrize("stage", ["fitting", "publishing"])
def test_the_output_disk_is_full(trial, cluster, reference, stage):
    before, disk, after = (trial.folder / name for name in ("before", "disk", "after"))
    trial.fs.get(reference.url, str(before / "earlier"), recursive=True)
    (before / "latest.json").write_text(json.dumps({"run_id": "earlier"}))
    if stage == "publishing":
        trial.run(*DRIVER, *RUN, f"--output={before}", code=-signal.SIGKILL, TRIAL_KILL="create_bytes:outputs.zip")
    disk.mkdir()
    # A small file system of the trial's own. Three pages stay free: enough to check write access, and no more.
    script = f"""
        mount -t tmpfs -o size=16m tmpfs disk
        cp -r before/. disk
        head -c 12288 /dev/zero > disk/room; cat /dev/zero > disk/filler 2> /dev/null || rm disk/room
        trap 'rm disk/filler; cp -r disk after' EXIT
        {shlex.join(["hct-job", "run", f"--output={disk}"])}
    """
    log = trial.run("unshare", "--map-root-user", "--mount", "sh", "-ec", script, code=1, **cluster.driver_env)

    assert mentions(log, "disk", "full")
    assert (".fit: no space left" in log) == (stage == "fitting")
    assert (after / "latest.json").read_bytes() == (before / "latest.json").read_bytes()
    assert not (after / RUN_ID / "manifest.json").exists()
    assert not list(after.rglob("*.part"))


@pytest.mark.parametrize(
    ("env", "facts"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, ("credentials", "may access")),
        ({"AWS_ACCESS_KEY_ID": "wrong-secret"}, ("credentials", "may access")),
        ({"AWS_SESSION_TOKEN": "wrong-secret"}, ("credentials", "may access")),  # MinIO gives a bare 403, as for a key
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, ("credentials",)),
        ({"HCT_TRAIN": "s3://absent/train.csv"}, ("s3://absent/train.csv", "bucket", "not exist")),
        ({"HCT_OUTPUT": "s3://absent/runs"}, ("s3://absent/runs", "bucket", "not exist")),
    ],
)
def test_a_wrong_key_or_bucket_is_named_at_once(trial, env, facts):
    [line] = trial.run("hct-job", *RUN, code=2, **env).splitlines()  # so nothing was retried, and nothing trained
    assert mentions(line, *facts)
    assert "wrong-secret" not in line
    assert not trial.fs.exists(trial.output)
    assert not trial.fs.exists("absent")


@pytest.mark.parametrize(("extra", "driver"), [("gs", "gcsfs"), ("az", "adlfs")])
def test_a_missing_extra_is_named(trial, extra, driver):
    without = f"import sys; sys.modules[{driver!r}] = None; from job.cli.main import main; main()"
    assert f"hct-job[{extra}]" in trial.run(sys.executable, "-c", without, *RUN, f"--train={extra}://hct/x.csv", code=2)


def test_predict_reads_and_writes_the_bucket(trial, reference):
    output = f"{trial.url}/new.parquet"
    trial.run("hct-job", "predict", "--run", reference.output, "--input=s3://hct/data/test.csv", "--output", output)
    pd.testing.assert_frame_equal(trial.table("new.parquet"), reference.table("predictions.parquet"), atol=1e-6)
