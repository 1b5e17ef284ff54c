"""Ordinary use that must lose no file."""

import shutil
import stat

import pytest
from click.testing import CliRunner

from hct.errors import InputError
from job.cli.main import main
from job.store import storage
from job.store.promotion import promote
from tests.job.store.folders import BAD, complete, files, folders, latest, night, pruned, start
from tests.messages import mentions, naming
from tests.releases.frozen import frozen


def nights(output, names="abcde"):
    for name in names:
        assert night(output, name) == "latest"


def job(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_held_runs_displace_no_run_that_has_been_the_latest(tmp_path):
    nights(tmp_path, "ab")
    for name in "xyz":
        night(tmp_path, name, reasons=BAD)
    nights(tmp_path, "c")
    assert pruned(tmp_path, keep=3) == ["x"]
    assert (pruned(tmp_path, keep=1), folders(tmp_path)) == (["a", "y", "z"], {"b", "c"})


def test_the_run_before_the_latest_is_one_that_opens(tmp_path):
    nights(tmp_path)
    (tmp_path / "d/scores.json").unlink()
    pruned(tmp_path)
    assert "c" in folders(tmp_path)


@pytest.mark.parametrize("lose", [lambda run: (run / "model/bundle.json").unlink(), shutil.rmtree])
def test_nothing_is_pruned_while_the_latest_run_lacks_a_file_and_status_says_so(tmp_path, lose):
    nights(tmp_path)
    lose(tmp_path / "e")
    before = files(tmp_path)
    with pytest.raises(InputError, match="Nothing is pruned"):
        pruned(tmp_path)
    assert files(tmp_path) == before
    result = job("status", "--run", tmp_path, "--json")
    assert result.exit_code == 2
    assert mentions(result.output, "latest", "read", str(tmp_path / "e"))
    assert f"hct-job promote --run {tmp_path / 'd'}" in result.output


@pytest.mark.parametrize("linked", ["a", "a/model"])
def test_pruning_follows_no_link(tmp_path, linked):
    output, archive = tmp_path / "runs", tmp_path / "archive"
    nights(output)
    (output / linked).rename(archive)
    (output / linked).symlink_to(archive)
    before = files(archive)
    assert {"b", "c"} <= set(pruned(output))
    assert files(archive) == before


@pytest.mark.parametrize("protection", ["a", "a/model", "a/oof.parquet", "by the server"])
def test_a_protected_run_stays_whole_and_blocks_nothing(tmp_path, monkeypatch, caplog, protection):
    def refuse(url, remove=storage.remove):
        if url.startswith(f"{tmp_path}/a/"):
            raise InputError(f"Cannot delete {url}: Access Denied.")
        remove(url)

    nights(tmp_path)
    before = files(tmp_path / "a")
    if protection == "by the server":
        monkeypatch.setattr(storage, "remove", refuse)
    else:
        (tmp_path / protection).chmod(stat.S_IRUSR | stat.S_IXUSR)
    assert pruned(tmp_path) == ["b", "c"]
    assert [record.args[0] for record in caplog.records if record.levelname == "WARNING"] == ["a"]
    assert files(tmp_path / "a") == before
    promote(str(tmp_path / "a"))
    assert latest(tmp_path) == "a"


def test_pruning_leaves_what_someone_has_written_under_the_name_of_a_runs_file(tmp_path):
    nights(tmp_path)
    (tmp_path / "a/scores.json").write_text("mine")
    pruned(tmp_path)
    storage.write_bytes(str(tmp_path / "b/scores.json"), b"mine")
    assert pruned(tmp_path) == []
    assert files(tmp_path / "a") == files(tmp_path / "b") == {"scores.json": b"mine"}


@pytest.mark.parametrize("part", ["", "model"])
def test_what_is_restored_from_a_backup_is_not_pruned_again(tmp_path, part):
    output = tmp_path / "runs"
    nights(output, "abc")
    before = files(shutil.copytree(output / "a" / part, tmp_path / "backup"))
    assert pruned(output) == ["a"]
    shutil.copytree(tmp_path / "backup", output / "a" / part)
    assert (pruned(output, keep=10), files(output / "a" / part)) == ([], before)
    if not part:
        promote(str(output / "a"))


def test_a_run_takes_no_folder_that_holds_other_files(tmp_path):
    storage.write_bytes(str(tmp_path / "paper/scores.json"), b"mine")
    with pytest.raises(InputError, match=r"holds files.*scores\.json"):
        start(tmp_path, "paper")
    assert files(tmp_path) == {"paper/scores.json": b"mine"}


def test_publishing_replaces_no_file_that_came_during_training(tmp_path):
    start(tmp_path, "paper")
    (tmp_path / "paper/scores.json").write_text("mine")
    with pytest.raises(InputError, match=naming(str(tmp_path / "paper/scores.json"), "move")):
        complete(tmp_path, "paper")
    (tmp_path / "paper/scores.json").rename(tmp_path / "mine")
    assert (night(tmp_path, "paper"), (tmp_path / "mine").read_text()) == ("latest", "mine")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate", "runs/latest.json"),
        ("evaluate", "runs/manifest.json"),
        ("evaluate", "runs/_decisions/000001.json"),
        ("evaluate", "runs/_decisions/000002.json"),
        ("evaluate", "runs/registry/report.html"),
        ("evaluate", "runs/formula/fits/plan.json"),
        ("evaluate", "runs/unfinished/report.html"),
        ("evaluate", "runs/tuning/search/trials/1.json"),
        ("evaluate", "e.pdf"),
        ("predict", "runs/stacker/submission.csv"),
        ("predict", "runs/formula/../stacker/oof.parquet"),
        ("predict", "link.parquet"),
        ("predict", "later.csv"),
    ],
)
def test_an_output_replaces_nothing_that_the_job_keeps(tmp_path, command, name):
    released = frozen(1)
    output, source = (
        shutil.copytree(released / "output", tmp_path / "runs"),
        shutil.copy(released / "later.csv", tmp_path),
    )
    promote(str(output / "formula"))
    start(output, "unfinished")
    storage.write_bytes(str(output / "tuning/search/search.json"), b"{}")
    (tmp_path / "link.parquet").symlink_to(output / "registry/oof.parquet")
    before = files(tmp_path)
    result = job(command, "--run", output / "formula", "--input", source, "--output", tmp_path / name)
    assert (result.exit_code, "--output" in result.output) == (2, True), result.output
    assert files(tmp_path) == before
