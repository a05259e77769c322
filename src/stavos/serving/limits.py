"""How much work a process takes at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stavos.serving.calls import current_call


class Gate:
    """Lets a few calls work at a time, so that memory does not grow with the number waiting."""

    def __init__(self, width: int) -> None:
        self._slots = threading.Semaphore(width)

    @contextmanager
    def entered(self) -> Iterator[None]:
        while not self._slots.acquire(timeout=0.2):
            current_call().check()
        try:
            yield
        finally:
            self._slots.release()
