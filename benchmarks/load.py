"""A gateway under ten times its capacity, over many jobs, and with a large job table."""

import argparse
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.measuring import call_cost
from benchmarks.servers import served
from benchmarks.speed import show
from stavos.client import Client
from stavos.errors import OverloadedError
from stavos.phantom.film import Phantom, film, write_video
from stavos.services.gateway.database import JOBS, Database
from stavos.services.gateway.jobs import JobTable, NewJob
from stavos.v1 import gateway_pb2 as pb
from stavos.v1.screen_pb2 import Plate


def overload(video: Path) -> None:
    with (
        served("all", "--queue-limit", 20) as server,
        Client(server.address, patience_s=0) as client,
    ):
        client.analyze(video)
        accepted, refusals_ms = [], []

        def submit(_: int) -> None:
            started = time.perf_counter()
            try:
                accepted.append(client.submit(video))
            except OverloadedError:
                refusals_ms.append(1000 * (time.perf_counter() - started))

        with ThreadPoolExecutor(10) as robots:
            list(robots.map(submit, range(200)))
        done = sum(client.wait(job).state == "succeeded" for job in accepted)
    middle, high, worst = np.percentile(refusals_ms, [50, 99, 100])
    show("200 at once into a queue of 20", f"{done} of {len(accepted)} accepted finished")
    show(
        f"  {len(refusals_ms)} refusals",
        f"median {middle:.0f}, 99 % {high:.0f}, worst {worst:.0f} ms",
    )


def memory(video: Path, count: int) -> None:
    sizes = []
    with served() as server, Client(server.address) as client, ThreadPoolExecutor(3) as robots:
        for _ in range(10):
            list(robots.map(lambda _: client.analyze(video), range(count // 10)))
            sizes.append(f"{psutil.Process(server.pid).memory_info().rss / 1e6:.0f}")
    show(f"MB after each tenth of {count} jobs", " ".join(sizes))


def table_size(url: str) -> None:
    database = Database(url)
    database.migrate()
    table = JobTable(database, 20_000)

    def new() -> NewJob:
        return NewJob(uuid.uuid4().hex, pb.JobSpec(request_id=uuid.uuid4().hex))

    for stored, more in ((100, 100), (10_000, 9_900)):
        table.add_screen(uuid.uuid4().hex, "", Plate(), [new() for _ in range(more)])
        with database.transaction() as connection:
            connection.execute(JOBS.update().values(state=pb.STATE_SUCCEEDED))
            connection.exec_driver_sql("ANALYZE")
        submit, page = (
            1000 * call_cost(call, 51).wall_s
            for call in (lambda: table.add(new()), lambda: table.page(100, None, ""))
        )
        show(
            f"{url.split(':')[0]} with {stored:,} jobs",
            f"submit {submit:.1f} ms, list {page:.1f} ms",
        )
    database.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--database", metavar="URL", help="an empty PostgreSQL database to fill")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        video, drawn = (
            Path(name, "v.avi"),
            film(Phantom(length_s=2.4, width_px=128, height_px=96, radius_px=18)),
        )
        write_video(video, drawn.frames, drawn.times_s)
        overload(video)
        memory(video, options.jobs)
        for url in filter(None, (f"sqlite:///{name}/table.sqlite", options.database)):
            table_size(url)


if __name__ == "__main__":
    main()
