import shutil
from pathlib import Path

import numpy as np
import pytest

from hct.errors import InputError
from hct.members.fitting import FitFacts, FitResult
from hct.synthetic import synthetic_table
from job.config.inputs import fetch_files
from job.config.plan import make_plan
from job.config.sources import load_settings
from job.outputs import describe_start
from job.store import publishing
from job.store.checkpoints import Checkpoint, Checkpoints, CheckpointWriter
from job.store.manifest import Placement
from job.store.status import find_statuses
from tests.studies import slim


@pytest.fixture
def plan_with(tmp_path):
    slim(synthetic_table(200, seed=0)).to_csv(tmp_path / "train.csv", index=False)
    base = {"train": str(tmp_path / "train.csv"), "output": str(tmp_path / "runs"), "preset": "mlp"}

    def plan_with(**flags):
        settings = load_settings(base | flags)
        return make_plan(settings, fetch_files(settings))

    return plan_with


def store_of(plan):
    return Checkpoints(plan.url, plan.identity)


def claim(plan):
    publishing.claim(plan.url, describe_start(plan))


def checkpoint(model):
    facts = FitFacts(seconds=1, device="cpu", size="", history=None)
    result = FitResult(model, np.ones(2), np.ones(0), facts)
    return Checkpoint(result, Placement(pool="cpu", node="node", attempts=1))


def models(plan):
    return {key: found.result.model for key, found in store_of(plan).load([fit.key for fit in plan.fits]).items()}


def test_the_first_copy_of_a_fit_counts(plan_with):
    plan = plan_with()
    key = plan.fits[0].key
    store_of(plan).store(key, checkpoint(b"first\n"))
    assert store_of(plan).store(key, checkpoint(b"second")).result.model == b"first\n"
    assert models(plan) == {key: b"first\n"}


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data.replace(b"old", b"odd")]
)
def test_a_damaged_fit_is_dropped_and_replaced(plan_with, damage):
    plan = plan_with()
    key = plan.fits[0].key
    store_of(plan).store(key, checkpoint(b"old"))
    (path,) = Path(plan.url).glob("fits/*.fit")
    path.write_bytes(damage(path.read_bytes()))
    assert models(plan) == {}
    store_of(plan).store(key, checkpoint(b"new"))
    assert models(plan) == {key: b"new"}


def test_a_fit_of_another_fold_or_run_is_not_taken(plan_with):
    plan, other = plan_with(), plan_with(seed=1)
    store_of(plan).store(plan.fits[0].key, checkpoint(b"model"))
    (path,) = Path(plan.url).glob("fits/*.fit")
    shutil.copy(path, path.with_name(path.name.replace("-f0", "-f1")))
    shutil.copytree(plan.url, other.url)
    assert list(models(plan)) == [plan.fits[0].key]
    assert models(other) == {}


def test_fits_are_kept_when_the_run_fails(plan_with):
    plan = plan_with()
    claim(plan)
    with pytest.raises(KeyboardInterrupt), CheckpointWriter(store_of(plan)) as writer:
        for fit in plan.fits[:9]:
            writer.add(fit.key, checkpoint(b"model"))
        raise KeyboardInterrupt
    assert len(models(plan)) == 9
    (status,) = find_statuses(plan.settings.output)
    assert (status.state, status.fits_stored, status.fits_planned) == ("unfinished", 9, 15)


def test_the_run_id_follows_contents_and_method_alone(plan_with, tmp_path):
    run_id = plan_with().run_id
    copy = shutil.copy(tmp_path / "train.csv", tmp_path / "copy.csv")
    assert plan_with(train=str(copy), workers=3, output="elsewhere", min_score=0.9, local=True).run_id == run_id
    others = [plan_with(**flags).run_id for flags in ({"seed": 1}, {"folds": 3}, {"group_as_feature": False})]
    slim(synthetic_table(200, seed=1)).to_csv(tmp_path / "train.csv", index=False)
    assert len({run_id, plan_with().run_id, *others}) == 5


def test_an_unfinished_runs_name_is_refused_to_another(plan_with):
    claim(plan_with(run_id="night"))
    claim(plan_with(run_id="night", workers=1))
    with pytest.raises(InputError, match="differ in: seed"):
        claim(plan_with(run_id="night", seed=1))
