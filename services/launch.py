"""Wire up one service, or all five, as a server that drains on SIGTERM."""

import logging
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import prometheus_client

from stavos.errors import InputError, StavosError
from stavos.runtime.extras import require_extra
from stavos.runtime.process import core_count
from stavos.serving import metrics
from stavos.serving.connection import Credentials, split_address
from stavos.serving.logs import start_logging
from stavos.serving.server import Server, check_exposure

from .gateway.stages import STAGES, ServiceStages, Stage, in_process

log = logging.getLogger(__name__)
PORTS = {
    "all": 50051,
    "gateway": 50051,
    "sta": 50052,
    "segmenter": 50053,
    "analytics": 50054,
    "renderer": 50055,
}
_TICK_S = 1.0
_SWEEP_S = 6 * 3600.0


@dataclass(frozen=True)
class Config:
    """The options of `stavos serve`, which docs/deployment.md describes."""

    service: str
    listen: str | None
    metrics_listen: str | None
    health_listen: str | None
    state: Path
    database: str | None
    store: str | None
    allow_root: list[Path]
    workers: int | None
    queue_limit: int
    lease_s: float
    drain_s: float
    stall_s: float
    model: str
    device: str
    blastocyst_weights: Path | None
    ray: str | None
    replicas: int
    credentials: Credentials
    #: The addresses of the stages, where they differ from the defaults.
    stages: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for address in (self.metrics_listen, self.health_listen, *self.stages.values()):
            split_address(address or "-:0")
        check_exposure(self.address, self.credentials)
        for root in self.allow_root:
            if not root.is_dir():
                raise InputError(f"--allow-root {root}: no such folder")

    @property
    def address(self) -> str:
        return self.listen or f"127.0.0.1:{PORTS[self.service]}"

    @property
    def roots(self) -> list[Path]:
        return [root.resolve() for root in self.allow_root]

    @property
    def width(self) -> int:
        return self.workers or core_count()


class _Process:
    """What one server process holds."""

    def __init__(self, config: Config, cleanup: ExitStack) -> None:
        self._config, self._cleanup = config, cleanup
        #: Run each second; one that raises makes the process not ready.
        self.checks: list[Callable[[], object]] = []
        self.start: Callable[[], None] = lambda: None
        self.drain: Callable[[], None] = lambda: None

    def stage(self, name: str, also_roots: tuple[Path, ...] = ()) -> Any:
        """Imports are local, so that each process loads its own service's libraries alone."""
        config = self._config
        if name == "sta":
            from stavos.heart.chambers.finder import finder_for

            from .sta.servicer import StaServicer

            return StaServicer(finder_for(config.model), [*config.roots, *also_roots], config.width)
        if name == "analytics":
            from .analytics.servicer import AnalyticsServicer

            return AnalyticsServicer()
        if name == "renderer":
            from .renderer.servicer import RendererServicer

            return RendererServicer(config.width)
        return self._segmenter()

    def _segmenter(self) -> Any:
        from stavos.networks.backend import Backend, LocalBackend, Models

        from .segmenter.servicer import SegmenterServicer

        config = self._config
        models = Models(config.model, config.device, config.blastocyst_weights)
        backend: Backend
        if config.ray:
            require_extra("ray", "--ray")
            from .segmenter.ray_cluster import ray_backend

            backend = self._cleanup.enter_context(ray_backend(config.ray, models, config.replicas))
        else:
            backend = LocalBackend(models)
        self.checks.append(lambda: metrics.GPU_MEMORY_BYTES.set(backend.gpu_bytes()))
        return SegmenterServicer(backend, metrics.FRAMES_SEGMENTED.inc)

    def gateway(self) -> Any:
        from .gateway.jobs import JobTable
        from .gateway.leases import Leases
        from .gateway.remote import RemoteStage
        from .gateway.servicer import GatewayServicer
        from .gateway.store import FolderStore, open_store
        from .gateway.worker import Workers, sweep

        config = self._config
        database = open_database(config.database, config.state)
        self._cleanup.callback(database.close)
        store = open_store(config.store or str(config.state / "jobs"))
        local = {name for name in STAGES if config.service == "all" and name not in config.stages}
        stages: dict[str, Stage] = {}
        for name in STAGES:
            if name in local:
                own = (store.root,) if isinstance(store, FolderStore) else ()
                stage = in_process(self.stage(name, own))
            else:
                address = config.stages.get(name, f"127.0.0.1:{PORTS[name]}")
                stage = RemoteStage(name, address, config.credentials)
            stages[name] = _timed(name, stage)
        connected, table = ServiceStages(stages), JobTable(database, config.queue_limit)
        workers = Workers(
            Leases(database, config.lease_s), store, connected, config.roots, "sta" in local
        )

        def keep_sweeping() -> None:
            while True:
                with suppress(StavosError, OSError):
                    sweep(table, store)
                time.sleep(_SWEEP_S)

        def start() -> None:
            workers.start(config.width)
            threading.Thread(target=keep_sweeping, daemon=True).start()

        def measure_backlog() -> None:
            backlog = table.backlog()
            metrics.QUEUE_DEPTH.set(backlog.queued)
            metrics.OLDEST_JOB_SECONDS.set(backlog.oldest_age_s)
            metrics.SCREEN_JOBS.labels("ended").set(backlog.screen_jobs_ended)
            metrics.SCREEN_JOBS.labels("left").set(backlog.screen_jobs - backlog.screen_jobs_ended)

        self.checks.append(measure_backlog)
        self.start, self.drain = start, lambda: workers.drain(config.drain_s)
        return GatewayServicer(table, store, connected, workers.changes, config.roots)


def open_database(url: str | None, state: Path) -> Any:
    from .gateway.database import Database

    if url is None:
        state.mkdir(parents=True, exist_ok=True, mode=0o700)
    database = Database(url or f"sqlite:///{state.absolute() / 'jobs.sqlite'}")
    database.migrate()
    return database


def _timed(name: str, stage: Stage) -> Stage:
    def call(method: str, request: Any) -> Any:
        if method == "DescribeModel":
            return stage(method, request)
        with metrics.STAGE_SECONDS.labels(name).time():
            return stage(method, request)

    return call


def serve(config: Config) -> None:
    start_logging()
    with ExitStack() as cleanup:
        process = _Process(config, cleanup)
        name = "gateway" if config.service == "all" else config.service
        servicer = process.gateway() if name == "gateway" else process.stage(name)
        if config.metrics_listen:
            host, port = split_address(config.metrics_listen)
            try:
                prometheus_client.start_http_server(port, host)
            except OSError as error:
                raise InputError(
                    f"cannot listen on {config.metrics_listen}: {error.strerror}"
                ) from error
        # Not an Event: a handler that interrupts its wait() would deadlock on its lock.
        stopping: queue.SimpleQueue[None] = queue.SimpleQueue()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopping.put(None))
        server = Server({name: servicer}, config.address, config.credentials, config.stall_s)
        if config.health_listen:
            server.open_probe_port(config.health_listen)
        process.start()
        log.info(
            "listening",
            extra={"service": config.service, "address": server.address, "pid": os.getpid()},
        )
        while True:
            try:
                for check in process.checks:
                    check()
                server.set_ready(True)
            except StavosError as error:
                log.warning("not ready", extra={"error": str(error)})
                server.set_ready(False)
            with suppress(queue.Empty):
                stopping.get(timeout=_TICK_S)
                break
        log.info("draining")
        server.set_ready(False)
        process.drain()
        # A gateway's remaining calls are waits, which its clients take up again elsewhere.
        server.stop(2 if name == "gateway" else config.drain_s)
