"""All reading and writing. A URL is a path or anything that fsspec opens.

A file appears whole or not at all. Passing faults are retried; a fault that only the user can mend is an
InputError at once, and any other a StorageError.
"""

import errno
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from hct.errors import InputError
from job.errors import StorageError
from job.store.redaction import has_userinfo, redact

__all__ = [
    "create_bytes",
    "join",
    "list_names",
    "open_url",
    "read_bytes",
    "read_optional",
    "redact",
    "remove",
    "write_bytes",
]

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_SECONDS = 60.0
_EXTRAS = {"gs": "gs", "gcs": "gs", "az": "az", "abfs": "az", "abfss": "az"}
_CREDENTIAL_FAULTS = {
    "ClientAuthenticationError",
    "DefaultCredentialsError",
    "NoCredentialsError",
    "PartialCredentialsError",
    "ProfileNotFound",
}


def join(url: str, *parts: str) -> str:
    base, mark, query = url.partition("?") if "://" in url else (url, "", "")
    return "/".join([base.rstrip("/"), *parts]) + mark + query


def read_bytes(url: str) -> bytes:
    data = read_optional(url)
    if data is None:
        raise InputError(f"Cannot read {redact(url)}: no such file. Check the path.")
    return data


def read_optional(url: str) -> bytes | None:
    """The file's contents, or None if there is no such file."""
    fs, path = _locate(url)
    return _retry("read", url, lambda: _unless_absent(lambda: bytes(fs.cat_file(path))))


def list_names(url: str) -> list[str]:
    """The names of the files and folders in a folder; none if there is no such folder."""
    fs, path = _locate(url)
    paths = _retry("list", url, lambda: _unless_absent(lambda: fs.ls(path, detail=False)))
    return sorted(str(found).rstrip("/").rpartition("/")[2] for found in paths or [])


def write_bytes(url: str, data: bytes) -> None:
    """Write a file, replacing any that is there."""
    fs, path = _locate(url)
    if isinstance(fs, LocalFileSystem):
        with open_url(url, "wb") as file:
            file.write(data)
    else:
        _retry("write", url, lambda: fs.pipe_file(path, data))


def create_bytes(url: str, data: bytes) -> bool:
    """Write a file unless it exists. Of any number of callers at once, one writes, and the others get False."""
    if not data:
        raise ValueError("S3 skips the condition for an empty object")
    fs, path = _locate(url)

    def create() -> bool:
        try:
            if isinstance(fs, LocalFileSystem):
                with _draft(fs, Path(path), _link) as file:
                    file.write(data)
            else:
                fs.pipe_file(path, data, mode="create")
        except OSError as error:
            if isinstance(error, FileExistsError) or _service_code(error) == "PreconditionFailed":
                return False
            raise
        return True

    return _retry("write", url, create)


def remove(url: str) -> None:
    """Delete a file, if it is there."""
    fs, path = _locate(url)
    _retry("delete", url, lambda: _unless_absent(lambda: fs.rm_file(path)))


@contextmanager
def open_url(url: str, mode: Literal["rb", "wb"] = "rb") -> Iterator[IO[bytes]]:
    """Stream a file. What is written appears at `url` only if the block ends without an error."""
    fs, path = _locate(url)
    if mode == "rb":
        with _retry("read", url, lambda: fs.open(path, "rb")) as file:
            yield file
        return
    try:
        if not isinstance(fs, LocalFileSystem):
            with tempfile.NamedTemporaryFile() as file:
                yield file
                file.flush()
                _retry("write", url, lambda: fs.put_file(file.name, path))
        elif Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
            with Path(path).open("wb") as file:
                yield file
        else:
            with _draft(fs, Path(path).resolve(), os.replace) as file:
                yield file
    except OSError as error:
        raise _lasting_fault("write", url, error) or StorageError(_describe("write", url, error)) from error


