"""Robots that repeat themselves, and screens whose wells arrive one by one."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stavos.client import Client
from stavos.errors import AlreadyExistsError, NotConfiguredError, UnavailableError
from stavos.phantom.plate import write_plate
from stavos.services.gateway.screens import so_far
from stavos.v1 import gateway_pb2 as pb
from stavos.v1 import results_pb2, screen_pb2
from tests.processes import Servers, eventually
from tests.real import CASES


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for seed, day in enumerate(("mon", "tue")):
        write_plate(root / day / "plate1", 1, 2, seed)
    return root


@pytest.fixture(scope="module")
def address(tmp_path_factory, root):
    with Servers(tmp_path_factory.mktemp("server")) as servers:
        yield servers.serve("all", "--allow-root", root).ready().address


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


@pytest.mark.parametrize("by_uri", [False, True])
def test_a_request_id_stands_for_one_request(client, root, by_uri):
    monday, tuesday = (root / day / "plate1/A01.avi" for day in ("mon", "tue"))
    video, request_id = root / "A01.avi", f"well {by_uri}"
    source = video.as_uri() if by_uri else video
    shutil.copy(monday, video)
    first = client.analyze(source, request_id=request_id)
    shutil.copy(monday, video)
    assert client.submit(source, request_id=request_id).id == first.id
    with pytest.raises(AlreadyExistsError):
        client.submit(source, request_id=request_id, fps=20)
    shutil.copy(tuesday, video)
    with pytest.raises(AlreadyExistsError):
        client.submit(source, request_id=request_id)


def test_a_request_id_stands_for_one_screen(client):
    first = client.create_screen("plate", request_id="screen")
    assert client.create_screen("plate", request_id="screen").id == first.id
    with pytest.raises(AlreadyExistsError):
        client.create_screen("plate", request_id="screen", q10=2)


def test_the_example_tells_tuesday_from_monday(address, client, root, tmp_path):
    example, tables = Path(__file__).parents[2] / "examples/robot.py", []
    for run, day in enumerate(("mon", "tue", "mon")):
        jobs, out = len(list(client.jobs())), tmp_path / str(run)
        subprocess.run([sys.executable, example, address, root / day / "plate1", out], check=True)
        tables.append(((out / "wells.csv").read_bytes(), len(list(client.jobs())) - jobs))
    assert tables[0][0] == tables[2][0] != tables[1][0]
    assert [added for _, added in tables] == [2, 2, 0]


def test_each_recording_keeps_its_row(client, root, tmp_path):
    screen = client.create_screen(fps=30, um_per_px=2, rhythm_only=True)
    videos = sorted(root.glob("*/plate1/*.avi"))
    for loop in (0, 1):
        client.submit(videos[loop], screen=screen, well="B01", loop=loop)
    for folder, video in zip(("A01", "A02", "left", "right"), videos, strict=True):
        (tmp_path / folder).mkdir()
        client.submit(shutil.copy(video, tmp_path / folder / "heart.avi"), screen=screen)
    (broken := tmp_path / "broken.avi").write_bytes(b"broken")
    client.submit(broken, screen=screen, well="B01", loop=1)
    client.save_screen(screen, tmp_path / "out")
    wells = client.table(screen, "wells")
    assert sorted(wells.folder) == ["A01", "A02", "B01", "B01_LO000", "heart", "heart_2"]
    assert sorted(one.parent.name for one in tmp_path.glob("out/*/summary.json")) == sorted(
        wells.folder
    )
    assert set(zip(wells.status, wells.fps, wells.um_per_px, strict=True)) == {("beating", 30, 2)}


@pytest.mark.parametrize("field", ["release", "model_sha256"])
def test_wells_of_two_releases_or_models_are_not_pooled(field):
    def job(name, made_by):
        summary = {"status": results_pb2.STATUS_NO_BEAT}
        fields = {"place": {"name": name}, "summary": summary, field: made_by}
        return pb.Job(state=pb.STATE_SUCCEEDED, **fields), pb.JobSpec()

    jobs = [job("A01", "old"), job("A02", "new")]
    with pytest.raises(NotConfiguredError, match=r"again: A01$"):
        so_far(screen_pb2.Plate(), jobs)
    assert len(so_far(screen_pb2.Plate(), [*jobs, job("A01", "new")]).wells) == 2


def test_recordings_of_many_files_travel(data, client, address, run, tmp_path):
    split = CASES / "files/mm_split/run_MMStack_A1-Site_0.ome.tif"
    assert client.analyze(split).summary.frame_count == 240
    status, printed, _ = run(
        "screen", CASES / "layouts/imagexpress", "--out", tmp_path, "--fps", 10, "--server", address
    )
    assert (status, "failed" in printed) == (0, False)


def test_sigterm_of_a_screen_leaves_no_jobs(servers, root, tmp_path):
    stages, options = servers.stages()
    gateway = servers.serve("gateway", *options).ready()
    stages["sta"].kill()
    command = [
        "screen",
        root / "mon/plate1",
        "--out",
        tmp_path / "out",
        "--server",
        gateway.address,
    ]
    with Client(gateway.address) as client:
        with subprocess.Popen([sys.executable, "-m", "stavos", *command]) as process:
            eventually(lambda: len(list(client.jobs())) == 2)
            process.send_signal(signal.SIGTERM)
        assert list(client.jobs()) == []


def test_patience_counts_from_the_first_failure():
    attempts = []

    def upload():
        attempts.append(1)
        if len(attempts) == 1:
            time.sleep(0.6)
            raise UnavailableError("the connection broke")

    with Client("127.0.0.1:1", patience_s=0.5) as client:
        client._retry(upload)
    assert len(attempts) == 2
