"""The Ray session: a private one on this machine, or the cluster that this process runs in."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import psutil
from joblib import cpu_count

from hct.errors import InputError
from hct.members import Member
from hct.members.fitting import FoldData
from job.compute.environment import environment
from job.compute.scheduling import GIB, actor_memory
from job.compute.signals import Stopped, signals_deferred
from job.config.settings import Settings
from job.errors import ClusterError

if TYPE_CHECKING:
    from job.compute.actors import Actors
    from job.config.plan import Plan

LARGE_TABLE = 2_000_000  # bytes; from about here, every preset has more to fit than the driver would take on

# Ray reads these when it is imported.
_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0", "RAY_DISABLE_DOCKER_CPU_WARNING": "1"}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this makes loopback the node's address
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
    "RAY_JOB_CONFIG_JSON_ENV_VAR": "{}",  # inside a Ray job, this names a runtime environment, which takes an agent
}
# The internals of Ray that a local run replaces while Ray starts, because `ray.init` has no switch for them.
# tests/job/compute/test_cluster.py fails if one of them moves or no longer has its effect.
_INTERNALS = {
    # This process opens a port, and reports usage even with `include_dashboard=False`.
    "ray._private.node.Node.start_api_server": lambda *_, **__: None,
    # The autoscaler opens a port, and has nothing to scale.
    "ray._private.node.Node.start_monitor": lambda *_, **__: None,
    # The log monitor takes 0.6 s of CPU and 80 MB, to forward logs that nobody reads.
    "ray._private.node.Node.start_log_monitor": lambda *_, **__: None,
    # This loads the dashboard's packages, only to see whether they are there.
    "ray._private.utils.get_dashboard_dependency_error": ImportError,
    # If the program imported Ray before `_LOCAL` was set, Ray would listen on the machine's public address.
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False,
}
# A node waits for its two agents, which take over a second of CPU and have nothing to do here. It must have them, so
# each is a process that only waits for the node to close its input. Of two flags with one name the later counts.
_IDLE = subprocess.list2cmdline([sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"])
_IDLE_AGENTS = (
    f"--dashboard_agent_command={_IDLE}",
    f"--runtime_env_agent_command={_IDLE}",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
    "--dashboard_agent_listen_port=-1",
    "--runtime_env_agent_port=-1",
)
_TOKEN = secrets.token_hex(32)  # of every private Ray of this process, because Ray reads it only once
_LONGEST_FOLDER = 36  # bytes; Ray adds about 70, and a Unix socket's path holds 107


class HeadStart(ExitStack):
    """A private Ray that starts while the driver reads the table. It ends when this is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._wait: Callable[[], None] | None = None

    def begin(self, settings: Settings, table_bytes: int) -> None:
        """Start Ray if the run will want it with all CPUs, and memory is not short meanwhile."""
        wants_all_cpus = settings.local and settings.workers is None and table_bytes >= LARGE_TABLE
        # Reading measurements can take gigabytes.
        if not wants_all_cpus or settings.measurements or memory_limit() < cpu_count() * GIB:
            return
        self.callback(setattr, self, "_wait", None)
        # Ray's waiting workers load what every fit needs, and then become the actors.
        self.enter_context(environment(RAY_preload_python_modules="hct.members.fitting"))
        self.enter_context(_ray_environment(local=True))
        self._wait = self.enter_context(_private_ray(most_cpus=None))

    @property
    def has_begun(self) -> bool:
        return self._wait is not None

    def wait(self) -> None:
        """Until Ray has started, if it has begun to."""
        if self._wait:
            self._wait()


@contextmanager
def actors_for(
    plan: "Plan", members: Sequence[Member], data: Sequence[FoldData], is_connected: bool = False
) -> Iterator["Actors"]:
    """Actors that can train these members on these folds. A Ray session that is started for them ends with them."""
    settings = plan.settings
    most_cpus = settings.workers and settings.workers * max(member.threads for member in members)
    with ExitStack() as stack:
        if not is_connected:
            stack.enter_context(connect(settings.local, most_cpus))
        from job.compute.actors import Actors  # after `connect`, which sets what Ray reads on import

        yield Actors(settings, data, actor_memory(members, plan.inputs.cohort))


