"""Call a gateway: chunking, retries and deadlines are taken care of.

from stavos.client import Client

with Client("localhost:50051") as client:
    job = client.analyze("A01.avi")
    print(job.summary.status, job.summary.heart_rate_bpm)
    client.save(job, "results/A01")
"""

import random
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Self

from stavos.errors import (
    CancelledError,
    DeadlineError,
    InputError,
    NotFoundError,
    OverloadedError,
    StavosError,
    UnavailableError,
)
from stavos.experiments.plate import Design, Place
from stavos.recordings.names import flat_name, readable
from stavos.recordings.parts import parts_of
from stavos.serving.connection import Credentials, open_channel, our_errors
from stavos.serving.jobs import Job, Screen
from stavos.serving.uploads import chunks_of, telling_name
from stavos.serving.wire import from_message, to_message
from stavos.settings import File, Settings
from stavos.storage.output import RECORDING_FILES, SCREEN_FOLDERS, write_files
from stavos.storage.results import read_table
from stavos.v1 import gateway_pb2 as pb
from stavos.v1.gateway_pb2_grpc import GatewayServiceStub

if TYPE_CHECKING:
    import pandas

#: A file, a folder of frames, a list of frames, or a file:// URI that the server can read.
Source = Path | str | list[Path]
_CALL_S, _TRANSFER_S, _WATCH_S, _STOP_S = 30.0, 3000.0, 60.0, 2.0


