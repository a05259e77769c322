"""A real Ray, PostgreSQL and two gateways, with every kind of process killed at random.

STAVOS_CHAOS_JOBS=200 runs the long form.
"""

import ipaddress
import os
import random
import re
import sys
import time
from importlib.util import find_spec

import psutil
import pytest

import stavos
from stavos.client import Client
from tests.processes import (
    eventually,
    free_address,
    health,
    is_listening,
    program,
    require_private_network,
)

# Not imported here: Ray reads its settings on import.
pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the [ray] extra")


def replicas_of(process):
    found = []
    for child in psutil.Process(process.process.pid).children(recursive=True):
        try:
            found += [child] if "ServeReplica:stavos:segmenter" in " ".join(child.cmdline()) else []
        except psutil.Error:
            continue
    return found


def test_no_job_is_lost_doubled_or_changed(servers, postgres, small_video):
    require_private_network()
    count, rng = int(os.environ.get("STAVOS_CHAOS_JOBS", "24")), random.Random(0)
    stages, options = servers.stages(segmenter=("--ray", "local", "--replicas", 2))
    options += ["--database", postgres.new_database()]
    gateways = [servers.serve("gateway", *options).ready() for _ in range(2)]
    assert len(replicas_of(stages["segmenter"])) == 2
    kills = {name: process.restart for name, process in stages.items()} | {
        "gateway": lambda: rng.choice(gateways).restart(),
        "postgres": lambda: (postgres.server.kill(), eventually(postgres.accepts)),
        "replica": lambda: rng.choice(
            eventually(lambda: replicas_of(stages["segmenter"]), 180)
        ).kill(),
    }
    victims = [
        name for _ in range(max(1, count // 60)) for name in rng.sample(sorted(kills), len(kills))
    ]
    clients, jobs = [Client(one.address, patience_s=120) for one in gateways], []
    for number, victim in enumerate(victims, 1):
        while len(jobs) < count * number // len(victims):
            request = {"request_id": str(len(jobs)), "um_per_px": 1 + len(jobs)}
            jobs.append(rng.choice(clients).submit(small_video, **request))
            assert rng.choice(clients).submit(small_video, **request).id == jobs[-1].id
        eventually(lambda: clients[0].get(jobs[-2]).state != "queued", 300)
        time.sleep(0.3 * rng.random())
        kills[victim]()

    expected = stavos.analyze(small_video)
    for number, job in enumerate(jobs, 1):
        ended = clients[0].wait(job, 300)
        assert (ended.state, ended.summary.um_per_px) == ("succeeded", number)
        assert clients[1].read(ended, "frames.csv") == expected.files["frames.csv"]
    assert sorted(job.id for job in clients[1].jobs()) == sorted(job.id for job in jobs)
    assert any(clients[0].get(job).attempts > 1 for job in jobs)
    ends = [
        event["job_id"]
        for one in gateways
        for event in one.events()
        if event["event"] == "job ended"
    ]
    assert len(ends) == len(set(ends))
    print(f"{len(jobs)} jobs, {len(victims)} kills")


def test_a_local_ray_listens_on_loopback_and_connects_nowhere_else(servers, small_video, tmp_path):
    require_private_network()
    trace = tmp_path / "trace"
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    prefix = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-s", "0", "-e", calls, "-o", trace]
    server = servers.serve("all", "--ray", "local", "--replicas", 1, prefix=prefix).ready()
    with Client(server.address) as client:
        assert client.analyze(small_video).summary == stavos.analyze(small_video).summary
    family = psutil.Process(server.process.pid).children(recursive=True)
    listening = {
        one.laddr.ip
        for child in family
        for one in child.net_connections()
        if one.status == "LISTEN"
    }
    server.kill()
    lines = [line for line in trace.read_text().splitlines() if " bind(" not in line]
    reached = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', "\n".join(lines)))
    assert len(family) > 3 and listening and reached
    for address in listening | reached:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback, address


def test_the_ray_service_application_serves_our_grpc(servers, small_video):
    require_private_network()
    address = free_address()
    script = f"""
import threading
from stavos.services.segmenter.ray_cluster import connected
with connected("local", cpus=3):
    from ray import serve
    from stavos.services.segmenter.ray_service import build
    serve.run(build({{"listen": "{address}", "device": "cpu", "replicas": 1}}), route_prefix=None)
    threading.Event().wait()
"""
    servers.run([sys.executable, "-c", script], address).ready()
    assert is_listening(address) and health(address) == "SERVING"
    with Client(servers.serve("all", "--segmenter", address).ready().address) as client:
        assert client.analyze(small_video).summary == stavos.analyze(small_video).summary
