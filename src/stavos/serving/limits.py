"""How much work a process takes at once."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stavos.serving.calls import current_call


def core_count() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no quota
        return cores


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
