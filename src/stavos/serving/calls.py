"""The job that this thread is working on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from stavos.errors import CancelledError

JOB_ID_KEY = "stavos-job-id"


@dataclass(frozen=True)
class Call:
    job_id: str = ""
    is_wanted: Callable[[], bool] = lambda: True

    def check(self) -> None:
        """Call between steps of long work."""
        if not self.is_wanted():
            raise CancelledError("the call was cancelled")


_current: ContextVar[Call] = ContextVar("call")


def current_call() -> Call:
    return _current.get(None) or Call()


@contextmanager
def working_on(call: Call) -> Iterator[None]:
    token = _current.set(call)
    try:
        yield
    finally:
        _current.reset(token)
