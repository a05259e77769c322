"""serve and migrate. Each option can also be set as STAVOS_NAME, and a flag wins."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from stavos.cli.options import AddCommand, add_model, command, count, number
from stavos.errors import InputError

_STAGES = ("sta", "segmenter", "analytics", "renderer")


def _settable(parser: ArgumentParser) -> Callable[..., Any]:
    def add(flag: str, default: Any = None, **rest: Any) -> None:
        variable = "STAVOS_" + flag[2:].replace("-", "_").upper()
        parser.add_argument(flag, default=os.environ.get(variable) or default, **rest)

    return add


def _add_database(add: Callable[..., Any]) -> None:
    add(
        "--state", "stavos-state", type=Path, metavar="DIR", help="holds the job database and files"
    )
    add("--database", metavar="URL", help="postgresql://..., in place of SQLite")


def add_commands(add_command: AddCommand) -> None:
    parser = command(add_command, "serve", serve)
    parser.add_argument("service", nargs="?", default="all", choices=("all", "gateway", *_STAGES))
    add = _settable(parser)
    add("--listen", metavar="HOST:PORT", help="default: 127.0.0.1, port 50051 to 50055 by service")
    add("--metrics-listen", metavar="HOST:PORT", help="serve Prometheus metrics here")
    add("--health-listen", metavar="HOST:PORT", help="serve health alone here, without TLS")
    _add_database(add)
    add("--store", metavar="DIR|URL", help="a folder or s3://BUCKET/PREFIX for jobs' files")
    parser.add_argument(
        "--allow-root", action="append", type=Path, metavar="DIR", help="URIs may be read under it"
    )
    for stage in _STAGES:
        add(f"--{stage}", metavar="HOST:PORT", help=f"where the gateway finds {stage}")
    add("--workers", type=count, metavar="N", help="recordings at a time (default: every core)")
    add("--queue-limit", 2000, type=count, metavar="N", help="jobs that may wait or run")
    add(
        "--lease-s",
        15.0,
        type=number,
        metavar="S",
        help="a dead gateway's job is taken over after this",
    )
    add("--drain-s", 25.0, type=number, metavar="S", help="time to finish work after SIGTERM")
    add("--stall-s", 60.0, type=number, metavar="S", help="a silent client's call ends after this")
    add_model(add)
    add("--blastocyst-weights", type=Path, metavar="FILE", help="turns on the blastocyst assay")
    add("--ray", metavar="local|ADDRESS", help="run the segmenter on Ray Serve")
    add("--replicas", 2, type=count, metavar="N", help="the most Ray Serve replicas")
    add("--tls-cert", type=Path, metavar="PEM", help="this process's certificate")
    add("--tls-key", type=Path, metavar="PEM", help="and its key")
    add("--tls-ca", type=Path, metavar="PEM", help="the authority that signs the other side's")

    _add_database(_settable(command(add_command, "migrate", migrate)))


def serve(options: Namespace) -> None:
    """Serve gRPC: everything in one process, or one service.

    Each option can also be set as a variable, such as STAVOS_LISTEN. STAVOS_TOKEN sets the token.
    """
    from stavos.services import launch as server
    from stavos.serving.connection import Credentials

    if options.device not in ("cpu", "cuda"):  # argparse does not check a variable's choice
        raise InputError(f"STAVOS_DEVICE must be cpu or cuda, not {options.device}")
    listed = filter(None, os.environ.get("STAVOS_ALLOW_ROOT", "").split(os.pathsep))
    options.allow_root = options.allow_root or [Path(root) for root in listed]
    options.stages = {name: address for name in _STAGES if (address := getattr(options, name))}
    options.credentials = Credentials(
        os.environ.get("STAVOS_TOKEN"), options.tls_ca, options.tls_cert, options.tls_key
    )
    server.serve(
        server.Config(**{one.name: getattr(options, one.name) for one in fields(server.Config)})
    )


def migrate(options: Namespace) -> None:
    """Bring the job database to this release's schema, as a gateway does when it starts."""
    from stavos.services.launch import open_database

    open_database(options.database, options.state).close()
    print("The job database is up to date.")
