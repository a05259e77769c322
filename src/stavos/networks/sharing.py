"""One process owns the GPU, and batches the clips of all of a screen's workers."""

import multiprocessing
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache, cached_property
from multiprocessing.managers import BaseManager
from typing import Any

from stavos.errors import UnavailableError
from stavos.heart.observation import Crop, Description, Tracking
from stavos.networks.backend import BATCH_CLIPS, LocalBackend, Models
from stavos.runtime.pools import script_hidden, start_worker

_LOADING = threading.Lock()


class _Batcher:
    """Each caller has a thread of its own. What comes during one batch makes the next."""

    def __init__(self, models: Models) -> None:
        self._models, self._most = models, BATCH_CLIPS[models.device]
        self._waiting = queue.SimpleQueue[tuple[Crop, Future[Tracking]]]()
        threading.Thread(target=self._work, daemon=True).start()

    @cached_property
    def _backend(self) -> LocalBackend:
        """Loaded within a call, whose errors reach the caller as they are."""
        return LocalBackend(self._models)

    def describe(self) -> Description:
        with _LOADING:
            return self._backend.describe()

    def segment(self, crop: Crop) -> Tracking:
        self._waiting.put((crop, answer := Future[Tracking]()))
        return answer.result()

    def _work(self) -> None:
        while batch := [self._waiting.get()]:
            while len(batch) < self._most and not self._waiting.empty():
                batch.append(self._waiting.get())
            try:
                found = self._backend.segment_many([crop for crop, _ in batch], lambda: None)
                for (_, answer), tracking in zip(batch, found, strict=True):
                    answer.set_result(tracking)
            except Exception as error:
                for _, answer in batch:
                    answer.set_exception(error)


_batchers = cache(_Batcher)


def _batcher(models: Models) -> _Batcher:
    with _LOADING:
        return _batchers(models)


class _Owner(BaseManager):
    pass


_Owner.register("batcher", _batcher, exposed=("describe", "segment"))


@contextmanager
def model_owner() -> Iterator[str]:
    """Its address: a socket or pipe of this user's, which takes this process's children alone."""
    owner = _Owner(ctx=multiprocessing.get_context("spawn"))
    with script_hidden():
        owner.start(start_worker)
    with owner:
        yield str(owner.address)


class SharedModel:
    def __init__(self, address: str, models: Models) -> None:
        owner: Any = _Owner(address)
        owner.connect()
        self._batcher = owner.batcher(models)
        self.description: Description = self._batcher.describe()

    def segment(self, crop: Crop) -> Tracking:
        try:
            tracking: Tracking = self._batcher.segment(crop)
        except (EOFError, OSError) as error:
            raise UnavailableError("the process that runs the model has died") from error
        return tracking
