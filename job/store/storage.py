"""All reading and writing. A URL is a path or anything that fsspec opens.

A file appears whole or not at all. A passing fault is logged and retried for RETRY_SECONDS, and then becomes a
StorageError. A fault that only the user can mend is an InputError at once.
"""

import errno
import io
import logging
import os
import stat
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, Literal, cast

import fsspec
from fsspec.asyn import sync
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

from hct.errors import InputError
from job.errors import StorageError
from job.store import faults
from job.store.redaction import has_userinfo
from job.store.redaction import redact as redact

log = logging.getLogger(__name__)

RETRY_SECONDS = 60.0
ANSWER_SECONDS = 19.0  # for one attempt, so that three of them and their pauses fit in RETRY_SECONDS
BLOCK_BYTES = 4 * 2**20  # a file is read in blocks, so that a stalled transfer shows within one attempt
SLOWEST_TRANSFER = 100_000  # bytes a second: what must be sent in one piece gets this much more time
_EXTRAS = {"gs": "gs", "gcs": "gs", "az": "az", "abfs": "az", "abfss": "az"}


def join(url: str, *parts: str) -> str:
    base, mark, query = url.partition("?") if "://" in url else (url, "", "")
    return "/".join([base.rstrip("/"), *parts]) + mark + query


def split(url: str) -> tuple[str, str]:
    """The folder that holds a file or a folder, and its name there."""
    if "://" not in url:
        path = Path(os.path.normpath(Path(url).expanduser().absolute()))
        return str(path.parent), path.name
    base, mark, query = url.partition("?")
    folder, _, name = base.rstrip("/").rpartition("/")
    return folder + mark + query, name


def read_bytes(url: str) -> bytes:
    data = read_optional(url)
    if data is None:
        raise InputError(f"Cannot read {redact(url)}: no such file. Check the path.")
    return data


def read_optional(url: str) -> bytes | None:
    """The file's contents, or None if there is no such file."""
    fs, path = locate(url)
    if not fs.async_impl:
        return cast(bytes | None, _request("read", url, "cat_file", optional=True))
    info = _request("read", url, "info", optional=True)
    if info is None or info["type"] == "directory":
        return None
    if _is_web(url):  # a web server sends a file in one piece, and may not say how large it is
        size = info["size"] or 16 * BLOCK_BYTES
        return cast(bytes | None, _request("read", url, "cat_file", optional=True, size=size))
    if (info["size"] or 0) <= BLOCK_BYTES:
        return cast(bytes | None, _request("read", url, "cat_file", optional=True))
    with _RemoteFile(url, fs, path, info) as file:
        data = bytes(file.read())
        file.check_unchanged()
    return data


def list_names(url: str) -> list[str]:
    """The names of the files and folders in a folder; none if there is no such folder."""
    paths = _request("list", url, "ls", optional=True, detail=False)
    return sorted(str(found).rstrip("/").rpartition("/")[2] for found in paths or [])


def list_files(url: str) -> list[str]:
    """The paths of all files below a folder. A link is not followed, and not listed."""
    fs, path = locate(url)
    if isinstance(fs, LocalFileSystem):
        found = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        return [file.relative_to(path).as_posix() for file in found if not file.is_symlink()]
    return [str(file).removeprefix(path).lstrip("/") for file in _request("list", url, "find", optional=True) or []]


def is_protected(folder: str, paths: Iterable[str]) -> bool:
    """Whether any of these files, or a folder of theirs, is marked read-only on a disk. That holds even for root."""
    fs, root = locate(folder)
    parts = {Path(root, part) for path in paths for part in (Path(path), *Path(path).parents)}
    with suppress(FileNotFoundError):
        return isinstance(fs, LocalFileSystem) and not all(part.stat().st_mode & stat.S_IWUSR for part in parts)
    return False


def write_bytes(url: str, data: bytes) -> None:
    """Write a file, replacing any that is there."""
    if isinstance(locate(url)[0], LocalFileSystem):
        with open_url(url, "wb") as file:
            file.write(data)
    else:
        _request("write", url, "pipe_file", data, size=len(data))


def create_bytes(url: str, data: bytes) -> bool:
    """Write a file unless it exists. Of any number of callers at once, one writes, and the others get False."""
    if not data:
        raise ValueError("S3 skips the condition for an empty object")
    fs, path = locate(url)

    def create(seconds: float) -> bool:
        try:
            if isinstance(fs, LocalFileSystem):
                with _draft(fs, Path(path), _link) as file:
                    file.write(data)
            else:
                _call(fs, "pipe_file", seconds, path, data, mode="create")
        except OSError as error:
            if isinstance(error, FileExistsError) or faults.service_code(error) == "PreconditionFailed":
                return False
            raise
        return True

    return bool(_retry("write", url, create, len(data)))


def remove(url: str) -> None:
    """Delete a file, if it is there."""
    _request("delete", url, "rm_file", optional=True)


def remove_all(folder: str, paths: Iterable[str]) -> None:
    """Delete these files of a folder, several at a time."""
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda path: remove(join(folder, path)), paths))


def remove_empty_folder(url: str) -> None:
    """A bucket has no folders of its own, so this matters on a disk only."""
    fs, path = locate(url)
    if isinstance(fs, LocalFileSystem) and not any(part.is_symlink() for part in (Path(path), Path(path).parent)):
        with suppress(OSError):  # it holds something, or is gone
            Path(path).rmdir()


