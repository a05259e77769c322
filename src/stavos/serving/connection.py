"""Channels, with TLS and a token where they are set."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from stavos.errors import InputError, error_for

#: Crops and rendered files pass between the stages in one message each.
MAX_MESSAGE_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Credentials:
    """Paths are of PEM files. `tls_ca` checks the other side; the other two are our own."""

    token: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("--tls-cert and --tls-key go together")
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise InputError("STAVOS_TOKEN must be printable ASCII")
        for path in (self.tls_ca, self.tls_cert, self.tls_key):
            if path and not path.is_file():
                raise InputError(f"{path}: no such file")

    @classmethod
    def from_environment(cls) -> "Credentials":
        paths = (os.environ.get(f"STAVOS_TLS_{name}") for name in ("CA", "CERT", "KEY"))
        return cls(os.environ.get("STAVOS_TOKEN"), *(Path(one) if one else None for one in paths))

    def pem(self) -> tuple[bytes | None, ...]:
        """The authority, the key and the certificate."""
        return tuple(
            one.read_bytes() if one else None for one in (self.tls_ca, self.tls_key, self.tls_cert)
        )

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.removeprefix("dns:///").rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{address}: an address is HOST:PORT")
    return host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def open_channel(address: str, credentials: Credentials) -> grpc.Channel:
    """Plain text only to this machine, and only while no TLS file is set."""
    options = [
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ("grpc.lb_policy_name", "round_robin"),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 2000),
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.enable_http_proxy", 0),
    ]
    if is_loopback(address) and not (credentials.tls_ca or credentials.tls_cert):
        return grpc.insecure_channel(address, options)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*credentials.pem()), options)


@contextmanager
def our_errors() -> Iterator[None]:
    """Raise a call's failure as the error that the server raised."""
    try:
        yield
    except grpc.RpcError as error:
        raise error_for(error.code().name, error.details() or "") from None
