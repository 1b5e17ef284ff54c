import shutil
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from hct.errors import InputError
from job.errors import StorageError
from job.store import runs
from job.store.decisions import read_journal
from job.store.promotion import promote
from job.store.pruning import prune
from tests.job.store.folders import (
    BAD,
    WRITES,
    Killed,
    at_every_step,
    before_call,
    complete,
    files,
    fill_disk,
    folders,
    kill,
    latest,
    night,
    pruned,
    start,
)


def nights(output, names="abcd"):
    for name in names:
        night(output, name)


def test_the_newest_the_latest_and_the_one_before_it_are_kept(tmp_path):
    nights(tmp_path)
    night(tmp_path, "e", reasons=("It is bad.",))
    promote(str(tmp_path / "a"))
    before = files(tmp_path)
    assert pruned(tmp_path, dry_run=True) == ["b", "c"]
    assert files(tmp_path) == before
    assert (pruned(tmp_path, keep=9), pruned(tmp_path, keep=3), pruned(tmp_path, spare=["c"])) == ([], [], ["b"])
    assert (pruned(tmp_path), folders(tmp_path), latest(tmp_path)) == (["c"], {"a", "d", "e"}, "a")
    assert (night(tmp_path, "c"), latest(tmp_path)) == ("aside", "a")


