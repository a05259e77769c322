"""The job table: what users add to it, read from it and take out of it."""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import sqlalchemy as sa
from google.protobuf.message import Message

from stavos.errors import AlreadyExistsError, NotFoundError, OverloadedError
from stavos.v1 import gateway_pb2 as pb
from stavos.v1.recording_pb2 import Settings
from stavos.v1.screen_pb2 import Plate

from .database import JOBS, SCREENS, Database

UNFINISHED = JOBS.c.state.in_([pb.STATE_QUEUED, pb.STATE_RUNNING])
_VIEW = sa.select(JOBS.c.number, JOBS.c.job, JOBS.c.state, JOBS.c.attempts)


@dataclass(frozen=True)
class NewJob:
    id: str
    spec: pb.JobSpec
    uploads: Sequence[str] = ()
    #: See the table's columns.
    digest: str | None = None
    content: str | None = None
    recording: str | None = None


@dataclass(frozen=True)
class Backlog:
    queued: int
    oldest_age_s: float
    #: Over the screens that have a job not yet ended.
    screen_jobs: int
    screen_jobs_ended: int


def digest_of(*parts: object) -> str:
    """Of messages and plain values."""
    values = [
        one.SerializeToString(deterministic=True) if isinstance(one, Message) else one
        for one in parts
    ]
    return hashlib.sha256(repr(values).encode()).hexdigest()


def job_of(row: Any) -> pb.Job:
    job = pb.Job.FromString(row.job)
    job.state, job.attempts = row.state, row.attempts
    return job


def _known(kind: str, identifier: str) -> str:
    """PostgreSQL refuses some text, such as NUL, that no id of ours holds."""
    if not (identifier.isascii() and identifier.isalnum()):
        raise NotFoundError(f"there is no such {kind}")
    return identifier


