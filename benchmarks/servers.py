"""`stavos serve` on loopback, for as long as a benchmark needs it."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.measuring import STAVOS


class Served(NamedTuple):
    address: str
    pid: int


@contextmanager
def served(service: str = "all", *options: object) -> Iterator[Served]:
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as errors:
        command = [*STAVOS, "serve", service, "--listen", "127.0.0.1:0", "--state", folder]
        with subprocess.Popen([*command, *map(str, options)], stderr=errors) as process:
            try:
                while not (lines := [one for one in log.open() if '"listening"' in one]):
                    if process.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.1)
                yield Served(json.loads(lines[0])["address"], process.pid)
            finally:
                process.terminate()
