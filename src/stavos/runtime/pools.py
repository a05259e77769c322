"""Worker processes that end with their parent, and do not run the user's script again."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from stavos.runtime.process import reuse_memory, use_one_thread


def process_pool(width: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(width, multiprocessing.get_context("spawn"), start_worker)


def submit[T](pool: Executor, work: Callable[..., T], *arguments: Any) -> Future[T]:
    with script_hidden():  # a worker starts on demand
        return pool.submit(work, *arguments)


@contextmanager
def script_hidden() -> Iterator[None]:
    """A new process would first import the user's script, which may have no guard against that."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def start_worker() -> None:
    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    use_one_thread()
    reuse_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A worker that outlived a killed run would write beside the run that resumes it.
    threading.Thread(target=follow_parent, daemon=True).start()
