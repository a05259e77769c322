"""One thread for BLAS and OpenCV in a program that imported us, as our own processes have.

More would change the last digits, and pixels at an edge.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)
_lock, _limit, _users = threading.Lock(), ExitStack(), list[None]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave lifts it."""
    with _lock:
        if not _users:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
            _limit.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
