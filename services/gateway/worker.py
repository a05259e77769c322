"""The threads that run jobs."""

import json
import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from stavos.blastocyst.analysis import analyze_blastocyst
from stavos.errors import (
    CancelledError,
    InputError,
    NotFoundError,
    OverloadedError,
    StavosError,
    UnauthenticatedError,
)
from stavos.heart.analysis import analyze_hearts
from stavos.runtime.crashes import given_up
from stavos.serving import metrics
from stavos.serving.calls import Call, current_call, working_on
from stavos.serving.guard import LONGEST_CALL_S, public_error
from stavos.serving.uploads import chunks_of, resolve_source
from stavos.serving.wire import from_message, to_message
from stavos.settings import File, Settings
from stavos.v1 import blastocyst_pb2, recording_pb2, results_pb2
from stavos.v1 import gateway_pb2 as pb

from .jobs import JobTable
from .leases import Lease, Leases
from .stages import ServiceStages, Upload
from .store import FolderStore, Store

log = logging.getLogger(__name__)
_POLL_S = 0.25


def input_part(job_id: str) -> str:
    return f"{job_id}/input"


def result_part(job: pb.Job) -> str:
    """Each attempt writes apart, and the job table says which one counts."""
    return f"{job.id}/attempt-{job.attempts}"


