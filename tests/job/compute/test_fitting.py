"""When a run trains in the driver, and when on actors."""

import signal
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
import yaml
from ray._common.utils import get_system_memory

from hct.errors import FitError, InputError
from hct.members.fitting import fit_member, prepare_fold
from hct.synthetic import synthetic_table
from job.compute import fitting
from job.compute.attempts import Attempt
from job.compute.fitting import RayFits
from job.compute.signals import Stopped, stop_on_signals
from job.config.inputs import fetch_files
from job.config.plan import make_plan
from job.config.settings import Settings
from job.errors import StorageError
from job.store import storage
from tests.job.compute.conftest import empty_result
from tests.job.store.folders import Killed, fill_disk
from tests.messages import naming

MEMBERS = {"mlp": {"enabled": False}, "trees": {"learner": "lightgbm", "target": "event", "params": {"trees": 3}}}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    table = tmp_path_factory.mktemp("small") / "train.csv"
    synthetic_table(200, seed=1).to_csv(table, index=False)
    settings = Settings(train=str(table), preset="mlp", folds=4, repeats=1, members=MEMBERS, local=True)
    plan = make_plan(settings, fetch_files(settings))
    return plan, [prepare_fold(plan.inputs.cohort, plan.folds, fold, 0) for fold in range(5)]


@pytest.fixture
def run(small, fake_ray, tmp_path):
    """Train four fits, and say where each ran."""
    plan, data = small
    fake_ray.add_node(cpus=2, gpus=1)

    def run(cost=0.1, member=None, **flags):
        settings = plan.settings.model_copy(update={"output": str(tmp_path), **flags})
        runner = RayFits(replace(plan, settings=settings), lambda *_: nullcontext(lambda *_: None))
        runner([replace(fit, cost=cost, member=fit.member.model_copy(update=member)) for fit in plan.fits[:4]], data)
        return ["stored" if key in runner.reused else done.placement.node for key, done in runner.checkpoints.items()]

    return run


def test_small_work_needs_no_actor_and_is_stored(run):
    assert run() == ["driver"] * 4
    assert run() == ["stored"] * 4


@pytest.mark.parametrize(
    "reason",
    [
        {"cost": 10},
        {"local": False},
        {"demo": True},
        {"workers": 1},
        {"member": {"threads": 2}},
        {"member": {"device": "gpu"}},
    ],
    ids=str,
)
def test_what_gets_actors(run, reason):
    assert run(**reason) == ["node0"] * 4


def test_work_that_turns_out_long_moves_to_actors(run, monkeypatch):
    monkeypatch.setattr(fitting.time, "process_time", count(step=30).__next__)
    assert run() == ["driver", "driver", "node0", "node0"]


def test_a_signal_keeps_the_running_fit_and_begins_no_other(run, monkeypatch):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return fit_member(*arguments)

    with monkeypatch.context() as patched, pytest.raises(Stopped), stop_on_signals():
        patched.setattr(fitting, "fit_member", interrupted)
        run()
    assert run() == ["stored", "driver", "driver", "driver"]


def test_a_library_error_names_the_fit(run, monkeypatch):
    monkeypatch.setattr(fitting, "fit_member", lambda *_: 1 / 0)
    with pytest.raises(FitError, match=naming("trees", "repeat 0", "fold 0", "ZeroDivisionError")):
        run()


@pytest.fixture
def killed(run, fake_ray, monkeypatch):
    """Run an attempt that is killed after `stores` fits, and say how many actors it had."""
    monkeypatch.setattr(Attempt, "is_running", lambda _: False)

    def killed(workers, stores=0):
        fits = count()

        def fit(*arguments):
            if next(fits) == stores:
                raise Killed
            return empty_result(*arguments)

        fake_ray.actors.clear()
        with monkeypatch.context() as patched, suppress(Killed):
            patched.setattr(storage, "remove", lambda _: None)  # a killed process tidies nothing
            patched.setattr(fake_ray, "fit", fit)
            run(workers=workers)
        return len(fake_ray.actors)

    return killed


def test_halving_starts_from_the_actors_that_ran(killed):
    assert [killed(workers=16), killed(workers=16)] == [2, 1]


def test_a_full_disk_is_no_kill(run, fake_ray, monkeypatch, tmp_path):
    monkeypatch.setattr(Attempt, "is_running", lambda _: False)
    fill_disk(monkeypatch, lambda: any(path.stat().st_size > 500 for path in tmp_path.rglob("*.part")))  # a note fits
    for _ in range(4):
        fake_ray.actors.clear()
        with pytest.raises(StorageError, match=naming("disk", "full")):
            run(workers=1)


def test_the_limit_is_the_one_that_ray_sees(killed, monkeypatch, tmp_path):
    (tmp_path / "memory.limit_in_bytes").write_text(str(2**29))  # as in version 1 of cgroups
    monkeypatch.setattr(get_system_memory, "__defaults__", (str(tmp_path / "memory.limit_in_bytes"), ""))
    assert [killed(workers=1), killed(workers=1)] == [1, 1]
    with pytest.raises(InputError, match=naming("0.5 GiB", "memory")):
        killed(workers=1)


def test_the_cronjob_starts_enough_pods_to_learn_that_memory_cannot_suffice(killed, fake_ray):
    cronjob = yaml.safe_load((Path(__file__).parents[3] / "k8s/base/cronjob.yaml").read_text())
    job = cronjob["spec"]["jobTemplate"]["spec"]
    cpus = int(job["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])
    fake_ray.machines.clear()
    fake_ray.add_node(cpus)
    with pytest.raises(InputError, match=naming("killed", "memory")):
        for pod in range(1 + job["backoffLimit"]):
            killed(workers=cpus, stores=int(pod == 2))  # the first to train one fit at a time gets a little further
