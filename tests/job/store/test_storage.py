import errno
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from hct.errors import InputError
from job.errors import StorageError
from job.store import storage
from job.store.redaction import redact
from tests.messages import naming


@pytest.fixture(params=["disk", "memory"])
def folder(request, tmp_path):
    return str(tmp_path / "a [b]*") if request.param == "disk" else f"memory://{uuid.uuid4().hex}"


def test_write_read_list_remove(folder):
    url = storage.join(folder, "deep", "file")
    assert storage.read_optional(url) is None
    assert storage.list_names(folder) == []
    storage.write_bytes(url, b"one")
    storage.write_bytes(url, b"two")
    assert storage.read_bytes(url) == b"two"
    assert storage.list_names(storage.join(folder, "deep")) == ["file"]
    storage.remove(url)
    storage.remove(url)
    with pytest.raises(InputError, match="no such file"):
        storage.read_bytes(url)


def test_create_never_replaces(folder):
    url = storage.join(folder, "file")
    assert storage.create_bytes(url, b"first")
    assert not storage.create_bytes(url, b"second")
    assert storage.read_bytes(url) == b"first"


def test_one_of_many_creators_wins(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        won = list(threads.map(lambda n: storage.create_bytes(str(tmp_path / "file"), bytes([n]) * 9999), range(8)))
    assert won.count(True) == 1
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [bytes([won.index(True)]) * 9999]


def test_create_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    assert [storage.create_bytes(str(tmp_path / "file"), data) for data in (b"a", b"b")] == [True, False]
    assert (tmp_path / "file").read_bytes() == b"a"


def test_a_failed_stream_leaves_the_old_file(folder):
    url = storage.join(folder, "file")
    with storage.open_url(url, "wb") as file:
        file.write(b"old")
    with pytest.raises(ZeroDivisionError), storage.open_url(url, "wb") as file:
        file.write(b"half")
        raise ZeroDivisionError
    with storage.open_url(url) as file:
        assert file.read() == b"old"
    assert storage.list_names(folder) == ["file"]


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    for write in (storage.write_bytes, storage.create_bytes):
        with pytest.raises(StorageError, match=naming("disk", "full")):
            write(str(tmp_path / "file"), b"data")
    assert list(tmp_path.iterdir()) == []


def test_wrong_kinds_of_path(tmp_path):
    (tmp_path / "file").write_text("x")
    with pytest.raises(InputError, match="is a folder"):
        storage.read_bytes(str(tmp_path))
    with pytest.raises(InputError, match=naming("file/below", "folder")):
        storage.create_bytes(str(tmp_path / "file" / "below"), b"x")
    with pytest.raises(InputError, match="Protocol not known"):
        storage.read_bytes("nowhere://bucket/key")


def failing_reads(monkeypatch, errors):
    def cat_file(self, path):
        if errors:
            raise errors.pop()
        return b"data"

    monkeypatch.setattr(MemoryFileSystem, "cat_file", cat_file)
    monkeypatch.setattr(storage.time, "sleep", lambda seconds: None)


def test_passing_faults_are_retried(monkeypatch):
    failing_reads(monkeypatch, [ConnectionError(), TimeoutError()])
    assert storage.read_bytes("memory://file") == b"data"


def test_retries_end(monkeypatch):
    failing_reads(monkeypatch, [ConnectionError("refused")])
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0)
    with pytest.raises(StorageError, match="refused"):
        storage.read_bytes("memory://file")


def test_a_refusal_is_not_retried(monkeypatch):
    failing_reads(monkeypatch, [PermissionError("Access Denied")])
    with pytest.raises(InputError, match="credentials"):
        storage.read_bytes("memory://file")


def test_join_keeps_the_query_last():
    assert storage.join("az://box/runs/?sig=1", "a", "b") == "az://box/runs/a/b?sig=1"
    assert storage.join("what?/", "a") == "what?/a"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s3://key:se/cr+et@bucket/a.csv", "s3://***@bucket/a.csv"),
        ("read https://token@example.test/a: gone", "read https://***@example.test/a: gone"),
        ("https://example.test/a.csv?sig=abc&x=1: gone", "https://example.test/a.csv?***: gone"),
        ("https://example.test:8443/me@home/a.csv", "https://example.test:8443/me@home/a.csv"),
        ("runs/a@b?c", "runs/a@b?c"),
        ("the key made-up-secret is wrong", "the key *** is wrong"),
    ],
)
def test_redact(text, expected, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    assert redact(text) == expected


def test_redact_finds_a_url_quoted_in_pieces():
    assert redact("login hunter22 failed", "ftp://me:hunter22@example.test/a") == "login *** failed"
