"""Each feature at its usual size and at ten times that, to show what outgrows its input."""

import contextlib
import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from PIL import Image

import stavos
from benchmarks.measuring import call_cost
from benchmarks.servers import served
from stavos.blastocyst.phantom import write_blastocysts
from stavos.cli import main as command_line
from stavos.client import Client
from stavos.embedded import LocalStages
from stavos.experiments.analysis import report_screen
from stavos.experiments.logistic import logistic
from stavos.experiments.plate import ROWS, Place, Plate, PlateMap, Treatment, WellResult
from stavos.phantom.edits import with_noise
from stavos.phantom.film import Phantom, film, write_video
from stavos.phantom.plate import write_plate
from stavos.results import Status, Summary

Work = dict[str, Callable[[], object]]


def command(*arguments: object) -> Callable[[], None]:
    def run() -> None:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            assert command_line([str(one) for one in arguments]) == 0, errors.getvalue()

    return run


def recordings(folder: Path, scale: int, client: Client) -> Work:
    drawn = film(Phantom(seed=900, rate_bpm=90, variability=0))
    frames, masks = (np.concatenate([part] * scale) for part in (drawn.frames, drawn.masks))
    for name, codec in (("v.avi", "mjpeg"), ("v.mp4", "libx264")):
        write_video(folder / name, frames, np.arange(len(frames)) / 15, codec)
    tifffile.imwrite(folder / "v.tif", frames[..., 1].astype(np.uint16) * 16, compression="lzw")
    for kind, images, suffix in (("JPEGImages", frames, "jpg"), ("Annotations", masks, "png")):
        (folder / kind / "v").mkdir(parents=True)
        for index, image in enumerate(images):
            Image.fromarray(image).save(folder / kind / "v" / f"{index}.{suffix}")
    dead = with_noise([frames[0]] * len(frames), 2)
    sources = {"AVI": "v.avi", "MP4": "v.mp4", "TIFF": "v.tif", "JPEG folder": "JPEGImages/v"}
    return {
        **{
            f"Python, {kind}": lambda name=name: stavos.analyze(folder / name, fps=15)
            for kind, name in sources.items()
        },
        "Python, rhythm only": lambda: stavos.analyze(folder / "v.avi", rhythm_only=True),
        "Python, every frame": lambda: stavos.analyze(folder / "v.avi", every_frame=True),
        "Python, a dead heart": lambda: stavos.analyze(dead, fps=15),
        "gRPC, AVI": lambda: client.fetch(folder / "v.avi"),
        "gRPC, JPEG folder": lambda: client.fetch(folder / "JPEGImages/v", fps=15),
        "analyze with GIFs": command("analyze", folder / "v.avi", "--out", folder / "out"),
        "guide": command("guide", folder / "v.avi", "--out", folder / "guide"),
        "evaluate": command("evaluate", folder),
        "train, 5 steps and export": command(
            "train", folder, "--out", folder / "model", "--steps", 5
        ),
    }


def screens(folder: Path, scale: int, address: str) -> Work:
    """Two hearts in a view, and four wells on a plate, for each step of scale."""
    small = Phantom(length_s=4, width_px=96, height_px=96, radius_px=16)
    films = [film(replace(small, seed=one, rate_bpm=70 + 6 * one)) for one in range(2 * scale)]
    rows = np.array_split(np.stack([one.frames for one in films]), 1 + scale // 3)
    tiled = np.concatenate([np.concatenate(row, 2) for row in rows], 1)
    write_plate(plate := folder / "plate", rows=min(scale, 5), columns=4 * (1 + scale // 10))
    return {
        "Python, several hearts": lambda: stavos.analyze(tiled, fps=small.fps),
        "screen": command("screen", plate, "--out", folder / "screened"),
        "Python, screen": lambda: stavos.screen(plate, out=folder / "in Python"),
        "gRPC, screen": command("screen", plate, "--out", folder / "served", "--server", address),
    }


def plates(scale: int) -> Work:
    """96 wells, with a loop for each step of scale."""
    rng, wells, treatments = np.random.default_rng(0), [], []
    for row, column in np.ndindex(8, 12):
        well, dose = f"{ROWS[row]}{column + 1:02}", column and 0.01 * 2.0**column
        treatments.append(
            Treatment(
                well, f"drug {row // 2}" if dose else "", dose, "sample" if dose else "vehicle"
            )
        )
        for loop in range(scale):
            rate, ef = logistic(np.array(dose), 140, 70, 0, 1.5) * rng.normal([1, 0.3], 0.02)
            summary = Summary(Status.BEATING, "", heart_rate_bpm=float(rate), ef_percent=float(ef))
            wells.append(WellResult(Place(f"{well}_{loop}", well, loop=loop), "", "", summary))
    plate = Plate("plate", tuple(wells), PlateMap(tuple(treatments)))
    return {
        "plate statistics and report": lambda: report_screen(
            LocalStages(), plate, lambda *_: b"time_s"
        )
    }


def blastocysts(folder: Path, scale: int) -> Work:
    write_blastocysts(folder / "data", 5 * scale, seed=0)
    weights = "--weights", folder / "btformer"
    return {
        "blastocyst train, 1 epoch at 128 px": command(
            "blastocyst",
            "train",
            folder / "data",
            "--out",
            weights[1],
            "--epochs",
            1,
            "--size",
            128,
        ),
        "blastocyst segment": command(
            "blastocyst", "segment", folder / "data/Images", *weights, "--out", folder / "labels"
        ),
    }


def main() -> None:
    seconds: dict[str, list[float]] = {}
    with (
        TemporaryDirectory() as name,
        served() as server,
        Client(server.address) as client,
    ):
        for run, scale in enumerate((1, 1, 10)):  # the first run pays for the imports
            (folder := Path(name, str(run))).mkdir()
            work = recordings(folder, scale, client) | plates(scale) | blastocysts(folder, scale)
            work |= screens(folder, scale, server.address)
            for feature, call in work.items():
                seconds.setdefault(feature, []).append(call_cost(call).wall_s)
    for feature, (_, usual, large) in seconds.items():
        print(f"{feature:38}{usual:6.2f} s{large:7.2f} s{large / usual:6.1f}x")


if __name__ == "__main__":
    main()