@contextmanager
def _draft(fs: Any, path: Path, commit: Callable[[Path, Path], None]) -> Iterator[IO[bytes]]:
    """A hidden file beside `path`, which `commit` gives its name once it is safely on disk."""
    with suppress(FileExistsError):  # a file is in the way: opening the draft says so more clearly
        fs.makedirs(str(path.parent), exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with fs.open(str(draft), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        commit(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _link(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        # FAT, SMB and bucket mounts have no hard links, and so no way to check and name in one step.
        if path.exists():
            raise FileExistsError(path) from error
        draft.replace(path)


def _locate(url: str) -> tuple[Any, str]:
    protocol = url.partition("://")[0] if "://" in url else "file"
    if protocol in ("s3", "s3a", "gs", "gcs") and has_userinfo(url):
        raise InputError(f"{redact(url)} holds credentials. Take them out, and set them in the environment.")
    options: dict[str, Any] = {}
    if protocol in ("s3", "s3a", *_EXTRAS):
        options["use_listings_cache"] = False  # a cached listing hides what other processes write
    try:
        fs, path = fsspec.url_to_fs(url, **options)
    except ImportError as error:
        advice = f"Install hct-job[{_EXTRAS[protocol]}]." if protocol in _EXTRAS else str(error)
        raise InputError(f"Cannot open {redact(url)}: no driver for {protocol}://. {advice}") from error
    except (ValueError, OSError) as error:
        raise InputError(_describe("open", url, error)) from error
    return fs, path


def _unless_absent(action: Callable[[], T]) -> T | None:
    try:
        return action()
    except (FileNotFoundError, NotADirectoryError) as error:
        if _service_code(error) == "NoSuchBucket":
            raise
        return None


def _retry(verb: str, url: str, action: Callable[[], T]) -> T:
    deadline, pause = time.monotonic() + RETRY_SECONDS, 0.25
    while True:
        try:
            return action()
        except Exception as error:  # each SDK has exception classes of its own
            if fault := _lasting_fault(verb, url, error):
                raise fault from error
            if "://" not in url or time.monotonic() + pause > deadline:
                raise StorageError(f"{_describe(verb, url, error)} Run the same command again later.") from error
            log.warning("%s Trying again.", _describe(verb, url, error))
        time.sleep(pause)
        pause = min(2 * pause, 4.0)


def _lasting_fault(verb: str, url: str, error: Exception) -> Exception | None:
    """The error to raise if waiting will not help."""
    start = f"Cannot {verb} {redact(url)}"
    number, code, kind = getattr(error, "errno", None), _service_code(error), type(error).__name__
    if number in (errno.ENOSPC, errno.EDQUOT) or code in ("XMinioStorageFull", "QuotaExceeded"):
        return StorageError(f"{start}: no space left, the disk is full. Free some, then run the same command again.")
    if code == "NoSuchBucket":
        return InputError(f"{start}: the bucket does not exist. Check its name, or create it.")
    if isinstance(error, FileNotFoundError):
        return InputError(f"{start}: no such file. Check the path.")
    if isinstance(error, IsADirectoryError):
        return InputError(f"{start}: it is a folder. Name a file.")
    if isinstance(error, NotADirectoryError):
        return InputError(f"{start}: part of the path is a file, where a folder is needed.")
    if isinstance(error, PermissionError) or number == errno.EROFS or kind in _CREDENTIAL_FAULTS or _refused(error):
        what = "credentials in the environment, and what they may access" if "://" in url else "permissions"
        return InputError(f"{_describe(verb, url, error)} Check the {what}.")
    if number == errno.ENAMETOOLONG or kind == "ParamValidationError" or code == "InvalidBucketName":
        return InputError(f"{_describe(verb, url, error)} Check the name.")
    return None


def _refused(error: Exception) -> bool:
    """HTTP 401 or 403, as aiohttp, Azure's SDK and gcsfs report them. gcsfs gives 403 in words alone."""
    statuses = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    return next(filter(None, statuses), None) in (401, 403) or str(error).startswith("Forbidden: ")


def _service_code(error: Exception) -> str | None:
    """S3's own name for a fault, which s3fs leaves on the cause."""
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None


def _describe(verb: str, url: str, error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return f"Cannot {verb} {redact(url)}: {redact(reason, url).rstrip('.')}."
