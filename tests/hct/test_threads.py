from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import scipy.special  # noqa: F401 (it brings a second BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from hct.threads import each


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set by a thread that ends, since threadpoolctl ignores every other thread while the one that set it lives."""
    with ThreadPoolExecutor(1) as setter:
        limit = setter.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as setter:
        setter.submit(limit.restore_original_limits).result()


def test_blas_has_one_thread_meanwhile_and_all_again_after_two_callers(two_blas_threads):
    has_begun, may_end = Event(), Event()

    def outlast(_):
        meanwhile = blas_threads()
        has_begun.set()
        may_end.wait(10)
        return meanwhile

    with ThreadPoolExecutor(1) as other:

        def start_the_second(_):
            second = other.submit(each, outlast, [0])
            has_begun.wait(10)
            return second

        [second] = each(start_the_second, [0])
        may_end.set()
        assert second.result() == [{1}]
        assert blas_threads() == {2}
