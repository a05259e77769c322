"""Real servers on loopback: ours, PostgreSQL and S3."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

STAGES = ("sta", "segmenter", "analytics", "renderer")
_handed_out = set()


def free_port():
    """Below the range of outgoing ports, which could take a restarted server's; apart by worker."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    for port in range(12000 + 2000 * worker, 14000 + 2000 * worker):
        with socket.socket() as probe:
            if port not in _handed_out and probe.connect_ex(("127.0.0.1", port)):
                _handed_out.add(port)
                return port
    raise RuntimeError("no free port")


def free_address():
    return f"127.0.0.1:{free_port()}"


def eventually(condition, timeout_s=90):
    until = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < until, "timed out"
        time.sleep(0.05)
    return value


def program(name):
    """CI installs every program, so there a missing one is a failure."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    folders.append(str(Path(__file__).parents[1] / ".tools" / "conda" / "bin"))
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def require_private_network():
    if [name for _, name in socket.if_nameindex() if _is_up(name)] != ["lo"]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs the loopback-only network of `make test`"
        )


def _is_up(name):
    import psutil

    return psutil.net_if_stats()[name].isup


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def health(address, service=""):
    with grpc.insecure_channel(address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service), timeout=10
        )
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


class Process:
    """Leads a process group of its own, so that killing it kills just what it started."""

    def __init__(self, command, log, address, **options):
        self.command, self.log, self.address = [str(one) for one in command], log, address
        self.options = options
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **self.options
            )

    def ready(self):
        eventually(lambda: is_listening(self.address) or self.process.poll() is not None, 180)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def kill(self):
        import psutil

        if self.process.poll() is None:
            children = psutil.Process(self.process.pid).children(recursive=True)
            os.killpg(self.process.pid, signal.SIGKILL)
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines() if line[:2] == '{"']


class Servers:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    def run(self, command, address, **options):
        log = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process(command, log, address, **options))
        return self.processes[-1]

    def serve(self, service="all", *arguments, env=None, prefix=(), **options):
        address = free_address()
        command = [*prefix, sys.executable, "-m", "stavos", "serve", service, "--listen", address]
        command += ["--state", self.folder / "state", "--lease-s", 4, *arguments]
        return self.run(command, address, env=os.environ | (env or {}), **options)

    def stages(self, *arguments, **own):
        """The four stages by name, and the gateway's options that name them."""
        stages = {name: self.serve(name, *arguments, *own.get(name, ())) for name in STAGES}
        return stages, [
            part for name, one in stages.items() for part in (f"--{name}", one.ready().address)
        ]


class Postgres:
    def __enter__(self):
        self._folder, self._count = Path(tempfile.mkdtemp()), 0
        user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
        if user:
            shutil.chown(self._folder, "postgres")
        data, self.address = self._folder / "data", free_address()
        subprocess.run(
            [program("initdb"), "-D", data, "-U", "stavos", "-A", "trust", "--no-sync"],
            check=True,
            capture_output=True,
            **user,
        )
        command = [
            program("postgres"),
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            self.address.split(":")[1],
            "-k",
            "",
        ]
        self.server = Process(command, self._folder / "log", self.address, **user)
        eventually(self.accepts)
        return self

    def __exit__(self, *_):
        self.server.kill()
        shutil.rmtree(self._folder)

    def accepts(self):
        if self.server.process.poll() is not None:  # a killed server's children were still there
            self.server.start()
        url = f"postgresql://stavos@{self.address}/postgres"
        return subprocess.run([program("pg_isready"), "-q", "-d", url], check=False).returncode == 0

    def new_database(self):
        import psycopg

        self._count += 1
        with psycopg.connect(
            f"postgresql://stavos@{self.address}/postgres", autocommit=True
        ) as link:
            link.execute(f"CREATE DATABASE jobs{self._count}")
        return f"postgresql://stavos@{self.address}/jobs{self._count}"


def start_s3(servers, bucket="jobs"):
    """SeaweedFS with one bucket. Returns the variables that reach it."""
    import boto3
    import botocore.exceptions

    require_private_network()
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
    address, folder = free_address(), servers.folder / "s3"
    folder.mkdir()
    ports = [
        f"-{part}.port{kind}={free_port()}"
        for part in ("master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    command = [
        program("weed"),
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        *ports,
    ]
    command += [
        f"-s3.port={address.split(':')[1]}",
        f"-s3.port.grpc={free_port()}",
        "-master.telemetry=false",
    ]
    command += ["-s3.port.iceberg=0", "-volume.preStopSeconds=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32"]
    servers.run(command, address, env=os.environ | keys, cwd=folder).ready()
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://{address}",
        aws_access_key_id="test",
        aws_secret_access_key="test-secret",
    )

    def bucket_is_made():
        with contextlib.suppress(botocore.exceptions.ClientError):
            return client.create_bucket(Bucket=bucket)

    eventually(bucket_is_made)
    return keys | {"AWS_ENDPOINT_URL": f"http://{address}", "AWS_DEFAULT_REGION": "us-east-1"}


def certificates(folder):
    """The --tls options for a certificate that signs itself, and so is its own authority."""
    folder.mkdir(exist_ok=True)
    alternatives = ",".join(f"IP:127.0.0.{host}" for host in range(1, 10))
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "2",
        "-subj",
        "/CN=stavos",
    ]
    command += [
        "-addext",
        f"subjectAltName={alternatives}",
        "-keyout",
        folder / "tls.key",
        "-out",
        folder / "tls.crt",
    ]
    subprocess.run(command, check=True, capture_output=True)
    shutil.copy(folder / "tls.crt", folder / "ca.crt")
    return {
        "tls_ca": folder / "ca.crt",
        "tls_cert": folder / "tls.crt",
        "tls_key": folder / "tls.key",
    }
