"""The real recordings, which are not in the repository. Tests that read them use `data`."""

import csv
import os
from functools import lru_cache
from pathlib import Path

import numpy as np

from stavos.outlines.reading import read_outline
from stavos.recordings import open_recording

DATA = Path(os.environ.get("STAVOS_DATA", Path(__file__).parents[2] / "shared" / "data"))
CASES = DATA.parent / "cases"
VIDEOS = ("N0072", "N0076", "N0080", "N0084", "N0094", "R0016", "R0038")
OUTLINED = ("N0072", "N0076", "N0080", "R0016", "R0038")
FPS = 15.0


def reference(name):
    rows = csv.DictReader((DATA / "medaka" / "reference.csv").read_text().splitlines())
    return next(row for row in rows if row["video"] == name)


@lru_cache(2)
def video(name):
    return np.stack([one.pixels for one in open_recording(DATA / f"medaka/{name}.avi").frames()])


def outline(name, phase):
    frame = int(reference(name)[f"{phase}_frame"])
    path = DATA / f"medaka/outlines/{name}_{frame}.json"
    return frame, read_outline(path.name, path.read_bytes(), (480, 640)).mask
