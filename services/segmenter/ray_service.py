"""The application for KubeRay's RayService: our gRPC servicer on each node, before the replicas.

Serve's own gRPC proxy has no standard health service, TLS or interceptors, so it is not used.
"""

import asyncio
import os
from pathlib import Path
from typing import Any

import prometheus_client
from ray import serve

from stavos.errors import UnavailableError
from stavos.networks.backend import Models
from stavos.serving import metrics
from stavos.serving.connection import Credentials, is_loopback, split_address
from stavos.serving.server import Server

from .ray_replica import (
    RayBackend,
    keep_replica_port_on_loopback,
    replicas,
)
from .servicer import SegmenterServicer


class Front:
    async def __init__(self, handle: Any, listen: str) -> None:  # type: ignore[misc]
        if is_loopback(listen):
            keep_replica_port_on_loopback()
        self._backend = RayBackend(handle)
        servicer = await asyncio.to_thread(
            SegmenterServicer, self._backend, metrics.FRAMES_SEGMENTED.inc
        )
        self._server = Server({"segmenter": servicer}, listen, Credentials.from_environment())
        if address := os.environ.get("STAVOS_METRICS_LISTEN"):
            prometheus_client.start_http_server(*split_address(address)[::-1])

    async def check_health(self) -> None:
        try:
            metrics.GPU_MEMORY_BYTES.set(await asyncio.to_thread(self._backend.gpu_bytes))
            self._server.set_ready(True)
        except UnavailableError:
            self._server.set_ready(False)

    async def __del__(self) -> None:
        await asyncio.to_thread(self._server.stop, 15)


def build(arguments: dict[str, Any]) -> Any:
    """`import_path` in serveConfigV2; `arguments` are its `args`."""
    weights, listen = (
        arguments.get("blastocyst_weights"),
        arguments.get("listen", "127.0.0.1:50053"),
    )
    models = Models(
        arguments.get("model", "compact"),
        arguments.get("device", "cuda"),
        weights and Path(weights),
    )
    segmenter = replicas(models, 1, int(arguments.get("replicas", 2)), private=is_loopback(listen))
    front = serve.deployment(
        name="front",
        num_replicas=int(arguments.get("fronts", 1)),
        max_replicas_per_node=1,
        ray_actor_options={"num_cpus": 0.5},
    )(Front)
    return front.bind(segmenter, listen)
