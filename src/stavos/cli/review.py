"""review."""

import secrets
import socket
import sys
import webbrowser
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from stavos.cli.options import AddCommand, command
from stavos.errors import InputError
from stavos.runtime.process import interruptible, reuse_memory

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def add_commands(add: AddCommand) -> None:
    parser = command(add, "review", review)
    parser.add_argument(
        "results", type=Path, metavar="RESULTS", help="what `screen` or `analyze` wrote"
    )
    parser.add_argument(
        "--listen",
        default="127.0.0.1:0",
        metavar="HOST:PORT",
        help="default: 127.0.0.1, any free port",
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    parser.add_argument(
        "--recordings",
        type=Path,
        metavar="PATH",
        help="where the recordings are, if they have moved",
    )


def review(options: Namespace) -> None:
    """Look through results in a browser; accept, exclude and correct them."""
    import logging

    from waitress.server import create_server

    from stavos.review.app import MAX_REQUEST_BYTES, review_app
    from stavos.review.raw import Recordings
    from stavos.review.refreshing import Refresher
    from stavos.review.results import Results
    from stavos.storage.decisions import read_log

    host, _, port = options.listen.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--listen must be HOST:PORT, not {options.listen}")
    host = host.strip("[]").lower() or _LOOPBACK[0]
    reuse_memory()
    results, decided = Results(options.results), read_log(options.results)
    listener = socket.create_server(
        (host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    )
    named = socket.gethostname().lower() if host in ("0.0.0.0", "::") else host
    token, refresher = secrets.token_urlsafe(24), Refresher(options.results, options.recordings)
    app = review_app(
        results, Recordings(results, options.recordings), refresher, token, {named, *_LOOPBACK}
    )
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        app, sockets=[listener], threads=6, max_request_body_size=MAX_REQUEST_BYTES
    )
    link = f"http://{f'[{named}]' if ':' in named else named}:{listener.getsockname()[1]}/{token}/"
    if decided:  # before the link is out, so that a prompt Ctrl-C still waits for it
        refresher.ask()
    with interruptible():
        with suppress(KeyboardInterrupt):
            print(link, flush=True)
            print("Every decision is saved at once. End with Ctrl-C.", file=sys.stderr)
            if not options.no_browser:
                webbrowser.open(link)
            server.run()
        refresher.close()
    if refresher.error:
        raise InputError(
            f"the decisions are saved, but the tables do not follow them: {refresher.error}"
        )