class Client:
    """Safe to share among threads. Failures are raised as `stavos.errors`."""

    def __init__(
        self, address: str, credentials: Credentials | None = None, patience_s: float = 60.0
    ) -> None:
        """Credentials default to the STAVOS_TOKEN and STAVOS_TLS_* variables.

        A gateway that is down or full is tried again for `patience_s` from the first failure.
        """
        self._address, self._patience_s = address, patience_s
        self._credentials = credentials or Credentials.from_environment()
        self._channel = open_channel(address, self._credentials)
        self._stub = GatewayServiceStub(self._channel)  # type: ignore[no-untyped-call]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def analyze(self, source: Source, **options: Any) -> Job:
        """Submit and wait, with the options of `submit`. A job that fails raises its error."""
        job = self.wait(self.submit(source, **options))
        job.raise_unless_succeeded()
        return job

    def fetch(self, source: Source, *, stopping: Event | None = None, **options: Any) -> list[File]:
        """As `analyze`, but return the files and leave nothing on the server.

        Another thread can end the wait by setting `stopping`.
        """
        job = self.submit(source, **options)
        try:
            while not job.ended:
                if stopping and stopping.is_set():
                    raise CancelledError(f"{job.name}: was stopped")
                with suppress(DeadlineError):
                    job = self.wait(job, _STOP_S if stopping else float("inf"))
            return self.files(job)
        finally:
            with suppress(StavosError), our_errors():
                self._send("DeleteJob", pb.DeleteJobRequest(id=job.id), _CALL_S)

    def submit(
        self,
        source: Source,
        *,
        name: str = "",
        request_id: str | None = None,
        screen: Screen | str = "",
        well: str = "",
        loop: int | None = None,
        plate: str = "",
        blastocyst: bool = False,
        **settings: Any,
    ) -> Job:
        """`settings` are the fields of `Settings`, and `guide` may be a path."""
        uris = [source] if isinstance(source, str) and "://" in source else []
        paths = [] if uris else source if isinstance(source, list) else parts_of(Path(source))
        if len(paths) > 1:
            name = name or paths[0].absolute().parent.name
        elif paths and screen and not well:
            name = name or telling_name(paths[0])
        spec = to_message(
            pb.JobSpec,
            request_id=request_id or uuid.uuid4().hex,
            source={"name": readable(name), "uris": uris},
            settings=Settings.of(**settings),
            assay=pb.ASSAY_BLASTOCYST if blastocyst else pb.ASSAY_HEART,
            screen_id=_id(screen),
            place=Place("", well, loop=loop, plate=plate) if screen else None,
        )
        unreadable: list[OSError] = []

        def requests() -> Iterator[pb.SubmitJobRequest]:
            yield pb.SubmitJobRequest(spec=spec)
            try:
                for path in paths:
                    with path.open("rb") as file:
                        for chunk in chunks_of(flat_name(path), file):
                            yield pb.SubmitJobRequest(chunk=chunk)
            except OSError as error:  # gRPC would hide it behind a cancelled call
                unreadable.append(error)
                raise

        try:
            response = self._retry(lambda: self._send("SubmitJob", requests(), _TRANSFER_S))
        finally:
            if unreadable:
                raise InputError(f"{unreadable[0].filename}: {unreadable[0].strerror}")
        return from_message(Job, response.job)

    def describe(self) -> dict[str, str]:
        """The gateway's `version` and its segmenter's `model_sha256`."""
        answer = self._call("DescribeServer", pb.DescribeServerRequest())
        return {"version": answer.version, "model_sha256": answer.model_sha256}

    def get(self, job: Job | str) -> Job:
        return from_message(Job, self._call("GetJob", pb.GetJobRequest(id=_id(job))).job)

    def watch(self, job: Job | str, timeout_s: float = float("inf")) -> Iterator[Job]:
        """The job at each change of state, until it ends; across restarts of the gateway."""
        last, until = None, time.monotonic() + timeout_s
        while last is None or not last.ended:
            if (left_s := until - time.monotonic()) <= 0:
                raise DeadlineError(f"job {_id(job)} did not end within {timeout_s:g} s")
            request = pb.WatchJobRequest(id=_id(job))
            try:
                with our_errors():
                    for response in self._send("WatchJob", request, min(left_s, _WATCH_S)):
                        if (now := from_message(Job, response.job)) != last:
                            yield (last := now)
            except (DeadlineError, UnavailableError, OverloadedError):
                time.sleep(0.2)
                self.get(job)  # waits for the gateway to come back

    def wait(self, job: Job | str, timeout_s: float = float("inf")) -> Job:
        *_, last = self.watch(job, timeout_s)
        return last

    def jobs(self, screen: Screen | str = "", page_size: int = 100) -> Iterator[Job]:
        """Newest first."""
        request = pb.ListJobsRequest(page_size=page_size, screen_id=_id(screen))
        while True:
            page = self._call("ListJobs", request)
            yield from (from_message(Job, job) for job in page.jobs)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def cancel(self, job: Job | str) -> Job:
        return from_message(Job, self._call("CancelJob", pb.CancelJobRequest(id=_id(job))).job)

    def delete(self, item: Job | Screen | str) -> None:
        """A job, or a screen with its jobs. What is already gone is no error."""
        with suppress(NotFoundError):
            if isinstance(item, Screen):
                self._call("DeleteScreen", pb.DeleteScreenRequest(id=item.id), _TRANSFER_S)
            else:
                self._call("DeleteJob", pb.DeleteJobRequest(id=_id(item)))

    def read(self, job: Job | str, name: str) -> bytes:
        request = pb.ReadArtifactRequest(job_id=_id(job), name=name)
        return self._download("ReadArtifact", request)[0].content

    def files(self, job: Job) -> list[File]:
        job.raise_unless_succeeded()
        return [File(name, self.read(job, name)) for name in job.artifacts]

    def save(self, job: Job, folder: Path | str) -> None:
        """The files that `stavos analyze` writes."""
        write_files(Path(folder), self.files(job), RECORDING_FILES)

    def table(self, item: Job | Screen, name: str, **design: Any) -> "pandas.DataFrame":
        """One of a job's or a screen's CSV files, such as `beats` or `wells`."""
        if isinstance(item, Job):
            return read_table(self.read(item, f"{name}.csv"))
        for file in self.report(item, **design):
            if file.name == f"{name}.csv":
                return read_table(file.content)
        raise NotFoundError(f"a screen has no table named {name}")

    def create_screen(
        self,
        name: str = "",
        *,
        uri: str = "",
        plate_map: Path | str | None = None,
        q10: float | None = None,
        by: str | Sequence[str] = (),
        control: str | None = None,
        baseline_loop: int | None = None,
        request_id: str | None = None,
        **settings: Any,
    ) -> Screen:
        """Add wells with `submit(screen=..., well=...)`, or give the `uri` of a whole plate."""
        request = to_message(
            pb.CreateScreenRequest,
            request_id=request_id or uuid.uuid4().hex,
            name=name,
            plate_map=File.read(plate_map) if plate_map else None,
            q10=q10,
            design=_design(by, control, baseline_loop),
            uri=uri,
            settings=Settings.of(**settings),
        )
        return from_message(Screen, self._call("CreateScreen", request, _TRANSFER_S).screen)

    def get_screen(self, screen: Screen | str) -> Screen:
        return from_message(
            Screen, self._call("GetScreen", pb.GetScreenRequest(id=_id(screen))).screen
        )

    def report(
        self,
        screen: Screen | str,
        plate_map: Path | str | None = None,
        by: str | Sequence[str] = (),
        control: str | None = None,
        baseline_loop: int | None = None,
    ) -> list[File]:
        """The screen's tables and report, over the wells that have ended.

        A map or a design that is given here takes the place of the screen's own, for this report.
        """
        request = to_message(
            pb.ReportScreenRequest,
            id=_id(screen),
            plate_map=File.read(plate_map) if plate_map else None,
            design=_design(by, control, baseline_loop),
        )
        return self._download("ReportScreen", request)

    def save_screen(self, screen: Screen | str, folder: Path | str, **design: Any) -> None:
        """Wait for the wells submitted so far, and write what `stavos screen` writes."""
        names = set()
        for job in map(self.wait, self.jobs(screen)):
            if job.place and job.artifacts and job.place.name not in names:
                names.add(job.place.name)
                self.save(job, Path(folder) / Path(job.place.name).name)
        write_files(Path(folder), self.report(screen, **design), SCREEN_FOLDERS)

    def _send(self, method: str, request: Any, timeout_s: float) -> Any:
        return getattr(self._stub, method)(request, timeout_s, self._credentials.metadata)

    def _call(self, method: str, request: Any, timeout_s: float = _CALL_S) -> Any:
        return self._retry(lambda: self._send(method, request, timeout_s))

    def _download(self, method: str, request: Any) -> list[File]:
        def collect(responses: Iterable[Any]) -> list[File]:
            files = groupby((response.chunk for response in responses), lambda one: one.file_name)
            return [File(name, b"".join(chunk.data for chunk in chunks)) for name, chunks in files]

        return self._retry(lambda: collect(self._send(method, request, _TRANSFER_S)))

    def _retry[T](self, attempt: Callable[[], T]) -> T:
        give_up, delay_s = float("inf"), 0.1
        while True:
            try:
                with our_errors():
                    return attempt()
            except (UnavailableError, OverloadedError) as error:
                give_up = min(give_up, time.monotonic() + self._patience_s)
                if time.monotonic() + delay_s > give_up:
                    raise type(error)(f"{self._address}: {error}") from None
            time.sleep(delay_s * random.uniform(0.5, 1))
            delay_s = min(2 * delay_s, 3)


def _design(
    by: str | Sequence[str], control: str | None, baseline_loop: int | None
) -> Design | None:
    return design if (design := Design.of(by, control, baseline_loop)) != Design() else None


def _id(item: Job | Screen | str) -> str:
    return item if isinstance(item, str) else item.id
