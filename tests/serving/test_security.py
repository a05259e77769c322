import sys
from importlib import import_module

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from stavos.client import Client
from stavos.errors import UnavailableError
from stavos.serving.connection import Credentials, open_channel
from tests.processes import STAGES, certificates, free_address, health, require_private_network

TOKEN = "a-token-of-some-length"


def flags(files):
    return [part for name, path in files.items() for part in ("--" + name.replace("_", "-"), path)]


def test_a_missing_or_wrong_token_is_refused_on_every_method_but_health(
    servers, tmp_path, small_video, monkeypatch
):
    files = certificates(tmp_path / "tls")
    monkeypatch.setenv("STAVOS_TOKEN", TOKEN)
    stages, options = servers.stages(*flags(files))
    stages["gateway"] = servers.serve("gateway", *flags(files), *options).ready()
    for name in (*STAGES, "gateway"):
        (service,) = import_module(f"stavos.v1.{name}_pb2").DESCRIPTOR.services_by_name.values()
        methods = [f"/{service.full_name}/{method.name}" for method in service.methods]
        methods.append("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
        with open_channel(stages[name].address, Credentials(tls_ca=files["tls_ca"])) as channel:
            assert (
                health_pb2_grpc.HealthStub(channel)
                .Check(health_pb2.HealthCheckRequest(), timeout=20)
                .status
                == 1
            )
            for method in methods:
                for metadata in ((), Credentials(TOKEN[:-1]).metadata):
                    with pytest.raises(grpc.RpcError) as raised:
                        list(channel.stream_stream(method)(iter([b""]), 20, metadata))
                    assert raised.value.code() is grpc.StatusCode.UNAUTHENTICATED, method
    with Client(stages["gateway"].address, Credentials(TOKEN, files["tls_ca"])) as client:
        assert client.analyze(small_video).summary.status == "beating"
    assert TOKEN not in stages["gateway"].log.read_text()


def test_client_certificates(servers, tmp_path):
    ours, strangers, probe = (
        certificates(tmp_path / "a"),
        certificates(tmp_path / "b"),
        free_address(),
    )
    address = servers.serve("gateway", *flags(ours), "--health-listen", probe).ready().address
    with Client(address, Credentials(**ours)) as client:
        assert list(client.jobs()) == []
    for files in ({}, {"tls_ca": ours["tls_ca"]}, strangers | {"tls_ca": ours["tls_ca"]}):
        with (
            Client(address, Credentials(**files), patience_s=0) as client,
            pytest.raises(UnavailableError),
        ):
            list(client.jobs())
    assert health(probe) == "SERVING"


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        (["--listen", "0.0.0.0:50051"], {}, "needs --tls-cert"),
        (["--listen", "[::]:50051"], {"STAVOS_TOKEN": TOKEN}, "needs --tls-cert"),
        ([], {"STAVOS_LISTEN": "0.0.0.0:1"}, "needs --tls-cert"),
        ([], {"STAVOS_TOKEN": "short"}, "at least 16"),
        ([], {"STAVOS_WORKERS": "many"}, "--workers"),
        ([], {"STAVOS_DEVICE": "tpu"}, "STAVOS_DEVICE"),
        (["--allow-root", "nowhere"], {}, "no such folder"),
        (["--database", "mysql://x"], {}, "--database must be"),
    ],
)
def test_settings_are_checked_at_start(run, monkeypatch, tmp_path, options, variables, cause):
    monkeypatch.chdir(tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    status, _, errors = run("serve", *options)
    assert (status, cause in errors) == (2, True)


def test_the_default_is_one_port_on_loopback(servers):
    require_private_network()
    server = servers.run(
        [sys.executable, "-m", "stavos", "serve"], "127.0.0.1:50051", cwd=servers.folder
    ).ready()
    listening = [
        one.laddr
        for one in psutil.Process(server.process.pid).net_connections()
        if one.status == "LISTEN"
    ]
    assert [(host.removeprefix("::ffff:"), port) for host, port in listening] == [
        ("127.0.0.1", 50051)
    ]
