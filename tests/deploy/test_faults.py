"""What goes wrong, and what is added, while fits are running on the cluster."""

import json
import os
import re
import signal
import time

import pytest

from tests.deploy.trial import DRIVER, FITS
from tests.messages import mentions


class HeldRun:
    """A run whose actors have each finished one fit, and stand still in their second."""

    def __init__(self, trial, cluster, gate, actors=2, options=()):
        self.gate = trial.folder / gate
        self.gate.mkdir()
        self.driver = trial.start(*DRIVER, "run", *options, TRIAL_GATE=self.gate, **cluster.driver_env)
        self.driver.wait_for(lambda: len(self.actors()) >= actors, f"{actors} actors are in their second fit")

    def actors(self):
        """Process IDs by node."""
        return {path.name.split(".")[0]: int(path.name.split(".")[1]) for path in self.gate.glob("*.held")}

    def release(self):
        (self.gate / "open").touch()

    def finish(self):
        self.release()
        return self.driver.finish()


@pytest.fixture
def held(trial, cluster, reference):
    return HeldRun(trial, cluster, "gate")


def retried(manifest):
    return [fit["attempts"] for fit in manifest["fit_records"] if fit["attempts"] > 1]


def test_an_actor_is_killed(trial, held, reference):
    os.kill(min(held.actors().values()), signal.SIGKILL)
    held.driver.wait_for(lambda: "Lost the actor" in held.driver.output, "the loss is noticed")
    held.finish()
    assert retried(trial.assert_same_as(reference)) == [2]


def test_a_fit_that_always_kills_its_actor_is_given_up(trial, cluster):
    log = trial.run(*DRIVER, "run", "--folds=2", "--repeats=1", code=1, TRIAL_CRASH="cpu_only", **cluster.driver_env)
    given_up = re.search(r"Error:.*(cpu_only \(.*?\)).*\b4 times", log)
    assert given_up, log
    assert sum(mentions(line, "Warning:", given_up[1], "actor") for line in log.splitlines()) == 3
    assert trial.latest() is None


def test_a_node_joins_is_taken_up_and_is_removed(trial, held, cluster, reference):
    with cluster.worker() as node:
        held.driver.wait_for(lambda: node in held.actors(), "the new node trains")
    held.finish()

    manifest = trial.assert_same_as(reference)
    assert retried(manifest) == [2]
    assert [fit["node"] for fit in manifest["fit_records"]].count(node) == 1  # what it finished is kept


def test_minio_is_stopped_for_ten_seconds(trial, held, minio, reference):
    minio.stop()
    try:
        held.release()
        held.driver.wait_for(lambda: "Cannot write" in held.driver.output, "a fit has to be stored")
        time.sleep(10)  # the outage itself
    finally:
        minio.start()
    held.finish()
    assert retried(trial.assert_same_as(reference)) == []


def test_the_driver_is_killed_mid_run(trial, held, cluster, reference):
    held.driver.wait_for(lambda: len(trial.stored_fits()) == 2, "two fits are stored")
    held.driver.popen.kill()
    held.driver.finish(-signal.SIGKILL)
    status = json.loads(trial.run("hct-job", "status", "--run", trial.output, "--json"))
    assert (status["state"], status["fits_stored"], trial.latest()) == ("unfinished", 2, None)

    trial.run("hct-job", "run", **cluster.driver_env)
    assert trial.assert_same_as(reference)["fits"] == {"trained": FITS - 2, "reused": 2}


def test_two_copies_at_once_leave_one_result(trial, cluster, reference):
    copies = [HeldRun(trial, cluster, gate, actors=1, options=["--workers=1"]) for gate in ("first", "second")]
    for copy in copies:
        copy.release()
    for copy in copies:
        copy.finish()
    trial.assert_same_as(reference)
    assert {path.rpartition("/")[2] for path in trial.fs.ls(f"{trial.url}/fits")} == {"plan.json"}