class Changes:
    """Wakes this process's waiters at once; other gateways' changes are found by polling."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.count = 0

    def announce(self) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def wait(self, seen: int) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.count != seen, _POLL_S)


class Workers:
    def __init__(
        self,
        leases: Leases,
        store: Store,
        stages: ServiceStages,
        roots: Sequence[Path],
        sta_reads_store: bool,
    ) -> None:
        self._leases, self._store, self._stages = leases, store, stages
        self._roots, self._sta_reads_store = roots, sta_reads_store
        self.changes = Changes()
        self._draining, self._abandoned = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, count: int) -> None:
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def drain(self, grace_s: float) -> None:
        """Finish the jobs in hand; put back those that take longer than this."""
        self._draining.set()
        self.changes.announce()
        until = time.monotonic() + grace_s
        for thread in self._threads:
            thread.join(max(0, until - time.monotonic()))
        self._abandoned.set()
        for thread in self._threads:
            thread.join(5)

    def _work(self) -> None:
        while not self._draining.is_set():
            seen = self.changes.count
            try:
                if lease := self._leases.claim():
                    self.changes.announce()
                    self._run(lease)
                    self.changes.announce()
                else:
                    self.changes.wait(seen)
            except Exception as error:  # a lease that is left behind lapses, and the job runs again
                log.warning("worker waits", extra={"error": str(public_error(error))})
                self._draining.wait(1)

    def _run(self, lease: Lease) -> None:
        done, lost = threading.Event(), threading.Event()

        def heartbeat() -> None:
            while not done.wait(min(1, self._leases.length_s / 5)) and not lost.is_set():
                with suppress(StavosError):
                    if not self._leases.renew(lease):
                        lost.set()

        threading.Thread(target=heartbeat, daemon=True).start()
        try:
            with working_on(
                Call(lease.job.id, lambda: not (lost.is_set() or self._abandoned.is_set()))
            ):
                if ended := self._attempt(lease):
                    self._finish(lease, ended)
        finally:
            done.set()

    def _attempt(self, lease: Lease) -> pb.Job | None:
        """The job as it ended, or None if it goes back to the queue."""
        job = pb.Job.FromString(lease.job.SerializeToString())
        job.error_code = job.error = ""
        if reason := given_up(job.name, lease.crashes):
            job.state, job.error_code, job.error = pb.STATE_FAILED, "INTERNAL", reason
            return job
        try:
            for file in self._analyze(lease, job):
                self._keep(lease, f"{result_part(job)}/{file.name}", file.content)
                job.artifacts.append(file.name)
            job.state = pb.STATE_SUCCEEDED
            return job
        except Exception as raised:
            error = public_error(raised)
        # A wrong token between services is the operator's to mend, and no fault of the input.
        blameless = isinstance(error, OverloadedError | CancelledError | UnauthenticatedError)
        if isinstance(error, InputError) and not blameless:
            job.state, job.error_code, job.error = pb.STATE_FAILED, error.code, str(error)
            return job
        log.warning("job put back", extra={"error": str(error)})
        metrics.RETRIES.inc()
        self._leases.put_back(lease, crashed=not blameless, delay_s=min(0.25 * job.attempts, 10))
        self._store.remove(result_part(job))
        return None

    def _keep(self, lease: Lease, key: str, content: bytes) -> None:
        """A full store is waited for with the result in hand, and the job says so."""
        while True:
            try:
                return self._store.put(key, [content])
            except (OSError, OverloadedError) as raised:
                if not isinstance(error := public_error(raised), OverloadedError):
                    raise
            log.warning("store is full", extra={"error": str(error)})
            with suppress(StavosError):  # the database may be on the same disk
                self._leases.note(lease, error.code, "the store is full; the result waits for room")
            self.changes.announce()
            time.sleep(1)
            current_call().check()

    def _analyze(self, lease: Lease, job: pb.Job) -> list[File]:
        """Sets the job's findings, and returns its files."""
        source, settings = lease.spec.source, from_message(Settings, lease.spec.settings)
        if lease.spec.assay == pb.ASSAY_BLASTOCYST:
            if source.uris:
                image = File.read(resolve_source(source.uris, self._roots)[0])
            else:
                image = File(lease.uploads[0], b"".join(one.data for one in self._chunks(lease)))
            morphology, files = analyze_blastocyst(self._stages, image, settings.um_per_px)
            job.morphology.CopyFrom(to_message(blastocyst_pb2.Morphology, **vars(morphology)))
            return files
        chunks = self._chunks(lease)
        if self._sta_reads_store and isinstance(self._store, FolderStore):
            folder = self._store.root / input_part(job.id)
            uris = [*source.uris, *((folder / name).as_uri() for name in lease.uploads)]
            source, chunks = recording_pb2.Source(name=source.name, uris=uris), iter(())
        hearts, files = analyze_hearts(self._stages, Upload(source, chunks), settings)
        job.MergeFrom(to_message(pb.Job, summary=hearts[0].summary, hearts=hearts))
        summary = next(one.content for one in files if one.name == "summary.json")
        made = json.loads(summary)["provenance"]
        job.release, job.model_sha256 = made["version"], made.get("model_sha256") or ""
        return files

    def _chunks(self, lease: Lease) -> Iterator[recording_pb2.Chunk]:
        for name in lease.uploads:
            with self._store.open(f"{input_part(lease.job.id)}/{name}") as file:
                yield from chunks_of(name, file)

    def _finish(self, lease: Lease, job: pb.Job) -> None:
        if not self._leases.finish(lease, job):
            self._store.remove(result_part(job))
            return
        if lease.spec.assay != pb.ASSAY_BLASTOCYST:
            status = results_pb2.Status.Name(job.summary.status or results_pb2.STATUS_FAILED)
            metrics.VERDICTS.labels(status.removeprefix("STATUS_").lower()).inc()
        metrics.JOBS_ENDED.inc()
        log.info("job ended", extra={"state": pb.State.Name(job.state), "attempts": job.attempts})
        self.changes.announce()
        self._store.remove(input_part(job.id))


def sweep(table: JobTable, store: Store, older_than_s: float = 2 * LONGEST_CALL_S) -> None:
    """Remove uploads and attempts that a crash left behind. A finished result is never touched.

    Results of jobs that the table does not know stay too: the table may be the wrong one.
    """
    cutoff_s = time.time() - older_than_s
    for part in {part for part, written_s in store.parts() if written_s < cutoff_s}:
        if not re.fullmatch(r"[0-9a-f]{32}/(input|attempt-\d+)", part):
            continue
        job_id = part.partition("/")[0]
        try:
            job = table.get(job_id)
            ended = job.state not in (pb.STATE_QUEUED, pb.STATE_RUNNING)
            useless = ended and not (job.state == pb.STATE_SUCCEEDED and part == result_part(job))
        except NotFoundError:
            useless = part == input_part(job_id)
        if useless:
            store.remove(part)
