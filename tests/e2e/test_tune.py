import ipaddress
import json
import signal

import numpy as np
import pytest

from hct.members.fitting import fit_member, fit_seed, prepare_fold
from hct.presets import make_spec
from job.compute.tuning.search import load_trials, plan_search
from job.config.sources import load_settings


def test_a_stopped_search_resumes_and_writes_what_run_accepts(start, tiny, tmp_path):
    config, tuned = tiny / "tiny.toml", tmp_path / "tuned.toml"
    command = ["tune", "--local", "--config", config, "--output", tmp_path, "--member", "timing", "--workers", 1]
    command += ["--budget", 600, "--trial-folds", 2, "--write", tuned]

    first = start(*command)
    first.until_logged("Trial 2:")
    first.process.send_signal(signal.SIGTERM)
    first.finish(143)
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("tuning/*/trials/*.json")}
    assert len(stored) == first.log.count("Trial ")

    second = start(*command, "--trials", len(stored) + 2, "--log-format", "json").finish()
    assert [json.loads(line).get("event") for line in second.log.splitlines()] == [None, None, "trial", "trial"]
    assert {path: path.stat().st_mtime_ns for path in stored} == stored
    for job in (first, second):
        assert job.processes() == []
        assert [path for name in ("home", "tmp", "cwd") for path in (job.folder / name).iterdir()] == []
        addresses = [ipaddress.ip_address(address.removeprefix("::ffff:")) for address in job.addresses]
        assert addresses and all(address.is_loopback for address in addresses)

    result = json.loads(second.out)
    search = plan_search(load_settings({"config": str(config), "output": str(tmp_path)}), "timing", 2)
    trials = load_trials(search)
    assert len(trials) == result["trials"] == len(stored) + 2
    assert result["before"] == search.start(trials).score <= result["after"] == max(trial.score for trial in trials)
    best = next(
        member for member in make_spec(load_settings({"config": str(tuned)})).members if member.name == "timing"
    )
    assert best == search.best(trials).member

    # Each stored score is what a run's own fits give, also from an actor that served other trials before.
    folds = [prepare_fold(search.plan.inputs.cohort, search.plan.folds, fold, 42) for fold in (0, 1)]
    for trial in trials:
        fits = [fit_member(trial.member, folds[fold], fit_seed(42, "timing", 0, fold)) for fold in (0, 1)]
        assert search.score(np.concatenate([fit.held_out for fit in fits])) == pytest.approx(trial.score, abs=1e-12)
