"""Deleting old runs.

A run is first marked as pruned in the history, which fails if the latest run has changed meanwhile and makes `promote`
refuse it from then on. Its manifest goes before its outputs, so a crash leaves nothing that looks complete, and the
mark lists the files for the next `prune` to finish with. Only a file that still has its published contents is deleted.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from hct.errors import InputError
from job.store import runs, storage
from job.store.decisions import Decision, History, RunRef, read_history, settle
from job.store.manifest import Manifest

log = logging.getLogger(__name__)


def prune(output: str, keep: int, *, dry_run: bool = False, spare: Collection[str] = ()) -> Iterator[str]:
    """Delete old runs, and yield each one's name.

    The `keep` newest stay, and as many of those that have been the latest. So do the latest run, the last before it
    that opens, and those in `spare`.
    """
    stored: dict[str, set[str]] = defaultdict(set)  # one listing, so that a folder without files costs nothing
    for path in storage.list_files(output):
        folder, _, name = path.partition("/")
        stored[folder].add(name)
    if not stored or runs.MANIFEST in stored:
        raise InputError(f"{storage.redact(output)} is no output folder. Name the folder that holds the runs.")
    history, complete = (read_history if dry_run else settle)(output), _complete_runs(output, stored)
    kept = _kept(history, complete, keep)
    for decision in list(history.pruned.values()):
        names = stored.get(decision.run.run_id, set())
        if not names & {runs.MANIFEST, runs.CLAIM} and _delete_outputs(history, decision, names, dry_run):
            yield decision.run.run_id

    for run in sorted(complete, key=lambda run: run.finished_at):
        while run.run_id not in kept and run.run_id not in spare:
            try:
                if _delete(history, run, complete[run], stored[run.run_id], dry_run):
                    yield run.run_id
                    break
            except InputError as error:
                log.warning("%s is left as it is. %s", run.run_id, error)
                break
            history = read_history(output, history)
            kept = _kept(history, complete, keep)
    if not dry_run:
        history.summarize()


def _kept(history: History, complete: Mapping[RunRef, Manifest], keep: int) -> set[str]:
    if damage := history.fault():
        raise InputError(f"Nothing is pruned while the latest run cannot be read. {damage}")
    newest = sorted((run for run in complete if run not in history.pruned), key=lambda run: run.finished_at)
    names = {run.run_id for run in (*newest[-keep:], *[run for run in newest if history.has_been_latest(run)][-keep:])}
    # `latest.json` may name a link, or have been edited by hand, or not yet follow the last move.
    names |= {move.run.run_id for move in history.moves[-1:]}
    if history.live:
        names |= {history.live.run.run_id, history.live.manifest.run_id}
    return names | {run.run_id for run in filter(None, [history.previous()])}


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


def _delete(history: History, run: RunRef, manifest: Manifest, stored: set[str], dry_run: bool) -> bool:
    """False if another writer has decided something since `history` was read."""
    url = storage.join(history.output, run.run_id)
    if storage.is_protected(url, stored):
        raise InputError("It is write-protected.")
    if dry_run or runs.find_manifest(url) != manifest:  # another `prune` was quicker
        return True
    if not (run in history.pruned or history.record("pruned", run, checksums=manifest.files)):
        return False
    try:
        storage.remove_all(url, stored.intersection([*runs.fit_paths(manifest), runs.ARCHIVE, runs.CLAIM]))
        storage.remove(storage.join(url, runs.MANIFEST))
    except InputError:
        while not history.record("spared", run):  # it is still whole, and may be promoted
            history = read_history(history.output, history)
        raise
    _delete_outputs(history, history.pruned[run], stored, dry_run)
    return True


def _delete_outputs(history: History, decision: Decision, stored: set[str], dry_run: bool) -> bool:
    """Whether any was left."""
    url = storage.join(history.output, decision.run.run_id)

    def is_ours(path: str) -> bool:
        data = storage.read_optional(storage.join(url, path))
        return data is not None and decision.checksums[path] == runs.checksum(data)

    files = list(filter(is_ours, stored.intersection(decision.files)))
    if not dry_run:
        try:
            storage.remove_all(url, files)
        except InputError as error:
            log.warning("Some files of %s are left. %s", decision.run.run_id, error)
            return False
        folders = {str(folder) for path in decision.files for folder in PurePosixPath(path).parents[:-1]} | {runs.FITS}
        for folder in (*sorted(folders, reverse=True), ""):
            storage.remove_empty_folder(storage.join(url, folder))
        history.finish(decision)
    return bool(files)
