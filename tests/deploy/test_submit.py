"""Jobs sent to a two-node cluster, reading from and writing to MinIO."""

import json
import signal
import tomllib

import pytest
import tomli_w

from tests.deploy.processes import free_port, wait_for
from tests.deploy.servers import TOKEN
from tests.deploy.trial import FITS, assert_no_secret, manifest_command
from tests.messages import mentions

SUBMITTER = {"RAY_AUTH_TOKEN": TOKEN, "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture
def submit(cluster):
    return ("hct-job", "submit", "--address", cluster.jobs_url)


@pytest.fixture
def gpu_only(trial, config):
    """Options for a run that cannot start without a GPU."""
    settings = tomllib.loads(config.read_text())
    del settings["members"]["cpu_only"]
    (trial.folder / "gpu.toml").write_text(tomli_w.dumps(settings))
    return ("--config=gpu.toml", "--device=gpu")


def test_the_manifests_settings_are_valid_as_shipped(trial, shipped_settings):
    (trial.folder / "hct.toml").write_text(shipped_settings)
    assert "500" in trial.run("hct-job", "check", HCT_CONFIG="hct.toml", HCT_OUTPUT=None)


def test_the_cronjob_logs_json_lines(reference):
    events = [json.loads(line).get("event") for line in reference.log.splitlines()]
    assert (events.count("fit"), events[-2:]) == (FITS, ["result", "latest"])


def test_ray_job_submit_with_the_rayjobs_entrypoint(trial, cluster, config, reference):
    command, _ = manifest_command("overlays/rayjob", config)
    variables = json.dumps({"env_vars": trial.settings})
    submit = ["ray", "job", "submit", "--address", cluster.jobs_url, "--runtime-env-json", variables]
    trial.run(*submit, "--", *command, **SUBMITTER)
    trial.assert_same_as(reference)


def test_submit_with_the_kuberay_cronjobs_command(trial, cluster, config, reference):
    command, env = manifest_command("overlays/kuberay", config)
    command[command.index("http://hct-ray-head-svc:8265")] = cluster.jobs_url
    # The submitter has the credentials too, so that it could leak them.
    log = trial.run(*command, **env, HCT_CONFIG=None, RAY_AUTH_TOKEN=TOKEN)

    trial.assert_same_as(reference)
    events = [json.loads(line).get("event") for line in log.splitlines()]
    assert (events.count("fit"), events.count("result")) == (FITS, 1)
    jobs = cluster.api("jobs/")
    [job] = [job for job in jobs if trial.output in job["entrypoint"]]
    assert str(config) not in json.dumps(job)  # the head read a copy
    assert_no_secret(json.dumps(jobs).encode(), "the list of jobs")
    for path in trial.fs.find(trial.output):
        assert_no_secret(trial.fs.cat_file(path), path)
    logs = [path for path in (cluster.folder / "ray/session_latest/logs").rglob("*") if path.is_file()]
    assert any(path.name.startswith("job-driver") for path in logs)
    for path in logs:
        assert_no_secret(path.read_bytes(), path)


def test_submit_exits_with_the_jobs_own_code(trial, submit, reference):
    assert "below --min-score" in trial.run(*submit, "--min-score=1", code=3, HCT_OUTPUT=reference.output, **SUBMITTER)
    awkward = "s3://hct/it's $HOME; `no` such.csv"
    assert mentions(trial.run(*submit, code=2, HCT_TRAIN=awkward, **SUBMITTER), awkward, "no such")


def test_no_wait_leaves_the_job_to_run(trial, submit, cluster, reference):
    # RAY_ADDRESS would overrule --address in Ray's own client.
    stray = f"http://127.0.0.1:{free_port()}"
    log = trial.run(*submit, "--no-wait", HCT_OUTPUT=reference.output, RAY_ADDRESS=stray, **SUBMITTER)
    job = log.split()[-1]
    wait_for(lambda: cluster.api(f"jobs/{job}")["end_time"], "the job's end")
    assert cluster.api(f"jobs/{job}")["status"] == "SUCCEEDED"


def test_a_request_that_no_node_meets_ends_after_the_stated_wait(trial, submit, gpu_only):
    log = trial.run(*submit, *gpu_only, "--resource-wait=2", code=1, **SUBMITTER)
    assert mentions(log, "waiting", "2 s")
    assert mentions(log, "--resource-wait", "1.0 GiB", "1 CPU", "0.25 GPU", "may_use_gpu", "2 s")
    assert trial.latest() is None


def test_the_autoscaler_sees_the_request_and_sigterm_stops_the_job(trial, submit, gpu_only, cluster):
    submitter = trial.start(*submit, *gpu_only, **SUBMITTER)
    submitter.wait_for(lambda: mentions(submitter.output, "waiting", "600 s"), "the job asks for a GPU")
    status = ("ray", "status", f"--address={cluster.address}")
    submitter.wait_for(lambda: "'GPU': 0.25" in trial.run(*status, **SUBMITTER), "the request shows as demand")

    submitter.popen.terminate()
    submitter.finish(128 + signal.SIGTERM)
    job = submitter.output.split("Submitted ")[1].split()[0]
    wait_for(lambda: cluster.api(f"jobs/{job}")["end_time"], "the job's end")
    assert cluster.api(f"jobs/{job}")["status"] == "STOPPED"


def test_a_path_that_the_head_lacks_is_named(trial, submit):
    log = trial.run(*submit, "--train=here.csv", code=2, **SUBMITTER)
    assert mentions(log, "Error:", "head", str(trial.folder / "here.csv"), "--train")


@pytest.mark.parametrize("token", ["another-token", None])
def test_a_wrong_or_missing_token_is_named(trial, submit, token):
    log = trial.run(*submit, code=2, RAY_AUTH_TOKEN=token)
    assert "Set RAY_AUTH_TOKEN" in log
    assert "another-token" not in log


def test_a_wrong_address_is_named(trial, minio):
    silent = f"http://127.0.0.1:{free_port()}"
    log = trial.run("hct-job", "submit", "--address", silent, code=1, **SUBMITTER)
    assert mentions(log, silent, "--address")
    # MinIO refuses with the status that Ray gives a wrong token.
    log = trial.run("hct-job", "submit", "--address", minio.url, code=2, **SUBMITTER)
    assert mentions(log, "token", "--address")
