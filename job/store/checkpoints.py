"""Finished fits in storage, one file each: a SHA-256 line over the rest, a line of JSON, and the fit's own bytes."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from pydantic import JsonValue

from hct.members.fitting import FitKey, FitResult
from hct.record import Record
from job.store import storage
from job.store.manifest import Placement
from job.store.runs import FITS, checksum, fingerprint, fit_file

log = logging.getLogger(__name__)

_TRANSFERS = 4


@dataclass(frozen=True)
class Checkpoint:
    result: FitResult
    placement: Placement


class _Header(Record):
    run: str  # the fingerprint, so that another run's file is never taken for this one's
    key: tuple[str, int, int]
    placement: Placement


class Checkpoints:
    """The stored fits of the run in `url`."""

    def __init__(self, url: str, identity: dict[str, JsonValue]) -> None:
        self._folder = storage.join(url, FITS)
        self._run = fingerprint(identity)

    def load(self, keys: Sequence[FitKey]) -> dict[FitKey, Checkpoint]:
        """Those of the fits that are stored and sound."""
        names = set(storage.list_names(self._folder))
        keys = [key for key in keys if fit_file(*key) in names]
        with ThreadPoolExecutor(_TRANSFERS) as threads:
            found = dict(zip(keys, threads.map(self._load, keys), strict=True))
        for key in keys:
            if found[key] is None:
                log.warning("%s is damaged or gone. The fit will be trained again.", self._url(key))
        return {key: checkpoint for key, checkpoint in found.items() if checkpoint}

    def store(self, key: FitKey, checkpoint: Checkpoint) -> Checkpoint:
        """Store a fit, and return the one that counts: another copy of the run may have stored it first."""
        header = _Header(run=self._run, key=key, placement=checkpoint.placement)
        body = header.model_dump_json().encode() + b"\n" + checkpoint.result.to_bytes()
        data = checksum(body).encode() + b"\n" + body
        if storage.create_bytes(self._url(key), data):
            return checkpoint
        if first := self._load(key):
            return first
        storage.write_bytes(self._url(key), data)
        return checkpoint

    def _load(self, key: FitKey) -> Checkpoint | None:
        digest, _, body = (storage.read_optional(self._url(key)) or b"").partition(b"\n")
        if digest != checksum(body).encode():
            return None
        line, _, payload = body.partition(b"\n")
        header = _Header.model_validate_json(line)
        if header.run != self._run or header.key != key:
            return None
        return Checkpoint(FitResult.from_bytes(payload), header.placement)

    def _url(self, key: FitKey) -> str:
        return storage.join(self._folder, fit_file(*key))


class CheckpointWriter:
    """Stores fits in the background. Leaving its block waits for them, also after an error or Ctrl-C."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints
        self._threads = ThreadPoolExecutor(_TRANSFERS)
        self._writes: dict[FitKey, Future[Checkpoint]] = {}

    def __enter__(self) -> "CheckpointWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=self._failure() is not None)

    def add(self, key: FitKey, checkpoint: Checkpoint) -> None:
        self._writes[key] = self._threads.submit(self._checkpoints.store, key, checkpoint)

    def check(self) -> None:
        """Raise if a write has failed: there is no point in training what cannot be kept."""
        if error := self._failure():
            raise error

    def stored(self) -> dict[FitKey, Checkpoint]:
        return {key: write.result() for key, write in self._writes.items()}

    def _failure(self) -> BaseException | None:
        return next(filter(None, (write.exception() for write in self._writes.values() if write.done())), None)
