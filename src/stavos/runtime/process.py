"""This process's cores, and its settings where it is ours and not one that imported us."""

import ctypes
import math
import os
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

#: glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, and the bytes that each is set to.
_MALLOC = {-1: 512 << 20, -3: 32 << 20}


def use_one_thread() -> None:
    """Call before NumPy and OpenCV load.

    Our arrays are small: the libraries' thread pools spend more CPU waiting than they save, and
    recordings run side by side instead.
    """
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")


def reuse_memory() -> None:
    """Keep freed arrays' pages for the next ones: faulting them in costs a tenth of a well."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC.items():
            ctypes.CDLL(None).mallopt(option, size)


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


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM ends the work as Ctrl-C does, so that it can clean up.

    So does SIGINT, which a job that a script puts in the background would ignore.
    """
    numbers = signal.SIGTERM, signal.SIGINT
    earlier = [signal.signal(number, signal.default_int_handler) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)
