import pytest

from hct.errors import InputError
from job.errors import StorageError
from job.store import runs, storage
from job.store.publishing import delete_fits
from tests.job.store.folders import NAMES, WRITES, at_every_step, complete, kill, latest, night


def stored(output):
    """The one version of the contents that a complete run holds."""
    url = runs.resolve_run(str(output))
    (contents,) = {runs.read_output(url, runs.read_manifest(url), name) for name in NAMES}
    assert storage.list_names(storage.join(url, "fits")) == ["plan.json"]
    return contents


def first(output):
    night(output, "run", b"first")


def test_killed_at_any_step(tmp_path, monkeypatch):
    for output in at_every_step(tmp_path, monkeypatch, WRITES, lambda _: None, first, lambda _: kill()):
        is_complete, is_packed = (output / "run/manifest.json").exists(), (output / "run/fits/outputs.zip").exists()
        assert is_complete or latest(output) is None
        assert is_complete or not is_packed or (output / "run/fits/m-r0-f0.fit").exists()
        assert night(output, "run", b"second") == "latest"
        assert stored(output) == (b"first" if is_complete or is_packed else b"second")


def test_a_second_copy_overtakes_at_any_step(tmp_path, monkeypatch):
    def second(output):
        assert night(output, "run", b"second") == "latest"

    names, winners = (*WRITES, "read_optional", "list_names"), set()
    for output in at_every_step(tmp_path, monkeypatch, names, lambda _: None, first, second):
        winners.add(stored(output))
        assert len(list(output.glob("_decisions/*.json"))) == 1
    assert winners == {b"first", b"second"}


def test_the_fits_stay_if_the_outputs_do_not_read_back(tmp_path, monkeypatch):
    create = storage.create_bytes
    monkeypatch.setattr(storage, "create_bytes", lambda url, data: create(url, data[:3] if "oof" in url else data))
    with pytest.raises(InputError, match="was changed"):
        night(tmp_path, "run")
    assert (tmp_path / "run/fits/m-r0-f0.fit").exists()
    assert latest(tmp_path) is None


def test_only_the_runs_own_fits_are_deleted(tmp_path):
    manifest, fits = complete(tmp_path, "run"), tmp_path / "run/fits"
    (fits / "mine.fit").write_text("not the job's")
    delete_fits(str(tmp_path / "run"), manifest)
    assert storage.list_names(str(fits)) == ["mine.fit", "plan.json"]


def test_a_damaged_archive_is_not_published(tmp_path):
    storage.write_bytes(str(tmp_path / "run/fits/outputs.zip"), b"damaged")
    with pytest.raises(StorageError, match="damaged"):
        first(tmp_path)
    night(tmp_path, "run", b"second")
    assert stored(tmp_path) == b"second"


def test_reading_refuses_what_is_changed_newer_or_absent(tmp_path):
    with pytest.raises(InputError, match="no complete run"):
        runs.resolve_run(str(tmp_path))
    first(tmp_path)
    (tmp_path / "run/scores.json").write_text("edited")
    with pytest.raises(InputError, match=r"scores\.json was changed"):
        stored(tmp_path)
    (tmp_path / "run/manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer hct-job"):
        runs.resolve_run(str(tmp_path))
