"""GatewayService."""

import uuid
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from stavos import __version__
from stavos.errors import InputError, NotConfiguredError, NotFoundError, UnavailableError
from stavos.experiments.analysis import report_screen
from stavos.serving.calls import current_call
from stavos.serving.jobs import Job
from stavos.serving.uploads import chunks_of, received_files, resolve_source, resolve_uri
from stavos.serving.wire import from_message
from stavos.settings import MAX_SMALL_FILE_BYTES, Settings
from stavos.v1 import gateway_pb2 as pb

from . import screens
from .jobs import JobTable, NewJob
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
        with self._table.admitted(spec) as repeated:
            return repeated or self._accept(spec, requests)

    def _accept(self, spec: pb.JobSpec, requests: Iterator[Any]) -> pb.Job:
        blastocyst = spec.assay == pb.ASSAY_BLASTOCYST
        if blastocyst and not self._stages.describe().segments_blastocysts:
            raise NotConfiguredError("the operator has configured no blastocyst weights")
        job_id, uploads = uuid.uuid4().hex, list[str]()
        try:
            if spec.source.uris:
                names = [path.name for path in resolve_source(spec.source.uris, self._roots)]
                default = resolve_uri(spec.source.uris[0], self._roots).name
            else:
                names = uploads = self._receive(job_id, requests, blastocyst)
                default = uploads[0]
            if blastocyst and (len(names) > 1 or spec.screen_id):
                raise InputError("a blastocyst job takes one image, and is part of no screen")
            spec.source.name = spec.source.name or default
            screens.complete_place(spec, names[0])
            job = self._table.add(NewJob(job_id, spec, uploads))
        except UnavailableError:
            raise  # the job may have been committed, so its upload is left to the sweep
        except Exception:
            self._store.remove(job_id)
            raise
        if job.id != job_id:
            self._store.remove(job_id)
        self._changes.announce()
        return job

    def _receive(self, job_id: str, requests: Iterator[Any], small: bool) -> list[str]:
        def chunks() -> Iterator[Any]:
            size = 0
            for request in requests:
                if small and (size := size + len(request.chunk.data)) > MAX_SMALL_FILE_BYTES:
                    raise InputError(
                        f"the image is past the limit of {MAX_SMALL_FILE_BYTES:,} bytes"
                    )
                yield request.chunk

        names = []
        for name, pieces in received_files(chunks()):
            self._store.put(f"{input_part(job_id)}/{name}", pieces)
            names.append(name)
        return names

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
        screen_id = self._table.add_screen(screen_id, request.request_id, plate, jobs)
        self._changes.announce()
        return pb.CreateScreenResponse(screen=self._table.screen(screen_id))

    def GetScreen(self, request: pb.GetScreenRequest, context: object) -> pb.GetScreenResponse:
        return pb.GetScreenResponse(screen=self._table.screen(request.id))

    def ReportScreen(
        self, request: pb.ReportScreenRequest, context: object
    ) -> Iterator[pb.ReportScreenResponse]:
        for file in report_screen(
            self._stages, screens.so_far(*self._table.screen_jobs(request.id))
        ):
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
