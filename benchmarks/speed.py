"""The speed table, beside plain decoding and HeartCV, in one run."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil
import tifffile

import stavos
from benchmarks.measuring import STAVOS, Cost, call_cost, command_cost
from benchmarks.medaka import DATA, video
from benchmarks.servers import served
from stavos.client import Client
from stavos.experiments.plate import ROWS
from stavos.phantom.film import write_video
from stavos.recordings.folder import read_image

#: The videos of 207 to 209 frames.
CLIPS = [DATA / "medaka" / f"{name}.avi" for name in ("N0072", "N0076", "N0080", "N0084", "N0094")]


def show(path: str, figures: str) -> None:
    print(f"{path:44}{figures}", flush=True)


def decoding_floor() -> float:
    def decode() -> None:
        for observation in CLIPS:
            capture = cv2.VideoCapture(
                str(observation), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]
            )
            while capture.read()[0]:
                pass

    return min(call_cost(decode).cpu_s for _ in range(3)) / len(CLIPS)


def beside_floor(measure: Callable[[], Cost], repeats: int) -> tuple[Cost, float]:
    """The median run, and the floor just before and after it: a shared machine's speed wanders."""
    floors, runs = [decoding_floor()], []
    for _ in range(repeats):
        cost = measure()
        floors.append(decoding_floor())
        runs.append((cost, sum(floors[-2:]) / 2))
    return sorted(runs, key=lambda run: run[0].cpu_s / run[1])[repeats // 2]


def times(seconds: float, floor: float) -> str:
    return f"{seconds:.2f} s, {seconds / floor:.1f}x decoding ({floor:.3f} s)"


def screen_cost(scratch: Path, wells: int, cores: int, *flags: str) -> Cost:
    with TemporaryDirectory(dir=scratch) as folder:
        for index in range(wells):
            Path(folder, f"{ROWS[index // 12]}{index % 12 + 1}.avi").symlink_to(
                CLIPS[index % len(CLIPS)].resolve()
            )
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        arguments = "screen", folder, "--out", Path(folder, "out"), *flags
        return command_cost(["taskset", "-c", allowed, *STAVOS, *arguments])


def one_more_well(scratch: Path, *flags: str, cores: int = 2) -> Cost:
    few, more = (screen_cost(scratch, wells, cores, *flags) for wells in (5, 25))
    return Cost((more.cpu_s - few.cpu_s) / 20, (more.wall_s - few.wall_s) / 20)


def against_heartcv(python: str, scratch: Path) -> None:
    """In turns, so that both meet the machine in the same state."""
    peer, rows = [python, Path(__file__).with_name("heartcv_rate.py"), CLIPS[4]], []
    ours = [*STAVOS, "analyze", CLIPS[4], "--no-media", "--out", scratch / "out"]
    for _ in range(3):
        cold, first, more = (command_cost(one).cpu_s for one in (ours, peer, peer + 4 * CLIPS))
        more_s = (more - first) / 20
        rows.append((first, cold / first, more_s, one_more_well(scratch).cpu_s / more_s))
    first, cold, more_s, warm = np.median(rows, 0)
    show("HeartCV, cold, CPU", f"{first:.2f} s; ours is {cold:.2f} of it")
    show("HeartCV, one more clip, CPU", f"{more_s:.2f} s; ours is {warm:.2f} of it")


def robots_well(scratch: Path) -> Path:
    """The real embryo, enlarged to 2048 px, as 12 bits in 16 with shot noise."""
    folder, rng = scratch / "well", np.random.default_rng(0)
    folder.mkdir()
    for index, path in enumerate(sorted((DATA / "embryo").iterdir())):
        light = 14 * cv2.resize(
            read_image(path).reshape(600, 600, -1)[..., 0].astype(np.float32), (2048, 2048)
        )
        light += 0.5 * np.sqrt(light) * rng.standard_normal(light.shape, np.float32)
        name = f"WE00001---A001--PO01--LO001--CO6--SL{index + 1:03}--T{77 * index:010}.tif"
        tifffile.imwrite(folder / name, light.clip(0).astype(np.uint16), compression="lzw")
    return folder


def against_reading(well: Path, analyze: Callable[[], Cost], count: int) -> None:
    def read() -> None:
        for one in well.iterdir():
            tifffile.imread(one, maxworkers=1)

    runs = [(analyze(), call_cost(read).cpu_s) for _ in range(count)]
    ratio, cost = median(one.cpu_s / read_s for one, read_s in runs), runs[0][0]
    show(
        "a robot's well, cold, CPU",
        f"{cost.cpu_s:.1f} s, {ratio:.2f}x reading, {cost.peak_mb:.0f} MB",
    )


def over_grpc() -> None:
    def embedded() -> None:
        for observation in CLIPS:
            stavos.analyze(observation)

    embedded()
    own_s = call_cost(embedded, 3).cpu_s / len(CLIPS)
    with ExitStack() as running:
        names = ("sta", "segmenter", "analytics", "renderer")
        stages = {name: running.enter_context(served(name)) for name in names}
        options = [f"--{name}={one.address}" for name, one in stages.items()]
        stages["gateway"] = running.enter_context(served("gateway", *options))
        processes = {name: psutil.Process(one.pid) for name, one in stages.items()}
        processes["client"] = psutil.Process()
        with Client(stages["gateway"].address) as client:
            client.fetch(CLIPS[0])
            before = {name: sum(one.cpu_times()[:2]) for name, one in processes.items()}
            for observation in CLIPS * 3:
                client.fetch(observation)
        spent = {
            name: (sum(one.cpu_times()[:2]) - before[name]) / 15 for name, one in processes.items()
        }
        total = sum(spent.values())
        show("Python, embedded, one more clip", f"{own_s:.2f} CPU s")
        show("five processes and the client", f"{total:.2f} CPU s, {total / own_s:.2f}x embedded")
        for name in stages:
            show(
                f"  {name}",
                f"{spent[name]:.3f} CPU s, {processes[name].memory_info().rss / 1e6:.0f} MB",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heartcv", metavar="PYTHON", help="a Python that has HeartCV")
    parser.add_argument("--wells", type=int, default=96)
    parser.add_argument("--runs", type=int, default=3, help="of each path; the median counts")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        scratch = Path(name)

        def analyze(source: Path, *flags: str) -> Cost:
            return command_cost([*STAVOS, "analyze", source, "--out", scratch / "out", *flags])

        bare, floor = beside_floor(lambda: analyze(CLIPS[4], "--no-media"), options.runs)
        show("analyze --no-media, cold, CPU", f"{times(bare.cpu_s, floor)}, {bare.peak_mb:.0f} MB")
        full, floor = beside_floor(lambda: analyze(CLIPS[4]), options.runs)
        show("analyze with GIFs, cold, wall", f"{times(full.wall_s, floor)}, {full.peak_mb:.0f} MB")
        # The floor is taken on one busy core, and two that share their hardware each run slower.
        for cores, flags in product((2, 1), ((), ("--rhythm-only",))):
            measure = partial(one_more_well, scratch, *flags, cores=cores)
            well, floor = beside_floor(measure, options.runs)
            show(" ".join([f"one more well on {cores}, CPU", *flags]), times(well.cpu_s, floor))
        two, one = (screen_cost(scratch, options.wells, cores) for cores in (2, 1))
        show(
            f"{options.wells} wells on two cores, wall",
            f"{two.wall_s:.1f} s, {one.wall_s / two.wall_s:.2f}x one core",
        )
        if options.heartcv:
            against_heartcv(options.heartcv, scratch)

        write_video(
            scratch / "long.avi",
            np.tile(video("N0094")[4:204], (11, 1, 1, 1))[:2080],
            np.arange(2080) / 15,
        )
        long = analyze(scratch / "long.avi", "--no-media")
        show(
            "2,080 frames, CPU",
            f"{long.cpu_s:.1f} s, {long.cpu_s / bare.cpu_s:.1f}x 208, {long.peak_mb:.0f} MB",
        )
        folder = robots_well(scratch)
        against_reading(folder, lambda: analyze(folder, "--no-media"), options.runs)
        shutil.rmtree(folder)
        over_grpc()
    show("stavos --help, wall", f"{command_cost([*STAVOS, '--help'], 5).wall_s:.2f} s")
    show(
        "import stavos.client, wall",
        f"{command_cost([sys.executable, '-c', 'import stavos.client'], 5).wall_s:.2f} s",
    )


if __name__ == "__main__":
    main()
