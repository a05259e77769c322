"""A gRPC server with health, reflection and safe defaults."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stavos.errors import InputError
from stavos.serving.connection import MAX_MESSAGE_BYTES, Credentials, is_loopback, split_address
from stavos.serving.guard import Guard
from stavos.settings import MAX_SMALL_FILE_BYTES

_MOST_CALLS = 128
#: Threads beyond the calls admitted, so that refusals and health checks never queue.
_SPARE_THREADS = 32
#: Answers SERVING for as long as the process answers at all.
LIVENESS = "liveness"


def full_name(service: str) -> str:
    return f"stavos.v1.{service.title()}Service"


def check_exposure(address: str, credentials: Credentials) -> None:
    if credentials.token and len(credentials.token) < 16:
        raise InputError("STAVOS_TOKEN must have at least 16 characters")
    if not is_loopback(address) and not (
        credentials.tls_cert and (credentials.token or credentials.tls_ca)
    ):
        raise InputError(
            f"listening on {address} needs --tls-cert and --tls-key, with STAVOS_TOKEN or with "
            "--tls-ca for client certificates"
        )


class Server:
    def __init__(
        self,
        servicers: Mapping[str, object],
        address: str,
        credentials: Credentials,
        stall_s: float = 60.0,
    ) -> None:
        """`servicers` by service, such as `sta`. A token takes the place of client certificates."""
        check_exposure(address, credentials)
        largest = 2 * MAX_SMALL_FILE_BYTES if "gateway" in servicers else MAX_MESSAGE_BYTES
        self._server = grpc.server(
            ThreadPoolExecutor(_MOST_CALLS + _SPARE_THREADS),
            interceptors=[Guard(credentials.token, _MOST_CALLS, stall_s)],
            options=[
                ("grpc.so_reuseport", 0),  # or a second server would share a used port silently
                ("grpc.max_receive_message_length", largest),
                ("grpc.max_connection_age_ms", 300_000),  # so that clients find new pods
                ("grpc.keepalive_time_ms", 30_000),
                ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
            ],
        )
        for service, servicer in servicers.items():
            stubs = import_module(f"stavos.v1.{service}_pb2_grpc")
            getattr(stubs, f"add_{service.title()}ServiceServicer_to_server")(
                servicer, self._server
            )
        self._names = [full_name(service) for service in servicers]
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        listed = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, self._server)
        self.address = f"{address.rpartition(':')[0]}:{self._bind(address, credentials)}"
        self._health.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
        self.set_ready(True)
        self._server.start()

    def _bind(self, address: str, credentials: Credentials) -> int:
        authority, key, certificate = credentials.pem()
        try:
            if not (key and certificate):
                return self._server.add_insecure_port(address)
            mutual = bool(authority) and not credentials.token
            tls = grpc.ssl_server_credentials(
                [(key, certificate)], authority if mutual else None, mutual
            )
            return self._server.add_secure_port(address, tls)
        except RuntimeError as error:
            raise InputError(
                f"cannot listen on {address}: it is in use, or the TLS files are bad"
            ) from error

    def open_probe_port(self, address: str) -> None:
        """Health alone, in plain text: Kubernetes' gRPC probes cannot speak TLS."""
        split_address(address)
        self._probes = grpc.server(ThreadPoolExecutor(2), options=[("grpc.so_reuseport", 0)])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._probes)
        try:
            self._probes.add_insecure_port(address)
        except RuntimeError as error:
            raise InputError(f"cannot listen on {address}: it is in use") from error
        self._probes.start()

    def set_ready(self, ready: bool) -> None:
        answers = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            self._health.set(name, answers.SERVING if ready else answers.NOT_SERVING)

    def stop(self, grace_s: float) -> None:
        """Refuse new calls, and give those in hand this long to finish."""
        self.set_ready(False)
        self._server.stop(grace_s).wait()
