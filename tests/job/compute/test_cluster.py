"""A real private Ray. These fail if Ray changes one of the internals that `job.compute.cluster` replaces."""

import signal
from pathlib import Path

import psutil
import pytest
import ray

from job.compute import cluster


def test_a_local_session_starts_and_opens_only_what_fits_need(monkeypatch):
    # Ray is imported already, with clusters enabled. It must not look for the machine's public address.
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr("ray._private.services.node_ip_address_from_perspective", lambda *_: pytest.fail("it looked"))
    before, handler = set(psutil.Process().children(recursive=True)), signal.getsignal(signal.SIGTERM)

    with cluster.connect(local=True, most_cpus=1):
        started = set(psutil.Process().children(recursive=True)) - before
        scripts = {Path(word).name for process in started for word in process.cmdline()[:4]}
        [raylet] = [process.cmdline() for process in started if process.name() == "raylet"]
        [agent] = [word for word in raylet if word.startswith("--dashboard_agent_command=")]
        sockets = [socket for process in started for socket in process.net_connections()]
        assert signal.getsignal(signal.SIGTERM) is handler
        assert ray.cluster_resources()["CPU"] == 1

    assert "gcs_server" in scripts and not scripts & {"dashboard.py", "monitor.py", "log_monitor.py"}
    assert "--minimal" in agent.split()
    assert {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets} == {"127.0.0.1"}
    assert not [process for process in started if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]
