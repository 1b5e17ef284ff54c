"""Deleting old runs.

A run is first marked as pruned in the history, which fails if the latest run has changed meanwhile and makes `promote`
refuse it from then on. Its manifest goes before its outputs, so a crash leaves nothing that looks complete, and the
mark lists the files for the next `prune` to finish with.
"""

import logging
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from hct.errors import InputError
from job.store import runs, storage
from job.store.decisions import History, RunRef, read_history
from job.store.manifest import Manifest

log = logging.getLogger(__name__)


def prune(output: str, keep: int, *, dry_run: bool = False, spare: Collection[str] = ()) -> Iterator[str]:
    """Delete all but the `keep` newest complete runs, the latest and those in `spare`. Yields each one's name."""
    if not storage.list_names(output) or runs.find_manifest(output):
        raise InputError(f"{storage.redact(output)} is no output folder. Name the folder that holds the runs.")
    history, complete = read_history(output), _complete_runs(output)
    _latest_names(history)  # refuses a folder whose latest run cannot be read
    for run_id, files in _half_deleted(history).items():
        if not dry_run:
            _delete_outputs(storage.join(output, run_id), files)
        yield run_id

    marked = [run for run in complete if history.is_pruned(run)]
    others = sorted(complete.keys() - marked, key=lambda run: run.finished_at)
    for run in (*marked, *others[:-keep]):
        while run.run_id not in (*spare, *_latest_names(history)):
            if dry_run or _delete(history, run, complete[run]):
                yield run.run_id
                break
            history = read_history(output, history)
        history = read_history(output, history)


def _latest_names(history: History) -> set[str]:
    """The latest run under each name that it may have: `latest.json` may name a link, or have been edited by hand."""
    if history.damage:
        raise InputError(f"Nothing is pruned while the latest run cannot be read. {history.damage}")
    names = {move.run.run_id for move in history.moves[-1:]}
    if history.live:
        names |= {history.live.run.run_id, history.live.manifest.run_id}
    if history.moves and not history.is_settled:  # readers still follow the pointer from before the last move
        names |= {move.replaced.run_id for move in history.moves[-1:] if move.replaced}
    return names


def _complete_runs(output: str) -> dict[RunRef, Manifest]:
    """A copy of a run under another name is someone's own, and is left out. So is a run that cannot be read."""
    found = {}
    for name in storage.list_names(output):
        try:
            manifest = runs.find_manifest(storage.join(output, name))
        except InputError as error:
            log.warning("%s is left as it is. %s", name, error)
            continue
        if manifest and manifest.run_id == name:
            found[RunRef.of(name, manifest)] = manifest
    return found


def _half_deleted(history: History) -> dict[str, tuple[str, ...]]:
    """The files that an interrupted `prune` left, by run. A folder with a claim belongs to a run in progress."""
    folders = set(storage.list_names(history.output))
    found: dict[str, tuple[str, ...]] = {}
    for decision in history.of_kind("pruned"):
        url = storage.join(history.output, decision.run.run_id)
        if decision.run.run_id in folders:
            names = set(storage.list_names(url))
            if runs.MANIFEST not in names and storage.read_optional(storage.join(url, runs.CLAIM)) is None:
                is_left = any(_exists(storage.join(url, path)) for path in decision.files)
                found |= {decision.run.run_id: decision.files} if is_left else {}
    return found


def _exists(url: str) -> bool:
    folder, name = storage.split(url)
    return name in storage.list_names(folder)


def _delete(history: History, run: RunRef, manifest: Manifest) -> bool:
    """False if another writer has decided something since `history` was read."""
    url, files = storage.join(history.output, run.run_id), tuple(manifest.files)
    if runs.find_manifest(url) != manifest:  # another `prune` was quicker
        return True
    if not (history.is_pruned(run) or history.record("pruned", run, files=files)):
        return False
    storage.remove_all(url, _inside([*runs.fit_paths(manifest), runs.ARCHIVE, runs.CLAIM]))
    storage.remove(storage.join(url, runs.MANIFEST))
    _delete_outputs(url, files)
    return True


def _delete_outputs(url: str, files: Collection[str]) -> None:
    files = _inside(files)
    storage.remove_all(url, files)
    folders = {str(folder) for path in files for folder in PurePosixPath(path).parents[:-1]} | {runs.FITS}
    for folder in sorted(folders, reverse=True):
        storage.remove_empty_folder(storage.join(url, folder))
    storage.remove_empty_folder(url)


def _inside(paths: Collection[str]) -> list[str]:
    return [path for path in paths if ".." not in path.split("/")]
