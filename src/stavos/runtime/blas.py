"""One BLAS thread in a program that imported us, as the command line and the servers have.

More would change the last digits.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)
_lock, _limit, _users = threading.Lock(), ExitStack(), list[None]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave lifts it."""
    with _lock:
        if not _users:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
