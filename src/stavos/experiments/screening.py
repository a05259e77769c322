"""Screen a folder on every core, or on a server, and resume where a run broke off."""

import hashlib
import json
import multiprocessing
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stavos import __version__
from stavos.errors import (
    InputError,
    OverloadedError,
    StavosError,
    UnauthenticatedError,
    UnavailableError,
)
from stavos.experiments.analysis import report_screen
from stavos.experiments.finding import Found, find_recordings
from stavos.experiments.plate import Plate, PlateMap, in_plate_order, well_results
from stavos.experiments.plate_map import read_plate_map
from stavos.networks.paths import model_identity
from stavos.results import Status, Summary
from stavos.runtime.crashes import given_up, may_start
from stavos.runtime.process import core_count
from stavos.settings import File, Settings
from stavos.storage.output import (
    RECORDING_FILES,
    SCREEN_FILES,
    check_writable,
    is_intact,
    remove_files,
    write_files,
)
from stavos.storage.results import read_summaries

#: In each recording's folder: what its result was made from, and the files that it has.
_STAMP = ".stavos-input.json"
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


def screen(
    job: Screening, progress: Callable[[int, int], None] = lambda done, total: None
) -> Plate:
    """`progress` is told how many of the recordings that need work are done."""
    from stavos.embedded import LocalStages

    plate_map = read_plate_map(File.read(job.plate_map)) if job.plate_map else PlateMap()
    plate = Plate(job.folder.resolve().name, (), plate_map, job.q10)
    recordings = find_recordings(job.folder, job.settings.channel)
    if plate_map.treatments and not any(one.place.well for one in recordings):
        raise InputError(f"{plate.name}: no recording is named for a well, so the map cannot apply")
    check_writable(job.out, SCREEN_FILES)
    for one in recordings:
        check_writable(job.out / one.place.name, RECORDING_FILES)

    maker = _maker(job)
    stamps = {one.place.name: _stamp(one, job.settings, maker) for one in recordings}
    summaries = {
        name: kept for name, stamp in stamps.items() if (kept := _kept(job.out / name, stamp))
    }
    waiting = [one for one in recordings if one.place.name not in summaries]
    if waiting:  # tables that no longer match the folders must not outlive an interruption
        remove_files(job.out, SCREEN_FILES)
    progress(0, len(waiting))
    for done, (one, summary) in enumerate(_run(job, waiting, stamps), 1):
        summaries[one.place.name] = summary
        if summary[0].status is Status.FAILED:
            remove_files(job.out / one.place.name, (_STAMP, *RECORDING_FILES))
        progress(done, len(waiting))

    wells = (
        row
        for one in recordings
        for row in well_results(
            one.place, one.source, one.guide.name if one.guide else "", summaries[one.place.name]
        )
    )
    plate = replace(plate, wells=in_plate_order(wells))
    write_files(job.out, report_screen(LocalStages(), plate))
    return plate


def _maker(job: Screening) -> str:
    """The release and the model that would analyse a well now."""
    if not job.server:
        return f"{__version__} {model_identity(job.model)} {job.device}"
    from stavos.client import Client

    with Client(job.server) as client:
        return f"{job.server} {client.describe()}"


def _stamp(one: Found, settings: Settings, maker: str) -> str:
    """By size and time, as make and rsync go: reading a plate again would take most of a run."""
    paths = [*one.paths, *filter(None, [one.guide])]
    states = [(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]
    return hashlib.sha256(repr((states, one.source, settings, maker)).encode()).hexdigest()


def _kept(folder: Path, stamp: str) -> tuple[Summary, ...] | None:
    with suppress(OSError, ValueError, KeyError):
        saved = json.loads((folder / _STAMP).read_bytes())
        if saved["stamp"] == stamp and is_intact(folder, saved["files"]):
            return read_summaries(lambda name: (folder / name).read_bytes())
    return None


def _run(
    job: Screening, waiting: list[Found], stamps: dict[str, str]
) -> Iterator[tuple[Found, tuple[Summary, ...]]]:
    width = job.workers or (_SERVER_THREADS if job.server else core_count())
    left, crashes = deque(waiting), Counter[str]()
    while left:
        running: dict[Future[tuple[Summary, ...]], Found] = {}
        pool = _pool(job, min(width, len(left)))
        try:
            while left or running:
                busy = [crashes[one.place.name] for one in running.values()]
                if left and (reason := given_up(left[0].source, crashes[left[0].place.name])):
                    yield left.popleft(), (Summary(Status.FAILED, reason),)
                elif left and len(busy) < width and may_start(crashes[left[0].place.name], busy):
                    future = pool.submit(_analyze, job, left[0], stamps[left[0].place.name])
                    running[future] = left.popleft()
                else:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        summary = future.result()
                        yield running.pop(future), summary
        except BrokenProcessPool:
            crashes.update(one.place.name for one in running.values())
            left.extendleft(running.values())
        finally:
            pool.shutdown(cancel_futures=True)


def _pool(job: Screening, width: int) -> Executor:
    if job.server:
        return ThreadPoolExecutor(width)
    return ProcessPoolExecutor(width, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    import signal

    from stavos.runtime.process import reuse_memory, use_one_thread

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


def _analyze(job: Screening, one: Found, stamp: str) -> tuple[Summary, ...]:
    try:
        settings = vars(one.settings(job.settings))
        if job.server:
            from stavos.client import Client

            with Client(job.server) as client:
                files = client.fetch(one.paths, name=one.source, **settings)
        else:
            from stavos.embedded import analyze

            made = analyze(
                one.paths, name=one.source, model=job.model, device=job.device, **settings
            )
            files = [File(*file) for file in made.files.items()]
    except (UnavailableError, OverloadedError, UnauthenticatedError):
        raise  # every well would fail alike
    except StavosError as error:
        return (Summary(Status.FAILED, str(error)),)
    except Exception as error:  # a fault of ours in one well must not cost the plate
        return (Summary(Status.FAILED, f"{one.source}: internal error: {error!r}"),)
    saved = json.dumps({"stamp": stamp, "files": [file.name for file in files]}).encode()
    write_files(job.out / one.place.name, [*files, File(_STAMP, saved)], RECORDING_FILES)
    return read_summaries({file.name: file.content for file in files}.__getitem__)
