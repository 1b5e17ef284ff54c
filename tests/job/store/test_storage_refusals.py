"""Refusals in the shapes that gcsfs and adlfs raise them. Neither is installed without its extra."""

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from hct.errors import InputError
from job.errors import StorageError
from job.store import storage


def error_with(**attributes):
    return type("HttpError", (Exception,), attributes)("no")


@pytest.mark.parametrize(
    ("error", "expected", "advice"),
    [
        (OSError("Forbidden: b/hct/o/train.csv\nno access"), InputError, "credentials"),
        (error_with(code=401), InputError, "credentials"),
        (error_with(status_code=403), InputError, "credentials"),
        (error_with(code=503), StorageError, "again later"),
        (error_with(status_code=503), StorageError, "again later"),
    ],
)
def test_a_refusal_is_bad_input_and_an_outage_is_not(monkeypatch, error, expected, advice):
    def fail(*_):
        raise error

    monkeypatch.setattr(MemoryFileSystem, "cat_file", fail)
    monkeypatch.setattr(storage, "RETRY_SECONDS", 0)
    with pytest.raises(expected, match=advice):
        storage.read_bytes("memory://hct/train.csv")
