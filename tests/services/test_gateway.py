"""Five real processes, called as robots call them."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from grpc_status import rpc_status
from PIL import Image

import stavos
from stavos.client import Client
from stavos.errors import DeniedError, InputError, NotConfiguredError, NotFoundError
from stavos.networks.paths import WEIGHTS
from stavos.phantom.plate import write_plate
from stavos.v1 import gateway_pb2 as pb
from stavos.v1.gateway_pb2_grpc import GatewayServiceStub
from tests.processes import Servers, health, program

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    write_plate(root / "plate", rows=2, columns=2)
    return root


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, root):
    with Servers(tmp_path_factory.mktemp("cluster")) as servers:
        stages, options = servers.stages("--allow-root", root)
        yield stages | {"gateway": servers.serve("gateway", "--allow-root", root, *options).ready()}


@pytest.fixture
def client(cluster):
    with Client(cluster["gateway"].address) as client:
        yield client


def test_five_processes_give_the_embedded_files_byte_for_byte(client, cluster, small_video):
    job = client.analyze(small_video, media=True, um_per_px=2)
    embedded = stavos.analyze(small_video, media=True, um_per_px=2)
    assert job.summary == embedded.summary
    assert {file.name: file.content for file in client.files(job)} == embedded.files
    assert len(client.table(job, "frames")) == 45
    for process in cluster.values():
        assert any(event.get("job_id") == job.id for event in process.events())


def test_health_and_reflection(cluster):
    for name, process in cluster.items():
        service = f"stavos.v1.{name.title()}Service"
        assert health(process.address, service) == "SERVING"
        listed = subprocess.check_output(
            [program("grpcurl"), "-plaintext", process.address, "list"], text=True
        )
        assert service in listed


def test_the_documented_grpcurl_call(cluster, root):
    text = (REPOSITORY / "docs" / "robots.md").read_text()
    command = re.search(r"```sh\n(grpcurl.*?)```", text, re.DOTALL)[1]
    command = command.replace("localhost:50051", cluster["gateway"].address).replace(
        "/data/plate7", str(root / "plate")
    )
    printed = subprocess.check_output(command.replace("grpcurl", program("grpcurl")), shell=True)
    assert json.loads(printed)["job"]["summary"]["status"] == "STATUS_BEATING"


def test_the_readmes_five_lines(cluster, root, tmp_path, monkeypatch, capsys):
    code = re.search(
        r"```python\n(from stavos.client.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL
    )[1]
    monkeypatch.chdir(tmp_path)
    Path("A01.avi").write_bytes((root / "plate" / "A01.avi").read_bytes())
    exec(code.replace("localhost:50051", cluster["gateway"].address))
    assert capsys.readouterr().out.startswith("beating")
    assert list(tmp_path.rglob("summary.json"))


def test_the_robot_example_and_a_whole_plate_agree_with_the_command(
    client, cluster, root, run, tmp_path, monkeypatch
):
    address, plate = cluster["gateway"].address, root / "plate"
    monkeypatch.setattr(sys, "argv", ["robot.py", address, str(plate), str(tmp_path / "robot")])
    runpy.run_path(str(REPOSITORY / "examples" / "robot.py"))
    screen = client.create_screen(uri=plate.as_uri(), plate_map=plate / "layout.csv")
    client.save_screen(screen, tmp_path / "uri")
    assert client.get_screen(screen).ended_count == screen.job_count == 4
    for name, options in (("local", ()), ("server", ("--server", address))):
        assert (
            run(
                "screen",
                plate,
                "--plate-map",
                plate / "layout.csv",
                "--out",
                tmp_path / name,
                *options,
            )[0]
            == 0
        )
    for name in ("robot", "uri", "server"):
        for file in ("wells.csv", "groups.csv", "B02/summary.json"):
            assert (tmp_path / name / file).read_text() == (tmp_path / "local" / file).read_text()
    jobs = list(client.jobs(screen, page_size=3))
    client.delete(screen)
    assert len(jobs) == 4
    with pytest.raises(NotFoundError):
        client.get(jobs[0])


def test_a_folder_of_frames_and_a_guide_travel(client, small, tmp_path):
    (tmp_path / "B03").mkdir()
    for index, frame in enumerate(small.frames):
        Image.fromarray(frame).save(tmp_path / "B03" / f"{index}.png")
    Image.fromarray(small.masks[4]).save(tmp_path / "B03_4_mask.png")
    options = {"fps": 15, "guide": tmp_path / "B03_4_mask.png"}
    job = client.analyze(tmp_path / "B03", **options)
    assert (job.name, job.summary) == ("B03", stavos.analyze(tmp_path / "B03", **options).summary)


def test_a_jobs_life(client, cluster, small_video):
    job = client.submit(small_video, request_id="once")
    assert client.submit(small_video, request_id="once").id == job.id
    assert [one.state for one in client.watch(job)][-1] == "succeeded"
    for name in ("../input/heart.avi", "/etc/passwd", "nothing.csv"):
        with pytest.raises(NotFoundError):
            client.read(job, name)
    last = [client.submit(small_video, media=True) for _ in range(4)][-1]
    assert client.cancel(last).state == client.wait(last).state == "cancelled"
    client.delete(job)
    with pytest.raises(NotFoundError):
        client.get(job)
    assert not list(cluster["gateway"].log.parent.glob(f"state/jobs/{job.id}"))


def test_bad_input_is_invalid_argument_with_no_server_path(cluster):
    spec = pb.AnalyzeRequest(spec={})
    for requests, cause in (
        (
            [spec, pb.AnalyzeRequest(chunk={"file_name": "x.avi", "data": b"junk"})],
            "x.avi: cannot be read",
        ),
        (
            [spec, pb.AnalyzeRequest(chunk={"file_name": "../x.avi", "data": b"junk"})],
            "not a plain file name",
        ),
        ([spec], "no recording was sent"),
        ([], "must be the spec"),
        ([pb.AnalyzeRequest(spec={"settings": {"fps": float("nan")}})], "--fps must be"),
    ):
        with (
            grpc.insecure_channel(cluster["gateway"].address) as channel,
            pytest.raises(grpc.RpcError) as raised,
        ):
            GatewayServiceStub(channel).Analyze(iter(requests), timeout=60)
        assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT
        assert cause in raised.value.details()
        assert "/tmp" not in raised.value.details()
        assert rpc_status.from_call(raised.value).details


def test_uris_stay_under_the_allowed_root(client, root, small_video):
    (root / "link.avi").symlink_to(small_video)
    (root / "frames").mkdir()
    for index in range(2):
        (root / "frames" / f"{index}.png").symlink_to(small_video)
    dotted = f"{root.as_uri()}/%2e%2e/{small_video.parent.name}/{small_video.name}"
    for uri in (
        small_video.as_uri(),
        (root / "link.avi").as_uri(),
        (root / "frames").as_uri(),
        dotted,
    ):
        with pytest.raises(DeniedError):
            client.submit(uri)
    with pytest.raises(InputError, match="must be file://"):
        client.submit(f"http://{client._address}/x.avi")
    assert client.analyze((root / "plate" / "A01.avi").as_uri()).summary.status == "beating"


def test_blastocysts_need_weights(client, small_video):
    with pytest.raises(NotConfiguredError):
        client.submit(small_video, blastocyst=True)


def test_a_screen_is_redone_when_the_servers_model_changes(servers, root, run, tmp_path):
    onnx = pytest.importorskip("onnx")
    (other := tmp_path / "other").mkdir()
    for path in WEIGHTS.glob("*.onnx"):
        graph = onnx.load(path)
        stated = {one.key: one.value for one in graph.metadata_props}
        onnx.helper.set_model_props(graph, stated | {"weights_sha256": "other"})
        onnx.save(graph, other / path.name)
    server = servers.serve().ready()
    command = ("screen", root / "plate", "--out", tmp_path / "out", "--server", server.address)
    assert [run(*command)[2].split()[0] for _ in range(2)] == ["4", "0"]
    server.command += ["--model", str(other)]
    server.restart()
    server.ready()
    assert run(*command)[2].startswith("4 recordings")
    summary = json.loads((tmp_path / "out" / "B02" / "summary.json").read_text())
    assert summary["provenance"]["model_sha256"] == "other"


def test_a_used_port_is_refused(cluster, servers):
    second = servers.serve("analytics", "--listen", cluster["analytics"].address)
    assert second.process.wait(60) == 2
