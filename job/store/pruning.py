"""Deleting old runs.

A run is first marked in the journal, which fails if the latest run has changed meanwhile and makes `promote` refuse it
from then on. Its manifest goes last, so after a crash the next `prune` finds the run again, and deleting needs no room.
Only a file that still has its published contents is deleted.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from hct.errors import InputError
from job.store import runs, storage
from job.store.decisions import Journal, RunRef, read_journal
from job.store.faults import DiskFullError
from job.store.manifest import Manifest

log = logging.getLogger(__name__)


def prune(output: str, keep: int, *, dry_run: bool = False, spare: Collection[str] = ()) -> Iterator[str]:
    """Delete old runs, and yield each one's name.

    The `keep` newest stay, and as many of those that have been the latest. So do the latest run, the last before it
    that opens, recalibrations and their parents, and those in `spare`.
    """
    stored: dict[str, set[str]] = defaultdict(set)  # one listing, so that a folder without files costs nothing
    for path in storage.list_files(output):
        folder, _, name = path.partition("/")
        stored[folder].add(name)
    if not stored or runs.MANIFEST in stored:
        raise InputError(f"{storage.redact(output)} is no output folder. Name the folder that holds the runs.")
    journal = read_journal(output)
    complete = _complete_runs(output, stored)
    kept = _kept(journal, complete, keep)
    for run in sorted(complete, key=lambda run: run.finished_at):
        while run.run_id not in kept and run.run_id not in spare:
            try:
                if _delete(journal, run, complete[run], stored[run.run_id], dry_run):
                    yield run.run_id
                    break
            except InputError as error:
                log.warning("%s is left as it is. %s", run.run_id, error)
                break
            journal = read_journal(output, journal)
            kept = _kept(journal, complete, keep)
    if not dry_run:
        for run in [run for run in journal.deleting if runs.MANIFEST not in stored[run.run_id]]:
            journal.finish(run)  # an earlier `prune` ended after the run's last file
        journal.summarize()


def _kept(journal: Journal, complete: Mapping[RunRef, Manifest], keep: int) -> set[str]:
    if damage := journal.fault():
        raise InputError(f"Nothing is pruned while the latest run cannot be read. {damage}")
    trained = (run for run, manifest in complete.items() if not manifest.parent and run not in journal.deleting)
    newest = sorted(trained, key=lambda run: run.finished_at)
    been_latest = [run for run in newest if journal.has_been_latest(run)]
    names = {run.run_id for run in newest[-keep:] + been_latest[-keep:]}
    # No night makes a recalibration again, and `evaluate` asks its parent who was trained on.
    for run, manifest in complete.items():
        if manifest.parent:
            names |= {run.run_id, storage.split(manifest.parent)[1]}
    # `latest.json` may name a link, or have been edited by hand, or not yet follow the last move.
    names |= {move.run.run_id for move in journal.moves[-1:]}
    for live in filter(None, [journal.live, next(journal.earlier(), None), journal.last_trained()]):
        names |= {live.run.run_id, live.manifest.run_id}
    return names


def _complete_runs(output: str, stored: Mapping[str, set[str]]) -> dict[RunRef, Manifest]:
    """A copy of a run under another name is someone's own, and is left out. So is a run that cannot be read."""
    found = {}
    for name in (name for name, files in stored.items() if runs.MANIFEST in files):
        try:
            manifest = runs.find_manifest(storage.join(output, name))
        except InputError as error:
            log.warning("%s is left as it is. %s", name, error)
            continue
        if manifest and manifest.run_id == name:
            found[RunRef.of(name, manifest)] = manifest
    return found


def _delete(journal: Journal, run: RunRef, manifest: Manifest, stored: set[str], dry_run: bool) -> bool:
    """False if another writer has decided something since `journal` was read."""
    url = storage.join(journal.output, run.run_id)
    if storage.is_protected(url, stored):
        raise InputError("It is write-protected.")
    if dry_run or runs.find_manifest(url) != manifest:  # another `prune` was quicker
        return True
    if not _mark(journal, run):
        return False
    try:
        _remove_files(url, manifest, stored)
    finally:
        journal.finish(run)  # storage that refuses the first file leaves the run whole, and it may be promoted
    return True


def _mark(journal: Journal, run: RunRef) -> bool:
    """A full disk takes no mark, and no promotion either. There it is enough that nothing has been decided so far."""
    try:
        return run in journal.deleting or journal.record("deleting", run)
    except DiskFullError:
        return read_journal(journal.output, journal).decisions == journal.decisions


def _remove_files(url: str, manifest: Manifest, stored: set[str]) -> None:
    def is_ours(path: str) -> bool:
        data = storage.read_optional(storage.join(url, path))
        return data is not None and manifest.files[path] == runs.checksum(data)

    storage.remove_all(url, stored.intersection([*runs.fit_paths(manifest), runs.ARCHIVE, runs.CLAIM]))
    storage.remove_all(url, filter(is_ours, stored.intersection(manifest.files)))
    storage.remove(storage.join(url, runs.MANIFEST))
    folders = {str(folder) for path in manifest.files for folder in PurePosixPath(path).parents[:-1]} | {runs.FITS}
    for folder in (*sorted(folders, reverse=True), ""):
        storage.remove_empty_folder(storage.join(url, folder))
