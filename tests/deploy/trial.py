"""What one trial works with: a folder in the bucket, commands that write to it, and checks on what they left."""

import hashlib
import io
import json
import shlex
import sys
from contextlib import ExitStack

import pandas as pd

from tests.deploy.kubernetes import build, only, pod_templates
from tests.deploy.processes import ROOT, Process, bare_environment
from tests.deploy.servers import KEY, SECRET, TOKEN

FOLDS, REPEATS = 2, 3
MEMBERS = {
    "cpu_only": {"learner": "lightgbm", "target": "event", "params": {"trees": 10, "adapt": False}},
    "may_use_gpu": {"learner": "xgboost", "target": "joint_timing", "params": {"trees": 10, "adapt": False}},
}
FITS = (FOLDS + 1) * REPEATS * len(MEMBERS)  # the default preset also fits each member on all rows
RUN_ID = "trial"
DRIVER = (sys.executable, "-P", ROOT / "tests/deploy/driver.py")


def assert_no_secret(data, where):
    for secret in (KEY, SECRET, TOKEN):
        assert secret.encode() not in data, f"a credential is in {where}"


def manifest_command(overlay, config):
    """The command and the plain variables that an overlay runs the job with, reading `config` in place of its mount."""
    resources = build(overlay)
    if overlay == "overlays/rayjob":
        job = only(resources, "RayJob")["spec"]
        pod, command = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"], shlex.split(job["entrypoint"])
    else:
        [template] = pod_templates(only(resources, "CronJob"))
        pod, command = template["spec"], template["spec"]["containers"][0]["command"]
    [container] = pod["containers"]
    settings = only(resources, "ConfigMap")
    [volume] = [v["name"] for v in pod["volumes"] if v.get("configMap") == {"name": settings["metadata"]["name"]}]
    [mount] = [mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == volume]
    [file] = settings["data"]
    command[command.index(f"{mount}/{file}")] = str(config)
    return command, {
        variable["name"]: variable["value"] for variable in container.get("env", []) if "value" in variable
    }


class Trial(ExitStack):
    def __init__(self, folder, minio, config):
        super().__init__()
        self.folder, self.fs = folder, minio.fs
        self.output = f"s3://hct/{folder.name}"
        self.url = f"{self.output}/{RUN_ID}"
        self.settings = {"HCT_CONFIG": str(config), "HCT_OUTPUT": self.output, "HCT_RUN_ID": RUN_ID}
        self.env = bare_environment(folder / "home") | self.settings | minio.credentials
        self.started = 0

    def start(self, *command, **env):
        """A variable given as None is unset. Every log is searched for credentials when the trial ends."""
        self.started += 1
        env = {name: str(value) for name, value in (self.env | env).items() if value is not None}
        process = Process(command, self.folder / f"{self.started}.log", env)
        self.callback(lambda: assert_no_secret(process.log.read_bytes(), process.log))
        return self.enter_context(process)

    def run(self, *command, code=0, **env):
        output = self.start(*command, **env).finish(code)
        assert "Traceback" not in output, output
        return output

    def read(self, name):
        return self.fs.cat_file(f"{self.url}/{name}")

    def latest(self):
        url = f"{self.output}/latest.json"
        return json.loads(self.fs.cat_file(url))["run_id"] if self.fs.exists(url) else None

    def stored_fits(self):
        return {path: self.fs.cat_file(path) for path in self.fs.glob(f"{self.url}/fits/*.fit")}

    def manifest(self):
        """The manifest, once every file that it lists has been checked against it."""
        manifest = json.loads(self.read("manifest.json"))
        assert {"submission.csv", "oof.parquet", "scores.json"} <= manifest["files"].keys()
        for name, checksum in manifest["files"].items():
            assert hashlib.sha256(self.read(name)).hexdigest() == checksum, name
        return manifest

    def table(self, name):
        return pd.read_parquet(io.BytesIO(self.read(name)))

    def assert_same_as(self, reference):
        """Checks that the run is complete, is the latest and predicts exactly as `reference`. Returns its manifest."""
        manifest = self.manifest()
        assert self.latest() == RUN_ID
        assert len(manifest["fit_records"]) == FITS
        assert self.read("submission.csv") == reference.read("submission.csv")
        for name in ("oof.parquet", "predictions.parquet"):
            pd.testing.assert_frame_equal(self.table(name), reference.table(name), check_exact=True)
        return manifest
