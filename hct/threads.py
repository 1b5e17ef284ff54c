"""Independent pieces of work, side by side in this process. NumPy lets go of the interpreter while it computes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

THREADS = min(8, cpu_count())  # within a container's limit

T = TypeVar("T")
R = TypeVar("R")


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in the items' order. They do not depend on the number of threads."""
    in_contexts = [(copy_context(), item) for item in items]
    # Further threads of BLAS would wait for these, and would make the order of a sum depend on the number of cores.
    with _blas().limit(limits=1), ThreadPoolExecutor(THREADS) as pool:
        # After an error or a signal, `map` drops what has not started.
        return list(pool.map(lambda pair: pair[0].run(work, pair[1]), in_contexts))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
