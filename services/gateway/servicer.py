"""GatewayService."""

import hashlib
import json
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from stavos import __version__
from stavos.errors import (
    AlreadyExistsError,
    InputError,
    NotConfiguredError,
    NotFoundError,
    UnavailableError,
)
from stavos.experiments.analysis import report_screen
from stavos.experiments.plate import WellResult
from stavos.recordings.names import flat_name, readable
from stavos.serving.calls import current_call
from stavos.serving.jobs import Job
from stavos.serving.uploads import (
    chunks_of,
    received_files,
    resolve_source,
    resolve_uri,
    telling_name,
)
from stavos.serving.wire import from_message
from stavos.settings import MAX_SMALL_FILE_BYTES, Settings
from stavos.storage.hashes import combined, fingerprint
from stavos.v1 import gateway_pb2 as pb

from . import screens
from .jobs import JobTable, NewJob, digest_of
from .stages import ServiceStages
from .store import Store
from .worker import Changes, input_part, result_part

_UNFINISHED = (pb.STATE_QUEUED, pb.STATE_RUNNING)


def _check_labels(request_id: str, name: str) -> None:
    if len(request_id) > 128 or not request_id.isprintable() or len(name) > 1000:
        raise InputError("a request id has at most 128 printable characters, and a name 1000")


