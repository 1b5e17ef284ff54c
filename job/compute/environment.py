"""Environment variables that hold for a while."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hct.errors import InputError


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set variables for this process and those it starts, and put the old values back afterwards."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def mounted_secrets() -> dict[str, str]:
    """A variable for each file in the folder that HCT_SECRETS_DIR names, which is how Kubernetes mounts a secret.

    A pod's variables are fixed when it starts, but a mounted secret follows every change. So each run on a Ray head
    that stands for months gets the current credentials.
    """
    if not (folder := os.environ.get("HCT_SECRETS_DIR")):
        return {}
    try:
        files = [path for path in Path(folder).iterdir() if path.is_file() and path.name.isidentifier()]
        # A value that was written with `echo` ends in a line break, which is no part of a key.
        return {path.name: os.fsdecode(path.read_bytes()).rstrip("\r\n") for path in files}
    except OSError as error:
        raise InputError(f"HCT_SECRETS_DIR: cannot read {error.filename}: {error.strerror}.") from error
