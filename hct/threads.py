"""Independent pieces of work, side by side in this process. NumPy lets go of the interpreter while it computes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

THREADS = min(8, cpu_count())  # within a container's limit

T = TypeVar("T")
R = TypeVar("R")

_LIMITING = Lock()


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in the items' order. They do not depend on the number of threads."""
    in_contexts = [(copy_context(), item) for item in items]
    with _one_blas_thread(), ThreadPoolExecutor(THREADS) as pool:
        # After an error or a signal, `map` drops what has not started.
        return list(pool.map(lambda pair: pair[0].run(work, pair[1]), in_contexts))


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Further threads of BLAS would wait for ours, and would make the order of a sum depend on the number of cores."""
    with ExitStack() as stack:
        # The limit holds for the whole process. A second caller would take it for the one to restore.
        if _LIMITING.acquire(blocking=False):
            stack.callback(_LIMITING.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


@cache
def _blas() -> ThreadpoolController:
    """Finding the libraries takes far longer than limiting them."""
    return ThreadpoolController().select(user_api="blas")
