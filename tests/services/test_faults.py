"""Each promise about faults, against real processes."""

import os
import queue
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import stavos
from stavos.client import Client
from stavos.errors import OverloadedError
from stavos.runtime.crashes import MOST_CRASHES
from stavos.v1 import gateway_pb2 as pb
from stavos.v1.gateway_pb2_grpc import GatewayServiceStub
from tests.processes import eventually, free_address, health


def test_accepted_jobs_survive_kill_9(servers, database_url, small_video):
    server = servers.serve("all", "--database", database_url).ready()
    with Client(server.address) as client:
        jobs = [client.submit(small_video) for _ in range(6)]
        eventually(lambda: client.get(jobs[2]).state != "queued")
        server.restart()
        ended = [client.wait(job, 120) for job in jobs]
        assert {job.summary for job in ended} == {stavos.analyze(small_video).summary}
        assert len(list(client.jobs())) == 6
        assert len({client.read(job, "masks.tif") for job in ended}) == 1


def test_a_full_queue_refuses_and_a_stage_that_was_down_costs_nothing(
    servers, database_url, small_video
):
    address = free_address()
    server = servers.serve(
        "all", "--database", database_url, "--analytics", address, "--queue-limit", 3
    )
    with Client(server.ready().address, patience_s=0) as client:

        def submit(_):
            try:
                return client.submit(small_video)
            except OverloadedError:
                return None

        with ThreadPoolExecutor(10) as pool:
            jobs = list(filter(None, pool.map(submit, range(30))))
        assert len(jobs) == 3
        eventually(lambda: client.get(jobs[0]).attempts > 1)
        servers.serve("analytics", "--listen", address)
        assert [client.wait(job, 120).state for job in jobs] == ["succeeded"] * 3
    stored = (servers.folder / "state" / "jobs").iterdir()
    assert {path.name for path in stored} == {job.id for job in jobs}


def test_a_recording_that_kills_its_worker_fails_alone(servers, small_video, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'open' and args[1] == 'r'"
        " and str(args[0]).endswith('poison.avi') and os.abort())\n"
    )
    (tmp_path / "poison.avi").write_bytes(small_video.read_bytes())
    sta = servers.serve("sta", env={"PYTHONPATH": str(tmp_path)}, cwd=tmp_path).ready()
    with Client(
        servers.serve("all", "--sta", sta.address, "--workers", 3).ready().address
    ) as client:
        jobs = [
            client.submit(path)
            for path in (small_video, tmp_path / "poison.avi", *[small_video] * 3)
        ]

        def all_ended():
            if sta.process.poll() is not None:
                sta.start()
            return all(client.get(job).ended for job in jobs)

        eventually(all_ended, 180)
        assert [client.get(job).state for job in jobs] == [
            "succeeded",
            "failed",
            *["succeeded"] * 3,
        ]
        assert f"crashed {MOST_CRASHES} times" in client.get(jobs[1]).error


def test_a_full_disk_is_a_clear_error_and_damages_nothing(servers, small_video, tmp_path):
    server = servers.serve().ready()
    (tmp_path / "large.avi").write_bytes(bytes(8 << 20))
    with Client(server.address, patience_s=0) as client:
        first = client.analyze(small_video)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4 << 20, -1))
        with pytest.raises(OverloadedError, match="disk is full"):
            client.submit(tmp_path / "large.avi")
        assert [path.name for path in (tmp_path / "state" / "jobs").iterdir()] == [first.id]
        assert client.analyze(small_video).summary == client.get(first).summary


def test_sigterm_finishes_the_job_in_hand_and_keeps_the_rest(servers, small_video):
    server = servers.serve("all", "--workers", 1).ready()
    with Client(server.address) as client:
        jobs = [client.submit(small_video, media=True) for _ in range(4)]
        eventually(lambda: client.get(jobs[0]).state != "queued")
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert 1 <= [event["event"] for event in server.events()].count("job ended") < 4
        server.start()
        assert [(one.state, one.attempts) for one in map(client.wait, jobs)] == [
            ("succeeded", 1)
        ] * 4


@pytest.mark.parametrize("fate", ["stalls", "vanishes"])
def test_a_lost_client_frees_what_it_held(servers, small_video, fate):
    server, requests = servers.serve("all", "--stall-s", 2).ready(), queue.Queue()
    requests.put(pb.SubmitJobRequest(spec={}))
    requests.put(
        pb.SubmitJobRequest(chunk={"file_name": "a.avi", "data": small_video.read_bytes()})
    )
    store = servers.folder / "state" / "jobs"
    with grpc.insecure_channel(server.address) as channel:
        call = GatewayServiceStub(channel).SubmitJob.future(iter(requests.get, None))
        eventually(lambda: list(store.iterdir()))
        if fate == "vanishes":
            call.cancel()
        eventually(lambda: call.done() and not list(store.iterdir()), 20)
        requests.put(None)
    with Client(server.address) as client:
        assert list(client.jobs()) == []


def test_a_frozen_gateways_job_is_taken_over_once(servers, postgres, small_video):
    options = "all", "--database", postgres.new_database()
    first = servers.serve(*options).ready()
    with Client(first.address) as client:
        job = client.submit(small_video, media=True)
        eventually(lambda: client.get(job).state == "running")
        os.kill(first.process.pid, signal.SIGSTOP)
        with Client(servers.serve(*options).ready().address) as other:
            ended = other.wait(job, 120)
        os.kill(first.process.pid, signal.SIGCONT)
        first.process.terminate()
        first.process.wait(60)
    assert (ended.state, ended.attempts) == ("succeeded", 2)
    assert [path.name for path in (servers.folder / "state" / "jobs" / job.id).iterdir()] == [
        "attempt-2"
    ]


def test_readiness_follows_the_database_and_liveness_does_not(servers, postgres):
    server = servers.serve("gateway", "--database", postgres.new_database()).ready()
    postgres.server.kill()
    try:
        eventually(lambda: health(server.address) == "NOT_SERVING")
        assert health(server.address, "liveness") == "SERVING"
    finally:
        eventually(postgres.accepts)
    eventually(lambda: health(server.address) == "SERVING")


def test_a_full_store_shows_an_error_and_the_result_waits(servers, small_video, tmp_path):
    (tmp_path / "full").touch()
    (tmp_path / "sitecustomize.py").write_text(
        "import errno, os, sys\n"
        "def hook(event, args):\n"
        f"    full = event == 'open' and os.path.exists('{tmp_path}/full')\n"
        "    if full and 'attempt-' in str(args[0]):\n"
        "        raise OSError(errno.ENOSPC, 'No space left on device')\n"
        "sys.addaudithook(hook)\n"
    )
    server = servers.serve("all", env=os.environ | {"PYTHONPATH": str(tmp_path)}).ready()
    with Client(server.address) as client:
        job = client.submit(small_video)
        eventually(lambda: client.get(job).error_code == "RESOURCE_EXHAUSTED")
        (tmp_path / "full").unlink()
        job = client.wait(job)
    assert (job.state, job.attempts, job.error) == ("succeeded", 1, "")
