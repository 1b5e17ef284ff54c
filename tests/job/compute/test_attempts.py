"""An attempt that is killed cannot say so. Each one here is a process that ends itself as the kernel would."""

import subprocess
import sys

import pytest

from hct.errors import InputError
from job.compute import attempts
from job.compute.attempts import attempt
from tests.messages import naming

KILLED = """
import os, sys
from job.compute.attempts import attempt
with attempt(sys.argv[1], int(sys.argv[2])) as (allowed, note_actors):
    note_actors(allowed or 4)
    print(allowed or 4, flush=True)
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def killed(tmp_path):
    """The actors that such an attempt had."""
    return lambda stored=0: int(
        subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(stored)], capture_output=True).stdout
    )


def test_each_attempt_halves_the_actors_and_two_lone_ones_without_progress_end_it(killed, tmp_path):
    assert [killed(), killed(), killed(), killed(stored=1), killed(stored=1)] == [4, 2, 1, 1, 1]
    with pytest.raises(InputError, match=naming("killed", "memory", "2 times")), attempt(str(tmp_path), 1):
        pass


def test_an_orderly_end_and_a_running_attempt_teach_nothing(tmp_path):
    with attempt(str(tmp_path), 0), attempt(str(tmp_path), 0) as (allowed, _):
        assert allowed is None
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_more_memory_starts_afresh(killed, tmp_path, monkeypatch):
    killed()
    monkeypatch.setattr(attempts, "memory_limit", lambda: 2**50)
    with attempt(str(tmp_path), 0) as (allowed, _):
        assert allowed is None
