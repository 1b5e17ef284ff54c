"""Where a command may write what the user names."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from fsspec.implementations.local import LocalFileSystem

from hct.errors import InputError
from job.store import runs, storage

DEPTH = 3  # of the deepest file in a run's or a search's folder


def check_output(output: str, sources: Collection[str | None], suffixes: Collection[str]) -> str:
    """Refuse an output that would replace an input, or anything that the job keeps. Gives its suffix."""
    place = place_of(output)
    shown = storage.redact(output)
    suffix = PurePosixPath(output.partition("?")[0] if "://" in output else output).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"--output {shown} must end in {' or '.join(filter(None, suffixes))}.")
    if _address(place) in (_address(place_of(source)) for source in sources if source):
        raise InputError(f"--output {shown} is an input, which would be lost. Choose another name.")
    if _is_kept(place):
        raise InputError(f"--output {shown} is one of the job's own files. Choose a name outside the folder of runs.")
    return suffix


def check_folder_of_runs(output: str) -> None:
    """Refuse a folder in which a run keeps its own files."""
    if _is_kept(storage.join(place_of(output), runs.SCORES)):
        raise InputError(f"--output {storage.redact(output)} is a run's own folder. Name a folder of runs.")


def place_of(url: str) -> str:
    """A URL as it is, or an absolute path without links."""
    fs, path = storage.locate(url)
    return str(Path(path).resolve()) if isinstance(fs, LocalFileSystem) else url


def _address(place: str) -> str:
    """The same text for all of a service's schemes, such as s3:// and s3a://."""
    fs, path = storage.locate(place)
    return str(fs.unstrip_protocol(path))


def _is_kept(place: str) -> bool:
    folder, name = storage.split(place)
    if name.lower() in (runs.LATEST, runs.MANIFEST) or storage.split(folder)[1] == runs.DECISIONS:
        return True
    for _ in range(DEPTH):
        marks = [runs.MANIFEST, runs.CLAIM] if name.lower() in runs.OWN_NAMES else []
        if storage.split(storage.split(folder)[0])[1] == runs.SEARCHES:
            marks.append(runs.SEARCH)
        with suppress(InputError):  # a folder above may be closed to this user
            if any(storage.read_optional(storage.join(folder, mark)) for mark in marks):
                return True
        if "://" in folder and "/" not in folder.partition("://")[2].rstrip("/"):
            break
        folder, name = storage.split(folder)
    return False