class JobTable:
    def __init__(self, database: Database, queue_limit: int) -> None:
        self._database, self._queue_limit = database, queue_limit
        self._door, self._arriving = threading.Lock(), 0

    @contextmanager
    def admitted(self, spec: pb.JobSpec) -> Iterator[pb.Job | None]:
        """Hold a place for an upload, so that a refusal comes before it and not after.

        Gives the first job if the request is a repeat.
        """
        with self._door, self._database.transaction() as connection:
            first = self._admit(connection, spec, self._arriving)
            self._arriving += 1
        try:
            yield first
        finally:
            with self._door:
                self._arriving -= 1

    def _admit(self, connection: sa.Connection, spec: pb.JobSpec, ahead: int = 0) -> pb.Job | None:
        if spec.request_id:
            row = connection.execute(_VIEW.where(JOBS.c.request_id == spec.request_id)).first()
            if row:
                return job_of(row)
        if spec.screen_id:
            self._plate(connection, spec.screen_id)
        self._check_room(connection, ahead + 1)
        return None

    def _check_room(self, connection: sa.Connection, more: int) -> None:
        waiting = connection.scalar(sa.select(sa.func.count()).where(UNFINISHED)) or 0
        if more and waiting + more > self._queue_limit:
            raise OverloadedError(f"the queue of {self._queue_limit} jobs is full; try later")

    def add(self, new: NewJob) -> pb.Job:
        """The new job; or the first one, if the same request arrived meanwhile."""
        with self._database.transaction(exclusive=True) as connection:
            if first := self._admit(connection, new.spec):
                return first
            if new.spec.screen_id:
                new.spec.place.name = self._place_name(connection, new)
            self._insert(connection, [new])
            return self._get(connection, new.id)

    @staticmethod
    def _place_name(connection: sa.Connection, new: NewJob) -> str:
        """That of the same recording if it was sent before, or else one that no other has."""
        own = JOBS.c.screen_id == new.spec.screen_id
        same = sa.select(JOBS.c.spec).where(own, JOBS.c.recording == new.recording)
        if earlier := connection.scalar(same.limit(1)):
            return pb.JobSpec.FromString(earlier).place.name
        name = new.spec.place.name
        alike = JOBS.c.place_name.startswith(name.casefold(), autoescape=True)
        taken = set(connection.scalars(sa.select(JOBS.c.place_name).where(own, alike)))
        names = chain([name], (f"{name}_{number}" for number in count(2)))
        return next(one for one in names if one.casefold() not in taken)

    def asked(self, job_id: str) -> tuple[str | None, str | None]:
        """Its `digest` and `content`."""
        query = sa.select(JOBS.c.digest, JOBS.c.content).where(JOBS.c.id == job_id)
        with self._database.transaction() as connection:
            digest, content = connection.execute(query).first() or (None, None)
        return digest, content

    def screen_settings(self, screen_id: str) -> Settings:
        query = sa.select(SCREENS.c.settings).where(SCREENS.c.id == _known("screen", screen_id))
        with self._database.transaction() as connection:
            return Settings.FromString(connection.scalar(query) or b"")

    @staticmethod
    def _insert(connection: sa.Connection, jobs: Sequence[NewJob]) -> None:
        now, rows = time.time(), []
        for new in jobs:
            spec = new.spec
            place = spec.place if spec.screen_id else None
            job = pb.Job(
                id=new.id,
                name=spec.source.name,
                screen_id=spec.screen_id,
                place=place,
                created_s=now,
            )
            rows.append(
                {
                    "id": new.id,
                    "request_id": spec.request_id or None,
                    "screen_id": spec.screen_id or None,
                    "spec": spec.SerializeToString(),
                    "uploads": list(new.uploads),
                    "job": job.SerializeToString(),
                    "digest": new.digest,
                    "content": new.content,
                    "recording": new.recording,
                    "place_name": spec.place.name.casefold(),
                }
            )
        if rows:
            fresh = {
                "state": pb.STATE_QUEUED,
                "created_s": now,
                "attempts": 0,
                "crashes": 0,
                "due_s": 0,
            }
            connection.execute(JOBS.insert().values(**fresh), rows)

    def get(self, job_id: str) -> pb.Job:
        with self._database.transaction() as connection:
            return self._get(connection, job_id)

    @staticmethod
    def _get(connection: sa.Connection, job_id: str) -> pb.Job:
        row = connection.execute(_VIEW.where(JOBS.c.id == _known("job", job_id))).first()
        if row is None:
            raise NotFoundError("there is no such job")
        return job_of(row)

    def page(
        self, size: int, before: int | None, screen_id: str
    ) -> tuple[list[pb.Job], int | None]:
        """Newest first, and where the next page starts if there is one."""
        query = _VIEW.order_by(JOBS.c.number.desc()).limit(size + 1)
        if before is not None:
            query = query.where(JOBS.c.number < before)
        with self._database.transaction() as connection:
            if screen_id:
                self._plate(connection, screen_id)
                query = query.where(JOBS.c.screen_id == screen_id)
            rows = connection.execute(query).all()
        return [job_of(row) for row in rows[:size]], rows[size - 1].number if rows[size:] else None

    def cancel(self, job_id: str) -> pb.Job:
        """A job that has ended stays as it is."""
        with self._database.transaction(exclusive=True) as connection:
            cancelling = JOBS.update().where(JOBS.c.id == _known("job", job_id), UNFINISHED)
            connection.execute(cancelling.values(state=pb.STATE_CANCELLED))
            return self._get(connection, job_id)

    def delete(self, job_id: str) -> None:
        with self._database.transaction(exclusive=True) as connection:
            self._get(connection, job_id)
            connection.execute(JOBS.delete().where(JOBS.c.id == job_id))

    def add_screen(
        self, screen_id: str, request: pb.CreateScreenRequest, plate: Plate, jobs: Sequence[NewJob]
    ) -> str:
        """All of it or none. Returns the id, which is the first one's for a repeated request."""
        request_id, digest = request.request_id, digest_of(request, *(one.content for one in jobs))
        with self._database.transaction(exclusive=True) as connection:
            first = sa.select(SCREENS).where(SCREENS.c.request_id == request_id)
            if request_id and (known := connection.execute(first).first()):
                if (
                    known.digest not in (None, digest)
                    or Plate.FromString(known.plate).name != plate.name
                ):
                    raise AlreadyExistsError(
                        f"the request id {request_id!r} was used for another screen"
                    )
                return str(known.id)
            self._check_room(connection, len(jobs))
            values = {
                "id": screen_id,
                "request_id": request_id or None,
                "plate": plate.SerializeToString(),
                "digest": digest,
                "settings": request.settings.SerializeToString(),
            }
            connection.execute(SCREENS.insert(), values)
            self._insert(connection, jobs)
        return screen_id

    @staticmethod
    def _plate(connection: sa.Connection, screen_id: str) -> Plate:
        stored = connection.scalar(
            sa.select(SCREENS.c.plate).where(SCREENS.c.id == _known("screen", screen_id))
        )
        if stored is None:
            raise NotFoundError("there is no such screen")
        return Plate.FromString(stored)

    def screen(self, screen_id: str) -> pb.Screen:
        counts = sa.select(sa.func.count(), sa.func.count().filter(~UNFINISHED))
        with self._database.transaction() as connection:
            name = self._plate(connection, screen_id).name
            total, ended = connection.execute(counts.where(JOBS.c.screen_id == screen_id)).one()
        return pb.Screen(id=screen_id, name=name, job_count=total, ended_count=ended)

    def screen_jobs(self, screen_id: str) -> tuple[Plate, list[tuple[pb.Job, pb.JobSpec]]]:
        """Oldest first."""
        query = _VIEW.add_columns(JOBS.c.spec).where(JOBS.c.screen_id == screen_id)
        with self._database.transaction() as connection:
            plate = self._plate(connection, screen_id)
            rows = connection.execute(query.order_by(JOBS.c.number))
            return plate, [(job_of(row), pb.JobSpec.FromString(row.spec)) for row in rows]

    def delete_screen(self, screen_id: str) -> list[str]:
        """Returns the ids of its jobs."""
        with self._database.transaction(exclusive=True) as connection:
            self._plate(connection, screen_id)
            connection.execute(SCREENS.delete().where(SCREENS.c.id == screen_id))
            jobs = JOBS.delete().where(JOBS.c.screen_id == screen_id).returning(JOBS.c.id)
            return list(connection.scalars(jobs))

    def backlog(self) -> Backlog:
        waiting = sa.select(
            sa.func.count().filter(JOBS.c.state == pb.STATE_QUEUED), sa.func.min(JOBS.c.created_s)
        )
        busy_screens = sa.select(JOBS.c.screen_id).where(UNFINISHED).correlate(None)
        progress = sa.select(sa.func.count(), sa.func.count().filter(~UNFINISHED))
        with self._database.transaction() as connection:
            queued, oldest_s = connection.execute(waiting.where(UNFINISHED)).one()
            total, ended = connection.execute(
                progress.where(JOBS.c.screen_id.in_(busy_screens))
            ).one()
        return Backlog(queued, time.time() - oldest_s if oldest_s else 0.0, total, ended)
