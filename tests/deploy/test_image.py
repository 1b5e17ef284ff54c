"""The real Dockerfile, built and run with buildah, as root.

BASE_ROOTFS names a tar of Debian with Python to build on where no image can be pulled. SANDBOX is a command that the
containers run under. buildah reads STORAGE_DRIVER.
"""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.deploy.processes import ROOT, SANDBOX

IMAGE = "localhost/hct-job"


class Buildah:
    def __init__(self, folder):
        self.command = ["buildah", "--root", folder / "root", "--runroot", folder / "run"]

    def __call__(self, *arguments, under=()):
        done = subprocess.run([*under, *self.command, *arguments], stdout=subprocess.PIPE, text=True, cwd=ROOT)
        assert done.returncode == 0, done.stdout
        return done.stdout.strip()

    def run(self, container, script):
        """Runs `script` as KubeRay's most demanding setting does: in a login shell."""
        shell = ["/bin/bash", "-lec", "--", f"exec 2>&1; {script}"]
        return self("run", "--isolation=chroot", container, "--", *shell, under=SANDBOX)

    @contextmanager
    def container(self, image):
        name = self("from", "--pull-never", image)
        try:
            yield name
        finally:
            self("rm", name)


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    if not shutil.which("buildah"):
        pytest.fail("buildah is not installed")
    folder = tmp_path_factory.mktemp("images")
    buildah = Buildah(folder)
    options = []
    if rootfs := os.environ.get("BASE_ROOTFS"):
        with buildah.container("scratch") as base:
            buildah("add", base, rootfs, "/")
            buildah("config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin", base)
            buildah("commit", base, "localhost/base")
        options += ["--pull-never", "--build-arg=BASE_IMAGE=localhost/base"]
    if certificates := os.environ.get("SSL_CERT_FILE"):
        options += [f"--secret=id=ca,src={certificates}"]
    try:
        buildah("build", "--isolation=chroot", *options, "--file=docker/Dockerfile", f"--tag={IMAGE}", ".")
        yield buildah
    finally:
        buildah("rmi", "--all", "--force")


@pytest.fixture(scope="module")
def container(buildah):
    with buildah.container(IMAGE) as name:
        yield name


@pytest.fixture
def files(buildah, container):
    """The container's files, of which a trial may change only those in /tmp."""
    buildah.run(container, "true")  # makes the mount points that every run needs
    root = Path(buildah("mount", container))

    def listing():
        # buildah makes and removes a mount point in /run for every command. What /run holds is still listed.
        find = ["find", root, "-path", root / "tmp", "-prune", "-o", "!", "-path", root / "run", "-printf", "%P %T@\n"]
        return set(subprocess.check_output(find, text=True).splitlines())

    before = listing()
    yield root
    assert listing() ^ before == set()


def test_the_demo_runs_as_a_non_root_user_and_writes_only_to_tmp(buildah, container, files):
    log = buildah.run(container, "hct-job run --local --demo --output /tmp/demo")

    assert "Permission denied" not in log
    run = files / "tmp/demo" / json.loads((files / "tmp/demo/latest.json").read_text())["run_id"]
    assert (run / "submission.csv").stat().st_uid == 10001
    assert json.loads((run / "scores.json").read_text())["concordance"] > 0.56  # the true risks reach 0.60
    # Kubernetes can enforce runAsNonRoot only on a numeric user.
    assert json.loads(buildah("inspect", "--type=image", IMAGE))["OCIv1"]["config"]["User"] == "10001:10001"


def test_it_serves_as_head_worker_and_submitter(buildah, container, files):
    script = """
        export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=made-up RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
        trap 'kill $(jobs -p); wait' EXIT
        ray start --block --head --node-ip-address=127.0.0.2 --port=26379 --dashboard-port=28265 --num-cpus=0 &
        timeout 300 bash -c 'until wget -qO- http://127.0.0.1:28265/api/gcs_healthz; do sleep 1; done'
        ray health-check --address=127.0.0.2:26379
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1 ray start --block --address=127.0.0.2:26379 --node-ip-address=127.0.0.3 \
            --num-cpus=1 --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0 &
        hct-job submit --address http://127.0.0.1:28265 --demo --preset mlp --folds 2 --repeats 1 --output /tmp/sent
    """
    buildah.run(container, script)
    assert (files / "tmp/sent/latest.json").exists()


def test_it_holds_the_pinned_versions(buildah, container):
    listing = "import importlib.metadata as m; [print(f'{d.name}=={d.version}') for d in m.distributions()]"
    installed = buildah.run(container, shlex.join(["python", "-c", listing])).lower().replace("_", "-").split()
    pinned = {line.split()[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    assert {package.split("==")[0] for package in installed if package not in pinned} == {"hct-job"}
    assert not [package for package in installed if package.startswith("nvidia")]
