"""Claiming a run's folder, and publishing into it so that a crash or a second copy of the run does no harm.

There are no locks, which a killed process would leave behind. Each decision is one conditional create:

1. `fits/plan.json` decides which inputs and settings the folder is for.
2. `fits/outputs.zip` decides whose outputs count. Every copy unpacks that one, so all write the same bytes.
3. `manifest.json` completes the run. Its files are then read back, and only then are the fits and the archive deleted.
"""

import io
import logging
import zipfile
from collections.abc import Callable, Mapping, Sequence

from hct.errors import InputError
from job.errors import StorageError
from job.store import runs, storage
from job.store.destinations import check_folder_of_runs
from job.store.manifest import Claim, Manifest

log = logging.getLogger(__name__)


def find_complete(url: str) -> Manifest | None:
    """The manifest of the run in `url`, if it is complete and its files are as they were published."""
    if manifest := runs.find_manifest(url):
        runs.verify(url, manifest)
        log.info("The run %s is already complete. Nothing is trained or overwritten.", manifest.run_id)
    return manifest


def claim(url: str, record: Claim) -> None:
    """Take the run's folder, which also shows, before any training, that it can be written to."""
    check_owner(url, record)
    if not storage.create_bytes(storage.join(url, runs.CLAIM), runs.json_bytes(record)):
        check_owner(url, record)


def check_owner(url: str, record: Claim) -> None:
    """Refuse a folder in which another run was started, or whose files this one would replace."""
    check_folder_of_runs(storage.split(url)[0])
    names = {path.partition("/")[0].lower() for path in storage.list_files(url)}
    owner = runs.find_claim(url)
    if not owner and (in_the_way := sorted(names.intersection(runs.OWN_NAMES) - {runs.FITS})):
        raise InputError(
            f"{storage.redact(url)} holds files that the run would replace: {', '.join(in_the_way)}. Choose another "
            "--run-id, or move them away."
        )
    if owner and owner.identity != record.identity:
        keys = {**record.identity, **owner.identity}
        different = [key for key in keys if owner.identity.get(key) != record.identity.get(key)]
        raise name_taken(url, ["version"] if "version" in different else different)


def name_taken(url: str, different: Sequence[str]) -> InputError:
    return InputError(
        f"The run in {storage.redact(url)} was started with other data or settings (they differ in: "
        f"{', '.join(different)}). Choose another --run-id, or leave it out."
    )


def publish(url: str, files: Mapping[str, bytes], describe: Callable[[Mapping[str, bytes]], Manifest]) -> Manifest:
    """Complete the run in `url`, and return the manifest that stands. `describe` gets the files that count."""
    archive_url = storage.join(url, runs.ARCHIVE)
    ours = _pack(files)
    archive = ours if storage.create_bytes(archive_url, ours) else storage.read_optional(archive_url)
    # An archive is deleted only once there is a manifest. So if there is none now, this archive is the first.
    if runs.find_manifest(url) is None:
        files = _unpack(archive_url, archive)
        for name, data in files.items():
            path = storage.join(url, name)
            if not storage.create_bytes(path, data) and storage.read_optional(path) != data:
                raise InputError(f"{storage.redact(path)} is in the way. Move it, and run the same command again.")
        storage.create_bytes(storage.join(url, runs.MANIFEST), runs.json_bytes(describe(files)))
    manifest = runs.read_manifest(url)
    runs.verify(url, manifest)
    return manifest


def delete_fits(url: str, manifest: Manifest) -> None:
    """Delete what only resuming needed, once the run is complete and verified. The claim stays.

    A second copy of the run keeps its fits in memory, and deletes those that it stores later when it gets here.
    """
    stored = {f"{runs.FITS}/{name}" for name in storage.list_names(storage.join(url, runs.FITS))}
    storage.remove_all(url, stored.intersection([*runs.fit_paths(manifest), runs.ARCHIVE, runs.ATTEMPT]))


def _pack(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def _unpack(url: str, data: bytes | None) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data or b"")) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        if any(".." in name.split("/") for name in files):
            raise zipfile.BadZipFile("a path leaves the run's folder")
    except zipfile.BadZipFile as error:
        storage.remove(url)
        raise StorageError(f"{storage.redact(url)} was damaged, and is removed. Run the same command again.") from error
    return files
