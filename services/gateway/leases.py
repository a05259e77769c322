"""How workers take jobs from the table, so that each ends with exactly one result."""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from stavos.runtime.crashes import may_start
from stavos.v1 import gateway_pb2 as pb

from .database import JOBS, Database
from .jobs import UNFINISHED, job_of

_RUNNING, _QUEUED = JOBS.c.state == pb.STATE_RUNNING, JOBS.c.state == pb.STATE_QUEUED


@dataclass(frozen=True)
class Lease:
    job: pb.Job
    spec: pb.JobSpec
    uploads: list[str]
    crashes: int


class Leases:
    def __init__(self, database: Database, length_s: float) -> None:
        self._database, self.length_s = database, length_s

    def claim(self) -> Lease | None:
        now = time.time()
        with self._database.transaction() as connection:  # spares idle workers the lock
            if not connection.scalar(sa.select(sa.exists().where(UNFINISHED, JOBS.c.due_s <= now))):
                return None
        with self._database.transaction(exclusive=True) as connection:
            lapsed = JOBS.update().where(_RUNNING, JOBS.c.due_s <= now)
            connection.execute(lapsed.values(state=pb.STATE_QUEUED, crashes=JOBS.c.crashes + 1))
            running = connection.scalars(sa.select(JOBS.c.crashes).where(_RUNNING)).all()
            oldest = sa.select(JOBS).where(_QUEUED, JOBS.c.due_s <= now).order_by(JOBS.c.number)
            row = connection.execute(oldest.limit(1)).first()
            if row is None or not may_start(row.crashes, running):
                return None
            taken = {
                "state": pb.STATE_RUNNING,
                "attempts": row.attempts + 1,
                "due_s": now + self.length_s,
            }
            connection.execute(JOBS.update().where(JOBS.c.number == row.number).values(**taken))
        job = job_of(row)
        job.attempts += 1
        return Lease(job, pb.JobSpec.FromString(row.spec), row.uploads, row.crashes)

    def _update(self, lease: Lease, **values: Any) -> bool:
        """False if the job was cancelled, deleted or taken over."""
        held = JOBS.update().where(
            JOBS.c.id == lease.job.id, JOBS.c.attempts == lease.job.attempts, _RUNNING
        )
        with self._database.transaction(exclusive=True) as connection:
            return connection.execute(held.values(**values)).rowcount == 1

    def renew(self, lease: Lease) -> bool:
        return self._update(lease, due_s=time.time() + self.length_s)

    def note(self, lease: Lease, code: str, error: str) -> bool:
        """Show why a running job waits."""
        job = pb.Job(error_code=code, error=error)
        return self._update(lease, job=lease.job.SerializeToString() + job.SerializeToString())

    def put_back(self, lease: Lease, *, crashed: bool, delay_s: float) -> bool:
        crashes = lease.crashes + crashed
        return self._update(
            lease, state=pb.STATE_QUEUED, crashes=crashes, due_s=time.time() + delay_s
        )

    def finish(self, lease: Lease, ended: pb.Job) -> bool:
        return self._update(lease, state=ended.state, job=ended.SerializeToString())
