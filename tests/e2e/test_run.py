import hashlib
import ipaddress
import json
import re
import shutil
import signal
from unittest.mock import Mock

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from hct.bundle import Bundle
from hct.cohort.parsing import parse_patients
from job.cli.main import main
from job.errors import StorageError
from job.store import publishing
from job.tables import read_table
from tests import runs
from tests.messages import mentions

MEMBERS = ["mlp", "event", "timing"]


def read_json(path):
    return json.loads(path.read_text())


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def assert_same_predictions(run, other):
    assert (run / "submission.csv").read_bytes() == (other / "submission.csv").read_bytes()
    frames = [pd.read_parquet(folder / "oof.parquet") for folder in (run, other)]
    pd.testing.assert_frame_equal(*frames, check_exact=True)


@pytest.fixture
def again(start, tiny, tmp_path):
    """Start the tiny run, with `tmp_path` as its output."""
    return lambda *more, **variables: start(
        "run", "--local", "--config", tiny / "tiny.toml", "--output", tmp_path, *more, **variables
    )


@pytest.fixture
def again_here(tiny, tmp_path):
    """The same in this process, which has the libraries loaded. Gives what it printed."""
    words = ["run", "--local", "--config", tiny / "tiny.toml", "--output", tmp_path]
    return lambda *more, code=0: runs.job(*words, *more, code=code)


@pytest.fixture
def copied(tiny_run, tmp_path):
    return shutil.copytree(tiny_run[1], tmp_path / tiny_run[1].name)


