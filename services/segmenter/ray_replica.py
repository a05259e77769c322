"""The segmenter as a Ray Serve deployment, and the backend that calls it."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from ray import serve
from ray.exceptions import RayActorError, RayTaskError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError

from stavos.arrays import Array
from stavos.errors import CancelledError, OverloadedError, StavosError, UnavailableError
from stavos.heart.observation import Crop, Description, Tracking
from stavos.networks.backend import BATCH_CLIPS, LocalBackend, Models
from stavos.runtime.process import use_one_thread
from stavos.settings import File

#: Clips in hand for each replica, above which one more starts. A gateway has only as many in hand
#: as it has workers, and most of those are at other stages.
TARGET_CLIPS = 2
_QUEUE = 256
_GPU_SHARE = 0.5


class Replica:
    def __init__(self, models: Models, private: bool) -> None:
        use_one_thread()
        if private:
            keep_replica_port_on_loopback()
        self._backend = LocalBackend(models)
        self._batched.set_max_batch_size(BATCH_CLIPS[models.device])  # type: ignore[attr-defined]
        # The first run is the slow one, and a replica is ready only once this returns.
        model = self._backend.model
        frames = np.zeros((3, model.crop_px, model.crop_px, 3 if model.in_colour else 1), np.uint8)
        guide = np.pad(np.full((16, 16), 255, np.uint8), (model.crop_px - 16) // 2)
        self._backend.segment(Crop(frames, 1, guide), lambda: None)

    async def describe(self) -> Description:
        return self._backend.describe()

    async def gpu_bytes(self) -> int:
        return self._backend.gpu_bytes()

    async def label_blastocyst(self, image: File) -> Array:
        return await asyncio.to_thread(self._backend.label_blastocyst, image)

    async def segment(self, crop: Crop) -> Tracking:
        dropped = threading.Event()
        try:
            tracking: Tracking = await self._batched((crop, dropped))
        except asyncio.CancelledError:  # this does not stop a thread, so the thread asks
            dropped.set()
            raise
        return tracking

    @serve.batch(max_batch_size=4, batch_wait_timeout_s=0.01)
    async def _batched(self, requests: list[tuple[Crop, threading.Event]]) -> list[Tracking]:
        def check() -> None:
            if all(dropped.is_set() for _, dropped in requests):
                raise CancelledError("every call of the batch was cancelled")

        return await asyncio.to_thread(
            self._backend.segment_many, [crop for crop, _ in requests], check
        )


def keep_replica_port_on_loopback() -> None:
    """Ray binds each replica's internal port to every interface, and has no setting for it."""
    from ray.serve._private import replica

    module: Any = replica
    bind = module.add_port_to_grpc_server
    module.add_port_to_grpc_server = lambda server, address: bind(
        server, f"127.0.0.1:{address.rpartition(':')[2]}"
    )


def replicas(models: Models, least: int, most: int, *, private: bool) -> Any:
    batch = BATCH_CLIPS[models.device]
    deployment = serve.deployment(
        name="segmenter",
        autoscaling_config={
            "min_replicas": least,
            "initial_replicas": most if private else least,
            "max_replicas": most,
            "target_ongoing_requests": TARGET_CLIPS,
        },
        max_ongoing_requests=2 * batch,
        max_queued_requests=_QUEUE,
        ray_actor_options={"num_cpus": 1, "num_gpus": _GPU_SHARE if models.device == "cuda" else 0},
        health_check_period_s=2,
        logging_config={"enable_access_log": False},
    )(Replica)
    return deployment.bind(models, private)


class RayBackend:
    def __init__(self, handle: Any) -> None:
        self._handle, self._gpu_bytes = handle, 0

    def _call(self, method: str, *arguments: Any, check: Callable[[], None] = lambda: None) -> Any:
        response = getattr(self._handle, method).remote(*arguments)
        try:
            while True:
                with suppress(TimeoutError):
                    return response.result(timeout_s=0.25)
                check()
        except CancelledError:
            response.cancel()
            raise
        except BackPressureError as error:
            raise OverloadedError("the segmenter's queue is full") from error
        except RayTaskError as error:
            if isinstance(error.cause, StavosError):
                raise error.cause from None
            raise
        except (RayActorError, DeploymentUnavailableError) as error:
            raise UnavailableError("a segmenter replica died") from error

    def describe(self) -> Description:
        description: Description = self._call("describe")
        return description

    def segment(self, crop: Crop, check: Callable[[], None]) -> Tracking:
        tracking: Tracking = self._call("segment", crop, check=check)
        return tracking

    def label_blastocyst(self, image: File) -> Array:
        return np.asarray(self._call("label_blastocyst", image))

    def gpu_bytes(self) -> int:
        """Of one replica. It raises while none answers, which is what readiness asks."""
        response = self._handle.gpu_bytes.remote()
        try:
            self._gpu_bytes = response.result(timeout_s=10)
        except BackPressureError:
            pass  # busy, so alive
        except (TimeoutError, RayActorError, DeploymentUnavailableError) as error:
            response.cancel()
            raise UnavailableError("no segmenter replica answers") from error
        return self._gpu_bytes