@contextmanager
def connect(local: bool, most_cpus: int | None) -> Iterator[None]:
    """A Ray session. A local one has at most `most_cpus`, and leaves no process or file behind."""
    with _ray_environment(local), ExitStack() as stack:
        if local:
            wait_until_started = stack.enter_context(_private_ray(most_cpus))
            wait_until_started()
        else:
            stack.enter_context(_cluster())
        yield


@contextmanager
def _ray_environment(local: bool) -> Iterator[None]:
    with (
        environment(**_ALWAYS, **(_LOCAL if local else {})),
        Path(os.devnull).open("w") as nowhere,
        redirect_stdout(nowhere),  # Ray prints its notices there, where they would mix with the command's result
    ):
        yield


def memory_limit() -> int:
    """Bytes: the container's limit or else the machine's memory, by which a private Ray sizes itself too."""
    with environment(**_ALWAYS, **_LOCAL):
        from ray._common.utils import get_system_memory

    return int(get_system_memory())


@contextmanager
def _cluster() -> Iterator[None]:
    import ray

    ours = signal.getsignal(signal.SIGTERM)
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
    except SystemExit:  # SIGTERM came while Ray's own handler was in place
        raise Stopped(signal.SIGTERM) from None
    try:
        signal.signal(signal.SIGTERM, ours)
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private_ray(most_cpus: int | None) -> Iterator[Callable[[], None]]:
    """Ray starts in the background. Gives a function that waits for it."""
    short = len(os.fsencode(tempfile.gettempdir())) + len("/ray-12345678") <= _LONGEST_FOLDER
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="ray-", dir=None if short else "/tmp", ignore_cleanup_errors=True)
        )
        stack.enter_context(environment(RAY_AUTH_TOKEN=_TOKEN, RAY_TMPDIR=folder))
        # Started from the main thread, Ray would replace our handler of SIGTERM. The thread lasts as long as the
        # session, because Linux ends Ray's processes with the thread that started them.
        starter = stack.enter_context(ThreadPoolExecutor(1))
        (Path(folder) / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray may ask the clouds where it runs
        cpus = cpu_count()  # within the cgroup's quota and the CPU affinity
        others = set(psutil.Process().children(recursive=True))
        with signals_deferred():
            starting = starter.submit(_start, min(cpus, most_cpus or cpus), folder)
            stack.callback(_stop, starting, others)
        yield starting.result


def _start(cpus: int, home: str) -> None:
    import ray
    from ray._private import services

    start_process = services.start_ray_process

    def start_in_home(command: list[str], kind: str, env_updates: dict[str, str] | None = None, **options: Any) -> Any:
        """Only Ray's processes get this HOME: the driver's storage credentials are in the real one."""
        if kind == "raylet":
            command = [*command, *_IDLE_AGENTS]
        return start_process(command, kind, env_updates=(env_updates or {}) | {"HOME": home}, **options)

    with ExitStack() as stack:
        for name, replacement in _INTERNALS.items():
            stack.enter_context(patch(name, replacement))
        stack.enter_context(patch.object(services, "start_ray_process", start_in_home))
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
            _skip_env_hook=True,  # a hook would add a runtime environment too
        )


def _stop(starting: Future[None], others: set[psutil.Process]) -> None:
    """End the session, and every process that it started. Ray's own shutdown leaves its workers to notice."""
    with signals_deferred():
        wait([starting])
        import ray

        started = set(psutil.Process().children(recursive=True)) - others
        # Ray would wait for each of its processes to tidy up, and their folder is deleted anyway.
        with patch.object(subprocess.Popen, "terminate", subprocess.Popen.kill):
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

    # Ended orphans stay as zombies if the container's first process never reaps them, and psutil would wait for those.
    for _ in range(250):
        if not (alive := list(filter(running, processes))):
            return
        psutil.wait_procs(alive, timeout=0.02)