@pytest.fixture(scope="module")
def stopped(tiny, tmp_path_factory):
    """The folder of the tiny run, which failed after its last fit was stored."""
    output = tmp_path_factory.mktemp("stopped")
    fault = StorageError("The disk is full.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publishing, "publish", Mock(side_effect=fault))
        result = CliRunner().invoke(main, ["run", "--local", f"--config={tiny / 'tiny.toml'}", f"--output={output}"])
    assert str(fault) in result.output
    [run] = output.iterdir()
    return run


@pytest.fixture
def unfinished(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / stopped.name)


def test_outputs(tiny, tiny_run):
    job, run = tiny_run
    assert {path.name for path in run.iterdir()} == {
        *("submission.csv", "oof.parquet", "predictions.parquet", "scores.json", "report.html"),
        *("model", "tables", "fits", "gate.json", "manifest.json", "patients.parquet", "summary.txt"),
    }
    assert [path.name for path in (run / "fits").iterdir()] == ["plan.json"]
    submission, oof = pd.read_csv(run / "submission.csv"), pd.read_parquet(run / "oof.parquet")
    assert list(submission) == ["ID", "prediction"]
    assert list(submission.ID) == list(pd.read_csv(tiny / "test.csv").ID)
    assert np.isfinite(submission.prediction).all()
    columns = ["prediction", *MEMBERS, "event_free_6", "event_free_12", "event_free_24", "caution"]
    assert list(oof) == ["ID", "fold", *columns]
    assert list(pd.read_parquet(run / "predictions.parquet")) == ["ID", *columns]
    scores = read_json(run / "scores.json")
    assert {"score", "concordance", "groups", "members"} <= scores.keys()
    assert all(text in job.out for text in (f"{scores['score']:.4f}", (run / "summary.txt").read_text(), str(run)))


def test_manifest(tiny, tiny_run):
    run = tiny_run[1]
    manifest = read_json(run / "manifest.json")
    published = [path for path in snapshot(run) if path.parent.name != "fits" and path.name != "manifest.json"]
    assert manifest["files"] == {
        str(path.relative_to(run)): hashlib.sha256(path.read_bytes()).hexdigest() for path in published
    }
    assert manifest["input_hashes"]["train"] == hashlib.sha256((tiny / "train.csv").read_bytes()).hexdigest()
    assert manifest["fits"] == {"trained": 9, "reused": 0}
    assert [(fit["member"], fit["fold"], fit["device"]) for fit in manifest["fit_records"]] == [
        (member, fold, "cpu") for member in MEMBERS for fold in range(3)
    ]
    assert 0 < manifest["timing"]["busy_share"] <= 1


def test_the_log_holds_no_library_noise(tiny_run):
    lines = tiny_run[0].log.splitlines()
    own = re.compile(
        rf"Run |9 fits|Combining|{'|'.join(MEMBERS)}|Warning: \d+ of 40 patients|  \d+: \w+ has a category"
    )
    assert [line for line in lines if not own.match(line)] == []
    assert "9/9 fits" in tiny_run[0].log and len(lines + tiny_run[0].out.splitlines()) < 25


def test_a_local_run_stays_local_and_leaves_nothing(tiny_run):
    job = tiny_run[0]
    addresses = [ipaddress.ip_address(address.removeprefix("::ffff:")) for address in job.addresses]
    assert job.listeners and all(address.is_loopback for address in addresses), addresses
    assert job.processes() == []
    assert [path for name in ("home", "tmp", "cwd") for path in (job.folder / name).iterdir()] == []


def test_the_reloaded_bundle_reproduces_the_submission(tiny, tiny_run):
    run = tiny_run[1]
    bundle = Bundle.load(lambda name: (run / "model" / name).read_bytes())
    predicted = bundle.answer(parse_patients(read_table(str(tiny / "test.csv")), bundle.study)).submission()
    np.testing.assert_allclose(predicted.prediction, pd.read_csv(run / "submission.csv").prediction, rtol=0, atol=1e-6)


def test_one_worker_gives_the_same_though_its_actor_is_killed(tiny_run, again, tmp_path):
    job = again("--workers", 1, "--log-format", "json")

    def fitting():
        children = psutil.Process(job.process.pid).children(recursive=True)
        return [child for child in children if child.name().startswith("ray::Trainer.f")]

    job.watch(fitting)
    fitting()[0].kill()
    job.finish()
    run = tmp_path / tiny_run[1].name
    assert_same_predictions(run, tiny_run[1])
    manifest = read_json(run / "manifest.json")
    assert manifest["timing"]["actors"] == 1
    assert sorted(fit["attempts"] for fit in manifest["fit_records"]) == [1] * 8 + [2]
    events = [json.loads(line).get("event") for line in (job.log + job.out).splitlines()]
    assert (events.count("fit"), events.count("latest"), events[-1]) == (9, 1, "result")


def test_resuming_trains_only_what_is_missing_or_damaged(tiny_run, again_here, unfinished):
    (unfinished / "fits/timing-r0-f0.fit").unlink()
    damaged = unfinished / "fits/timing-r0-f1.fit"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert mentions(again_here(), damaged.name, "damaged")
    assert read_json(unfinished / "manifest.json")["fits"] == {"trained": 2, "reused": 7}
    assert_same_predictions(unfinished, tiny_run[1])


def test_stored_fits_need_no_ray_and_a_low_score_is_not_latest(tiny_run, again, unfinished, tmp_path):
    job = again("--min-score", 0.99).finish(3)
    assert not job.listeners
    assert read_json(unfinished / "manifest.json")["fits"] == {"trained": 0, "reused": 9}
    assert not (tmp_path / "latest.json").exists()
    assert_same_predictions(unfinished, tiny_run[1])


def test_a_complete_run_is_never_touched(tiny_run, again, again_here, copied, tmp_path):
    before = snapshot(copied)
    again_here("--min-score", 0.99, code=3)
    assert "differ in: seed" in again_here("--run-id", copied.name, "--seed", 1, code=2)
    job = again().finish()
    assert "already complete" in job.log
    assert not job.listeners
    assert job.out == tiny_run[0].out.replace(str(tiny_run[1]), str(copied))
    assert snapshot(copied) == before
    assert read_json(tmp_path / "latest.json") == {"run_id": copied.name}
    status = runs.job("status", "--run", tmp_path)
    assert all(text in status for text in (*MEMBERS, *job.out.splitlines()))
    assert mentions(status, copied.name, "latest", "UTC")


@pytest.mark.parametrize(
    ("number", "after"),
    [(signal.SIGINT, " left."), (signal.SIGTERM, "fits to train"), (signal.SIGHUP, "fits to train")],
)
def test_a_signal_leaves_no_process(start, tiny, tmp_path, number, after):
    config = tmp_path / "trees.toml"  # a network's library takes long to load
    config.write_text((tiny / "tiny.toml").read_text().replace("[members.mlp]", "[members.mlp]\nenabled = false"))
    job = start("run", "--local", "--config", config, "--output", tmp_path, "--repeats", 100, "--workers", 2)
    job.until_logged(after)
    job.watch(lambda: job.listeners)  # for the second case, Ray is in the middle of starting
    job.process.send_signal(number)
    job.finish(128 + number)
    assert mentions(job.log, number.name, "same command")
    assert job.processes() == [] and not list((job.folder / "tmp").iterdir())
    assert len(list(tmp_path.glob("*/fits/*.fit"))) >= job.log.count(" left.")
    assert not list(tmp_path.glob("*/manifest.json"))


def test_ctrl_c_during_the_imports_prints_no_traceback(again):
    job = again()
    job.watch(lambda: "pydantic_core" in str(psutil.Process(job.process.pid).memory_maps()))
    job.process.send_signal(signal.SIGINT)
    assert job.process.wait() in (-signal.SIGINT, 128 + signal.SIGINT) and "Traceback" not in job.log


def test_a_member_that_diverges_fails_the_run_by_name(start, tiny, tmp_path):
    config = tmp_path / "wild.toml"
    config.write_text(
        'preset = "mlp"\nmembers.mlp.enabled = false\n'
        '[members.wild]\nlearner = "mlp"\ntarget = "log_rank"\ndevice = "cpu"\nparams.rates = [1e30, 1e30]'
    )
    job = start(
        "run", "--local", "--train", tiny / "train.csv", "--config", config, "--output", tmp_path, "--workers", 1
    )
    assert mentions(job.finish(1).log, "Error:", "wild", "fold")
    assert job.processes() == []
    assert not list(tmp_path.glob("*/manifest.json"))


def test_a_gpu_that_is_not_there(again):
    assert mentions(again("--device", "gpu", CUDA_VISIBLE_DEVICES="").finish(2).log, "GPU", "--device", "event", "mlp")
