"""The real medaka videos and their reference values."""

import csv
import os
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from stavos.arrays import Array
from stavos.outlines.reading import read_outline
from stavos.recordings import open_recording
from stavos.settings import File

DATA = Path(os.environ.get("STAVOS_DATA", Path(__file__).parents[2] / "shared" / "data"))
VIDEOS = ("N0072", "N0076", "N0080", "N0084", "N0094", "R0016", "R0038")
OUTLINED = ("N0072", "N0076", "N0080", "R0016", "R0038")
FPS = 15.0


@cache
def reference(name: str) -> dict[str, str]:
    with (DATA / "medaka" / "reference.csv").open() as file:
        return next(row for row in csv.DictReader(file) if row["video"] == name)


@lru_cache(2)
def video(name: str) -> Array:
    recording = open_recording(DATA / "medaka" / f"{name}.avi")
    return np.stack([frame.pixels for frame in recording.frames()])


def outline(name: str, phase: str) -> tuple[int, Array]:
    """The frame and the mask of `ed` or `es`."""
    frame = int(reference(name)[f"{phase}_frame"])
    file = File.read(DATA / "medaka" / "outlines" / f"{name}_{frame}.json")
    return frame, read_outline(file.name, file.content, (480, 640)).mask
