"""Analyse a screen's recordings on every core, or on a server."""

import threading
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stavos import __version__
from stavos.errors import (
    OverloadedError,
    StavosError,
    UnauthenticatedError,
    UnavailableError,
)
from stavos.experiments.finding import Found
from stavos.experiments.plate import Design
from stavos.experiments.resuming import keep
from stavos.networks.paths import model_identity
from stavos.recordings.names import readable
from stavos.results import Status, Summary
from stavos.runtime.crashes import given_up, may_start
from stavos.runtime.pools import process_pool, submit
from stavos.runtime.process import core_count
from stavos.settings import File, Settings
from stavos.storage.output import (
    SCREEN_FILES,
    SCREEN_FOLDERS,
    remove_files,
)
from stavos.storage.results import read_summaries

_SERVER_THREADS = 8


@dataclass(frozen=True)
class Screening:
    folder: Path
    out: Path
    settings: Settings = Settings()
    plate_map: Path | None = None
    q10: float | None = None
    model: str = "compact"
    device: str = "cpu"
    server: str | None = None
    workers: int | None = None
    #: Go on as the folder fills, until interrupted.
    watch: bool = False
    design: Design = Design()


def maker_of(job: Screening) -> str:
    """The release and the model that would analyse a well now."""
    if not job.server:
        return f"{__version__} {model_identity(job.model)} {job.device}"
    from stavos.client import Client

    with Client(job.server) as client:
        return f"{job.server} {client.describe()}"


def analyze_all(
    job: Screening, waiting: list[Found], stamps: dict[str, str]
) -> Iterator[tuple[Found, tuple[Summary, ...]]]:
    with ExitStack() as running:
        owner = ""
        if waiting and job.device == "cuda" and not job.settings.rhythm_only:
            from stavos.networks.sharing import model_owner

            owner = running.enter_context(model_owner())
        yield from _analyze_all(job, owner, waiting, stamps)


def _analyze_all(
    job: Screening, owner: str, waiting: list[Found], stamps: dict[str, str]
) -> Iterator[tuple[Found, tuple[Summary, ...]]]:
    width = job.workers or (_SERVER_THREADS if job.server else core_count())
    left, crashes = deque(waiting), Counter[str]()
    while left:
        running: dict[Future[tuple[Summary, ...]], Found] = {}
        pool, stopping = _pool(job, min(width, len(left))), threading.Event()
        analyze = partial(_analyze, job, owner, stopping if job.server else None)
        try:
            while left or running:
                busy = [crashes[one.place.name] for one in running.values()]
                if left and (reason := given_up(left[0].source, crashes[left[0].place.name])):
                    yield left.popleft(), (Summary(Status.FAILED, reason),)
                elif left and len(busy) < width and may_start(crashes[left[0].place.name], busy):
                    future = submit(pool, analyze, left[0], stamps[left[0].place.name])
                    running[future] = left.popleft()
                else:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        summary = future.result()
                        yield running.pop(future), summary
        except BrokenProcessPool:
            crashes.update(one.place.name for one in running.values())
            left.extendleft(running.values())
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


def _pool(job: Screening, width: int) -> Executor:
    if job.server:
        return ThreadPoolExecutor(width)
    return process_pool(width)


def _analyze(
    job: Screening, owner: str, stopping: threading.Event | None, one: Found, stamp: str
) -> tuple[Summary, ...]:
    try:
        settings = vars(one.settings(job.settings))
        if job.server:
            from stavos.client import Client

            with Client(job.server) as client:
                files = client.fetch(one.paths, stopping=stopping, name=one.source, **settings)
        else:
            from stavos.embedded import analyze

            made = analyze(
                one.paths,
                name=one.source,
                model=job.model,
                device=job.device,
                owner=owner,
                **settings,
            )
            files = [File(*file) for file in made.files.items()]
    except (UnavailableError, OverloadedError, UnauthenticatedError):
        raise  # every well would fail alike
    except StavosError as error:
        return (Summary(Status.FAILED, readable(str(error))),)
    except Exception as error:  # a fault of ours in one well must not cost the plate
        return (Summary(Status.FAILED, f"{one.source}: internal error: {error!r}"),)
    if not job.watch:  # tables that no longer match the folders must not outlive an interruption
        remove_files(job.out, (*SCREEN_FILES, *SCREEN_FOLDERS))
    keep(job.out / one.place.name, files, stamp)
    return read_summaries({file.name: file.content for file in files}.__getitem__)
