"""The errors that a user is meant to read, and how their messages name a setting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Spelling = Callable[[str, str | None], str]  # from a setting's name and a value to the words for them


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and what to do; a retry will not help."""


class FitError(RuntimeError):
    """A member could not be trained, or predicted something that is not a finite number."""


def as_parameter(name: str, value: str | None) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=as_parameter)


def setting(name: str, value: str | None = None) -> str:
    """A setting as the user would write it, for a message: `time_unit='days'`, unless `spelled` says otherwise."""
    return _spelling.get()(name, value)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """Within this block, messages name settings in the caller's own way, such as a command line's."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
