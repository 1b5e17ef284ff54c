"""Independent pieces of work, side by side in this process. NumPy lets go of the interpreter while it computes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from joblib import cpu_count

THREADS = min(8, cpu_count())  # within a container's limit

T = TypeVar("T")
R = TypeVar("R")


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in the items' order. They do not depend on the number of threads."""
    with ThreadPoolExecutor(THREADS) as pool:
        return [done.result() for done in [pool.submit(copy_context().run, work, item) for item in items]]