@contextmanager
def open_url(url: str, mode: Literal["rb", "wb"] = "rb") -> Iterator[IO[bytes]]:
    """Stream a file. What is written appears at `url` only if the block ends without an error."""
    fs, path = locate(url)
    if mode == "rb":
        with _open_to_read(url, fs, path) as file:
            yield file
        return
    try:
        if not isinstance(fs, LocalFileSystem):
            with tempfile.NamedTemporaryFile() as file:
                yield file
                file.flush()
                _retry("write", url, lambda seconds: _call(fs, "put_file", seconds, file.name, path), file.tell())
        elif Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
            with Path(path).open("wb") as file:
                yield file
        else:
            with _draft(fs, Path(path).resolve(), os.replace) as file:
                yield file
    except OSError as error:
        raise faults.lasting_fault("write", url, error) or StorageError(faults.describe("write", url, error)) from error


@contextmanager
def _open_to_read(url: str, fs: Any, path: str) -> Iterator[IO[bytes]]:
    if isinstance(fs, LocalFileSystem):
        with _retry("read", url, lambda _: fs.open(path, "rb")) as file:
            before = os.fstat(file.fileno())
            yield file
            after = os.fstat(file.fileno())
        if stat.S_ISREG(after.st_mode) and (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
            raise _changed(url)
        return
    info = _request("read", url, "info")
    if info["type"] == "directory":
        raise InputError(f"Cannot read {redact(url)}: it is a folder. Name a file.")
    if info["size"] is None:
        yield io.BytesIO(read_bytes(url))
        return
    with _RemoteFile(url, fs, path, info) as file:
        yield cast(IO[bytes], file)
        file.check_unchanged()


class _RemoteFile(AbstractBufferedFile):  # type: ignore[misc]
    """Reads a block at a time. Each block is a request of its own, and is retried like any other."""

    def __init__(self, url: str, fs: Any, path: str, info: dict[str, Any]) -> None:
        super().__init__(fs, path, block_size=BLOCK_BYTES, size=info["size"])
        self._url = url
        self._version = _version(info)
        self._blocks = 0

    def check_unchanged(self) -> None:
        """Blocks of two versions of a file would make a table that never existed."""
        if self._blocks and _version(_request("read", self._url, "info")) != self._version:
            raise _changed(self._url)

    def _fetch_range(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if _is_web(self._url):  # many web servers cannot send a file in parts
            return read_bytes(self._url)[start:end]
        return b"".join(self._block(at, min(at + BLOCK_BYTES, end)) for at in range(start, end, BLOCK_BYTES))

    def _block(self, start: int, end: int) -> bytes:
        self._blocks += 1
        return bytes(_request("read", self._url, "cat_file", start=start, end=end))


def _changed(url: str) -> StorageError:
    return StorageError(f"{redact(url)} was replaced or changed while it was being read. Run the same command again.")


def _version(info: dict[str, Any]) -> tuple[object, ...]:
    return tuple(info.get(key) for key in ("size", "ETag", "etag"))


def _is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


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


def locate(url: str) -> tuple[Any, str]:
    """The file system that a URL names, and the path there."""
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
        raise InputError(faults.describe("open", url, error)) from error
    return fs, path


def _request(verb: str, url: str, method: str, *more: Any, optional: bool = False, size: int = 0, **named: Any) -> Any:
    """Call a method of the URL's file system on its path. If `optional`, an absent file gives None."""
    fs, path = locate(url)

    def attempt(seconds: float) -> Any:
        try:
            return _call(fs, method, seconds, path, *more, **named)
        except Exception as error:
            if faults.is_absent(error) and url.partition("://")[0] in _EXTRAS:
                _require_bucket(fs, path.partition("/")[0])
            if optional and faults.is_absent(error):
                return None
            raise

    return _retry(verb, url, attempt, size)


@cache
def _require_bucket(fs: Any, bucket: str) -> None:
    """Google's and Azure's drivers report a missing bucket as a missing file. One that exists is asked for once."""
    try:
        _call(fs, "info", ANSWER_SECONDS, bucket)
    except Exception as error:  # any other fault says nothing: a role may read files and not the bucket's properties
        if isinstance(error, FileNotFoundError):
            raise faults.MissingBucketError("container" if "az" in fs.protocol else "bucket") from error


def _call(fs: Any, method: str, seconds: float, *arguments: Any, **named: Any) -> Any:
    """The drivers of buckets and of the web are asynchronous, so a request, with its own retries, can be cancelled."""
    if not fs.async_impl:
        return getattr(fs, method)(*arguments, **named)
    try:
        return sync(fs.loop, getattr(fs, f"_{method}"), *arguments, timeout=seconds, **named)
    except fsspec.FSTimeoutError:
        raise TimeoutError(f"the server was out of reach or gave no answer for {seconds:.0f} s") from None


def _retry(verb: str, url: str, attempt: Callable[[float], Any], size: int = 0) -> Any:
    """`attempt` is given the seconds that it may take. `size` is what it must transfer in one piece."""
    deadline = time.monotonic() + RETRY_SECONDS
    pause = 0.25
    while True:
        try:
            return attempt(min(ANSWER_SECONDS, max(1.0, deadline - time.monotonic())) + size / SLOWEST_TRANSFER)
        except Exception as error:  # each SDK has exception classes of its own
            if fault := faults.lasting_fault(verb, url, error):
                raise fault from error
            described = faults.describe(verb, url, error)
            if "://" not in url or time.monotonic() + pause + ANSWER_SECONDS / 4 > deadline:
                raise StorageError(f"{described} Run the same command again later.") from error
            log.warning("%s Trying again.", described)
        time.sleep(pause)
        pause = min(2 * pause, 4.0)
