"""Which nodes of a real cluster train, and which are passed over or refused."""

from tests.deploy.kubernetes import build, only
from tests.deploy.trial import DRIVER
from tests.messages import mentions


def test_the_shipped_gpu_worker_trains_only_when_asked_for(trial, cluster, reference):
    groups = only(build("cluster"), "RayCluster")["spec"]["workerGroupSpecs"]
    [labels] = [group["labels"] for group in groups if group["groupName"] == "gpu"]
    label = ",".join(f"{key}={value}" for key, value in labels.items())
    cpu_nodes = set(cluster.nodes("ALIVE").values())
    gate = trial.folder / "gate"
    gate.mkdir()

    # A logical GPU: Ray grants it, and XGBoost then finds that it is not real.
    with cluster.worker("--num-gpus=1", f"--labels={label}"):
        driver = trial.start(*DRIVER, "run", TRIAL_GATE=gate, **cluster.driver_env)
        driver.wait_for(lambda: {path.name.split(".")[0] for path in gate.iterdir()} >= cpu_nodes, "all CPUs are busy")
        (gate / "open").touch()
        driver.finish()
        options = ["--device=gpu", "--run-id=insisting", "--workers=1"]  # GPU actors come first
        insisting = trial.run("hct-job", "run", *options, code=1, **cluster.driver_env)

    fits = trial.assert_same_as(reference)["fit_records"]
    assert {(fit["node"], fit["device"]) for fit in fits} == {(node, "cpu") for node in cpu_nodes}
    assert "may_use_gpu" in insisting and "asks for a GPU" in insisting


def test_a_worker_of_another_version_is_refused(trial, cluster, monkeypatch):
    old = trial.folder / "old"  # a release that has none of today's modules
    for name in ("hct", "job", "hct_job-0.1.0.dist-info"):
        (old / name).mkdir(parents=True)
    (old / "hct/__init__.py").touch()
    (old / "job/__init__.py").touch()
    (old / "hct_job-0.1.0.dist-info/METADATA").write_text("Name: hct-job\nVersion: 0.1.0\n")
    monkeypatch.setitem(cluster.env, "PYTHONPATH", str(old))

    with cluster.worker() as node:
        # The gate keeps the other nodes from finishing the run first.
        log = trial.run(*DRIVER, "run", code=2, TRIAL_GATE=trial.folder, **cluster.driver_env)

    assert mentions(log, node[:12], "hct-job 0.1.0")
    assert trial.latest() is None


def test_a_small_local_run_needs_no_actor(reference):
    """So every trial that compares a cluster's run with this one also compares actors with the driver."""
    assert {fit["node"] for fit in reference.manifest()["fit_records"]} == {"driver"}


def test_a_mounted_secret_replaces_the_one_that_the_process_started_with(trial, minio):
    mounted = trial.folder / "secret"
    mounted.mkdir()
    for name, value in minio.credentials.items():
        (mounted / name).write_text(value)
    trial.run("hct-job", "check", code=2, AWS_SECRET_ACCESS_KEY="revoked")
    trial.run("hct-job", "check", AWS_SECRET_ACCESS_KEY="revoked", HCT_SECRETS_DIR=mounted)