class GatewayServicer:
    def __init__(
        self,
        table: JobTable,
        store: Store,
        stages: ServiceStages,
        changes: Changes,
        roots: Sequence[Path],
    ) -> None:
        self._table, self._store, self._stages = table, store, stages
        self._changes, self._roots = changes, roots

    def Analyze(self, requests: Iterator[pb.AnalyzeRequest], context: object) -> pb.AnalyzeResponse:
        *_, job = self._follow(self._submit(requests).id)
        from_message(Job, job).raise_unless_succeeded()
        return pb.AnalyzeResponse(job=job)

    def SubmitJob(
        self, requests: Iterator[pb.SubmitJobRequest], context: object
    ) -> pb.SubmitJobResponse:
        return pb.SubmitJobResponse(job=self._submit(requests))

    def _submit(self, requests: Iterator[Any]) -> pb.Job:
        first = next(requests, None)
        if first is None or not first.HasField("spec"):
            raise InputError("the first message must be the spec")
        spec: pb.JobSpec = first.spec
        _check_labels(spec.request_id, spec.source.name)
        from_message(Settings, spec.settings)
        with self._table.admitted(spec) as first:
            if not first:
                return self._accept(spec, requests)
        content = None
        # A job of schema 1 has no hash of files that it read in place, and those may be gone.
        if not spec.source.uris or self._table.asked(first.id)[0]:
            with suppress(*[InputError] * bool(spec.source.uris)):
                content = self._receive(spec, requests, lambda name, pieces: deque(pieces, 0))[1]
        return self._if_same(first, spec.request_id, digest_of(spec), content)

    def _if_same(self, first: pb.Job, request_id: str, digest: str, content: str | None) -> pb.Job:
        asked, held = self._table.asked(first.id)
        if not asked and "summary.json" in first.artifacts:  # a job of schema 1
            with self._store.open(f"{result_part(first)}/summary.json") as file:
                held = json.load(file)["provenance"]["input_sha256"]
        if asked not in (None, digest) or (held and content not in (None, held)):
            raise AlreadyExistsError(
                f"the request id {request_id!r} was used for another recording, or other settings"
            )
        return first

    def _accept(self, spec: pb.JobSpec, requests: Iterator[Any]) -> pb.Job:
        blastocyst = spec.assay == pb.ASSAY_BLASTOCYST
        if blastocyst and not self._stages.describe().segments_blastocysts:
            raise NotConfiguredError("the operator has configured no blastocyst weights")
        job_id, digest, uris, recording = uuid.uuid4().hex, digest_of(spec), spec.source.uris, None
        try:
            names, content = self._receive(
                spec,
                requests,
                lambda name, data: self._store.put(f"{input_part(job_id)}/{name}", data),
            )
            if blastocyst and (len(names) > 1 or spec.screen_id):
                raise InputError("a blastocyst job takes one image, and is part of no screen")
            path = resolve_uri(uris[0], self._roots) if uris else Path("/", names[0])
            spec.source.name = spec.source.name or (
                telling_name(path) if spec.screen_id else readable(path.name)
            )
            if spec.screen_id:
                recording = screens.join(
                    spec, names[0], content, self._table.screen_settings(spec.screen_id)
                )
            job = self._table.add(
                NewJob(job_id, spec, [] if uris else names, digest, content, recording)
            )
        except UnavailableError:
            raise  # the job may have been committed, so its upload is left to the sweep
        except Exception:
            self._store.remove(job_id)
            raise
        if job.id != job_id:
            self._store.remove(job_id)
            return self._if_same(job, spec.request_id, digest, content)
        self._changes.announce()
        return job

    def _receive(
        self,
        spec: pb.JobSpec,
        requests: Iterator[Any],
        take: Callable[[str, Iterator[bytes]], object],
    ) -> tuple[list[str], str]:
        """The files' names, and a hash of their content. `take` is handed each that is uploaded."""
        if spec.source.uris:
            paths = resolve_source(spec.source.uris, self._roots)
            return [flat_name(path) for path in paths], fingerprint(paths)
        hashes: dict[str, Any] = {}

        def hashed(name: str, pieces: Iterator[bytes]) -> Iterator[bytes]:
            size, hashes[name] = 0, hashlib.sha256()
            for piece in pieces:
                size += len(piece)
                if spec.assay == pb.ASSAY_BLASTOCYST and size > MAX_SMALL_FILE_BYTES:
                    raise InputError(
                        f"the image is past the limit of {MAX_SMALL_FILE_BYTES:,} bytes"
                    )
                hashes[name].update(piece)
                yield piece

        for name, pieces in received_files(request.chunk for request in requests):
            take(name, hashed(name, pieces))
        return list(hashes), combined([hashes[name].hexdigest() for name in sorted(hashes)])

    def _follow(self, job_id: str) -> Iterator[pb.Job]:
        last = None
        while last is None or last.state in _UNFINISHED:
            seen = self._changes.count
            if (job := self._table.get(job_id)) != last:
                yield (last := job)
            else:
                self._changes.wait(seen)
                current_call().check()

    def GetJob(self, request: pb.GetJobRequest, context: object) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=self._table.get(request.id))

    def WatchJob(
        self, request: pb.WatchJobRequest, context: object
    ) -> Iterator[pb.WatchJobResponse]:
        return (pb.WatchJobResponse(job=job) for job in self._follow(request.id))

    def ListJobs(self, request: pb.ListJobsRequest, context: object) -> pb.ListJobsResponse:
        token = request.page_token
        if request.page_size < 0 or (token and not (token.isdecimal() and len(token) < 10)):
            raise InputError("the page size is negative, or the page token is not one of ours")
        size = min(request.page_size or 100, 1000)
        jobs, rest = self._table.page(size, int(token) if token else None, request.screen_id)
        return pb.ListJobsResponse(jobs=jobs, next_page_token=str(rest or ""))

    def CancelJob(self, request: pb.CancelJobRequest, context: object) -> pb.CancelJobResponse:
        job = self._table.cancel(request.id)
        self._changes.announce()
        self._store.remove(input_part(job.id))
        return pb.CancelJobResponse(job=job)

    def DeleteJob(self, request: pb.DeleteJobRequest, context: object) -> pb.DeleteJobResponse:
        self._table.delete(request.id)
        self._store.remove(request.id)
        return pb.DeleteJobResponse()

    def ReadArtifact(
        self, request: pb.ReadArtifactRequest, context: object
    ) -> Iterator[pb.ReadArtifactResponse]:
        job = self._table.get(request.job_id)
        if request.name not in job.artifacts:
            raise NotFoundError(f"the job's artifacts are: {', '.join(job.artifacts) or 'none'}")
        with self._store.open(f"{result_part(job)}/{request.name}") as file:
            yield from (pb.ReadArtifactResponse(chunk=one) for one in chunks_of(request.name, file))

    def CreateScreen(
        self, request: pb.CreateScreenRequest, context: object
    ) -> pb.CreateScreenResponse:
        _check_labels(request.request_id, request.name)
        screen_id = uuid.uuid4().hex
        plate, jobs = screens.plan(request, screen_id, self._roots)
        screen_id = self._table.add_screen(screen_id, request, plate, jobs)
        self._changes.announce()
        return pb.CreateScreenResponse(screen=self._table.screen(screen_id))

    def GetScreen(self, request: pb.GetScreenRequest, context: object) -> pb.GetScreenResponse:
        return pb.GetScreenResponse(screen=self._table.screen(request.id))

    def ReportScreen(
        self, request: pb.ReportScreenRequest, context: object
    ) -> Iterator[pb.ReportScreenResponse]:
        stored, jobs = self._table.screen_jobs(request.id)
        results = {job.place.name: job for job, _ in jobs if job.state == pb.STATE_SUCCEEDED}

        def read(well: WellResult, name: str) -> bytes:
            with self._store.open(f"{result_part(results[well.place.name])}/{name}") as file:
                return file.read()

        plate = screens.as_asked(screens.so_far(stored, jobs), request)
        for file in report_screen(self._stages, plate, read)[1]:
            for chunk in chunks_of(file.name, BytesIO(file.content)):
                yield pb.ReportScreenResponse(chunk=chunk)

    def DeleteScreen(
        self, request: pb.DeleteScreenRequest, context: object
    ) -> pb.DeleteScreenResponse:
        for job_id in self._table.delete_screen(request.id):
            self._store.remove(job_id)
        return pb.DeleteScreenResponse()

    def DescribeServer(
        self, request: pb.DescribeServerRequest, context: object
    ) -> pb.DescribeServerResponse:
        model = self._stages.describe()
        return pb.DescribeServerResponse(version=__version__, model_sha256=model.model_sha256)
