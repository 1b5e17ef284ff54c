"""When a run trains in the driver, and when on actors."""

import signal
from contextlib import nullcontext
from dataclasses import replace
from itertools import count

import pytest

from hct.errors import FitError
from hct.members.fitting import fit_member, prepare_fold
from hct.synthetic import synthetic_table
from job.compute import fitting
from job.compute.fitting import RayFits
from job.compute.signals import Stopped, stop_on_signals
from job.config.inputs import fetch_files
from job.config.plan import make_plan
from job.config.settings import Settings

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
    with pytest.raises(FitError, match=r"Could not train trees \(repeat 0, fold 0\). ZeroDivisionError"):
        run()