def test_what_the_job_did_not_write_or_has_not_finished_stays(tmp_path):
    start(tmp_path, "running")
    nights(tmp_path)
    shutil.copytree(tmp_path / "a", tmp_path / "a-backup")
    for path in ("notes.txt", "a/notes.txt", "a/model/mine", "b/fits/mine.fit", "tuning/x/trials/1", "x/manifest.json"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("mine")
    before = files(tmp_path)
    assert (pruned(tmp_path), pruned(tmp_path)) == (["a", "b"], [])
    kept = {path: data for path, data in before.items() if data == b"mine" or not path.startswith(("a/", "b/"))}
    assert {path: data for path, data in files(tmp_path).items() if path in before} == kept


def test_nothing_is_pruned_while_the_latest_is_unknown(tmp_path):
    complete(tmp_path, "a"), complete(tmp_path, "b")
    (tmp_path / "latest.json").write_text("{")
    with pytest.raises(InputError, match="Nothing is pruned"):
        pruned(tmp_path)
    assert folders(tmp_path) == {"a", "b"}


@pytest.mark.parametrize("is_full", [False, True], ids=["with room", "on a full disk"])
def test_after_a_crash_at_any_step_no_half_deleted_run_is_promoted_and_the_next_prune_finishes(
    tmp_path, monkeypatch, is_full
):
    def prune_once(output):
        with monkeypatch.context() as patch:
            fill_disk(patch, lambda: is_full)
            pruned(output)

    for output in at_every_step(tmp_path, monkeypatch, WRITES, nights, prune_once, lambda _: kill()):
        if runs.fault(str(output / "a")):
            with pytest.raises(InputError):
                promote(str(output / "a"))
        pruned(output)
        assert (folders(output), read_journal(str(output)).deleting) == ({"c", "d"}, {})


def test_a_prune_at_any_step_of_a_rollback_leaves_a_latest_run_that_opens(tmp_path, monkeypatch):
    def roll_back(output):
        with suppress(InputError):
            promote(str(output / "a"))

    def prune_half(output):
        with monkeypatch.context() as patch, suppress(Killed):
            before_call(patch, ["remove"], 2, kill)
            pruned(output)

    for output in at_every_step(tmp_path, monkeypatch, (*WRITES, "list_names"), nights, roll_back, prune_half):
        assert runs.fault(runs.resolve_run(str(output))) is None


@pytest.mark.parametrize("room", ["once a run is gone", "never"])
def test_a_full_disk_is_freed(tmp_path, monkeypatch, room):
    nights(tmp_path)
    fill_disk(monkeypatch, lambda: room == "never" or (tmp_path / "a").exists())
    assert (pruned(tmp_path), folders(tmp_path)) == (["a", "b"], {"c", "d"})


def test_a_full_disk_is_freed_though_it_cut_a_promotion_short(tmp_path, monkeypatch):
    nights(tmp_path)
    fill_disk(monkeypatch, (tmp_path / "_decisions/000005.json").exists)
    with pytest.raises(StorageError):
        promote(str(tmp_path / "a"))
    assert (pruned(tmp_path), latest(tmp_path)) == (["b", "c"], "d")


def test_a_rollback_just_before_the_disk_fills_is_spared(tmp_path, monkeypatch):
    nights(tmp_path)
    deleted = prune(str(tmp_path), keep=1)
    assert next(deleted) == "a"
    promote(str(tmp_path / "b"))
    fill_disk(monkeypatch)
    assert (list(deleted), folders(tmp_path)) == (["c"], {"b", "d"})


def test_recalibrations_and_their_parents_stay_and_displace_no_run(tmp_path):
    nights(tmp_path)
    night(tmp_path, "e")
    complete(tmp_path, "local", parent="a")
    complete(tmp_path, "later", parent="local")
    assert pruned(tmp_path, keep=3) == ["b"]
    nights(tmp_path, "fg")
    assert (pruned(tmp_path), folders(tmp_path)) == (["c", "d", "e"], {"a", "local", "later", "f", "g"})


def test_the_run_that_the_next_is_compared_with_outlasts_two_recalibrations(tmp_path):
    nights(tmp_path)
    promote(str(tmp_path / "b"))
    for name in ("local", "later"):
        night(tmp_path, name, parent="a")
    assert pruned(tmp_path) == ["c"]


def test_after_a_rollback_to_a_recalibration_the_rejected_run_is_not_the_one_to_compare_with(tmp_path):
    night(tmp_path, "sound")
    night(tmp_path, "local", parent="sound")
    night(tmp_path, "damaged")
    promote(str(tmp_path / "local"))
    assert read_journal(str(tmp_path)).last_trained().run.run_id == "sound"


def test_a_run_that_starts_in_a_half_deleted_folder_is_spared(tmp_path):
    nights(tmp_path)
    pruned(tmp_path)
    start(tmp_path, "a")
    (tmp_path / "a/scores.json").write_text("being published")
    assert pruned(tmp_path) == []
    assert (tmp_path / "a/scores.json").exists()


def test_a_rollback_at_any_step_is_refused_or_spared(tmp_path, monkeypatch):
    def roll_back(output):
        with suppress(InputError):
            promote(str(output / "a"))

    ends = set()
    for output in at_every_step(tmp_path, monkeypatch, (*WRITES, "list_files"), nights, pruned, roll_back):
        url = runs.resolve_run(str(output))
        runs.verify(url, runs.read_manifest(url))
        ends.add(latest(output))
    assert ends == {"a", "d"}


@pytest.mark.parametrize("seed", [*range(10), 20])  # the seeds between reach no further branch of the store
def test_after_any_sequence_the_latest_run_and_the_one_before_open_and_no_other_file_has_changed(
    tmp_path, monkeypatch, seed
):
    rng, own = np.random.default_rng(seed), {}
    night(tmp_path, "first")
    for step in range(40):
        some = str(rng.choice(sorted(folders(tmp_path))))
        action = [
            partial(night, tmp_path, f"run{step}"),
            partial(night, tmp_path, f"run{step}", reasons=BAD),
            partial(night, tmp_path, some),
            partial(promote, str(tmp_path / some)),
            partial(pruned, tmp_path, keep=int(rng.integers(1, 4))),
        ][rng.integers(5)]
        with monkeypatch.context() as patch, suppress(Killed, InputError):
            before_call(patch, WRITES, rng.integers(25), kill)
            action()
        path = tmp_path / some / rng.choice(["notes.txt", "model/mine", "scores.json"])
        if path.parent.exists() and not path.exists() and rng.random() < 0.3:
            own[path] = path.write_text("mine")
        been_latest = dict.fromkeys(move.run.run_id for move in reversed(read_journal(str(tmp_path)).moves))
        for name in (latest(tmp_path), *list(been_latest)[:2]):
            assert runs.fault(str(tmp_path / name)) is None
        assert all(path.read_text() == "mine" for path in own)
