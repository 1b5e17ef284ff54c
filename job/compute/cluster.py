"""The Ray session: a private one on this machine, or the cluster that this process runs in."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from hct.errors import InputError
from job.compute.environment import environment
from job.compute.signals import signals_deferred
from job.errors import ClusterError

# Ray reads these when it is imported.
_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0", "RAY_DISABLE_DOCKER_CPU_WARNING": "1"}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this makes loopback the node's address
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
}
_LONGEST_FOLDER = 40  # bytes; Ray adds about 65, and a Unix socket's path holds 107


@contextmanager
def connect(local: bool, workers: int | None) -> Iterator[None]:
    """A Ray session. A local one has at most `workers` CPUs, and leaves no process or file behind."""
    with (
        environment(**_ALWAYS, **(_LOCAL if local else {})),
        patch("ray._private.utils.set_sigterm_handler"),  # Ray would replace ours
        patch("ray._private.worker.print_to_stdstream"),  # and print its notices into our results
        _private_ray(workers) if local else _cluster(),
    ):
        yield


@contextmanager
def _cluster() -> Iterator[None]:
    import ray

    try:
        try:
            ray.init(address="auto", log_to_driver=False, logging_level=logging.CRITICAL)
        except ray.exceptions.AuthenticationError as error:
            raise InputError("The Ray cluster wants its token. Set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN.") from error
        except ConnectionError as error:
            if address := os.environ.get("RAY_ADDRESS"):
                raise ClusterError(f"The Ray cluster at {address} does not answer.") from error
            raise InputError(
                "No Ray cluster runs here. Add --local to use this machine alone, or use `hct-job submit`."
            ) from error
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private_ray(most_cpus: int | None) -> Iterator[None]:
    short = len(os.fsencode(tempfile.gettempdir())) + len("/ray-12345678") <= _LONGEST_FOLDER
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="ray-", dir=None if short else "/tmp", ignore_cleanup_errors=True)
        )
        stack.enter_context(environment(RAY_AUTH_TOKEN=secrets.token_hex(32)))
        stack.callback(_stop, set(psutil.Process().children(recursive=True)))
        # Only Ray's processes get this HOME: storage credentials are in the real one.
        with environment(HOME=folder):
            _start(folder, most_cpus)
        yield


def _start(folder: str, most_cpus: int | None) -> None:
    import ray
    from ray._private.node import Node
    from ray._private.utils import get_num_cpus

    cpus = int(get_num_cpus())  # within the cgroup's quota; Ray sizes its memory from the cgroup too
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cpus
    (Path(folder) / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata services where it is
    with signals_deferred(), ExitStack() as stack:
        # ray.init has no switch for these three processes, which take seconds to start and serve nothing here.
        for starter in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(patch.object(Node, starter))
        # Without its optional packages, the node's agent opens no HTTP, gRPC or metrics port.
        stack.enter_context(patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()))
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))  # if Ray was imported early
        ray.init(
            address="local",
            num_cpus=max(1, min(cpus, allowed, most_cpus or cpus)),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
            _temp_dir=folder,
        )


def _stop(others: set[psutil.Process]) -> None:
    """End the processes that Ray started, at once: they hold nothing that is worth a graceful exit."""
    import ray
    from ray._private.node import Node

    with signals_deferred():
        started = set(psutil.Process().children(recursive=True)) - others
        kill_all = Node.kill_all_processes
        with patch.object(Node, "kill_all_processes", lambda node, **_: kill_all(node, check_alive=False)):
            ray.shutdown()
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        _wait_for(started)


def _wait_for(processes: set[psutil.Process]) -> None:
    def running(process: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    # psutil's own wait would sit out orphans that the container's first process never reaps.
    for _ in range(250):
        if not (alive := list(filter(running, processes))):
            return
        psutil.wait_procs(alive, timeout=0.02)
