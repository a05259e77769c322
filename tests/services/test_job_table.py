import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stavos.errors import InputError, NotFoundError, OverloadedError, UnavailableError
from stavos.services.gateway.database import METADATA, Database
from stavos.services.gateway.jobs import JobTable, NewJob
from stavos.services.gateway.leases import Leases
from stavos.services.gateway.store import open_store
from stavos.services.gateway.worker import sweep
from stavos.v1 import gateway_pb2 as pb
from tests.processes import start_s3


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    database.migrate()
    yield database
    database.close()


def add(table, request_id=""):
    return table.add(NewJob(uuid.uuid4().hex, pb.JobSpec(request_id=request_id)))


def succeeded(lease):
    return pb.Job(id=lease.job.id, state=pb.STATE_SUCCEEDED, name=str(lease.job.attempts))


def test_the_migrations_give_todays_schema_and_refuse_a_newer_one(database):
    database.migrate()
    with database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(InputError, match="newer release"):
        database.migrate()


def test_racing_requests_make_one_job_and_respect_the_limit(database):
    table = JobTable(database, 5)

    def attempt(request_id):
        try:
            return add(table, request_id).id
        except OverloadedError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(attempt, ["same"] * 16))) == 1
        assert len(set(filter(None, pool.map(attempt, map(str, range(16)))))) == 4
    assert attempt("same")


def test_an_upload_in_progress_holds_its_place(database):
    table = JobTable(database, 1)
    with table.admitted(pb.JobSpec()), pytest.raises(OverloadedError), table.admitted(pb.JobSpec()):
        pass
    with table.admitted(pb.JobSpec()) as repeated:
        assert repeated is None


def test_racing_workers_take_each_job_once(database):
    table, leases = JobTable(database, 99), Leases(database, 60)
    added = [add(table).id for _ in range(20)]
    with ThreadPoolExecutor(8) as pool:
        taken = [lease.job.id for lease in pool.map(lambda _: leases.claim(), range(30)) if lease]
    assert sorted(taken) == sorted(added)


def test_a_worker_that_lost_its_lease_cannot_write(database):
    table = JobTable(database, 9)
    job, stale = add(table), Leases(database, 0).claim()
    leases = Leases(database, 60)
    fresh = leases.claim()
    assert (leases.renew(stale), leases.finish(stale, succeeded(stale))) == (False, False)
    assert (leases.finish(fresh, succeeded(fresh)), leases.finish(fresh, pb.Job())) == (True, False)
    assert (table.get(job.id).name, table.cancel(job.id).state) == ("2", pb.STATE_SUCCEEDED)


def test_a_cancelled_job_gets_no_result(database):
    table, leases = JobTable(database, 9), Leases(database, 60)
    job, lease = add(table), leases.claim()
    assert table.cancel(job.id).state == pb.STATE_CANCELLED
    assert not leases.finish(lease, succeeded(lease))


def test_jobs_that_stood_by_at_crashes_run_alone(database):
    table, leases = JobTable(database, 9), Leases(database, 60)
    for _ in range(3):
        add(table)
    for _ in range(2):
        for lease in [leases.claim(), leases.claim()]:
            leases.put_back(lease, crashed=True, delay_s=0)
    for _ in range(2):
        lease = leases.claim()
        assert leases.claim() is None
        leases.finish(lease, succeeded(lease))
    assert leases.claim().crashes == 0


def test_paging_is_steady_while_jobs_come_and_go(database):
    table = JobTable(database, 99)
    added = [add(table).id for _ in range(7)]
    first, rest = table.page(3, None, "")
    add(table)
    table.delete(first[-1].id)
    second, end = table.page(4, rest, "")
    assert ([job.id for job in first + second], end) == (added[::-1], None)
    with pytest.raises(NotFoundError):
        table.get("a\0b")


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_store_and_sweep(kind, servers, tmp_path, monkeypatch):
    if kind == "s3":
        pytest.importorskip("boto3")
        for name, value in start_s3(servers).items():
            monkeypatch.setenv(name, value)
    store = open_store("s3://jobs/lab" if kind == "s3" else str(tmp_path / "store"))
    database = Database(f"sqlite:///{tmp_path / 'jobs.sqlite'}")
    database.migrate()
    table, leases = JobTable(database, 9), Leases(database, 60)
    done, waiting, unknown = add(table).id, add(table).id, uuid.uuid4().hex
    lease = leases.claim()
    leases.finish(lease, succeeded(lease))
    kept = {f"{done}/attempt-1", f"{waiting}/input", f"{unknown}/attempt-1"}
    for part in (*kept, f"{done}/attempt-10", f"{done}/input", f"{unknown}/input"):
        store.put(f"{part}/心 a.avi", [part.encode(), bytes(9 << 20)])
    sweep(table, store)
    assert len(dict(store.parts())) == 6
    sweep(table, store, older_than_s=-2)
    assert set(dict(store.parts())) == kept
    with store.open(f"{done}/attempt-1/心 a.avi") as file:
        assert file.read() == f"{done}/attempt-1".encode() + bytes(9 << 20)
    with pytest.raises(NotFoundError), store.open(f"{done}/input/心 a.avi"):
        pass

    if kind == "s3":
        from stavos.client import Client
        from stavos.phantom.film import Phantom, film, write_video

        drawn = film(Phantom(length_s=3, width_px=128, height_px=96, radius_px=18))
        write_video(tmp_path / "v.avi", drawn.frames, drawn.times_s)
        with Client(servers.serve("all", "--store", "s3://jobs/served").ready().address) as client:
            assert b'"beating"' in client.fetch(tmp_path / "v.avi")[-1].content
        assert not list(open_store("s3://jobs/served").parts())


def test_keys_that_s3_did_not_delete_are_an_error(servers, monkeypatch):
    for name, value in start_s3(servers).items():
        monkeypatch.setenv(name, value)
    store = open_store("s3://jobs/lab")
    store.put("job/input/heart.avi", [b"frames"])
    store._client.meta.events.register(
        "after-call.s3.DeleteObjects",
        lambda parsed, **_: parsed.update(Errors=[{"Code": "AccessDenied"}]),
    )
    with pytest.raises(UnavailableError, match="AccessDenied"):
        store.remove("job")
