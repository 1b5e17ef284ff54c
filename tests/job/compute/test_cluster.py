"""A real private Ray. These fail if Ray changes one of the internals that `job.compute.cluster` replaces."""

import os
import signal
from pathlib import Path

import psutil
import pytest
import ray

from hct.errors import InputError
from job.compute import cluster
from job.config.settings import Settings


def test_a_local_session_starts_and_opens_only_what_fits_need(monkeypatch):
    # Ray is imported already, with clusters enabled. It must not look for the machine's public address.
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr("ray._private.services.node_ip_address_from_perspective", lambda *_: pytest.fail("it looked"))
    before, handler = set(psutil.Process().children(recursive=True)), signal.getsignal(signal.SIGTERM)

    with cluster.connect(local=True, most_cpus=1):
        started = set(psutil.Process().children(recursive=True)) - before
        scripts = {Path(word).name for process in started for word in process.cmdline()[:4]}
        idle = [process for process in started if process.cmdline()[1:3] == ["-I", "-S"]]
        sockets = [socket for process in started for socket in process.net_connections()]
        assert signal.getsignal(signal.SIGTERM) is handler
        assert ray.cluster_resources()["CPU"] == 1
        homes = {process.environ()["HOME"] for process in started if process.name() in ("raylet", "gcs_server")}
        assert homes == {os.environ["RAY_TMPDIR"]} != {os.environ.get("HOME")}

    assert "gcs_server" in scripts and not scripts & {"dashboard.py", "monitor.py", "log_monitor.py"}
    assert len(idle) == 2  # in place of the node's agents
    assert {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets} == {"127.0.0.1"}
    assert not [process for process in started if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("flags", "size"),
    [({"local": True}, 100_000), ({"local": False}, 10**9), ({"local": True, "workers": 1}, 10**9)],
    ids=["small", "on a cluster", "few workers"],
)
def test_no_head_start_where_it_might_not_be_used(flags, size):
    with cluster.HeadStart() as head_start:
        head_start.begin(Settings(**flags), size)
        assert not head_start.has_begun


def test_a_table_that_is_refused_while_ray_starts_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(cluster, "cpu_count", lambda: 1)
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(InputError), cluster.HeadStart() as head_start:
        head_start.begin(Settings(local=True), cluster.LARGE_TABLE)
        folder = Path(os.environ["RAY_TMPDIR"])
        raise InputError("A bad table.")
    left = set(psutil.Process().children(recursive=True)) - before
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
    assert not (ray.is_initialized() or folder.exists() or head_start.has_begun)
