import shutil
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from hct.errors import InputError
from job.store import runs, storage
from job.store.promotion import promote
from tests.job.store.folders import (
    BAD,
    WRITES,
    Killed,
    at_every_step,
    before_call,
    complete,
    files,
    folders,
    kill,
    latest,
    night,
    pruned,
    start,
)


def nights(output):
    for name in "abcd":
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


def test_a_crash_at_any_step_leaves_nothing_that_looks_complete(tmp_path, monkeypatch):
    for output in at_every_step(tmp_path, monkeypatch, WRITES, nights, pruned, lambda _: kill()):
        for name in folders(output):
            if manifest := runs.find_manifest(str(output / name)):
                runs.verify(str(output / name), manifest)
        pruned(output)
        assert folders(output) == {"c", "d"}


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


@pytest.mark.parametrize("seed", range(25))
def test_after_any_sequence_the_latest_run_and_the_one_before_open_and_no_other_file_has_changed(
    tmp_path, monkeypatch, seed
):
    rng, own, been_latest = np.random.default_rng(seed), {}, ["first"]

    def write(url, data, original=storage.write_bytes):
        original(url, data)
        been_latest[:] = [*(name for name in been_latest if name != latest(tmp_path)), latest(tmp_path)]

    night(tmp_path, "first")
    monkeypatch.setattr(storage, "write_bytes", write)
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
        for name in been_latest[-2:]:
            runs.verify(str(tmp_path / name), runs.read_manifest(str(tmp_path / name)))
        assert all(path.read_text() == "mine" for path in own)
