"""Complete runs of a few bytes each, and a way to crash or interleave the writers of their folder."""

import errno
import os
from datetime import UTC, datetime
from functools import partial
from itertools import count

from job.store import runs, storage
from job.store.decisions import read_journal
from job.store.manifest import Claim, FitCounts, FitRecord, Manifest, Timing, Verdict
from job.store.promotion import conclude
from job.store.pruning import prune
from job.store.publishing import claim, delete_fits, publish

NAMES = ("model/bundle.json", "oof.parquet", "scores.json")
BAD = ("It is bad.",)
WRITES = ("create_bytes", "write_bytes", "remove")
FIT = FitRecord(pool="cpu", node="", attempts=1, member="m", repeat=0, fold=0, seconds=0, device="cpu", reused=False)


class Killed(BaseException):
    pass


def kill():
    raise Killed


def verdict(history, reasons=()):
    live = history.live
    name, finished_at = (live.run.run_id, live.run.finished_at) if live else (None, None)
    return Verdict(latest=name, latest_finished_at=finished_at, compared=bool(live), reasons=reasons)


def start(output, run_id, data=None):
    """Claim the run's folder and store its one fit. Runs with the same `data` have the same identity."""
    url, identity, now = storage.join(str(output), run_id), {"data": data or run_id}, datetime.now(UTC)
    claim(url, Claim(run_id=run_id, identity=identity, synthetic=False, folds=1, repeats={"m": 1}, started_at=now))
    storage.write_bytes(storage.join(url, "fits/m-r0-f0.fit"), b"fit")
    return url, identity


def complete(output, run_id, contents=b"contents", reasons=(), synthetic=False, data=None, parent=None):
    if manifest := runs.find_manifest(storage.join(str(output), run_id)):
        return manifest
    url, identity = start(output, run_id, data)

    def describe(files):
        return Manifest(
            run_id=run_id,
            version="0",
            synthetic=synthetic,
            score=0.6,
            finished_at=datetime.now(UTC),
            command="",
            settings={},
            identity=identity,
            input_hashes={"train": identity["data"]},
            libraries={},
            fits=FitCounts(trained=1, reused=0),
            fit_records=(FIT,),
            timing=Timing(startup=0, fitting=0, final=0, actors=0, busy_share=None),
            files={name: runs.checksum(data) for name, data in files.items()},
            parent=parent and storage.join(str(output), parent),
        )

    gate = runs.json_bytes(verdict(read_journal(str(output)), reasons))
    return publish(url, dict.fromkeys(NAMES, contents) | {runs.VERDICT: gate}, describe)


def night(output, run_id, *arguments, min_score=None, judge=verdict, **options):
    """The steps of `run` after training. Returns what became of the run."""
    manifest = complete(output, run_id, *arguments, **options)
    standing = conclude(str(output), run_id, manifest, min_score, judge)
    delete_fits(storage.join(str(output), run_id), manifest)
    return standing.state


def before_call(patch, names, step, action):
    """Take `action` just before the storage call with this number. Returns a list that is filled once it is taken."""
    calls, taken = count(), []

    def wrapped(original, *args):
        if next(calls) == step:
            taken.append(step)
            action()
        return original(*args)

    for name in names:
        patch.setattr(storage, name, partial(wrapped, getattr(storage, name)))
    return taken


def fill_disk(patch, is_full=lambda: True):
    """No write reaches the disk while it `is_full`."""

    def fsync(_):
        if is_full():
            raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(os, "fsync", fsync)


def at_every_step(tmp_path, monkeypatch, names, prepare, act, interrupt):
    """Yields an output folder for each storage call of `act`, with `interrupt(output)` taken before that call."""
    for step in count():
        output = tmp_path / str(step)
        prepare(output)
        with monkeypatch.context() as patch:
            taken = before_call(patch, names, step, partial(interrupt, output))
            try:
                act(output)
            except Killed:
                assert taken
        if not taken:
            assert step > 2
            return
        yield output


def latest(output):
    return runs.find_latest(str(output))


def pruned(output, keep=1, **options):
    return list(prune(str(output), keep, **options))


def files(output):
    return {str(path.relative_to(output)): path.read_bytes() for path in output.rglob("*") if path.is_file()}


def folders(output):
    return {path.name for path in output.iterdir() if path.is_dir()} - {"_decisions"}
