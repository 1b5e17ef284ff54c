import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from hct.threads import each


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_work_side_by_side_has_one_thread_of_blas_and_gives_the_others_back():
    with threadpool_limits(2, "blas"):
        results = each(lambda size: (np.ones(size) @ np.ones(size), min(blas_threads())), [3, 1, 2])
        assert results == [(3, 1), (1, 1), (2, 1)]
        assert blas_threads() == {2}
