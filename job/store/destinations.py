"""Where a command may write a file that the user names."""

from pathlib import Path

import fsspec

from hct.errors import InputError
from job.store import storage
from job.store.runs import LATEST, MANIFEST, read_manifest, resolve_run


def check_output(output: str, source: str, run: str) -> None:
    """Refuse an output that would replace the input, or a file of the run that `run` names or leads to."""
    folder = resolve_run(run)
    if _place(output) == _place(source):
        raise InputError(f"--output {storage.redact(output)} is the input, which would be lost. Choose another name.")
    protected = [storage.join(folder, name) for name in (MANIFEST, *read_manifest(folder).files)]
    if _place(output) in map(_place, [storage.join(run, LATEST), *protected]):
        raise InputError(f"--output {storage.redact(output)} is one of the run's own files. Choose another name.")


def _place(url: str) -> str:
    """The same text for two spellings of one file."""
    protocol, path = fsspec.core.split_protocol(url)
    if protocol in (None, "file", "local"):
        return str(Path(path).expanduser().resolve())
    return f"{protocol}://{path}"
