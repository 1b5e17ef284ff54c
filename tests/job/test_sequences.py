"""The commands in a random order on one output folder. Some are killed, and some find the disk full."""

from functools import partial
from itertools import count

import numpy as np
import pytest
import tomli_w
from click.testing import CliRunner

from job import load_model
from job.cli.main import main
from job.errors import FAILED, HELD
from job.store import runs, storage
from job.store.decisions import read_journal
from tests.job.nights import PATIENTS, SETTINGS
from tests.job.store.folders import WRITES, Killed, fill_disk, latest
from tests.runs import job

STEPS = 30
KEEP = 2
KILLED = 137


def die_after(patch, writes):
    """A killed process writes nothing more, not even to tidy up."""
    calls = count()

    def write(original, *arguments):
        if next(calls) >= writes:
            raise Killed
        return original(*arguments)

    for name in WRITES:
        patch.setattr(storage, name, partial(write, getattr(storage, name)))


def exit_code(command):
    try:
        return CliRunner().invoke(main, command).exit_code
    except Killed:
        return KILLED


def whole_runs(output):
    """By name, the oldest first."""
    found = [runs.read_manifest(str(path)) for path in output.iterdir() if path.is_dir() and not runs.fault(str(path))]
    return {manifest.run_id: manifest for manifest in sorted(found, key=lambda manifest: manifest.finished_at)}


def not_old(output, whole):
    """The newest trained runs, the last two that were the latest, and recalibrations with their parents."""
    trained = [name for name, manifest in whole.items() if not manifest.parent]
    been_latest = dict.fromkeys(move.run.run_id for move in reversed(read_journal(str(output)).moves))
    parents = {storage.split(manifest.parent)[1] for manifest in whole.values() if manifest.parent}
    return {*trained[-KEEP:], *list(been_latest)[:2], *whole.keys() - trained, *parents}


@pytest.fixture
def folder(tmp_path):
    """Settings, a recent cohort, and three nights."""
    (tmp_path / "hct.toml").write_text(tomli_w.dumps(SETTINGS))
    PATIENTS[1_300:].to_csv(tmp_path / "recent.csv", index=False)
    for size in (300, 310, 320):
        job(*night(tmp_path, PATIENTS[:size]))
    return tmp_path


def night(folder, table):
    table.to_csv(folder / "train.csv", index=False)
    return ["run", "--local", f"--config={folder}/hct.toml", f"--train={folder}/train.csv", f"--output={folder}/runs"]


def draw_command(rng, folder, step):
    output = folder / "runs"
    some_run = rng.choice(sorted(output.glob("*/manifest.json"), key=lambda path: path.stat().st_mtime_ns)).parent
    match rng.choice(["sound", "damaged", "recalibrate", "promote", "prune"], p=[0.3, 0.1, 0.1, 0.25, 0.25]):
        case "sound":
            return [*night(folder, PATIENTS[: 330 + step]), f"--keep={KEEP}"]
        case "damaged":
            return night(folder, PATIENTS[100 : 330 + step])
        case "recalibrate":
            return ["recalibrate", f"--run={some_run}", f"--input={folder}/recent.csv", f"--output={output}"]
        case "promote":
            return ["promote", f"--run={some_run}"]
        case "prune":
            return ["prune", f"--output={output}", f"--keep={KEEP}"]


def test_the_latest_run_opens_and_only_old_runs_are_deleted(folder, monkeypatch):
    rng = np.random.default_rng(0)
    output = folder / "runs"
    deleted, ends = set(), []
    for step in range(STEPS):
        before = whole_runs(output)
        command = draw_command(rng, folder, step)
        fate = rng.choice(["none", "killed", "full disk"], p=[0.45, 0.45, 0.1])
        writes = rng.integers(80 if command[0] in ("run", "recalibrate") else 6)
        with monkeypatch.context() as patch:
            if fate == "killed":
                die_after(patch, writes)
            if fate == "full disk":
                fill_disk(patch)
            ends.append(exit_code(command))
        assert ends[-1] != FAILED or (fate == "full disk" and command[0] != "prune"), (step, command)

        after = whole_runs(output)
        assert latest(output) in after, (step, command)
        assert not (before.keys() - after.keys()) & not_old(output, before | after), (step, command)
        deleted |= before.keys() - after.keys()
    assert load_model(output).predict(folder / "recent.csv")["prediction"].notna().any()
    assert deleted and {0, HELD, KILLED} <= set(ends)
