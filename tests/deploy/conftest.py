import shutil
import tempfile
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest
import tomli_w

from bench.browser import new_tab
from hct.synthetic import synthetic_table
from tests.deploy.kubernetes import build, only
from tests.deploy.servers import Cluster, Minio
from tests.deploy.trial import FOLDS, MEMBERS, REPEATS, Trial, manifest_command


@pytest.fixture(scope="session")
def shipped_settings():
    return only(build("base"), "ConfigMap")["data"]["hct.toml"]


@pytest.fixture(scope="session")
def minio(tmp_path_factory, shipped_settings):
    """Holds the tables that the manifests' settings name."""
    server = Minio(tmp_path_factory.mktemp("minio"))
    try:
        server.start()
        server.fs.mkdir("hct")
        settings = tomllib.loads(shipped_settings)
        test = synthetic_table(40, seed=2, first_id=1000).drop(columns=["efs", "efs_time"])
        server.fs.pipe_file(settings["train"], synthetic_table(500, seed=1).to_csv(index=False).encode())
        server.fs.pipe_file(settings["test"], test.to_csv(index=False).encode())
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="session")
def config(tmp_path_factory, shipped_settings):
    """The manifests' settings, with two tiny members in place of the preset's."""
    settings = tomllib.loads(shipped_settings)
    preset = tomllib.loads((files("hct.presets") / f"{settings['preset']}.toml").read_text())
    members = {name: {"enabled": False} for name in preset["members"]} | MEMBERS
    path = tmp_path_factory.mktemp("settings") / "hct.toml"
    path.write_text(tomli_w.dumps(settings | {"folds": FOLDS, "repeats": REPEATS, "members": members}))
    return path


@pytest.fixture(scope="session")
def reference(tmp_path_factory, minio, config):
    """An undisturbed run with --local, by the command line of the base CronJob."""
    command, env = manifest_command("base", config)
    assert "--local" in command
    with Trial(tmp_path_factory.mktemp("reference"), minio, config) as trial:
        trial.log = trial.run(*command, **env, HCT_CONFIG=None)
    return trial


@pytest.fixture(scope="session")
def cluster(minio):
    """A head and a worker with one CPU each."""
    # A short path, since Ray keeps Unix sockets below it.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = Cluster(Path(folder))
        with cluster.head(minio.credentials), cluster.worker():
            yield cluster


@pytest.fixture(scope="module")
def tab():
    if shutil.which("chromium") is None:
        pytest.skip("chromium is not on PATH")
    with new_tab() as tab:
        yield tab


@pytest.fixture
def trial(tmp_path, minio, config):
    with Trial(tmp_path, minio, config) as trial:
        yield trial
