"""Starting, watching and ending the processes of a trial."""

import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools" / "bin"
BIN = Path(sys.executable).parent
SANDBOX = shlex.split(os.environ.get("SANDBOX", ""))
PATIENCE = 300  # seconds; only a trial that fails waits this long
_PORTS = iter(range(21000, 32000))  # below those that the kernel hands out, so that none is taken before its use


def tool(name):
    if not (TOOLS / name).exists():
        pytest.fail(f"{name} is not installed: run `make deploy-tools`")
    return TOOLS / name


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    pytest.fail("no port is free")


def wait_for(condition, what):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


def bare_environment(home, scripts=BIN):
    """No setting or credential of whoever runs the trials, and nothing that makes a library look beyond loopback."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or a head asks the clouds' metadata services
    return {
        "PATH": f"{scripts}{os.pathsep}{os.defpath}",
        "HOME": str(home),
        **({"PYTHONPATH": str(ROOT)} if scripts == BIN else {}),  # this checkout, whichever one is installed
        "LANG": "C.UTF-8",
        "OMP_NUM_THREADS": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
    }


class Process:
    """A command whose output goes to a file. Leaving its `with` block kills it and its descendants."""

    def __init__(self, command, log, env, cwd=None):
        self.command = [str(word) for word in command]
        self.log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                self.command,
                env=env,
                cwd=cwd or log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def descendants(self):
        if self.popen.poll() is not None:
            return []
        return psutil.Process(self.popen.pid).children(recursive=True)

    def wait_for(self, condition, what):
        """Like `wait_for`, but fails at once if this process ends first."""

        def check():
            ended = self.popen.poll() is not None
            value = condition()
            assert value or not ended, f"{self.command} ended before {what}:\n{self.output}"
            return value

        return wait_for(check, what)

    def finish(self, code=0, timeout=PATIENCE):
        """Waits for the end, checks the exit code and returns the output."""
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(timeout)
        assert self.popen.returncode == code, f"{self.command} gave {self.popen.returncode}:\n{self.output}"
        return self.output

    def kill(self):
        descendants = self.descendants()
        self.popen.kill()
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.popen.wait()
