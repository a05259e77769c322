"""CPU time, wall time and peak memory of a command with all its processes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

STAVOS = (sys.executable, "-m", "stavos")


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float = 0.0


def _as_users_have_it() -> dict[str, str]:
    """Without the thread settings that this process gave itself, and with compiled modules kept."""
    unusual = "_THREADS", "_THREADS_NUM", "PYTHONDONTWRITEBYTECODE"
    return {name: value for name, value in os.environ.items() if not name.endswith(unusual)}


def command_cost(command: Sequence[object], repeats: int = 1) -> Cost:
    """Of the median run."""
    # A child's peak starts from its parent's memory, so a small process stands between.
    script = (
        "import resource, subprocess, sys, time; started = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(used.ru_utime + used.ru_stime, time.perf_counter() - started, used.ru_maxrss / 1024)"
    )
    costs = []
    for _ in range(repeats):
        arguments = [sys.executable, "-S", "-c", script, *map(str, command)]
        run = subprocess.run(arguments, capture_output=True, text=True, env=_as_users_have_it())
        if run.returncode:
            raise RuntimeError(run.stderr)
        costs.append(Cost(*map(float, run.stdout.split())))
    return sorted(costs, key=lambda cost: cost.cpu_s)[repeats // 2]


def call_cost(call: Callable[[], object], repeats: int = 1) -> Cost:
    costs = []
    for _ in range(repeats):
        cpu, wall = time.process_time(), time.perf_counter()
        call()
        costs.append(Cost(time.process_time() - cpu, time.perf_counter() - wall))
    return sorted(costs, key=lambda cost: cost.wall_s)[repeats // 2]
