import numpy  # noqa: F401 - it loads BLAS
from threadpoolctl import threadpool_info, threadpool_limits

from stavos.runtime.blas import one_blas_thread


def threads():
    return max(one["num_threads"] for one in threadpool_info() if "numpy" in one["filepath"])


def test_calls_that_overlap_give_the_threads_back_after_the_last():
    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == 1
        second.__exit__(None, None, None)
        assert threads() == 2
