from datetime import UTC, datetime
from functools import partial
from itertools import count

import pytest

from hct.errors import InputError
from job.errors import StorageError
from job.store import runs, storage
from job.store.manifest import FitCounts, Manifest, Timing
from job.store.publishing import conclude, publish

NAMES = ("model/bundle.json", "oof.parquet", "scores.json")
WRITES = 7  # the archive, three files, the manifest, deleting the archive, latest.json


class Killed(BaseException):
    pass


def describe(files):
    return Manifest(
        run_id="run",
        version="0",
        synthetic=True,
        score=0.6,
        finished_at=datetime.now(UTC),
        command="",
        settings={},
        identity={},
        input_hashes={},
        libraries={},
        fits=FitCounts(trained=0, reused=0),
        fit_records=(),
        timing=Timing(startup=0, fitting=0, final=0, actors=0, busy_share=None),
        files={name: runs.checksum(data) for name, data in files.items()},
    )


def finish(output, contents, run_id="run", passed=True):
    manifest = publish(str(output / run_id), dict.fromkeys(NAMES, contents), describe)
    conclude(str(output), run_id, manifest, passed)
    return manifest


def before_call(patch, names, step, action):
    """Take `action` just before the storage call with this number."""
    calls = count()

    def wrapped(original, *args):
        if next(calls) == step:
            action()
        return original(*args)

    for name in names:
        patch.setattr(storage, name, partial(wrapped, getattr(storage, name)))


def stored(output):
    """The one version of the contents that a complete run holds."""
    url = runs.resolve_run(str(output))
    (contents,) = {runs.read_output(url, runs.read_manifest(url), name) for name in NAMES}
    assert storage.list_names(storage.join(url, "fits")) == []
    return contents


@pytest.mark.parametrize("step", range(WRITES))
def test_killed_at_any_step(tmp_path, monkeypatch, step):
    def kill():
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        before_call(patch, ("create_bytes", "write_bytes", "remove"), step, kill)
        finish(tmp_path, b"first")
    assert not (tmp_path / "latest.json").exists()
    assert (tmp_path / "run/manifest.json").exists() == (step > 4)
    finish(tmp_path, b"second")
    assert stored(tmp_path) == (b"first" if step else b"second")


@pytest.mark.parametrize("step", range(WRITES + 4))
def test_a_second_copy_overtakes_at_any_step(tmp_path, monkeypatch, step):
    manifests = []
    names = ("create_bytes", "write_bytes", "remove", "read_optional", "list_names")
    before_call(monkeypatch, names, step, lambda: manifests.append(finish(tmp_path, b"second")))
    assert [finish(tmp_path, b"first")] == manifests
    assert stored(tmp_path) == (b"first" if step else b"second")


def test_latest_moves_only_forward_to_a_run_that_passed(tmp_path):
    finish(tmp_path, b"old", "old")
    finish(tmp_path, b"new", "new")
    finish(tmp_path, b"poor", "poor", passed=False)
    finish(tmp_path, b"again", "old")
    assert stored(tmp_path) == b"new"
    assert (tmp_path / "old/scores.json").read_bytes() == b"old"


def test_a_damaged_archive_is_not_published(tmp_path):
    storage.write_bytes(str(tmp_path / "run/fits/outputs.zip"), b"damaged")
    with pytest.raises(StorageError, match="damaged"):
        finish(tmp_path, b"first")
    finish(tmp_path, b"second")
    assert stored(tmp_path) == b"second"


def test_reading_refuses_what_is_changed_newer_or_absent(tmp_path):
    with pytest.raises(InputError, match="no complete run"):
        runs.resolve_run(str(tmp_path))
    finish(tmp_path, b"first")
    (tmp_path / "run/scores.json").write_text("edited")
    with pytest.raises(InputError, match=r"scores\.json was changed"):
        stored(tmp_path)
    (tmp_path / "run/manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer hct-job"):
        runs.resolve_run(str(tmp_path))
