"""Fixtures that drive the installed command, in a home and a temporary folder of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from hct.synthetic import synthetic_table

TINY = """
preset = "mlp"
folds = 3
repeats = 1
combiner = "stacker"

[members.mlp]
device = "cpu"
params = { layers = [8], rates = [0.01, 0.01] }

[members.event]
learner = "xgboost"
target = "event"
device = "cpu"
params = { trees = 20, depth = 2, adapt = false }

[members.timing]
learner = "lightgbm"
target = "timing"
params = { trees = 20, depth = 2, adapt = false }
"""
PATIENCE = 300  # seconds


@dataclass
class Job:
    """One command. All that it starts inherits its working folder, and is found by that even as an orphan."""

    process: subprocess.Popen
    folder: Path
    addresses: set = field(default_factory=set)  # of every socket seen, both ends
    listeners: int = 0

    @property
    def out(self):
        return (self.folder / "out").read_text()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE and process.cwd() == str(self.folder / "cwd"):
                    found.append(process)
        return found

    def watch(self, until):
        deadline = time.monotonic() + PATIENCE
        while not until():
            assert time.monotonic() < deadline, self.log
            for process in self.processes():
                with suppress(psutil.Error):
                    for socket in process.net_connections():
                        self.addresses |= {end.ip for end in (socket.laddr, socket.raddr) if end}
                        self.listeners += socket.status == psutil.CONN_LISTEN
            time.sleep(0.2)

    def until_logged(self, text):
        self.watch(lambda: text in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def finish(self, code=0):
        self.watch(lambda: self.process.poll() is not None)
        assert self.process.returncode == code, self.log
        assert "Traceback" not in self.log
        return self


@pytest.fixture(scope="session")
def start():
    """Start `hct-job` with these arguments."""
    jobs = []

    def start(*arguments, **variables):
        folder = Path(tempfile.mkdtemp(dir=root)).resolve()
        for name in ("home", "tmp", "cwd"):
            (folder / name).mkdir()
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HCT_", "XDG_"))}
        environment |= {"HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp"), **variables}
        with (folder / "out").open("w") as out, (folder / "log").open("w") as log:
            # The job would inherit the ignored signals of tests that run under nohup or in the background.
            command = ["env", "--default-signal=HUP,INT", sys.executable, "-m", "job", *map(str, arguments)]
            process = subprocess.Popen(command, cwd=folder / "cwd", env=environment, stdout=out, stderr=log)
        jobs.append(Job(process, folder))
        return jobs[-1]

    with tempfile.TemporaryDirectory() as root:
        yield start
        for job in jobs:
            for process in job.processes():
                process.kill()
            job.process.wait()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder with train.csv, test.csv and tiny.toml, which names them."""
    folder = tmp_path_factory.mktemp("tiny")
    synthetic_table(600, seed=1).to_csv(folder / "train.csv", index=False)
    test = synthetic_table(40, seed=2, first_id=600).drop(columns=["efs", "efs_time"])
    test[::-1].to_csv(folder / "test.csv", index=False)
    inputs = "".join(f"{name} = {json.dumps(str(folder / f'{name}.csv'))}\n" for name in ("train", "test"))
    (folder / "tiny.toml").write_text(inputs + TINY)
    return folder


@pytest.fixture(scope="session")
def tiny_run(start, tiny):
    """The job and the folder of a complete run of tiny.toml on two workers. Copy the folder to change it."""
    job = start("run", "--local", "--config", tiny / "tiny.toml", "--output", tiny / "runs", "--workers", 2).finish()
    return job, tiny / "runs" / json.loads((tiny / "runs/latest.json").read_text())["run_id"]
